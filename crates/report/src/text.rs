//! The text report: one verdict line for each step, with detail indented beneath.

use std::collections::BTreeMap;
use std::fmt::Write;

use fencecheck_events::{
    ClusterInfo, Event, MutantReport, MutantVerdict, ProbeReport, ProbeVerdict, ScenarioReport, Score, Search, Verdict,
};
use itertools::Itertools;

use crate::coverage::coverage_text;
use crate::details::{mutant_detail, probe_detail};
use crate::layout::{BAD, GOOD, HEADING, INDENT, UNSURE, indent, line, wrapped};
use crate::provenance::made_by;
use crate::run::{Run, word};
use crate::step::step_text;
use crate::survey_text::survey_text;

/// Turns events into text. One scenario at a time is printed as it runs, and the others wait their turn.
#[derive(Default)]
pub struct Text {
    /// Shows every request, not only those that failed.
    pub verbose: bool,
    speaking: Option<usize>,
    waiting: BTreeMap<usize, Vec<Event>>,
    cluster: Option<ClusterInfo>,
}

impl Text {
    /// The text that an event makes ready to print.
    pub fn render(&mut self, event: &Event) -> String {
        let job: usize = match event {
            Event::Started { job, .. } | Event::Step { job, .. } | Event::Finished { job, .. } => *job,
            Event::Mutated { mutants, .. } => return self.mutants(mutants),
            Event::Probed(probes) => return format!("\n{}", probes.iter().map(|it| self.probe(it)).join("")),
            Event::Surveyed(survey) => return survey_text(survey, self.verbose),
            Event::Progress(_) | Event::Fault(_) => return String::new(),
        };
        self.waiting.entry(job).or_default().push(event.clone());
        let mut text: String = String::new();
        let has_ended = |events: &Vec<Event>| matches!(events.last(), Some(Event::Finished { .. }));
        while let Some(job) = self
            .speaking
            .or_else(|| self.waiting.iter().min_by_key(|(_, events)| !has_ended(events)).map(|(job, _)| *job))
        {
            let events: Vec<Event> = self.waiting.remove(&job).unwrap_or_default();
            text.extend(events.iter().map(|event| self.scenario_event(event)));
            self.speaking = Some(job).filter(|_| !has_ended(&events));
            if self.speaking.is_some() {
                break;
            }
        }
        text
    }

    fn scenario_event(&mut self, event: &Event) -> String {
        match event {
            Event::Started { scenario, .. } => self.heading(scenario),
            Event::Step { step, .. } => step_text(step, self.verbose),
            Event::Finished { scenario, .. } => ending(scenario, self.verbose),
            _ => String::new(),
        }
    }

    fn heading(&mut self, scenario: &ScenarioReport) -> String {
        let mut text: String = String::new();
        let ClusterInfo { kind, version } = &scenario.cluster;
        if self.cluster.as_ref() != Some(&scenario.cluster) {
            let gap: &str = if self.cluster.replace(scenario.cluster.clone()).is_some() { "\n" } else { "" };
            let version: String =
                if version.is_empty() { "not running".into() } else { format!("Kubernetes {version}") };
            writeln!(text, "{gap}cluster: {kind}, {version}\n{}", made_by()).ok();
        }
        let mode: &str = if scenario.negative_control { " (negative control: the policy is removed)" } else { "" };
        writeln!(text, "\n{HEADING}scenario: {}{HEADING:#}{mode}", scenario.name).ok();
        if !scenario.claim.is_empty() {
            text += &wrapped("", &format!("claim: {}", scenario.claim));
        }
        text
    }

    /// The misses that have a case come first, and those that have none apart.
    fn mutants(&self, mutants: &[MutantReport]) -> String {
        let is_shown = |it: &&MutantReport| match it.verdict {
            None | Some(MutantVerdict::Missed) => true,
            Some(MutantVerdict::Accepted) => self.verbose || !it.is_in_baseline,
            _ => self.verbose,
        };
        let (hard, others): (Vec<_>, Vec<_>) =
            mutants.iter().filter(is_shown).partition(|it| it.search == Some(Search::NoCaseFound));
        let mut text = format!("\n{}", others.iter().map(|it| self.mutant(it)).join(""));
        if !hard.is_empty() {
            text += &format!(
                "\n{HEADING}No case was found for these:{HEADING:#}\n{}",
                hard.iter().map(|it| self.mutant(it)).join("")
            );
        }
        let scores = Score::of(mutants);
        for score in &scores {
            let style = if score.caught == score.viable { GOOD } else { UNSURE };
            text += &line(
                "score",
                style,
                &format!(
                    "{}%  policy {}: {} of {} viable mutants caught",
                    score.percent(),
                    score.policy,
                    score.caught,
                    score.viable
                ),
            );
        }
        text.extend((!scores.is_empty()).then_some("A full score shows that the policy is tested, not that it has no holes. `fencecheck probe` looks for those.\n"));
        text
    }

    fn mutant(&self, mutant: &MutantReport) -> String {
        let (word, style) = match mutant.verdict {
            None => ("mutant", HEADING),
            Some(MutantVerdict::Caught) => ("caught", GOOD),
            Some(MutantVerdict::Missed) => ("MISSED", BAD),
            Some(MutantVerdict::Unviable) => ("unviable", UNSURE),
            Some(MutantVerdict::Accepted) => ("accepted", UNSURE),
        };
        let head: String = line(
            word,
            style,
            &format!("{}:{} {}: {}", mutant.place.file, mutant.place.line, mutant.operator, mutant.description),
        );
        match mutant.verdict {
            _ if self.verbose => head + &indent(&mutant_detail(mutant)),
            Some(MutantVerdict::Missed) => head + &indent(&mutant_detail(mutant)),
            Some(MutantVerdict::Accepted) => head + &indent(&mutant.detail),
            _ => head,
        }
    }

