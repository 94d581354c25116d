//! `live-mv` and `release`, which change which estate a block is in and nothing else.

use anyhow::{Context, Result, bail, ensure};
use fencecheck_api::{Api, Object, PatchType, Request, Resource, Response};
use fencecheck_manifest::did_you_mean;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::estate::{Estate, Key};
use crate::sweep::estate_of;
use crate::terminal::say;
use crate::{APPLIED_HASH, LABEL, SCOPE, TRIES_ON_CONFLICT};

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
        let result: Result<()> = relabel(api, kind, live.clone(), Some(&estate.name), dry_run).await;
        result.with_context(|| format!("moved {moved} of {}, and stopped at {name}", objects.len()))?;
        say(format!("{name}: {} from estate {from} to {}", if dry_run { "would move" } else { "moved" }, estate.name));
    }
    if objects.is_empty() {
        say(format!("Nothing to write: the block is already in estate {}.", estate.name));
    }
    Ok(())
}

/// Objects that are gone or in no estate are passed over, so that a release which was cut short can be finished.
pub(crate) async fn release(api: &Api, estate: &Estate, typed: &str, dry_run: bool) -> Result<()> {
    let block = address(typed);
    let declared = estate.declared.iter().filter(|(_, (_, it))| it.block == block);
    let mut reads = declared.map(|(key, (kind, _))| kind.get(&key.namespace, &key.name)).collect_vec();
    let is_block = !reads.is_empty();
    if !is_block {
        let blocks = estate.declared.values().map(|(_, it)| it.block.as_str()).unique();
        let unknown = || format!("this root declares no block `{block}`{}", did_you_mean(block, blocks));
        let (kind, namespace, name) = estate.locate(typed).with_context(unknown)?;
        reads.push(kind.get(namespace.unwrap_or(&estate.default_namespace), name));
    }
    let mut objects = Vec::new();
    for read in &reads {
        let name = read.resource.describe(&read.namespace, &read.name);
        let Some(live) = api.find(read).await? else {
            ensure!(is_block, "{name} does not exist");
            continue;
        };
        match live.label(LABEL) {
            Some(other) if other != estate.name => bail!("{name} belongs to estate {other}, not {}", estate.name),
            Some(_) => objects.push((name, &read.resource, live)),
            None => {}
        }
    }
    let total = objects.len();
    for (released, (name, kind, live)) in objects.into_iter().enumerate() {
        relabel(api, kind, live, None, dry_run)
            .await
            .with_context(|| format!("released {released} of {total}, and stopped at {name}"))?;
        say(format!("{name}: {} from estate {}", if dry_run { "would be released" } else { "released" }, estate.name));
    }
    if total == 0 {
        say(format!("Nothing to write: none of it is in estate {}.", estate.name));
    }
    if is_block && !dry_run {
        say(format!("Now remove the file of block {block} from the root."));
    }
    Ok(())
}

async fn relabel(api: &Api, kind: &Resource, mut live: Value, to: Option<&str>, dry_run: bool) -> Result<()> {
    for _ in 0..TRIES_ON_CONFLICT {
        let mut patch =
            json!({"metadata": {"uid": live.uid(), "resourceVersion": live.version(), "labels": {LABEL: to}}});
        if to.is_none() {
            patch["metadata"]["annotations"] = json!({APPLIED_HASH: null, SCOPE: null});
        }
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
