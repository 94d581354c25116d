//! Tells from one trace which mutants did just what their policy did with a request, so that none of those is asked.

use std::collections::HashMap;

use fencecheck_api::{Object, Resource};
use fencecheck_policy::{BoundPolicy, Heard, Trace};
use itertools::Itertools;
use serde_json::Value;

use crate::mutant::Mutant;

/// A policy and those of its mutants that differ from it only in what a trace shows, through each binding.
#[derive(Default)]
pub(crate) struct Traced {
    original: Vec<BoundPolicy>,
    mutants: HashMap<usize, Vec<BoundPolicy>>,
}

/// A variable can change an answer through these too.
fn has_computed_texts(policy: &Value) -> bool {
    let has_message = |validation: &Value| validation["messageExpression"].is_string();
    !policy.list("/spec/auditAnnotations").is_empty() || policy.list("/spec/validations").iter().any(has_message)
}

fn shows_in_a_trace(Mutant { original, mutated, .. }: &Mutant) -> bool {
    let is_kept = |field: &str| original["spec"][field] == mutated["spec"][field];
    Resource::policies().is_kind_of(mutated)
        && ["matchConstraints", "failurePolicy"].into_iter().all(is_kept)
        && (is_kept("variables") || !has_computed_texts(mutated))
}

/// For each binding and params, the messages of the validations that are false. `None` where anything is unclear.
fn objections<'p>(bound: &'p [BoundPolicy], heard: &Heard) -> Option<Vec<Vec<[&'p Value; 3]>>> {
    let of_trace = |policy: &'p BoundPolicy, trace: Trace| {
        let said = |at: usize| {
            ["message", "messageExpression", "reason"].map(|key| &policy.policy["spec"]["validations"][at][key])
        };
        // The default message quotes the expression, which only the server's own answer has right.
        Some(trace.false_validations()?.into_iter().map(said).collect_vec())
            .filter(|all| all.iter().all(|[message, ..]| message.is_string()))
    };
    bound
        .iter()
        .flat_map(|policy| Trace::read(policy, heard).into_iter().map(move |trace| of_trace(policy, trace)))
        .collect()
}

impl Traced {
    /// `written` are the policy and its bindings.
    pub(crate) fn new<'m>(written: &[Value], mutants: impl Iterator<Item = (usize, &'m Mutant)>) -> Self {
        let (policies, bindings): (Vec<_>, Vec<_>) =
            written.iter().partition(|part| Resource::policies().is_kind_of(part));
        let bound = |policy: &Value| bindings.iter().map(|binding| BoundPolicy::new(policy, binding)).collect_vec();
        let mutants: HashMap<_, _> = mutants
            .filter(|(_, mutant)| shows_in_a_trace(mutant))
            .map(|(id, mutant)| (id, bound(&mutant.mutated)))
            .collect();
        Self { original: policies.into_iter().filter(|_| !mutants.is_empty()).flat_map(bound).collect(), mutants }
    }

    pub(crate) fn policies(&self) -> impl Iterator<Item = &BoundPolicy> {
        self.original.iter().chain(self.mutants.iter().sorted_by_key(|(id, _)| **id).flat_map(|(_, bound)| bound))
    }

    /// Those of some mutants that did what the policy did.
    pub(crate) fn unchanged(&self, ids: impl Iterator<Item = usize>, heard: &Heard) -> Vec<usize> {
        let Some(own) = objections(&self.original, heard) else { return Vec::new() };
        ids.filter(|id| self.mutants.get(id).is_some_and(|bound| objections(bound, heard).as_ref() == Some(&own)))
            .collect()
    }
}
