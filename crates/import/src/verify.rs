//! Runs each new scenario, to learn where the server disagrees with the old test.

use std::path::{Path, PathBuf};

use anyhow::Result;
use fencecheck_case::{Layer, Outcome};
use fencecheck_events::{Carrying, Event, Exit, ImportReport, ScenarioReport, Sink, StepReport};
use fencecheck_runner::{Mode, Pool, run_scenario};
use fencecheck_scenario::load;
use itertools::Itertools;

use crate::draft::Draft;
use crate::policy::near_miss;
use crate::suite::{Test, Verdict};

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
    let (mode, jobs) =
        (Mode { keep_going: true, ..Mode::default() }, scenarios.iter().flatten().map(|it| (it, ())).collect());
    let runs = pool
        .run(jobs, async |worker, scenario, ()| run_scenario(worker, scenario, mode, 0, &only_progress, &mut ()).await)
        .await;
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
    for (at, mut test) in std::mem::take(&mut draft.tests).into_iter().enumerate() {
        let (mut verdict, mut detail) = match &steps {
            Ok(steps) => compare(&mut test, &steps[at], draft.suite.tool),
            Err(why) => (Carrying::NotCarried, why.clone()),
        };
        // A test that expects no refusal passes under a policy that never runs, and proves nothing.
        if let Some(fix) = near_miss(&draft.suite, &test)
            .filter(|_| verdict != Carrying::NotCarried && test.expected.verdict != Verdict::Skipped)
        {
            (verdict, detail) = (Carrying::Disagrees, [detail, fix].iter().filter(|it| !it.is_empty()).join("\n"));
        }
        match verdict {
            Carrying::Carried => {}
            Carrying::Disagrees => {
                draft.remarks.push(format!("TODO: the server disagrees about `{}`: {detail}", test.name))
            }
            Carrying::NotCarried => draft.remarks.push(format!("TODO: `{}` was not carried over: {detail}", test.name)),
        }
        let is_kept = verdict != Carrying::NotCarried;
        reports.push(ImportReport {
            repairs: draft.repairs_of(&test),
            ..test.report(verdict, if is_kept { &file } else { "" }, &detail)
        });
        draft.tests.extend(is_kept.then_some(test));
    }
    if draft.tests.is_empty() {
        std::fs::remove_dir_all(folder)?;
    } else {
        draft.write(folder)?;
    }
    Ok(reports)
}

fn compare(test: &mut Test, step: &StepReport, tool: &str) -> (Carrying, String) {
    let Some(failed) = step.actions.iter().find(|it| !it.held) else {
        return step
            .error
            .as_ref()
            .map_or((Carrying::Carried, String::new()), |it| (Carrying::NotCarried, it.message.clone()));
    };
    let is_as_expected = test.expected.verdict == Verdict::Stopped && failed.answer.contains(&test.expected.message);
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
        (_, outcome) => {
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
