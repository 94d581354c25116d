//! The changed conditions of a `diff` that no request was seen to be decided by.

use std::collections::HashSet;

use fencecheck_api::Object;
use fencecheck_case::Rego;
use fencecheck_explore::{Findings, owed};
use fencecheck_kinds::Schema;
use fencecheck_policy::{BoundPolicy, Coverage, Covered};
use indexmap::IndexSet;
use itertools::Itertools;

use crate::edited::{SIDES, Side};
use crate::replay::Replayed;
use crate::untold::{self, Shown};

const ADVICE: &str = "supply one with --objects or --scenarios";

/// What all the requests showed of one changed enforcer, through one binding.
pub(crate) struct Seen<'a> {
    policy: &'a BoundPolicy,
    coverage: Coverage,
    schemas: &'a [Schema],
}

/// `replays` are those of one side, with that of the search last.
pub(crate) fn pooled<'a>(replays: impl Iterator<Item = &'a Replayed>, findings: &Findings) -> Vec<Seen<'a>> {
    let replays = replays.collect_vec();
    let seen = |((policy, _), schemas): (&'a (BoundPolicy, Coverage), &'a Vec<Schema>)| {
        let is_it =
            |other: &BoundPolicy| other.name() == policy.name() && other.binding["spec"] == policy.binding["spec"];
        let replayed = replays.iter().flat_map(|replay| &replay.traced.0).filter(|(other, _)| is_it(other));
        let before_mutation = findings.coverage.get(policy.name()).filter(|_| policy.mutates());
        let mut coverage = Coverage::of_verdicts();
        replayed.map(|(_, coverage)| coverage).chain(before_mutation).for_each(|more| coverage.absorb(more));
        Seen { policy, coverage, schemas }
    };
    replays.last().into_iter().flat_map(|search| search.traced.0.iter().zip(&search.schemas)).map(seen).collect()
}

