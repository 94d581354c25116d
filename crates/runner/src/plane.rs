//! A cluster together with what the runner knows about it.

use std::collections::BTreeSet;
use std::time::Instant;

use anyhow::Result;
use fencecheck_api::{Api, Discovery, Method, Object, Request, Resource, Response, selects};
use fencecheck_cluster::{Cluster, ServerSpec};
use fencecheck_identity::User;
use fencecheck_manifest::{Problem, did_you_mean};
use serde_json::Value;

use crate::in_force::{InForce, Need};
use crate::ledger::Ledger;
use crate::reset::Baseline;
use crate::{ClusterInfo, Environment};

pub(crate) struct Plane {
    pub cluster: Cluster,
    pub admin_user: User,
    pub discovery: Discovery,
    pub in_force: InForce,
    pub started: Instant,
    has_controllers: bool,
    /// What to return to between scenarios, on a cluster of ours that serves several.
    pub baseline: Option<Baseline>,
    /// What the run created, on a cluster that is not ours.
    pub ledger: Option<Ledger>,
    /// The full name of each kind that a CRD has defined here.
    pub custom_kinds: BTreeSet<String>,
    pub shown_kinds: BTreeSet<Resource>,
    pub last_param_kinds: BTreeSet<Resource>,
}

impl Plane {
    pub(crate) async fn start(environment: &Environment, spec: &ServerSpec, shared: bool) -> Result<Self> {
        let cluster: Cluster = Cluster::start_api_server(&environment.provider, &environment.tools, spec).await?;
        let discovery: Discovery = Discovery::read(&cluster.admin).await?;
        let mut plane: Self = Self {
            admin_user: cluster.admin.who_am_i().await?,
            cluster,
            discovery,
            in_force: InForce::default(),
            started: Instant::now(),
            has_controllers: false,
            baseline: None,
            ledger: None,
            custom_kinds: BTreeSet::new(),
            shown_kinds: BTreeSet::new(),
            last_param_kinds: BTreeSet::new(),
        };
        plane.in_force.unlisted = true;
        if !plane.cluster.is_ours() {
            plane.ledger = Some(Ledger::open(&plane.cluster.admin).await?);
        } else if shared {
            plane.await_controllers().await.map_err(|error| plane.cluster.explain(error))?;
            plane.baseline = Some(Baseline::take(&plane).await?);
        }
        Ok(plane)
    }

    pub(crate) async fn await_controllers(&mut self) -> Result<()> {
        if !self.has_controllers {
            self.cluster.wait_for_controllers().await?;
            self.has_controllers = true;
        }
        Ok(())
    }

    /// Waits for the controllers, unless neither they nor this object can affect the other while they start.
    ///
    /// A policy that is installed meanwhile makes an earlier reload, which saves most of a second.
    pub(crate) async fn await_controllers_for(&mut self, object: &Value) -> Result<()> {
        let selector: &Value = &object["spec"]["matchConstraints"]["objectSelector"];
        let needs_own_label: bool =
            selector.is_object() && !selects(selector, &Value::Null) && !selector.to_string().contains(".io/");
        let is_independent: bool = object.group() == Resource::roles().group
            || [Resource::namespaces(), Resource::policy_bindings()].iter().any(|kind| kind.is_kind_of(object))
            || Resource::policies().is_kind_of(object) && needs_own_label;
        if is_independent { Ok(()) } else { self.await_controllers().await }
    }

    pub(crate) fn info(&self) -> ClusterInfo {
        ClusterInfo { kind: self.cluster.kind.into(), version: self.cluster.version.clone() }
    }

    /// Whether a policy or CRD belongs to an existing cluster, and not to the run.
    pub(crate) fn was_there_before(&self, object: &Value) -> bool {
        self.ledger.as_ref().is_some_and(|ledger| ledger.found.contains(object.uid()))
    }

    /// Sends a request once. Every write of a scenario comes through here, to be guarded and noted.
    pub(crate) async fn send(&mut self, api: &Api, request: &Request) -> Result<Response> {
        if !request.stores() {
            return api.send(request).await;
        }
        if let Some(ledger) = &mut self.ledger {
            ledger.admit(&self.cluster.admin, request).await?;
        }
        let response: Response = api.send(request).await?;
        if let Some(ledger) = &mut self.ledger {
            ledger.record(request, &response);
        }
        if response.is_success() || request.method == Method::Delete && request.name.is_empty() {
            let name: &str = if request.name.is_empty() { response.body.name() } else { &request.name };
            let is_update: bool = response.code != 201 && request.method != Method::Delete;
            self.in_force.note(&request.resource.full_name(), &request.namespace, name, is_update);
        }
        Ok(response)
    }

    /// Sends a write that has no verdict, without waiting for removed policies to lose force unless one refuses it.
    pub(crate) async fn send_past_lingering(&mut self, api: &Api, request: &Request) -> Result<Response> {
        let response: Response = self.send(api, request).await?;
        if self.in_force.lingering && crate::Outcome::of(request, &response).policy().is_some() {
            self.await_reload().await?;
            return self.send(api, request).await;
        }
        Ok(response)
    }

    /// The kind of a manifest.
    pub(crate) async fn kind_of(&mut self, object: &Value) -> Result<Resource> {
        let what: String = format!("{} in {}", object.kind(), object.text("/apiVersion"));
        self.find_kind(&what, object.kind(), |discovery| discovery.of(object)).await
    }

    /// The kind that kubectl would mean by a word.
    pub(crate) async fn kind_named(&mut self, word: &str) -> Result<Resource> {
        self.find_kind(&format!("`{word}`"), word, |discovery| discovery.named(word)).await
    }

    async fn find_kind(
        &mut self,
        what: &str,
        word: &str,
        find: impl Fn(&Discovery) -> Option<&Resource>,
    ) -> Result<Resource> {
        self.settle(Need::Kinds, true).await?;
        if find(&self.discovery).is_none() {
            self.discovery = Discovery::read(&self.cluster.admin).await?;
        }
        let unknown = || {
            let kinds = || self.discovery.resources.iter();
            let hint: String = match kinds().find(|it| it.kind == word) {
                Some(served) => format!("; it serves {word} in {}", served.api_version()),
                None => did_you_mean(word, kinds().map(|it| it.kind.as_str())),
            };
            Problem::new(format!("the server has no kind {what}{hint}"))
        };
        Ok(find(&self.discovery).cloned().ok_or_else(unknown)?)
    }
}
