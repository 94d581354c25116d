//! `auditAnnotation`.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::answer::Answer;
use crate::claim::{ActionKind, Claim, Finding, Topic, needs_admission};
use crate::enforcer::Enforcer;

/// The audit log has one of the policy's own `auditAnnotations`.
#[derive(Debug, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(crate) struct AuditAnnotation {
    /// The policy's name.
    policy: String,
    /// The annotation's `key` in the policy.
    key: String,
    /// Its whole value. Without this, any value counts.
    value: Option<String>,
}

impl Claim for AuditAnnotation {
    fn topic(&self) -> Topic {
        Topic::AuditLog
    }

    fn flaw(&self, kind: ActionKind) -> Option<String> {
        needs_admission(kind)
    }

    fn judge(&self, answer: &Answer) -> Vec<Finding> {
        let key = format!("{}/{}", self.policy, self.key);
        let shown = |value: &String| format!("audit annotation {key} is \"{value}\"");
        let values = answer.annotations.iter().filter(|(name, _)| *name == key).map(|(_, value)| value).collect_vec();
        let held = values.iter().any(|value| self.value.as_ref().is_none_or(|wanted| wanted == *value));
        let instead =
            (!held).then(|| values.first().map_or(format!("no audit annotation {key}"), |value| shown(value)));
        vec![Finding::unless(self.value.as_ref().map_or(format!("audit annotation {key}"), shown), instead)]
    }

    fn enforcer(&self) -> Option<Enforcer> {
        Some(Enforcer::Policy(self.policy.clone()))
    }
}
