//! A scenario's own `break:` section, run first with the policies and then, from a fresh state, without.

use std::time::Instant;

use anyhow::Result;
use fencecheck_manifest::Problem;
use fencecheck_scenario::{Action, Control, Scenario, Step};

use crate::run::Recorder;
use crate::{Fault, Observation, Session, Sink, Worker};

pub(super) async fn run(
    worker: &mut Worker,
    scenario: &Scenario,
    control: &Control,
    recorder: &mut Recorder<'_>,
    sink: Sink<'_>,
) -> Result<(), Fault> {
    let (earlier, can_repeat) = (&scenario.steps[..control.after], worker.can_repeat(scenario));
    let mut session: Session = worker.session(scenario, sink).await?;
    session.begin(recorder, &mut ()).await?;
    if !session.run_steps(earlier, false, recorder, &mut ()).await {
        recorder.skip(&control.steps);
        return session.conclude(recorder, false).await;
    }
    if !can_repeat {
        return without_policies(session, control, recorder).await;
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
    for (step, action) in actions_of(earlier) {
        let performed = session.perform(action, &mut ()).await;
        let observations: Vec<Observation> = performed.map_err(|error| session.fault(error))?;
        if observations.iter().any(|it| !it.held) {
            recorder.step(step, observations, None, Instant::now());
            recorder.skip(&control.steps);
            return Ok(());
        }
    }
    without_policies(session, control, recorder).await
}

async fn without_policies(
    mut session: Session<'_>,
    control: &Control,
    recorder: &mut Recorder<'_>,
) -> Result<(), Fault> {
    let removed = session.remove_policies(&control.remove, &control.at, true).await;
    removed.map_err(|error| session.fault(error))?;
    // Each control is worth a verdict of its own, whatever became of the one before.
    session.run_steps(&control.steps, true, recorder, &mut ()).await;
    session.conclude(recorder, false).await
}

fn actions_of(steps: &[Step]) -> Vec<(&Step, &Action)> {
    steps.iter().flat_map(|step| step.actions.iter().map(move |action| (step, action))).collect()
}

/// The first control that is allowed even with the policies in place, and so shows nothing about them.
async fn rehearse<'s>(session: &mut Session<'_>, steps: &'s [Step]) -> Result<Option<(&'s Step, Observation)>> {
    let mut actions: Vec<(&Step, &Action)> = actions_of(steps);
    actions.retain(|(_, it)| !it.spec.verb().is_read() || !it.spec.save.is_empty());
    actions.truncate(actions.iter().rposition(|(_, it)| it.is_control).map_or(0, |last| last + 1));
    for (step, action) in actions {
        let observations: Vec<Observation> = match session.perform(action, &mut ()).await {
            // It may build on, or wait for, a write that was refused this time.
            Err(error) if !action.is_control || error.is::<Problem>() => continue,
            performed => performed?,
        };
        if let Some(allowed) = observations.into_iter().find(|it| it.is_control && it.held) {
            let expected: String = "refused before the policy is removed".into();
            let actual: String = "allowed even then; does `after` name the right step?".into();
            return Ok(Some((step, Observation { held: false, expected, actual, ..allowed })));
        }
    }
    Ok(None)
}
