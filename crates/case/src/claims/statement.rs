//! What the claims about a policy's own words have in common.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::answer::{Layer, Refusal};
use crate::claim::{Expected, Finding, qualified};
use crate::enforcer::Enforcer;

#[derive(Debug, Deserialize, JsonSchema)]
#[schemars(inline, deny_unknown_fields)]
pub(crate) struct Statement {
    /// The policy's name.
    pub policy: String,
    /// The binding's name.
    pub binding: Option<String>,
    /// Text that the message must hold.
    #[serde(default)]
    pub message: String,
}

impl Statement {
    pub(crate) fn enforcer(&self) -> Enforcer {
        Enforcer::Policy(self.policy.clone())
    }

    pub(crate) fn expected(&self, layer: fn(Enforcer) -> Layer) -> Expected {
        Expected { layer: layer(self.enforcer()), message: self.message.clone(), binding: self.binding.clone() }
    }

    /// A warning or an audit record that only reports a CEL error is not the policy saying no.
    pub(crate) fn among(&self, verb: &str, reports: &[&Refusal]) -> Finding {
        let done = format!("{verb} by policy {}", self.policy);
        let wanted = qualified(&done, self.binding.as_deref(), &self.message);
        let expected = self.expected(Layer::Denied);
        if reports.iter().any(|report| expected.is(report)) {
            return Finding::new(true, wanted, done);
        }
        let actual = match reports.iter().find(|report| report.layer.policy() == Some(&self.policy)) {
            Some(Refusal { layer: Layer::Denied(_), binding, message }) => qualified(&done, Some(binding), message),
            Some(report) => format!("{verb} of a CEL error in policy {}: {}", self.policy, report.message),
            None => format!("not {done}"),
        };
        Finding::new(false, wanted, actual)
    }
}
