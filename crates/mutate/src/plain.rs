//! The plain way: one run of a scenario with one mutant installed in place of the policy.

use anyhow::Result;
use fencecheck_runner::{Hook, Observation, Session};
use fencecheck_scenario::{Action, ActionSpec, Verb};
use serde_json::Value;

use crate::mutant::Mutant;

/// What one scenario made of one mutant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Trial {
    /// A verdict changed, at the step described.
    Caught(String),
    /// Verdicts changed, but only to CEL errors.
    OnlyErrors,
    Unnoticed,
}

struct Swap<'a>(&'a Mutant);

impl Hook for Swap<'_> {
    fn rewrite(&mut self, object: &mut Value, _: &ActionSpec) {
        if *object == *self.0.original {
            object.clone_from(&self.0.mutated);
        }
    }
}

/// Whether later steps meet another state when this action is stopped.
pub(crate) fn changes_state(spec: &ActionSpec) -> bool {
    matches!(spec.verb(), Verb::Run(_)) || !spec.dry_run && spec.expect.refusal().is_none()
}

pub(crate) fn caught_at(session: &Session<'_>, action: &Action) -> Trial {
    Trial::Caught(format!("Caught by {} at {}.", session.scenario.name, action.at))
}

pub(crate) async fn trial(session: &mut Session<'_>, mutant: &Mutant) -> Result<Trial> {
    let mut hook: Swap = Swap(mutant);
    if let Some(failed) = session.try_setup(&mut hook).await? {
        let caught: Trial = Trial::Caught(format!(
            "Caught by {} at {}:{}.",
            session.scenario.name, failed.place.file, failed.place.line
        ));
        return Ok(if failed.is_policy_fault { Trial::OnlyErrors } else { caught });
    }
    let mut so_far: Trial = Trial::Unnoticed;
    for action in session.scenario.steps.iter().flat_map(|step| &step.actions) {
        let observations: Vec<Observation> = session.perform(action, &mut hook).await?;
        let Some(failed) = observations.iter().find(|it| !it.held) else { continue };
        if failed.is_policy_fault {
            so_far = Trial::OnlyErrors;
            if changes_state(&action.spec) {
                break;
            }
        } else if action.spec.patience().is_none() || session.has_refused_a_controller(&mutant.policy).await? {
            return Ok(caught_at(session, action));
        } else {
            // A wait that ran out may only mean a slow machine, unless the policy is seen to have refused a controller.
            break;
        }
    }
    Ok(so_far)
}
