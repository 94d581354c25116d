//! Objects in files, folders and kustomizations, or on standard input.

use anyhow::{Result, bail};
use fencecheck_api::{Method, Object, PatchType, Request, Resource};
use fencecheck_case::json_patch_between;
use fencecheck_cluster::Tools;
use fencecheck_events::Place;
use fencecheck_identity::User;
use fencecheck_manifest::{Node, Problem, Source, read_objects};
use fencecheck_runner::objects_at;
use fencecheck_scenario::Folder;
use itertools::Itertools;
use serde_json::Value;

use crate::timeline::{Packed, Timeline, Write};
use fencecheck_engines::policy_words;

/// `namespace` is for the objects that name none. Those that admission could read come back as nodes too.
pub(crate) async fn read(
    paths: &[String],
    namespace: &str,
    user: Option<&User>,
    is_param: impl Fn(&Value) -> bool,
    tools: &Tools,
    notes: &mut Vec<String>,
) -> Result<(Timeline, Vec<Node>)> {
    let (mut timeline, mut read_by_admission) = (Timeline::default(), Vec::new());
    for path in paths.iter().unique() {
        let (nodes, name) = match path.as_str() {
            "-" => (read_objects(&Source::from_reader(std::io::stdin(), "(standard input)")?)?, "standard input"),
            path => (objects_at(&Folder::default(), path, tools).await?, path),
        };
        if nodes.is_empty() {
            bail!(Problem::new(format!("{name} holds no Kubernetes object")));
        }
        for node in nodes {
            let (mut object, place) = (node.json(), Place { excerpt: String::new(), ..(&node.at).into() });
            let mut flaw = None;
            // As kubectl does, with a manifest that was exported from a cluster.
            object.get_mut("metadata").and_then(Value::as_object_mut).map(|it| it.shift_remove("resourceVersion"));
            if let Some(policy) = policy_words(&object) {
                notes.push(format!("{}: {policy} is judged as an object, and is not run as a policy", node.at));
            }
            if object.name().is_empty() && object.text("/metadata/generateName").is_empty() {
                flaw = Some("it has no `metadata.name` that is text".into());
            } else if object["metadata"]["namespace"].is_null() || object["metadata"]["namespace"] == "" {
                object["metadata"]["namespace"] = namespace.into();
            }
            if flaw.is_none() && (is_param(&object) || Resource::crds().is_kind_of(&object)) {
                timeline.scenery.push(object.clone());
            }
            if is_param(&object) || Resource::namespaces().is_kind_of(&object) {
                read_by_admission.push(Node::from_json(&object, &node.at));
            }
            timeline.add_object(object, |object| {
                let mut write = Write { place: Some(place), flaw, ..Write::creating(object, user.cloned()) };
                write.request = write.request.with_query("fieldValidation", "Strict");
                write
            });
        }
    }
    Ok((timeline, read_by_admission))
}

/// Makes an update of each create whose object is among the `stored`, and adds a delete of each other stored one.
pub(crate) fn start_from(timeline: &mut Timeline, stored: Timeline) {
    timeline.scenery.extend(stored.scenery);
    let mut deletes = Vec::new();
    for old in stored.waves.into_iter().flatten() {
        let from_it = |write: &Write, method: Method| Write {
            request: Request { method, ..write.request.clone() },
            given: Vec::from_iter(old.body.clone()),
            flaw: write.flaw.clone().or(old.flaw.clone()),
            is_object: false,
            is_stored: false,
            ..write.clone()
        };
        let updates = timeline.waves.iter_mut().flatten().filter(|write| write.key() == old.key());
        if updates.map(|write| *write = as_a_patch_for_a_pod(from_it(write, Method::Replace))).count() == 0 {
            let mut delete = Write { body: None, ..from_it(&old, Method::Delete) };
            delete.request.query.clear();
            deletes.push(vec![delete]);
        }
    }
    timeline.waves.extend(deletes);
}

/// Admission adds to a Pod when it is created, and no update may take that away again.
fn as_a_patch_for_a_pod(mut update: Write) -> Write {
    let [old, new] =
        [update.given.first(), update.body.as_ref()].map(|object| object.map(Packed::value).unwrap_or_default());
    if Resource::pods().is_kind_of(&new) {
        (update.request.method, update.body) =
            (Method::Patch(PatchType::Json), Some(Packed::new(&json_patch_between(&old, &new))));
    }
    update
}
