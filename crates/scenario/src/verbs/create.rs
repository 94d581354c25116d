//! `create`.

use fencecheck_manifest::{Node, Problems};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::beside::Beside;
use crate::manifests::Sending;
use crate::operation::Operation;
use crate::verb::{Verb, send};

/// Creates objects, given as for `apply`.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Create(Node);

impl Verb for Create {
    const TAKES: &[&str] =
        &["set", "unset", "substitute", "dryRun", "subresource", "namespace", "timeout", "env", "save"];

    fn operation(self, beside: &Beside) -> Result<Operation, Problems> {
        send(&self.0, Sending::Create, beside)
    }
}
