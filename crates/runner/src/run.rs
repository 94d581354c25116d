//! Runs one scenario, or its negative control, from a fresh state.

use fencecheck_events::{Fault, ScenarioReport, Sink};
use fencecheck_scenario::Scenario;

use crate::hook::Hook;
use crate::recorder::Recorder;
use crate::session::Session;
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

/// One pass of one scenario.
#[derive(Clone, Copy)]
pub struct Job<'s> {
    /// The scenario.
    pub scenario: &'s Scenario,
    /// How to run it.
    pub mode: Mode,
    /// It goes into its events, and orders the reports.
    pub number: usize,
}

/// The steps of a main run whose setup is in place, and its end.
pub(crate) async fn take_main_steps(
    session: &mut Session<'_>,
    mode: Mode,
    recorder: &mut Recorder<'_>,
    hook: &mut impl Hook,
) -> Result<(), Fault> {
    let all_held = steps::run_steps(session, &session.scenario.steps, mode.keep_going, recorder, hook, |_, _| {}).await;
    steps::conclude(session, recorder, all_held).await
}

async fn main_run(
    worker: &mut Worker,
    &Job { scenario, mode, .. }: &Job<'_>,
    recorder: &mut Recorder<'_>,
    hook: &mut impl Hook,
) -> Result<(), Fault> {
    let mut session = worker.session(scenario, recorder.sink).await?;
    session.is_strict = mode.strict;
    session.plane.traces_conditions = mode.traces && session.plane.trail.is_some();
    steps::begin(&mut session, recorder, hook).await?;
    take_main_steps(&mut session, mode, recorder, hook).await
}

/// Runs one scenario from a fresh state.
pub async fn run_scenario(worker: &mut Worker, job: &Job<'_>, sink: Sink<'_>, hook: &mut impl Hook) -> ScenarioReport {
    let mut recorder = Recorder::new(job, worker.expected_cluster(), sink);
    let ran = match job.mode.negative_control {
        true => control::run(worker, job.scenario, &mut recorder).await,
        false => main_run(worker, job, &mut recorder, hook).await,
    };
    recorder.announce();
    if ran.is_err() && recorder.report.steps.is_empty() && !job.mode.negative_control {
        recorder.skip(&job.scenario.steps);
    }
    let released = worker.release(job.mode.keep_cluster, &mut recorder.report).await;
    recorder.finish(ran.and(released).err())
}
