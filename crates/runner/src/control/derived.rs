//! A control made from the scenario's refusals and mutations.
//!
//! The scenario runs as usual, enforcers and all, so that each write meets the state that it meets in the main run.
//! Refused requests queue up until that state is about to change, and are then sent as dry runs while the enforcers
//! are out. A program has no dry run, so after it has written for real the scenario starts again from a fresh state.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::time::Instant;

use anyhow::Result;
use fencecheck_case::{ActionKind, Enforcer, Layer};
use fencecheck_events::{Fault, Observation};
use fencecheck_scenario::{Action, Scenario, Step};
use itertools::Itertools;

use super::removal::{self, Removed};
use crate::actions::perform;
use crate::agenda::Agenda;
use crate::recorder::Recorder;
use crate::session::Session;
use crate::steps;
use crate::worker::Worker;

pub(super) async fn run(worker: &mut Worker, scenario: &Scenario, recorder: &mut Recorder<'_>) -> Result<(), Fault> {
    let (mut derived, can_repeat) = (Derived::new(scenario), worker.can_repeat(scenario));
    let started = Instant::now();
    while !derived.actions.is_empty() {
        let mut session = worker.session(scenario, recorder.sink).await?;
        steps::begin(&mut session, recorder, &mut ()).await?;
        let passed = derived.pass(&mut session).await.map_err(|error| session.fault(error));
        if !matches!(passed, Ok(Pass::StartAgain))
            || !can_repeat && derived.controls.contains_key(&(derived.actions.len() - 1))
        {
            derived.record(recorder, started);
            passed?;
            return steps::conclude(&mut session, recorder, false).await;
        }
    }
    Ok(())
}

enum Pass {
    /// Every refusal has been seen with the enforcers and tried without, or one has gone wrong.
    Last,
    StartAgain,
}

struct Derived<'a> {
    /// The actions up to the last that has a control, without the reads that nothing depends on.
    actions: Vec<(&'a Step, &'a Action)>,
    /// Those that refuse. They go together, and one that mutates goes alone.
    enforcers: Vec<Enforcer>,
    /// What each refused action did without the enforcers.
    controls: BTreeMap<usize, Vec<Observation>>,
    /// What stopped it with them.
    refusers: HashMap<usize, Vec<Vec<Layer>>>,
    /// The action that did not do as the main run says.
    failed: Option<(&'a Step, Vec<Observation>)>,
}

impl<'a> Derived<'a> {
    fn new(scenario: &'a Scenario) -> Self {
        let mut actions =
            scenario.steps.iter().flat_map(|step| step.actions.iter().map(move |it| (step, it))).collect_vec();
        // A read that looks at a policy would find it reinstalled.
        actions.retain(|(_, it)| !it.kind().is_read() || !it.save.is_empty() || it.patience.is_some());
        actions.truncate(actions.iter().rposition(|(_, it)| it.controlled_by().is_some()).map_or(0, |last| last + 1));
        let enforcers = actions.iter().filter_map(|(_, action)| action.refuser()).unique().collect();
        Self { actions, enforcers, controls: BTreeMap::new(), refusers: HashMap::new(), failed: None }
    }

