//! A control plane together with what the runner knows about it.
//!
//! The server judges requests from caches, which follow storage in order. So each wait makes a new, uniquely named
//! change after the user's and watches for its effect. Changes are noted as they are made and awaited only when a
//! request depends on them, so that several share one wait.

mod echoes;
mod given;
mod identical;
mod kinds;
mod ledger;
mod mutator_params;
mod name_clash;
mod opa;
mod outfit;
mod pending;
mod rbac;
mod sentinel;
mod switches;
mod trail;

use std::collections::{HashMap, HashSet};
use std::mem::take;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use fencecheck_api::{Api, Method, Object, Poll, Request, Resource, Response, selects};
use fencecheck_case::{
    BindingAction, Installed, MECHANISMS, MUTATING_POLICY, Mechanism, Reader, VALIDATING_POLICY, client_configs,
};
use fencecheck_cluster::{Annotations, AuditEntry, Cluster};
use fencecheck_events::ClusterInfo;
use fencecheck_identity::User;
use fencecheck_kinds::Schemas;
use fencecheck_policy::{BoundPolicy, Detail, Tracer, TracingCopy};
use futures::future::try_join_all;
use serde_json::Value;

use crate::copies::{Audience, Copies, Gate, Purpose, install_tracing, may_drop_warnings};
use crate::helper::{DEADLINE, no_helpers, own_helpers};
use echoes::Echoes;
pub(crate) use echoes::install_echo;
use kinds::Kinds;
use ledger::Ledger;
use mutator_params::MutatorParams;
pub(crate) use opa::OpaProcesses;
use outfit::Trust;
pub(crate) use outfit::{cannot_look_for_params, failing_closed};
pub(crate) use pending::Need;
use pending::{Pending, Reload};
use sentinel::{Rhythm, Sentinel};
pub use switches::spare_the_type_checker;
pub(crate) use switches::{Switches, hide_switches};
pub use trail::StoppedWrite;
pub(crate) use trail::Trace;
use trail::Trail;

const DEFAULT_ACCOUNT: Duration = Duration::from_secs(20);

pub(crate) struct Plane {
    pub cluster: Rc<Cluster>,
    pub admin_user: User,
    pub kinds: Kinds,
    pub schemas: Schemas,
    /// The enforcers other than our helpers, as of the last [`Self::list_installed`].
    pub installed: Installed,
    pub pending: Pending,
    pub echoes: Echoes,
    pub mutator_params: MutatorParams,
    pub copies: Copies,
    /// Which conditions have a copy.
    tracer: Tracer,
    /// Whether each validating policy of the run's gets those copies as it is installed.
    pub traces_conditions: bool,
    pub switches: Switches,
    pub trust: Trust,
    pub opa: OpaProcesses,
    /// On a cluster of ours.
    pub trail: Option<Trail>,
    /// On a cluster that is not ours.
    ledger: Option<Ledger>,
    /// The uids of its objects that the scenario would have installed just so.
    adopted: HashSet<String>,
    /// The validating policy that showed the last reload.
    sentinel: Option<Sentinel>,
    rhythm: Rhythm,
    has_controllers: bool,
    /// A type check did not come in time.
    pub is_type_checker_silent: bool,
}

impl Plane {
    pub(crate) async fn new(cluster: Cluster) -> Result<Self> {
        let admin = &cluster.admin;
        let kinds = Kinds::read(admin).await?;
        Ok(Self {
            admin_user: admin.who_am_i().await?,
            installed: Installed::default(),
            pending: Pending::at_start(),
            rhythm: Rhythm::default(),
            echoes: Echoes::default(),
            mutator_params: MutatorParams::default(),
            copies: Copies::default(),
            tracer: Tracer::default(),
            traces_conditions: false,
            switches: Switches::default(),
            trust: Trust { services: Vec::new(), ca_bundle: cluster.ca_bundle() },
            opa: OpaProcesses::default(),
            trail: cluster.audit_log()?.map(Trail::new),
            ledger: if cluster.is_ours() { None } else { Some(Ledger::open(admin, &kinds.served).await?) },
            kinds,
            schemas: Schemas::default(),
            adopted: HashSet::new(),
            sentinel: None,
            has_controllers: false,
            is_type_checker_silent: false,
            cluster: Rc::new(cluster),
        })
    }

