//! Shares control planes among scenarios. A cluster runs one scenario at a time, and is reset in between.

use std::cell::RefCell;
use std::collections::{BTreeSet, VecDeque};
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::Result;
use fencecheck_api::Resource;
use fencecheck_cluster::{Provider, ServerSpec, Tools};
use fencecheck_manifest::Position;
use fencecheck_scenario::{Scenario, Verb};
use futures::future::join_all;

use crate::in_force::Need;
use crate::plane::Plane;
use crate::{ClusterInfo, Event, Exit, Fault, Kept, ScenarioReport, Session, Sink, param_kinds};

/// More param kinds than a server could get through before it forgets them.
const KINDS_SHOWN_AT_ONCE: usize = 20;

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

/// One cluster at a time, started when it is first needed.
pub struct Worker {
    environment: Rc<Environment>,
    /// Whether a cluster is worth preparing for a second scenario.
    shared: bool,
    plane: Option<Plane>,
    /// The scenario whose settings the cluster was started with, when it has any.
    started_for: Option<Position>,
    /// The last session's private folder and kubeconfigs, until the cluster has been reset.
    used: Option<(PathBuf, Vec<(String, String)>)>,
    upcoming_kinds: Vec<Resource>,
    /// Why no plain cluster can be had. Trying again for each scenario would only take as long again.
    cannot_start: Option<Fault>,
}

impl Worker {
    /// A session on a cluster that is as it would be for this scenario alone.
    pub async fn session<'a>(&'a mut self, scenario: &'a Scenario, sink: Sink<'_>) -> Result<Session<'a>, Fault> {
        let fault = |error: anyhow::Error| Fault::from(&error);
        self.undo().await?;
        self.prepare(scenario, sink).await?;
        let plane: &mut Plane = self.plane.as_mut().expect("prepare leaves a cluster");
        self.used = Some(Default::default());
        let session: Session = Session::open(plane, scenario, &self.environment).await.map_err(fault)?;
        let kubeconfigs =
            session.actors.iter().map(|(name, actor)| (name.clone(), actor.kubeconfig.display().to_string()));
        self.used = Some((session.scratch.root.clone(), kubeconfigs.collect()));
        Ok(session)
    }

    async fn prepare(&mut self, scenario: &Scenario, sink: Sink<'_>) -> Result<(), Fault> {
        let needs = scenario.server.clone();
        let spec: ServerSpec =
            ServerSpec { flags: needs.flags, files: needs.files, gates: needs.gates, tokens: needs.tokens };
        let started_for: Option<Position> = (!spec.is_plain()).then(|| scenario.at.clone());
        let kinds: BTreeSet<Resource> = param_kinds::of(scenario);
        // A scenario that was read again has new random tokens, even when its text is the same.
        let is_same = |a: &Position, b: &Position| std::sync::Arc::ptr_eq(&a.source, &b.source);
        let suits: bool = self.plane.as_ref().is_some_and(|plane| {
            let settings: bool = match (&self.started_for, &started_for) {
                (Some(a), Some(b)) => is_same(a, b),
                (a, b) => a.is_none() && b.is_none(),
            };
            settings && (plane.can_resolve(&kinds) || plane.cluster.kind != "local")
        });
        if suits && let Err(why) = self.tidy().await {
            sink(Event::Progress(format!("cannot reuse the cluster: {why:#}")));
        }
        if !suits || self.plane.is_none() {
            (self.plane, self.used) = (None, None);
            if let Some(fault) = self.cannot_start.clone() {
                return Err(fault);
            }
            sink(Event::Progress(format!("{} cluster: starting", self.environment.provider.name())));
            let started =
                Plane::start(&self.environment, &spec, self.shared).await.map_err(|error| Fault::from(&error));
            self.cannot_start = started.as_ref().err().filter(|_| spec.is_plain()).cloned();
            (self.plane, self.started_for) = (Some(started?), started_for);
        }
        let plane: &mut Plane = self.plane.as_mut().expect("one was just started");
        prepare_param_kinds(plane, kinds, &self.upcoming_kinds)
            .await
            .map_err(|error| Fault::from(&plane.cluster.explain(error)))
    }

    /// Undoes the last scenario, or drops the cluster when that cannot be done.
    async fn tidy(&mut self) -> Result<()> {
        let (Some((folder, _)), Some(plane)) = (self.used.take(), &mut self.plane) else { return Ok(()) };
        std::fs::remove_dir_all(folder).ok();
        let undone: Result<()> =
            if plane.cluster.is_ours() { plane.reset().await } else { plane.undo().await.map(drop) };
        undone.inspect_err(|_| self.plane = None)
    }

    /// Whether a second pass of a scenario would meet what the first did.
    pub(crate) fn can_repeat(&self, scenario: &Scenario) -> bool {
        !matches!(self.environment.provider, Provider::Existing(_))
            || !scenario.actions().any(|action| matches!(action.spec.verb(), Verb::Run(_)))
    }

    pub(crate) fn expected_cluster(&self) -> ClusterInfo {
        let unknown = || ClusterInfo { kind: self.environment.provider.name().into(), version: String::new() };
        self.plane.as_ref().map_or_else(unknown, Plane::info)
    }

    /// After a scenario: keeps the cluster when asked to, and leaves an existing one as it was found.
    pub(crate) async fn release(&mut self, keep: bool, report: &mut ScenarioReport) -> Result<(), Fault> {
        if let Some(mut plane) = self.plane.take_if(|_| keep) {
            plane.cluster.keep().map_err(|error| Fault::from(&error))?;
            let remove: String = format!("fencecheck clean {}", plane.cluster.folder.name());
            let audit_log: String = plane.cluster.audit_log_path().display().to_string();
            report.kept = Some(Kept { kubeconfigs: self.used.take().unwrap_or_default().1, audit_log, remove });
        }
        self.undo().await
    }

    async fn undo(&mut self) -> Result<(), Fault> {
        let Some(plane) = self.plane.as_mut().filter(|plane| !plane.cluster.is_ours() && self.used.is_some()) else {
            return Ok(());
        };
        let left: Result<Vec<String>> = plane.undo().await;
        self.used = None;
        match left {
            Ok(left) if left.is_empty() => Ok(()),
            Ok(left) => Err(Fault::new(Exit::CouldNotTest, format!("left on the cluster:\n{}", left.join("\n")))),
            Err(error) => Err(Fault::new(
                Exit::CouldNotTest,
                format!("could not undo the run, and objects may be left: {error:#}"),
            )),
        }
    }
}

