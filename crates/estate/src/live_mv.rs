//! `live-mv`: after a block was renamed, or moved here from another estate's root.

use anyhow::{Context, Result, bail};
use fencecheck_api::{Api, Object, PatchType, Request, Resource, Response};
use fencecheck_manifest::did_you_mean;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::plan::{Estate, Key};
use crate::sweep::estate_of;
use crate::terminal::say;
use crate::{LABEL, TRIES_ON_CONFLICT};

/// An address, also when it was typed as a file name.
fn address(typed: &str) -> &str {
    let path: &str = typed.strip_prefix("./").unwrap_or(typed);
    [".yaml", ".yml", ".json"].iter().find_map(|extension| path.strip_suffix(extension)).unwrap_or(path)
}

/// The live objects of a block, each of which must be in one of `estates`.
async fn live_objects<'a>(
    api: &Api,
    estate: &'a Estate,
    block: &str,
    estates: &[&str],
) -> Result<Vec<(&'a Resource, Value)>> {
    let declared: Vec<(&Key, &Resource)> =
        estate.declared.iter().filter(|(_, (_, it))| it.block == block).map(|(key, (kind, _))| (key, kind)).collect();
    if declared.is_empty() {
        let blocks = estate.declared.values().map(|(_, it)| it.block.as_str()).unique();
        bail!("this root declares no block `{block}`{}", did_you_mean(block, blocks));
    }
    let mut objects: Vec<(&Resource, Value)> = Vec::new();
    for (key, kind) in declared {
        let name: String = kind.describe(&key.namespace, &key.name);
        let live: Value =
            api.find(&kind.get(&key.namespace, &key.name)).await?.with_context(|| format!("{name} does not exist"))?;
        match estate_of(&live) {
            Some(own) if estates.contains(&own) => objects.push((kind, live)),
            Some(other) => {
                bail!("{name} belongs to estate {other}, not {}; -from-estate={other} moves it here", estates[0])
            }
            None => bail!("{name} belongs to no estate"),
        }
    }
    Ok(objects)
}

pub(crate) async fn rename(api: &Api, estate: &Estate, old: &str, new: &str) -> Result<()> {
    let (old, new) = (address(old), address(new));
    let objects: usize = live_objects(api, estate, new, &[&estate.name]).await?.len();
    say(format!(
        "Nothing to write: the cluster never knew the address {old}, and the {objects} object(s) of {new} are live in estate {}.",
        estate.name
    ));
    Ok(())
}

pub(crate) async fn move_in(api: &Api, estate: &Estate, from: &str, block: &str, dry_run: bool) -> Result<()> {
    if from == estate.name {
        bail!("-from-estate names this root's own estate; run the command in the root that now declares the block");
    }
    // Objects that are already here are passed over, so that a move which was cut short can be finished.
    let mut objects: Vec<(&Resource, Value)> = live_objects(api, estate, address(block), &[from, &estate.name]).await?;
    objects.retain(|(_, live)| live.label(LABEL) == Some(from));
    for (moved, (kind, live)) in objects.iter().enumerate() {
        let name: String = kind.describe(live.namespace(), live.name());
        let result: Result<()> = relabel(api, kind, live.clone(), &estate.name, dry_run).await;
        result.with_context(|| format!("moved {moved} of {}, and stopped at {name}", objects.len()))?;
        say(format!("{name}: {} from estate {from} to {}", if dry_run { "would move" } else { "moved" }, estate.name));
    }
    if objects.is_empty() {
        say(format!("Nothing to write: the block is already in estate {}.", estate.name));
    }
    Ok(())
}

async fn relabel(api: &Api, kind: &Resource, mut live: Value, to: &str, dry_run: bool) -> Result<()> {
    for _ in 0..TRIES_ON_CONFLICT {
        let patch: Value =
            json!({"metadata": {"uid": live.uid(), "resourceVersion": live.version(), "labels": {LABEL: to}}});
        let request: Request = kind
            .patch(live.namespace(), live.name(), PatchType::Merge, patch)
            .with_query("fieldManager", "estate-live-mv");
        let response: Response = api.send_patiently(&Request { dry_run, ..request }).await?;
        if response.code != 409 {
            return response.into_body().map(drop);
        }
        let now: Value = api.fetch(&kind.get(live.namespace(), live.name())).await?;
        if now.uid() != live.uid() || estate_of(&now) != estate_of(&live) {
            bail!("it has been replaced or has changed estate in the meantime");
        }
        live = now;
    }
    bail!("it keeps changing")
}
