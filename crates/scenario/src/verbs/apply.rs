//! `apply`.

use fencecheck_manifest::{Node, Problems};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::beside::Beside;
use crate::manifests::Sending;
use crate::operation::Operation;
use crate::verb::{Verb, send};

/// Creates or updates objects: a file, a folder, a glob, an inline object, `{command: [...]}`, or a list of those.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Apply(Node);

impl Verb for Apply {
    const TAKES: &[&str] = &[
        "set",
        "unset",
        "substitute",
        "dryRun",
        "serverSide",
        "subresource",
        "namespace",
        "timeout",
        "env",
        "save",
        "enforce",
        "rego",
    ];

    fn operation(self, beside: &Beside) -> Result<Operation, Problems> {
        send(&self.0, if beside.server_side { Sending::ServerSideApply } else { Sending::Apply }, beside)
    }
}
