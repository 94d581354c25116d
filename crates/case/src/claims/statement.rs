//! What the claims about an enforcer's own words have in common.

use schemars::JsonSchema;
use serde::Deserialize;

use super::named::one_of;
use crate::answer::{Layer, Refusal};
use crate::claim::{Expected, Finding, qualified};
use crate::enforcer::Enforcer;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(try_from = "Written")]
#[schemars(with = "Written", inline)]
pub(crate) struct Statement {
    pub by: Enforcer,
    pub binding: Option<String>,
    pub message: String,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(inline, deny_unknown_fields)]
struct Written {
    /// The policy's name.
    policy: Option<String>,
    /// The webhook's name, where a webhook can do this.
    webhook: Option<String>,
    /// The binding's name.
    binding: Option<String>,
    /// Text that the message must hold.
    #[serde(default)]
    message: String,
}

impl TryFrom<Written> for Statement {
    type Error = &'static str;

    fn try_from(Written { policy, webhook, binding, message }: Written) -> Result<Self, Self::Error> {
        if binding.is_some() && policy.is_none() {
            return Err("`binding` goes with `policy`");
        }
        Ok(Self { by: one_of(policy, webhook)?, binding, message })
    }
}

impl Statement {
    pub(crate) fn enforcer(&self) -> Enforcer {
        self.by.clone()
    }

    pub(crate) fn needs_a_policy(&self) -> Option<String> {
        self.by.policy().is_none().then(|| "only a policy can do this; a webhook that fails is `errored`".into())
    }

    pub(crate) fn expected(&self, layer: fn(Enforcer) -> Layer) -> Expected {
        Expected { layer: layer(self.enforcer()), message: self.message.clone(), binding: self.binding.clone() }
    }

    /// A warning or an audit record that only reports a CEL error is not the policy saying no.
    pub(crate) fn among(&self, verb: &str, reports: &[&Refusal]) -> Finding {
        let done = format!("{verb} by {}", self.by);
        let wanted = qualified(&done, self.binding.as_deref(), &self.message);
        let expected = self.expected(Layer::Denied);
        if reports.iter().any(|report| expected.is(report)) {
            return Finding::new(true, wanted, done);
        }
        let actual = match reports.iter().find(|report| report.layer.enforcer() == Some(&self.by)) {
            Some(Refusal { layer: Layer::Denied(_), binding, message }) => qualified(&done, Some(binding), message),
            Some(report) => format!("{verb} of a CEL error in {}: {}", self.by, report.message),
            None => format!("not {done}"),
        };
        Finding::new(false, wanted, actual)
    }
}
