//! `delete` and `deleteCollection`.

use fencecheck_api::Method;
use fencecheck_case::ActionKind;
use fencecheck_manifest::{Node, Problem, Problems};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::beside::Beside;
use crate::manifests::Sending;
use crate::operation::{Body, Call, Operation};
use crate::verb::{Collection, Target, Verb, send};

fn with_options(call: Call, beside: &Beside) -> Operation {
    Operation::Call(Call { body: Body::Value(json!({"propagationPolicy": beside.propagation()})), ..call })
}

/// Deletes `{object, namespace}`, or objects given as for `apply`.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Delete(Node);

impl Verb for Delete {
    const TAKES: &[&str] = &["substitute", "dryRun", "cascade", "namespace", "timeout", "env"];

    fn operation(self, beside: &Beside) -> Result<Operation, Problems> {
        match Target::in_place_of_manifests(&self.0, beside)? {
            Some(target) => Ok(with_options(target.call(ActionKind::Write, Method::Delete, beside)?, beside)),
            None => send(&self.0, Sending::Delete(beside.propagation()), beside),
        }
    }
}

/// Deletes every object of a kind that a selector matches.
#[derive(Deserialize, JsonSchema)]
pub(super) struct DeleteCollection(Collection);

impl Verb for DeleteCollection {
    const TAKES: &[&str] = &["dryRun", "cascade", "namespace"];

    fn operation(self, beside: &Beside) -> Result<Operation, Problems> {
        if self.0.all_namespaces {
            return Err(Problem::new("a collection is deleted in one namespace at a time").into());
        }
        Ok(with_options(self.0.call(ActionKind::Write, Method::Delete, beside)?, beside))
    }
}
