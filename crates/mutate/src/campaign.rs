//! Tries every mutant against every scenario that installs its policy, and pools the catches.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Result, bail};
use fencecheck_api::Object;
use fencecheck_case::{Enforcer, Installed};
use fencecheck_cluster::Tools;
use fencecheck_events::{Event, Exit, Fault, Listing, MutantReport, MutantVerdict, Sink};
use fencecheck_manifest::{Node, Problem, Problems, did_you_mean, nearest};
use fencecheck_runner::{Pool, Worker, declared_objects, fault_of};
use fencecheck_scenario::Scenario;
use serde_json::Value;

use crate::accepted::Accepted;
use crate::mutant::Mutant;
use crate::operators::{mutants_of, policy_name};
use crate::plain::Trial;
use crate::settings::Settings;
use crate::{baseline, fast, offers, outcome, plain};

/// The mutants of some scenarios' policies.
pub struct Campaign<'a> {
    scenarios: &'a [Scenario],
    mutants: Vec<Mutant>,
    listings: Vec<Listing>,
    /// For each scenario, the mutants of what it installs.
    in_scenario: Vec<Vec<usize>>,
    /// For each scenario, whether its mutants can be in force at once.
    is_fast: Vec<bool>,
    accepted: Vec<Accepted>,
    baseline: Vec<Accepted>,
    settings: Settings,
}

/// What is known of one mutant so far.
#[derive(Clone, Default)]
struct Standing {
    caught: Option<String>,
    unviable: Option<String>,
    /// Why a trial could not be finished.
    unfinished: Option<String>,
    /// The scenarios that have had their say.
    tried: BTreeSet<usize>,
    is_rejected: bool,
}

impl Standing {
    fn is_open_in(&self, scenario: usize) -> bool {
        self.caught.is_none() && !self.is_rejected && !self.tried.contains(&scenario)
    }

    fn record(&mut self, scenario: usize, trial: Trial) {
        self.tried.insert(scenario);
        match trial {
            Trial::Caught(by) => drop(self.caught.get_or_insert(by)),
            Trial::OnlyErrors => self.unviable = Some("It only makes CEL errors.".into()),
            Trial::Rejected(why) => {
                (self.unviable, self.is_rejected) = (Some(format!("The server rejects it: {why}")), true)
            }
            Trial::Unnoticed => {}
        }
    }
}

impl<'a> Campaign<'a> {
    /// Finds the mutants. Needs no cluster.
    pub async fn plan(scenarios: &'a [Scenario], tools: &Tools, settings: &Settings) -> Result<Self> {
        let place = |path: &Option<PathBuf>| path.as_ref().and_then(|path| path.canonicalize().ok());
        if place(&settings.accept).is_some_and(|accept| Some(accept) == place(&settings.new_baseline)) {
            bail!(Problem::new("--write-baseline would replace the file that --accept names; name another"));
        }
        let mut accepted: Vec<Accepted> =
            settings.accept.as_deref().map(Accepted::read).transpose()?.unwrap_or_default();
        let is_chosen = |policy: &str| settings.policies.is_empty() || settings.policies.iter().any(|it| it == policy);
        accepted.retain(|entry| is_chosen(&entry.policy));
        let mut campaign: Self = Self {
            scenarios,
            mutants: Vec::new(),
            listings: Vec::new(),
            in_scenario: Vec::new(),
            accepted,
            baseline: settings.baseline.as_deref().map(Accepted::read).transpose()?.unwrap_or_default(),
            settings: settings.clone(),
            is_fast: Vec::new(),
        };
        let mut known: Vec<Value> = Vec::new();
        for scenario in scenarios {
            let objects: Vec<Node> = declared_objects(scenario, tools).await?.manifests;
            let installed: Vec<Value> = objects.iter().map(Node::json).collect();
            for (node, object) in objects.iter().zip(&installed) {
                if !known.contains(object) && policy_name(object).is_some_and(is_chosen) {
                    campaign.mutants.extend(mutants_of(node));
                    campaign.listings.extend(Some(Listing::from(node)).filter(|it| !campaign.listings.contains(it)));
                }
                known.push(object.clone());
            }
            campaign.is_fast.push(!settings.plain && fast::goes_unnoticed(&Installed::declared_in(installed.clone())));
            campaign.in_scenario.push(
                (0..campaign.mutants.len()).filter(|id| installed.contains(&campaign.mutants[*id].original)).collect(),
            );
        }
        campaign.baseline = baseline::still_valid(std::mem::take(&mut campaign.baseline), &campaign.mutants);
        let names: Vec<_> = known.iter().filter_map(policy_name).map(|name| Enforcer::Policy(name.into())).collect();
        settings.policies.iter().try_for_each(|name| Enforcer::Policy(name.clone()).require_among(&names))?;
        let mut problems: Problems = Problems::default();
        for entry in campaign.accepted.iter().filter(|entry| !campaign.mutants.iter().any(|mutant| entry.names(mutant)))
        {
            let similar =
                campaign.mutants.iter().filter(|it| it.policy == entry.policy).map(|it| it.description.as_str());
            let hint = did_you_mean(&entry.mutant, nearest(&entry.mutant, similar));
            problems.add(
                entry.at.problem(format!("this entry is stale: policy {} has no such mutant{hint}", entry.policy)),
            );
        }
        Ok(problems.or(Some(campaign))?)
    }

