//! One cluster at a time, which runs one scenario at a time and is reset in between.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use fencecheck_api::Resource;
use fencecheck_case::{ActionKind, Topic};
use fencecheck_cluster::{Cluster, Features, Provider, ServerSpec, Tools};
use fencecheck_events::{ClusterInfo, Event, Exit, Fault, Kept, ScenarioReport, Sink};
use fencecheck_manifest::{Problems, Source};
use fencecheck_scenario::{Action, Credential, Scenario};

use crate::fault::fault_of;
use crate::param_kinds::{self, ParamKinds};
use crate::plane::{Need, Plane};
use crate::reset::Baseline;
use crate::session::Session;

/// What every scenario of a run has in common.
#[derive(Clone, Debug)]
pub struct Environment {
    /// Where clusters come from.
    pub provider: Provider,
    /// Where programs come from.
    pub tools: Tools,
    /// Gives impersonated ServiceAccounts real tokens.
    pub real_tokens: bool,
}

/// A running cluster, and what decides whether it can serve another scenario.
struct Running {
    plane: Plane,
    /// What to return to, on a cluster of ours that serves several.
    baseline: Option<Baseline>,
    param_kinds: ParamKinds,
    /// The file of the scenario whose settings it was started with, when it has any.
    started_for: Option<Arc<Source>>,
    features: Features,
    /// Until it has been reset.
    used_by: Option<Usage>,
}

#[derive(Default)]
struct Usage {
    folder: PathBuf,
    kubeconfigs: Vec<(String, String)>,
}

/// One cluster at a time, started when it is first needed.
pub struct Worker {
    environment: Rc<Environment>,
    /// Whether a cluster is worth preparing for a second scenario.
    is_shared: bool,
    running: Option<Running>,
    /// The param kinds of the scenarios that it will run next.
    pub(crate) upcoming_kinds: Vec<Resource>,
    /// Why no plain cluster can be had. Trying again for each scenario would only take as long again.
    cannot_start: Option<Fault>,
}

fn server_spec(scenario: &Scenario) -> ServerSpec {
    let needs = scenario.server.clone();
    ServerSpec {
        flags: needs.flags,
        files: needs.files,
        gates: needs.gates,
        tokens: needs.tokens,
        features: features(scenario),
    }
}

pub(crate) fn has_a_plain_server(scenario: &Scenario) -> bool {
    let spec = server_spec(scenario);
    spec.is_plain() && spec.features == Features::default()
}

pub(crate) fn features(scenario: &Scenario) -> Features {
    Features {
        mutating_policies: scenario.may_install_mutating_policy(),
        proxy_for_kind: scenario.needs_a_process(),
        only_judges: scenario.server.only_judges,
    }
}

impl Running {
    fn suits(&self, started_for: Option<&Arc<Source>>, kinds: &BTreeSet<Resource>, wanted: Features) -> bool {
        let cluster = &self.plane.cluster;
        let has_features = self.features.mutating_policies == wanted.mutating_policies
            && self.features.only_judges == wanted.only_judges
            && (self.features.proxy_for_kind == wanted.proxy_for_kind || cluster.kind != "kind");
        // A scenario that was read again has new random tokens, even when its text is the same.
        self.started_for.as_ref().map(Arc::as_ptr) == started_for.map(Arc::as_ptr)
            && (has_features || !cluster.is_ours())
            && (self.param_kinds.can_resolve(&self.plane, kinds) || self.plane.cluster.kind != "local")
    }

    async fn tidy(&mut self) -> Result<()> {
        let Some(usage) = self.used_by.take() else { return Ok(()) };
        std::fs::remove_dir_all(usage.folder).ok();
        if !self.plane.cluster.is_ours() {
            return self.plane.undo().await.map(drop);
        }
        self.baseline.as_ref().context("no baseline was taken")?.restore(&mut self.plane).await?;
        self.plane.cluster.check()?;
        ensure!(!self.plane.has_lost_type_checker(), "its type checker has crashed");
        Ok(())
    }
}

impl Worker {
    pub(crate) fn new(environment: Rc<Environment>, is_shared: bool) -> Self {
        Self { environment, is_shared, running: None, upcoming_kinds: Vec::new(), cannot_start: None }
    }

