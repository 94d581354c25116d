//! `errored` and `misconfigured`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::statement::Statement;
use crate::answer::{Answer, Layer};
use crate::claim::{ActionKind, Claim, Expected, Finding, Topic, needs_admission};

/// The request is stopped by an error in this policy, or by a failed call to this webhook.
#[derive(Debug, Deserialize, JsonSchema)]
pub(crate) struct Errored(Statement);

impl Claim for Errored {
    fn topic(&self) -> Topic {
        Topic::Outcome
    }

    fn flaw(&self, kind: ActionKind) -> Option<String> {
        needs_admission(kind)
    }

    fn judge(&self, answer: &Answer) -> Vec<Finding> {
        self.0.expected(Layer::Errored).judge(answer)
    }

    fn refusal(&self) -> Option<Expected> {
        Some(self.0.expected(Layer::Errored))
    }
}

/// The request is stopped because this policy is misconfigured.
#[derive(Debug, Deserialize, JsonSchema)]
pub(crate) struct Misconfigured(Statement);

impl Claim for Misconfigured {
    fn topic(&self) -> Topic {
        Topic::Outcome
    }

    fn flaw(&self, kind: ActionKind) -> Option<String> {
        needs_admission(kind).or(self.0.needs_a_policy())
    }

    fn judge(&self, answer: &Answer) -> Vec<Finding> {
        self.0.expected(Layer::Misconfigured).judge(answer)
    }

    fn refusal(&self) -> Option<Expected> {
        Some(self.0.expected(Layer::Misconfigured))
    }
}
