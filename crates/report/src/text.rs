//! The text report: one verdict line for each step, with detail indented beneath.

use std::collections::BTreeMap;
use std::fmt::Write;

use anstyle::{AnsiColor, Style};
use fencecheck_runner::{
    ClusterInfo, Event, MutantReport, MutantVerdict, Observation, Place, ProbeReport, ProbeVerdict, ScenarioReport,
    StepReport, Verdict,
};
use itertools::Itertools;

use crate::Run;
use crate::run::word;

const GOOD: Style = AnsiColor::Green.on_default().bold();
const BAD: Style = AnsiColor::Red.on_default().bold();
const UNSURE: Style = AnsiColor::Yellow.on_default().bold();
const HEADING: Style = Style::new().bold();
const INDENT: &str = "    ";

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
            Event::Mutated { mutants, .. } => {
                return format!("\n{}", mutants.iter().map(|it| self.mutant(it)).join(""));
            }
            Event::Probed(probes) => return format!("\n{}", probes.iter().map(|it| self.probe(it)).join("")),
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
            Event::Step { step, .. } => self.step(step),
            Event::Finished { scenario, .. } => ending(scenario),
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
            writeln!(text, "{gap}cluster: {kind}, {version}").ok();
        }
        let mode: &str = if scenario.negative_control { " (negative control: the policy is removed)" } else { "" };
        writeln!(text, "\n{HEADING}scenario: {}{HEADING:#}{mode}", scenario.name).ok();
        if !scenario.claim.is_empty() {
            writeln!(text, "claim: {}", scenario.claim).ok();
        }
        text
    }

    fn step(&self, step: &StepReport) -> String {
        let (word, style) = match step.verdict {
            Verdict::Ok => ("ok", GOOD),
            Verdict::Failed => ("FAIL", BAD),
            Verdict::Skipped => ("skip", UNSURE),
            Verdict::Caught => ("caught", GOOD),
            Verdict::Missed => ("MISSED", BAD),
            Verdict::Error => ("ERROR", BAD),
        };
        let mut text: String = line(word, style, &format!("{:>2}  {} — {}", step.number, step.name, step.summary));
        for action in &step.actions {
            if !action.held {
                text += &indent(&failure(action));
            } else if self.verbose {
                text += &indent(&format!(
                    "{}: {}: {}\n{}",
                    action.actor,
                    action.request,
                    action.actual,
                    quote(&action.answer)
                ));
            }
            text.extend(
                action.warnings.iter().filter(|_| action.held).map(|warning| indent(&format!("warning: {warning}"))),
            );
        }
        text.extend(step.error.iter().map(|fault| indent(&fault.message)));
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

fn ending(scenario: &ScenarioReport) -> String {
    let mut text: String = String::new();
    if let Some(fault) = &scenario.error {
        text += &(line("ERROR", BAD, &scenario.name) + &indent(&fault.message));
    }
    text.extend(scenario.notes.iter().map(|note| indent(&format!("note: {note}"))));
    if let Some(kept) = &scenario.kept {
        text += "\nThe cluster is still running. To act as each principal:\n";
        text.extend(kept.kubeconfigs.iter().map(|(name, file)| indent(&format!("{name}: export KUBECONFIG={file}"))));
        writeln!(text, "Its audit log:\n{INDENT}{}", kept.audit_log).ok();
        writeln!(text, "To remove it:\n{INDENT}{}", kept.remove).ok();
    }
    text
}

/// Text from a server or a program must not move the cursor or change the colours.
fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\t', " ")
}

fn line(word: &str, style: Style, rest: &str) -> String {
    format!("{style}{word}{style:#}{:pad$} {}\n", "", printable(rest), pad = 6_usize.saturating_sub(word.len()))
}

fn indent(text: &str) -> String {
    text.trim_end().lines().map(|line| format!("{INDENT}{}\n", printable(line).trim_end())).collect()
}

fn quote(text: &str) -> String {
    text.lines().map(|line| format!("  | {line}\n")).collect()
}

fn source_line(place: &Place) -> String {
    format!("{}:{}\n{:>5} | {}", place.file, place.line, place.line, place.excerpt)
}

/// The line, expected beside actual, the server's words and the command to repeat it.
pub(crate) fn failure(action: &Observation) -> String {
    let warnings: String = action.warnings.iter().map(|warning| quote(&format!("Warning: {warning}"))).collect();
    let repeat: String =
        if action.command.is_empty() { String::new() } else { format!("repeat:   {}", action.command) };
    format!(
        "{}\nrequest:  {}, as {}\nexpected: {}\nactual:   {}\n{}{warnings}{repeat}",
        source_line(&action.place),
        action.request,
        action.actor,
        action.expected,
        action.actual,
        quote(&action.answer)
    )
}

pub(crate) fn mutant_detail(mutant: &MutantReport) -> String {
    format!("{}\n{}", mutant.diff, mutant.detail)
}

pub(crate) fn probe_detail(probe: &ProbeReport) -> String {
    format!(
        "from:   {}:{}\nrepeat: {}\nstep to add:\n{}or, if it is a known limit, add to the scenario's probe.accept:\n{INDENT}- {{ route: {}, reason: WHY }}",
        probe.place.file,
        probe.place.line,
        probe.command,
        indent(&probe.step),
        probe.route
    )
}
