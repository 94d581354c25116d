//! The enforcers that the sides of a `diff` differ in. "No difference" says nothing of an edit that no request reached.

use std::collections::{BTreeSet, HashSet};

use fencecheck_api::{Object, Resource};
use fencecheck_case::{Bound, Gap, Translation, takes};
use fencecheck_events::EnforcerReport;
use fencecheck_policy::BoundPolicy;
use itertools::{Itertools, iproduct};
use serde_json::{Value, json};

pub(crate) const SIDES: [&str; 2] = ["old", "new"];
const OPERATIONS: [&str; 4] = ["CREATE", "UPDATE", "DELETE", "CONNECT"];

/// What a rule can tell about a request.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Target {
    pub kind: Resource,
    pub subresource: String,
    pub operation: &'static str,
}

/// What a `diff` has seen.
#[derive(Default)]
pub(crate) struct Evidence {
    /// Of each request that both sides answered.
    pub targets: BTreeSet<Target>,
    /// The enforcers that judged a request with no made-up params, by name.
    judges: HashSet<String>,
    /// Those that judged one with made-up params.
    guessers: HashSet<String>,
}

/// The old or the new side.
pub(crate) struct Side<'a> {
    /// As the server has stored them, with its defaults.
    pub enforcers: &'a [Bound],
    /// All that came with them.
    pub objects: &'a [Value],
}

fn is_params_of(policy: &Value, binding: &Value, object: &Value) -> bool {
    let name = binding["spec"]["paramRef"]["name"].as_str();
    policy["spec"]["paramKind"].kind() == object.kind() && name.is_none_or(|name| name == object.name())
}

/// Its rules and its exclusions, and then its binding's.
fn rule_lists(bound: &Bound) -> [(&[Value], &[Value]); 2] {
    let of_binding = bound.binding.as_ref().map_or(&Value::Null, |binding| &binding["spec"]["matchResources"]);
    [&bound.policy["spec"]["matchConstraints"], of_binding]
        .map(|matching| (matching.list("/resourceRules"), matching.list("/excludeResourceRules")))
}

impl Target {
    fn is_in(&self, rule: &Value) -> bool {
        takes(rule, &self.kind, &self.subresource, self.operation)
    }

    fn reaches(&self, bound: &Bound) -> bool {
        let passes = |(rules, exclusions): (&[Value], &[Value])| {
            (rules.is_empty() || rules.iter().any(|rule| self.is_in(rule)))
                && !exclusions.iter().any(|rule| self.is_in(rule) && rule.list("/resourceNames").is_empty())
        };
        bound.binding.is_some() && rule_lists(bound).into_iter().all(passes)
    }

    /// All that one of a rule's `resources` stands for. A wildcard stays one.
    fn named_by<'r>(rule: &'r Value, resource: &'r str) -> impl Iterator<Item = Self> + 'r {
        let (plural, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        iproduct!(rule.texts("/apiGroups"), OPERATIONS).map(move |(group, operation)| Self {
            kind: Resource { group: group.into(), plural: plural.into(), ..Resource::default() },
            subresource: subresource.into(),
            operation,
        })
    }
}

/// A policy's spec without its expressions and messages.
fn settings_of(policy: &Value) -> Value {
    let is_logic = |key: &str| ["matchConditions", "variables", "validations", "mutations"].contains(&key);
    let settings = policy["spec"].as_object().into_iter().flatten().filter(|(key, _)| !is_logic(key));
    settings.map(|(key, value)| (key.clone(), value.clone())).collect()
}

impl<'a> Side<'a> {
    pub(crate) fn named(&self, name: &str) -> impl Iterator<Item = &'a Bound> {
        self.enforcers.iter().filter(move |bound| bound.policy.name() == name)
    }

    pub(crate) fn params_of(&self, policy: &Value, binding: &Value) -> Vec<&'a Value> {
        self.objects.iter().filter(|object| is_params_of(policy, binding, object)).collect()
    }

    /// All that decides an enforcer's verdicts through one binding. Their names do not.
    fn substance(&self, bound: &Bound) -> Option<(Value, BoundPolicy)> {
        let binding = bound.binding.as_ref()?;
        let mut spec = binding["spec"].clone();
        spec.as_object_mut().map(|spec| spec.shift_remove("policyName"));
        Some((
            json!([
                settings_of(&bound.policy),
                Translation::hidden_logic(&bound.policy),
                spec,
                self.params_of(&bound.policy, binding)
            ]),
            BoundPolicy::new(&bound.policy, binding),
        ))
    }

    /// Its enforcers that the other side has under no name.
    pub(crate) fn changed_from(&self, other: &Self) -> Vec<&'a Bound> {
        let theirs = other.enforcers.iter().filter_map(|bound| other.substance(bound)).collect_vec();
        let is_new = |(settings, logic): (Value, BoundPolicy)| {
            !theirs.iter().any(|their| their.0 == settings && their.1.means_the_same_as(&logic))
        };
        self.enforcers.iter().filter(|bound| self.substance(bound).is_some_and(is_new)).collect()
    }
}

impl Evidence {
    /// Takes in one side's replay. `made_up` are the objects that were invented for it.
    pub(crate) fn add_judges(&mut self, side: &Side<'_>, reports: &[EnforcerReport], made_up: &[Value]) {
        for EnforcerReport { name, .. } in reports.iter().filter(|report| report.judged > 0) {
            let takes = |bound: &Bound, object: &Value| {
                is_params_of(&bound.policy, bound.binding.as_ref().unwrap_or(&Value::Null), object)
            };
            let has_guessed = side.named(name).any(|bound| made_up.iter().any(|object| takes(bound, object)));
            if has_guessed { &mut self.guessers } else { &mut self.judges }.insert(name.clone());
        }
    }

