//! Runs each new scenario, to learn where the server disagrees with the old test.

use std::path::{Path, PathBuf};

use anyhow::Result;
use fencecheck_api::Object;
use fencecheck_case::{Layer, Outcome};
use fencecheck_events::{Carrying, Cause, Event, Exit, ImportReport, Language, ScenarioReport, Sink, StepReport};
use fencecheck_runner::{Job, Mode, Pool, run_suite};
use fencecheck_scenario::load;
use itertools::Itertools;

use crate::draft::Draft;
use crate::ephemeral::{self, Tried};
use crate::original::Original;
use crate::policy::near_miss;
use crate::suite::{Suite, Test, Verdict};

const MOST_FIELDS: usize = 6;
/// They lead to a field, and say nothing of which.
const LEADING_KEYS: [&str; 5] = ["", "spec", "metadata", "template", "jobTemplate"];

/// Folders that are removed unless the check comes to its end.
struct Unchecked(Vec<PathBuf>);

impl Drop for Unchecked {
    fn drop(&mut self) {
        self.0.iter().for_each(|folder| drop(std::fs::remove_dir_all(folder)));
    }
}

pub(crate) async fn write_and_check(
    pool: &mut Pool,
    drafts: Vec<Draft>,
    output: &Path,
    sink: Sink<'_>,
) -> Result<Vec<ImportReport>> {
    let mut unchecked = Unchecked(drafts.iter().map(|it| output.join(&it.name)).collect());
    let mut scenarios = Vec::new();
    for (draft, folder) in drafts.iter().zip(&unchecked.0) {
        draft.write(folder)?;
        scenarios.push(load(&folder.join("scenario.yaml"), &folder.join("scenario.yaml")));
    }
    let only_progress = |event: Event| {
        if matches!(event, Event::Progress(_)) {
            sink(event);
        }
    };
    let mode = Mode { keep_going: true, ..Mode::default() };
    let jobs = scenarios.iter().flatten().enumerate().map(|(number, scenario)| Job { scenario, mode, number });
    let runs = run_suite(pool, &jobs.collect::<Vec<_>>(), &only_progress).await;
    let mut faults = runs.iter().flat_map(|run| run.error.iter().chain(run.steps.iter().flat_map(|it| &it.error)));
    if let Some(fault) = faults.find(|it| it.kind == Exit::CouldNotTest) {
        return Err(fault.clone().into());
    }
    let (mut runs, mut reports) = (runs.into_iter(), Vec::new());
    for ((draft, loaded), folder) in drafts.into_iter().zip(&scenarios).zip(&unchecked.0) {
        let run =
            loaded.as_ref().map(|_| runs.next().expect("each one that loads was run")).map_err(ToString::to_string);
        reports.extend(settle(draft, run, folder)?);
    }
    unchecked.0.clear();
    Ok(reports)
}

/// Writes the scenario again, without the steps that never reached the policy.
fn settle(mut draft: Draft, run: Result<ScenarioReport, String>, folder: &Path) -> Result<Vec<ImportReport>> {
    let steps = run.and_then(|run| run.error.map_or(Ok(run.steps), |fault| Err(fault.message)));
    let (mut reports, file) = (Vec::new(), folder.join("scenario.yaml").display().to_string());
    let tests = std::mem::take(&mut draft.tests).into_iter().enumerate();
    let mut all = tests
        .map(|(at, test)| tried(&draft.suite, test, steps.as_ref().map(|steps| &steps[at])))
        .collect_vec()
        .into_iter();
    while let Some(first) = all.next() {
        let requests = match first.test.ephemeral.as_ref().and_then(|_| all.next()) {
            Some(update) => ephemeral::chosen(first, update),
            None => vec![first],
        };
        let Some(Tried { test, verdict, detail }) = requests.last() else { continue };
        match verdict {
            Carrying::Carried => {}
            Carrying::Disagrees => {
                draft.remarks.push(format!("TODO: the server disagrees about `{}`: {detail}", test.name))
            }
            Carrying::NotCarried => draft.remarks.push(format!("TODO: `{}` was not carried over: {detail}", test.name)),
        }
        let scenario = if *verdict == Carrying::NotCarried { "" } else { &file };
        reports.push(ImportReport { repairs: draft.repairs_of(test), ..test.report(*verdict, scenario, detail) });
        draft.tests.extend(requests.into_iter().filter(|it| it.verdict != Carrying::NotCarried).map(|it| it.test));
    }
    if draft.tests.is_empty() {
        std::fs::remove_dir_all(folder)?;
    } else {
        draft.write(folder)?;
    }
    Ok(reports)
}

