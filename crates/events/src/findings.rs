//! What mutation and probing find. The serialized forms are part of the JSON report.

use fencecheck_manifest::{Node, extent};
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
    /// For one that was missed and searched for, what the search came to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub search: Option<Search>,
    /// Whether it is accepted only as a known miss.
    #[serde(rename = "inBaseline", skip_serializing_if = "std::ops::Not::not")]
    pub is_in_baseline: bool,
}

/// What the search for a case that catches a mutant came to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Search {
    /// This step catches it.
    Step(String),
    /// It found none, which does not show that there is none.
    NoCaseFound,
}

/// How much of one policy is tested.
#[derive(Clone, Debug, Serialize)]
pub struct Score {
    /// The policy's name.
    pub policy: String,
    /// The mutants that were caught.
    pub caught: usize,
    /// Those and the missed ones, a baseline's included.
    pub viable: usize,
}

impl Score {
    /// Each policy's, in the order of the mutants.
    pub fn of(mutants: &[MutantReport]) -> Vec<Self> {
        let mut scores: Vec<Self> = Vec::new();
        for mutant in mutants.iter().filter(|it| it.verdict.is_some()) {
            let at = scores.iter().position(|it| it.policy == mutant.policy).unwrap_or_else(|| {
                scores.push(Self { policy: mutant.policy.clone(), caught: 0, viable: 0 });
                scores.len() - 1
            });
            let is_caught = mutant.verdict == Some(MutantVerdict::Caught);
            scores[at].caught += usize::from(is_caught);
            scores[at].viable +=
                usize::from(is_caught || mutant.is_in_baseline || mutant.verdict == Some(MutantVerdict::Missed));
        }
        scores
    }

    /// Rounded down. Nothing is tested of a policy with no viable mutant.
    pub fn percent(&self) -> usize {
        (100 * self.caught).checked_div(self.viable).unwrap_or_default()
    }
}

/// What became of a route.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ProbeVerdict {
    /// Something stopped it.
    Refused,
    /// It got through, and would have had an effect.
    Through,
    /// The policy failed on it, and so stopped it without judging it.
    Errored,
    /// One of those two, and the scenario names it as a known limit.
    Accepted,
}

impl ProbeVerdict {
    /// Whether it fails the run.
    pub fn is_against(self) -> bool {
        matches!(self, Self::Through | Self::Errored)
    }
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
    /// The policy or webhook that refused the write.
    pub policy: String,
    /// The usual way to close the route.
    pub fix: &'static str,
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
#[derive(Clone, Debug, PartialEq)]
pub struct Listing {
    /// The file's name.
    pub file: String,
    /// The number of the first line.
    pub first_line: usize,
    /// The lines.
    pub text: String,
}

impl From<&Node> for Listing {
    fn from(object: &Node) -> Self {
        let text: &str = &object.at.source.text[object.at.line_start()..extent(object).end];
        Self { file: object.at.source.name.clone(), first_line: object.at.line(), text: text.into() }
    }
}
