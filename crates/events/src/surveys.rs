//! What `impact`, `diff`, `matrix`, `import` and `review` find. The serialized forms are part of the JSON report.

use fencecheck_case::{Judgement, Ruling};
use itertools::Itertools;
use serde::Serialize;

use crate::fault::Exit;
use crate::migration::{Carrying, ConvertReport, ImportReport};
use crate::place::Place;
use crate::reports::ClusterInfo;
use crate::review::FindingReport;
use crate::traces::TraceReport;

/// The result of one of those commands.
#[derive(Clone, Debug, Serialize)]
pub struct Survey {
    /// Where it was judged.
    pub cluster: ClusterInfo,
    /// What a reader should know.
    #[serde(flatten)]
    pub remarks: Remarks,
    /// What each policy and webhook judged.
    pub policies: Vec<EnforcerReport>,
    /// What was found.
    #[serde(flatten)]
    pub found: Surveyed,
}

impl Survey {
    /// One with no remarks and no policies.
    pub fn new(cluster: ClusterInfo, found: Surveyed) -> Self {
        Self { cluster, remarks: Remarks::default(), policies: Vec::new(), found }
    }
}

/// What a reader should know beside the verdicts.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Remarks {
    /// Anything else.
    pub notes: Vec<String>,
    /// Each thing that nobody supplied, and that was made up.
    pub made_up: Vec<String>,
    /// What mattered and was not judged. Any of it is exit 3, unless something was found.
    pub unjudged: Vec<String>,
}

impl Remarks {
    /// Adds those that it does not have yet.
    pub fn extend(&mut self, more: Self) {
        let lists =
            [(&mut self.notes, more.notes), (&mut self.made_up, more.made_up), (&mut self.unjudged, more.unjudged)];
        for (own, theirs) in lists {
            *own = std::mem::take(own).into_iter().chain(theirs).unique().collect();
        }
    }
}

/// How much one policy or webhook judged.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct EnforcerReport {
    /// Its name.
    pub name: String,
    /// Such as `policy`, `mutating webhook` or `Kyverno ClusterPolicy`.
    pub kind: String,
    /// In a `diff`, `old` or `new`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub side: Option<&'static str>,
    /// The SHA-256 of its spec.
    pub sha256: String,
    /// What the type check came to.
    pub type_check: String,
    /// The type checker's warnings, each with its field.
    pub type_warnings: Vec<String>,
    /// How many of the requests it judged.
    pub judged: usize,
    /// What kept it from the others.
    pub not_judged: Vec<NotJudged>,
}

/// Requests that an enforcer did not judge, for one reason.
#[derive(Clone, Debug, Serialize)]
pub struct NotJudged {
    /// How many.
    pub count: usize,
    /// Why.
    pub why: String,
}

/// The list that each command adds.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
#[expect(missing_docs, reason = "each field is explained with its variant")]
pub enum Surveyed {
    /// Each object or past write.
    Impact { impact: Vec<ImpactReport> },
    /// The changed answers, how many requests either side judged, and how many neither did.
    Diff { changes: Vec<ChangeReport>, tried: usize, untested: usize },
    /// Each cell, and how they differ from the saved ones.
    Matrix { matrix: Vec<MatrixCell>, differences: Vec<String> },
    /// Each case of the other tool.
    Import { imported: Vec<ImportReport> },
    /// Each policy of an engine, or part of one.
    Convert { converted: Vec<ConvertReport> },
    /// The flaws, the worst first, those that the baseline has, and how many policies were looked at.
    Review { findings: Vec<FindingReport>, accepted: Vec<FindingReport>, reviewed: usize },
}

impl Surveyed {
    /// Whether something was found. What was not judged is a fault of its own.
    pub fn exit(&self) -> Exit {
        let is_against = match self {
            Self::Impact { impact } => impact.iter().any(|it| it.judgement.verdict.is_against()),
            Self::Diff { changes, .. } => !changes.is_empty(),
            Self::Matrix { differences, .. } => !differences.is_empty(),
            Self::Import { imported } => imported.iter().any(|it| it.verdict != Carrying::Carried),
            Self::Convert { .. } => false,
            Self::Review { findings, .. } => !findings.is_empty(),
        };
        if is_against { Exit::Against } else { Exit::Held }
    }
}

/// The verdict on one object or past write.
#[derive(Clone, Debug, Default, Serialize)]
pub struct ImpactReport {
    /// Such as `Deployment`.
    pub kind: String,
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    /// The object's name.
    pub name: String,
    /// Who made a past write.
    #[serde(rename = "as", skip_serializing_if = "Option::is_none")]
    pub actor: Option<String>,
    /// What that write was, such as `patch` or `patch status`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verb: Option<String>,
    /// The verdict.
    #[serde(flatten)]
    pub judgement: Judgement,
    /// Whether it is untested, although some rule could match it.
    #[serde(rename = "couldMatch", skip_serializing_if = "std::ops::Not::not")]
    pub could_match: bool,
    /// Whether the verdict is that of an update of the object.
    #[serde(rename = "onUpdate", skip_serializing_if = "std::ops::Not::not")]
    pub is_on_update: bool,
    /// The kind that earned the verdict, when a controller makes it from this object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub through: Option<String>,
    /// Why, where that was asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace: Option<Vec<TraceReport>>,
    /// Where it is written.
    #[serde(flatten)]
    pub place: Option<Place>,
}

/// A request that the old and the new policies answer differently.
#[derive(Clone, Debug, Serialize)]
pub struct ChangeReport {
    /// What was asked, in words.
    pub request: String,
    /// By whom.
    #[serde(rename = "as")]
    pub actor: String,
    /// In a diff against Pod Security, the control that it is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub control: Option<&'static str>,
    /// The old ruling.
    pub old: Ruling,
    /// The new one.
    pub new: Ruling,
    /// Who gave the old one.
    pub before: Judgement,
    /// Who gives the new one.
    pub after: Judgement,
    /// The fields in which the two resulting objects differ.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub detail: String,
    /// The kubectl command that repeats it.
    pub command: String,
    /// Where it is written, unless the explorer found it.
    #[serde(flatten)]
    pub place: Option<Place>,
}

impl ChangeReport {
    /// Whether something that was stopped now goes through.
    pub fn is_newly_allowed(&self) -> bool {
        !self.before.goes_through() && self.after.goes_through()
    }
}

/// Whether one principal can do one thing to one object.
#[derive(Clone, Debug, Serialize)]
pub struct MatrixCell {
    /// The principal.
    #[serde(rename = "as")]
    pub actor: String,
    /// `create`, `update`, `delete` or a subresource.
    pub verb: String,
    /// `KIND/NAME`, in lower case.
    pub object: String,
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    /// The verdict.
    pub verdict: Ruling,
    /// `rbac`, or the enforcer's name.
    pub by: String,
    /// Whether the write goes through although that enforcer failed.
    #[serde(rename = "letBy", skip_serializing_if = "std::ops::Not::not")]
    pub is_let_by: bool,
    /// Its words, or why the cell is untested.
    pub message: String,
}

impl MatrixCell {
    /// The object with its namespace.
    pub fn subject(&self) -> String {
        if self.namespace.is_empty() { self.object.clone() } else { format!("{} in {}", self.object, self.namespace) }
    }

    /// Such as `refused by rbac`.
    pub fn answer(&self) -> String {
        let verdict = if self.is_let_by { "failed open".into() } else { format!("{:?}", self.verdict).to_lowercase() };
        if self.by.is_empty() { verdict } else { format!("{verdict} by {}", self.by) }
    }
}
