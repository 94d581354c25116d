//! Reads the objects that an action names: from files, a kustomization, the scenario itself or a command's output.

use std::collections::HashMap;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, bail};
use fencecheck_api::{Object, Resource};
use fencecheck_cluster::{Program, RunFolder, Tools, run_to_end};
use fencecheck_engines::{Store, engine_of};
use fencecheck_manifest::{Allowance, Node, Problem, Source, read_objects};
use fencecheck_scenario::{Folder, Found, Manifests, Origin, Scenario};
use itertools::Itertools;
use serde_json::Value;

use super::policies::{PolicySet, left_out_note};
use crate::repeat::shell_words;
use crate::scratch::Scratch;

const KUSTOMIZE: Duration = Duration::from_secs(120);

/// The objects in a file, a folder or a glob. A kustomization is built as `kubectl apply -k` builds it.
pub async fn objects_at(folder: &Folder, path: &str, tools: &Tools) -> Result<Vec<Node>> {
    Ok(built(folder, folder.read(path, &mut Allowance::default())?, tools).await?.0)
}

/// The objects, and the files that were left out.
pub(super) async fn built(folder: &Folder, all: Vec<Found>, tools: &Tools) -> Result<(Vec<Node>, Vec<String>)> {
    let (mut objects, mut left_out) = (Vec::new(), Vec::new());
    for found in all {
        objects.extend(match found {
            Found::Objects(read) => read,
            Found::LeftOut(file) => {
                left_out.push(file);
                continue;
            }
            Found::Kustomization(root) => {
                let mut command = Command::new(tools.get(Program::Kubectl).await?);
                command.args(["kustomize", "."]).current_dir(&root).env("KUBECONFIG", "/dev/null").env("KUBERC", "off");
                let (finished, name) = (run_to_end(command, "", KUSTOMIZE).await?, folder.name_of(&root));
                if finished.timed_out {
                    bail!("waited {KUSTOMIZE:?} for kustomize to build {name}");
                } else if finished.code != Some(0) {
                    bail!(Problem::new(format!(
                        "cannot build the kustomization in {name}:\n{}",
                        finished.stderr.trim_end()
                    )));
                }
                let built = read_objects(&Source::new(format!("(kustomization {name})"), finished.stdout))?;
                where_they_are_written(built, folder, &root)
            }
        });
    }
    Ok((objects, left_out))
}

/// An engine's object that a kustomization has left as it was keeps its own file and lines.
fn where_they_are_written(built: Vec<Node>, folder: &Folder, root: &Path) -> Vec<Node> {
    if built.iter().all(|node| engine_of(node.json().group()).is_none()) {
        return built;
    }
    let found = folder.read_unbuilt(root, &mut Allowance::default()).unwrap_or_default().into_iter();
    let written = found.flat_map(|it| if let Found::Objects(nodes) = it { nodes } else { Vec::new() });
    let mut written: HashMap<Value, Node> = written.map(|node| (node.json(), node)).collect();
    built.into_iter().map(|node| written.remove(&node.json()).unwrap_or(node)).collect()
}

/// `files` holds what paths have been read as, while nothing can have changed them.
pub(super) async fn read(
    scratch: &Scratch,
    manifests: &Manifests,
    files: &mut HashMap<(String, bool), Vec<Node>>,
    notes: &mut Vec<String>,
) -> Result<Vec<Node>> {
    let mut objects = Vec::new();
    for origin in &manifests.origins {
        match origin {
            Origin::Inline(inline) => objects.extend_from_slice(inline),
            Origin::Path(path) => {
                let key = (path.clone(), manifests.reads_policies());
                if !files.contains_key(&key) {
                    let found = manifests.found_at(&scratch.folder, path, &mut Allowance::default())?;
                    let (read, left_out) = built(&scratch.folder, found, &scratch.tools).await?;
                    notes.extend(left_out_note(&left_out));
                    files.insert(key.clone(), read);
                }
                objects.extend_from_slice(&files[&key]);
            }
            Origin::Command(arguments) => {
                // It gets no credential, so it can only render.
                let finished = scratch.run(arguments, Path::new("/dev/null"), &manifests.launch).await?;
                let command = shell_words(arguments);
                if finished.code != Some(0) {
                    bail!(Problem::new(format!("`{command}` failed:\n{}", finished.stderr.trim_end())));
                }
                objects.extend(read_objects(&Source::new(format!("(output of {command})"), finished.stdout))?);
                files.clear();
            }
        }
    }
    Ok(manifests.substituted(objects)?)
}

/// Keeps the written order, except that a namespace or a CRD exists for as long as what needs it.
///
/// kubectl sends a file faster than an enforcer in it takes force. Sending enforcers last gives that result always.
pub(super) fn in_order_of_need<T>(objects: Vec<(Value, T)>, installs: bool) -> Vec<(Value, T)> {
    let (crds, namespaces, enforcers) = (Resource::crds(), Resource::namespaces(), Resource::policies().group);
    let rank = |at: usize| {
        let object = &objects[at].0;
        let mut out_of_turn =
            objects[if installs { 0..at } else { at + 1..objects.len() }].iter().map(|(other, _)| other);
        let is_needed = if crds.is_kind_of(object) {
            out_of_turn.any(|other| {
                other.group() == object.text("/spec/group") && other.kind() == object.text("/spec/names/kind")
            })
        } else {
            namespaces.is_kind_of(object) && out_of_turn.any(|other| other.namespace() == object.name())
        };
        match () {
            () if is_needed && installs => 0,
            () if is_needed || object.group() == enforcers => 2,
            () => 1,
        }
    };
    let ranks = (0..objects.len()).map(rank).collect_vec();
    objects.into_iter().zip(ranks).sorted_by_key(|(_, rank)| *rank).map(|(object, _)| object).collect()
}

/// The enforcers and CRDs that a scenario installs, those from commands and kustomizations included. Needs no cluster.
pub async fn declared_objects(scenario: &Scenario, tools: &Tools) -> Result<PolicySet> {
    let (mut objects, mut engines) = (scenario.definitions.clone(), scenario.engines.clone());
    let is_built = |origin: &Origin| match origin {
        Origin::Path(path) => scenario
            .folder
            .read(path, &mut Allowance::default())
            .iter()
            .flatten()
            .any(|found| matches!(found, Found::Kustomization(_))),
        origin => matches!(origin, Origin::Command(_)),
    };
    let actions = scenario.main_actions().filter(|action| scenario.has_unread_manifests && !action.dry_run);
    for manifests in actions.filter_map(|action| action.operation.manifests()) {
        if manifests.installs() && manifests.origins.iter().any(is_built) {
            let folder = RunFolder::new()?;
            let scratch = Scratch::new(folder.path().join("render"), scenario, tools).await?;
            let nodes = manifests.overridden(read(&scratch, manifests, &mut HashMap::new(), &mut Vec::new()).await?)?;
            let served = Store::kinds_served(&[], &objects.iter().chain(&nodes).map(Node::json).collect_vec());
            objects.extend(engines.apply(nodes, manifests.options(), &|it| Store::is_served(it, &served))?.stored);
        }
    }
    Ok(PolicySet { manifests: objects, engines, ..PolicySet::default() })
}
