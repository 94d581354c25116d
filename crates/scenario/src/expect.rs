//! What an action must be answered with. The comments on fields become the schema's descriptions.

use std::fmt;
use std::ops::Deref;

use fencecheck_manifest::Node;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::Span;

/// The part of the API server that turned a request away.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Layer {
    /// A ValidatingAdmissionPolicy said no.
    Policy(String),
    /// A policy's CEL failed, and the policy failed closed.
    Errored(String),
    /// A policy could not be set up, and failed closed.
    Misconfigured(String),
    /// An admission webhook said no.
    Webhook(String),
    /// The authorizer.
    Rbac,
    /// Schema validation.
    Schema,
    /// Pod Security admission.
    PodSecurity,
    /// A ResourceQuota.
    Quota,
    /// Another built-in admission plugin.
    Admission,
    /// The object or its namespace does not exist.
    NotFound,
    /// The object exists already, or has changed.
    Conflict,
}

impl Layer {
    /// The policy that answered, whatever it said.
    pub fn policy(&self) -> Option<&str> {
        match self {
            Self::Policy(name) | Self::Errored(name) | Self::Misconfigured(name) => Some(name),
            _ => None,
        }
    }
}

impl fmt::Display for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Policy(name) => write!(f, "refused by policy {name}"),
            Self::Errored(name) => write!(f, "stopped by a CEL error in policy {name}"),
            Self::Misconfigured(name) => write!(f, "stopped by misconfigured policy {name}"),
            Self::Webhook(name) => write!(f, "refused by webhook {name}"),
            Self::Rbac => f.write_str("refused by RBAC"),
            Self::Schema => f.write_str("refused by schema validation"),
            Self::PodSecurity => f.write_str("refused by Pod Security"),
            Self::Quota => f.write_str("refused by a quota"),
            Self::Admission => f.write_str("refused by a built-in admission plugin"),
            Self::NotFound => f.write_str("not found"),
            Self::Conflict => f.write_str("refused as a conflict"),
        }
    }
}

/// A request that must be turned away.
#[derive(Clone, Debug)]
pub struct Expected {
    /// By what.
    pub layer: Layer,
    /// Text that the server's message must hold.
    pub message: String,
    /// The binding that must be named, for a policy.
    pub binding: Option<String>,
}

/// An expectation, whichever way it was written.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "ExpectForm")]
pub struct Expect(Box<ExpectSpec>);

impl Deref for Expect {
    type Target = ExpectSpec;

    fn deref(&self) -> &ExpectSpec {
        &self.0
    }
}

#[derive(Deserialize, JsonSchema)]
#[schemars(untagged, rename = "Expect")]
pub(crate) enum ExpectForm {
    Scalar(Word),
    Map(Box<ExpectSpec>),
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(inline)]
pub(crate) enum Word {
    Allowed,
    NotFound,
}

impl From<ExpectForm> for Expect {
    fn from(form: ExpectForm) -> Self {
        Self(match form {
            ExpectForm::Scalar(Word::Allowed) => Box::default(),
            ExpectForm::Scalar(Word::NotFound) => Box::new(ExpectSpec { not_found: true, ..ExpectSpec::default() }),
            ExpectForm::Map(spec) => spec,
        })
    }
}

/// The answer that must come.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(rename = "Expectation", deny_unknown_fields)]
pub struct ExpectSpec {
    /// The request succeeds. This is the default.
    pub(crate) allowed: Option<bool>,
    /// The request is refused, by the one layer named.
    pub(crate) refused: Option<Refused>,
    /// The request is stopped by a CEL error in this policy.
    errored: Option<Named>,
    /// The request is stopped because this policy is misconfigured.
    misconfigured: Option<Named>,
    /// The object does not exist.
    not_found: bool,
    /// The answer carries this warning.
    pub warned: Option<Named>,
    /// The answer carries no warning.
    pub no_warnings: bool,
    /// The audit log records that this policy failed the request.
    pub audited: Option<Named>,
    /// Values that the answer must hold, by JSON Pointer.
    pub fields: IndexMap<String, Node>,
    /// JSON Pointers that the answer must not have.
    pub absent: Vec<String>,
    /// How many items a list must hold.
    pub count: Option<usize>,
    /// A program's exit code.
    #[serde(alias = "exitCode")]
    pub exit: Option<i32>,
    /// Text that a program's output, or an answer's JSON, must hold.
    #[schemars(extend("type" = ["string", "array"]))]
    pub output: Vec<String>,
    /// A regular expression that the same must match.
    pub matches: Option<String>,
    /// A regular expression that the same must not match.
    pub not_matches: Option<String>,
    /// Repeats a read until it holds, for at most this long, such as `10s`.
    pub(crate) eventually: Option<Span>,
}

/// A policy, and what it must say.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(deny_unknown_fields)]
pub struct Named {
    /// The policy's name. Only `warned` may leave it out, for a warning from elsewhere.
    pub policy: Option<String>,
    /// The binding's name.
    pub binding: Option<String>,
    /// Text that the message must hold.
    pub message: String,
}

/// The one layer that must refuse.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub(crate) struct Refused {
    /// The ValidatingAdmissionPolicy of this name.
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

impl Refused {
    pub(crate) fn layers(&self) -> Vec<Layer> {
        let layers = [
            self.policy.clone().map(Layer::Policy),
            self.webhook.clone().map(Layer::Webhook),
            self.rbac.then_some(Layer::Rbac),
            self.schema.then_some(Layer::Schema),
            self.pod_security.then_some(Layer::PodSecurity),
            self.quota.then_some(Layer::Quota),
            self.admission.then_some(Layer::Admission),
            self.not_found.then_some(Layer::NotFound),
            self.conflict.then_some(Layer::Conflict),
        ];
        layers.into_iter().flatten().collect()
    }
}

impl ExpectSpec {
    pub(crate) fn refusals(&self) -> Vec<Expected> {
        let refused = self.refused.iter().flat_map(|it| {
            let expected = |layer| Expected { layer, message: it.message.clone(), binding: it.binding.clone() };
            it.layers().into_iter().map(expected)
        });
        let stopped = |named: &Option<Named>, layer: fn(String) -> Layer| {
            let Named { policy, binding, message } = named.clone()?;
            Some(Expected { layer: layer(policy?), message, binding })
        };
        let missing =
            self.not_found.then(|| Expected { layer: Layer::NotFound, message: String::new(), binding: None });
        let others =
            [stopped(&self.errored, Layer::Errored), stopped(&self.misconfigured, Layer::Misconfigured), missing];
        refused.chain(others.into_iter().flatten()).collect()
    }

    /// How the request must be turned away, or `None` when it must succeed.
    pub fn refusal(&self) -> Option<Expected> {
        self.refusals().pop()
    }

    /// The policy that must say no.
    pub fn refusing_policy(&self) -> Option<&str> {
        self.refused.as_ref()?.policy.as_deref()
    }

    /// The keys that must name a policy, with what each names.
    pub(crate) fn policy_keys(&self) -> [(&'static str, &Option<Named>); 3] {
        [("errored", &self.errored), ("misconfigured", &self.misconfigured), ("audited", &self.audited)]
    }

    /// Every policy that it names.
    pub fn policies(&self) -> Vec<&str> {
        let named = self.policy_keys().map(|(_, named)| named).into_iter().chain([&self.warned]).flatten();
        named.filter_map(|named| named.policy.as_deref()).chain(self.refusing_policy()).collect()
    }

    /// Whether it looks into the answer's body.
    pub fn reads_body(&self) -> bool {
        !self.fields.is_empty() || !self.absent.is_empty() || self.count.is_some()
    }
}
