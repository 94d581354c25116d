//! Tells which mutants need not be asked about a request, from their rules and from one trace.
//!
//! No catch comes from here. That takes the mutant's own answer.

use std::collections::HashMap;

use fencecheck_api::{Method, Object, Request, Resource};
use fencecheck_policy::{BoundPolicy, Heard, Mark, Trace};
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
        && (is_kept("matchConditions") || mutated.list("/spec/auditAnnotations").is_empty())
        && (is_kept("variables") || !has_computed_texts(mutated))
}

/// What admission could call a request. An apply or a PUT may create its object.
fn possible_operations(request: &Request) -> &'static [&'static str] {
    match request.method {
        _ if request.is_connect() => &["CONNECT"],
        Method::Create => &["CREATE"],
        Method::Delete => &["DELETE"],
        Method::Get | Method::Replace | Method::Patch(_) => &["CREATE", "UPDATE"],
    }
}

/// Whether a mutant only takes from its policy's rules an operation or resources that are not the request's.
pub(crate) fn spares(Mutant { original, pointer, .. }: &Mutant, request: &Request) -> bool {
    let Some(in_rules) = pointer.strip_prefix("/spec/matchConstraints/resourceRules/") else { return false };
    let is_another_resource =
        |named: &str| named.split('/').next().is_some_and(|plural| plural != "*" && plural != request.resource.plural);
    match in_rules.split('/').collect_vec()[..] {
        [_] => original.texts(&format!("{pointer}/resources")).into_iter().all(is_another_resource),
        [_, "resources", _] => is_another_resource(original.text(pointer)),
        [_, "operations", _] => !possible_operations(request).contains(&original.text(pointer)),
        _ => false,
    }
}

/// The places of the false validations that an answer shows. A refusal shows only the first, but a warning or
/// the audit log may show more.
fn shown_validations(policy: &BoundPolicy, trace: &Trace) -> Option<Vec<usize>> {
    match trace.first_false_validation() {
        Some(first) if policy.binding.texts("/spec/validationActions") == ["Deny"] => Some(vec![first]),
        _ => trace.false_validations(),
    }
}

/// For each binding and params, the messages of the validations that an answer shows. `None` where anything is unclear.
fn objections<'p>(bound: &'p [BoundPolicy], heard: &Heard) -> Option<Vec<Vec<[&'p Value; 3]>>> {
    let of_trace = |policy: &'p BoundPolicy, trace: Trace| {
        let said = |at: usize| {
            ["message", "messageExpression", "reason"].map(|key| &policy.policy["spec"]["validations"][at][key])
        };
        // The default message quotes the expression, which only the server's own answer has right.
        Some(shown_validations(policy, &trace)?.into_iter().map(said).collect_vec())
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

    /// Whether an error is the first thing that a mutant comes to, through each binding and with any params.
    pub(crate) fn only_errs(&self, id: usize, heard: &Heard) -> bool {
        let traces = self.mutants.get(&id).into_iter().flatten().flat_map(|policy| Trace::read(policy, heard));
        traces.map(|trace| trace.lets_by()).all_equal_value() == Ok(Mark::Error)
    }
}

#[cfg(test)]
mod tests {
    use fencecheck_api::PatchType;
    use fencecheck_manifest::{Source, read_objects};
    use serde_json::json;

    use super::*;
    use crate::operators::mutants_of;

    #[test]
    fn a_narrower_rule_spares_only_the_requests_that_it_never_took() {
        let rules = json!([
            {"resources": ["configmaps", "pods/*"], "operations": ["CREATE", "UPDATE", "DELETE"]},
            {"resources": ["*/*"], "operations": ["*"]},
        ]);
        let policy = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingAdmissionPolicy",
            "metadata": {"name": "p"}, "spec": {"matchConstraints": {"resourceRules": rules, "excludeResourceRules": rules}}});
        let mutants = mutants_of(&read_objects(&Source::new("p.json", policy.to_string())).unwrap()[0]);
        let (maps, pods) = (Resource::config_maps(), Resource::pods());
        for (request, spared) in [
            (maps.create(json!({})), "pods/* UPDATE DELETE"),
            (maps.patch("a", "b", PatchType::Apply, json!({})), "pods/* DELETE"),
            (pods.delete("a", ""), "configmaps CREATE UPDATE"),
            (pods.get("a", "b").with_subresource("exec"), "configmaps CREATE UPDATE DELETE"),
            (Resource::secrets().delete("a", "b"), "rule configmaps pods/* CREATE UPDATE"),
        ] {
            let found = mutants.iter().filter(|mutant| spares(mutant, &request));
            assert_eq!(found.flat_map(|mutant| mutant.description.rsplit(' ').next()).join(" "), spared);
        }
    }
}
