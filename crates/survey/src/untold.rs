//! The edits of a `diff` that could change an answer in ways that the search only samples. To find none shows too little.

use fencecheck_api::Object;
use fencecheck_policy::BoundPolicy;
use itertools::Itertools;
use serde_json::{Value, json};

/// What the requests showed beside the answers.
#[derive(Clone, Copy)]
pub(crate) struct Shown {
    /// A request made either form fail.
    pub has_failed: bool,
    /// A kind that it matches may have a version that no request had.
    pub may_have_versions: bool,
}

/// Which versions of a kind it is asked about.
fn versions_of(policy: &BoundPolicy) -> Value {
    let matchings = [&policy.policy["spec"]["matchConstraints"], &policy.binding["spec"]["matchResources"]];
    let match_policies = matchings.map(|matching| matching["matchPolicy"].as_str().unwrap_or("Equivalent"));
    json!([match_policies, policy.rules().flat_map(|rule| rule.texts("/apiVersions")).unique().sorted().collect_vec()])
}

/// Where it looks for its params, and what it does without them. Their name is not part of that.
fn lookup_of(policy: &BoundPolicy) -> [&Value; 3] {
    ["namespace", "selector", "parameterNotFoundAction"].map(|key| &policy.binding["spec"]["paramRef"][key])
}

/// What is left in doubt about the new form of an enforcer, when no answer has changed.
pub(crate) fn doubts(old: &BoundPolicy, new: &BoundPolicy, shown: Shown) -> Vec<&'static str> {
    let differs = |field: &str| old.policy["spec"][field] != new.policy["spec"][field];
    let settings = [
        (
            differs("failurePolicy") && !shown.has_failed,
            "no request made it fail, which is when its failurePolicy counts",
        ),
        (!new.writes_like(old), "no request showed what the edit of its mutations does"),
        (!new.annotates_like(old), "no request made its auditAnnotations fail, which would fail the request"),
        (differs("reinvocationPolicy"), "no request showed what its reinvocationPolicy does"),
        (lookup_of(old) != lookup_of(new), "no request showed what the edit of its paramRef does"),
        (
            versions_of(old) != versions_of(new) && shown.may_have_versions,
            "no request showed what the edit of its apiVersions or matchPolicy does",
        ),
    ];
    settings.into_iter().filter_map(|(is_so, doubt)| is_so.then_some(doubt)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bound(expression: &str, spec: Value, reference: Value) -> BoundPolicy {
        let mut policy = json!({"spec": {"validations": [{"expression": expression}]}});
        json_patch::merge(&mut policy["spec"], &spec);
        BoundPolicy::new(&policy, &json!({"spec": {"paramRef": reference}}))
    }

    #[test]
    fn an_edit_that_is_only_sampled_stays_in_doubt() {
        let of = |expression: &str| bound(expression, json!({}), json!({}));
        let with = |spec: Value| bound("true", spec, json!({}));
        let writing = |value: &str| {
            with(json!({"mutations": [{"jsonPatch": {"expression": format!("[JSONPatch{{value: {value}}}]")}}]}))
        };
        let annotating = |value: &str| with(json!({"auditAnnotations": [{"valueExpression": value}]}));
        for (old, new, doubt) in [
            (of("object.n <= 5"), of("!(object.n > 5)"), None),
            (of("true"), annotating("'text'"), None),
            (of("true"), annotating("object.a"), Some("auditAnnotations")),
            (writing("object.a"), writing("object.b"), Some("mutations")),
            (of("true"), with(json!({"failurePolicy": "Ignore"})), Some("failurePolicy")),
            (of("true"), with(json!({"reinvocationPolicy": "IfNeeded"})), Some("reinvocationPolicy")),
            (of("true"), with(json!({"matchConstraints": {"matchPolicy": "Exact"}})), Some("matchPolicy")),
            (of("true"), bound("true", json!({}), json!({"name": "other"})), None),
            (of("true"), bound("true", json!({}), json!({"parameterNotFoundAction": "Allow"})), Some("paramRef")),
        ] {
            let found = doubts(&old, &new, Shown { has_failed: false, may_have_versions: true });
            assert!(
                found.len() == doubt.iter().count() && found.concat().contains(doubt.unwrap_or_default()),
                "{found:?}"
            );
        }
    }
}
