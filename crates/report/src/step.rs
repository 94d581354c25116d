//! One step in the text report: its verdict line, and what a reader needs beneath it.

use fencecheck_events::{Observation, Outcome, StepReport, Verdict};
use indexmap::IndexMap;
use itertools::Itertools;
use textwrap::core::display_width;

use crate::details::failure;
use crate::layout::{BAD, GOOD, INDENT, UNSURE, WIDTH, clipped, indent, line, quote, wrapped};

/// The verdict's word and the space after it.
const WORD_WIDTH: usize = 7;
const MOST_REMARKS: usize = 4;

pub(crate) fn step_text(step: &StepReport, verbose: bool) -> String {
    let (word, style) = match step.verdict {
        Verdict::Ok => ("ok", GOOD),
        Verdict::Failed => ("FAIL", BAD),
        Verdict::Skipped => ("skip", UNSURE),
        Verdict::Caught => ("caught", GOOD),
        Verdict::Missed => ("MISSED", BAD),
        Verdict::Error => ("ERROR", BAD),
    };
    let has_passed = matches!(step.verdict, Verdict::Ok | Verdict::Caught);
    let title = format!("{:>2}  {}", step.number, step.name);
    let with = |summary: &str| format!("{title} — {summary}");
    let headline = if has_passed {
        let fitting = Some(with(&tally(&step.actions))).filter(|text| display_width(text) <= WIDTH - WORD_WIDTH);
        clipped(&fitting.unwrap_or_else(|| title.clone()), WIDTH - WORD_WIDTH)
    } else {
        with(&step.summary)
    };
    let mut text = line(word, style, &headline);
    for action in &step.actions {
        if !action.held {
            text += &indent(&failure(action));
        } else if verbose {
            text += &indent(&in_full(action));
        }
    }
    if !verbose {
        let held = || step.actions.iter().filter(|action| action.held);
        let story = if has_passed { story(&step.actions) } else { Vec::new() };
        let brief = |text: &str| format!("{INDENT}{}\n", clipped(text, WIDTH - INDENT.len()));
        text += &capped(story.iter().map(|line| brief(line)), "line");
        text += &capped(
            held().flat_map(|it| &it.caveats).unique().map(|it| wrapped(INDENT, &format!("note: {it}"))),
            "note",
        );
        text +=
            &capped(held().flat_map(|it| &it.warnings).unique().map(|it| brief(&format!("warning: {it}"))), "warning");
    }
    text.extend(step.error.iter().map(|fault| indent(&fault.message)));
    text
}

fn in_full(action: &Observation) -> String {
    let notes = action.caveats.iter().map(|caveat| format!("note: {caveat}\n"));
    let remarks: String = notes.chain(action.warnings.iter().map(|warning| format!("warning: {warning}\n"))).collect();
    format!("{}: {}: {}\n{}{remarks}", action.actor, action.request, action.actual, quote(&action.answer))
}

fn capped(lines: impl Iterator<Item = String>, noun: &str) -> String {
    let lines = lines.collect_vec();
    match lines.len().saturating_sub(MOST_REMARKS) {
        0 | 1 => lines.concat(),
        more => format!("{}{INDENT}and {more} more {noun}s; --verbose shows them\n", lines[..MOST_REMARKS].concat()),
    }
}

/// Such as `2 allowed, 1 refused, 3 checked`.
pub(crate) fn tally(actions: &[Observation]) -> String {
    let class = |action: &Observation| match (&action.outcome, action.outcome.layer()) {
        _ if action.kind.is_local() => None,
        (_, Some(layer)) if layer.is_fault() => Some((2, "errored")),
        (_, Some(layer)) if layer.is_a_no() => Some((1, "refused")),
        (Outcome::Allowed, _) if !action.mutators.is_empty() => Some((0, "mutated")),
        (Outcome::Allowed, _) if action.kind.meets_admission() => Some((0, "allowed")),
        _ => Some((3, "checked")),
    };
    let counts = actions
        .iter()
        .filter_map(class)
        .sorted()
        .dedup_with_count()
        .map(|(count, (_, word))| format!("{count} {word}"))
        .join(", ");
    if counts.is_empty() { "done".into() } else { counts }
}

/// Who was refused what or had it changed, and by what. In a control, who got through.
pub(crate) fn requests_by_result(actions: &[Observation]) -> IndexMap<(&str, String), Vec<&str>> {
    let mut groups: IndexMap<(&str, String), Vec<&str>> = IndexMap::new();
    for action in actions.iter().filter(|it| !it.is_admin || it.is_control || it.is_about_mutation) {
        let result = match action.outcome.layer() {
            _ if action.is_control && action.is_about_mutation => action.actual.clone(),
            _ if action.is_control => "went through".into(),
            None if !action.mutators.is_empty() => format!("mutated by {}", action.mutators.iter().join(" and ")),
            Some(layer) if layer.is_a_no() || layer.is_fault() => layer.to_string(),
            _ => continue,
        };
        groups.entry((&action.actor, result)).or_default().push(action.name.as_ref().unwrap_or(&action.request));
    }
    groups
}

fn story(actions: &[Observation]) -> Vec<String> {
    let tell = |((actor, result), requests): ((&str, String), Vec<&str>)| {
        let more = if requests.len() > 1 { format!(", and {} more", requests.len() - 1) } else { String::new() };
        let opening = format!("{actor}: {result}: ");
        let room = (WIDTH - INDENT.len()).saturating_sub(display_width(&opening) + more.len());
        format!("{opening}{}{more}", clipped(requests[0], room))
    };
    requests_by_result(actions).into_iter().map(tell).collect()
}

#[cfg(test)]
mod tests {
    use fencecheck_events::Layer;

    use super::*;

    #[test]
    fn a_passing_step_fits_the_width_and_says_what_it_leaves_out() {
        let refused = |number: usize| Observation {
            actor: format!("user-{number}"),
            request: "界".repeat(200),
            held: true,
            outcome: Outcome::Refused(fencecheck_events::Refusal::by(Layer::Rbac, "")),
            caveats: vec!["word ".repeat(60)],
            warnings: vec![format!("{number} {}", "w".repeat(300))],
            ..Observation::default()
        };
        let step = StepReport {
            name: "n".repeat(300),
            verdict: Verdict::Ok,
            actions: (0..9).map(refused).collect(),
            ..StepReport::default()
        };
        let text = step_text(&step, false);
        assert!(text.lines().all(|line| display_width(line) <= WIDTH), "{text}");
        assert!(text.contains("user-0: refused by RBAC: 界") && text.contains("界…"), "{text}");
        assert!(text.contains("and 5 more lines;") && text.contains("and 5 more warnings;"), "{text}");
        assert_eq!(step_text(&step, true).matches("warning: ").count(), 9);
    }
}
