//! Scenarios that are on one control plane at one time get the reports that they would get alone.

use fencecheck_api::Object;
use serde_json::Value;

use crate::support::*;

const PARAMS: &str = "---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: limits.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Limit, plural: limits}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
---
{apiVersion: example.com/v1, kind: Limit, metadata: {name: limit}}
";

fn with_params(name: &str) -> String {
    let policy = policy(name, "object.data.key != params.metadata.name")
        .replace("  validations:", "  paramKind: {apiVersion: example.com/v1, kind: Limit}\n  validations:")
        .replace("[Deny]", "[Deny], paramRef: {name: limit, parameterNotFoundAction: Deny}");
    format!("{PARAMS}{policy}")
}

fn add(sandbox: &Sandbox, name: &str, policy: &str, actions: &str) {
    let scenario = format!(
        "version: 1\nprincipals: {{bob: {{user: bob}}}}\nsetup: [{{apply: policy.yaml}}]\n\
         steps: [{{name: s, do: [{actions}]}}]"
    );
    sandbox.write(&format!("suite/{name}/policy.yaml"), policy).write(&format!("suite/{name}/scenario.yaml"), scenario);
    sandbox.write("suite/a.yaml", config_map("a", ""));
}

fn table(cases: &str) -> String {
    format!("{{create: ../a.yaml, cases: [{cases}]}}")
}

fn refuses(key: &str, policy: &str) -> String {
    format!("{{set: {{/data/key: {key}}}, expect: {{refused: {{policy: {policy}}}}}}}")
}

/// Without the times, and without the type check, which may or may not know a new CRD yet.
fn steady(mut report: Value) -> Value {
    match &mut report {
        Value::Object(fields) => {
            fields.retain(|key, _| !["seconds", "typeCheck", "notes"].contains(&key.as_str()));
            fields.values_mut().for_each(|value| *value = steady(value.take()));
        }
        Value::Array(items) => items.iter_mut().for_each(|value| *value = steady(value.take())),
        _ => {}
    }
    report
}

fn logged(sandbox: &Sandbox, arguments: &str) -> Ran {
    let mut command = sandbox.command(&format!("fencecheck run suite --cluster local --format json {arguments}"));
    Ran::of(command.env("RUST_LOG", "info").spawn().unwrap())
}

#[test]
fn each_policy_judges_only_its_own_scenario_and_all_wait_for_one_reload() {
    let sandbox = Sandbox::new();
    for (name, other) in [("one", "two"), ("two", "one")] {
        let allows = format!("{{set: {{/data/key: {other}}}}}, {{as: bob, expect: {{refused: {{rbac: true}}}}}}");
        let own = policy(name, &format!("object.data.key != '{name}'"));
        add(&sandbox, name, &own, &table(&format!("{}, {allows}", refuses(name, name))));
    }
    add(&sandbox, "three", &with_params("three"), &table(&format!("{}, {{}}", refuses("limit", "three"))));
    let together = logged(&sandbox, "--strict").exits(0).never_says("will run alone");
    assert_eq!(together.stderr.matches("waited for the API server to load").count(), 1);
    // No scenario shares under this flag, which changes nothing for a principal that is no ServiceAccount.
    let alone = logged(&sandbox, "--strict --credential token").exits(0);
    assert!(alone.stderr.matches("waited for the API server to load").count() >= 3);
    assert_eq!(steady(together.json()), steady(alone.json()));
}

#[test]
fn nothing_passes_or_fails_because_of_another_scenario() {
    let sandbox = Sandbox::new();
    let lenient = |name: &str| policy(name, "true");
    add(&sandbox, "has-params", &with_params("has-params"), &table("{}"));
    // The first policy finds no params in this namespace, which stops the request before any gate is read.
    let elsewhere = "set: {/metadata/namespace: kube-public}";
    add(&sandbox, "is-stopped", &lenient("is-stopped"), &table(&format!("{{{elsewhere}}}")));
    add(&sandbox, "uses-its-kind", &lenient("kind"), "{delete: {object: limits.example.com/limit}, dryRun: true}");
    let its_policy = "{delete: {object: validatingadmissionpolicy/has-params}, dryRun: true}";
    add(&sandbox, "uses-its-policy", &lenient("user"), its_policy);
    let review = "{create: {apiVersion: authentication.k8s.io/v1, kind: SelfSubjectReview}, dryRun: true";
    add(&sandbox, "wants-the-mark", &lenient("mark"), &format!("{review}, expect: {{output: fencecheck-gate}}}}"));
    let report = logged(&sandbox, "").exits(2).never_says("has-params will run alone").json();
    let verdicts: Vec<_> = report.list("/scenarios").iter().map(|it| it.text("/verdict")).collect();
    assert_eq!(verdicts, ["ok", "ok", "error", "failed", "failed"]);
}

#[test]
fn a_policy_that_the_server_rejects_is_its_own_scenarios_fault() {
    let sandbox = Sandbox::new();
    let no_list = "  matchConditions: {name: never, expression: 'false'}\n  validations:";
    add(&sandbox, "bad", &policy("bad", "false").replace("  validations:", no_list), &table(&refuses("any", "bad")));
    add(&sandbox, "good", &policy("good", "false"), &table(&refuses("any", "good")));
    sandbox.local("run suite").exits(2).says("suite/bad/policy.yaml:").says("scenarios: 1 error, 1 ok");
}

#[test]
fn a_scenario_with_given_reads_its_policy_as_it_was_written() {
    let sandbox = Sandbox::new();
    let read = "{get: validatingadmissionpolicy/p, expect: {notMatches: matchConditions}}";
    add(&sandbox, "p", &policy("p", "true"), &format!("{{given: ../a.yaml}}, {read}"));
    sandbox.local("run suite").exits(0);
}