    fn probe(&self, probe: &ProbeReport) -> String {
        let summary: String = format!("{}: {} — {}", probe.route, probe.description, probe.detail);
        match probe.verdict {
            ProbeVerdict::Through => line("THROUGH", BAD, &summary) + &indent(&probe_detail(probe)),
            ProbeVerdict::Errored => line("ERRORED", BAD, &summary) + &indent(&probe_detail(probe)),
            ProbeVerdict::Accepted => line("accepted", UNSURE, &summary),
            ProbeVerdict::Refused if probe.rbac_only => line("refused", UNSURE, &summary),
            ProbeVerdict::Refused if self.verbose => line("refused", GOOD, &summary),
            ProbeVerdict::Refused => String::new(),
        }
    }

    /// What was still waiting its turn, the table of versions and the totals.
    pub fn finish(&mut self, run: &Run) -> String {
        let waiting: Vec<Event> = std::mem::take(&mut self.waiting).into_values().flatten().collect();
        let mut text: String = waiting.iter().map(|event| self.scenario_event(event)).collect();
        text += &version_table(run);
        text += &coverage_text(&run.coverage(), self.verbose);
        let steps = run.scenarios().flat_map(|scenario| &scenario.steps);
        let totals = [
            tally("scenarios", run.scenarios().map(|it| word(it.verdict))),
            tally("steps", steps.map(|it| word(it.verdict))),
            tally("mutants", run.mutants.iter().flatten().map(|it| word(it.verdict))),
            tally("routes", run.probes.iter().flatten().map(|it| word(it.verdict))),
        ];
        let totals: String = totals.into_iter().flatten().join("; ");
        if !totals.is_empty() {
            writeln!(text, "\n{totals}").ok();
        }
        text
    }
}

fn tally(what: &str, verdicts: impl Iterator<Item = String>) -> Option<String> {
    let counts: Vec<String> =
        verdicts.sorted().dedup_with_count().map(|(count, verdict)| format!("{count} {verdict}")).collect();
    (!counts.is_empty()).then(|| format!("{what}: {}", counts.join(", ")))
}

fn version_table(run: &Run) -> String {
    let versions: Vec<&str> =
        run.scenarios().map(|it| it.cluster.version.as_str()).filter(|it| !it.is_empty()).unique().collect();
    if versions.len() < 2 {
        return String::new();
    }
    let width: usize = run.scenarios().map(|it| it.name.chars().count()).chain([8]).max().unwrap_or_default();
    let row = |name: &str, cells: Vec<String>| {
        format!("  {name:width$}{}", cells.iter().map(|cell| format!("  {cell:8}")).join("")).trim_end().to_owned()
            + "\n"
    };
    let mut table: String = format!("\n{}", row("scenario", versions.iter().map(|it| it.to_string()).collect()));
    for scenario in run.scenarios().unique_by(|it| &it.file) {
        let runs: Vec<&ScenarioReport> = run.scenarios().filter(|it| it.file == scenario.file).collect();
        table += &row(&scenario.name, versions.iter().map(|version| word(verdict_on(version, &runs))).collect());
    }
    table
}

/// One verdict for a scenario and its control, so that neither hides the other's failure.
fn verdict_on(version: &str, runs: &[&ScenarioReport]) -> Verdict {
    let on_version = |is_control: bool| {
        let found = runs.iter().find(|it| it.negative_control == is_control && it.cluster.version == version);
        // A run whose cluster never started has no version.
        found.map_or(Verdict::Error, |it| it.verdict)
    };
    let verdicts: Vec<Verdict> = runs.iter().map(|it| it.negative_control).unique().map(on_version).collect();
    let is_wrong = |verdict: &Verdict| matches!(verdict, Verdict::Failed | Verdict::Missed | Verdict::Error);
    verdicts.into_iter().find_or_first(is_wrong).unwrap_or_default()
}

fn ending(scenario: &ScenarioReport, verbose: bool) -> String {
    let mut text: String = String::new();
    if let Some(fault) = &scenario.error {
        text += &(line("ERROR", BAD, &scenario.name) + &indent(&fault.message));
    }
    text.extend(scenario.notes.iter().map(|note| wrapped(INDENT, &format!("note: {note}"))));
    for policy in scenario.policies.iter().filter(|_| verbose) {
        text += &indent(&format!("policy {} has sha256 {}", policy.name, policy.sha256));
        text.extend(
            policy.type_warnings.iter().map(|it| indent(&format!("policy {} has a type warning at {it}", policy.name))),
        );
    }
    if let Some(kept) = &scenario.kept {
        text += "\nThe cluster is still running. To act as each principal:\n";
        text.extend(kept.kubeconfigs.iter().map(|(name, file)| indent(&format!("{name}: export KUBECONFIG={file}"))));
        writeln!(text, "Its audit log:\n{INDENT}{}", kept.audit_log).ok();
        writeln!(text, "To remove it:\n{INDENT}{}", kept.remove).ok();
    }
    text
}
