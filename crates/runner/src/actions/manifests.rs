//! Reads the objects that an action names, from files, the scenario itself or a command's output.

use std::path::Path;

use anyhow::{Result, bail};
use fencecheck_cluster::{Finished, RunFolder, Tools};
use fencecheck_manifest::{Node, Problem, Source, read_objects};
use fencecheck_scenario::{ActionSpec, Origin, Scenario, Verb, origins, substituted};

use super::program::finish;
use crate::repeat::shell_words;
use crate::scratch::Scratch;

pub(super) async fn read(scratch: &Scratch, node: &Node, spec: &ActionSpec) -> Result<Vec<Node>> {
    let mut objects: Vec<Node> = Vec::new();
    for origin in origins(node)? {
        objects.extend(match origin {
            Origin::Inline(inline) => inline,
            Origin::Path(path) => scratch.folder.read(&path)?,
            Origin::Command(arguments) => {
                // It gets no credential, so it can only render.
                let finished: Finished = finish(scratch, &arguments, Path::new("/dev/null"), spec).await?;
                let command: String = shell_words(&arguments);
                if finished.code != Some(0) {
                    bail!(Problem::new(format!("`{command}` failed:\n{}", finished.stderr.trim_end())));
                }
                read_objects(&Source::new(format!("(output of {command})"), finished.stdout))?
            }
        });
    }
    Ok(substituted(objects, spec)?)
}

/// The policies, bindings and CRDs that a scenario installs, those from commands included. Needs no cluster.
pub async fn declared_objects(scenario: &Scenario, tools: &Tools) -> Result<Vec<Node>> {
    let mut objects: Vec<Node> = scenario.definitions.clone();
    for action in scenario.main_actions().filter(|action| action.starts_a_program() && !action.spec.dry_run) {
        if let Verb::Apply(node) | Verb::Create(node) | Verb::Replace(node) = action.spec.verb() {
            let folder: RunFolder = RunFolder::new()?;
            let scratch: Scratch = Scratch::new(folder.path().join("render"), scenario, tools).await?;
            objects.extend(read(&scratch, node, &action.spec).await?);
        }
    }
    Ok(objects)
}
