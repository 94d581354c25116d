//! What the server did with a request.

use std::collections::BTreeMap;
use std::fmt;

use fencecheck_policy::Heard;
use itertools::Itertools;
use serde::Serialize;
use serde_json::Value;

use crate::compare::Difference;
use crate::enforcer::Enforcer;
use crate::reach::Reach;
use crate::translation::Gap;

/// Everything that a claim can be about.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    /// The subresource that was asked about, if any.
    pub subresource: String,
    /// Which layer answered.
    pub outcome: Outcome,
    /// The warnings that arrived.
    pub warnings: Vec<Warning>,
    /// What each enforcer that can refuse has against the request by itself, where that was asked.
    pub objections: Vec<Refusal>,
    /// What Audit bindings recorded.
    pub audits: Vec<Refusal>,
    /// The annotations of the request's entry in the audit log.
    pub annotations: Vec<(String, String)>,
    /// What the copies that trace conditions said about each request.
    #[serde(skip)]
    pub heard: Vec<Heard>,
    /// How far the request got in each policy that was asked, by each of its bindings.
    pub reach: BTreeMap<String, Vec<Reach>>,
    /// The policies and webhooks that changed the object.
    pub mutators: Vec<Enforcer>,
    /// What came of sending the result again, where that was asked.
    pub second_pass: Option<SecondPass>,
    /// The object to compare the body with, where a claim needs one.
    pub reference: Option<Value>,
    /// What the response itself does not show.
    pub caveats: Vec<Caveat>,
    /// The object or list, or what a program printed when that is JSON.
    pub body: Value,
    /// The server's message, or a program's output.
    pub text: String,
    /// A program's exit code.
    pub exit: Option<i32>,
}

impl Answer {
    /// The warnings that the server dropped.
    pub fn dropped_warnings(&self) -> impl Iterator<Item = &Refusal> {
        self.caveats.iter().filter_map(|caveat| match caveat {
            Caveat::DroppedWarning(warning) => Some(warning),
            _ => None,
        })
    }

    /// The enforcers that failed, and let the request by.
    pub fn failed_open(&self) -> impl Iterator<Item = &Enforcer> {
        self.caveats.iter().filter_map(|caveat| match caveat {
            Caveat::FailedOpen { enforcer, .. } => Some(enforcer),
            _ => None,
        })
    }

    /// What each Warn binding or known webhook said, of the warnings that arrived.
    pub fn policy_warnings(&self) -> impl Iterator<Item = &Refusal> {
        self.warnings.iter().filter_map(|warning| warning.policy.as_ref())
    }

    /// Each refusal, warning and audit record.
    pub fn statements(&self) -> impl Iterator<Item = &Refusal> {
        self.outcome.refusal().into_iter().chain(self.policy_warnings()).chain(&self.audits)
    }

    /// The enforcers that said no, as a refusal, a warning or an audit record. An error says nothing.
    pub fn at_work(&self) -> impl Iterator<Item = &Enforcer> {
        self.statements().filter_map(|statement| statement.layer.denier())
    }

    /// Whether an enforcer answered with an error, and not with a yes or a no.
    pub fn has_enforcer_fault(&self) -> bool {
        self.statements().chain(self.dropped_warnings()).any(|statement| statement.layer.is_fault())
            || self.failed_open().any(|enforcer| enforcer.policy().is_some())
    }
}

/// What became of an allowed object that was sent through admission again.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum SecondPass {
    /// It was allowed, with these changes.
    Changed(Vec<Difference>),
    /// It was not, with this message.
    Stopped(String),
}

/// What became of a request.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    /// It succeeded.
    #[default]
    Allowed,
    /// A layer turned it away.
    Refused(Refusal),
    /// It failed, and no layer judged it.
    Failed(Failure),
}

impl Outcome {
    /// The refusal, when it is one.
    pub fn refusal(&self) -> Option<&Refusal> {
        match self {
            Self::Refused(refusal) => Some(refusal),
            _ => None,
        }
    }

