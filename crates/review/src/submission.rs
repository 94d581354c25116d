//! Sorts manifests into policies, each with what comes with it.

use std::path::Path;
use std::rc::Rc;

use fencecheck_api::{Object, Resource};
use fencecheck_case::{Gap, Rego, is_enforcer, rules_for};
use fencecheck_manifest::{Problem, nearest};
use fencecheck_runner::{PolicySet, require_unique_names};
use itertools::Itertools;
use serde_json::Value;

use crate::unit::{Manifest, Unit};

/// What is to be reviewed.
pub struct Submission {
    pub(crate) units: Vec<Unit>,
    /// The sentence for each enforcer that cannot be.
    pub(crate) passed_over: Vec<String>,
    pub(crate) notes: Vec<String>,
    /// The names of the policies that are left to other shards.
    pub(crate) left_out: Vec<String>,
    /// Objects for the search to start from.
    pub seeds: Vec<Value>,
}

fn folder_of(manifest: &Manifest) -> Option<&Path> {
    Path::new(&manifest.node.at.source.name).parent()
}

fn is_a(suffix: &str, manifest: &Manifest) -> bool {
    is_enforcer(&manifest.object) && manifest.object.kind().ends_with(suffix) && Gap::of(&manifest.object).is_none()
}

fn can_bind(binding: &Manifest, policy: &Manifest) -> bool {
    binding.object.kind().strip_suffix("Binding") == Some(policy.object.kind())
}

fn passed_over(object: &Value) -> Option<String> {
    let why = "was not reviewed, since only policies are; `probe` tries a running webhook";
    let webhooks = object["webhooks"].is_array().then(|| format!("{} {} {why}", object.kind(), object.name()));
    Gap::of(object).map(|gap| gap.to_string()).or(webhooks)
}

/// Of several objects of one name, that in the policy's own folder counts. With params there, it takes no other policy's.
fn beside(policy: &Manifest, all: &[Rc<Manifest>]) -> Vec<Rc<Manifest>> {
    let (params, rules) =
        (&policy.object["spec"]["paramKind"], policy.object.list("/spec/matchConstraints/resourceRules"));
    let is_near = |manifest: &Manifest| folder_of(manifest) == folder_of(policy);
    let is_params =
        |object: &Value| params.is_object() && (params.group(), params.kind()) == (object.group(), object.kind());
    let has_its_own = all.iter().any(|manifest| is_params(&manifest.object) && is_near(manifest));
    let is_anothers = |manifest: &Manifest| {
        has_its_own && all.iter().any(|it| is_a("Policy", it) && folder_of(it) == folder_of(manifest))
    };
    let is_needed = |manifest: &&Rc<Manifest>| {
        let object = &manifest.object;
        let is_used = |kind: &Resource| {
            let is_its_group = rules.iter().any(|rule| rule.texts("/apiGroups").contains(&kind.group.as_str()));
            let is_ruled = rules_for(&policy.object, kind).next().is_some();
            kind.is_kind_of(params) || is_ruled && is_its_group || is_near(manifest) && (is_ruled || is_its_group)
        };
        let says_who_is_who = object.group() == Resource::roles().group
            || [Resource::namespaces(), Resource::service_accounts()].iter().any(|kind| kind.is_kind_of(object));
        Resource::crds().is_kind_of(object) && Resource::defined_by(object).iter().any(is_used)
            || is_params(object) && (is_near(manifest) || !is_anothers(manifest))
            || says_who_is_who && is_near(manifest)
    };
    let needed = all.iter().filter(is_needed).sorted_by_key(|manifest| !is_near(manifest));
    needed.unique_by(|it| (it.object.kind(), it.object.namespace(), it.object.name())).cloned().collect()
}

/// A binding goes to the policy in its own folder, or else to each of that name.
fn hand_out(binding: &Rc<Manifest>, units: &mut [Unit]) -> bool {
    let is_named =
        |unit: &&mut Unit| can_bind(binding, &unit.policy) && binding.object["spec"]["policyName"] == unit.name();
    let named = units.iter_mut().filter(is_named).min_set_by_key(|unit| folder_of(&unit.policy) != folder_of(binding));
    let is_handed_out = !named.is_empty();
    named.into_iter().for_each(|unit| unit.bindings.push(Rc::clone(binding)));
    is_handed_out
}

/// One that names no policy was meant for one of a like name, or for the only one in its folder that has no binding.
fn take_in(stray: &Rc<Manifest>, units: &mut [Unit]) {
    let near = units.iter().positions(|unit| folder_of(&unit.policy) == folder_of(stray)).collect_vec();
    let unbound =
        near.iter().copied().filter(|at| units[*at].bindings.is_empty() && can_bind(stray, &units[*at].policy));
    let like = nearest(stray.object.text("/spec/policyName"), unbound.clone().map(|at| units[at].name()));
    match unbound.clone().find(|at| Some(units[*at].name()) == like).or(unbound.exactly_one().ok()) {
        Some(meant) => units[meant].misnamed.push(Rc::clone(stray)),
        None => units[near.first().copied().unwrap_or_default()].strays.push(Rc::clone(stray)),
    }
}