    /// A session on a cluster that is as it would be for this scenario alone.
    pub async fn session<'a>(&'a mut self, scenario: &'a Scenario, sink: Sink<'_>) -> Result<Session<'a>, Fault> {
        self.undo().await?;
        let (spec, kinds) = (server_spec(scenario), param_kinds::of(scenario));
        let started_for = (!spec.is_plain()).then(|| scenario.at.source.clone());
        self.running.take_if(|running| !running.suits(started_for.as_ref(), &kinds, spec.features));
        if let Err(why) = self.tidy().await {
            sink(Event::Progress(format!("cannot reuse the cluster: {why:#}")));
        }
        if self.running.is_none() {
            self.cannot_start.clone().map_or(Ok(()), Err)?;
            sink(Event::Progress(format!("{} cluster: starting", self.environment.provider.name())));
            let started = self.start(&spec, started_for).await.map_err(fault_of);
            self.cannot_start = started.as_ref().err().filter(|_| has_a_plain_server(scenario)).cloned();
            self.running = Some(started?);
        }
        let Running { plane, baseline, param_kinds, used_by, .. } =
            self.running.as_mut().expect("one was just started");
        let prepared = param_kinds.prepare(plane, baseline.as_ref(), kinds, &self.upcoming_kinds).await;
        prepared.map_err(|error| fault_of(plane.cluster.explain(error)))?;
        let usage = used_by.insert(Usage::default());
        let session = Session::open(plane, scenario, &self.environment.tools, self.environment.real_tokens)
            .await
            .map_err(fault_of)?;
        *usage = Usage { folder: session.scratch.root.clone(), kubeconfigs: session.actors.kubeconfigs() };
        Ok(session)
    }

    async fn start(&self, spec: &ServerSpec, started_for: Option<Arc<Source>>) -> Result<Running> {
        let cluster = Cluster::start_api_server(&self.environment.provider, &self.environment.tools, spec).await?;
        let param_kinds = ParamKinds::new();
        let mut plane = Plane::new(cluster).await?;
        let mut baseline = None;
        if self.is_shared && plane.cluster.is_ours() {
            baseline = Some(Baseline::take(&mut plane).await.map_err(|error| plane.cluster.explain(error))?);
        }
        Ok(Running { plane, baseline, param_kinds, started_for, features: spec.features, used_by: None })
    }

    /// Undoes the last scenario, or drops the cluster when that cannot be done.
    async fn tidy(&mut self) -> Result<()> {
        let Some(running) = &mut self.running else { return Ok(()) };
        running.tidy().await.inspect_err(|_| self.running = None)
    }

    pub(crate) async fn reset(&mut self) {
        self.cannot_start = None;
        self.tidy().await.ok();
        // A scenario that makes these kinds again would first wait for the same.
        if let Some(running) = self.running.as_mut().filter(|it| it.param_kinds.were_used() && it.baseline.is_some()) {
            running.plane.settle(Need::All, true).await.ok();
        }
    }

    /// Whether a second pass of a scenario would meet what the first did.
    pub(crate) fn can_repeat(&self, scenario: &Scenario) -> bool {
        !matches!(self.environment.provider, Provider::Existing(_))
            || scenario.actions().all(|it| it.kind() != ActionKind::Program)
    }

    pub(crate) fn expected_cluster(&self) -> ClusterInfo {
        let unknown = || ClusterInfo { kind: self.environment.provider.name().into(), version: String::new() };
        self.running.as_ref().map_or_else(unknown, |running| running.plane.info())
    }

    /// After a scenario: keeps the cluster when asked to, and leaves an existing one as it was found.
    pub(crate) async fn release(&mut self, keep: bool, report: &mut ScenarioReport) -> Result<(), Fault> {
        if let Some(Running { mut plane, used_by, .. }) = self.running.take_if(|_| keep) {
            let cluster = Rc::get_mut(&mut plane.cluster).expect("no action is under way");
            cluster.webhooks.stop_all();
            cluster.keep().map_err(fault_of)?;
            report.kept = Some(Kept {
                kubeconfigs: used_by.unwrap_or_default().kubeconfigs,
                audit_log: cluster.audit_log_path().display().to_string(),
                remove: format!("fencecheck clean {}", cluster.folder.name()),
            });
        }
        self.undo().await
    }

    pub(crate) async fn undo(&mut self) -> Result<(), Fault> {
        self.running.iter().for_each(|running| running.plane.cluster.webhooks.stop_all());
        let Some(running) = self.running.as_mut().filter(|it| !it.plane.cluster.is_ours() && it.used_by.is_some())
        else {
            return Ok(());
        };
        let left = running.plane.undo().await;
        running.used_by = None;
        let cause = match left {
            Ok(left) if left.is_empty() => return Ok(()),
            Ok(left) => format!("left on the cluster:\n{}", left.join("\n")),
            Err(error) => format!("could not undo the run, and objects may be left: {error:#}"),
        };
        Err(Fault::new(Exit::CouldNotTest, cause))
    }
}

/// What a scenario asks for that an existing cluster cannot give. Checked before anything starts.
pub fn unfit_for_existing(scenario: &Scenario, allow_run: bool) -> Problems {
    let mut problems = Problems::default();
    if server_spec(scenario).has_settings() {
        problems.add(
            scenario.at.problem("an existing cluster cannot be given this scenario's `cluster` settings").unquoted(),
        );
    }
    for principal in &scenario.principals {
        problems.add(principal.at.problem(match principal.credential {
            Credential::StaticToken(_) => {
                "an existing cluster cannot offer a static token: a server reads its token file only at start"
            }
            Credential::Certificate if principal.user.groups.iter().any(|group| group == "system:masters") => {
                "an existing cluster cannot offer this certificate: its signing API refuses the group system:masters"
            }
            _ => continue,
        }));
    }
    if let Some(action) = scenario.actions().find(|it| !allow_run && it.kind() == ActionKind::Program) {
        let cause = "fencecheck can neither guard nor undo what a program writes to an existing cluster; --allow-run accepts that";
        problems.add(action.at.problem(cause));
    }
    for action in scenario.actions().filter(|action| action.operation.webhook().is_some()) {
        problems.add(action.at.problem("an existing cluster cannot call a process on this machine"));
    }
    let needs_the_log = |action: &&Action| {
        let expectation = action.expectation();
        let mut mutators = expectation.about(Topic::Mutation).filter_map(|claim| claim.enforcer());
        expectation.reads(Topic::AuditLog) || mutators.any(|it| it.policy().is_none())
    };
    for action in scenario.actions().filter(needs_the_log) {
        problems.add(action.at_expectation().problem("the audit log of an existing cluster cannot be read"));
    }
    problems
}