    pub(crate) fn admin(&self) -> &Api {
        &self.cluster.admin
    }

    pub(crate) fn reader(&self) -> Reader<'_> {
        Reader(&self.installed)
    }

    pub(crate) fn info(&self) -> ClusterInfo {
        ClusterInfo { kind: self.cluster.kind.into(), version: self.cluster.version.clone() }
    }

    /// Whether an enforcer or a CRD belongs to an existing cluster, and not to the run.
    pub(crate) fn was_there_before(&self, object: &Value) -> bool {
        ledger::found(&self.ledger, object)
    }

    /// The same, unless the scenario applies that very object, and so answers for it.
    pub(crate) fn is_not_the_scenarios(&self, object: &Value) -> bool {
        self.was_there_before(object) && !self.adopted.contains(object.uid())
    }

    pub(crate) fn has_lost_type_checker(&self) -> bool {
        self.is_type_checker_silent || self.cluster.has_lost_type_checker()
    }

    /// Whether a helper is still in use.
    pub(crate) fn relies_on(&self, helper: &str) -> bool {
        self.sentinel.iter().map(|it| &it.helper).chain(self.echoes.by_kind.values()).any(|it| it.name == helper)
    }

    /// The kind of a manifest.
    pub(crate) async fn kind_of(&mut self, object: &Value) -> Result<Resource> {
        self.settle(Need::Kinds, true).await?;
        let what = format!("{} in {}", object.kind(), object.text("/apiVersion"));
        self.kinds.find(&self.cluster.admin, &what, object.kind(), |served| served.of(object)).await
    }

    /// The kind that kubectl would mean by a word.
    pub(crate) async fn kind_named(&mut self, word: &str) -> Result<Resource> {
        self.settle(Need::Kinds, true).await?;
        self.kinds.find(&self.cluster.admin, &format!("`{word}`"), word, |served| served.named(word)).await
    }

    /// Hands over the scenario's requests that the audit log has gained, where there is one.
    pub(crate) async fn read_log(&mut self, visit: impl FnMut(AuditEntry)) -> Result<()> {
        let Some(trail) = &mut self.trail else { return Ok(()) };
        trail.read(Reader(&self.installed), visit).await
    }

    /// What the audit log adds to some responses, by their audit id.
    pub(crate) async fn annotations_of(
        &mut self,
        responses: impl Iterator<Item = &Response>,
    ) -> Result<HashMap<String, Annotations>> {
        let logged = responses.filter(|response| response.code != 401 && !response.audit_id.is_empty());
        let ids: HashSet<&str> = logged.map(|response| response.audit_id.as_str()).collect();
        let Some(trail) = self.trail.as_mut().filter(|_| !ids.is_empty()) else { return Ok(HashMap::new()) };
        let entries = trail.entries(Reader(&self.installed), ids).await?;
        Ok(entries.into_iter().map(|entry| (entry.id, entry.annotations)).collect())
    }

    /// Sends a request once. Every write of a scenario comes through here, to be guarded and noted.
    pub(crate) async fn send(&mut self, api: &Api, request: &Request) -> Result<Response> {
        if !request.stores() {
            return api.send(request).await;
        }
        if let Some(ledger) = &mut self.ledger
            && let Err(refusal) = ledger.admit(&self.cluster.admin, request).await
        {
            let Some(response) = identical::rehearse(self.admin(), api, request).await? else { return Err(refusal) };
            // The run's own params must still be awaited, although their policy is not the run's.
            self.echoes.foreseen.extend(response.body["spec"].get("paramKind").cloned());
            self.adopted.insert(response.body.uid().into());
            return Ok(response);
        }
        let response = api.send(request).await?;
        if let Some(ledger) = &mut self.ledger {
            ledger.record(request, &response);
        }
        self.note_write(request, &response);
        Ok(response)
    }

    /// The next request that depends on this write waits for it.
    pub(crate) fn note_write(&mut self, request: &Request, response: &Response) {
        if response.is_success() || request.deletes_a_collection() {
            let name = if request.name.is_empty() { response.body.name() } else { &request.name };
            let is_update = response.code != 201 && request.method != Method::Delete;
            self.pending.note(&request.resource.full_name(), &request.namespace, name, is_update);
        }
    }

    /// Sends a write that has no verdict, without waiting for removed policies to lose force unless one refuses it.
    pub(crate) async fn send_past_lingering(&mut self, api: &Api, request: &Request) -> Result<Response> {
        let response = self.send(api, request).await?;
        if self.pending.lingering && self.reader().outcome(request, &response).policy().is_some() {
            self.await_reload().await?;
            return self.send(api, request).await;
        }
        Ok(response)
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
        let selector = &object["spec"]["matchConstraints"]["objectSelector"];
        let needs_own_label =
            || selector.is_object() && !selects(selector, &Value::Null) && !selector.to_string().contains(".io/");
        let is_independent = || {
            object.group() == Resource::roles().group
                || [Resource::namespaces(), Resource::policy_bindings()].iter().any(|kind| kind.is_kind_of(object))
                || Resource::policies().is_kind_of(object) && needs_own_label()
        };
        if self.has_controllers || is_independent() { Ok(()) } else { self.await_controllers().await }
    }

    /// A Pod is refused until a controller has given its namespace the `default` ServiceAccount.
    pub(crate) async fn await_default_account(&mut self, namespace: &str) -> Result<()> {
        if self.pending.with_account.contains(namespace) {
            return Ok(());
        }
        let poll = Poll::new(format!("the default ServiceAccount in namespace {namespace}"), DEFAULT_ACCOUNT);
        while self.admin().find(&Resource::service_accounts().get(namespace, "default")).await?.is_none() {
            if self.admin().find(&Resource::namespaces().get("", namespace)).await?.is_none_or(|it| it.is_terminating())
            {
                return Ok(());
            }
            poll.again().await?;
        }
        self.pending.with_account.insert(namespace.into());
        Ok(())
    }

    /// Waits for the pending changes that a request with this need depends on.
    pub(crate) async fn settle(&mut self, need: Need, is_admin: bool) -> Result<()> {
        if take(&mut self.pending.crds) || self.kinds.has_unblocked_crd(self.admin()).await? {
            self.await_crds().await?;
        }
        let meets_admission = matches!(need, Need::Setup | Need::All);
        if meets_admission {
            self.list_installed().await?;
        }
        // The admin is past the authorizer, but an enforcer may ask it about anyone.
        let asks_authorizer = !is_admin || meets_admission && self.installed.holders().next().is_some();
        if need != Need::Kinds && asks_authorizer && take(&mut self.pending.rbac) {
            self.await_rbac().await?;
        }
        if meets_admission {
            self.await_enforcers(need).await?;
            self.await_namespaces().await?;
            self.echoes.await_params(&self.cluster.admin, &mut self.pending).await?;
            self.mutator_params.await_caches(&self.cluster.admin, &self.installed, &self.kinds).await?;
        }
        Ok(())
    }

    /// Starts the wait for a policy change now, so that the very next reload ends it.
    pub(crate) async fn anticipate_reload(&mut self) -> Result<()> {
        if self.pending.reload == Reload::Due && !self.pending.crds {
            self.plant_sentinel().await?;
        }
        Ok(())
    }

    /// Waits for a reload of validating policies that began after every change made so far.
    pub(crate) async fn await_reload(&mut self) -> Result<()> {
        self.plant_sentinel().await?;
        self.await_sentinel().await
    }

    /// Brings `installed` up to date.
    pub(crate) async fn list_installed(&mut self) -> Result<&Installed> {
        if take(&mut self.pending.listing) {
            let admin = &self.cluster.admin;
            let kinds: Vec<_> = MECHANISMS.iter().flat_map(|it| self.kinds.of_mechanism(*it)).collect();
            let lists = kinds
                .iter()
                .map(|kind| ledger::list_visible(admin, kind.list("").with_query("labelSelector", &no_helpers())));
            for (kind, mut objects) in kinds.iter().zip(try_join_all(lists).await?) {
                objects.iter_mut().for_each(hide_switches);
                self.installed.set(kind, objects);
            }
            self.copies.follow(admin, &self.installed).await?;
        }
        Ok(&self.installed)
    }

    /// After a reset: the enforcers are gone from storage, and the rest of the server has no use for what was pending.
    pub(crate) fn note_reset(&mut self) {
        let pending = &mut self.pending;
        pending.lingering |= take(&mut pending.reload) != Reload::Seen;
        pending.namespaces.clear();
        pending.written.retain(|(kind, _)| self.echoes.by_kind.keys().any(|echoed| echoed.full_name() == *kind));
        self.echoes.foreseen.clear();
        self.mutator_params = MutatorParams::default();
        self.installed = Installed::default();
        self.switches = Switches::default();
        self.copies = Copies::default();
        self.tracer = Tracer::default();
        if let Some(trail) = &mut self.trail {
            trail.auditors.clear();
            trail.stopped.clear();
        }
    }

    /// On an existing cluster, deletes what the run created and returns what is still there.
    pub(crate) async fn undo(&mut self) -> Result<Vec<String>> {
        let Some(ledger) = &mut self.ledger else { return Ok(Vec::new()) };
        let has_written = ledger.has_entries();
        let left = ledger.undo(&self.cluster.admin).await?;
        if has_written {
            self.await_reload().await?;
        }
        ledger::remove_helpers(self.admin(), &self.kinds.served).await?;
        self.pending = Pending::at_start();
        self.echoes = Echoes::default();
        self.mutator_params = MutatorParams::default();
        self.copies = Copies::default();
        self.switches = Switches::default();
        self.adopted.clear();
        self.sentinel = None;
        Ok(left)
    }

    async fn await_crds(&mut self) -> Result<()> {
        let (admin, has_new_schema) = (&self.cluster.admin, take(&mut self.pending.crd_schemas));
        let crds = self.kinds.await_crds(admin, has_new_schema, |crd| !ledger::found(&self.ledger, crd)).await?;
        self.mutator_params.note_crds(&crds);
        self.installed.rule_messages =
            crds.iter().flat_map(|crd| kinds::rule_messages(&crd["spec"]["versions"])).collect();
        if self.cluster.is_ours() {
            try_join_all(crds.iter().map(|crd| kinds::backdate(admin, crd))).await?;
        }
        for crd in crds.iter().filter(|crd| !self.trust.services.is_empty() && !client_configs(crd).is_empty()) {
            outfit::amend(admin, &Resource::crds(), crd.name(), |crd| self.trust.supply(crd)).await?;
        }
        self.pending.known_to_mutators.clear();
        // Their strict copies depend on which kinds of param are served.
        if self.installed.lenient_mutators().any(|(policy, _)| policy["spec"]["paramKind"].is_object()) {
            self.pending.note_mechanism(MUTATING_POLICY.resources()[0]);
        }
        Ok(())
    }

    async fn await_rbac(&mut self) -> Result<()> {
        if take(&mut self.pending.aggregation) {
            rbac::await_aggregation(self.admin()).await?;
        }
        // The policy under test may forbid new roles. Two policy reloads then stand in, a second apart.
        if !rbac::await_marker_roles(self.admin()).await? {
            self.await_reload().await?;
            self.await_reload().await?;
        }
        Ok(())
    }

    async fn await_enforcers(&mut self, need: Need) -> Result<()> {
        let mut others = Vec::new();
        for at in take(&mut self.pending.mechanisms) {
            let (mechanism, kinds) = (MECHANISMS[at], self.kinds.of_mechanism(MECHANISMS[at]));
            self.outfit(at, &kinds).await?;
            others.push(Sentinel::plant(self.admin(), mechanism, &kinds).await?);
        }
        self.install_helpers().await?;
        if self.pending.reload == Reload::Due
            || self.pending.reload == Reload::Seen && self.pending.lingering && need == Need::All
        {
            self.plant_sentinel().await?;
        }
        for sentinel in others {
            sentinel.await_answer(self.admin(), &mut Rhythm::default()).await?;
            sentinel.helper.remove(self.admin()).await?;
        }
        if self.pending.reload == Reload::Awaited {
            self.await_sentinel().await?;
        }
        Ok(())
    }

    /// Adds what the runner needs to the run's own enforcers of one mechanism.
    async fn outfit(&mut self, at: usize, kinds: &[Resource]) -> Result<()> {
        let (admin, mechanism) = (&self.cluster.admin, MECHANISMS[at]);
        let is_policy = mechanism.resources() == MUTATING_POLICY.resources();
        let webhooks = self.installed.of(mechanism.resources()[0]).iter().flat_map(|it| it.list("/webhooks"));
        let may_race = !mechanism.mutates() && webhooks.count() > 1;
        let needs_switches = is_policy || may_race || self.switches.covers_webhooks;
        let own = self.installed.of(mechanism.resources()[0]).iter().filter(|it| !ledger::found(&self.ledger, it));
        let mut fitted = Vec::new();
        for object in own {
            if !is_policy && !self.trust.services.is_empty() {
                outfit::amend(admin, &kinds[0], object.name(), |it| self.trust.supply(it)).await?;
            }
            if needs_switches
                && outfit::amend(admin, &kinds[0], object.name(), |it| outfit::add_switches(it, mechanism)).await?
            {
                fitted.extend(mechanism.enforcers_in(object));
            }
        }
        self.switches.fitted.insert(at, fitted);
        if is_policy {
            let own = self.installed.lenient_mutators().filter(|(policy, _)| !ledger::found(&self.ledger, policy));
            self.switches.copy_lenient_policies(admin, kinds, own.collect(), &self.kinds.served).await?;
        }
        Ok(())
    }

    /// Installs the copies that trace some policies' conditions. The next request waits for them.
    pub(crate) async fn trace(&mut self, policies: &[&BoundPolicy], detail: Detail, gate: Option<&Gate>) -> Result<()> {
        install_tracing(&self.cluster.admin, self.tracer.copies(policies.iter().copied(), detail), gate).await?;
        self.pending.note(&Resource::policies().full_name(), "", "", false);
        Ok(())
    }

    /// Removes those copies, which make every request slower. They lose force with the next reload.
    pub(crate) async fn stop_tracing(&mut self) -> Result<()> {
        for kind in [Resource::policy_bindings(), Resource::policies()] {
            let helpers =
                self.admin().list(&kind.list("").with_query("labelSelector", &own_helpers()).metadata()).await?;
            let copies = helpers.iter().filter(|helper| helper.name().starts_with(TracingCopy::PREFIX));
            let deletes: Vec<Request> = copies.map(|copy| kind.delete("", copy.name())).collect();
            try_join_all(deletes.iter().map(|delete| self.admin().find(delete))).await?;
        }
        self.tracer = Tracer::default();
        Ok(())
    }

    /// Gives each validating policy of the run's a switch too, so that a write of ours can go past every enforcer.
    pub(crate) async fn switch_validating_policies(&mut self, spares_the_checker: bool) -> Result<()> {
        let (kind, admin) = (Resource::policies(), self.admin().clone());
        let all = self.list_installed().await?.policies().to_vec();
        for policy in all.iter().filter(|policy| !ledger::found(&self.ledger, policy)) {
            let change = |policy: &mut Value| {
                outfit::add_switches(policy, VALIDATING_POLICY);
                if spares_the_checker {
                    spare_the_type_checker(&mut policy["spec"]);
                }
            };
            outfit::amend(&admin, &kind, policy.name(), change).await?;
            self.pending.note(&kind.full_name(), "", policy.name(), true);
        }
        Ok(())
    }

    /// Waits until a helper that was just made is in force, with every other change to its mechanism.
    pub(crate) async fn await_mechanism(&mut self, mechanism: &dyn Mechanism) -> Result<()> {
        self.pending.note_mechanism(mechanism.resources()[0]);
        self.list_installed().await?;
        self.await_enforcers(Need::Setup).await
    }

    /// A built-in kind's cache stops for good with the last binding of the plugin that first read it. So before a
    /// mutating policy can be that first reader, an echo is.
    pub(crate) async fn prepare_params(&mut self, param_kind: &Value) -> Result<()> {
        self.echoes.foreseen.push(param_kind.clone());
        self.settle(Need::Setup, true).await
    }

    /// Makes the echoes and the witnesses that the run's own policies call for.
    async fn install_helpers(&mut self) -> Result<()> {
        self.list_installed().await?;
        let (admin, installed) = (&self.cluster.admin, &self.installed);
        let is_own = |object: &&Value| !ledger::found(&self.ledger, object);
        let param_kinds = installed.holders().map(|(_, it)| it).filter(is_own).map(|it| &it["spec"]["paramKind"]);
        let foreseen = self.echoes.foreseen.clone();
        let param_kinds: Vec<_> = param_kinds.chain(&foreseen).filter(|kind| kind.is_object()).collect();
        self.echoes.follow(admin, &param_kinds, &self.kinds, &mut self.pending).await?;
        if self.pending.reload == Reload::Due && self.traces_conditions {
            let policies = installed.bound_validating_policies();
            install_tracing(admin, self.tracer.copies(&policies, Detail::Conditions), None).await?;
        }
        if self.pending.reload == Reload::Due {
            for policy in installed.policies().iter().filter(is_own).filter(|it| may_drop_warnings(it)) {
                for binding in installed.bindings_of(policy.name()).filter(|it| BindingAction::Warn.is_in(it)) {
                    self.copies.ensure(admin, policy, binding, Purpose::Witness, &Audience::Everyone).await?;
                }
            }
        }
        Ok(())
    }

    async fn plant_sentinel(&mut self) -> Result<()> {
        if self.pending.reload == Reload::Due {
            self.install_helpers().await?;
        }
        let new = Sentinel::plant(self.admin(), VALIDATING_POLICY, &[]).await?;
        if let Some(old) = self.sentinel.replace(new) {
            old.helper.remove(self.admin()).await?;
        }
        self.pending.reload = Reload::Awaited;
        Ok(())
    }

    async fn await_sentinel(&mut self) -> Result<()> {
        if let Some(sentinel) = &self.sentinel {
            sentinel.await_answer(&self.cluster.admin, &mut self.rhythm).await?;
        }
        self.pending.reload = Reload::Seen;
        self.pending.lingering = false;
        Ok(())
    }

    /// Waits until admission sees each changed namespace as it is stored, where admission would look.
    async fn await_namespaces(&mut self) -> Result<()> {
        let has_enforcers = self.installed.holders().next().is_some();
        for name in take(&mut self.pending.namespaces).into_iter().filter(|name| !name.is_empty()) {
            let poll = Poll::new(format!("admission to see namespace {name} as it is now"), DEADLINE);
            while let Some(live) = self.admin().find(&Resource::namespaces().get("", &name)).await? {
                self.pending.has_pod_security |=
                    live["metadata"]["labels"].to_string().contains("pod-security.kubernetes.io/");
                // One that does not matter yet is older than any policy that will, and that policy's reload covers it.
                if live.is_terminating() || !has_enforcers && !self.pending.has_pod_security {
                    break;
                }
                match &self.sentinel {
                    Some(sentinel) if sentinel.sees(self.admin(), &name, live.version()).await? => break,
                    Some(_) => poll.again().await?,
                    None => self.await_reload().await?,
                }
            }
        }
        Ok(())
    }
}
