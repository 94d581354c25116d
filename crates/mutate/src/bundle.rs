//! Puts mutants on a server as gated copies of their policy.
//!
//! A copy costs the server a compilation, and some work for every request. So the mutants of one validation share a
//! copy, in which that validation is the expression of whichever mutant a request asks for.

use anyhow::Result;
use fencecheck_api::{Object, Resource};
use fencecheck_policy::one_line;
use fencecheck_runner::{Gate, Session, copy_of, spare_the_type_checker};
use fencecheck_scenario::Scenario;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::mutant::Mutant;

/// Both keep a shared expression well within the server's limits on depth and length.
const MOST_MUTANTS: usize = 40;
const LONGEST_EXPRESSION: usize = 50_000;

/// Mutants that share a copy, each with its number.
pub(crate) struct Bundle<'a>(pub Vec<(usize, &'a Mutant)>);

/// What a request asks the gate for.
pub(crate) fn mark(id: usize) -> String {
    id.to_string()
}

fn expression(mutant: &Mutant) -> &str {
    mutant.mutated.text(&mutant.pointer)
}

/// An error quotes the whole shared expression. A claim could read that, and the server cuts a long warning short.
fn could_notice_sharing(scenario: &Scenario, written: &[Value]) -> bool {
    let mut expected = scenario.main_actions().filter_map(|action| action.expectation().refusal());
    expected.any(|refusal| refusal.layer.is_fault() && !refusal.message.is_empty())
        || written.iter().flat_map(|part| part.texts("/spec/validationActions")).any(|action| action != "Deny")
}

/// `written` are the policy and its bindings.
pub(crate) fn bundles<'a>(
    mutants: impl Iterator<Item = (usize, &'a Mutant)>,
    scenario: &Scenario,
    written: &[Value],
) -> Vec<Bundle<'a>> {
    let is_unnoticed = !could_notice_sharing(scenario, written);
    let mut bundles: Vec<Bundle<'a>> = Vec::new();
    for (id, mutant) in mutants {
        let can_share =
            is_unnoticed && mutant.pointer.starts_with("/spec/validations/") && mutant.pointer.ends_with("/expression");
        let has_room = |Bundle(members): &&mut Bundle<'a>| {
            let length: usize = members.iter().map(|(_, member)| expression(member).len()).sum();
            (&members[0].1.pointer, &members[0].1.original) == (&mutant.pointer, &mutant.original)
                && members.len() < MOST_MUTANTS
                && length + expression(mutant).len() <= LONGEST_EXPRESSION
        };
        match bundles.iter_mut().filter(|_| can_share).find(has_room) {
            Some(Bundle(members)) => members.push((id, mutant)),
            None => bundles.push(Bundle(vec![(id, mutant)])),
        }
    }
    bundles
}

impl Bundle<'_> {
    /// The start of its copy's names.
    pub(crate) fn prefix(&self) -> String {
        format!("fencecheck-mutant-{}-of-", self.0[0].0)
    }

    fn mutated(&self, gate: &Gate) -> Value {
        let first = self.0[0].1;
        let mut mutated = first.mutated.clone();
        if let Some(shared) = mutated.pointer_mut(&first.pointer).filter(|_| self.0.len() > 1) {
            *shared = gate.choice(self.0.iter().map(|(id, mutant)| (mark(*id), one_line(expression(mutant))))).into();
        }
        mutated
    }

    /// False when the server will not have its copy, as it will not when it would reject any one of its mutants.
    pub(crate) async fn install(&self, session: &mut Session<'_>, written: &[Value], gate: &Gate) -> Result<bool> {
        let (prefix, first, mutated) = (self.prefix(), self.0[0].1, self.mutated(gate));
        let parts = written.iter().map(|part| if *part == *first.original { &mutated } else { part });
        for part in parts.sorted_by_key(|part| !Resource::policies().is_kind_of(part)) {
            let is_policy = Resource::policies().is_kind_of(part);
            let kind = if is_policy { Resource::policies() } else { Resource::policy_bindings() };
            let mut copy = copy_of(&kind, part, &format!("{prefix}{}", part.name()));
            if is_policy {
                gate.fit_any(&mut copy["spec"], &self.0.iter().map(|(id, _)| mark(*id)).collect_vec());
                spare_the_type_checker(&mut copy["spec"]);
            } else {
                copy["spec"]["policyName"] = json!(format!("{prefix}{}", first.policy));
            }
            if !session.write_as_admin(&kind.create(copy)).await?.is_success() {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
