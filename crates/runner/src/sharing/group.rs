//! Installs several tenants' policies on one control plane, and then takes each tenant's steps in turn.

use std::cell::RefCell;

use anyhow::{Result, ensure};
use fencecheck_api::{Object, Resource};
use fencecheck_case::Installed;
use fencecheck_events::{ScenarioReport, Sink, Verdict};
use fencecheck_manifest::Node;
use fencecheck_policy::{Detail, Tracer, TracingCopy};
use fencecheck_scenario::{Action, Scenario, applying};
use itertools::Itertools;
use serde_json::Value;

use super::tenant::{Share, Tenant};
use crate::actions::take_as_sent;
use crate::copies::{Gate, install_tracing};
use crate::hook::{Hook, Write};
use crate::plane::Need;
use crate::recorder::Recorder;
use crate::run::{Job, Mode, take_main_steps};
use crate::session::Session;
use crate::steps;
use crate::worker::Worker;

/// A tenant's policies and their tracing copies wait for the same mark.
const MARK: &str = TracingCopy::PREFIX;

pub(super) struct Group<'s> {
    pub members: Vec<(Job<'s>, Tenant<'s>)>,
}

/// The runner's own copies have gate 0.
fn gate_of(member: usize) -> Gate {
    Gate::new(member + 1)
}

/// Gives each policy of the host's setup its tenant's gate.
impl Hook for &Group<'_> {
    fn rewrite(&mut self, object: &mut Value, _: &Action) {
        let owner = self.tenants().position(|tenant| tenant.installed.policy(object.name()).is_some());
        if let Some(owner) = owner.filter(|_| Resource::policies().is_kind_of(object)) {
            gate_of(owner).fit(&mut object["spec"], Some(MARK));
        }
    }
}

/// The kinds whose answers could show that a tenant is not alone.
struct OutOfBounds(Vec<Resource>);

impl Hook for OutOfBounds {
    async fn before(&mut self, _: &mut Session<'_>, write: &Write<'_>) -> Result<()> {
        let asked = &write.case.request.resource;
        let is_out = asked.is_enforcer() || asked.is_review() || self.0.iter().any(|kind| kind.is(asked));
        ensure!(!is_out, "it asks about {}", asked.full_name());
        Ok(())
    }
}

