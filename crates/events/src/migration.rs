//! What `import` and `convert` make of another tool's files. The serialized forms are part of the JSON report.

use std::fmt;

use serde::Serialize;

use crate::place::Place;

/// What became of another tool's case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Carrying {
    /// It is a step, and the server agrees with it.
    Carried,
    /// It is a step, and the server answers otherwise than the old test expects.
    Disagrees,
    /// It is no step.
    NotCarried,
}

/// Why a case was not carried over, or what a real server does that the old tool does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[expect(missing_docs, reason = "each is explained where it is displayed")]
pub enum Cause {
    OwnCel,
    Variables,
    Untranslated,
    NotAdmission,
    InvalidObject,
    StoppedEarlier,
    Test,
    Defaults,
    Subresource,
    Repair,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OwnCel => "the policy uses CEL that only its engine has",
            Self::Variables => "the policy uses Kyverno's variables",
            Self::Untranslated => "the policy has a form that is not translated",
            Self::NotAdmission => "the policy has no say in admission",
            Self::InvalidObject => "the server rejects the object, whatever the policy says",
            Self::StoppedEarlier => "the request is stopped before it gets to the policy",
            Self::Test => "the test cannot be sent as it is written",
            Self::Defaults => "the server fills in what the policy reads",
            Self::Subresource => "the server takes ephemeral containers only as an update of their subresource",
            Self::Repair => "the server requires what the object lacks, and the policy reads that",
        })
    }
}

/// What an engine's policy is written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Language {
    /// Validations in CEL.
    Cel,
    /// Kyverno's `pattern` or `anyPattern`.
    Pattern,
    /// A MutatingPolicy.
    Mutation,
    /// Rego.
    Rego,
    /// Any other rule of Kyverno's.
    Other,
}

/// One case of another tool.
#[derive(Clone, Debug, Serialize)]
pub struct ImportReport {
    /// Its name.
    pub case: String,
    /// Where it is written.
    #[serde(flatten)]
    pub place: Place,
    /// What became of it.
    pub verdict: Carrying,
    /// Why, where that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<Cause>,
    /// That of its policy, if an engine runs that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub language: Option<Language>,
    /// The scenario that it went into.
    pub scenario: String,
    /// What the server disagrees about, or why it was not carried over.
    pub detail: String,
    /// What was missing, and has been added.
    pub repairs: Vec<String>,
}

/// A policy that was written in Kubernetes' own kinds, or a part of one that could not be.
#[derive(Clone, Debug, Serialize)]
pub struct ConvertReport {
    /// Its name.
    pub policy: String,
    /// Such as `Kyverno ClusterPolicy`.
    pub kind: String,
    /// Where it is written.
    #[serde(flatten)]
    pub place: Place,
    /// The file that it went into.
    pub written: Option<String>,
    /// Why there is none.
    pub detail: String,
}
