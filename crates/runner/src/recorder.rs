//! Builds a scenario's report, and sends each part of it on.

use std::time::Instant;

use fencecheck_events::{ClusterInfo, Event, Fault, Observation, ScenarioReport, Sink, StepReport, Verdict};
use fencecheck_scenario::Step;

use crate::run::Job;
use crate::summary::summarize;

pub(crate) struct Recorder<'a> {
    pub report: ScenarioReport,
    pub sink: Sink<'a>,
    job: usize,
    announced: bool,
    started: Instant,
}

impl<'a> Recorder<'a> {
    pub(crate) fn new(Job { scenario, mode, number }: &Job<'_>, cluster: ClusterInfo, sink: Sink<'a>) -> Self {
        let report = ScenarioReport {
            name: scenario.name.clone(),
            claim: scenario.claim.clone(),
            file: scenario.at.source.name.clone(),
            negative_control: mode.negative_control,
            cluster,
            ..ScenarioReport::default()
        };
        Self { report, sink, job: *number, announced: false, started: Instant::now() }
    }

    pub(crate) fn finish(self, error: Option<Fault>) -> ScenarioReport {
        let mut report = ScenarioReport { error, seconds: self.started.elapsed().as_secs_f64(), ..self.report };
        report.verdict = report.folded_verdict();
        if report.verdict == Verdict::Skipped {
            let note = "nothing to catch: no write is expected to be refused or mutated by a policy or a webhook";
            report.notes.push(note.into());
        }
        (self.sink)(Event::Finished { job: self.job, scenario: Box::new(report.clone()) });
        report
    }

    pub(crate) fn announce(&mut self) {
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
        let verdict = Verdict::of_step(&actions, error.is_some());
        let summary = if verdict == Verdict::Error { "could not be judged".into() } else { summarize(&actions) };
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
