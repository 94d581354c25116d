//! Waits until the API server shows that a change is in force.
//!
//! The server judges requests from caches, which follow storage in order. So each wait makes a new, uniquely named
//! change after the user's and watches for its effect. Changes are noted as they are made and awaited only when a
//! request depends on them, so that several share one wait.

mod crds;
mod params;
mod policies;
mod rbac;
mod webhooks;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::Result;
use fencecheck_api::{Object, Resource};
use serde_json::{Value, json};

use crate::plane::Plane;

pub(crate) const DEADLINE: Duration = Duration::from_secs(45);
const HELPER_LABEL: &str = "fencecheck-helper";

/// Tells our helpers from those of another run on the same cluster.
static RUN: LazyLock<String> = LazyLock::new(fencecheck_cluster::unique_suffix);

/// The metadata of an object that the harness makes for itself. Scenarios' lists leave such objects out.
pub fn helper_metadata(name: &str) -> Value {
    json!({"name": name, "labels": {HELPER_LABEL: *RUN}})
}

pub(crate) fn is_helper(object: &Value) -> bool {
    object.label(HELPER_LABEL).is_some()
}

/// Selects this run's helpers.
pub(crate) fn own_helpers() -> String {
    format!("{HELPER_LABEL}={}", *RUN)
}

fn unique_name(purpose: &str) -> String {
    format!("fencecheck-{purpose}-{}", fencecheck_cluster::unique_suffix())
}

/// What a request depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Need {
    /// Only that its kind is served.
    Kinds,
    /// The authorizer too.
    Access,
    /// Admission too, except that an earlier scenario's policies may linger. The caller resends if one refuses.
    Setup,
    /// Everything.
    All,
}

/// The policies and bindings on the server, other than our helpers.
#[derive(Default)]
pub(crate) struct Installed {
    pub policies: Vec<Value>,
    pub bindings: Vec<Value>,
}

impl Installed {
    pub(crate) fn bindings_with(&self, action: &str) -> impl Iterator<Item = &Value> {
        self.bindings.iter().filter(move |binding| binding.texts("/spec/validationActions").contains(&action))
    }
}

/// The changes that are not yet known to be in force, and the helpers that find out.
#[derive(Default)]
pub(crate) struct InForce {
    /// `installed` is out of date.
    pub unlisted: bool,
    /// A policy or binding has changed since the last reload that we saw.
    reload: bool,
    /// The same, for the removal of an earlier scenario's policies.
    pub lingering: bool,
    mutating_policies: bool,
    rbac: bool,
    aggregation: bool,
    webhooks: bool,
    /// A webhook or Pod Security has been set up, and may select on namespaces as policies do.
    reads_namespaces: bool,
    crds: bool,
    crds_updated: bool,
    namespaces: BTreeSet<String>,
    /// Each kind that was written, by full name, with the namespace.
    written: BTreeSet<(String, String)>,
    /// The policy that showed the last reload.
    sentinel: Option<String>,
    /// The sentinel was made after the last change, and has not been heard from yet.
    sentinel_is_newest: bool,
    /// The policy that echoes each param kind.
    echoes: BTreeMap<Resource, String>,
    /// Copies of the user's policies, which a change to those outdates.
    pub copies: Vec<(Resource, String)>,
    /// Tells one state of the user's policies from the next.
    pub epoch: String,
    /// Whether the server has looked up any `paramKind`.
    pub resolved_a_param_kind: bool,
    pub installed: Installed,
}

impl InForce {
    /// Notes a write. `kind` is a full name such as `roles.rbac.authorization.k8s.io`.
    pub(crate) fn note(&mut self, kind: &str, namespace: &str, name: &str, is_update: bool) {
        match kind.split_once('.').unwrap_or((kind, "")) {
            (plural, "admissionregistration.k8s.io") if plural.ends_with("webhookconfigurations") => {
                (self.webhooks, self.reads_namespaces) = (true, true);
            }
            (plural, "admissionregistration.k8s.io") => {
                (self.reload, self.unlisted, self.sentinel_is_newest) = (true, true, false);
                self.mutating_policies |= plural.starts_with("mutating");
            }
            (plural, "rbac.authorization.k8s.io") => {
                self.rbac = true;
                self.aggregation |= plural == "clusterroles";
            }
            ("customresourcedefinitions", "apiextensions.k8s.io") => {
                self.crds = true;
                self.crds_updated |= is_update;
            }
            ("namespaces", "") => drop(self.namespaces.insert(name.into())),
            _ => {}
        }
        self.written.insert((kind.into(), if kind == "namespaces" { String::new() } else { namespace.into() }));
    }

