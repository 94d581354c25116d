//! A refusal that passes must fail once its enforcer is taken away, whatever the action and whatever else is amiss.

use std::collections::BTreeSet;

use fencecheck_api::Object;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use crate::support::*;

/// The actions. NAME is the step's own live object, and NEW a manifest like it under a new name.
const ACTIONS: [&str; 18] = [
    r#"{"create": NEW}"#,
    r#"{"apply": NEW}"#,
    r#"{"apply": LIVE}"#,
    r#"{"apply": LIVE, "serverSide": true}"#,
    r#"{"replace": LIVE}"#,
    r#"{"replace": {"object": "cm/NAME"}, "set": {"/data/key": "new"}}"#,
    r#"{"patch": {"object": "cm/NAME", "merge": {"data": {"key": "new"}}}}"#,
    r#"{"patch": {"object": "cm/NAME", "json": [{"op": "replace", "path": "/data/absent/key", "value": "new"}]}}"#,
    r#"{"patch": {"object": "cm/NAME", "merge": {}}, "subresource": "staus"}"#,
    r#"{"label": {"object": "cm/NAME", "labels": {"new": "new"}}}"#,
    r#"{"delete": {"object": "cm/NAME"}}"#,
    r#"{"deleteCollection": {"kind": "cm", "fieldSelector": "metadata.name=NAME"}}"#,
    r#"{"connect": {"object": "pod/idle", "command": ["ls"]}}"#,
    r#"{"can": {"verb": "patch", "resource": "configmaps"}}"#,
    r#"{"can": {"verb": "patch", "resource": "configmaps", "group": "core"}}"#,
    r#"{"run": ["kubectl", "label", "cm/NAME", "new=new"]}"#,
    r#"{"run": ["kubectl", "delete", "cm/NAME", "--wait=false"]}"#,
    r#"{"run": ["sh", "-c", "echo 'User \"bob\" cannot patch resource \"configmaps\"'; exit 1"]}"#,
];