    /// Reports the mutants without trying them.
    pub fn list(&self, sink: Sink<'_>) {
        if self.has_mutants(sink) {
            let mutants: Vec<MutantReport> =
                self.mutants.iter().map(|mutant| mutant.report(None, String::new())).collect();
            sink(Event::Mutated { mutants, listings: self.listings.clone(), allows_misses: false });
        }
    }

    /// Reports a failure when there is nothing to try.
    pub fn has_mutants(&self, sink: Sink<'_>) -> bool {
        if self.mutants.is_empty() {
            sink(Event::Mutated { mutants: Vec::new(), listings: Vec::new(), allows_misses: false });
            let cause: &str = "there are no mutants, so nothing is proven: no scenario installs a policy in CEL with `apply` or `create`";
            sink(Event::Fault(Fault::new(Exit::Against, cause)));
        }
        !self.mutants.is_empty()
    }

    /// Tries the mutants. The scenarios must have passed unmutated.
    pub async fn run(&self, pool: &mut Pool, sink: Sink<'_>) {
        let standings: RefCell<Vec<Standing>> = RefCell::new(vec![Standing::default(); self.mutants.len()]);
        // Scenarios that the fast way sees whole go first, and of those the largest, since each catch spares all later work.
        let mut order: Vec<usize> = (0..self.scenarios.len()).filter(|at| !self.in_scenario[*at].is_empty()).collect();
        let actions = |at: usize| self.scenarios[at].main_actions();
        order.sort_by_key(|at| (!actions(*at).all(fast::can_see), std::cmp::Reverse(actions(*at).count())));
        sink(Event::Progress(format!("trying {} mutants", self.mutants.len())));
        let homes: BTreeSet<usize> = (0..self.mutants.len()).map(|id| self.home_of(id, &order)).collect();
        let (first, later): (Vec<usize>, Vec<usize>) = order.iter().partition(|at| homes.contains(at));
        for scenarios in [first, later] {
            let batches = scenarios.iter().flat_map(|at| {
                self.in_scenario[*at].chunks(fast::MOST_AT_ONCE).map(|ids| (&self.scenarios[*at], (*at, ids)))
            });
            pool.run(batches.collect(), async |worker, _, (at, ids)| {
                self.try_fast(worker, at, ids, &standings, sink).await
            })
            .await;
        }
        let is_open = |(at, id): &(usize, usize)| standings.borrow()[*id].is_open_in(*at);
        let pairs: Vec<(usize, usize)> =
            order.iter().flat_map(|at| self.in_scenario[*at].iter().map(|id| (*at, *id))).filter(is_open).collect();
        if !pairs.is_empty() {
            sink(Event::Progress(format!("up to {} more runs, with one mutant each", pairs.len())));
        }
        let pairs: Vec<(&Scenario, (usize, usize))> =
            pairs.into_iter().map(|pair| (&self.scenarios[pair.0], pair)).collect();
        pool.run(pairs, async |worker, _, (at, id)| self.try_plain(worker, at, id, &standings, sink).await).await;
        let (mut mutants, mut faults) = self.conclude(&standings.into_inner());
        if self.settings.searches {
            faults.extend(self.offer_cases(pool, &order, &mut mutants, sink).await);
        }
        faults.extend(outcome::gate(&self.settings, &self.mutants, &mutants, sink));
        let allows_misses = self.settings.min_score.is_some() || self.settings.new_baseline.is_some();
        sink(Event::Mutated { mutants, listings: self.listings.clone(), allows_misses });
        faults.into_iter().for_each(|fault| sink(Event::Fault(fault)));
    }

    /// The first scenario that installs a mutant's original.
    fn home_of(&self, id: usize, order: &[usize]) -> usize {
        *order.iter().find(|at| self.in_scenario[**at].contains(&id)).expect("a scenario installs each mutant")
    }