    async fn pass(&mut self, session: &mut Session<'_>) -> Result<Pass> {
        self.spare_others_webhooks(session).await?;
        session.inquiry.rivals = removal::rivals_among(&self.enforcers);
        let mut agenda = Agenda::new(self.actions.iter().map(|(_, action)| *action));
        let mut queued = Vec::new();
        for (index, (step, action)) in self.actions.clone().into_iter().enumerate() {
            let is_program = action.kind() == ActionKind::Program;
            let has_control =
                action.refuser().is_some_and(|it| self.enforcers.contains(&it)) || action.mutator().is_some();
            let mut is_due = has_control && !self.controls.contains_key(&index);
            // A write that will be stored has its control first, while there is still something to write.
            if is_due && action.mutator().is_some() && !action.dry_run {
                let rehearsed = perform(session, &action.as_dry_run(), &mut ()).await?;
                if rehearsed.iter().any(|it| !it.held) {
                    self.failed = Some((step, rehearsed));
                    return Ok(Pass::Last);
                }
                queued.push(index);
                is_due = false;
            }
            if is_due && is_program {
                queued.push(index);
                return self.without_enforcers(session, &queued).await.map(|_| Pass::StartAgain);
            }
            let stores_nothing = action.kind().is_read() || action.dry_run || action.expectation().refusal().is_some();
            if !queued.is_empty() && (is_program || !action.save.is_empty() || !stores_nothing) {
                let removed = self.without_enforcers(session, &std::mem::take(&mut queued)).await?;
                removal::restore(session, removed).await?;
            }
            let observations = agenda.next(session, &mut ()).await?;
            if observations.iter().any(|it| !it.held) {
                self.failed = Some((step, observations));
                return Ok(Pass::Last);
            }
            self.refusers.insert(index, removal::refusers(&observations));
            queued.extend(is_due.then_some(index));
        }
        if !queued.is_empty() {
            self.without_enforcers(session, &queued).await?;
        }
        Ok(Pass::Last)
    }

    /// An existing cluster's own webhook cannot be taken out, so its refusals get no control.
    async fn spare_others_webhooks(&mut self, session: &mut Session<'_>) -> Result<()> {
        session.list_installed().await?;
        let theirs = session.installed().holders().filter(|(_, object)| session.plane.was_there_before(object));
        let theirs = theirs.flat_map(|(mechanism, object)| mechanism.enforcers_in(object)).collect_vec();
        let spared = self.enforcers.extract_if(.., |it| it.policy().is_none() && theirs.contains(it));
        session
            .notes
            .extend(spared.map(|webhook| format!("{webhook} is this cluster's own, so its refusals have no control")));
        Ok(())
    }

    /// Removes the enforcers and tries the queued writes.
    async fn without_enforcers(&mut self, session: &mut Session<'_>, queued: &[usize]) -> Result<Removed> {
        let (mut groups, mut removed) = (BTreeMap::<_, Vec<usize>>::new(), Removed::default());
        // The refusals go last, since one of them may be a program that writes for real.
        queued
            .iter()
            .for_each(|index| groups.entry(Reverse(self.actions[*index].1.mutator())).or_default().push(*index));
        for (Reverse(mutator), indexes) in groups {
            removal::restore(session, removed).await?;
            let controls = indexes.iter().map(|index| self.actions[*index].1.as_control().as_dry_run()).collect_vec();
            let enforcers = mutator.map_or_else(|| self.enforcers.clone(), |mutator| vec![mutator]);
            removed = removal::remove(session, &enforcers, self.actions[indexes[0]].1.at_expectation()).await?;
            let mut agenda = Agenda::new(&controls);
            for index in indexes {
                self.controls.insert(index, agenda.next(session, &mut ()).await?);
            }
        }
        Ok(removed)
    }

    fn record(&mut self, recorder: &mut Recorder<'_>, mut started: Instant) {
        let mut steps: BTreeMap<usize, (&Step, Vec<Observation>)> = BTreeMap::new();
        // A program's control comes before the pass that sees it refused.
        let unconfirmed = self.failed.as_ref().map_or(usize::MAX, |(step, _)| step.number);
        for (index, mut controls) in std::mem::take(&mut self.controls) {
            let (step, action) = self.actions[index];
            removal::name_rivals(
                &mut controls,
                action.controlled_by(),
                self.refusers.get(&index).map_or(&[], Vec::as_slice),
            );
            if step.number < unconfirmed {
                steps.entry(step.number).or_insert((step, Vec::new())).1.extend(controls);
            }
        }
        for (step, observations) in steps.into_values().chain(self.failed.take()) {
            recorder.step(step, observations, None, std::mem::replace(&mut started, Instant::now()));
        }
    }
}
