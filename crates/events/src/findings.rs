//! What mutation and probing find. The serialized forms are part of the JSON report.

use serde::Serialize;

use crate::place::Place;

/// What became of a mutant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum MutantVerdict {
    /// A step's verdict changed.
    Caught,
    /// No scenario noticed.
    Missed,
    /// The server rejects it, or it only makes CEL errors.
    Unviable,
    /// No scenario noticed, and a file says why that is acceptable.
    Accepted,
}

/// One change to one policy.
#[derive(Clone, Debug, Serialize)]
pub struct MutantReport {
    /// The stable name of the sort of change.
    pub operator: &'static str,
    /// The change, in words that are unique within its policy.
    pub description: String,
    /// The verdict. Absent when mutants are only listed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verdict: Option<MutantVerdict>,
    /// The policy's name.
    pub policy: String,
    /// Where the change starts.
    #[serde(flatten)]
    pub place: Place,
    /// The line on which it ends.
    #[serde(skip)]
    pub last_line: usize,
    /// The lines before, marked `-`, and after, marked `+`.
    pub diff: String,
    /// What caught it, what would, or why it is unviable or accepted.
    pub detail: String,
}

/// What became of a route.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ProbeVerdict {
    /// Something stopped it.
    Refused,
    /// It got through, and would have had an effect.
    Through,
    /// The same, and the scenario names it as a known limit.
    Accepted,
}

/// One other way to make a refused write.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ProbeReport {
    /// The route's stable name.
    pub route: &'static str,
    /// Who tried what.
    pub description: String,
    /// The verdict.
    pub verdict: ProbeVerdict,
    /// The scenario's name.
    pub scenario: String,
    /// The refused write that it started from.
    #[serde(flatten)]
    pub place: Place,
    /// Whether it would get through if RBAC allowed it.
    pub rbac_only: bool,
    /// What stopped it, what it would have done, or why it is accepted.
    pub detail: String,
    /// The kubectl command that repeats it.
    pub command: String,
    /// A step that expects it to be refused.
    pub step: String,
}

/// The lines of a file that hold a mutated policy or binding.
#[derive(Clone, Debug)]
pub struct Listing {
    /// The file's name.
    pub file: String,
    /// The number of the first line.
    pub first_line: usize,
    /// The lines.
    pub text: String,
}
