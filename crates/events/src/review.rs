//! What `review` finds. The serialized form is part of the JSON report.

use serde::Serialize;

use crate::place::Place;

/// What sort of flaw a policy has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum FindingKind {
    /// Another way to what it refuses.
    Hole,
    /// It stops the cluster, or the cluster's owner.
    Lockout,
    /// A part of it does nothing.
    Dead,
    /// A valid request makes it err.
    Error,
}

/// One flaw.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FindingReport {
    /// Its sort.
    pub kind: FindingKind,
    /// The check's stable name.
    pub check: &'static str,
    /// Why that check exists.
    #[serde(skip)]
    pub reason: &'static str,
    /// The policy's name.
    pub policy: String,
    /// The line at fault.
    #[serde(flatten)]
    pub place: Place,
    /// The other lines that have the same flaw.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub also_at: Vec<Place>,
    /// A part for each line and route, joined by `-`. A part stays the same while its line does, wherever that moves.
    pub id: String,
    /// What is wrong.
    pub message: String,
    /// How to mend it, in a sentence.
    pub fix: String,
    /// An edit after which the server no longer shows the flaw.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
    /// The request that shows it.
    #[serde(flatten)]
    pub proof: Option<ProofReport>,
    /// The baseline's reason, where that has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepted: Option<String>,
}

/// A request that shows a flaw.
#[derive(Clone, Debug, Serialize)]
pub struct ProofReport {
    /// In words.
    pub request: String,
    /// Who sends it.
    #[serde(rename = "as")]
    pub actor: String,
    /// The kubectl command that repeats it.
    pub command: String,
    /// A scenario's step that fails until the flaw is mended.
    pub step: String,
}
