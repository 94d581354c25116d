//! A policy or binding that differs from its source in one place.

use std::ops::Range;
use std::rc::Rc;

use fencecheck_events::{MutantReport, MutantVerdict};
use fencecheck_manifest::Position;
use itertools::Itertools;
use serde_json::Value;

const LONGEST_DIFF_SIDE: usize = 8;

pub(crate) struct Mutant {
    pub operator: &'static str,
    pub description: String,
    /// What the validation, rule or other part that it changes says.
    pub part: String,
    /// The policy that it changes, or that the binding which it changes binds.
    pub policy: String,
    pub original: Rc<Value>,
    pub mutated: Value,
    /// The field that it changes.
    pub pointer: String,
    /// The source text that it replaces, and with what. A part of a translation covers none.
    pub at: Position,
    pub replacement: String,
    /// What kind of step would catch it.
    pub advice: &'static str,
}

impl Mutant {
    /// The lines of the field that differ, before and after.
    fn in_translation(&self) -> (String, String) {
        let words = |field: &Value| field.as_str().map_or_else(|| field.to_string(), String::from);
        let field = |object: &Value| object.pointer(&self.pointer).map(words).unwrap_or_default();
        let (before, after) =
            (field(&self.original), if self.replacement.is_empty() { String::new() } else { field(&self.mutated) });
        let only_in = |one: &str, other: &str| one.lines().filter(|line| !other.lines().contains(line)).join("\n");
        (only_in(&before, &after), only_in(&after, &before))
    }

    pub(crate) fn report(&self, verdict: Option<MutantVerdict>, detail: String) -> MutantReport {
        let (text, range) = (&self.at.source.text, &self.at.range);
        let lines: Range<usize> =
            self.at.line_start()..text[range.end..].find('\n').map_or(text.len(), |at| range.end + at);
        let after: String =
            format!("{}{}{}", &text[lines.start..range.start], self.replacement, &text[range.end..lines.end]);
        let (before, after) = if range.is_empty() { self.in_translation() } else { (text[lines].to_owned(), after) };
        let side = |mark: char, text: &str| {
            let kept: Vec<&str> = text.lines().filter(|line| !matches!(line.trim(), "" | "-")).collect();
            let more: Option<String> = (kept.len() > LONGEST_DIFF_SIDE).then(|| format!("{mark} …"));
            kept.iter()
                .take(LONGEST_DIFF_SIDE)
                .map(|line| format!("{mark} {}", line.trim_end()))
                .chain(more)
                .collect::<Vec<String>>()
        };
        MutantReport {
            operator: self.operator,
            description: self.description.clone(),
            verdict,
            policy: self.policy.clone(),
            place: (&self.at).into(),
            last_line: self.at.line() + text[range.clone()].matches('\n').count(),
            diff: side('-', &before).into_iter().chain(side('+', &after)).join("\n"),
            detail,
            search: None,
            is_in_baseline: false,
        }
    }
}
