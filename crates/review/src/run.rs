//! Reviews each policy on a shared control plane, and then confirms the repairs.

use std::cell::Cell;

use anyhow::Result;
use fencecheck_events::{ClusterInfo, Event, Exit, Fault, FindingReport, Remarks, Sink, Survey, Surveyed};
use fencecheck_explore::Needs;
use fencecheck_manifest::Node;
use fencecheck_runner::{Pool, Surveyor, Worker, fault_of};
use fencecheck_scenario::Scenario;
use itertools::Itertools;
use serde_json::Value;

use crate::check::Check;
use crate::checks::CHECKS;
use crate::finding::Finding;
use crate::review::Review;
use crate::submission::Submission;
use crate::unit::Unit;

/// What a review came to.
#[derive(Default)]
pub struct Reviewed {
    cluster: ClusterInfo,
    /// How many policies every check got through.
    count: usize,
    /// The names that only such policies have.
    pub(crate) policies: Vec<String>,
    pub(crate) findings: Vec<FindingReport>,
    pub(crate) remarks: Remarks,
}

impl From<Reviewed> for Survey {
    fn from(Reviewed { cluster, count, findings, remarks, .. }: Reviewed) -> Self {
        let (findings, accepted) = findings.into_iter().partition(|finding| finding.accepted.is_none());
        Self { remarks, ..Self::new(cluster, Surveyed::Review { findings, accepted, reviewed: count }) }
    }
}

/// Some checks of one policy.
struct Job<'c> {
    unit: Unit,
    checks: &'c [&'static Check],
    manifests: Vec<Node>,
    needs: Needs,
    scenario: Result<Scenario, Fault>,
}

#[derive(Default)]
struct Outcome {
    cluster: ClusterInfo,
    findings: Vec<(&'static Check, Finding)>,
    remarks: Remarks,
    /// Whether the search saw the policy do anything.
    is_at_work: bool,
    fault: Option<Fault>,
}

impl<'c> Job<'c> {
    fn new(unit: Unit, checks: &'c [&'static Check]) -> Self {
        let manifests = unit.manifests();
        let needs = Needs::of(&manifests.iter().map(Node::json).collect_vec());
        let scenario =
            needs.scenario(&format!("(made for {})", unit.name()), &manifests).map_err(|all| fault_of(all.into()));
        Self { unit, checks, manifests, needs, scenario }
    }

    /// What was found before a fault still counts.
    async fn run(&self, worker: &mut Worker, scenario: &Scenario, seeds: &[Value], sink: Sink<'_>) -> Outcome {
        let mut outcome = Outcome::default();
        outcome.fault = match worker.session(scenario, sink).await {
            Ok(mut session) => {
                let checked = self.check(Surveyor::new(&mut session), seeds, &mut outcome).await;
                checked.err().map(|error| session.fault(error))
            }
            Err(fault) => Some(fault),
        };
        outcome
    }

    async fn check(&self, mut surveyor: Surveyor<'_, '_>, seeds: &[Value], outcome: &mut Outcome) -> Result<()> {
        outcome.cluster = surveyor.cluster();
        self.needs.set_up(&mut surveyor, &self.manifests).await??;
        let mut review = Review::begin(surveyor, &self.unit, &self.needs, seeds).await?;
        outcome.is_at_work = review.has_seen_it_work();
        for check in self.checks {
            outcome.findings.extend(review.run(check).await?.into_iter().map(|finding| (*check, finding)));
            tracing::info!(policy = self.unit.name(), check = check.name, "a check has run");
        }
        outcome.remarks = review.remarks();
        Ok(())
    }
}

/// The outcomes, in the order of the jobs. `ended` hears of each as it comes.
async fn run_all(
    pool: &mut Pool,
    jobs: &[Job<'_>],
    seeds: &[Value],
    sink: Sink<'_>,
    ended: impl Fn(&Job<'_>, &Outcome),
) -> Vec<Outcome> {
    let ready = jobs.iter().filter_map(|job| Some((job.scenario.as_ref().ok()?, job))).collect();
    let work = async |worker: &mut Worker, scenario: &Scenario, job: &Job<'_>| {
        let outcome = job.run(worker, scenario, seeds, sink).await;
        ended(job, &outcome);
        outcome
    };
    let mut done = pool.run(ready, work).await.into_iter();
    let outcome = |job: &Job<'_>| match &job.scenario {
        Ok(_) => done.next().unwrap_or_default(),
        Err(fault) => Outcome { fault: Some(fault.clone()), ..Outcome::default() },
    };
    jobs.iter().map(outcome).collect()
}

