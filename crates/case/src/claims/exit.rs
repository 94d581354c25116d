//! `exit`.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::answer::{Answer, Failure};
use crate::claim::{ActionKind, Claim, Finding, Topic};

/// A program's exit code.
#[derive(Debug, Deserialize, JsonSchema)]
pub(crate) struct Exit(i32);

impl Claim for Exit {
    fn topic(&self) -> Topic {
        Topic::Exit
    }

    fn flaw(&self, kind: ActionKind) -> Option<String> {
        (kind != ActionKind::Program).then(|| "only a program has an exit code".into())
    }

    fn judge(&self, answer: &Answer) -> Vec<Finding> {
        let instead = match (answer.exit, answer.outcome.layer()) {
            (Some(code), _) if code == self.0 => None,
            (Some(code), Some(layer)) => Some(format!("exit {code}, {layer}")),
            (Some(code), None) => Some(format!("exit {code}")),
            (None, _) => Some(Failure::Signal.to_string()),
        };
        vec![Finding::unless(format!("exit {}", self.0), instead)]
    }
}
