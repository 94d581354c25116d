//! One finding of `review`, as text.

use fencecheck_events::FindingReport;
use itertools::Itertools;

use crate::layout::{BAD, INDENT, UNSURE, indent, line, wrapped};
use crate::run::word;

pub(crate) fn finding_text(finding: &FindingReport) -> String {
    let FindingReport { kind, check, policy, place, message, .. } = finding;
    let (word, style) =
        if finding.accepted.is_some() { ("accepted".into(), UNSURE) } else { (word(kind).to_uppercase(), BAD) };
    let heading = line(&word, style, &format!("{check} in {policy}   {}:{}", place.file, place.line));
    heading + &wrapped(INDENT, message) + &indent(&finding_detail(finding)) + "\n"
}

/// All but its heading and its message.
pub(crate) fn finding_detail(FindingReport { also_at, fix, diff, proof, accepted, .. }: &FindingReport) -> String {
    if let Some(reason) = accepted {
        return format!("reason: {reason}");
    }
    let places = also_at.iter().map(|place| format!("{}:{}", place.file, place.line)).join(", ");
    let mut text = if places.is_empty() { places } else { format!("also:   {places}\n") };
    text += &format!("fix:    {fix}\n");
    text.extend(diff.iter().map(|diff| format!("diff, which the server has confirmed:\n{}", indent(diff))));
    text.extend(proof.iter().map(|proof| format!("repeat: {}\nstep to add:\n{}", proof.command, indent(&proof.step))));
    text
}
