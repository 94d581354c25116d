//! The HTML report: one page, with no script and nothing to fetch.

use askama::Template;
use fencecheck_events::{
    Exit, FindingReport, Listing, MutantReport, MutantVerdict, Observation, Outcome, ProbeReport, ProbeVerdict,
    ScenarioReport, Score, Surveyed,
};
use fencecheck_output::FileKind;
use indexmap::IndexMap;
use itertools::Itertools;

use crate::Run;
use crate::findings::{self, Tone};
use crate::provenance::{coverage, made_by, not_judged, title};
use crate::run::word;
use crate::step::{requests_by_result, tally};
use crate::workloads::{Workload, workloads};

/// The file that `--html` writes.
pub const HTML: FileKind = FileKind {
    name: "HTML report of fencecheck",
    recognises: |text| text.starts_with("<!DOCTYPE html>") && text.contains("<title>fencecheck report</title>"),
};

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    run: &'a Run,
    scenarios: Vec<&'a ScenarioReport>,
    mutants: Vec<&'a MutantReport>,
    probes: Vec<&'a ProbeReport>,
    findings: Vec<findings::Group<'a>>,
    workloads: Vec<Workload<'a>>,
    totals: Vec<String>,
    matrix: Option<findings::Grid<'a>>,
}

/// Who was answered how, with a row for each request and a column for each principal.
struct Grid<'a> {
    principals: Vec<&'a str>,
    rows: Vec<(&'a str, Vec<Vec<Cell>>)>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Cell {
    step: usize,
    text: String,
    class: &'static str,
}

struct SourceLine<'a> {
    number: usize,
    text: &'a str,
    mark: &'static str,
}

fn class_of_tone(tone: &Tone) -> &'static str {
    match tone {
        Tone::Bad => "failed",
        Tone::Unknown | Tone::Notable => "accepted",
        Tone::Good => "ok",
    }
}

fn class_of(action: &Observation) -> &'static str {
    match action.outcome {
        _ if !action.held => "failed",
        Outcome::Allowed => "allowed",
        _ => "refused",
    }
}

impl<'a> Page<'a> {
    fn headline(&self) -> (&'static str, &'static str) {
        match self.run.exit() {
            Exit::Held if self.run.has_unjudged() => ("accepted", "Nothing was found, and not everything was judged"),
            Exit::CouldNotTest if self.run.has_unjudged() => {
                ("error", "Nothing was found, but not everything was judged")
            }
            Exit::Held => ("ok", self.what_held()),
            Exit::Against => ("failed", self.what_was_found()),
            Exit::BadInput => ("error", "Bad input: the run is not complete"),
            Exit::CouldNotTest => ("error", "Could not test: the run is not complete"),
        }
    }

