//! What a reader needs in order to trust a report later: when and by what it was made, and of which policies.

use std::time::SystemTime;

use fencecheck_events::{EnforcerReport, Survey, Surveyed};
use itertools::Itertools;

/// Enough of a SHA-256 to tell two policies apart on a terminal.
pub(crate) const SHORT_HASH: usize = 12;

/// Such as `fencecheck 0.1.0, on 2026-12-29 (UTC)`.
pub(crate) fn made_by() -> String {
    let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    format!("fencecheck {}, on {now:.10} (UTC)", env!("CARGO_PKG_VERSION"))
}

/// Such as `new policy image-registries`.
pub(crate) fn title(policy: &EnforcerReport) -> String {
    policy.side.into_iter().chain([policy.kind.as_str(), &policy.name]).join(" ")
}

/// Such as `judged 2 of 3; no rule matches (1)`.
pub(crate) fn coverage(policy: &EnforcerReport) -> String {
    let all = policy.judged + policy.not_judged.iter().map(|it| it.count).sum::<usize>();
    let others = policy.not_judged.iter().filter(|it| it.count > 0).map(|it| format!("{} ({})", it.why, it.count));
    [format!("judged {} of {all}", policy.judged)].into_iter().chain(others).join("; ")
}

/// In a review these are no faults of their own.
pub(crate) fn not_judged(survey: &Survey) -> Vec<String> {
    let unjudged = survey.remarks.unjudged.iter().filter(|_| matches!(survey.found, Surveyed::Review { .. }));
    unjudged.map(|what| format!("not judged: {what}")).collect()
}

/// Each policy with what it judged and its type warnings, and all that was made up, as plain lines.
pub(crate) fn evidence(survey: &Survey) -> Vec<String> {
    let of_policy = |policy: &EnforcerReport| {
        let warnings = policy.type_warnings.iter().map(|it| format!("{} has a type warning at {it}", title(policy)));
        let counts = format!("{} (sha256 {}): {}", title(policy), policy.sha256, coverage(policy));
        [counts].into_iter().chain(warnings).collect_vec()
    };
    let made_up = survey.remarks.made_up.iter().map(|what| format!("made up: {what}"));
    survey.policies.iter().flat_map(of_policy).chain(made_up).chain(not_judged(survey)).collect()
}
