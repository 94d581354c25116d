//! The file of known findings, each with a reason.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use fencecheck_events::FindingReport;
use fencecheck_manifest::{Node, Problem, Problems, Source, decode, did_you_mean, documents, to_yaml};
use fencecheck_output::FileKind;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::checks::CHECKS;
use crate::run::Reviewed;

const REASON: &str = "It was found when the baseline was written.";

/// The file that `review --write-baseline` writes.
pub const BASELINE: FileKind =
    FileKind { name: "baseline of a review", recognises: |text| Baseline::parse(&Source::new("", text)).is_ok() };

#[derive(Clone, Deserialize, Serialize)]
struct Entry {
    policy: String,
    check: String,
    /// Without one it stands for each finding of that check.
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    reason: String,
}

impl Entry {
    fn is_like(&self, finding: &FindingReport) -> bool {
        self.policy == finding.policy && self.check == finding.check
    }

    fn names(&self, finding: &FindingReport) -> bool {
        self.is_like(finding) && self.id.as_ref().is_none_or(|id| *id == finding.id)
    }
}

/// The findings that a team has accepted.
#[derive(Default)]
pub struct Baseline(Vec<Entry>);

impl Baseline {
    /// Reads and checks the file.
    pub fn read(path: &Path) -> Result<Self, Problems> {
        Self::parse(&Source::read(path, &path.display().to_string())?)
    }

    fn parse(source: &Arc<Source>) -> Result<Self, Problems> {
        let (mut problems, mut entries) = (Problems::default(), Vec::new());
        for document in documents(source)? {
            for node in decode::<Vec<Node>>(&document, &mut problems).unwrap_or_default() {
                let Some(entry) = decode::<Entry>(&node, &mut problems) else { continue };
                if CHECKS.iter().all(|check| check.name != entry.check) {
                    let hint = did_you_mean(&entry.check, CHECKS.iter().map(|check| check.name));
                    problems.add(node.at_key("check").problem(format!("unknown check `{}`{hint}", entry.check)));
                }
                if entry.reason.trim().is_empty() {
                    problems.add(node.at_key("reason").problem("an accepted finding needs a reason"));
                }
                entries.push(entry);
            }
        }
        problems.or(Some(Self(entries)))
    }

    /// A reason that someone gave stays, and so does each entry about a policy that was not wholly reviewed.
    pub fn write(path: &Path, reviewed: &Reviewed) -> Result<Self> {
        let Self(earlier) = if path.is_file() { Self::read(path)? } else { Self::default() };
        let entry = |finding: &FindingReport| {
            let like = earlier
                .iter()
                .find(|entry| entry.is_like(finding) && !reviewed.findings.iter().any(|it| entry.names(it)));
            let anew = || Entry {
                policy: finding.policy.clone(),
                check: finding.check.into(),
                id: Some(finding.id.clone()),
                reason: like.map_or(REASON, |entry| &entry.reason).into(),
            };
            earlier.iter().find(|entry| entry.names(finding)).cloned().unwrap_or_else(anew)
        };
        let others = earlier.iter().filter(|entry| !reviewed.policies.contains(&entry.policy)).cloned();
        let key = |entry: &Entry| (entry.policy.clone(), entry.check.clone(), entry.id.clone());
        let entries = reviewed.findings.iter().map(entry).chain(others).sorted_by_key(key).unique_by(key).collect_vec();
        BASELINE.write(path, &to_yaml(&json!(entries))).map_err(Problem::new)?;
        Ok(Self(entries))
    }

    /// Marks the findings that it has, and notes each entry that no longer applies.
    pub fn apply(&self, Reviewed { findings, policies, remarks, .. }: &mut Reviewed) {
        for finding in findings.iter_mut() {
            finding.accepted = self.0.iter().find(|entry| entry.names(finding)).map(|entry| entry.reason.trim().into());
        }
        let is_stale = |entry: &&Entry| policies.contains(&entry.policy) && !findings.iter().any(|it| entry.names(it));
        let note =
            |entry: &Entry| format!("the baseline's entry for {} in {} no longer applies", entry.check, entry.policy);
        remarks.notes.extend(self.0.iter().filter(is_stale).map(note));
    }
}
