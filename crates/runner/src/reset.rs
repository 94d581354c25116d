//! Returns a cluster of ours to the state that it started in, so that the next scenario meets what it would alone.
//!
//! The audit log tells which kinds were written where. Whatever cannot be undone, such as a change to a built-in role,
//! retires the cluster instead.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fencecheck_api::{Api, Object, PatchType, Poll, Request, Resource};
use fencecheck_cluster::{AuditEntry, AuditLog};
use futures::future::try_join_all;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::in_force::{Need, is_helper};
use crate::plane::Plane;

const DEADLINE: Duration = Duration::from_secs(10);

/// A kind's full name and a namespace.
type Scope = (String, String);

pub(crate) struct Baseline {
    /// The names in each scope.
    objects: HashSet<(Scope, String)>,
    log: AuditLog,
}

impl Baseline {
    pub(crate) async fn take(plane: &Plane) -> Result<Self> {
        let log: AuditLog = plane.cluster.audit_log()?.expect("a cluster of ours has an audit log");
        let kinds: Vec<&Resource> = plane.discovery.stored();
        let lists: Vec<Request> = kinds.iter().map(|kind| kind.list("").metadata()).collect();
        let lists: Vec<Vec<Value>> = try_join_all(lists.iter().map(|list| plane.cluster.admin.list(list))).await?;
        let objects = kinds.iter().zip(&lists).flat_map(|(kind, list)| {
            list.iter().map(|object| ((kind.full_name(), object.namespace().to_owned()), object.name().to_owned()))
        });
        Ok(Self { objects: objects.collect(), log })
    }

    fn has(&self, scope: &Scope, name: &str) -> bool {
        self.objects.contains(&(scope.clone(), name.into()))
    }

    /// Adds the scopes that have been written to. Fails when a scenario has changed what was there at the start.
    async fn follow(&mut self, scopes: &mut BTreeSet<Scope>) -> Result<()> {
        let mut entries: Vec<(Scope, String, bool)> = Vec::new();
        let keep = |entry: AuditEntry| {
            let target = &entry.object_ref;
            let kind: String = entry.kind();
            let namespace: String = if kind == "namespaces" { String::new() } else { target.namespace.clone() };
            if entry.may_have_stored() {
                entries.push(((kind, namespace), target.name.clone(), is_control_plane(&entry)));
            }
        };
        self.log.read(keep).await?;
        for (scope, name, by_control_plane) in entries {
            let is_system_namespace: bool =
                scope.1 != "default" && self.has(&("namespaces".into(), String::new()), &scope.1);
            if by_control_plane && (scope.1.is_empty() || is_system_namespace) {
                continue;
            }
            ensure!(by_control_plane || !self.has(&scope, &name), "a scenario changed the built-in {} {name}", scope.0);
            scopes.insert(scope);
        }
        Ok(())
    }
}

/// Whether the cluster's own components sent a request. A scenario may borrow their names, but not their programs.
pub(crate) fn is_control_plane(entry: &AuditEntry) -> bool {
    let components: [&str; 6] = ["kube-", "kubelet", "kubeadm", "kindnetd", "coredns", "local-path"];
    entry.impersonated_user.is_none() && components.iter().any(|name| entry.user_agent.starts_with(name))
}

impl Plane {
    /// Fails when the cluster cannot be returned to its baseline.
    pub(crate) async fn reset(&mut self) -> Result<()> {
        let mut baseline: Baseline = self.baseline.take().ok_or_else(|| anyhow::anyhow!("no baseline was taken"))?;
        let mut scopes: BTreeSet<Scope> = BTreeSet::new();
        let poll: Poll = Poll::new("the last scenario's objects to go", DEADLINE);
        self.ensure_echoes_remain().await?;
        self.settle(Need::Kinds, true).await?;
        for round in 0.. {
            baseline.follow(&mut scopes).await?;
            let strays: Vec<(Resource, Value)> = self.strays(&baseline, &mut scopes).await?;
            if strays.is_empty() && round > 0 {
                break;
            }
            let has_contents: bool = strays.iter().any(|(kind, _)| kind.namespaced);
            for (kind, object) in &strays {
                if kind.is(&Resource::namespaces()) {
                    self.remove_namespace(object.name(), has_contents).await?;
                } else {
                    self.remove(kind, object).await?;
                }
            }
            if round > 2 {
                poll.again().await.with_context(|| {
                    strays.iter().map(|(kind, it)| kind.describe(it.namespace(), it.name())).join(", ")
                })?;
            }
        }
        self.baseline = Some(baseline);
        self.in_force.note_reset();
        self.settle(Need::Setup, true).await
    }

    /// What is in the scopes and not in the baseline, in the order to remove it. Clean scopes are forgotten.
    async fn strays(&self, baseline: &Baseline, scopes: &mut BTreeSet<Scope>) -> Result<Vec<(Resource, Value)>> {
        let mut strays: Vec<(Resource, Value)> = Vec::new();
        for scope in std::mem::take(scopes) {
            let Some(kind) = self.discovery.resources.iter().find(|kind| kind.full_name() == scope.0) else { continue };
            // The log repeats a namespace that the body of a cluster-scoped object names.
            let scope: Scope = if kind.namespaced { scope } else { (scope.0, String::new()) };
            let listed: Option<Value> = self.cluster.admin.find(&kind.list(&scope.1).metadata()).await?;
            // The log does not name what the delete of a collection took.
            let kept: usize =
                listed.iter().flat_map(|list| list.list("/items")).filter(|it| baseline.has(&scope, it.name())).count();
            ensure!(
                kept == baseline.objects.iter().filter(|(it, _)| *it == scope).count(),
                "a scenario deleted built-in {}",
                scope.0
            );
            let is_stray =
                |it: &&Value| !(baseline.has(&scope, it.name()) || is_helper(it) && self.in_force.relies_on(it.name()));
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

    async fn remove(&mut self, kind: &Resource, object: &Value) -> Result<()> {
        let (namespace, name) = (object.namespace(), object.name());
        let admin: Api = self.cluster.admin.clone();
        let mut requests: Vec<Request> = Vec::new();
        if !object.is_terminating() {
            requests.push(kind.delete(namespace, name).with_option("gracePeriodSeconds", json!(0)));
        }
        // The server's own finalizer on a CRD is what removes the stored objects.
        if !object.list("/metadata/finalizers").is_empty() && !kind.is(&Resource::crds()) {
            requests.push(kind.patch(namespace, name, PatchType::Merge, json!({"metadata": {"finalizers": null}})));
        }
        for request in &requests {
            self.send(&admin, request).await?;
        }
        Ok(())
    }

    /// The namespace controller takes five seconds, and sweeps by name, so it could empty the next scenario's namespace.
    /// It leaves one alone whose finalizer went before the delete. One that a scenario deleted is its own to finish.
    async fn remove_namespace(&mut self, name: &str, has_contents: bool) -> Result<()> {
        let (kind, admin): (Resource, Api) = (Resource::namespaces(), self.cluster.admin.clone());
        let Some(mut live) = admin.find(&kind.get("", name)).await? else { return Ok(()) };
        let is_terminating: bool = live.is_terminating();
        if is_terminating && (has_contents || live.texts("/spec/finalizers").contains(&"kubernetes")) {
            return Ok(());
        }
        live["spec"]["finalizers"] = json!([]);
        live["metadata"]["finalizers"] = json!([]);
        let finalized: bool = self.send(&admin, &kind.replace(live).with_subresource("finalize")).await?.is_success();
        if finalized && !is_terminating {
            self.send(&admin, &kind.delete("", name)).await?;
        }
        Ok(())
    }
}
