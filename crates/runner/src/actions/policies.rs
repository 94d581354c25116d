//! Reads the policies that a command is given, each in its native form.

use std::path::Path;

use anyhow::{Result, bail};
use fencecheck_api::Object;
use fencecheck_case::Translation;
use fencecheck_cluster::Tools;
use fencecheck_engines::{Options, Store, engine_of};
use fencecheck_manifest::{Allowance, Node, Problem, Source, read_objects};
use fencecheck_scenario::{Folder, Found};
use itertools::Itertools;
use serde_json::Value;

use super::manifests::built;

/// Policies, with what comes with them.
#[derive(Default)]
pub struct PolicySet {
    /// What a server is to be sent.
    pub manifests: Vec<Node>,
    /// The engines' objects that some of those stand for.
    pub engines: Store,
    /// What was not read.
    pub left_out: Vec<String>,
    /// The files of the engines' objects, when those are not what the path's kustomization builds.
    pub samples: Vec<String>,
}

pub(super) fn left_out_note(files: &[String]) -> Option<String> {
    let what = "left out as tests, nested kustomizations or no manifests";
    files.first().map(|first| format!("{} file(s) were {what}, such as {first}", files.len()))
}

fn has_group(nodes: &[Node], group: &str) -> bool {
    nodes.iter().any(|node| node.json().group() == group)
}

impl PolicySet {
    /// Reads a file, a folder, a glob or a kustomization.
    ///
    /// The kustomizations of Gatekeeper's library build only its templates. Their folders have sample constraints.
    pub async fn read(folder: &Folder, path: &Path, options: Options, tools: &Tools) -> Result<Self> {
        let (path, mut samples) = (path.to_string_lossy(), Vec::new());
        let found = folder.read_policies(&path, &mut Allowance::default())?;
        let roots = found
            .iter()
            .filter_map(|it| if let Found::Kustomization(root) = it { Some(root.clone()) } else { None })
            .collect_vec();
        let (mut nodes, mut left_out) = built(folder, found, tools).await?;
        if has_group(&nodes, "templates.gatekeeper.sh") && !has_group(&nodes, "constraints.gatekeeper.sh") {
            let unbuilt = roots
                .iter()
                .map(|root| folder.read_unbuilt(root, &mut Allowance::default()))
                .flatten_ok()
                .try_collect()?;
            let (mut all, others) = built(folder, unbuilt, tools).await?;
            if has_group(&all, "constraints.gatekeeper.sh") {
                all.retain(|node| {
                    engine_of(node.json().group()).is_some() && !fencecheck_engines::is_a_test_suite(&node.json())
                });
                samples = all.iter().map(|node| node.at.source.name.clone()).unique().collect();
                (nodes, left_out) = (all, others);
            }
        }
        let (manifests, engines) = Store::translate(nodes, options)?;
        if options.prefers_rego && engines.in_cel()?.is_none() {
            bail!(Problem::new(format!(
                "no constraint in {path} has a template with both Rego and CEL, so leave `rego:` out"
            )));
        }
        Ok(Self { manifests, engines, left_out, samples })
    }

    /// Has each translated policy deny. True when one did not.
    pub fn enforce_translations(&mut self) -> Result<bool> {
        let before = self.engines.manifests().iter().map(Node::json).collect_vec();
        self.engines.enforce()?;
        self.manifests.retain(|node| !before.contains(&node.json()));
        self.manifests.extend_from_slice(self.engines.manifests());
        Ok(self.engines.manifests().iter().map(Node::json).ne(before))
    }

    /// The manifests with each template's CEL in place of its Rego. `None` when no template has that other form.
    pub fn in_cel(&self) -> Result<Option<Vec<Node>>> {
        let natives = self.manifests.iter().filter(|node| Translation::of(&node.json()).is_none()).cloned();
        Ok(self.engines.in_cel()?.map(|translated| natives.chain(translated).collect()))
    }

    /// The objects of the tests that were left out of a policy's folder.
    pub fn tested_beside(&self, policy: &Node) -> Vec<Value> {
        let folder = Path::new(&policy.at.source.name).parent();
        let files =
            self.left_out.iter().filter(|file| folder.is_some_and(|folder| Path::new(file).starts_with(folder)));
        let nodes = files.filter_map(|file| read_objects(&Source::read(file.as_ref(), file).ok()?).ok()).flatten();
        nodes
            .map(|node| node.json())
            .filter(|object| object["metadata"].is_object() && engine_of(object.group()).is_none())
            .collect()
    }

    /// What each report of their verdicts must say.
    pub fn notes(&self) -> Vec<String> {
        let sampled = "the kustomization has templates and no constraint, so the files of its folder were read, with their sample constraints";
        let more = (!self.samples.is_empty()).then(|| sampled.into()).into_iter().chain(left_out_note(&self.left_out));
        self.engines.notes().into_iter().chain(more).collect()
    }
}
