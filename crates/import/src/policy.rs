//! Adds to a policy what a real server requires, and never changes what it has.

use fencecheck_api::{Object, Resource};
use fencecheck_case::rules_for;
use fencecheck_kinds::wanted_labels;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::suite::{Suite, Test};

/// `params` is the kind of the policy's params.
pub(crate) fn complete(suite: &mut Suite, params: Option<&Resource>) {
    let written = (suite.policy.clone(), suite.bindings.clone());
    let (is_mutating, tests) = (suite.is_mutating(), suite.tests.iter().filter(|it| it.flaw.is_none()).collect_vec());
    let mut repairs = Vec::new();
    let mut default = |object: &mut Value, key: &str, value: Value, whose: &str| {
        if object.is_object() && (object[key].is_null() || object[key] == json!([])) {
            repairs.push(format!("added `{key}: {value}` to {whose}"));
            object[key] = value;
        }
    };
    let rule_of = |test: &&Test| {
        let resource = format!("{}/{}", test.kind.plural, test.subresource).trim_end_matches('/').to_owned();
        (test.kind.group.clone(), test.kind.version.clone(), resource)
    };
    let operations = tests.iter().map(|it| it.operation()).unique().collect_vec();
    let rules = tests.iter().map(rule_of).unique().map(|(group, version, resource)| {
        json!({"apiGroups": [group], "apiVersions": [version], "resources": [resource], "operations": operations})
    });
    let spec = &mut suite.policy["spec"];
    if spec.is_object() && spec["matchConstraints"].is_null() {
        spec["matchConstraints"] = json!({});
    }
    if let Some(matching) = spec.get_mut("matchConstraints") {
        default(matching, "resourceRules", rules.collect(), "the policy, from its tests");
        for rule in matching.get_mut("resourceRules").and_then(Value::as_array_mut).into_iter().flatten() {
            default(rule, "apiGroups", json!(["*"]), "a rule");
            default(rule, "apiVersions", json!(["*"]), "a rule");
            default(rule, "operations", json!(operations), "a rule, from the tests");
        }
    }
    if is_mutating {
        default(spec, "reinvocationPolicy", "Never".into(), "the policy");
    }
    for spec in suite.bindings.iter_mut().filter_map(|it| it.get_mut("spec")) {
        if !is_mutating {
            default(spec, "validationActions", json!(["Deny"]), "the binding");
        }
        spec.get_mut("paramRef")
            .into_iter()
            .for_each(|it| default(it, "parameterNotFoundAction", "Deny".into(), "the binding's paramRef"));
    }
    // The runner sends a mutating policy at the version that the server has.
    let version = Resource::policies().api_version();
    for part in [&mut suite.policy]
        .into_iter()
        .chain(&mut suite.bindings)
        .filter(|it| !is_mutating && it["apiVersion"] != version)
    {
        repairs.push(format!("{} became {version}, which has the same fields", part.text("/apiVersion")));
        part["apiVersion"] = version.as_str().into();
    }
    if (&suite.policy, &suite.bindings) != (&written.0, &written.1) {
        suite.files = None;
    }
    if suite.bindings.is_empty() {
        repairs.push("added a binding, as a policy does nothing without one".into());
    }
    suite.repairs.extend(repairs);
    let mut tests = std::mem::take(&mut suite.tests);
    for test in tests.iter_mut().filter(|it| it.flaw.is_none()) {
        place_params(suite, test, params);
        label_namespace(suite, test);
    }
    suite.tests = tests;
}

/// gator takes an object with no namespace to be in each that a constraint names.
pub(crate) fn place_objects(suite: &mut Suite) {
    let constraint = suite.original.as_ref().map_or(&Value::Null, |original| &original.objects[0]);
    let Some(pattern) = constraint.texts("/spec/match/namespaces").first().copied() else { return };
    let home = pattern.replace('*', "any");
    for test in suite.tests.iter_mut().filter(|test| test.kind.namespaced && test.subject().namespace().is_empty()) {
        test.repairs.push(format!("put the object into namespace {home}, which the constraint names"));
        test.object
            .iter_mut()
            .chain(&mut test.old)
            .for_each(|object| object["metadata"]["namespace"] = home.as_str().into());
    }
}

