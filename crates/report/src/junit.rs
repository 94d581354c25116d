//! The JUnit report: a suite for each scenario, one for mutants and one for probes.

use std::time::Duration;

use fencecheck_events::{Fault, MutantVerdict, ProbeVerdict, ScenarioReport, StepReport, Verdict};
use fencecheck_output::FileKind;
use itertools::Itertools;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use crate::Run;
use crate::details::{failure, mutant_detail, probe_detail};
use crate::findings::{Tone, groups, totals};
use crate::provenance::evidence;

/// The file that `--junit` writes.
pub const JUNIT: FileKind = FileKind {
    name: "JUnit report",
    recognises: |text| {
        let root = text.split('<').skip(1).find(|tag| !tag.starts_with(['?', '!']));
        text.starts_with('<') && root.is_some_and(|root| root.starts_with("testsuite"))
    },
};

fn case(class: &str, name: String, mut status: TestCaseStatus, message: &str, detail: &str) -> TestCase {
    status.set_message(message).set_description(detail);
    let mut case: TestCase = TestCase::new(name, status);
    case.set_classname(class);
    case
}

fn failed() -> TestCaseStatus {
    TestCaseStatus::non_success(NonSuccessKind::Failure)
}

fn error_case(class: &str, fault: &Fault) -> TestCase {
    let first: &str = fault.message.lines().next().unwrap_or_default();
    case(class, "run".into(), TestCaseStatus::non_success(NonSuccessKind::Error), first, &fault.message)
}

fn step_case(scenario: &ScenarioReport, step: &StepReport) -> TestCase {
    let status: TestCaseStatus = match step.verdict {
        Verdict::Ok | Verdict::Caught => TestCaseStatus::success(),
        Verdict::Failed | Verdict::Missed => failed(),
        Verdict::Error => TestCaseStatus::non_success(NonSuccessKind::Error),
        Verdict::Skipped => TestCaseStatus::skipped(),
    };
    let failures = step.actions.iter().filter(|it| !it.held).map(failure);
    let detail: String = failures.chain(step.error.iter().map(|fault| fault.message.clone())).join("\n\n");
    let mut case: TestCase =
        case(&scenario.name, format!("{} {}", step.number, step.name), status, &step.summary, &detail);
    case.set_time(Duration::from_secs_f64(step.seconds)).set_system_out(
        [&step.summary].into_iter().chain(step.actions.iter().flat_map(|it| &it.caveats).unique()).join("\n"),
    );
    case
}

fn suite(name: String, cases: impl IntoIterator<Item = TestCase>) -> TestSuite {
    let mut suite: TestSuite = TestSuite::new(name);
    suite.add_test_cases(cases);
    suite
}

/// The report as XML.
pub fn junit(run: &Run) -> String {
    let mut report: Report = Report::new("fencecheck");
    for scenario in run.scenarios() {
        let control: &str = if scenario.negative_control { ", negative control" } else { "" };
        let name: String =
            format!("{} ({} {}{control})", scenario.name, scenario.cluster.kind, scenario.cluster.version);
        let steps = scenario.steps.iter().map(|step| step_case(scenario, step));
        let mut suite: TestSuite =
            suite(name, steps.chain(scenario.error.iter().map(|fault| error_case(&scenario.name, fault))));
        suite.set_time(Duration::from_secs_f64(scenario.seconds));
        if !scenario.notes.is_empty() {
            suite.set_system_out(scenario.notes.join("\n"));
        }
        report.add_test_suite(suite);
    }
    if let Some(mutants) = &run.mutants {
        report.add_test_suite(suite(
            "mutants".into(),
            mutants.iter().map(|mutant| {
                let status: TestCaseStatus = match mutant.verdict {
                    Some(MutantVerdict::Caught) => TestCaseStatus::success(),
                    Some(MutantVerdict::Missed) if !run.allows_misses => failed(),
                    _ => TestCaseStatus::skipped(),
                };
                case(
                    &mutant.policy,
                    format!("{}: {}", mutant.operator, mutant.description),
                    status,
                    &mutant.detail,
                    &mutant_detail(mutant),
                )
            }),
        ));
    }
    if let Some(probes) = &run.probes {
        report.add_test_suite(suite(
            "probes".into(),
            probes.iter().map(|probe| {
                let status: TestCaseStatus = match probe.verdict {
                    ProbeVerdict::Refused => TestCaseStatus::success(),
                    ProbeVerdict::Through | ProbeVerdict::Errored => failed(),
                    ProbeVerdict::Accepted => TestCaseStatus::skipped(),
                };
                case(
                    &probe.scenario,
                    format!("{}: {}", probe.route, probe.description),
                    status,
                    &probe.detail,
                    &probe_detail(probe),
                )
            }),
        ));
    }
    if let Some(survey) = &run.survey {
        let groups = groups(&survey.found);
        let cases = groups.iter().flat_map(|group| {
            let status = match group.tone {
                Tone::Bad => failed(),
                Tone::Unknown => TestCaseStatus::skipped(),
                Tone::Notable | Tone::Good => TestCaseStatus::success(),
            };
            group
                .rows
                .iter()
                .map(move |row| case(&group.word, row.located(), status.clone(), &group.reason, &row.detail))
        });
        let mut summary = case("fencecheck", totals(&survey.found).join("; "), TestCaseStatus::success(), "", "");
        summary.set_system_out(evidence(survey).iter().chain(&survey.remarks.notes).join("\n"));
        report.add_test_suite(suite("findings".into(), cases.chain([summary])));
    }
    if !run.faults.is_empty() {
        report
            .add_test_suite(suite("fencecheck".into(), run.faults.iter().map(|fault| error_case("fencecheck", fault))));
    }
    // XML has no way to write these.
    let is_forbidden = |c: char| matches!(c, '\u{fffe}' | '\u{ffff}') || c < ' ' && !"\t\n\r".contains(c);
    report.to_string().expect("writing to memory cannot fail").replace(is_forbidden, "\u{fffd}")
}
