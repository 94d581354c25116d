//! Shares control planes among scenarios.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use fencecheck_cluster::Provider;
use fencecheck_events::Fault;
use fencecheck_scenario::Scenario;
use futures::future::join_all;
use itertools::Itertools;

use crate::param_kinds;
use crate::worker::{Environment, Worker, features};

/// The workers of a run. Dropping it removes their clusters.
pub struct Pool {
    /// Whether the clusters are ours, and a principal without a credential of its own is impersonated.
    pub(crate) can_mark_requests: bool,
    workers: Vec<Worker>,
}

impl Pool {
    /// `is_shared` says that a cluster may serve more than one pass.
    pub fn new(environment: Environment, size: usize, is_shared: bool) -> Self {
        let can_mark_requests = !matches!(environment.provider, Provider::Existing(_)) && !environment.real_tokens;
        let environment = Rc::new(environment);
        let workers = (0..size.max(1)).map(|_| Worker::new(Rc::clone(&environment), is_shared)).collect();
        Self { can_mark_requests, workers }
    }

    /// Does each job on some worker, and returns the results in the jobs' order.
    pub async fn run<'s, J, R>(
        &mut self,
        jobs: Vec<(&'s Scenario, J)>,
        work: impl AsyncFn(&mut Worker, &'s Scenario, J) -> R,
    ) -> Vec<R> {
        // Scenarios with custom params go first, while their server remembers the kinds that it was shown.
        // Those with the same features stay together, since another feature takes another server.
        let jobs = jobs.into_iter().enumerate().sorted_by_cached_key(|(_, (it, _))| features(it));
        let (with_kinds, others): (VecDeque<_>, _) = jobs.partition(|(_, (it, _))| !param_kinds::of(it).is_empty());
        let mut own = self.workers.iter().map(|_| VecDeque::new()).collect_vec();
        with_kinds.into_iter().enumerate().for_each(|(at, job)| own[at % self.workers.len()].push_back(job));
        let (others, work) = (&RefCell::new(others), &work);
        let drain = self.workers.iter_mut().zip(own).map(|(worker, mut own)| async move {
            let mut results = Vec::new();
            while let Some((index, (scenario, job))) = own.pop_front().or_else(|| others.borrow_mut().pop_front()) {
                let upcoming = own.iter().take(param_kinds::SHOWN_AT_ONCE).flat_map(|(_, (it, _))| param_kinds::of(it));
                worker.upcoming_kinds = upcoming.dedup().collect();
                results.push((index, work(worker, scenario, job).await));
            }
            results
        });
        join_all(drain)
            .await
            .into_iter()
            .flatten()
            .sorted_by_key(|(index, _)| *index)
            .map(|(_, result)| result)
            .collect()
    }

    /// Resets every cluster now, so that the next scenario can start at once.
    pub async fn reset(&mut self) {
        join_all(self.workers.iter_mut().map(Worker::reset)).await;
    }

    /// Undoes what an interrupted scenario has created on an existing cluster.
    pub async fn undo(&mut self) -> Result<(), Fault> {
        join_all(self.workers.iter_mut().map(Worker::undo)).await.into_iter().collect()
    }
}
