//! The goals of a search, in the order in which they are pursued.

use std::rc::Rc;

use anyhow::Result;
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
        let passing = |(start, policy): (&Proposal, &usize)| {
            let goal = Goal::passing(&self.subjects.all[*policy], &self.subjects.others(*policy));
            Wanted { base: Some(start.clone()), ..Wanted::new(goal, *policy, None) }
        };
        let wanted = starts.iter().cartesian_product(&self.subjects.searched).map(passing).collect();
        self.pursue(wanted).await?;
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
        let is_freed = !self.reads.name()
            && self.subjects.free_the_params(self.stage.surveyor.session, &mut self.stage.schemas).await?;
        self.solver.surroundings.params.clone_from(&self.subjects.params);
        Ok(is_freed)
    }

    fn goals_of_conditions(&self) -> Vec<Wanted> {
        let mut all = Vec::new();
        for at in self.subjects.searched.iter().copied().filter(|_| self.aim != Aim::Catching) {
            let (policy, others) = (&self.subjects.all[at], self.subjects.others(at));
            let rival =
                self.subjects.rivals.iter().find(|rival| rival.own == at).filter(|_| self.aim == Aim::Comparison);
            let changed = policy.changed_from(rival.map(|rival| &rival.policy));
            let mut goals = Goal::of_conditions(policy, &others, |place| changed.contains(&place));
            if let Some(base) = self.bases.first().filter(|_| rival.is_none()) {
                goals.extend(self.solver.goals_of_members(policy, &others, base));
            }
            goals.extend(Goal::of_errors(policy));
            all.extend(goals.into_iter().map(|goal| Wanted::new(goal, at, None)));
        }
        all
    }

    fn goals_of_variants(&self) -> Vec<Wanted> {
        let differing = |(at, rival): (usize, &Rival)| {
            let goal = Goal::differing(&self.subjects.all[rival.own], &rival.policy, &self.subjects.others(rival.own));
            Wanted::new(goal, rival.own, Some(at))
        };
        self.subjects.rivals.iter().enumerate().map(differing).collect()
    }
}
