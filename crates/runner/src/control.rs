//! The negative control: without the policy, the writes that it refused must go through.

use std::time::Instant;

use anyhow::{Result, bail};
use fencecheck_api::{Object, Resource};
use fencecheck_manifest::{Position, Problem};
use fencecheck_scenario::{Action, Control, Scenario, Step, Verb};
use itertools::Itertools;
use serde_json::Value;

use crate::run::Recorder;
use crate::{Fault, Observation, Session, Sink, Worker};

pub(crate) async fn run(
    worker: &mut Worker,
    scenario: &Scenario,
    recorder: &mut Recorder<'_>,
    sink: Sink<'_>,
) -> Result<(), Fault> {
    if let Some(control) = &scenario.control {
        return written(worker, scenario, control, recorder, sink).await;
    }
    let mut derived: Derived = Derived::new(scenario);
    while !derived.is_done {
        let mut session: Session = worker.session(scenario, sink).await?;
        session.begin(recorder, &mut ()).await?;
        let ran: Result<()> = derived.pass(&mut session, recorder).await;
        ran.map_err(|error| session.fault(error))?;
        if derived.is_done {
            session.conclude(recorder, false).await?;
        }
    }
    Ok(())
}

/// The scenario's own `break:` section, run first with the policies and then, from a fresh state, without.
async fn written(
    worker: &mut Worker,
    scenario: &Scenario,
    control: &Control,
    recorder: &mut Recorder<'_>,
    sink: Sink<'_>,
) -> Result<(), Fault> {
    let earlier: &[Step] = &scenario.steps[..control.after];
    let mut session: Session = worker.session(scenario, sink).await?;
    session.begin(recorder, &mut ()).await?;
    if !session.run_steps(earlier, false, recorder, &mut ()).await {
        recorder.skip(&control.steps);
        return session.conclude(recorder, false).await;
    }
    let rehearsed = rehearse(&mut session, &control.steps).await;
    if let Some((idle, allowed)) = rehearsed.map_err(|error| session.fault(error))? {
        recorder.skip(&control.steps[..idle.number - 1]);
        recorder.step(idle, vec![allowed], None, Instant::now());
        recorder.skip(&control.steps[idle.number..]);
        return session.conclude(recorder, false).await;
    }

    let mut session: Session = worker.session(scenario, sink).await?;
    session.begin(recorder, &mut ()).await?;
    for step in earlier {
        for action in &step.actions {
            let performed = session.perform(action, &mut ()).await;
            let observations: Vec<Observation> = performed.map_err(|error| session.fault(error))?;
            if observations.iter().any(|it| !it.held) {
                recorder.step(step, observations, None, Instant::now());
                recorder.skip(&control.steps);
                return Ok(());
            }
        }
    }
    let removed = session.remove_policies(&control.remove, &control.at, true).await;
    removed.map_err(|error| session.fault(error))?;
    // Each control is worth a verdict of its own, whatever became of the one before.
    session.run_steps(&control.steps, true, recorder, &mut ()).await;
    session.conclude(recorder, false).await
}

/// The first control that is allowed even with the policies in place, and so shows nothing about them.
async fn rehearse<'s>(session: &mut Session<'_>, steps: &'s [Step]) -> Result<Option<(&'s Step, Observation)>> {
    for step in steps {
        for action in step.actions.iter().filter(|it| !it.spec.verb().is_read() || !it.spec.save.is_empty()) {
            let observations: Vec<Observation> = match session.perform(action, &mut ()).await {
                // It may build on a write that was refused this time.
                Err(error) if error.is::<Problem>() => continue,
                performed => performed?,
            };
            if let Some(allowed) = observations.into_iter().find(|it| it.is_control && it.held) {
                let expected: String = "refused before the policy is removed".into();
                let actual: String = "allowed even then; does `after` name the right step?".into();
                return Ok(Some((step, Observation { held: false, expected, actual, ..allowed })));
            }
        }
    }
    Ok(None)
}

/// A control made from the scenario's refusals.
///
/// The scenario runs as usual, policies and all, so that each write meets the state that it meets in the main run.
/// Refused requests queue up until that state is about to change, and are then sent as dry runs while the policies are
/// out. A program has no dry run, so after it has written for real the scenario starts again from a fresh state.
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
        self.close(recorder);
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

impl Session<'_> {
    /// Deletes policies and leaves their bindings, which do nothing alone.
    async fn remove_policies(&mut self, names: &[String], at: &Position, all_must_exist: bool) -> Result<Vec<Value>> {
        let installed: Vec<String> = self.installed_policies().await?;
        let mut removed: Vec<Value> = Vec::new();
        for name in names {
            if !installed.contains(name) {
                if all_must_exist {
                    bail!(Scenario::not_installed(name, installed.iter().map(String::as_str)).or_at(at));
                }
                continue;
            }
            let policy: Value = self.policies[name].clone();
            if self.plane.was_there_before(&policy) {
                bail!(at.problem(format!(
                    "will not remove policy {name}: the run did not create it, and this is an existing cluster"
                )));
            }
            self.write_as_admin(&Resource::policies().delete("", name)).await?.into_body()?;
            removed.push(policy);
        }
        Ok(removed)
    }

    async fn restore_policies(&mut self, removed: Vec<Value>) -> Result<()> {
        for policy in removed {
            let (labels, annotations) = (&policy["metadata"]["labels"], &policy["metadata"]["annotations"]);
            let metadata: Value =
                serde_json::json!({"name": policy.name(), "labels": labels, "annotations": annotations});
            let create = Resource::policies().create(serde_json::json!({"metadata": metadata, "spec": policy["spec"]}));
            self.write_as_admin(&create).await?.into_body()?;
        }
        Ok(())
    }
}
