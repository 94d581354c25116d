//! Builds a scenario's report, and sends each part of it on.

use std::time::Instant;

use fencecheck_events::{Event, Fault, Observation, ScenarioReport, Sink, StepReport, Verdict};
use fencecheck_scenario::Step;

use crate::summary::summarize;

pub(crate) struct Recorder<'a> {
    pub report: ScenarioReport,
    pub sink: Sink<'a>,
    job: usize,
    announced: bool,
}

impl<'a> Recorder<'a> {
    pub(crate) fn new(report: ScenarioReport, job: usize, sink: Sink<'a>) -> Self {
        Self { report, sink, job, announced: false }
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