    /// Notes that a program ran where no audit log tells what it wrote.
    pub(crate) fn note_anything(&mut self, namespaces: &[Value]) {
        (self.reload, self.unlisted, self.rbac, self.aggregation, self.crds) = (true, true, true, true, true);
        self.sentinel_is_newest = false;
        for namespace in namespaces.iter().map(Object::name).chain([""]) {
            self.namespaces.insert(namespace.into());
            self.written.extend(self.echoes.keys().map(|kind| (kind.full_name(), namespace.into())));
        }
    }

    /// Whether a helper is still in use.
    pub(crate) fn relies_on(&self, helper: &str) -> bool {
        self.sentinel.iter().chain(self.echoes.values()).any(|name| name == helper)
    }

    /// After a reset: the policies are gone from storage, and the rest of the server has no use for what was pending.
    pub(crate) fn note_reset(&mut self) {
        self.lingering |= std::mem::take(&mut self.reload);
        self.installed = Installed::default();
        self.namespaces.clear();
        self.written.retain(|(kind, _)| self.echoes.keys().any(|echoed| echoed.full_name() == *kind));
    }
}

impl Plane {
    /// Waits for the pending changes that a request with this need depends on.
    pub(crate) async fn settle(&mut self, need: Need, is_admin: bool) -> Result<()> {
        if std::mem::take(&mut self.in_force.crds) {
            self.await_crds().await?;
        }
        let admission: bool = matches!(need, Need::Setup | Need::All);
        if admission {
            self.list_installed().await?;
        }
        // The admin is past the authorizer, but a policy may ask it about anyone.
        let asks_authorizer: bool = !is_admin || admission && !self.in_force.installed.policies.is_empty();
        if need != Need::Kinds && asks_authorizer && std::mem::take(&mut self.in_force.rbac) {
            self.await_rbac().await?;
        }
        if !admission {
            return Ok(());
        }
        if std::mem::take(&mut self.in_force.webhooks) {
            self.await_webhooks().await?;
        }
        self.install_echoes().await?;
        if self.in_force.reload && self.in_force.sentinel_is_newest {
            self.await_sentinel().await?;
        } else if self.in_force.reload || self.in_force.lingering && need == Need::All {
            self.await_reload().await?;
        }
        // Mutating policies reload on a clock of their own, which ticks between any two of these.
        if std::mem::take(&mut self.in_force.mutating_policies) {
            self.await_reload().await?;
        }
        self.await_namespaces().await?;
        self.await_params().await
    }

    /// Starts the wait for a policy change now, so that the very next reload ends it.
    pub(crate) async fn anticipate_reload(&mut self) -> Result<()> {
        if self.in_force.reload && !self.in_force.sentinel_is_newest && !self.in_force.crds {
            self.list_installed().await?;
            self.install_echoes().await?;
            self.plant_sentinel().await?;
        }
        Ok(())
    }

    /// Brings `installed` up to date.
    pub(crate) async fn list_installed(&mut self) -> Result<&Installed> {
        if std::mem::take(&mut self.in_force.unlisted) {
            for (resource, name) in std::mem::take(&mut self.in_force.copies) {
                self.cluster.admin.find(&resource.delete("", &name)).await?;
            }
            let theirs =
                |resource: Resource| resource.list("").with_query("labelSelector", &format!("!{HELPER_LABEL}"));
            self.in_force.installed = Installed {
                policies: self.cluster.admin.list(&theirs(Resource::policies())).await?,
                bindings: self.cluster.admin.list(&theirs(Resource::policy_bindings())).await?,
            };
            self.in_force.epoch = fencecheck_cluster::unique_suffix();
        }
        Ok(&self.in_force.installed)
    }
}
