//! The parts of one pass: its setup, its steps and its end.

use std::time::Instant;

use anyhow::{Result, bail};
use fencecheck_events::{Exit, Fault, Observation, Verdict};
use fencecheck_manifest::Problem;
use fencecheck_scenario::{Action, Step};
use itertools::Itertools;

use crate::actions::perform;
use crate::agenda::Agenda;
use crate::hook::Hook;
use crate::recorder::Recorder;
use crate::session::Session;

/// Runs the setup, and returns the first thing in it that went wrong.
pub async fn try_setup<'a>(
    session: &mut Session<'a>,
    hook: &mut impl Hook,
) -> Result<Option<(&'a Action, Observation)>> {
    let scenario = session.scenario;
    first_failure(session, &scenario.setup, true, hook).await
}

async fn first_failure<'l>(
    session: &mut Session<'_>,
    actions: &'l [Action],
    is_setup: bool,
    hook: &mut impl Hook,
) -> Result<Option<(&'l Action, Observation)>> {
    session.inquiry.is_setup = is_setup;
    for action in actions {
        for observation in perform(session, action, hook).await? {
            if !observation.held {
                return Ok(Some((action, observation)));
            }
            session.notes.extend(observation.caveats.iter().map(|caveat| format!("{}: {caveat}", action.at)));
        }
    }
    session.inquiry.is_setup = false;
    Ok(None)
}

fn as_bad_input(failure: Option<(&Action, Observation)>, part: &str) -> Result<()> {
    let Some((action, failed)) = failure else { return Ok(()) };
    bail!(failure_as_problem(action, &failed, part))
}

/// What went wrong in a `part` that only prepares, such as `setup`.
pub fn failure_as_problem(action: &Action, failed: &Observation, part: &str) -> Problem {
    let cause = format!("{part} failed at {}: {}\n{}", failed.request, failed.actual, failed.answer);
    failed.invalid_field.as_ref().unwrap_or(&action.at).problem(cause.trim_end())
}

/// Runs the setup. Anything that goes wrong in it is bad input.
pub async fn set_up(session: &mut Session<'_>, hook: &mut impl Hook) -> Result<()> {
    as_bad_input(try_setup(session, hook).await?, "setup")
}

/// The same for a part of it.
pub async fn set_up_with(session: &mut Session<'_>, actions: &[Action]) -> Result<()> {
    as_bad_input(first_failure(session, actions, true, &mut ()).await?, "setup")
}

/// Runs the setup and the first steps, only for the state that they leave. All of them must hold.
pub async fn take_steps(session: &mut Session<'_>, count: usize) -> Result<()> {
    set_up(session, &mut ()).await?;
    for step in &session.scenario.steps[..count] {
        as_bad_input(first_failure(session, &step.actions, false, &mut ()).await?, &format!("step {}", step.number))?;
    }
    Ok(())
}

pub(crate) fn announce(session: &Session<'_>, recorder: &mut Recorder<'_>) {
    recorder.report.cluster = session.plane.info();
    recorder.report.principals = session.actors.reports();
    recorder.announce();
}

/// Announces the scenario and runs its setup.
pub(crate) async fn begin(
    session: &mut Session<'_>,
    recorder: &mut Recorder<'_>,
    hook: &mut impl Hook,
) -> Result<(), Fault> {
    announce(session, recorder);
    session.inquiry.explains = true;
    set_up(session, hook).await.map_err(|error| session.fault(error))
}

/// Runs steps until one goes wrong, and skips the rest. True when all of them held.
///
/// `amend` may add to what an action was observed to do.
pub(crate) async fn run_steps(
    session: &mut Session<'_>,
    steps: &[Step],
    keep_going: bool,
    recorder: &mut Recorder<'_>,
    hook: &mut impl Hook,
    amend: impl Fn(&Action, &mut [Observation]),
) -> bool {
    let mut agenda = Agenda::new(steps.iter().flat_map(|step| &step.actions));
    let mut all_held = true;
    for (index, step) in steps.iter().enumerate() {
        let started = Instant::now();
        let mut observations: Vec<Observation> = Vec::new();
        let (mut error, mut has_failed, mut is_over) = (None, false, false);
        for action in &step.actions {
            // The rows of a table do not depend on each other, so all are judged.
            is_over |= error.is_some() || has_failed && !action.is_case;
            if is_over {
                agenda.skip();
                continue;
            }
            match agenda.next(session, hook).await {
                Ok(mut more) => {
                    amend(action, &mut more);
                    has_failed |= more.iter().any(|it| !it.held);
                    observations.extend(more);
                }
                Err(cause) => error = Some(session.fault(cause)),
            }
        }
        let cannot_go_on = error.as_ref().is_some_and(|fault| fault.kind == Exit::CouldNotTest);
        all_held &= matches!(recorder.step(step, observations, error, started), Verdict::Ok | Verdict::Caught);
        if cannot_go_on || !all_held && !keep_going {
            recorder.skip(&steps[index + 1..]);
            break;
        }
    }
    all_held
}

/// Adds the notes and the policies to the report. `is_whole` says that every step of the main run was taken.
pub(crate) async fn conclude(
    session: &mut Session<'_>,
    recorder: &mut Recorder<'_>,
    is_whole: bool,
) -> Result<(), Fault> {
    let in_rego = session.engines.in_rego();
    let unseen = |first: &String| {
        format!("{} constraint(s) are in Rego, such as {first}, and so have no coverage and no mutants", in_rego.len())
    };
    session.notes.extend(in_rego.first().map(unseen));
    recorder.report.notes.extend(session.engines.notes().into_iter().chain(session.notes.drain(..)).unique());
    if recorder.report.exit() == Exit::CouldNotTest {
        return Ok(());
    }
    let mut reported = session.policies.report(session.plane, &mut recorder.report, is_whole).await;
    if reported.is_ok() && is_whole && session.plane.traces_conditions {
        reported = session.coverage.report(session.plane, &session.sources, &mut recorder.report).await;
    }
    // A controller manager that died would make every "nothing happened" true.
    reported.and_then(|()| session.plane.cluster.check()).map_err(|error| session.fault(error))
}
