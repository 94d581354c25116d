//! `audited`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::statement::Statement;
use crate::answer::Answer;
use crate::claim::{ActionKind, Claim, Finding, Topic, needs_admission};
use crate::enforcer::Enforcer;

/// The audit log records that this policy failed the request.
#[derive(Debug, Deserialize, JsonSchema)]
pub(crate) struct Audited(Statement);

impl Claim for Audited {
    fn topic(&self) -> Topic {
        Topic::AuditLog
    }

    fn flaw(&self, kind: ActionKind) -> Option<String> {
        needs_admission(kind)
    }

    fn judge(&self, answer: &Answer) -> Vec<Finding> {
        vec![self.0.among("audited", &answer.audits.iter().collect::<Vec<_>>())]
    }

    fn enforcer(&self) -> Option<Enforcer> {
        Some(self.0.enforcer())
    }
}
