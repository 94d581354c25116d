//! The findings of `review` as SARIF 2.1.0, which code scanning reads.

use std::path::Path;

use fencecheck_events::{FindingKind, FindingReport, Place, Surveyed};
use fencecheck_output::FileKind;
use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::Run;

const NOT_IN_A_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// The file that `--sarif` writes.
pub const SARIF: FileKind = FileKind {
    name: "SARIF report",
    recognises: |text| {
        serde_json::from_str::<Value>(text).is_ok_and(|log| log["version"] == "2.1.0" && log["runs"].is_array())
    },
};

/// SARIF reads brackets as a link, and braces as a placeholder.
fn message(text: &str) -> Value {
    let escaped = text.replace('\\', r"\\").replace('[', r"\[").replace(']', r"\]");
    json!({"text": escaped.replace('{', "{{").replace('}', "}}")})
}

fn location(Place { file, line, .. }: &Place, path: &dyn Fn(&str) -> String) -> Value {
    let file = path(file);
    let scheme = if Path::new(&file).is_absolute() { "file://" } else { "" };
    let uri = format!("{scheme}{}", utf8_percent_encode(file.trim_start_matches("./"), NOT_IN_A_PATH));
    json!({"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": line}}})
}

fn rule(finding: &FindingReport) -> Value {
    json!({"id": finding.check, "fullDescription": message(finding.reason), "properties": {"tags": [finding.kind]}})
}

fn result(finding: &FindingReport, path: &dyn Fn(&str) -> String) -> Value {
    let suppression = |reason: &String| json!({"kind": "external", "justification": reason});
    json!({
        "ruleId": finding.check,
        "level": if finding.kind == FindingKind::Error { "warning" } else { "error" },
        "message": message(&format!("{}: {} Fix: {}", finding.policy, finding.message, finding.fix)),
        "locations": [location(&finding.place, path)],
        "relatedLocations": finding.also_at.iter().map(|place| location(place, path)).unique().collect_vec(),
        "partialFingerprints": {"fencecheck/v1": format!("{}:{}", finding.policy, finding.id)},
        "suppressions": finding.accepted.iter().map(suppression).collect_vec(),
    })
}

/// `path` gives each file's path in the repository.
pub fn sarif(run: &Run, path: &dyn Fn(&str) -> String) -> String {
    let all = match run.survey.as_ref().map(|survey| &survey.found) {
        Some(Surveyed::Review { findings, accepted, .. }) => findings.iter().chain(accepted).collect(),
        _ => Vec::new(),
    };
    let rules = all.iter().copied().unique_by(|finding| finding.check).map(rule).collect_vec();
    let notifications = run.faults.iter().map(|fault| json!({"level": "error", "message": message(&fault.message)}));
    let notifications = notifications.chain(run.notes().map(|note| json!({"level": "note", "message": message(note)})));
    let is_whole = run.survey.is_some() && run.faults.is_empty();
    let only_run = json!({
        "tool": {"driver": {"name": "fencecheck", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
        "invocations": [{"executionSuccessful": is_whole, "toolExecutionNotifications": notifications.collect_vec()}],
        "results": all.iter().map(|finding| result(finding, path)).collect_vec(),
    });
    format!("{:#}\n", json!({"version": "2.1.0", "runs": [only_run]}))
}
