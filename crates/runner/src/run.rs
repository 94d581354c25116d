//! Runs a scenario's steps and reports each verdict as it comes.

use std::time::Instant;

use anyhow::Result;
use fencecheck_scenario::{Scenario, Step};

use crate::summary::summarize;
use crate::{
    Event, Exit, Fault, Hook, Observation, ScenarioReport, Session, Sink, StepReport, Verdict, Worker, control,
};

/// How to run a scenario.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mode {
    /// Runs its negative control in place of the main run.
    pub negative_control: bool,
    /// Goes on after a failed step.
    pub keep_going: bool,
    /// Leaves the cluster running afterwards.
    pub keep_cluster: bool,
}

/// Builds a scenario's report, and sends each part of it on.
pub(crate) struct Recorder<'a> {
    pub report: ScenarioReport,
    job: usize,
    sink: Sink<'a>,
    announced: bool,
}

impl Recorder<'_> {
    pub(crate) fn begin(&mut self, session: &Session<'_>) {
        self.report.cluster = session.plane.info();
        self.report.principals = session.principal_reports();
        self.announce();
    }

    fn announce(&mut self) {
        if !std::mem::replace(&mut self.announced, true) {
            (self.sink)(Event::Started { job: self.job, scenario: Box::new(self.report.clone()) });
        }
    }

    /// Records a step from what was observed in it.
    pub(crate) fn step(
        &mut self,
        step: &Step,
        actions: Vec<Observation>,
        error: Option<Fault>,
        started: Instant,
    ) -> Verdict {
        let is_control: bool = actions.iter().any(|it| it.is_control);
        let verdict: Verdict = match (actions.iter().all(|it| it.held), is_control) {
            (false, true) => Verdict::Missed,
            (false, false) => Verdict::Failed,
            _ if error.is_some() => Verdict::Error,
            (true, true) => Verdict::Caught,
            (true, false) => Verdict::Ok,
        };
        let summary: String =
            if verdict == Verdict::Error { "could not be judged".into() } else { summarize(&actions) };
        self.push(StepReport {
            verdict,
            summary,
            actions,
            error,
            seconds: started.elapsed().as_secs_f64(),
            ..blank(step)
        });
        verdict
    }

    pub(crate) fn skip<'s>(&mut self, steps: impl IntoIterator<Item = &'s Step>) {
        steps.into_iter().for_each(|step| self.push(StepReport { summary: "not run".into(), ..blank(step) }));
    }

    fn push(&mut self, step: StepReport) {
        self.announce();
        (self.sink)(Event::Step { job: self.job, step: Box::new(step.clone()) });
        self.report.steps.push(step);
    }
}

fn blank(step: &Step) -> StepReport {
    StepReport { number: step.number, name: step.name.clone(), place: (&step.at).into(), ..StepReport::default() }
}

impl Session<'_> {
    /// Runs steps until one goes wrong, and skips the rest. True when all of them held.
    pub(crate) async fn run_steps(
        &mut self,
        steps: &[Step],
        keep_going: bool,
        recorder: &mut Recorder<'_>,
        hook: &mut impl Hook,
    ) -> bool {
        let mut all_held: bool = true;
        for (index, step) in steps.iter().enumerate() {
            let started: Instant = Instant::now();
            let mut observations: Vec<Observation> = Vec::new();
            let mut error: Option<Fault> = None;
            for action in &step.actions {
                // The rows of a table do not depend on each other, so all are judged.
                if !action.is_case && observations.iter().any(|it| !it.held) {
                    break;
                }
                match self.perform(action, hook).await {
                    Ok(more) => observations.extend(more),
                    Err(cause) => {
                        error = Some(self.fault(cause));
                        break;
                    }
                }
            }
            let cannot_go_on: bool = error.as_ref().is_some_and(|fault| fault.kind == Exit::CouldNotTest);
            all_held &= matches!(recorder.step(step, observations, error, started), Verdict::Ok | Verdict::Caught);
            if cannot_go_on || !all_held && !keep_going {
                recorder.skip(&steps[index + 1..]);
                break;
            }
        }
        all_held
    }

    /// Runs the setup, with its error made fit to report.
    pub(crate) async fn begin(&mut self, recorder: &mut Recorder<'_>, hook: &mut impl Hook) -> Result<(), Fault> {
        recorder.begin(self);
        self.setup(hook).await.map_err(|error| self.fault(error))
    }

    pub(crate) async fn conclude(&mut self, recorder: &mut Recorder<'_>, is_whole: bool) -> Result<(), Fault> {
        recorder.report.notes.append(&mut self.notes);
        if recorder.report.exit() == Exit::CouldNotTest {
            return Ok(());
        }
        // A controller manager that died would make every "nothing happened" true.
        let concluded =
            self.report_policies(&mut recorder.report, is_whole).await.and_then(|()| self.plane.cluster.check());
        concluded.map_err(|error| self.fault(error))
    }
}

async fn main_run(
    worker: &mut Worker,
    scenario: &Scenario,
    mode: Mode,
    recorder: &mut Recorder<'_>,
    hook: &mut impl Hook,
) -> Result<(), Fault> {
    let mut session: Session = worker.session(scenario, recorder.sink).await?;
    session.begin(recorder, hook).await?;
    let all_held: bool = session.run_steps(&scenario.steps, mode.keep_going, recorder, hook).await;
    session.conclude(recorder, all_held).await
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
    let started: Instant = Instant::now();
    let report: ScenarioReport = ScenarioReport {
        name: scenario.name.clone(),
        claim: scenario.claim.clone(),
        file: scenario.at.source.name.clone(),
        negative_control: mode.negative_control,
        cluster: worker.expected_cluster(),
        ..ScenarioReport::default()
    };
    let mut recorder: Recorder = Recorder { report, job, sink, announced: false };
    let ran: Result<(), Fault> = if mode.negative_control {
        control::run(worker, scenario, &mut recorder, sink).await
    } else {
        main_run(worker, scenario, mode, &mut recorder, hook).await
    };
    recorder.announce();
    if ran.is_err() && recorder.report.steps.is_empty() && !mode.negative_control {
        recorder.skip(&scenario.steps);
    }
    let mut report: ScenarioReport = recorder.report;
    let released: Result<(), Fault> = worker.release(mode.keep_cluster, &mut report).await;
    report.error = ran.and(released).err();
    let has = |verdict: Verdict| report.steps.iter().any(|step| step.verdict == verdict);
    report.verdict = match report.exit() {
        Exit::BadInput | Exit::CouldNotTest => Verdict::Error,
        Exit::Against if has(Verdict::Missed) => Verdict::Missed,
        Exit::Against => Verdict::Failed,
        Exit::Held if has(Verdict::Caught) => Verdict::Caught,
        Exit::Held if mode.negative_control => Verdict::Skipped,
        Exit::Held => Verdict::Ok,
    };
    if report.verdict == Verdict::Skipped {
        report.notes.push("nothing to catch: no write is expected to be refused by a policy".into());
    }
    report.seconds = started.elapsed().as_secs_f64();
    sink(Event::Finished { job, scenario: Box::new(report.clone()) });
    report
}
