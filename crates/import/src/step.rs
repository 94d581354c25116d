//! One test as a step.

use fencecheck_api::Object;
use fencecheck_case::{BindingAction, fails_open};
use serde_json::{Map, Value, json};

use crate::suite::{Suite, Test, Verdict};

const VALIDATION_FAILURE: &str = "validation.policy.admission.k8s.io/validation_failure";

/// A name as a file's name.
pub(crate) fn slug(name: &str) -> String {
    let words: Vec<_> = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|it| !it.is_empty()).collect();
    if words.is_empty() { "case".into() } else { format!("{:.60}", words.join("-").to_lowercase()) }
}

/// The value of each `expect`. A key can stand once in each, so a test with two warnings has two.
fn expectations(suite: &Suite, test: &Test, file: &str) -> Vec<Value> {
    let (expected, policy) = (&test.expected, json!({"policy": suite.policy.name()}));
    let saying = |message: &str| {
        if message.is_empty() { policy.clone() } else { json!({"policy": suite.policy.name(), "message": message}) }
    };
    let can = |action: BindingAction| suite.bindings.iter().any(|it| action.is_in(it));
    let mut claims = Vec::new();
    match expected.verdict {
        Verdict::Fails if !can(BindingAction::Deny) && can(BindingAction::Warn) => {
            claims.push(("warned", policy.clone()))
        }
        Verdict::Fails if !can(BindingAction::Deny) && can(BindingAction::Audit) => {
            claims.push(("audited", policy.clone()))
        }
        Verdict::Fails | Verdict::Refused | Verdict::Stopped => claims.push(("refused", saying(&expected.message))),
        Verdict::Errored if !fails_open(&suite.policy) => claims.push(("errored", policy.clone())),
        Verdict::Errored if suite.is_mutating() => claims.push(("failedOpen", policy.clone())),
        Verdict::Misconfigured => claims.push(("misconfigured", policy.clone())),
        Verdict::Skipped if !suite.is_mutating() => claims.push(("notMatched", policy.clone())),
        // The test does not say what becomes of this object.
        Verdict::Allowed if suite.original.is_some() && expected.result.is_none() => {}
        Verdict::Allowed | Verdict::Skipped if suite.is_mutating() && test.object.is_some() => {
            let changes = expected.result.as_ref().is_some_and(|result| Some(result) != test.object.as_ref());
            claims.push((if changes { "mutated" } else { "notMutated" }, policy.clone()));
            claims.extend(changes.then(|| ("equals", format!("{file}.expected.yaml").into())));
        }
        Verdict::Allowed if can(BindingAction::Warn) && expected.warnings.is_none() && suite.tool != "kat" => {
            claims.push(("noWarnings", true.into()))
        }
        _ => {}
    }
    match expected.warnings.as_deref() {
        Some([]) => claims.push(("noWarnings", true.into())),
        warnings => claims.extend(warnings.into_iter().flatten().map(|text| {
            ("warned", saying(fencecheck_case::split_warning(text).map_or(text.as_str(), |[.., message]| message)))
        })),
    }
    claims.extend(expected.annotations.iter().map(|(key, value)| match key.as_str() {
        VALIDATION_FAILURE => ("audited", policy.clone()),
        key => {
            ("auditAnnotation", json!({"policy": suite.policy.name(), "key": key.rsplit('/').next(), "value": value}))
        }
    }));
    let outcome: Map<_, _> = claims
        .iter()
        .filter(|(key, _)| matches!(*key, "refused" | "errored"))
        .map(|(key, it)| (key.to_string(), it.clone()))
        .collect();
    let mut all = vec![Map::new()];
    for (key, claim) in claims {
        if all.iter().all(|it| it.contains_key(key)) {
            all.push(outcome.clone());
        }
        all.iter_mut().find(|it| !it.contains_key(key)).map(|it| it.insert(key.into(), claim));
    }
    all.into_iter().map(Value::Object).collect()
}

/// `file` is the path of the test's objects, without an extension.
pub(crate) fn step(suite: &Suite, test: &Test, file: &str, actor: Option<&str>) -> Value {
    let (subject, object) = (test.subject(), format!("{file}.yaml"));
    let mut target = json!({"object": format!("{}/{}", test.kind.full_name(), subject.name())});
    if test.kind.namespaced && !subject.namespace().is_empty() {
        target["namespace"] = subject.namespace().into();
    }
    let mut action = match (&test.connect, test.operation()) {
        (Some(options), _) => {
            ["command", "container"]
                .into_iter()
                .filter_map(|key| Some((key, options.get(key)?)))
                .for_each(|(key, it)| target[key] = it.clone());
            json!({"connect": target})
        }
        (None, "CREATE") if let Some(containers) = test.added_containers() => {
            target["merge"] = json!({"spec": {"ephemeralContainers": containers}});
            json!({"patch": target, "subresource": "ephemeralcontainers", "dryRun": true})
        }
        (None, "CREATE") => json!({"create": object, "dryRun": true}),
        (None, "UPDATE") if let Some(patch) = test.as_patch() => {
            target["json"] = patch;
            json!({"patch": target, "dryRun": true})
        }
        (None, "UPDATE") => json!({"replace": object, "dryRun": true}),
        _ => json!({"delete": target, "dryRun": true}),
    };
    if !test.subresource.is_empty() {
        action["subresource"] = test.subresource.as_str().into();
    }
    let with = |expect: Value| {
        let mut action = action.clone();
        action["expect"] = if expect == json!({}) { "allowed".into() } else { expect };
        action
    };
    let given = test.added_containers().map(|_| json!({"given": object}));
    let more = if given.is_some() { ", with its ephemeral containers" } else { "" };
    let mut step = json!({"name": format!("{}{more}", test.name)});
    actor.into_iter().for_each(|actor| step["as"] = actor.into());
    step["do"] = given.into_iter().chain(expectations(suite, test, file).into_iter().map(with)).collect();
    step
}