impl Seen<'_> {
    /// The places of its conditions that stand in logic which none of its counterparts has.
    fn changed(&self, own: &Side<'_>, other: &Side<'_>, theirs: &[Seen<'_>]) -> HashSet<u64> {
        let policy = self.policy;
        let from = |counterpart: &BoundPolicy| {
            let has_other_params = own.params_of(&policy.policy, &policy.binding)
                != other.params_of(&counterpart.policy, &counterpart.binding);
            let counterpart =
                BoundPolicy::with_params(&counterpart.policy, &counterpart.binding, has_other_params.into());
            policy.changed_from(Some(&counterpart))
        };
        let is_a_counterpart =
            |other: &&BoundPolicy| theirs.len() == 1 || other.name() == policy.name() || other.has_the_scope_of(policy);
        let each = theirs.iter().map(|seen| seen.policy).filter(is_a_counterpart).map(from);
        each.reduce(|one, other| &one & &other).unwrap_or_else(|| policy.changed_from(None))
    }

    /// Whether it is Rego, or stands for Rego that only the other side has.
    fn is_opposite_rego(&self, own: &[Seen<'_>], theirs: &[Seen<'_>]) -> bool {
        let is_rego = |seen: &&Seen<'_>| Rego::of(&seen.policy.policy).is_some();
        let is_replaced = |name: &str| name == self.policy.name() || own.iter().all(|seen| seen.policy.name() != name);
        is_rego(&self) || theirs.iter().filter(is_rego).any(|seen| is_replaced(seen.policy.name()))
    }

    /// Rego has no conditions to set these against, so each validation owes only a refusal.
    fn gaps_opposite_rego(&self, side: &str) -> Vec<String> {
        let silent = self.coverage.validations(self.policy).into_iter().filter(|validation| !validation.has_been_false);
        silent.map(|validation| format!("on the {side} side no request failed {}; {ADVICE}", validation.name)).collect()
    }

    fn gaps(&self, side: &str, changed: &HashSet<u64>, theirs: &[Seen<'_>]) -> Vec<String> {
        let is_owed = |covered: &Covered| {
            changed.contains(&covered.condition.place) && covered.is_owed() && !covered.is_about_params
        };
        let conditions = self.coverage.conditions(self.policy, self.schemas).into_iter().filter(is_owed);
        let conditions = conditions
            .map(|covered| format!("on the {side} side there was no request for which {}; {ADVICE}", owed(&covered)));
        let is_edited = theirs.iter().all(|seen| seen.policy.policy["spec"] != self.policy.policy["spec"]);
        let unreadable =
            self.policy.unreadable().filter(|_| is_edited).map(|part| format!("the search could not look into {part}"));
        conditions.chain(unreadable).collect()
    }
}

/// A sentence for each part of the edit that decided nothing, with the name of its enforcer.
pub(crate) fn gaps(sides: &[Side<'_>; 2], seen: &[Vec<Seen<'_>>; 2]) -> Vec<(String, String)> {
    let mut all = Vec::new();
    for (at, one) in [0, 1].into_iter().flat_map(|at| seen[at].iter().map(move |one| (at, one))) {
        let (name, theirs) = (one.policy.name(), &seen[1 - at]);
        let Some(bound) = sides[at].named(name).next() else { continue };
        let gaps = if one.is_opposite_rego(&seen[at], theirs) {
            one.gaps_opposite_rego(SIDES[at])
        } else {
            one.gaps(SIDES[at], &one.changed(&sides[at], &sides[1 - at], theirs), theirs)
        };
        all.extend(gaps.into_iter().map(|gap| (name.to_owned(), format!("{} has changed, and {gap}", bound.enforcer))));
    }
    all
}

/// The sentence for a changed condition that the search only samples.
fn sampled_edit(sides: &[Side<'_>; 2], seen: &[Vec<Seen<'_>>; 2]) -> Option<String> {
    // A condition that reads other params is another condition.
    let mut params = IndexSet::new();
    let policies = [0, 1].map(|at| {
        let numbered = |Seen { policy: BoundPolicy { policy, binding, .. }, .. }: &Seen<'_>| {
            BoundPolicy::with_params(policy, binding, params.insert_full(sides[at].params_of(policy, binding)).0)
        };
        seen[at].iter().map(numbered).collect_vec()
    });
    let mut all = [1, 0].into_iter().flat_map(|at| seen[at].iter().zip(&policies[at]).map(move |pair| (at, pair)));
    all.find_map(|(at, (one, numbered))| {
        if one.is_opposite_rego(&seen[at], &seen[1 - at]) {
            return None;
        }
        let rearranged = || one.policy.sampled_together(&one.changed(&sides[at], &sides[1 - at], &seen[1 - at]));
        let condition = numbered.sampled_beyond(&policies[1 - at]).or_else(rearranged)?;
        let enforcer = &sides[at].named(one.policy.name()).next()?.enforcer;
        let doubt = format!("the search only samples `{condition:.100}` on the {} side", SIDES[at]);
        Some(format!("{enforcer} has changed, and {doubt}; supply a request that shows the change"))
    })
}

/// A sentence for each part of the edit that stays in doubt unless some answer has changed.
pub(crate) fn doubts(sides: &[Side<'_>; 2], seen: &[Vec<Seen<'_>>; 2], may_have_versions: bool) -> Vec<String> {
    let ([old, new], mut all) = (seen, Vec::from_iter(sampled_edit(sides, seen)));
    for one in new.iter().filter(|one| !one.is_opposite_rego(new, old)) {
        let is_its_namesake = |other: &&Seen<'_>| other.policy.name() == one.policy.name();
        let has_its_binding =
            |other: &&Seen<'_>| is_its_namesake(other) && other.policy.binding.name() == one.policy.binding.name();
        let has_its_scope = |other: &&Seen<'_>| other.policy.has_the_scope_of(one.policy);
        let earlier = old
            .iter()
            .find(has_its_binding)
            .or_else(|| old.iter().find(is_its_namesake))
            .or_else(|| old.iter().find(has_its_scope));
        let Some((earlier, bound)) = earlier.or(old.first()).zip(sides[1].named(one.policy.name()).next()) else {
            continue;
        };
        let shown = Shown { has_failed: one.coverage.has_failed || earlier.coverage.has_failed, may_have_versions };
        let doubts = untold::doubts(earlier.policy, one.policy, shown).into_iter();
        all.extend(doubts.map(|doubt| format!("{} has changed, and {doubt}; {ADVICE}", bound.enforcer)));
    }
    all
}
