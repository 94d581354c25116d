//! `replace`.

use fencecheck_api::Method;
use fencecheck_case::ActionKind;
use fencecheck_manifest::{Node, Problems};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::beside::Beside;
use crate::manifests::Sending;
use crate::operation::{Body, Call, Operation};
use crate::verb::{Target, Verb, send, strict_fields};

/// Replaces objects, given as for `apply`, or `{object}` with `set` to change the live one.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Replace(Node);

impl Verb for Replace {
    const TAKES: &[&str] =
        &["set", "unset", "substitute", "dryRun", "subresource", "namespace", "timeout", "env", "save"];

    fn operation(self, beside: &Beside) -> Result<Operation, Problems> {
        let Some(target) = Target::in_place_of_manifests(&self.0, beside)? else {
            return send(&self.0, Sending::Replace, beside);
        };
        let call = target.call(ActionKind::Write, Method::Replace, beside)?;
        Ok(Operation::Call(Call { body: Body::Live(beside.overrides()), query: strict_fields(), ..call }))
    }
}
