//! Searches for the case that would catch each missed mutant.

use anyhow::Result;
use fencecheck_api::{Method, Object, Resource};
use fencecheck_case::Installed;
use fencecheck_explore::{Aim, Found, Search, Variant, explore};
use fencecheck_manifest::Node;
use fencecheck_runner::{Hook, Session, Surveyor, Write, perform, set_up};
use serde_json::Value;

use crate::mutant::Mutant;
use crate::operators::{mutants_of, policy_name};

/// The objects that a scenario is allowed to create.
#[derive(Default)]
struct Seeds(Vec<Value>);

impl Hook for Seeds {
    async fn before(&mut self, _: &mut Session<'_>, write: &Write<'_>) -> Result<()> {
        let (request, is_allowed) = (&write.case.request, write.case.expectation.refusal().is_none());
        let mut seed = request
            .body
            .clone()
            .filter(|_| is_allowed && request.method == Method::Create && request.subresource.is_empty());
        // One that is stored has taken its name.
        seed.iter_mut()
            .filter(|it| request.stores() && !it.name().is_empty())
            .for_each(|it| it["metadata"]["name"] = format!("{}-2", it.name()).into());
        self.0.extend(seed);
        Ok(())
    }
}

/// The installed policy and bindings with the mutant in its original's place. A binding that only warns refuses nothing.
fn variant(installed: &Installed, mutant: &Mutant) -> Option<Variant> {
    let is_replaced =
        |it: &Value| it.name() == mutant.original.name() && Resource::policy_bindings().is_kind_of(&mutant.original);
    let kept = installed.bindings_of(&mutant.policy).filter(|it| !is_replaced(it)).cloned();
    let own = Some(mutant.mutated.clone()).filter(|it| is_replaced(it) && mutant.operator != "deny-to-warn");
    let policy = installed.policy(&mutant.policy).filter(|_| mutant.original.kind().starts_with("Validating"))?;
    let policy = if Resource::policies().is_kind_of(&mutant.mutated) { &mutant.mutated } else { policy };
    Some(Variant {
        of: mutant.policy.clone(),
        policy: policy.clone(),
        bindings: kept.chain(own).collect(),
        objects: Vec::new(),
    })
}

/// Every mutant of these policies and bindings, which are installed.
pub fn variants(installed: &Installed, objects: &[Node]) -> Vec<Variant> {
    let mutants = objects.iter().filter(|it| policy_name(&it.json()).is_some()).flat_map(mutants_of);
    mutants.filter_map(|mutant| variant(installed, &mutant)).collect()
}

/// A policy or a binding as each of its mutants has it, after the mutant's description.
pub fn mutated(object: &Node) -> Vec<(String, Value)> {
    let mutants = policy_name(&object.json()).map(|_| mutants_of(object)).unwrap_or_default();
    mutants.into_iter().map(|mutant| (mutant.description, mutant.mutated)).collect()
}

/// Runs the scenario, and searches from the state that it ends in. The mutants are of one policy.
///
/// Each that could be searched for is returned, with its case if one was found.
pub(crate) async fn search(
    session: &mut Session<'_>,
    mutants: &[(usize, &Mutant)],
) -> Result<Vec<(usize, Option<Found>)>> {
    let (mut seeds, mut surveyor) = (Seeds::default(), Surveyor::new(session));
    let session = &mut *surveyor.session;
    set_up(session, &mut ()).await?;
    for action in session.scenario.steps.iter().flat_map(|step| &step.actions) {
        perform(session, action, &mut seeds).await?;
    }
    session.settle().await?;
    let installed = session.installed();
    let (ids, variants): (Vec<usize>, Vec<_>) =
        mutants.iter().filter_map(|(id, mutant)| Some((*id, variant(installed, mutant)?))).unzip();
    if variants.is_empty() {
        return Ok(Vec::new());
    }
    let search = Search {
        aim: Aim::Catching,
        policies: vec![mutants[0].1.policy.clone()],
        variants,
        seeds: seeds.0,
        ..Search::default()
    };
    let cases = explore(&mut surveyor, &search).await?.cases;
    Ok(ids
        .into_iter()
        .zip(0..)
        .map(|(id, at)| (id, cases.iter().find(|it| it.catches.contains(&at)).cloned()))
        .collect())
}