async fn prepare_param_kinds(plane: &mut Plane, kinds: BTreeSet<Resource>, upcoming: &[Resource]) -> Result<()> {
    if kinds.is_empty() {
        return Ok(());
    }
    let all: Vec<Resource> = kinds
        .iter()
        .chain(upcoming.iter().filter(|it| !kinds.contains(it)))
        .take(KINDS_SHOWN_AT_ONCE)
        .cloned()
        .collect();
    if all.len() > 1 && plane.baseline.is_some() && !plane.in_force.resolved_a_param_kind {
        plane.show_kinds(all.into_iter().rev().collect()).await?;
        plane.reset().await?;
    }
    // The server must drop its cache of a kind whose CRD is about to be made anew.
    if !kinds.is_disjoint(&plane.last_param_kinds) {
        plane.settle(Need::All, true).await?;
    }
    plane.last_param_kinds = kinds;
    Ok(())
}

/// The workers of a run. Dropping it removes their clusters.
pub struct Pool {
    workers: Vec<Worker>,
}

impl Pool {
    /// `shared` says that a cluster may serve more than one pass.
    pub fn new(environment: Environment, size: usize, shared: bool) -> Self {
        let environment: Rc<Environment> = Rc::new(environment);
        let worker = |_| Worker {
            environment: Rc::clone(&environment),
            shared,
            plane: None,
            started_for: None,
            used: None,
            upcoming_kinds: Vec::new(),
            cannot_start: None,
        };
        Self { workers: (0..size.max(1)).map(worker).collect() }
    }

    /// Does each job on some worker, and returns the results in the jobs' order.
    pub async fn run<'s, J, R>(
        &mut self,
        jobs: Vec<(&'s Scenario, J)>,
        work: impl AsyncFn(&mut Worker, &'s Scenario, J) -> R,
    ) -> Vec<R> {
        // Scenarios with custom params go first, while their server remembers the kinds that it was shown.
        let mut own: Vec<VecDeque<(usize, (&Scenario, J))>> = self.workers.iter().map(|_| VecDeque::new()).collect();
        let (with_kinds, others): (Vec<_>, VecDeque<_>) = {
            let (a, b): (Vec<_>, Vec<_>) =
                jobs.into_iter().enumerate().partition(|(_, (scenario, _))| !param_kinds::of(scenario).is_empty());
            (a, b.into())
        };
        with_kinds.into_iter().enumerate().for_each(|(at, job)| own[at % self.workers.len()].push_back(job));
        let (others, work) = (&RefCell::new(others), &work);
        let drain = self.workers.iter_mut().zip(own).map(|(worker, mut own)| async move {
            let mut results: Vec<(usize, R)> = Vec::new();
            while let Some((index, (scenario, job))) = own.pop_front().or_else(|| others.borrow_mut().pop_front()) {
                worker.upcoming_kinds =
                    param_kinds::all_of(own.iter().take(KINDS_SHOWN_AT_ONCE).map(|(_, (scenario, _))| *scenario));
                results.push((index, work(worker, scenario, job).await));
            }
            results
        });
        let mut results: Vec<(usize, R)> = join_all(drain).await.into_iter().flatten().collect();
        results.sort_by_key(|(index, _)| *index);
        results.into_iter().map(|(_, result)| result).collect()
    }

    /// Resets every cluster now, so that the next scenario can start at once.
    pub async fn warm_up(&mut self) {
        for worker in &mut self.workers {
            worker.cannot_start = None;
            worker.tidy().await.ok();
            if let Some(plane) = worker.plane.as_mut().filter(|plane| plane.cluster.is_ours()) {
                plane.settle(Need::All, true).await.ok();
            }
        }
    }

    /// Undoes what an interrupted scenario has created on an existing cluster.
    pub async fn undo(&mut self) -> Result<(), Fault> {
        join_all(self.workers.iter_mut().map(Worker::undo)).await.into_iter().collect()
    }
}
