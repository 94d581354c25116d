//! A scenario's own `break:` section, run first with the enforcers and then, from a fresh state, without.

use std::time::Instant;

use anyhow::Result;
use fencecheck_case::{Enforcer, Failure, Layer, Outcome};
use fencecheck_events::{Fault, Observation};
use fencecheck_manifest::Problem;
use fencecheck_scenario::{Action, Control, Scenario, Step};
use itertools::Itertools;

use super::removal;
use crate::actions::perform;
use crate::agenda::Agenda;
use crate::recorder::Recorder;
use crate::session::Session;
use crate::steps::{begin, conclude, run_steps};
use crate::worker::Worker;

/// What stopped each control while the enforcers were in.
type Refusers<'a> = Vec<(&'a Action, Vec<Vec<Layer>>)>;

pub(super) async fn run(
    worker: &mut Worker,
    scenario: &Scenario,
    control: &Control,
    recorder: &mut Recorder<'_>,
) -> Result<(), Fault> {
    let (earlier, can_repeat) = (&scenario.steps[..control.after], worker.can_repeat(scenario));
    let mut session = worker.session(scenario, recorder.sink).await?;
    begin(&mut session, recorder, &mut ()).await?;
    if !run_steps(&mut session, earlier, false, recorder, &mut (), |_, _| {}).await {
        recorder.skip(&control.steps);
        return conclude(&mut session, recorder, false).await;
    }
    let enforcers = to_remove(&mut session, control).await.map_err(|error| session.fault(error))?;
    let mut refusers = Refusers::new();
    if can_repeat {
        session.inquiry.rivals = removal::rivals_among(&enforcers);
        let rehearsed = rehearse(&mut session, &control.steps, &mut refusers).await;
        if let Some((idle, observation)) = rehearsed.map_err(|error| session.fault(error))? {
            recorder.skip(&control.steps[..idle.number - 1]);
            recorder.step(idle, vec![observation], None, Instant::now());
            recorder.skip(&control.steps[idle.number..]);
            return conclude(&mut session, recorder, false).await;
        }

        let mutated = std::mem::take(&mut session.mutated);
        session = worker.session(scenario, recorder.sink).await?;
        session.mutated = mutated;
        begin(&mut session, recorder, &mut ()).await?;
        let mut agenda = Agenda::new(earlier.iter().flat_map(|step| &step.actions));
        for (step, _) in actions_of(earlier) {
            let observations = agenda.next(&mut session, &mut ()).await.map_err(|error| session.fault(error))?;
            if observations.iter().any(|it| !it.held) {
                recorder.step(step, observations, None, Instant::now());
                recorder.skip(&control.steps);
                return Ok(());
            }
        }
    }
    removal::remove(&mut session, &enforcers, &control.at).await.map_err(|error| session.fault(error))?;
    let name_rivals = |action: &Action, controls: &mut [Observation]| {
        let seen = refusers.iter().find(|(rehearsed, _)| std::ptr::eq(*rehearsed, action));
        removal::name_rivals(controls, action.controlled_by(), seen.map_or(&[], |(_, layers)| layers));
    };
    // Each control is worth a verdict of its own, whatever became of the one before.
    run_steps(&mut session, &control.steps, true, recorder, &mut (), name_rivals).await;
    conclude(&mut session, recorder, false).await
}

async fn to_remove(session: &mut Session<'_>, control: &Control) -> Result<Vec<Enforcer>> {
    let installed = session.list_installed().await?.enforcers();
    let enforcers = control.remove.iter().map(|name| Enforcer::called(name, &installed)).collect_vec();
    enforcers.iter().try_for_each(|it| it.require_among(&installed)).map_err(|problem| problem.or_at(&control.at))?;
    Ok(enforcers)
}

fn actions_of(steps: &[Step]) -> Vec<(&Step, &Action)> {
    steps.iter().flat_map(|step| step.actions.iter().map(move |action| (step, action))).collect()
}

/// The first control that its enforcer does not refuse while it is in place, and which so shows nothing about it.
async fn rehearse<'s>(
    session: &mut Session<'_>,
    steps: &'s [Step],
    refusers: &mut Refusers<'s>,
) -> Result<Option<(&'s Step, Observation)>> {
    let mut actions = actions_of(steps);
    actions.retain(|(_, it)| !it.kind().is_read() || !it.save.is_empty());
    actions.truncate(actions.iter().rposition(|(_, it)| it.is_control).map_or(0, |last| last + 1));
    // An action may build on, or wait for, a write that was refused this time.
    let mut lacks_a_write = false;
    for (step, action) in actions {
        let observations = match perform(session, &action.as_claim(), &mut ()).await {
            Err(error) if !action.is_control || lacks_a_write && error.is::<Problem>() => continue,
            performed => performed?,
        };
        if !action.is_control {
            continue;
        }
        let is_excused = |it: &Observation| {
            let has_no_object = it.outcome.layer() == Some(&Layer::NotFound)
                || matches!(it.outcome, Outcome::Failed(Failure::Exit(_) | Failure::PatchNotApplied));
            let is_at_work = action
                .refuser()
                .map_or(it.held, |refuser| it.outcome.layer().and_then(Layer::denier) == Some(&refuser));
            is_at_work || lacks_a_write && has_no_object
        };
        if let Some(idle) = observations.iter().find(|it| !is_excused(it)).cloned() {
            let advice = if idle.outcome == Outcome::Allowed { "; does `after` name the right step?" } else { "" };
            let expected = format!("{} before it is removed", idle.expected);
            let actual = format!(
                "{} even then{advice}",
                if action.mutator().is_some() { idle.actual.clone() } else { idle.outcome.to_string() }
            );
            return Ok(Some((step, Observation { held: false, is_control: true, expected, actual, ..idle })));
        }
        refusers.push((action, removal::refusers(&observations)));
        lacks_a_write |= !action.dry_run && action.refuser().is_some();
    }
    Ok(None)
}