type Flaw<'a> = (&'a Unit, &'a &'static Check, &'a Finding);

/// For each finding, the diff of its repair, if the policy then still works, and the check finds only its other flaws.
async fn confirmed_diffs(pool: &mut Pool, flaws: &[Flaw<'_>], seeds: &[Value], sink: Sink<'_>) -> Vec<Option<String>> {
    let (mut jobs, mut offers, mut diffs) = (Vec::new(), Vec::new(), vec![None; flaws.len()]);
    for (at, (unit, check, finding)) in flaws.iter().enumerate() {
        let Some((repaired, diff)) = finding.repair.as_ref().and_then(|repair| unit.after(repair).zip(repair.diff()))
        else {
            continue;
        };
        jobs.push(Job::new(repaired, std::slice::from_ref(*check)));
        offers.push((at, diff));
    }
    if !jobs.is_empty() {
        sink(Event::Progress(format!("trying {} fix(es) on the server", jobs.len())));
    }
    for ((at, diff), outcome) in offers.into_iter().zip(run_all(pool, &jobs, seeds, sink, |_, _| {}).await) {
        let (unit, check, own) = flaws[at];
        let others = flaws
            .iter()
            .filter(|flaw| std::ptr::eq(flaw.0, unit) && flaw.1.name == check.name && flaw.2.about != own.about);
        let remains =
            outcome.findings.iter().any(|(_, finding)| others.clone().all(|flaw| flaw.2.about != finding.about));
        diffs[at] = (outcome.fault.is_none() && outcome.is_at_work && !remains).then_some(diff);
    }
    diffs
}

/// A policy that cannot be reviewed is a fault, and the others go on.
pub async fn review(pool: &mut Pool, submission: &Submission, sink: Sink<'_>) -> Reviewed {
    let (jobs, count) =
        (submission.units.iter().map(|unit| Job::new(unit.clone(), CHECKS)).collect_vec(), Cell::new(0));
    let progress = |job: &Job<'_>, outcome: &Outcome| {
        count.set(count.get() + 1);
        let (name, found) = (job.unit.name(), outcome.findings.len());
        let end = if outcome.fault.is_some() { "not finished".into() } else { format!("{found} finding(s)") };
        sink(Event::Progress(format!("[{}/{}] {name}: {end}", count.get(), jobs.len())));
    };
    let outcomes = run_all(pool, &jobs, &submission.seeds, sink, progress).await;
    let mut reviewed = Reviewed::default();
    reviewed.remarks.unjudged.clone_from(&submission.passed_over);
    reviewed.remarks.notes.clone_from(&submission.notes);
    for (Job { unit, .. }, outcome) in jobs.iter().zip(&outcomes) {
        reviewed.take_in(unit, outcome, sink);
    }
    let named = jobs.iter().zip(&outcomes).map(|(job, outcome)| (job.unit.name().to_owned(), outcome.fault.is_none()));
    let whole = named
        .into_group_map()
        .into_iter()
        .filter(|(name, ends)| !ends.contains(&false) && !submission.left_out.contains(name));
    reviewed.policies = whole.map(|(name, _)| name).collect();
    reviewed
        .remarks
        .notes
        .extend((jobs.is_empty() && !submission.left_out.is_empty()).then(|| "this shard has no policy".into()));
    let flaws = jobs
        .iter()
        .zip(&outcomes)
        .flat_map(|(job, outcome)| outcome.findings.iter().map(|(check, finding)| (&job.unit, check, finding)));
    let flaws = flaws.sorted_by_key(|(_, check, finding)| finding.rank(check)).collect_vec();
    let diffs = confirmed_diffs(pool, &flaws, &submission.seeds, sink).await;
    let report = |((unit, check, finding), diff): (&Flaw<'_>, Option<String>)| finding.report(check, unit, diff);
    reviewed.findings = flaws.iter().zip(diffs).map(report).collect();
    reviewed
}

impl Reviewed {
    fn take_in(&mut self, unit: &Unit, outcome: &Outcome, sink: Sink<'_>) {
        if !outcome.cluster.version.is_empty() {
            self.cluster = outcome.cluster.clone();
        }
        self.remarks.extend(outcome.remarks.clone());
        match &outcome.fault {
            None => self.count += 1,
            Some(fault) if fault.kind == Exit::BadInput => sink(Event::Fault(fault.clone())),
            Some(fault) => {
                let message = format!("the review of {} did not finish: {fault}", unit.name());
                sink(Event::Fault(Fault { message, ..fault.clone() }));
            }
        }
    }
}
