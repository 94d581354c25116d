//! `notMatched`.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::answer::Answer;
use crate::claim::{ActionKind, Claim, Finding, Topic, needs_admission};
use crate::enforcer::Enforcer;
use crate::reach::Reach;

/// The policy is never run on the request: a rule, selector, binding or match condition leaves it out.
#[derive(Debug, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(crate) struct NotMatched {
    /// The policy's name.
    policy: String,
}

impl Claim for NotMatched {
    fn topic(&self) -> Topic {
        Topic::Reach
    }

    fn flaw(&self, kind: ActionKind) -> Option<String> {
        match kind {
            ActionKind::Program => Some("`notMatched` is about one request, and a program sends any number".into()),
            _ => needs_admission(kind),
        }
    }

    fn judge(&self, answer: &Answer) -> Vec<Finding> {
        let reaches = answer.reach.get(&self.policy).map_or(&[Reach::NotAdmitted][..], Vec::as_slice);
        let matched = reaches.iter().find(|reach| !reach.is_unmatched());
        let instead = matched.map(|reach| format!("policy {} {reach}", self.policy));
        vec![Finding::unless(format!("not matched by policy {}", self.policy), instead)]
    }

    fn enforcer(&self) -> Option<Enforcer> {
        Some(Enforcer::Policy(self.policy.clone()))
    }
}