    /// Whether a kind that was tried has several versions, or is a custom one that may have more elsewhere.
    pub(crate) fn may_have_versions(&self, crds: &[&Value]) -> bool {
        let kinds = self.targets.iter().map(|target| (target.kind.full_name(), &target.kind.version)).unique();
        let names = kinds.map(|(name, _)| name).collect_vec();
        !names.iter().all_unique() || crds.iter().any(|crd| names.iter().any(|name| name == crd.name()))
    }

    /// A sentence for each part of the edit that went untested, with the name of its enforcer.
    pub(crate) fn gaps(&self, sides: &[Side<'_>; 2]) -> Vec<(String, String)> {
        let [old, new] = sides;
        let changed = [old.changed_from(new), new.changed_from(old)].concat();
        changed.into_iter().filter_map(|bound| Some((bound.policy.name().into(), self.gap_in(bound, sides)?))).collect()
    }

    fn gap_in(&self, bound: &Bound, sides: &[Side<'_>; 2]) -> Option<String> {
        let name = bound.policy.name();
        if let Some(gap) = Gap::of(&bound.policy) {
            return Some(format!("{gap}; the sides differ in it"));
        }
        let gap = if self.judges.contains(name) {
            let untried = Some(self.untried_resources(bound, sides)).filter(|all| !all.is_empty())?.join(", ");
            format!("no request tried that on {untried}; supply one with --scenarios")
        } else if self.guessers.contains(name) {
            "its params were made up; put them beside the policy".into()
        } else {
            "judged no request; supply one with --objects or --scenarios".into()
        };
        Some(format!("{} has changed, and {gap}", bound.enforcer))
    }

    /// The resources that lack a request which a changed enforcer takes, or one which only one side takes.
    fn untried_resources<'a>(&self, changed: &Bound, sides: &[Side<'a>; 2]) -> Vec<&'a str> {
        let name = changed.policy.name();
        let is_taken = |target: &Target| target.reaches(changed);
        let divides =
            |target: &Target| !sides.iter().map(|side| side.named(name).any(|bound| target.reaches(bound))).all_equal();
        let lists = sides.iter().flat_map(|side| side.named(name)).flat_map(rule_lists);
        let rules = lists.flat_map(|(rules, exclusions)| rules.iter().chain(exclusions));
        let named = rules.flat_map(|rule| rule.texts("/resources").into_iter().map(move |resource| (rule, resource)));
        let untried = named
            .filter(|(rule, resource)| self.lacks(rule, resource, is_taken) || self.lacks(rule, resource, divides));
        untried.map(|(_, resource)| resource).unique().sorted().collect()
    }

    /// Whether one of a rule's `resources` has requests that matter, and none of them was tried.
    fn lacks(&self, rule: &Value, resource: &str, matters: impl Fn(&Target) -> bool) -> bool {
        let of_resource = json!({"apiGroups": ["*"], "operations": ["*"], "resources": [resource]});
        Target::named_by(rule, resource).any(|target| matters(&target))
            && !self.targets.iter().any(|target| target.is_in(&of_resource) && matters(target))
    }
}

#[cfg(test)]
mod tests {
    use fencecheck_case::Enforcer;

    use super::*;

    fn bound(resources: &[&str], operations: &[&str], excluded: &[&str]) -> Bound {
        let rule = |resources: &[&str]| json!([{"apiGroups": [""], "resources": resources, "operations": operations}]);
        let policy = json!({"spec": {"matchConstraints": {"resourceRules": rule(resources)}}});
        let binding = Some(json!({"spec": {"matchResources": {"excludeResourceRules": rule(excluded)}}}));
        Bound { enforcer: Enforcer::Policy("p".into()), mutates: false, policy, binding }
    }

    #[test]
    fn each_resource_of_a_changed_enforcer_needs_a_request() {
        let create = Target { kind: Resource::pods(), subresource: String::new(), operation: "CREATE" };
        let (evidence, all) = (Evidence { targets: [create].into(), ..Evidence::default() }, &["*"]);
        for (old, new, untried) in [
            (bound(&["pods"], all, &[]), bound(&["pods"], all, &[]), vec![]),
            (bound(&["pods", "pods/exec"], all, &[]), bound(&["pods/exec", "pods"], all, &[]), vec!["pods/exec"]),
            (bound(&["pods", "pods/exec"], all, &[]), bound(&["pods"], all, &[]), vec!["pods/exec"]),
            (bound(&["pods"], all, &[]), bound(&["pods"], &["CREATE"], &[]), vec!["pods"]),
            (bound(&["*/*"], all, &[]), bound(&["*"], all, &[]), vec!["*/*"]),
            (bound(&["*/*"], all, &[]), bound(&["*/*"], all, &["pods/exec"]), vec!["pods/exec"]),
            (bound(&["*/*"], all, &["pods/exec"]), bound(&["*/*"], all, &["pods/exec"]), vec![]),
        ] {
            let sides = [&old, &new].map(|bound| Side { enforcers: std::slice::from_ref(bound), objects: &[] });
            assert_eq!(evidence.untried_resources(&new, &sides), untried);
        }
    }
}
