//! `patch`.

use fencecheck_api::{Method, PatchType};
use fencecheck_case::ActionKind;
use fencecheck_manifest::{Node, Problem, Problems};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::beside::Beside;
use crate::operation::{Body, Call, Operation};
use crate::verb::{Target, Verb, strict_fields};

/// Patches one object.
#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct Patch {
    /// `KIND/NAME`, as kubectl takes it.
    object: String,
    /// Its namespace.
    namespace: Option<String>,
    /// A subresource of it.
    subresource: Option<String>,
    /// A JSON merge patch. With none of the three types, `set` alone makes one.
    merge: Option<Node>,
    /// A JSON patch: a list of operations.
    json: Option<Node>,
    /// A strategic merge patch.
    strategic: Option<Node>,
}

impl Verb for Patch {
    const TAKES: &[&str] = &["set", "dryRun", "subresource", "namespace", "save"];

    fn operation(self, beside: &Beside) -> Result<Operation, Problems> {
        let (patch_type, mut patch) = match (self.merge, self.json, self.strategic) {
            (Some(merge), None, None) => (PatchType::Merge, merge.json()),
            (None, Some(json), None) => (PatchType::Json, json.json()),
            (None, None, Some(strategic)) => (PatchType::Strategic, strategic.json()),
            (None, None, None) if !beside.set.is_empty() => (PatchType::Merge, json!({})),
            (None, None, None) => return Err(Problem::new("a patch needs `merge`, `json` or `strategic`").into()),
            _ => return Err(Problem::new("a patch takes only one of `merge`, `json` and `strategic`").into()),
        };
        beside.overrides().apply(&mut patch)?;
        let target = Target { object: self.object, namespace: self.namespace, subresource: self.subresource };
        let call = target.call(ActionKind::Write, Method::Patch(patch_type), beside)?;
        Ok(Operation::Call(Call { body: Body::Value(patch), query: strict_fields(), ..call }))
    }
}
