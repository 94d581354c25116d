//! The plain way: one run of a scenario with one mutant installed in place of the policy.

use anyhow::Result;
use fencecheck_case::{ActionKind, Enforcer, Outcome};
use fencecheck_events::Observation;
use fencecheck_runner::{Hook, Session, copy_of, perform, try_setup};
use fencecheck_scenario::Action;
use serde_json::Value;

use crate::mutant::Mutant;

/// What one scenario made of one mutant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Trial {
    /// A verdict changed, at the step described.
    Caught(String),
    /// Verdicts changed, but only to CEL errors.
    OnlyErrors,
    /// The server would not even store it, for this reason.
    Rejected(String),
    Unnoticed,
}

struct Swap<'a>(&'a Mutant);

impl Hook for Swap<'_> {
    fn rewrite(&mut self, object: &mut Value, _: &Action) {
        if *object == *self.0.original {
            object.clone_from(&self.0.mutated);
        }
    }
}

/// Whether later steps meet another state when this action is stopped.
pub(crate) fn changes_state(action: &Action) -> bool {
    action.kind() == ActionKind::Program || !action.dry_run && action.expectation().refusal().is_none()
}

pub(crate) fn caught_at(session: &Session<'_>, action: &Action) -> Trial {
    Trial::Caught(format!("Caught by {} at {}.", session.scenario.name, action.at))
}

/// The trial of a mutant that the server finds invalid.
pub(crate) async fn rejection(session: &Session<'_>, mutant: &Mutant) -> Result<Option<Trial>> {
    let Some(kind) = session.discovery().resources.iter().find(|kind| kind.is_kind_of(&mutant.mutated)) else {
        return Ok(None);
    };
    let answer = session.admin().send(&kind.create(copy_of(kind, &mutant.mutated, "mutant")).dry()).await?;
    let why = answer.message().rsplit("\": ").next().and_then(|cause| cause.lines().next()).unwrap_or_default();
    Ok((answer.code == 422).then(|| Trial::Rejected(why.into())))
}

pub(crate) async fn trial(session: &mut Session<'_>, mutant: &Mutant) -> Result<Trial> {
    if let Some(rejected) = rejection(session, mutant).await? {
        return Ok(rejected);
    }
    let mut hook = Swap(mutant);
    if let Some((action, failed)) = try_setup(session, &mut hook).await? {
        return weigh(session, mutant, action, &failed).await;
    }
    let mut so_far = Trial::Unnoticed;
    for action in session.scenario.steps.iter().flat_map(|step| &step.actions) {
        let observations = perform(session, action, &mut hook).await?;
        let Some(failed) = observations.iter().find(|it| !it.held) else { continue };
        match weigh(session, mutant, action, failed).await? {
            Trial::OnlyErrors if !changes_state(action) => so_far = Trial::OnlyErrors,
            Trial::Unnoticed => break,
            last => return Ok(last),
        }
    }
    Ok(so_far)
}

/// What an action that went wrong says about the mutant.
async fn weigh(session: &mut Session<'_>, mutant: &Mutant, action: &Action, failed: &Observation) -> Result<Trial> {
    // A wait that ran out, or a program that failed with no refusal, may only mean a slow machine.
    let is_telling = action.patience.is_none() && !matches!(failed.outcome, Outcome::Failed(_));
    Ok(if failed.is_enforcer_fault {
        Trial::OnlyErrors
    } else if is_telling || session.has_refused_a_controller(&Enforcer::Policy(mutant.policy.clone())).await? {
        caught_at(session, action)
    } else {
        Trial::Unnoticed
    })
}
