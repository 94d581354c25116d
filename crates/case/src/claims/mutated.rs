//! `mutated` and `notMutated`, and the control of the first.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::named::Named;
use crate::answer::{Answer, Layer, Outcome};
use crate::claim::{ActionKind, Claim, Finding, Topic, needs_one_write};
use crate::compare::comparable_result;
use crate::enforcer::Enforcer;

/// This policy or webhook changes the object.
#[derive(Debug, Deserialize, JsonSchema)]
pub(crate) struct Mutated(Named);

fn failed_open(answer: &Answer, enforcer: &Enforcer) -> Option<String> {
    answer.failed_open().contains(enforcer).then(|| format!("{enforcer} failed open"))
}

impl Claim for Mutated {
    fn topic(&self) -> Topic {
        Topic::Mutation
    }

    fn flaw(&self, kind: ActionKind) -> Option<String> {
        needs_one_write(kind)
    }

    fn judge(&self, answer: &Answer) -> Vec<Finding> {
        let enforcer = &self.0.0;
        let instead = match &answer.mutators[..] {
            mutators if mutators.contains(enforcer) => None,
            [] => failed_open(answer, enforcer).or(Some("no policy or webhook changed it".into())),
            others => Some(format!("mutated only by {}", others.iter().join(" and "))),
        };
        vec![Finding::unless(format!("mutated by {enforcer}"), instead)]
    }

    fn enforcer(&self) -> Option<Enforcer> {
        Some(self.0.0.clone())
    }

    fn mutator(&self) -> Option<Enforcer> {
        self.enforcer()
    }
}

/// This policy or webhook leaves the object as it is, and does not fail.
#[derive(Debug, Deserialize, JsonSchema)]
pub(crate) struct NotMutated(Named);

impl Claim for NotMutated {
    fn topic(&self) -> Topic {
        Topic::Mutation
    }

    fn flaw(&self, kind: ActionKind) -> Option<String> {
        needs_one_write(kind)
    }

    fn judge(&self, answer: &Answer) -> Vec<Finding> {
        let enforcer = &self.0.0;
        let instead = answer.mutators.contains(enforcer).then(|| format!("mutated by {enforcer}"));
        vec![Finding::unless(format!("not mutated by {enforcer}"), instead.or(failed_open(answer, enforcer)))]
    }

    fn enforcer(&self) -> Option<Enforcer> {
        Some(self.0.0.clone())
    }
}

/// With the enforcer gone, the write comes out otherwise than the answer's reference, which is how it did with it.
#[derive(Debug)]
pub(crate) struct ComesOutOtherwise(pub Enforcer);

impl Claim for ComesOutOtherwise {
    fn topic(&self) -> Topic {
        Topic::Outcome
    }

    fn flaw(&self, _: ActionKind) -> Option<String> {
        None
    }

    fn judge(&self, answer: &Answer) -> Vec<Finding> {
        let seen = |result: &Value| comparable_result(result, &Value::Null, &answer.subresource);
        let is_same = |with: &Value| seen(with) == seen(&answer.body);
        let instead = match (&answer.outcome, &answer.reference) {
            (_, None) => Some("it was not seen with it, so there is nothing to compare".into()),
            (Outcome::Allowed, Some(with)) => is_same(with).then(|| "the same object without it".into()),
            // Something else needs the change.
            (Outcome::Refused(refusal), _)
                if refusal.layer.is_a_no() && !matches!(refusal.layer, Layer::Rbac | Layer::Conflict) =>
            {
                None
            }
            (other, _) => Some(other.to_string()),
        };
        vec![Finding::unless(format!("another result without {}", self.0), instead)]
    }
}
