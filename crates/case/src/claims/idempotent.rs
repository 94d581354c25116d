//! `idempotent`.

use schemars::JsonSchema;

use crate::answer::{Answer, SecondPass};
use crate::claim::{ActionKind, Claim, Finding, Topic, needs_one_write};

/// Sending the result through admission again changes nothing more.
#[derive(Debug, Default, JsonSchema)]
pub(crate) struct Idempotent;

impl Claim for Idempotent {
    fn topic(&self) -> Topic {
        Topic::SecondPass
    }

    fn flaw(&self, kind: ActionKind) -> Option<String> {
        needs_one_write(kind)
    }

    fn judge(&self, answer: &Answer) -> Vec<Finding> {
        vec![match &answer.second_pass {
            Some(SecondPass::Changed(differences)) => {
                Finding::unless_different("idempotent", "a second pass changes", differences)
            }
            Some(SecondPass::Stopped(why)) => Finding::new(false, "idempotent", format!("a second pass fails: {why}")),
            None => Finding::new(false, "idempotent", "this request has no object to send again"),
        }]
    }
}
