//! Deleting a namespace or a CRD deletes what is under it. This refuses when that would be someone else's.

use anyhow::{Result, bail};
use fencecheck_api::{Api, Discovery, Object, Request, Resource};

use crate::LABEL;
use crate::plan::Key;
use crate::sweep::{estate_of, may_be_a_copy, sweep, unseen};

const MOST_NAMED: usize = 10;

/// Fails when deleting the object would take another estate's objects, or ones that are still declared, with it.
pub(crate) async fn ensure_holds_nothing_else(
    api: &Api,
    discovery: &Discovery,
    estate: &str,
    container: &Key,
    is_declared: impl Fn(&Key) -> bool,
) -> Result<()> {
    let is_namespace: bool = container.kind == Resource::namespaces().full_name();
    let contents = discovery.stored().into_iter().filter_map(|kind| match is_namespace {
        true => kind.namespaced.then(|| kind.list(&container.name)),
        false => (container.kind == Resource::crds().full_name() && kind.full_name() == container.name)
            .then(|| kind.list("")),
    });
    let lists: Vec<Request> = contents.map(|list| list.metadata().with_query("labelSelector", LABEL)).collect();
    if lists.is_empty() {
        return Ok(());
    }
    let mut victims: Vec<String> = Vec::new();
    let mut refused = sweep(api, lists, |list, object| {
        let name: String = list.resource.describe(object.namespace(), object.name());
        // Endpoints follow their Service, but a volume claim holds data whoever made it.
        let is_derived: bool = list.resource.plural == "endpoints" && may_be_a_copy(&list.resource, &object);
        match estate_of(&object).filter(|_| !is_derived) {
            Some(other) if other != estate => victims.push(format!("{name} (estate {other})")),
            Some(_) if is_declared(&Key::of(&list.resource, &object)) => {
                victims.push(format!("{name} (still declared)"))
            }
            _ => {}
        }
    })
    .await?;
    // A kind whose CRD has just gone has no objects left.
    refused.retain(|(_, answer)| answer.code != 404);
    let what: String =
        format!("{} {}", if is_namespace { "namespace" } else { "customresourcedefinition" }, container.name);
    if !victims.is_empty() {
        victims.sort();
        let more: String = if victims.len() > MOST_NAMED {
            format!(" and {} more", victims.len() - MOST_NAMED)
        } else {
            String::new()
        };
        victims.truncate(MOST_NAMED);
        bail!("will not delete {what}: that would also delete {}{more}", victims.join(", "));
    }
    let unseen: Vec<String> = unseen(&refused, if is_namespace { &discovery.unavailable } else { &[] });
    if !unseen.is_empty() {
        bail!(
            "will not delete {what}: it may hold another estate's objects, and these could not be listed: {}",
            unseen.join(", ")
        );
    }
    Ok(())
}
