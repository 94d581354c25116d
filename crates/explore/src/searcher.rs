//! The state of one search, and the requests that it starts from.

use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use anyhow::Result;
use fencecheck_api::{Object, Resource};
use fencecheck_case::Rego;
use fencecheck_identity::User;
use fencecheck_kinds::Target;
use fencecheck_output::declare_public;
use fencecheck_policy::{BoundPolicy, Proposal, Reads, Solver, Start, Surroundings};
use fencecheck_runner::Surveyor;
use itertools::Itertools;
use serde_json::Value;

use crate::aim::{Aim, Findings, Search};
use crate::case::{Found, with_a_name_of_its_own};
use crate::stage::Stage;
use crate::subjects::Subjects;

/// With no conditions to aim at, each of the user's objects is tried as it is.
const MOST_SEEDS_FOR_REGO: usize = 60;

pub(crate) struct Searcher<'r, 's, 'a> {
    pub aim: Aim,
    pub stage: Stage<'r, 's, 'a>,
    pub subjects: Subjects,
    pub reads: Reads,
    pub solver: Solver,
    pub bases: Vec<Proposal>,
    /// The places of the subjects that have been seen to look at a base.
    pub in_force: HashSet<usize>,
    /// The proposal of each case.
    pub kept: Vec<Proposal>,
    /// No goal gets its first turn once the solver has tried so many edits.
    pub edits_at_most: usize,
    /// How many cases have all of their claims.
    pub completed: usize,
    /// The clauses that have been seen to fail.
    pub failing: HashSet<(String, String)>,
    /// What the server last had against a request for each target.
    pub objections: BTreeMap<Target, String>,
    pub findings: Findings,
}

impl<'r, 's, 'a> Searcher<'r, 's, 'a> {
    pub(crate) async fn new(surveyor: &'r mut Surveyor<'s, 'a>, search: &Search) -> Result<Self> {
        surveyor.await_setup().await?;
        let mut subjects = Subjects::read(surveyor.session, &search.policies, &search.made_up).await?;
        // A comparison owes its evidence to each binding.
        if search.aim != Aim::Comparison {
            subjects.find_repeats();
        }
        subjects.add_variants(surveyor.session, &search.variants).await?;
        let rivals = subjects.rivals.iter().map(|rival| &rival.policy).filter(|_| search.aim == Aim::Catching);
        surveyor.trace(&subjects.searched().chain(rivals).collect_vec()).await?;
        surveyor.open_a_way_past().await?;
        surveyor.begin().await?;
        let mut namespaces = surveyor.session.admin().list(&Resource::namespaces().list("")).await?;
        namespaces.iter_mut().for_each(|namespace| namespace["metadata"]["managedFields"] = Value::Null);
        let solver = Solver::new(Surroundings { params: subjects.params.clone(), namespaces });
        let stage = Stage::new(surveyor, search.aim != Aim::Catching, subjects.searched().any(BoundPolicy::mutates));
        let (bases, in_force, kept, failing, objections, findings) = Default::default();
        Ok(Self {
            aim: search.aim,
            stage,
            reads: subjects.reads(),
            subjects,
            solver,
            bases,
            in_force,
            kept,
            completed: 0,
            edits_at_most: usize::MAX,
            failing,
            objections,
            findings,
        })
    }

