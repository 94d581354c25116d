//! Runs a suite. Scenarios that only make dry runs share one control plane, and one wait for its reload.
//!
//! Each of their policies has a gate, and judges only its own scenario's requests. Only a pass is taken from such a
//! run: a scenario that does not hold there is run again alone, and that run is the one reported.

mod group;
mod tenant;

use std::collections::BTreeMap;

use fencecheck_events::{ScenarioReport, Sink};
use fencecheck_scenario::Scenario;
use itertools::Itertools;

use crate::pool::Pool;
use crate::run::{Job, run_scenario};
use crate::worker::Worker;
use group::Group;
use tenant::Tenant;

/// The server tests each request against every gate, so the work grows with the square of their number.
const MOST_TENANTS: usize = 30;

enum Work<'a> {
    Alone(Job<'a>),
    Together(&'a Group<'a>),
}

fn groups<'s>(jobs: &[Job<'s>]) -> Vec<Group<'s>> {
    let main_runs = jobs.iter().filter(|job| !job.mode.negative_control && !job.mode.keep_cluster).collect_vec();
    let mut groups: Vec<Group<'s>> = Vec::new();
    for job in main_runs.iter().filter(|_| main_runs.len() > 1) {
        let Some(tenant) = Tenant::of(job.scenario) else { continue };
        let has_room = |group: &&mut Group<'s>| {
            group.members.len() < MOST_TENANTS && group.members.iter().all(|(_, other)| tenant.can_live_with(other))
        };
        match groups.iter_mut().find(has_room) {
            Some(group) => group.members.push((**job, tenant)),
            None => groups.push(Group { members: vec![(**job, tenant)] }),
        }
    }
    groups.retain(|group| group.members.len() > 1);
    groups
}

/// The reports are in the order of the jobs' numbers.
pub async fn run_suite(pool: &mut Pool, jobs: &[Job<'_>], sink: Sink<'_>) -> Vec<ScenarioReport> {
    let groups = if pool.can_mark_requests { groups(jobs) } else { Vec::new() };
    let hosted = groups.iter().filter_map(|group| Some((group.host()?, group))).collect_vec();
    let is_hosted = |job: &Job<'_>| {
        hosted.iter().flat_map(|(_, group)| &group.members).any(|(member, _)| member.number == job.number)
    };
    let carry_out = async |worker: &mut Worker, scenario: &Scenario, work: Work<'_>| match work {
        Work::Alone(job) => vec![(job.number, run_scenario(worker, &job, sink, &mut ()).await)],
        Work::Together(group) => group.run(worker, scenario, sink).await,
    };
    let together = hosted.iter().map(|(host, group)| (host, Work::Together(group)));
    let alone = jobs.iter().filter(|job| !is_hosted(job)).map(|job| (job.scenario, Work::Alone(*job)));
    let mut reports = BTreeMap::from_iter(pool.run(together.chain(alone).collect(), carry_out).await.concat());
    let again = jobs.iter().filter(|job| !reports.contains_key(&job.number));
    let again = again.map(|job| (job.scenario, Work::Alone(*job))).collect();
    reports.extend(pool.run(again, carry_out).await.concat());
    reports.into_values().collect()
}
