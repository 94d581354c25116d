//! `allowed`.

use schemars::JsonSchema;

use crate::answer::{Answer, Outcome};
use crate::claim::{ActionKind, Claim, Finding, Topic};

/// The request succeeds. This is the default.
#[derive(Debug, Default, JsonSchema)]
pub(crate) struct Allowed;

impl Claim for Allowed {
    fn topic(&self) -> Topic {
        Topic::Outcome
    }

    fn flaw(&self, _: ActionKind) -> Option<String> {
        None
    }

    fn judge(&self, answer: &Answer) -> Vec<Finding> {
        vec![Finding::new(answer.outcome == Outcome::Allowed, "allowed", answer.outcome.to_string())]
    }
}