    /// The layer that turned it away.
    pub fn layer(&self) -> Option<&Layer> {
        self.refusal().map(|refusal| &refusal.layer)
    }

    /// The policy that turned it away, whatever it said.
    pub fn policy(&self) -> Option<&str> {
        self.layer()?.policy()
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Allowed => f.write_str("allowed"),
            Self::Refused(refusal) => refusal.layer.fmt(f),
            Self::Failed(failure) => failure.fmt(f),
        }
    }
}

/// A way to fail that satisfies no claim of a refusal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Failure {
    /// An HTTP status that no layer explains.
    Status(u16),
    /// The patch could not be applied to the object.
    PatchNotApplied,
    /// CEL failed outside any policy: in a webhook's match condition, or in a CRD's rule.
    CelError,
    /// A program that was to write was refused a read.
    StoppedAtRead,
    /// A program exited with this code, and passed on no refusal.
    Exit(i32),
    /// A signal ended a program.
    Signal,
    /// The type checker passed over these.
    NotTypeChecked(Vec<String>),
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status(code) => write!(f, "failed with HTTP {code}"),
            Self::PatchNotApplied => f.write_str("a patch that does not apply to the object, so nothing judged it"),
            Self::CelError => f.write_str("stopped by a CEL error in a webhook's match condition or a CRD's rule"),
            Self::StoppedAtRead => f.write_str(
                "stopped by RBAC at a read, so no write was judged; if the read is the point, add `message: cannot get` \
                 or `cannot list`",
            ),
            Self::Exit(code) => write!(f, "exit {code}, with no refusal from the server"),
            Self::Signal => f.write_str("ended by a signal"),
            Self::NotTypeChecked(kinds) => write!(f, "not type-checked against {}", kinds.join(", ")),
        }
    }
}

/// A layer's "no".
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Refusal {
    /// Which layer.
    pub layer: Layer,
    /// The binding, for a policy.
    pub binding: String,
    /// The layer's own words.
    pub message: String,
}

impl Refusal {
    /// A refusal that no binding is part of.
    pub fn by(layer: Layer, message: &str) -> Self {
        Self { layer, binding: String::new(), message: message.into() }
    }
}

/// The part of the API server that turned a request away.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Layer {
    /// An enforcer said no.
    Denied(Enforcer),
    /// A policy's CEL failed or a webhook could not be called, and it failed closed.
    Errored(Enforcer),
    /// A policy could not be set up, and failed closed.
    Misconfigured(Enforcer),
    /// A mutating policy turned a valid write into one that the schema rejects.
    MadeInvalid(Enforcer),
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
    /// The enforcer that answered, whatever it said.
    pub fn enforcer(&self) -> Option<&Enforcer> {
        match self {
            Self::Denied(it) | Self::Errored(it) | Self::Misconfigured(it) | Self::MadeInvalid(it) => Some(it),
            _ => None,
        }
    }

    /// The enforcer, when it said no.
    pub fn denier(&self) -> Option<&Enforcer> {
        self.enforcer().filter(|_| !self.is_fault())
    }

    /// The policy that answered, whatever it said.
    pub fn policy(&self) -> Option<&str> {
        self.enforcer()?.policy()
    }

    /// Whether it judged the request, and did not just fail or find nothing to act on.
    pub fn is_a_no(&self) -> bool {
        !self.is_fault() && *self != Self::NotFound
    }

    /// Whether an enforcer failed, and did not judge.
    pub fn is_fault(&self) -> bool {
        matches!(self, Self::Errored(_) | Self::Misconfigured(_) | Self::MadeInvalid(_))
    }
}

