//! `run`.

use fencecheck_manifest::{Node, Problem, Problems};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::beside::Beside;
use crate::operation::{Operation, Program};
use crate::verb::Verb;

/// Starts a program, from a list of arguments, with the actor's kubeconfig.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Run(#[schemars(with = "Vec<Node>")] Vec<String>);

fn is_a_command_line(word: &str) -> bool {
    word.contains(' ') && !word.contains('/') || word.starts_with("kubectl ") || word.starts_with("estate ")
}

impl Verb for Run {
    const TAKES: &[&str] = &["timeout", "env", "stdin", "save"];

    fn operation(self, beside: &Beside) -> Result<Operation, Problems> {
        let cause = match &self.0[..] {
            [] => "`run` needs a program",
            [only] if is_a_command_line(only) => {
                "`run` takes a list of arguments, such as [kubectl, get, pods]; no shell splits it"
            }
            _ => return Ok(Operation::Run(Program { arguments: self.0, launch: beside.launch() })),
        };
        Err(Problem::new(cause).into())
    }
}