fn tried(suite: &Suite, mut test: Test, step: Result<&StepReport, &String>) -> Tried {
    let (mut verdict, mut detail) = match step {
        Ok(step) => compare(&mut test, step, suite),
        Err(why) => (Carrying::NotCarried, why.clone()),
    };
    // A test that expects no refusal passes under a policy that never runs, and proves nothing.
    let is_meant_to_match = verdict != Carrying::NotCarried && test.expected.verdict != Verdict::Skipped;
    if let Some(fix) = near_miss(suite, &test).filter(|_| is_meant_to_match) {
        (verdict, detail) = (Carrying::Disagrees, [detail, fix].iter().filter(|it| !it.is_empty()).join("\n"));
    }
    if let Some((cause, how)) = of_the_server(suite, &test).filter(|_| verdict == Carrying::Disagrees) {
        (test.cause, detail) = (Some(cause), format!("{detail}\n{how}"));
    }
    Tried { test, verdict, detail }
}

/// What a real server has done to a test's request that the old tool does not, and that the policy could notice.
fn of_the_server(suite: &Suite, test: &Test) -> Option<(Cause, String)> {
    let original = suite.original.as_ref()?;
    let is_read = |path: &&String| {
        let keys =
            path.split('/').filter(|key| key.parse::<usize>().is_err() && !LEADING_KEYS.contains(key)).collect_vec();
        let is_always_set = path.starts_with("/metadata/") && keys.len() == 1;
        !keys.is_empty() && !is_always_set && keys.iter().all(|key| original.mentions(key))
    };
    let read = |paths: &[String]| {
        Some(paths.iter().filter(is_read).take(MOST_FIELDS).join(", ")).filter(|all| !all.is_empty())
    };
    if test.added.iter().any(|path| path == "/apiVersion") {
        return Some((Cause::Repair, "The server no longer has the object's API version.".into()));
    }
    if test.added_containers().is_some() && test.expected.verdict == Verdict::Fails {
        return Some((
            Cause::Subresource,
            "It is an UPDATE of pods/ephemeralcontainers, as `kubectl debug` sends it.".into(),
        ));
    }
    let repaired =
        read(&test.added).map(|paths| (Cause::Repair, format!("The policy reads what had to be added: {paths}")));
    repaired.or_else(|| {
        read(&test.defaulted)
            .map(|paths| (Cause::Defaults, format!("The policy reads what the server fills in: {paths}")))
    })
}

fn compare(test: &mut Test, step: &StepReport, suite: &Suite) -> (Carrying, String) {
    let tool = suite.tool;
    let Some(failed) = step.actions.iter().find(|it| !it.held) else {
        return step
            .error
            .as_ref()
            .map_or((Carrying::Carried, String::new()), |it| (Carrying::NotCarried, it.message.clone()));
    };
    let is_one_of_several = suite.original.as_ref().is_some_and(|it| it.language == Language::Cel)
        && suite.policy.list("/spec/validations").len() > 1;
    if test.expected.verdict == Verdict::Fails
        && is_one_of_several
        && matches!(failed.outcome.layer(), Some(Layer::Denied(_)))
    {
        test.repairs.push("left out the message, as a refusal has only that of the first validation to fail".into());
        test.expected.message.clear();
        return (Carrying::Carried, String::new());
    }
    let takes_an_error = test.expected.verdict == Verdict::Fails
        && suite.original.as_ref().is_some_and(Original::counts_errors_as_failures);
    let is_as_expected =
        (test.expected.verdict == Verdict::Stopped || takes_an_error) && failed.answer.contains(&test.expected.message);
    let stopped_by = match (failed.outcome.layer(), &failed.outcome) {
        (Some(Layer::Errored(_)), _) if is_as_expected => Verdict::Errored,
        (Some(Layer::Misconfigured(_)), _) if is_as_expected => Verdict::Misconfigured,
        (layer, outcome) if *outcome == Outcome::Allowed || layer.is_some_and(|it| it.enforcer().is_some()) => {
            let said = format!("{tool} expects {}, and the server's answer is: {}", failed.expected, failed.actual);
            return (
                Carrying::Disagrees,
                [&said, &failed.answer].into_iter().chain(&failed.why).filter(|it| !it.is_empty()).join("\n"),
            );
        }
        (layer, outcome) => {
            test.cause = Some(if layer == Some(&Layer::Schema) { Cause::InvalidObject } else { Cause::StoppedEarlier });
            return (
                Carrying::NotCarried,
                format!(
                    "the request never reaches the policy, as it is {outcome}: {}",
                    failed.answer.lines().next().unwrap_or_default()
                ),
            );
        }
    };
    test.expected.verdict = stopped_by;
    test.repairs.push(format!("{tool} counts it as denied, and the step says why: it is {}", failed.outcome));
    (Carrying::Carried, String::new())
}
