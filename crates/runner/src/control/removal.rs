//! Takes enforcers off a server, and puts them back.

use anyhow::{Result, bail};
use fencecheck_api::{Object, Resource};
use fencecheck_case::{Caveat, Enforcer, Layer, Translation};
use fencecheck_events::Observation;
use fencecheck_manifest::Position;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::session::Session;

/// The objects that held the removed enforcers, as they were, in the order of removal.
#[derive(Default)]
pub(super) struct Removed(Vec<(Resource, Value)>);

/// Bindings stay, since they do nothing alone. An enforcer that is not installed is passed over.
pub(super) async fn remove(session: &mut Session<'_>, enforcers: &[Enforcer], at: &Position) -> Result<Removed> {
    let mut removed = Vec::new();
    for enforcer in enforcers {
        let installed = session.list_installed().await?;
        let holders = installed
            .holders()
            .filter(|(mechanism, it)| mechanism.enforcers_in(it).contains(enforcer) || is_a_part_of(it, enforcer));
        for (mechanism, object) in holders.map(|(mechanism, object)| (mechanism, object.clone())).collect_vec() {
            if session.plane.was_there_before(&object) {
                bail!(at.problem(format!(
                    "will not remove {enforcer}: the run did not create it, and this is an existing cluster"
                )));
            }
            let kind = session.plane.kinds.of_mechanism(mechanism).remove(0);
            put(session, &kind, object.name(), mechanism.without(&object, enforcer)).await?;
            removed.push((kind, object));
        }
    }
    Ok(Removed(removed))
}

/// One policy of another engine can be several here: its stand-ins, and its rules that only audit.
fn is_a_part_of(object: &Value, enforcer: &Enforcer) -> bool {
    Translation::of(object).is_some_and(|translation| translation.policy == enforcer.name())
}

pub(super) async fn restore(session: &mut Session<'_>, Removed(removed): Removed) -> Result<()> {
    for (kind, object) in removed.into_iter().rev() {
        put(session, &kind, object.name(), Some(object.clone())).await?;
    }
    Ok(())
}

async fn put(session: &mut Session<'_>, kind: &Resource, name: &str, object: Option<Value>) -> Result<()> {
    let deleted = session.write_as_admin(&kind.delete("", name)).await?;
    if deleted.code != 404 {
        deleted.into_body()?;
    }
    if let Some(mut object) = object {
        let metadata = &object["metadata"];
        object["metadata"] =
            json!({"name": name, "labels": metadata["labels"], "annotations": metadata["annotations"]});
        session.write_as_admin(&kind.create(object)).await?.into_body()?;
    }
    Ok(())
}

/// The policies worth asking whether they refuse each other's writes. One that stays shows in the control's answer.
pub(super) fn rivals_among(removed: &[Enforcer]) -> Vec<String> {
    removed.iter().filter(|_| removed.len() > 1).filter_map(Enforcer::policy).map(String::from).collect()
}

/// The layers that stopped each of an action's writes while the enforcers were in.
pub(super) fn refusers(claims: &[Observation]) -> Vec<Vec<Layer>> {
    claims.iter().map(|claim| claim.outcome.layer().into_iter().chain(&claim.rivals).cloned().collect()).collect()
}

/// Says on each control what else stops its write, so that nobody takes `refuser` for the only reason.
pub(super) fn name_rivals(controls: &mut [Observation], refuser: Option<Enforcer>, refusers: &[Vec<Layer>]) {
    for (at, control) in controls.iter_mut().enumerate().filter(|(_, it)| it.is_control) {
        let layers = refusers.get(at).into_iter().flatten().chain(control.outcome.layer());
        let others = layers.filter(|layer| layer.enforcer().is_some_and(|it| Some(it) != refuser.as_ref())).unique();
        control.caveats.extend(others.map(|layer| Caveat::AlsoStopped(layer.clone()).to_string()));
    }
}
