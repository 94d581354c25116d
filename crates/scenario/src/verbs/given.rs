//! `given`.

use fencecheck_manifest::{Node, Problems};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::beside::Beside;
use crate::manifests::Sending;
use crate::operation::Operation;
use crate::verb::{Verb, send};

/// Stores objects just as they are written, status included, past every policy and webhook. They are given as for `apply`.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Given(Node);

impl Verb for Given {
    const TAKES: &[&str] = &["set", "unset", "substitute", "namespace", "timeout", "env"];

    fn operation(self, beside: &Beside) -> Result<Operation, Problems> {
        send(&self.0, Sending::Given, beside)
    }
}