/// Each enforcer with the claim about it. Every policy judges the objects that have its name as a label.
const CLAIMS: [(&str, &str); 9] = [
    ("deny", r#"{"refused": {"policy": "deny"}}"#),
    ("lines", r#"{"refused": {"policy": "lines"}}"#),
    ("broken", r#"{"errored": {"policy": "broken"}}"#),
    ("broken", r#"{"refused": {"policy": "broken"}}"#),
    ("warn", r#"{"warned": {"policy": "warn"}}"#),
    ("audit", r#"{"audited": {"policy": "audit"}}"#),
    ("webhook", r#"{"refused": {"webhook": "names.example.com"}}"#),
    ("rbac", r#"{"refused": {"rbac": true}}"#),
    // Nothing here is a matter for the schema, so no such claim may pass.
    ("nothing", r#"{"refused": {"schema": true}}"#),
];
const POLICIES: [(&str, &str, &str); 5] = [
    ("deny", "Deny", "false"),
    ("lines", "Deny", "request.name == '' &&\n  false\n"),
    ("broken", "Deny", "request.userInfo.groups[9] == ''"),
    ("warn", "Warn", "false"),
    ("audit", "Audit", "false"),
];

struct Trial {
    enforcer: &'static str,
    object: Value,
    step: Value,
}

/// Every action with every claim. The seed chooses what else judges the object, who acts, and whether it is a dry run.
fn trials() -> Vec<Trial> {
    let bystanders =
        proptest::collection::vec(select(&["deny", "lines", "broken", "warn", "audit", "none", "none"][..]), 0..2);
    let noise = (bystanders, prop::bool::weighted(0.1), any::<bool>());
    let mut runner = TestRunner::deterministic();
    let pairs = ACTIONS.iter().flat_map(|action| CLAIMS.iter().map(move |claim| (action, claim)));
    let trial = |(number, (action, (enforcer, claim))): (usize, (&&str, &(&'static str, &str)))| {
        let (bystanders, is_other_actor, is_dry) = noise.new_tree(&mut runner).unwrap().current();
        let name = format!("{}-{number}", if *enforcer == "webhook" { "bad" } else { "good" });
        let labels: Value = bystanders.into_iter().chain([*enforcer]).map(|label| (label, "x")).collect();
        let manifest = |name: &str, value: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "labels": labels}, "data": {"key": value}});
        let text = action.replace("NEW", &manifest(&format!("{name}-new"), "new").to_string());
        let mut action: Value =
            serde_json::from_str(&text.replace("LIVE", &manifest(&name, "new").to_string()).replace("NAME", &name))
                .unwrap();
        action["expect"] = serde_json::from_str(claim).unwrap();
        action["as"] = json!(if (*enforcer == "rbac") != is_other_actor { "bob" } else { "admin" });
        if is_dry && ["run", "can", "connect"].iter().all(|verb| action.get(verb).is_none()) {
            action["dryRun"] = json!(true);
        }
        Trial { enforcer, object: manifest(&name, "old"), step: json!({"name": name, "do": [action]}) }
    };
    pairs.enumerate().map(trial).collect()
}

/// A policy that is taken away stays installed and passes everything. RBAC is taken away from writes, and not from reads.
fn scenario(trials: &[&Trial], without: &str, (port, authority): &(u16, String)) -> String {
    let admission = |kind: &str, name: &str, key: &str, value: Value| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": name}, key: value});
    let rule = |resource: &str| json!([{"apiGroups": [""], "apiVersions": ["v1"], "resources": [resource], "operations": ["*"]}]);
    let mut objects: Vec<_> = trials.iter().map(|trial| trial.object.clone()).collect();
    objects.push(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "idle"}, "spec": {"containers": [{"name": "a", "image": "a"}]}}));
    for (name, action, expression) in POLICIES {
        let validations = json!([{"expression": if name == without { "true" } else { expression }}]);
        let selected = json!({"resourceRules": rule("configmaps"), "objectSelector": {"matchLabels": {name: "x"}}});
        objects.push(admission(
            "ValidatingAdmissionPolicy",
            name,
            "spec",
            json!({"matchConstraints": selected, "validations": validations}),
        ));
        objects.push(admission(
            "ValidatingAdmissionPolicyBinding",
            name,
            "spec",
            json!({"policyName": name, "validationActions": [action]}),
        ));
    }
    let webhook = json!({
        "name": "names.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "rules": rule("configmaps"),
        "clientConfig": {"url": format!("https://127.0.0.1:{port}/"), "caBundle": authority},
    });
    objects.extend(
        (without != "webhook")
            .then(|| admission("ValidatingWebhookConfiguration", "names", "webhooks", json!([webhook]))),
    );
    let writes = [
        "kubectl",
        "create",
        "clusterrole",
        "writer",
        "--verb=create,update,patch,delete,deletecollection",
        "--resource=configmaps,pods/exec",
    ];
    let grant = [
        "kubectl",
        "create",
        "clusterrolebinding",
        "writer",
        "--clusterrole=writer",
        if without == "rbac" { "--user=bob" } else { "--user=other" },
    ];
    let steps: Vec<_> = trials.iter().map(|trial| &trial.step).collect();
    let setup = json!([{"run": writes}, {"run": grant}, {"apply": objects}]);
    format!("{:#}", json!({"version": 1, "principals": {"bob": {"user": "bob"}}, "setup": setup, "steps": steps}))
}

fn passing(scenario: &Value) -> BTreeSet<&str> {
    assert!(
        scenario["error"].is_null() && scenario.list("/steps").iter().all(|step| step["verdict"] != "skipped"),
        "{scenario:#}"
    );
    scenario.list("/steps").iter().filter(|step| step["verdict"] == "ok").map(|step| step.text("/name")).collect()
}

#[test]
fn a_refusal_that_passes_fails_without_its_enforcer() {
    let (sandbox, webhook, trials) = (Sandbox::new(), serve_webhook(), trials());
    let loads = |trial: &&Trial| {
        let path = sandbox.write("one.yaml", scenario(&[trial], "", &webhook)).path("one.yaml");
        fencecheck_scenario::load(&path, &path).is_ok()
    };
    let valid: Vec<_> = trials.iter().filter(loads).collect();
    let run = |folder: &str| sandbox.local(&format!("run {folder} --keep-going -j1 --format json")).json();
    sandbox.write("with/scenario.yaml", scenario(&valid, "", &webhook));
    let with = run("with");
    let passed = passing(&with["scenarios"][0]);

    for enforcer in CLAIMS.map(|(enforcer, _)| enforcer) {
        let own = valid.iter().filter(|it| it.enforcer == enforcer && passed.contains(it.step.text("/name")));
        let own: Vec<_> = own.copied().collect();
        assert!(
            if enforcer == "nothing" { own.is_empty() } else { own.len() >= 5 },
            "{} passed for {enforcer}",
            own.len()
        );
        if !own.is_empty() {
            sandbox.write(&format!("without/{enforcer}/scenario.yaml"), scenario(&own, enforcer, &webhook));
        }
    }
    for scenario in run("without").list("/scenarios") {
        let still = valid.iter().filter(|trial| passing(scenario).contains(trial.step.text("/name")));
        assert_eq!(
            still.map(|trial| trial.step.to_string()).collect::<Vec<_>>(),
            [""; 0],
            "without {}",
            scenario["name"]
        );
    }
}