impl fmt::Display for Layer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Denied(enforcer) => write!(f, "refused by {enforcer}"),
            Self::Errored(policy @ Enforcer::Policy(_)) => write!(f, "stopped by a CEL error in {policy}"),
            Self::Errored(webhook) => write!(f, "stopped by a failed call to {webhook}"),
            Self::Misconfigured(enforcer) => write!(f, "stopped by misconfigured {enforcer}"),
            Self::MadeInvalid(enforcer) => write!(f, "made invalid by {enforcer}"),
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

/// One `Warning` header.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Warning {
    /// Its text.
    pub text: String,
    /// What it would have been as a refusal, when it is known who sent it.
    pub policy: Option<Refusal>,
}

/// A write that was stored.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Stored {
    /// Such as `patch`.
    pub verb: String,
    /// Such as `configmap`.
    pub kind: String,
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    /// The object's name.
    pub name: String,
}

impl fmt::Display for Stored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {} {}{slash}{}", self.verb, self.kind, self.namespace, self.name)
    }
}

/// Something that a reader of the verdict must know, and that the response does not show.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Caveat {
    /// A Warn binding failed the request, and the server dropped the warning.
    DroppedWarning(Refusal),
    /// An enforcer failed, and `failurePolicy: Ignore` let the request by.
    FailedOpen {
        /// Which.
        enforcer: Enforcer,
        /// Why, where that is known.
        cause: String,
    },
    /// This webhook said no with a server error's code, as some frameworks do when a handler throws.
    MayHaveCrashed(Enforcer),
    /// These policies each changed the object, in an order that changes from reload to reload.
    Unordered(Vec<Enforcer>),
    /// These writes were stored although the action was refused.
    Landed(Vec<Stored>),
    /// The same, of a program's record of its own attempt.
    Recorded(Vec<Stored>),
    /// Another enforcer stops the request as well.
    AlsoStopped(Layer),
    /// The action names this namespace, and none of its objects lives in one.
    UnusedNamespace(String),
    /// A policy of another engine could match the request, and was not translated.
    Untranslated {
        /// The policy that matched in its place.
        stand_in: Enforcer,
        /// Why.
        gap: Gap,
    },
    /// RBAC refused a request in this namespace, which does not exist.
    MissingNamespace(String),
}

impl Caveat {
    /// Whether `--strict` fails an action that has it.
    pub fn fails_strict(&self) -> bool {
        matches!(self, Self::FailedOpen { .. } | Self::MayHaveCrashed(_) | Self::Landed(_) | Self::UnusedNamespace(_))
    }
}

impl fmt::Display for Caveat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::DroppedWarning(Refusal { layer, message, .. }) => write!(
                f,
                "the server dropped a warning from policy {}, as its text has a line break: {}",
                layer.policy().unwrap_or_default(),
                message.split_whitespace().join(" ")
            ),
            Self::FailedOpen { enforcer, cause } if cause.is_empty() => {
                write!(f, "{enforcer} failed open, so it judged nothing")
            }
            Self::FailedOpen { enforcer, cause } => {
                write!(
                    f,
                    "{enforcer} failed open: `failurePolicy: Ignore` hides an error: {}",
                    cause.split_whitespace().join(" ")
                )
            }
            Self::MayHaveCrashed(webhook) => {
                write!(f, "{webhook} refused with a 5xx code, as it may when it crashes; expect a `message`")
            }
            Self::Unordered(policies) => {
                write!(f, "{} each change this write, and their order is not fixed", policies.iter().join(" and "))
            }
            Self::Landed(writes) => write!(f, "stored despite the refusal: {}", writes.iter().join(", ")),
            Self::Recorded(writes) => write!(f, "the program recorded its attempt: {}", writes.iter().join(", ")),
            Self::AlsoStopped(layer) => write!(f, "also {layer}"),
            Self::UnusedNamespace(name) => write!(f, "`namespace: {name}` has no effect on a cluster-scoped object"),
            Self::Untranslated { gap, .. } => gap.fmt(f),
            Self::MissingNamespace(name) => write!(f, "namespace {name} does not exist"),
        }
    }
}
