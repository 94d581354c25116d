//! Runs one scenario, or its negative control, from a fresh state.

use std::time::Instant;

use fencecheck_events::{Event, Fault, ScenarioReport, Sink, Verdict};
use fencecheck_scenario::Scenario;

use crate::hook::Hook;
use crate::recorder::Recorder;
use crate::worker::Worker;
use crate::{control, steps};

/// How to run a scenario.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mode {
    /// Runs its negative control in place of the main run.
    pub negative_control: bool,
    /// Goes on after a failed step.
    pub keep_going: bool,
    /// Leaves the cluster running afterwards.
    pub keep_cluster: bool,
    /// Fails a step whose answer has a caveat that leaves its claim unproven.
    pub strict: bool,
    /// Traces each condition, for coverage and for the reason of a failure. That takes a cluster's audit log.
    pub traces: bool,
}

async fn main_run(
    worker: &mut Worker,
    scenario: &Scenario,
    mode: Mode,
    recorder: &mut Recorder<'_>,
    hook: &mut impl Hook,
) -> Result<(), Fault> {
    let mut session = worker.session(scenario, recorder.sink).await?;
    session.is_strict = mode.strict;
    session.plane.traces_conditions = mode.traces && session.plane.trail.is_some();
    steps::begin(&mut session, recorder, hook).await?;
    let all_held = steps::run_steps(&mut session, &scenario.steps, mode.keep_going, recorder, hook, |_, _| {}).await;
    steps::conclude(&mut session, recorder, all_held).await
}

/// Runs one scenario from a fresh state. `job` goes into its events.
pub async fn run_scenario(
    worker: &mut Worker,
    scenario: &Scenario,
    mode: Mode,
    job: usize,
    sink: Sink<'_>,
    hook: &mut impl Hook,
) -> ScenarioReport {
    let started = Instant::now();
    let report = ScenarioReport {
        name: scenario.name.clone(),
        claim: scenario.claim.clone(),
        file: scenario.at.source.name.clone(),
        negative_control: mode.negative_control,
        cluster: worker.expected_cluster(),
        ..ScenarioReport::default()
    };
    let mut recorder = Recorder::new(report, job, sink);
    let ran = match mode.negative_control {
        true => control::run(worker, scenario, &mut recorder).await,
        false => main_run(worker, scenario, mode, &mut recorder, hook).await,
    };
    recorder.announce();
    if ran.is_err() && recorder.report.steps.is_empty() && !mode.negative_control {
        recorder.skip(&scenario.steps);
    }
    let mut report = recorder.report;
    let released = worker.release(mode.keep_cluster, &mut report).await;
    report.error = ran.and(released).err();
    report.verdict = report.folded_verdict();
    if report.verdict == Verdict::Skipped {
        report
            .notes
            .push("nothing to catch: no write is expected to be refused or mutated by a policy or a webhook".into());
    }
    report.seconds = started.elapsed().as_secs_f64();
    sink(Event::Finished { job, scenario: Box::new(report.clone()) });
    report
}