    /// Searches for each policy's misses in the first scenario that installs it.
    async fn offer_cases(
        &self,
        pool: &mut Pool,
        order: &[usize],
        reports: &mut [MutantReport],
        sink: Sink<'_>,
    ) -> Vec<Fault> {
        let missed =
            self.mutants.iter().enumerate().filter(|(id, _)| reports[*id].verdict == Some(MutantVerdict::Missed));
        let mut groups: BTreeMap<(usize, &str), Vec<(usize, &Mutant)>> = BTreeMap::new();
        for (id, mutant) in missed.filter(|(_, it)| it.original.kind().starts_with("Validating")) {
            groups.entry((self.home_of(id, order), &mutant.policy)).or_default().push((id, mutant));
        }
        if !groups.is_empty() {
            sink(Event::Progress("searching for the cases that catch the missed mutants".into()));
        }
        let jobs = groups.iter().map(|((at, _), mutants)| (&self.scenarios[*at], mutants)).collect();
        let results = pool
            .run(jobs, async |worker, scenario, mutants| {
                let mut session = worker.session(scenario, sink).await?;
                offers::search(&mut session, mutants).await.map_err(|error| session.fault(error))
            })
            .await;
        let mut faults = Vec::new();
        for ((at, policy), result) in groups.keys().zip(results) {
            match result {
                Ok(offers) => {
                    faults.extend(outcome::offer(&self.settings, &self.scenarios[*at], &offers, reports, sink))
                }
                Err(fault) => {
                    sink(Event::Progress(format!("could not search for the cases of {policy}: {}", fault.message)))
                }
            }
        }
        faults
    }

    async fn try_fast(
        &self,
        worker: &mut Worker,
        at: usize,
        ids: &[usize],
        standings: &RefCell<Vec<Standing>>,
        sink: Sink<'_>,
    ) {
        let open = ids.iter().filter(|id| standings.borrow()[**id].is_open_in(at));
        let open: Vec<(usize, &Mutant)> = open.map(|id| (*id, &self.mutants[*id])).collect();
        if open.is_empty() || !self.is_fast[at] {
            return;
        }
        if let Ok(mut session) = worker.session(&self.scenarios[at], sink).await {
            for (id, trial) in fast::trials(&mut session, open).await {
                trial.into_iter().for_each(|trial| standings.borrow_mut()[id].record(at, trial));
            }
        }
    }

    async fn try_plain(
        &self,
        worker: &mut Worker,
        at: usize,
        id: usize,
        standings: &RefCell<Vec<Standing>>,
        sink: Sink<'_>,
    ) {
        if !standings.borrow()[id].is_open_in(at) {
            return;
        }
        let trial: Result<Trial, Fault> = match worker.session(&self.scenarios[at], sink).await {
            Ok(mut session) => {
                plain::trial(&mut session, &self.mutants[id]).await.map_err(|error| session.fault(error))
            }
            Err(fault) => Err(fault),
        };
        match trial {
            Ok(trial) => standings.borrow_mut()[id].record(at, trial),
            Err(fault) => standings.borrow_mut()[id].unfinished = Some(fault.message),
        }
    }

    fn conclude(&self, standings: &[Standing]) -> (Vec<MutantReport>, Vec<Fault>) {
        let mut faults: Vec<Fault> = Vec::new();
        let mut mutants: Vec<MutantReport> = Vec::new();
        for (mutant, standing) in self.mutants.iter().zip(standings.iter().cloned()) {
            let entry: Option<&Accepted> = self.accepted.iter().find(|entry| entry.names(mutant));
            let (verdict, detail) = match (standing.caught, standing.unfinished, standing.unviable, entry) {
                (Some(by), ..) => (MutantVerdict::Caught, by),
                (_, Some(why), ..) => {
                    faults.push(Fault::new(
                        Exit::CouldNotTest,
                        format!("could not finish trying \"{}\": {why}", mutant.description),
                    ));
                    mutants.push(mutant.report(Some(MutantVerdict::Unviable), format!("It could not be tried: {why}")));
                    continue;
                }
                (_, _, Some(why), _) => (MutantVerdict::Unviable, why),
                (.., Some(entry)) => (MutantVerdict::Accepted, entry.reason.clone()),
                _ => (MutantVerdict::Missed, mutant.advice.into()),
            };
            if let Some(entry) = entry.filter(|_| verdict != MutantVerdict::Accepted) {
                let stale: Problem =
                    entry.at.problem(format!("this entry is stale, since the mutant is not missed. {detail}"));
                faults.push(fault_of(stale.into()));
            }
            let is_in_baseline =
                verdict == MutantVerdict::Missed && self.baseline.iter().any(|entry| entry.names(mutant));
            let verdict = if is_in_baseline { MutantVerdict::Accepted } else { verdict };
            mutants.push(MutantReport { is_in_baseline, ..mutant.report(Some(verdict), detail) });
        }
        if faults.is_empty() && mutants.iter().all(|it| it.verdict == Some(MutantVerdict::Unviable)) {
            faults.push(Fault::new(Exit::Against, "every mutant is unviable, so nothing is proven"));
        }
        (mutants, faults)
    }
}