impl Submission {
    /// `name` is what the user called the manifests. Policies in different folders may have the same name.
    pub fn new(name: &str, set: &PolicySet) -> Result<Self, Problem> {
        let all = set.manifests.iter().map(Manifest::new).collect_vec();
        for (_, folder) in
            all.iter().into_group_map_by(|manifest| folder_of(manifest)).into_iter().sorted_by_key(|it| it.0)
        {
            require_unique_names(&folder.iter().map(|manifest| manifest.node.clone()).collect_vec())?;
        }
        let enforcers = |suffix: &'static str| {
            all.iter()
                .filter(move |it| is_a(suffix, it))
                .unique_by(|it| (folder_of(it), it.object.kind(), it.object.name()))
        };
        let alone = |policy: &Rc<Manifest>| {
            let (bindings, misnamed, strays, companions) = Default::default();
            let seeds = Rego::of(&policy.object).map(|_| set.tested_beside(&policy.node)).unwrap_or_default();
            Unit {
                policy: Rc::clone(policy),
                beside: beside(policy, &all),
                seeds,
                bindings,
                misnamed,
                strays,
                companions,
            }
        };
        let mut units = enforcers("Policy").map(alone).collect_vec();
        let passed_over = all.iter().filter_map(|manifest| passed_over(&manifest.object)).unique().collect_vec();
        let notes = set.notes().into_iter().filter(|note| !passed_over.contains(note)).collect_vec();
        if units.is_empty() && set.engines.gaps().is_empty() {
            let cause = format!("{name} holds no admission policy");
            return Err(Problem::new([cause].iter().chain(&passed_over).chain(&notes).join("\n")));
        }
        let has_units = !units.is_empty();
        let strays = enforcers("Binding").filter(|binding| !hand_out(binding, &mut units)).collect_vec();
        strays.into_iter().filter(|_| has_units).for_each(|stray| take_in(stray, &mut units));
        let shared = units.iter().cloned().map(Rc::new).collect_vec();
        for unit in &mut units {
            let is_a_companion =
                |other: &&Rc<Unit>| other.name() != unit.name() && folder_of(&other.policy) == folder_of(&unit.policy);
            unit.companions = shared.iter().filter(is_a_companion).cloned().collect();
        }
        Ok(Self { units, passed_over, notes, left_out: Vec::new(), seeds: Vec::new() })
    }

    /// Gives the search of a constraint in Rego more objects to start from.
    pub fn add_seeds_of(&mut self, constraint: &str, seeds: &[Value]) {
        self.units
            .iter_mut()
            .filter(|unit| unit.name() == constraint)
            .for_each(|unit| unit.seeds.extend_from_slice(seeds));
    }

    /// Keeps one of `total` equal parts, counted from 0.
    pub fn keep_part(&mut self, index: usize, total: usize) {
        for (at, unit) in std::mem::take(&mut self.units).into_iter().enumerate() {
            if at % total == index { self.units.push(unit) } else { self.left_out.push(unit.name().into()) }
        }
        self.passed_over.retain(|_| index == 0);
    }
}

#[cfg(test)]
mod tests {
    use fencecheck_manifest::{Source, read_objects};

    use super::*;

    #[test]
    fn each_binding_goes_to_the_policy_that_it_names_or_was_meant_for() {
        let object = |kind: &str, name: &str, spec: &str| {
            format!(
                "---\n{{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmission{kind}, metadata: {{name: {name}}}, spec: {{{spec}}}}}\n"
            )
        };
        let policy = |name: &str| object("Policy", name, "");
        let binding = |name: &str, policy: &str| object("PolicyBinding", name, &format!("policyName: {policy}"));
        let files = [
            ("a/p.yaml", policy("same") + &binding("in-a", "same") + &binding("stray", "elsewhere")),
            (
                "b/p.yaml",
                policy("same")
                    + &policy("tidy")
                    + &policy("far")
                    + &binding("in-b", "same")
                    + &binding("typo", "tidey"),
            ),
            ("c/p.yaml", binding("in-c", "far")),
        ];
        let nodes =
            files.iter().flat_map(|(name, text)| read_objects(&Source::new(*name, text)).unwrap()).collect_vec();
        let names = |all: &[Rc<Manifest>]| all.iter().map(|it| it.object.name()).join("+");
        let sorted = |unit: &Unit| {
            format!(
                "{}/{}/{}/{}",
                names(&unit.bindings),
                names(&unit.misnamed),
                names(&unit.strays),
                unit.companions.len()
            )
        };
        let units = Submission::new("all", &PolicySet { manifests: nodes, ..PolicySet::default() }).unwrap().units;
        assert_eq!(units.iter().map(sorted).collect_vec(), ["in-a//stray/0", "in-b///2", "/typo//2", "in-c///2"]);
    }
}
