//! The enforcer that a claim is about.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::enforcer::Enforcer;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(try_from = "Written")]
#[schemars(with = "Written", inline)]
pub(crate) struct Named(pub Enforcer);

#[derive(Deserialize, JsonSchema)]
#[schemars(inline, deny_unknown_fields)]
struct Written {
    /// The policy's name.
    policy: Option<String>,
    /// The webhook's name.
    webhook: Option<String>,
}

pub(crate) fn one_of(policy: Option<String>, webhook: Option<String>) -> Result<Enforcer, &'static str> {
    policy.map(Enforcer::Policy).xor(webhook.map(Enforcer::Webhook)).ok_or("name one `policy` or one `webhook`")
}

impl TryFrom<Written> for Named {
    type Error = &'static str;

    fn try_from(written: Written) -> Result<Self, Self::Error> {
        one_of(written.policy, written.webhook).map(Self)
    }
}
