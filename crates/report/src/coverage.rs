//! Coverage on the terminal, and on a policy's source.

use fencecheck_events::{ConditionReport, CoverageReport, Place};

use crate::layout::{GOOD, INDENT, UNSURE, line, wrapped};

/// So many open conditions are listed without `--verbose`.
const MOST_LISTED: usize = 3;
const LONGEST_LINE: usize = 140;

fn located(condition: &ConditionReport) -> String {
    let place =
        condition.place.as_ref().map_or(condition.part.clone(), |place| format!("{}:{}", place.file, place.line));
    let text = format!("{place}: never decided by {}", condition.owed());
    if text.chars().count() > LONGEST_LINE { format!("{text:.LONGEST_LINE$}…") } else { text }
}

/// A line for each policy, with its open conditions beneath.
pub(crate) fn coverage_text(all: &[CoverageReport], verbose: bool) -> String {
    let of_policy = |report: &CoverageReport| {
        let open: Vec<String> = report.conditions.iter().filter(|condition| condition.is_open()).map(located).collect();
        let shown = if verbose { open.len() } else { open.len().min(MOST_LISTED) };
        let more = (open.len() > shown).then(|| format!("and {} more, which --verbose lists", open.len() - shown));
        let head = line(
            "coverage",
            if report.percent == 100 { GOOD } else { UNSURE },
            &format!("{}%  {}", report.percent, report.summary()),
        );
        open[..shown].iter().chain(&more).fold(head, |text, detail| text + &wrapped(INDENT, detail))
    };
    if all.is_empty() {
        String::new()
    } else {
        all.iter().map(of_policy).fold("\n".into(), |text: String, policy| text + &policy)
    }
}

/// The class of one line of the source, and what a test owes to what starts on it.
pub(crate) fn marks(report: &CoverageReport, file: &str, number: usize) -> (&'static str, Vec<String>) {
    let is_here =
        |place: &Option<Place>| place.as_ref().is_some_and(|place| place.file == file && place.line == number);
    let validations: Vec<_> = report.validations.iter().filter(|validation| is_here(&validation.place)).collect();
    let conditions: Vec<_> = report.conditions.iter().filter(|condition| is_here(&condition.place)).collect();
    let silent = validations
        .iter()
        .filter(|validation| !validation.has_decided)
        .map(|validation| format!("{} never failed a request", validation.part));
    let open = conditions
        .iter()
        .filter(|condition| condition.is_open())
        .map(|condition| format!("never decided by {}", condition.owed()));
    let owed: Vec<String> = silent.chain(open).collect();
    let aside: Vec<String> = conditions
        .iter()
        .filter_map(|condition| Some(format!("`{}` is set aside: {}", condition.text, condition.set_aside?)))
        .collect();
    let class = match () {
        () if !owed.is_empty() => "untested",
        () if !aside.is_empty() => "accepted",
        () if validations.is_empty() && conditions.is_empty() => "",
        () => "tested",
    };
    (class, [owed, aside].concat())
}
