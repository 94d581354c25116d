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
    /// Whether it accepts one part of a finding's id.
    fn has(&self, finding: &FindingReport, part: &str) -> bool {
        self.policy == finding.policy
            && self.check == finding.check
            && self.id.as_ref().is_none_or(|id| id.split('-').contains(part))
    }

    fn is_about(&self, finding: &FindingReport) -> bool {
        finding.id.split('-').any(|part| self.has(finding, part))
    }

    fn is_stale(&self, Reviewed { policies, findings, .. }: &Reviewed) -> bool {
        policies.contains(&self.policy) && !findings.iter().any(|finding| self.is_about(finding))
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
        for document in documents(source)?.iter().filter(|document| !document.is_null()) {
            for node in decode::<Vec<Node>>(document, &mut problems).unwrap_or_default() {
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

    /// The parts of a finding's id that no entry has.
    fn new_in<'f>(&self, finding: &'f FindingReport) -> Vec<&'f str> {
        finding.id.split('-').filter(|part| !self.0.iter().any(|entry| entry.has(finding, part))).collect()
    }

    /// Adds what is new. Nothing that someone wrote is lost, so only a stale entry with our own reason goes.
    pub fn write(path: &Path, reviewed: &Reviewed) -> Result<Self> {
        let source =
            if path.is_file() { Source::read(path, &path.display().to_string())? } else { Source::new("", "") };
        let (mut baseline, has_comments) = (Self::parse(&source)?, source.text.contains('#'));
        baseline.0.retain(|entry| has_comments || entry.reason != REASON || !entry.is_stale(reviewed));
        let known = baseline.0.len();
        for finding in reviewed.findings.iter().sorted_by_key(|finding| (&finding.policy, finding.check, &finding.id)) {
            let id = Some(baseline.new_in(finding).join("-")).filter(|id| !id.is_empty());
            let (policy, check) = (finding.policy.clone(), finding.check.into());
            baseline.0.extend(id.is_some().then_some(Entry { policy, check, id, reason: REASON.into() }));
        }
        let text = match &baseline.0[known..] {
            [] if has_comments => source.text.clone(),
            new if has_comments => format!("{}\n---\n{}", source.text.trim_end(), to_yaml(&json!(new))),
            _ => to_yaml(&json!(baseline.0)),
        };
        BASELINE.write(path, &text).map_err(Problem::new)?;
        Ok(baseline)
    }

    /// Marks the findings that it has all of, and notes each entry that no longer applies.
    pub fn apply(&self, reviewed: &mut Reviewed) {
        for finding in reviewed.findings.iter_mut().filter(|finding| self.new_in(finding).is_empty()) {
            let mut reasons =
                self.0.iter().filter(|entry| entry.is_about(finding)).map(|entry| entry.reason.trim()).unique();
            finding.accepted = Some(reasons.join(" "));
        }
        let note =
            |entry: &Entry| format!("the baseline's entry for {} in {} no longer applies", entry.check, entry.policy);
        let notes = self.0.iter().filter(|entry| entry.is_stale(reviewed)).map(note).collect_vec();
        reviewed.remarks.notes.extend(notes);
    }
}
