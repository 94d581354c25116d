//! Objects in files, folders and kustomizations, or on standard input.

use anyhow::{Result, bail};
use fencecheck_api::{Object, Resource};
use fencecheck_cluster::Tools;
use fencecheck_events::Place;
use fencecheck_identity::User;
use fencecheck_manifest::{Problem, Source, read_objects};
use fencecheck_runner::objects_at;
use fencecheck_scenario::Folder;
use itertools::Itertools;
use serde_json::Value;

use crate::timeline::{Timeline, Write, portable};

/// `namespace` is for the objects that name none.
pub(crate) async fn read(
    paths: &[String],
    namespace: &str,
    user: Option<&User>,
    is_param: impl Fn(&Value) -> bool,
    tools: &Tools,
) -> Result<Timeline> {
    let mut timeline = Timeline::default();
    for path in paths.iter().unique() {
        let (nodes, name) = match path.as_str() {
            "-" => (read_objects(&Source::from_reader(std::io::stdin(), "(standard input)")?)?, "standard input"),
            path => (objects_at(&Folder::default(), path, tools).await?, path),
        };
        if nodes.is_empty() {
            bail!(Problem::new(format!("{name} holds no Kubernetes object")));
        }
        for node in nodes {
            let (mut object, place) = (portable(&node.json()), Place { excerpt: String::new(), ..(&node.at).into() });
            let mut flaw = None;
            if object.name().is_empty() && object.text("/metadata/generateName").is_empty() {
                flaw = Some("it has no `metadata.name` that is text".into());
            } else if object["metadata"]["namespace"].is_null() || object["metadata"]["namespace"] == "" {
                object["metadata"]["namespace"] = namespace.into();
            }
            if flaw.is_none() && (is_param(&object) || Resource::crds().is_kind_of(&object)) {
                timeline.scenery.push(object.clone());
            }
            timeline.add_object(object, |object| {
                let mut write = Write { place: Some(place), flaw, ..Write::creating(object, user.cloned()) };
                write.request = write.request.with_query("fieldValidation", "Strict");
                write
            });
        }
    }
    Ok(timeline)
}