impl<'s> Group<'s> {
    fn tenants(&self) -> impl Iterator<Item = &Tenant<'s>> {
        self.members.iter().map(|(_, tenant)| tenant)
    }

    /// The scenario whose setup is that of all the tenants.
    pub(super) fn host(&self) -> Option<Scenario> {
        let first = self.tenants().next()?;
        let stored =
            first.objects(Share::Common).chain(self.tenants().flat_map(|tenant| tenant.objects(Share::Params)));
        let mut setup: Vec<Vec<Node>> = Vec::new();
        for (at, node) in stored {
            setup.resize(setup.len().max(at + 1), Vec::new());
            setup[at].push(node.clone());
        }
        let enforcers = self.tenants().flat_map(|tenant| tenant.objects(Share::Enforcer));
        setup.push(enforcers.map(|(_, node)| node.clone()).collect());
        Some(Scenario { principals: first.scenario.principals.clone(), ..applying("several scenarios", setup).ok()? })
    }

    /// The reports of the members that held, by the number of their job. Nothing is said about the others.
    pub(super) async fn run(
        &self,
        worker: &mut Worker,
        host: &Scenario,
        sink: Sink<'_>,
    ) -> Vec<(usize, ScenarioReport)> {
        let mut reports = Vec::new();
        let ran = async {
            let mut session = worker.session(host, sink).await?;
            for (at, installed) in self.set_up(&mut session).await?.into_iter().enumerate() {
                let (events, job) = (RefCell::new(Vec::new()), self.members[at].0);
                session.plane.installed = installed;
                match self.visit(&mut session, at, &|event| events.borrow_mut().push(event)).await {
                    Ok(report) => {
                        events.take().into_iter().for_each(sink);
                        reports.push((job.number, report));
                    }
                    Err(why) => tracing::info!("{} will run alone: {why:#}", job.scenario.name),
                }
            }
            anyhow::Ok(())
        };
        ran.await.unwrap_or_else(|why| tracing::info!("{} scenarios will run alone: {why:#}", self.members.len()));
        reports
    }

    /// Returns what each tenant has installed, as it would be with no gate.
    async fn set_up(&self, host: &mut Session<'_>) -> Result<Vec<Installed>> {
        steps::set_up(host, &mut &*self).await?;
        let (all, mut parts) = (host.plane.list_installed().await?.clone(), Vec::new());
        for (at, (job, tenant)) in self.members.iter().enumerate() {
            let own = part_of(&all, tenant, &gate_of(at));
            if job.mode.traces {
                let copies = Tracer::default().copies(&own.bound_validating_policies(), Detail::Conditions);
                install_tracing(host.admin(), copies, Some(&gate_of(at))).await?;
                host.plane.pending.note(&Resource::policies().full_name(), "", "", false);
            }
            parts.push(own);
        }
        // Each kind keeps its echo while another tenant has its turn.
        let param_kinds = all.policies().iter().map(|policy| policy["spec"]["paramKind"].clone());
        host.plane.echoes.foreseen.extend(param_kinds.filter(Value::is_object));
        host.plane.await_controllers().await?;
        // This is the wait that a tenant's first request would make, whoever sends it.
        host.plane.settle(Need::All, false).await?;
        Ok(parts)
    }

    /// Fails unless the tenant holds. Another's policy that lacks its params stops a request before its gate is read,
    /// and no claim takes that for a pass: one about a policy must name its own scenario's.
    async fn visit(&self, host: &mut Session<'_>, at: usize, sink: Sink<'_>) -> Result<ScenarioReport> {
        let (job, tenant) = &self.members[at];
        let mut recorder = Recorder::new(job, host.plane.info(), sink);
        let others = self.tenants().flat_map(|other| &other.own_kinds).filter(|kind| !tenant.own_kinds.contains(kind));
        // The server copies the caller's mark into a signing request, as it does into the answer to a review.
        let mut bounds = OutOfBounds(others.cloned().chain([Resource::crds(), Resource::signing_requests()]).collect());
        let mut session = Session::open(host.plane, job.scenario, &host.scratch.tools, false).await?;
        let Mode { strict, traces, .. } = job.mode;
        (session.is_strict, session.plane.traces_conditions) = (strict, traces);
        session.actors.mark(session.plane.admin(), &gate_of(at), MARK);
        let ran = async {
            steps::announce(&session, &mut recorder);
            for (action, expected) in job.scenario.setup.iter().zip(&tenant.setup) {
                let sent = take_as_sent(&mut session, action).await?;
                ensure!(sent.into_iter().counts() == expected.iter().map(Node::json).counts(), "its setup is another");
            }
            Ok(take_main_steps(&mut session, job.mode, &mut recorder, &mut bounds).await?)
        };
        let ran: Result<()> = ran.await;
        std::fs::remove_dir_all(&session.scratch.root).ok();
        let report = recorder.finish(None);
        ensure!(report.verdict == Verdict::Ok, "it did not hold");
        ran.map(|()| report)
    }
}

fn part_of(all: &Installed, tenant: &Tenant<'_>, gate: &Gate) -> Installed {
    let is_own = |name: &str| tenant.installed.policy(name).is_some();
    let mut policies = all.policies().iter().filter(|policy| is_own(policy.name())).cloned().collect_vec();
    policies.iter_mut().for_each(|policy| gate.remove(&mut policy["spec"]));
    let bindings = all.bindings().iter().filter(|binding| is_own(binding.text("/spec/policyName")));
    let mut own = all.clone();
    own.set(&Resource::policies(), policies);
    own.set(&Resource::policy_bindings(), bindings.cloned().collect());
    own
}
