//! `equals`.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::answer::Answer;
use crate::claim::{ActionKind, Claim, Finding, Topic};
use crate::compare::{comparable, differences};

/// A file with the whole object that must come back. What the server fills in is left out of the comparison.
#[derive(Debug, Deserialize, JsonSchema)]
pub(crate) struct Equals(String);

impl Claim for Equals {
    fn topic(&self) -> Topic {
        Topic::Body
    }

    fn flaw(&self, kind: ActionKind) -> Option<String> {
        (!matches!(kind, ActionKind::Write | ActionKind::Get))
            .then(|| "`equals` goes with a write or with `get`".into())
    }

    fn judge(&self, answer: &Answer) -> Vec<Finding> {
        let expected = answer.reference.clone().unwrap_or_default();
        let differences = differences(&expected, &comparable(&answer.body, &expected));
        vec![Finding::unless_different(&format!("equal to {}", self.0), "it differs at", &differences)]
    }

    fn file(&self) -> Option<&str> {
        Some(&self.0)
    }
}
