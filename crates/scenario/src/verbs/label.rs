//! `label`.

use fencecheck_api::{Method, PatchType};
use fencecheck_case::ActionKind;
use fencecheck_manifest::{Node, Problem, Problems};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::beside::Beside;
use crate::operation::{Body, Call, Operation};
use crate::verb::{Target, Verb};

/// Sets or removes labels on one object.
#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct Label {
    /// `KIND/NAME`, as kubectl takes it.
    object: String,
    /// Its namespace.
    namespace: Option<String>,
    /// A subresource of it.
    subresource: Option<String>,
    /// The labels to set. `null` removes one.
    #[schemars(with = "IndexMap<String, Node>")]
    labels: IndexMap<String, Option<String>>,
}

impl Verb for Label {
    const TAKES: &[&str] = &["dryRun", "subresource", "namespace", "save"];

    fn operation(self, beside: &Beside) -> Result<Operation, Problems> {
        if self.labels.is_empty() {
            return Err(Problem::new("`labels` is empty").into());
        }
        let target = Target { object: self.object, namespace: self.namespace, subresource: self.subresource };
        let call = target.call(ActionKind::Write, Method::Patch(PatchType::Merge), beside)?;
        Ok(Operation::Call(Call { body: Body::Value(json!({"metadata": {"labels": self.labels}})), ..call }))
    }
}
