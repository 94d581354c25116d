//! Puts what a step observed into the sentence that reports show.

use fencecheck_events::{ActionKind, Observation, Outcome};
use indexmap::IndexMap;
use itertools::Itertools;

const MOST_REQUESTS: usize = 3;
const MOST_CLAUSES: usize = 4;

/// Of a step that failed, the first failure. Of one that held, who did what with which result.
pub(crate) fn summarize(observations: &[Observation]) -> String {
    let failed: Vec<&Observation> = observations.iter().filter(|it| !it.held).collect();
    if let Some(first) = failed.first() {
        let more: String = if failed.len() > 1 { format!(" (and {} more)", failed.len() - 1) } else { String::new() };
        let line: String =
            format!("{}'s {}: expected {}, got {}{more}", first.actor, label(first), first.expected, first.actual);
        return line.split_whitespace().join(" ");
    }
    let is_read_back = |it: &Observation| {
        matches!(it.kind, ActionKind::Get | ActionKind::List) && it.outcome == Outcome::Allowed && it.is_admin
    };
    let mut told = observations.iter().filter(|it| !it.kind.is_local() && !is_read_back(it)).collect_vec();
    let mut reads = observations.iter().filter(|it| is_read_back(it)).count();
    if told.is_empty() {
        (told, reads) = (observations.iter().collect(), 0);
    }
    let mut groups: IndexMap<(&str, &str), Vec<&Observation>> = IndexMap::new();
    for observation in told {
        groups.entry((&observation.actor, &observation.actual)).or_default().push(observation);
    }
    let mut clauses: Vec<String> =
        groups.iter().map(|((actor, actual), requests)| clause(actor, requests, actual)).collect();
    if clauses.len() > MOST_CLAUSES + 1 {
        // Refusals are what a reader came for, so other clauses give way first.
        let spare: Vec<usize> = (0..clauses.len())
            .sorted_by_key(|at| groups[*at][0].outcome.refusal().is_none())
            .skip(MOST_CLAUSES)
            .collect();
        let hidden: usize = spare.iter().map(|at| groups[*at].len()).sum();
        clauses = clauses.into_iter().enumerate().filter(|(at, _)| !spare.contains(at)).map(|(_, it)| it).collect();
        clauses.push(format!("{hidden} more as expected"));
    }
    match reads {
        0 => {}
        1 => clauses.push("a read-back agrees".into()),
        _ => clauses.push(format!("{reads} read-backs agree")),
    }
    clauses.join("; ").split_whitespace().join(" ")
}

fn label(observation: &Observation) -> String {
    observation.name.clone().unwrap_or_else(|| observation.request.clone())
}

fn clause(actor: &str, requests: &[&Observation], actual: &str) -> String {
    let distinct = requests.iter().map(|it| label(it)).unique().collect_vec();
    if distinct.len() > MOST_REQUESTS {
        return format!("{actor}'s {} requests: {actual}", requests.len());
    }
    format!("{actor}'s {}: {actual}", distinct.iter().join(", "))
}
