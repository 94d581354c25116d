//! Deleting a namespace, a CRD or an owner deletes what is under it. This names it, and refuses what must not go.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, bail};
use fencecheck_api::{Api, Object, Request, Resource};
use itertools::Itertools;
use serde_json::Value;

use crate::estate::{Estate, Key};
use crate::plan::{Content, Step};
use crate::sweep::{estate_of, is_kept, may_be_a_copy, sweep, unseen};

const MOST_NAMED: usize = 10;

fn is_container(step: &Step<'_>) -> bool {
    step.kind.is(&Resource::namespaces()) || step.kind.is(&Resource::crds())
}

/// Fills in what goes with each deleted object and has no step of its own.
pub(crate) async fn name_contents(api: &Api, estate: &Estate, steps: &mut [Step<'_>], destroy: bool) -> Result<()> {
    let is_deleted = |step: &Step<'_>| step.action.deletes() && !step.live.is_terminating();
    let planned: HashMap<_, _> = steps
        .iter()
        .enumerate()
        .filter(|(_, it)| is_deleted(it))
        .map(|(at, it)| (it.live.uid().to_owned(), at))
        .collect();
    for step in steps.iter_mut().filter(|step| is_deleted(step) && is_container(step)) {
        let contents = inside(api, estate, step, destroy).await?.into_iter();
        step.contents = contents.filter(|(uid, _)| !planned.contains_key(uid)).map(|(_, content)| content).collect();
    }

    // A StatefulSet can own its claims, and an operator's object its Secrets.
    let places = steps
        .iter()
        .filter(|step| is_deleted(step) && !is_container(step))
        .map(|step| step.key.namespace.clone())
        .unique()
        .collect_vec();
    let kinds = ["persistentvolumeclaims", "secrets"].into_iter().filter_map(|name| estate.discovery.named(name));
    let lists = kinds.cartesian_product(&places).map(|(kind, namespace)| kind.list(namespace).metadata()).collect();
    let mut kept = None;
    sweep(api, lists, |list, object| {
        let owners = object.list("/metadata/ownerReferences").iter().map(|owner| planned.get(owner.text("/uid")));
        if let Some(at) = owners.collect::<Option<Vec<_>>>().and_then(|owners| owners.first().copied()) {
            steps[*at].contents.push(Content::of(&list.resource, &object));
            kept = kept.take().or(is_kept(&object).then(|| (*at, Content::of(&list.resource, &object))));
        }
    })
    .await?;
    if let Some((at, content)) = kept {
        bail!("will not delete {}: that would also delete {content} (kept by its annotation)", steps[at].describe());
    }
    for step in steps {
        step.contents.sort();
        step.contents.dedup();
    }
    Ok(())
}

/// Just before a delete: fails when a namespace or a CRD has gained something that the plan did not name.
pub(crate) async fn ensure_as_planned(
    api: &Api,
    estate: &Estate,
    step: &Step<'_>,
    planned: &HashSet<&str>,
    destroy: bool,
) -> Result<()> {
    if !is_container(step) || step.live.is_terminating() {
        return Ok(());
    }
    let named: HashSet<_> = step.contents.iter().map(Content::to_string).collect();
    let now = inside(api, estate, step, destroy)
        .await?
        .into_iter()
        .filter(|(uid, it)| !it.is_derived && !planned.contains(uid.as_str()));
    let new = now.map(|(_, content)| content.to_string()).filter(|name| !named.contains(name)).collect_vec();
    if !new.is_empty() {
        bail!("will not delete {}: since the plan it has gained {}", step.describe(), some_of(new));
    }
    Ok(())
}

fn some_of(names: Vec<String>) -> String {
    let more = if names.len() > MOST_NAMED { format!(" and {} more", names.len() - MOST_NAMED) } else { String::new() };
    names.into_iter().sorted().take(MOST_NAMED).join(", ") + &more
}

/// What every namespace has, and nobody made.
fn is_furniture(kind: &Resource, object: &Value) -> bool {
    matches!(
        (kind.full_name().as_str(), object.name()),
        ("events", _) | ("serviceaccounts", "default") | ("configmaps", "kube-root-ca.crt")
    )
}

async fn lists_of(api: &Api, estate: &Estate, container: &Step<'_>) -> Result<Vec<Request>> {
    if container.kind.is(&Resource::namespaces()) {
        return Ok(estate
            .discovery
            .stored()
            .into_iter()
            .filter(|kind| kind.namespaced)
            .map(|kind| kind.list(&container.key.name))
            .collect());
    }
    let crd = api.find(&container.kind.get("", &container.key.name)).await?.unwrap_or_default();
    match Resource::defined_by(&crd).first() {
        Some(kind) if crd.has_condition("Established") => Ok(vec![kind.list("")]),
        None if !crd.is_null() => {
            bail!(
                "will not delete {}: it serves no version, so its objects cannot be listed; serve one first",
                container.describe()
            )
        }
        _ => Ok(Vec::new()),
    }
}

/// Each object in a namespace or of a CRD, with its uid. Fails when one must not go, or when some cannot be listed.
async fn inside(api: &Api, estate: &Estate, container: &Step<'_>, destroy: bool) -> Result<Vec<(String, Content)>> {
    let is_namespace = container.kind.is(&Resource::namespaces());
    let lists = lists_of(api, estate, container).await?.into_iter().map(Request::metadata).collect();
    let (mut contents, mut victims) = (Vec::new(), Vec::new());
    let mut refused = sweep(api, lists, |list, object| {
        let (kind, content) = (&list.resource, Content::of(&list.resource, &object));
        // Endpoints follow their Service, but a volume claim holds data whoever made it.
        let own_estate = estate_of(&object).filter(|_| kind.plural != "endpoints" || !may_be_a_copy(kind, &object));
        match own_estate {
            Some(other) if other != estate.name => victims.push(format!("{content} (estate {other})")),
            _ if !destroy && estate.declared.contains_key(&Key::of(kind, &object)) => {
                victims.push(format!("{content} (still declared)"))
            }
            _ if is_kept(&object) => victims.push(format!("{content} (kept by its annotation)")),
            _ if kind.namespaced && !estate.covers(object.namespace()) => {
                victims.push(format!("{content} (outside `namespaces`)"))
            }
            _ if is_furniture(kind, &object) => {}
            _ => contents.push((object.uid().to_owned(), content)),
        }
    })
    .await?;
    // A kind whose CRD has just gone has no objects left.
    refused.retain(|(_, answer)| !is_namespace || answer.code != 404);
    if !victims.is_empty() {
        bail!("will not delete {}: that would also delete {}", container.describe(), some_of(victims));
    }
    let unseen = unseen(&refused, if is_namespace { &estate.discovery.unavailable } else { &[] });
    if !unseen.is_empty() {
        bail!(
            "will not delete {}: it may hold another estate's objects, and these could not be listed: {}",
            container.describe(),
            unseen.join(", ")
        );
    }
    Ok(contents)
}
