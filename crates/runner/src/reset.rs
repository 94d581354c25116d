//! Returns a cluster of ours to the state that it started in, so that the next scenario meets what it would alone.
//!
//! The audit log tells which kinds were written where. Whatever cannot be undone, such as a change to a built-in role,
//! retires the cluster instead.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fencecheck_api::{Object, PatchType, Poll, Request, Resource};
use futures::future::try_join_all;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::helper::is_helper;
use crate::plane::{Need, Plane, Trace};

const DEADLINE: Duration = Duration::from_secs(10);

/// A kind's full name and a namespace.
type Scope = (String, String);

pub(crate) struct Baseline {
    /// The names in each scope.
    objects: HashSet<(Scope, String)>,
}

async fn take_writes(plane: &mut Plane) -> Result<BTreeSet<Trace>> {
    plane.read_log(drop).await?;
    Ok(plane.trail.as_mut().map(|trail| std::mem::take(&mut trail.writes)).unwrap_or_default())
}

impl Baseline {
    pub(crate) async fn take(plane: &mut Plane) -> Result<Self> {
        plane.await_controllers().await?;
        take_writes(plane).await?;
        let kinds = plane.kinds.served.stored();
        let lists = kinds.iter().map(|kind| kind.list("").metadata()).collect_vec();
        let lists = try_join_all(lists.iter().map(|list| plane.admin().list(list))).await?;
        let objects = kinds.iter().zip(&lists).flat_map(|(kind, list)| {
            list.iter().map(|object| ((kind.full_name(), object.namespace().to_owned()), object.name().to_owned()))
        });
        Ok(Self { objects: objects.collect() })
    }

    /// Fails when the cluster cannot be returned to it.
    pub(crate) async fn restore(&self, plane: &mut Plane) -> Result<()> {
        let mut scopes = BTreeSet::new();
        let poll = Poll::new("the last scenario's objects to go", DEADLINE);
        plane.echoes.ensure_all_remain(plane.admin()).await?;
        plane.settle(Need::Kinds, true).await?;
        for round in 0.. {
            self.add_scopes(take_writes(plane).await?, &mut scopes)?;
            let strays = self.strays(plane, &mut scopes).await?;
            if strays.is_empty() && round > 0 {
                break;
            }
            let has_contents = strays.iter().any(|(kind, _)| kind.namespaced);
            for (kind, object) in &strays {
                if kind.is(&Resource::namespaces()) {
                    remove_namespace(plane, object.name(), has_contents).await?;
                } else {
                    remove(plane, kind, object).await?;
                }
            }
            if round > 2 {
                poll.again().await.with_context(|| {
                    strays.iter().map(|(kind, it)| kind.describe(it.namespace(), it.name())).join(", ")
                })?;
            }
        }
        plane.note_reset();
        plane.settle(Need::Setup, true).await
    }

    fn has(&self, scope: &Scope, name: &str) -> bool {
        self.objects.contains(&(scope.clone(), name.into()))
    }

    /// Adds the scopes that have been written to. Fails when a scenario has changed what was there at the start.
    fn add_scopes(&self, writes: BTreeSet<Trace>, scopes: &mut BTreeSet<Scope>) -> Result<()> {
        for Trace { kind, namespace, name, is_by_control_plane } in writes {
            let is_system_namespace =
                namespace != "default" && self.has(&("namespaces".into(), String::new()), &namespace);
            if is_by_control_plane && (namespace.is_empty() || is_system_namespace) {
                continue;
            }
            let scope = (kind, namespace);
            ensure!(
                is_by_control_plane || !self.has(&scope, &name),
                "a scenario changed the built-in {} {name}",
                scope.0
            );
            scopes.insert(scope);
        }
        Ok(())
    }

    /// What is in the scopes and not in the baseline, in the order to remove it. Clean scopes are forgotten.
    async fn strays(&self, plane: &Plane, scopes: &mut BTreeSet<Scope>) -> Result<Vec<(Resource, Value)>> {
        let mut strays: Vec<(Resource, Value)> = Vec::new();
        for scope in std::mem::take(scopes) {
            let Some(kind) = plane.kinds.served.resources.iter().find(|kind| kind.full_name() == scope.0) else {
                continue;
            };
            // The log repeats a namespace that the body of a cluster-scoped object names.
            let scope: Scope = if kind.namespaced { scope } else { (scope.0, String::new()) };
            let listed = plane.admin().find(&kind.list(&scope.1).metadata()).await?;
            // The log does not name what the delete of a collection took.
            let kept =
                listed.iter().flat_map(|list| list.list("/items")).filter(|it| self.has(&scope, it.name())).count();
            ensure!(
                kept == self.objects.iter().filter(|(it, _)| *it == scope).count(),
                "a scenario deleted built-in {}",
                scope.0
            );
            let is_stray = |it: &&Value| !(self.has(&scope, it.name()) || is_helper(it) && plane.relies_on(it.name()));
            let found: Vec<&Value> = listed.iter().flat_map(|list| list.list("/items")).filter(is_stray).collect();
            strays.extend(found.iter().map(|object| (kind.clone(), (*object).clone())));
            scopes.extend((!found.is_empty()).then_some(scope));
        }
        // Admission goes first so that it cannot object, then namespaces so that controllers cannot refill them.
        strays.sort_by_key(|(kind, _)| match kind.plural.as_str() {
            _ if kind.group == Resource::policies().group => 0,
            "namespaces" => 1,
            "customresourcedefinitions" => 3,
            _ => 2,
        });
        Ok(strays)
    }
}

async fn remove(plane: &mut Plane, kind: &Resource, object: &Value) -> Result<()> {
    let (namespace, name) = (object.namespace(), object.name());
    let admin = plane.admin().clone();
    let mut requests: Vec<Request> = Vec::new();
    if !object.is_terminating() {
        requests.push(kind.delete(namespace, name).with_option("gracePeriodSeconds", json!(0)));
    }
    // The server's own finalizer on a CRD is what removes the stored objects.
    if !object.list("/metadata/finalizers").is_empty() && !kind.is(&Resource::crds()) {
        requests.push(kind.patch(namespace, name, PatchType::Merge, json!({"metadata": {"finalizers": null}})));
    }
    for request in &requests {
        plane.send(&admin, request).await?;
    }
    Ok(())
}

/// The namespace controller takes five seconds, and sweeps by name, so it could empty the next scenario's namespace.
/// It leaves one alone whose finalizer went before the delete. One that a scenario deleted is its own to finish.
async fn remove_namespace(plane: &mut Plane, name: &str, has_contents: bool) -> Result<()> {
    let (kind, admin) = (Resource::namespaces(), plane.admin().clone());
    let Some(mut live) = admin.find(&kind.get("", name)).await? else { return Ok(()) };
    let is_terminating = live.is_terminating();
    if is_terminating && (has_contents || live.texts("/spec/finalizers").contains(&"kubernetes")) {
        return Ok(());
    }
    live["spec"]["finalizers"] = json!([]);
    live["metadata"]["finalizers"] = json!([]);
    let finalized = plane.send(&admin, &kind.replace(live).with_subresource("finalize")).await?.is_success();
    if finalized && !is_terminating {
        plane.send(&admin, &kind.delete("", name)).await?;
    }
    Ok(())
}