    /// What the rules name. A resource that stands for nothing is noted as unreached.
    fn targets(&mut self) -> Vec<Target> {
        let (served, named) = (self.stage.surveyor.session.discovery(), self.reads.texts());
        let rivals = self.subjects.rivals.iter().map(|rival| &rival.policy).filter(|_| self.aim == Aim::Comparison);
        let mut all = Vec::new();
        for rule in self.subjects.searched().chain(rivals).flat_map(BoundPolicy::rules).unique() {
            for resource in rule.texts("/resources") {
                let targets = Target::all_of(rule, resource, served, &named);
                let is_unreached = targets.is_empty() && self.aim != Aim::Review;
                self.findings.unreached.extend(is_unreached.then(|| format!("any request for {resource}")));
                all.extend(targets);
            }
        }
        let kinds = all.iter().map(|target| target.kind.full_name()).unique().collect_vec();
        let rank = |target: &Target| {
            (
                kinds.iter().position(|name| *name == target.kind.full_name()),
                target.subresource.clone(),
                target.operation,
            )
        };
        let distinct = all.into_iter().sorted_by_key(rank).dedup_by(|one, other| rank(one) == rank(other));
        // The sides of a comparison may differ only in the versions that they take.
        let in_each_version = |target: Target| {
            let others = served.resources.iter().filter(|kind| {
                self.aim == Aim::Comparison && kind.is(&target.kind) && kind.version != target.kind.version
            });
            let others = others.map(|kind| Target { kind: kind.clone(), ..target.clone() }).collect_vec();
            [target].into_iter().chain(others)
        };
        distinct.flat_map(in_each_version).collect()
    }

    fn users(&self) -> Vec<User> {
        let session = &self.stage.surveyor.session;
        let principals = session.scenario.principals.iter().map(|principal| session.user_of(&principal.name).clone());
        match (self.reads.caller(), self.aim) {
            (false, _) => vec![User::default()],
            (true, Aim::Catching) => principals.chain([User::default()]).collect(),
            (true, _) => vec![User::named("someone")],
        }
    }

    pub(crate) async fn starts(&mut self, search: &Search) -> Result<Vec<Proposal>> {
        let (targets, users, mut starts) = (self.targets(), self.users(), Vec::new());
        // A policy about Secrets could spell out a password that it forbids.
        if !targets.iter().any(|target| target.kind.is(&Resource::secrets())) {
            self.subjects
                .searched()
                .for_each(|policy| declare_public(&format!("{} {}", policy.name(), policy.policy["spec"])));
        }
        let local = self.subjects.params.iter().zip(&self.subjects.are_local).find(|(_, is_local)| **is_local);
        let namespace = local.map_or("default", |(params, _)| params.object.namespace()).to_owned();
        let is_user_fixed = self.aim == Aim::Catching || !self.reads.caller();
        let is_in_rego = self.subjects.searched().any(|bound| Rego::of(&bound.policy).is_some());
        for target in &targets {
            let (start, has_passed_over) = self.stage.start(target, &search.seeds, &self.reads).await?;
            self.findings.targets.push((target.clone(), (*start.schema).clone()));
            let own = format!("a case from your {}, which the server will not create here", target.kind.kind);
            self.findings.unreached.extend(has_passed_over.then_some(own));
            let mut all = vec![start];
            // One of the user's objects may be far from any that is allowed.
            if self.aim == Aim::Review && search.seeds.iter().any(|seed| target.kind.is_kind_of(seed)) {
                all.insert(0, self.stage.start(target, &[], &self.reads).await?.0);
            }
            let others = search.seeds.iter().filter(|seed| is_in_rego && target.kind.is_kind_of(seed)).skip(1);
            for seed in others.unique().take(MOST_SEEDS_FOR_REGO) {
                let (start, has_passed_over) =
                    self.stage.start(target, std::slice::from_ref(seed), &self.reads).await?;
                all.extend((!has_passed_over).then_some(start));
            }
            let of = |(start, user): (&Start, &User)| {
                let start = Start { user: user.clone(), is_user_fixed, namespace: namespace.clone(), ..start.clone() };
                Proposal::new(Rc::new(start), &self.solver.surroundings)
            };
            starts.extend(all.iter().cartesian_product(&users).map(of));
        }
        Ok(starts)
    }

    pub(crate) fn case_of(&self, proposal: &Proposal) -> Found {
        let renamed = with_a_name_of_its_own(proposal).filter(|_| !self.reads.name());
        let is_harmless = |renamed: &Proposal| self.solver.is_valid(renamed) || !self.solver.is_valid(proposal);
        Found::of(proposal, &renamed.filter(is_harmless).unwrap_or_else(|| proposal.clone()), &self.subjects)
    }
}
