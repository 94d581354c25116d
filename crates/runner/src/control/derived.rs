//! A control made from the scenario's refusals.
//!
//! The scenario runs as usual, policies and all, so that each write meets the state that it meets in the main run.
//! Refused requests queue up until that state is about to change, and are then sent as dry runs while the policies are
//! out. A program has no dry run, so after it has written for real the scenario starts again from a fresh state.

use std::time::Instant;

use anyhow::Result;
use fencecheck_manifest::Position;
use fencecheck_scenario::{Action, Scenario, Step, Verb};
use itertools::Itertools;
use serde_json::Value;

use crate::run::Recorder;
use crate::{Fault, Observation, Session, Sink, Worker};

pub(super) async fn run(
    worker: &mut Worker,
    scenario: &Scenario,
    recorder: &mut Recorder<'_>,
    sink: Sink<'_>,
) -> Result<(), Fault> {
    let (mut derived, can_repeat) = (Derived::new(scenario), worker.can_repeat(scenario));
    while !derived.is_done {
        let mut session: Session = worker.session(scenario, sink).await?;
        session.begin(recorder, &mut ()).await?;
        let ran: Result<()> = derived.pass(&mut session, recorder).await;
        ran.map_err(|error| session.fault(error))?;
        derived.is_done |= !can_repeat && derived.next == derived.actions.len();
        if derived.is_done {
            derived.close(recorder);
            session.conclude(recorder, false).await?;
        }
    }
    Ok(())
}

struct Derived<'a> {
    /// The actions up to the last refusal.
    actions: Vec<(&'a Step, &'a Action)>,
    policies: Vec<String>,
    /// The first action whose control is still to come.
    next: usize,
    /// Every refusal has been seen with the policies and tried without, or one has gone wrong.
    is_done: bool,
    /// The step whose controls are being gathered.
    open: Option<(&'a Step, Vec<Observation>, Instant)>,
}

fn is_refusal(action: &Action) -> bool {
    action.spec.expect.refusing_policy().is_some()
}

impl<'a> Derived<'a> {
    fn new(scenario: &'a Scenario) -> Self {
        let mut actions: Vec<(&Step, &Action)> =
            scenario.steps.iter().flat_map(|step| step.actions.iter().map(move |it| (step, it))).collect();
        actions.truncate(actions.iter().rposition(|(_, action)| is_refusal(action)).map_or(0, |last| last + 1));
        let policies = actions.iter().filter_map(|(_, action)| action.spec.expect.refusing_policy()).unique();
        Self {
            policies: policies.map(String::from).collect(),
            is_done: actions.is_empty(),
            actions,
            next: 0,
            open: None,
        }
    }

    async fn pass(&mut self, session: &mut Session<'_>, recorder: &mut Recorder<'_>) -> Result<()> {
        let mut queued: Vec<usize> = Vec::new();
        for (index, (step, action)) in self.actions.clone().into_iter().enumerate() {
            let (spec, verb) = (&action.spec, action.spec.verb());
            // Reads change nothing, and one that looks at a policy would find it reinstalled.
            if verb.is_read() && spec.save.is_empty() && spec.patience().is_none() {
                continue;
            }
            let is_program: bool = matches!(verb, Verb::Run(_));
            let is_due: bool = is_refusal(action) && index >= self.next;
            let leaves_state: bool = !is_program
                && spec.save.is_empty()
                && (verb.is_read() || spec.dry_run || spec.expect.refusal().is_some());
            if is_due && is_program {
                queued.push(index);
                return self.without_policies(session, &queued, recorder).await.map(drop);
            }
            if !leaves_state && !queued.is_empty() {
                let removed: Vec<Value> =
                    self.without_policies(session, &std::mem::take(&mut queued), recorder).await?;
                session.restore_policies(removed).await?;
            }
            let observations: Vec<Observation> = session.perform(action, &mut ()).await?;
            if observations.iter().any(|it| !it.held) {
                self.open.take_if(|(open, ..)| open.number == step.number);
                self.close(recorder);
                recorder.step(step, observations, None, Instant::now());
                self.is_done = true;
                return Ok(());
            }
            queued.extend(is_due.then_some(index));
        }
        if !queued.is_empty() {
            self.without_policies(session, &queued, recorder).await?;
        }
        self.is_done = true;
        Ok(())
    }

    /// Removes the policies and tries the queued writes. Returns what was removed.
    async fn without_policies(
        &mut self,
        session: &mut Session<'_>,
        queued: &[usize],
        recorder: &mut Recorder<'_>,
    ) -> Result<Vec<Value>> {
        let at: &Position =
            queued.first().map_or(&session.scenario.at, |index| self.actions[*index].1.at_expectation());
        let removed: Vec<Value> = session.remove_policies(&self.policies, at, false).await?;
        for index in queued {
            let (step, action) = self.actions[*index];
            if self.open.as_ref().is_some_and(|(open, ..)| open.number != step.number) {
                self.close(recorder);
            }
            let open = self.open.get_or_insert_with(|| (step, Vec::new(), Instant::now()));
            open.1.extend(session.perform(&action.as_control().as_dry_run(), &mut ()).await?);
            self.next = index + 1;
        }
        Ok(removed)
    }

    fn close(&mut self, recorder: &mut Recorder<'_>) {
        if let Some((step, observations, started)) = self.open.take() {
            recorder.step(step, observations, None, started);
        }
    }
}
