//! The goals of a search, in the order in which they are pursued.

use std::rc::Rc;

use anyhow::Result;
use fencecheck_case::Ruling;
use fencecheck_policy::{Goal, Proposal};
use fencecheck_runner::Surveyor;
use itertools::Itertools;

use crate::aim::{Aim, Findings, Search};
use crate::rounds::Wanted;
use crate::searcher::Searcher;
use crate::subjects::Rival;

/// The budget for telling a policy from its variants, of which many are equal to it. What it cuts off is reported.
const EDITS_FOR_THE_VARIANTS: usize = 30_000;

/// Searches on a cluster that has had its setup, and leaves it unfit for anything else.
pub async fn explore(surveyor: &mut Surveyor<'_, '_>, search: &Search) -> Result<Findings> {
    let mut searcher = Searcher::new(surveyor, search).await?;
    let starts = searcher.starts(search).await?;
    searcher.find_bases(starts).await?;
    tracing::info!(bases = searcher.bases.len(), "the search has its starting points");
    searcher.pursue_all().await?;
    if search.aim == Aim::Review {
        searcher.pursue(searcher.goals_of_a_review()).await?;
    }
    if search.aim == Aim::NewTest && searcher.free_the_params().await? {
        searcher.pursue_all().await?;
    }
    if search.aim == Aim::Comparison {
        searcher.look_around(&search.namespaces, &search.users);
    }
    Ok(searcher.conclude())
}

impl Searcher<'_, '_, '_> {
    /// For each start and policy, the nearest request that the policy looks at and lets by.
    async fn find_bases(&mut self, starts: Vec<Proposal>) -> Result<()> {
        let firsts = self.subjects.searched.iter().copied().filter(|at| !self.subjects.repeats.contains(at));
        self.pursue(self.goals_of_bases(&starts, &firsts.collect_vec())).await?;
        let released = self.subjects.release_repeats(&self.in_force);
        self.pursue(self.goals_of_bases(&starts, &released)).await?;
        let has_a_base = |start: &Proposal| self.bases.iter().any(|base| Rc::ptr_eq(&base.start, &start.start));
        let baseless = starts.into_iter().filter(|start| !has_a_base(start)).collect_vec();
        self.bases.extend(baseless);
        self.bases.sort_by_key(|base| base.start.target.needs_a_stored_object());
        Ok(())
    }

    async fn pursue_all(&mut self) -> Result<()> {
        self.pursue(self.goals_of_conditions()).await?;
        tracing::info!(cases = self.kept.len(), "the conditions have been searched");
        self.edits_at_most = self.solver.edits_tried() + EDITS_FOR_THE_VARIANTS;
        self.pursue(self.goals_of_variants()).await?;
        self.edits_at_most = usize::MAX;
        tracing::info!(cases = self.kept.len(), "the variants have been searched");
        if self.aim == Aim::NewTest { self.complete_the_claims().await } else { Ok(()) }
    }

    /// From now on a case may change the params that came with a policy. False when there are none to change.
    async fn free_the_params(&mut self) -> Result<bool> {
        // Such cases come last, when stored objects may have taken the names that they need.
        let is_freed = !self.reads.name() && self.subjects.free_the_params(self.stage.surveyor.session).await?;
        self.solver.surroundings.params.clone_from(&self.subjects.params);
        Ok(is_freed)
    }

    fn goals_of_bases(&self, starts: &[Proposal], policies: &[usize]) -> Vec<Wanted> {
        let passing = |(start, policy): (&Proposal, &usize)| {
            let goal = Goal::passing(&self.subjects.all[*policy], &self.subjects.others(*policy));
            Wanted { base: Some(start.clone()), ..Wanted::new(goal, *policy, None) }
        };
        starts.iter().cartesian_product(policies).map(passing).collect()
    }

    fn goals_of_conditions(&self) -> Vec<Wanted> {
        let searched = self.subjects.searched.iter().copied().filter(|_| self.aim != Aim::Catching);
        let of_policy = |at: usize| self.goals_of(at).into_iter().map(move |goal| Wanted::new(goal, at, None));
        searched.sorted_by_key(|at| self.subjects.repeats.contains(at)).flat_map(of_policy).collect()
    }

    fn goals_of(&self, at: usize) -> Vec<Goal> {
        let (policy, others) = (&self.subjects.all[at], self.subjects.others(at));
        if self.subjects.repeats.contains(&at) {
            let in_scope = policy.places_in_scope();
            return Goal::of_conditions(policy, &others, |place| in_scope.contains(&place));
        }
        let rival = self
            .subjects
            .rivals
            .iter()
            .filter(|rival| rival.own == at)
            .exactly_one()
            .ok()
            .filter(|_| self.aim == Aim::Comparison);
        let changed = policy.changed_from(rival.map(|rival| &rival.policy));
        let mut goals = Goal::of_conditions(policy, &others, |place| changed.contains(&place));
        if let Some(base) = self.bases.first().filter(|_| rival.is_none()) {
            goals.extend(self.solver.goals_of_members(policy, &others, base));
            goals.extend(self.solver.goals_of_operands(policy, &others, base));
        }
        goals.extend(Goal::of_errors(policy));
        goals
    }

    /// Each kind has routes of its own, and an expression can fail in another way on a delete than on a create.
    fn goals_of_a_review(&self) -> Vec<Wanted> {
        let is_refused = |base: &Proposal| {
            let mut own = self.findings.judged.iter().filter(|judged| judged.case.target == base.start.target);
            own.any(|judged| judged.judgement.verdict == Ruling::Refused)
        };
        let mut all = Vec::new();
        for at in self.subjects.searched.iter().copied().filter(|at| !self.subjects.repeats.contains(at)) {
            let (policy, from) = (&self.subjects.all[at], |base: &Proposal, goal: Goal| Wanted {
                base: Some(base.clone()),
                ..Wanted::new(goal, at, None)
            });
            let unrefused = self.bases.iter().filter(|base| !policy.mutates() && !is_refused(base));
            all.extend(unrefused.map(|base| from(base, Goal::refusing(policy))));
            let sorts =
                self.bases.iter().unique_by(|base| (base.start.target.operation, &base.start.target.subresource));
            all.extend(sorts.cartesian_product(Goal::of_errors(policy)).map(|(base, goal)| from(base, goal)));
        }
        all
    }

    fn goals_of_variants(&self) -> Vec<Wanted> {
        let differing = |(at, rival): (usize, &Rival)| {
            let goal = Goal::differing(&self.subjects.all[rival.own], &rival.policy, &self.subjects.others(rival.own));
            Wanted::new(goal, rival.own, Some(at))
        };
        let rivals = self.subjects.rivals.iter().enumerate();
        rivals.sorted_by_cached_key(|(_, rival)| self.is_likely_the_same(rival)).map(differing).collect()
    }

    /// It differs only in conditions that no request was decided by, so it gets what is left of the budget.
    fn is_likely_the_same(&self, rival: &Rival) -> bool {
        let own = &self.subjects.all[rival.own];
        let (changed, coverage) = (own.changed_from(Some(&rival.policy)), self.findings.coverage.get(own.name()));
        let has_decided = |place: &u64| coverage.is_some_and(|coverage| coverage.has_decided(*place));
        !changed.is_empty() && !changed.iter().any(has_decided)
    }
}
