//! `convert`: an engine's policies as files of Kubernetes' own kinds.

use std::path::Path;

use fencecheck_api::Object;
use fencecheck_case::{Judge, Translation};
use fencecheck_engines::Loss;
use fencecheck_events::{ClusterInfo, ConvertReport, Place, Survey, Surveyed};
use fencecheck_manifest::{Node, Position, Problem, to_yaml};
use fencecheck_policy::NOT_THE_AUTHORS;
use fencecheck_runner::PolicySet;
use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::Value;

use crate::draft::comments;

/// What stands for one policy or constraint.
type Parts<'a> = Vec<(&'a Node, Translation)>;

fn why_not(translation: &Translation) -> Option<String> {
    match &translation.judge {
        Judge::Server => None,
        Judge::Opa(rego) => {
            Some(format!("{}: its template has only Rego, which the API server cannot run", rego.place))
        }
        Judge::Nobody(gap) => Some(gap.to_string()),
    }
}

fn without_our_annotations(node: &Node) -> Value {
    let mut object = node.json();
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata["annotations"].as_object_mut().into_iter().for_each(|annotations| {
            annotations.retain(|key, _| ![Translation::KEY, NOT_THE_AUTHORS].contains(&key.as_str()))
        });
        metadata.retain(|_, value| value.as_object().is_none_or(|entries| !entries.is_empty()));
    }
    object
}

/// `None` when no part of it could be translated.
fn text_of(parts: &Parts<'_>, losses: &[Loss]) -> Option<String> {
    let (natives, others): (Vec<_>, Vec<_>) = parts.iter().partition(|(_, it)| it.judge == Judge::Server);
    let (first, Translation { kind, name, .. }) = natives.first()?;
    let origin = format!("Converted from {kind} {name}, in {}.", first.at.source.name);
    let missing = others.iter().filter_map(|(_, it)| why_not(it)).unique();
    let lost = losses.iter().filter(|loss| loss.at == first.at).map(|loss| loss.words.clone());
    let missing = missing.chain(lost).map(|why| format!("TODO: {why}."));
    let documents = natives.iter().map(|(node, _)| to_yaml(&without_our_annotations(node))).join("---\n");
    Some(comments([origin].into_iter().chain(missing)) + &documents)
}

fn place_of(at: &Position) -> Place {
    Place { excerpt: String::new(), ..at.into() }
}

fn reports_of(parts: &Parts<'_>, written: Option<String>) -> Vec<ConvertReport> {
    let (node, translation) = &parts[0];
    let report = |(written, detail): (Option<String>, String)| ConvertReport {
        policy: translation.name.clone(),
        kind: translation.kind.clone(),
        place: place_of(&node.at),
        written,
        detail,
    };
    let missing = parts.iter().filter_map(|(_, it)| why_not(it)).unique().map(|why| (None, why));
    written.map(|file| (Some(file), String::new())).into_iter().chain(missing).map(report).collect()
}

/// Writes a file for each policy into `output`. `name` is what the user called the policies.
pub fn convert(name: &str, set: &PolicySet, output: &Path) -> Result<Survey, Problem> {
    let mut policies: IndexMap<String, Parts<'_>> = IndexMap::new();
    for (node, translation) in
        set.engines.manifests().iter().filter_map(|node| Some((node, Translation::of(&node.json())?)))
    {
        policies.entry(translation.policy.clone()).or_default().push((node, translation));
    }
    if policies.is_empty() && set.engines.losses().is_empty() {
        let cause = format!("{name} holds no policy or constraint of Kyverno or Gatekeeper");
        return Err(Problem::new([cause].into_iter().chain(set.notes()).join("\n")));
    }
    let mut files = Vec::new();
    for (policy, parts) in &policies {
        if !policy.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c)) {
            return Err(parts[0].0.at.problem(format!("`{policy}` is no valid name for a policy")));
        }
        files.push(text_of(parts, set.engines.losses()).map(|text| (output.join(format!("{policy}.yaml")), text)));
    }
    if let Some((taken, _)) = files.iter().flatten().find(|(path, _)| path.symlink_metadata().is_ok()) {
        let cause = "is there already, and nothing was written; -o chooses another folder";
        return Err(Problem::new(format!("{} {cause}", taken.display())));
    }
    for (path, text) in files.iter().flatten() {
        let written = std::fs::create_dir_all(output).and_then(|()| fencecheck_output::write_whole(path, text));
        written.map_err(|error| Problem::new(format!("cannot write {}: {error}", path.display())))?;
    }
    let paths = files.iter().map(|file| file.as_ref().map(|(path, _)| path.display().to_string()));
    let converted = policies.values().zip(paths).flat_map(|(parts, path)| reports_of(parts, path));
    let lost = |Loss { kind, name, at, words }: Loss| ConvertReport {
        policy: name,
        kind,
        place: place_of(&at),
        written: None,
        detail: words,
    };
    Ok(survey_of(set, converted.chain(set.engines.losses().iter().cloned().map(lost)).collect()))
}

fn survey_of(set: &PolicySet, converted: Vec<ConvertReport>) -> Survey {
    let notes = set.notes().into_iter().filter(|note| converted.iter().all(|it| it.detail != *note)).collect_vec();
    let missing = converted.iter().filter(|it| it.written.is_none()).count();
    let mut survey = Survey::new(ClusterInfo::default(), Surveyed::Convert { converted });
    survey.remarks.notes = notes;
    let others = set.manifests.iter().map(Node::json).filter(|object| Translation::of(object).is_none());
    let others = others.map(|object| format!("{} {}", object.kind(), object.name())).collect_vec();
    survey.remarks.notes.extend(
        others.first().map(|first| format!("{} other object(s) were not copied, such as {first}", others.len())),
    );
    survey.remarks.unjudged.extend(
        (missing > 0).then(|| format!("{missing} part(s) could not be converted, so keep their engine running")),
    );
    survey
}
