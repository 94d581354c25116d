//! `refused` and `notFound`.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::answer::{Answer, Caveat, Layer};
use crate::claim::{ActionKind, Claim, Expected, Finding, Topic};
use crate::enforcer::Enforcer;

/// The request is refused, by the one layer named.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(try_from = "Written")]
#[schemars(with = "Written")]
pub(crate) struct Refused(Expected);

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(inline, deny_unknown_fields)]
struct Written {
    /// The admission policy of this name.
    policy: Option<String>,
    /// The policy's binding.
    binding: Option<String>,
    /// The admission webhook of this name.
    webhook: Option<String>,
    /// The authorizer.
    rbac: bool,
    /// Schema validation.
    schema: bool,
    /// Pod Security admission.
    pod_security: bool,
    /// A ResourceQuota.
    quota: bool,
    /// Another built-in admission plugin.
    admission: bool,
    /// The object or its namespace does not exist.
    not_found: bool,
    /// The object exists already, or has changed.
    conflict: bool,
    /// Text that the server's message must hold.
    message: String,
}

impl TryFrom<Written> for Refused {
    type Error = &'static str;

    fn try_from(written: Written) -> Result<Self, Self::Error> {
        let layers = [
            written.policy.map(Enforcer::Policy).map(Layer::Denied),
            written.webhook.map(Enforcer::Webhook).map(Layer::Denied),
            written.rbac.then_some(Layer::Rbac),
            written.schema.then_some(Layer::Schema),
            written.pod_security.then_some(Layer::PodSecurity),
            written.quota.then_some(Layer::Quota),
            written.admission.then_some(Layer::Admission),
            written.not_found.then_some(Layer::NotFound),
            written.conflict.then_some(Layer::Conflict),
        ];
        let layer = itertools::Itertools::exactly_one(layers.into_iter().flatten()).map_err(|_| {
            "`refused` names exactly one layer: policy, rbac, webhook, schema, podSecurity, quota, admission, notFound or conflict"
        })?;
        Ok(Self(Expected { layer, message: written.message, binding: written.binding }))
    }
}

impl Claim for Refused {
    fn topic(&self) -> Topic {
        Topic::Outcome
    }

    fn flaw(&self, kind: ActionKind) -> Option<String> {
        self.0.flaw(kind)
    }

    fn judge(&self, answer: &Answer) -> Vec<Finding> {
        self.0.judge(answer)
    }

    fn refusal(&self) -> Option<Expected> {
        Some(self.0.clone())
    }

    fn accounts_for(&self, caveat: &Caveat) -> bool {
        matches!(caveat, Caveat::MayHaveCrashed(_)) && !self.0.message.is_empty()
    }
}

/// The object does not exist.
#[derive(Debug, Default, JsonSchema)]
pub(crate) struct NotFound;

const NOT_FOUND: Expected = Expected { layer: Layer::NotFound, message: String::new(), binding: None };

impl Claim for NotFound {
    fn topic(&self) -> Topic {
        Topic::Outcome
    }

    fn flaw(&self, kind: ActionKind) -> Option<String> {
        NOT_FOUND.flaw(kind)
    }

    fn judge(&self, answer: &Answer) -> Vec<Finding> {
        NOT_FOUND.judge(answer)
    }

    fn refusal(&self) -> Option<Expected> {
        Some(NOT_FOUND)
    }
}
