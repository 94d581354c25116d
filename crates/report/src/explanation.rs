//! The text report of `explain`: each object, with each part of a policy that decided it.

use fencecheck_events::{ImpactReport, Ruling, TraceReport};
use itertools::Itertools;

use crate::findings::{reason, subject_of};
use crate::layout::{BAD, GOOD, UNSURE, indent, line};
use crate::run::word;

fn heading(subject: &str, row: &ImpactReport, trace: &TraceReport) -> String {
    let of_another_kind = if trace.kind == row.kind || row.through.is_some() {
        String::new()
    } else {
        format!(", for its {}s", trace.kind)
    };
    let link = match (trace.result, trace.is_scope) {
        ("false", true) => "out of scope by",
        ("true", true) => "in scope by",
        ("true", false) => "passing",
        _ => "by",
    };
    format!("{subject}{of_another_kind}, {link} {}  {}", trace.title(), trace.file_and_line()).trim_end().into()
}

pub(crate) fn explanation(row: &ImpactReport, traces: &[TraceReport]) -> String {
    let (word, style) = match row.judgement.verdict {
        verdict if verdict.is_against() => (word(verdict).to_uppercase(), BAD),
        Ruling::Allowed => (word(Ruling::Allowed), GOOD),
        verdict => (word(verdict), UNSURE),
    };
    let (subject, mut text) = (subject_of(row), String::new());
    // A policy for other kinds is worth a line only where no other has anything to say.
    let is_for_others = |trace: &&TraceReport| trace.is_out_of_scope() && trace.clauses.is_empty();
    let shown = traces.iter().filter(|trace| !is_for_others(trace) || traces.iter().all(|trace| is_for_others(&trace)));
    for (at, trace) in shown.sorted_by_key(|trace| (trace.is_out_of_scope(), trace.result == "true")).enumerate() {
        text += &line(if at == 0 { &word } else { "" }, style, &heading(&subject, row, trace));
        text.extend(trace.lines().iter().map(|clause| indent(clause)));
    }
    if traces.is_empty() {
        text += &line(&word, style, &subject);
    }
    text.extend(
        row.judgement
            .objections()
            .filter(|objection| !objection.message.is_empty())
            .map(|objection| indent(&format!("> {}", reason(objection)))),
    );
    text + "\n"
}