/// The old tools hand a test's params to the policy. A server looks for them where the binding says.
fn place_params(suite: &Suite, test: &mut Test, kind: Option<&Resource>) {
    let own = Some(test.subject().namespace()).filter(|it| !it.is_empty()).unwrap_or("default").to_owned();
    let Some((params, kind)) = test.params.as_mut().zip(kind) else { return };
    let reference = suite.bindings.iter().map(|it| &it["spec"]["paramRef"]).find(|it| it.is_object());
    let before = params["metadata"].clone();
    if let Some(reference) = reference {
        reference.get("name").into_iter().for_each(|name| params["metadata"]["name"] = name.clone());
        wanted_labels(&reference["selector"])
            .into_iter()
            .for_each(|(key, value)| params["metadata"]["labels"][key] = value.into());
        if kind.namespaced {
            params["metadata"]["namespace"] = reference["namespace"].as_str().unwrap_or(&own).into();
        }
    } else if kind.namespaced && params.namespace().is_empty() {
        params["metadata"]["namespace"] = "default".into();
    }
    if reference.is_some() && params["metadata"] != before {
        test.repairs.push("put the params where the binding looks for them".into());
    }
}

fn label_namespace(suite: &Suite, test: &mut Test) {
    let matching = suite
        .bindings
        .iter()
        .take(1)
        .map(|it| &it["spec"]["matchResources"])
        .chain([&suite.policy["spec"]["matchConstraints"]]);
    let wanted = matching
        .flat_map(|it| wanted_labels(&it["namespaceSelector"]))
        .filter(|(key, _)| key != "kubernetes.io/metadata.name");
    for (key, value) in wanted.filter(|_| test.ignores_namespace_selectors && test.kind.namespaced).collect_vec() {
        let name = Some(test.subject().namespace()).filter(|it| !it.is_empty()).unwrap_or("default").to_owned();
        let namespace = test
            .namespace
            .get_or_insert_with(|| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
        if namespace.label(&key).is_none() {
            test.repairs.push(format!(
                "labelled the namespace {key}={value}, as {} did not apply the namespaceSelector",
                suite.tool
            ));
            namespace["metadata"]["labels"][key] = value.into();
        }
    }
}

/// Why no rule of a policy can match a test's kind, with the fix, where a rule nearly does.
pub(crate) fn near_miss(suite: &Suite, test: &Test) -> Option<String> {
    let (policy, kind) = (Some(&suite.policy).filter(|_| suite.original.is_none())?, &test.kind);
    if rules_for(policy, kind).next().is_some() {
        // Only kaptest runs a policy on a request that its rules leave out.
        let lacks = |key: &str, word: &str| {
            !rules_for(policy, kind).any(|it| it[key].texts("").iter().any(|it| ["*", word].contains(it)))
        };
        let (key, word) = [("operations", test.operation()), ("apiVersions", &kind.version)]
            .into_iter()
            .find(|(key, word)| lacks(key, word))?;
        return (suite.tool == "kaptest").then(|| {
            format!(
                "policy {} never sees this request, as no rule for {} has {word}; add it to `{key}`",
                policy.name(),
                kind.plural
            )
        });
    }
    policy.list("/spec/matchConstraints/resourceRules").iter().enumerate().find_map(|(at, rule)| {
        let (resources, plural) = (rule.texts("/resources"), &kind.plural);
        let misspelt =
            resources.iter().find(|it| it.eq_ignore_ascii_case(&kind.kind) || it.eq_ignore_ascii_case(plural));
        let (fault, fix) = match misspelt? {
            named if named == plural => {
                (format!("`apiGroups: {}`", rule["apiGroups"]), format!("`apiGroups: {}`", json!([kind.group])))
            }
            named => (format!("the resource `{named}`"), format!("`{plural}`")),
        };
        Some(format!(
            "resourceRules[{at}] of policy {} has {fault}, so it never matches a {}; write {fix}",
            policy.name(),
            kind.kind
        ))
    })
}