    fn found(&self) -> Option<&'a Surveyed> {
        self.run.survey.as_ref().map(|survey| &survey.found)
    }

    fn what_held(&self) -> &'static str {
        match self.found() {
            Some(Surveyed::Impact { .. }) => "Nothing would be stopped",
            Some(Surveyed::Diff { .. }) => "No difference was found",
            Some(Surveyed::Matrix { .. }) => "Every request that a policy could match was judged",
            Some(Surveyed::Import { .. } | Surveyed::Convert { .. }) => "Everything was carried over",
            Some(Surveyed::Review { .. }) => "No new flaw was found",
            None => "Everything held",
        }
    }

    /// The findings of a review, with those that its baseline accepts last.
    fn flaws(&self) -> Vec<&'a FindingReport> {
        let Some(Surveyed::Review { findings, accepted, .. }) = self.found() else { return Vec::new() };
        findings.iter().chain(accepted).collect()
    }

    fn scores(&self) -> Vec<Score> {
        Score::of(self.run.mutants.as_deref().unwrap_or_default())
    }

    fn what_was_found(&self) -> &'static str {
        match self.found() {
            Some(Surveyed::Impact { .. }) => "Something would be stopped",
            Some(Surveyed::Diff { .. }) => "The two sides answer differently",
            Some(Surveyed::Matrix { .. }) => "The answers differ from the saved grid",
            Some(Surveyed::Import { .. } | Surveyed::Convert { .. }) => "Not everything was carried over",
            Some(Surveyed::Review { .. }) => "A policy has flaws",
            None if self.scenarios.iter().any(|scenario| scenario.exit() == Exit::Against) => {
                "A verdict went against the claim"
            }
            None if self.probes.iter().any(|probe| probe.verdict.is_against()) => "There is a way round a refusal",
            None => "The scenarios prove less than was asked",
        }
    }

    fn has_control(&self, scenario: &ScenarioReport) -> bool {
        self.scenarios.iter().any(|other| other.negative_control && other.file == scenario.file)
    }

    fn grid(&self, scenario: &'a ScenarioReport) -> Grid<'a> {
        let judged = || {
            let all = scenario.steps.iter().flat_map(|step| step.actions.iter().map(|action| (step.number, action)));
            all.filter(|(_, it)| it.kind.meets_admission() || !it.kind.is_local() && !it.is_admin)
        };
        let principals: Vec<&str> = judged().map(|(_, action)| action.actor.as_str()).unique().collect();
        let mut rows: IndexMap<&str, Vec<Vec<Cell>>> = IndexMap::new();
        for (step, action) in judged() {
            let row = rows
                .entry(action.name.as_deref().unwrap_or(&action.request))
                .or_insert_with(|| vec![Vec::new(); principals.len()]);
            let column: usize = principals.iter().position(|name| *name == action.actor).unwrap_or_default();
            let text: String = if matches!(action.outcome, Outcome::Failed(_)) {
                action.actual.clone()
            } else {
                action.outcome.to_string()
            };
            let cell: Cell = Cell { step, text, class: class_of(action) };
            if !row[column].contains(&cell) {
                row[column].push(cell);
            }
        }
        Grid { principals, rows: rows.into_iter().collect() }
    }

    /// A line is untested when any mutant on it was missed, and tested when one was caught and none missed.
    fn source(&self, listing: &'a Listing) -> Vec<SourceLine<'a>> {
        let mark = |number: usize| {
            let on_line = || {
                self.mutants
                    .iter()
                    .filter(|it| it.place.file == listing.file && (it.place.line..=it.last_line).contains(&number))
            };
            let marks = [
                (MutantVerdict::Missed, "untested"),
                (MutantVerdict::Caught, "tested"),
                (MutantVerdict::Accepted, "accepted"),
            ];
            marks
                .into_iter()
                .find(|(verdict, _)| on_line().any(|it| it.verdict == Some(*verdict)))
                .map_or("", |(_, mark)| mark)
        };
        (listing.first_line..)
            .zip(listing.text.lines())
            .map(|(number, text)| SourceLine { number, text, mark: mark(number) })
            .collect()
    }
}

/// The report as a page.
pub fn html(run: &Run) -> String {
    let mutants = run
        .mutants
        .iter()
        .flatten()
        .sorted_by_key(|it| (it.verdict != Some(MutantVerdict::Missed), it.verdict == Some(MutantVerdict::Caught)));
    let probes = run
        .probes
        .iter()
        .flatten()
        .sorted_by_key(|it| (!it.verdict.is_against(), it.verdict == ProbeVerdict::Refused, !it.rbac_only));
    let found = run.survey.as_ref().map(|it| &it.found);
    let page: Page = Page {
        run,
        scenarios: run.scenarios().collect(),
        mutants: mutants.collect(),
        probes: probes.collect(),
        findings: found
            .filter(|found| !matches!(found, Surveyed::Review { .. }))
            .map(findings::groups)
            .unwrap_or_default(),
        workloads: found.map(workloads).unwrap_or_default(),
        totals: found.map(findings::totals).unwrap_or_default(),
        matrix: found.and_then(findings::Grid::of),
    };
    page.render().expect("writing to memory cannot fail")
}
