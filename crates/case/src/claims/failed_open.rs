//! `failedOpen`.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Deserialize;

use super::named::Named;
use crate::answer::{Answer, Caveat};
use crate::claim::{ActionKind, Claim, Finding, Topic, needs_admission, needs_one_write};
use crate::enforcer::Enforcer;

/// This webhook or mutating policy fails, and `failurePolicy: Ignore` lets the request by.
#[derive(Debug, Deserialize, JsonSchema)]
pub(crate) struct FailedOpen(Named);

impl Claim for FailedOpen {
    fn topic(&self) -> Topic {
        if self.0.0.policy().is_some() { Topic::IgnoredError } else { Topic::AuditLog }
    }

    fn flaw(&self, kind: ActionKind) -> Option<String> {
        if self.0.0.policy().is_some() { needs_one_write(kind) } else { needs_admission(kind) }
    }

    fn judge(&self, answer: &Answer) -> Vec<Finding> {
        let enforcer = &self.0.0;
        let instead = (!answer.failed_open().contains(enforcer)).then(|| format!("{enforcer} did not fail open"));
        vec![Finding::unless(format!("{enforcer} failed open"), instead)]
    }

    fn enforcer(&self) -> Option<Enforcer> {
        Some(self.0.0.clone())
    }

    fn accounts_for(&self, caveat: &Caveat) -> bool {
        matches!(caveat, Caveat::FailedOpen { enforcer, .. } if *enforcer == self.0.0)
    }
}
