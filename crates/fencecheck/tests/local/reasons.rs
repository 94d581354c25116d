//! `explain` says why, and a run says which conditions decided.

use fencecheck_api::Object;
use serde_json::{Value, json};

use crate::support::*;

const TIDY: &str = "apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: tidy}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE, DELETE]}]
    objectSelector: {matchExpressions: [{key: exempt, operator: DoesNotExist}]}
  validations:
    - expression: >-
        object == null || object.spec.containers.all(c, c.image.startsWith('hub.example/')
          && !c.image.endsWith(':edge'))
    - expression: object == null || object.spec.containers.all(c, c.imagePullPolicy != 'Always')
    - expression: object == null || !has(object.spec.hostname) || object.spec.subdomain != ''
    - expression: oldObject == null || !has(oldObject.metadata.labels)
";

fn pod(name: &str, labels: Value, images: &[&str], more: Value) -> String {
    let containers: Value =
        images.iter().zip(0..).map(|(image, at)| json!({"name": format!("c{at}"), "image": image})).collect();
    let mut pod =
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": labels}, "spec": more});
    pod["spec"]["containers"] = containers;
    format!("---\n{pod}\n")
}

#[test]
fn explain_names_the_clause_the_item_the_values_and_the_line() {
    let (sandbox, none) = (Sandbox::new(), || json!({}));
    let kept = pod("kept", json!({"a": "b"}), &["hub.example/a:1"], none());
    let pods = [
        pod("edge", none(), &["hub.example/a:latest", "hub.example/b:edge"], none()),
        pod("fine", none(), &["hub.example/a:1"], none()),
        pod("exempt", json!({"exempt": "yes"}), &["other"], none()),
        pod("failing", none(), &["hub.example/a:1"], json!({"hostname": "a"})),
        kept.clone(),
    ];
    sandbox
        .write("policy.yaml", TIDY)
        .write("pods.yaml", pods.concat())
        .write("old.yaml", kept.clone() + &kept.replace("kept", "gone"));
    let report = sandbox
        .local("explain policy.yaml --objects pods.yaml --old old.yaml --format json --markdown r.md")
        .exits(1)
        .json();
    let row = |name: &str| report.list("/impact").iter().find(|row| row["name"] == name).unwrap();
    let parts = |name: &str| -> Vec<_> {
        row(name)
            .list("/trace")
            .iter()
            .map(|trace| format!("{} {} {}", trace.text("/part"), trace.text("/result"), trace["line"]))
            .collect()
    };
    assert_eq!(parts("edge"), ["validations[0] false 10", "validations[1] false 12"]);
    assert_eq!(parts("exempt"), ["objectSelector false 7"]);
    assert_eq!(parts("failing"), ["validations[2] error 13"]);
    assert!(
        row("fine")["verdict"] == "allowed"
            && parts("fine").iter().all(|part| part.contains("true"))
            && parts("fine").len() == 4
    );
    for (name, verb) in [("kept", "patch"), ("gone", "delete")] {
        assert_eq!((parts(name), row(name).text("/verb")), (vec!["validations[3] false 14".into()], verb));
    }
    let clauses = row("edge").list("/trace/0/clauses");
    assert!(clauses.iter().any(|clause| clause["item"] == "containers[1]"), "{clauses:?}");
    let last = clauses.last().unwrap();
    assert_eq!(
        json!([last["text"], last["line"], last["values"][0]["value"]]),
        json!(["!c.image.endsWith(':edge')", 11, "\"hub.example/b:edge\""])
    );
    assert!(row("edge").to_string().contains("the server set /spec/containers/0/imagePullPolicy to"));
    assert!(!row("edge").to_string().contains("terminationMessagePath") && sandbox.read("r.md").contains("endsWith"));
}

#[test]
fn explain_says_what_a_mutation_changed_and_shows_no_secret() {
    let sandbox = Sandbox::with(&["examples"]);
    let rules = policy_on("owned", "pods, configmaps", "CREATE", "object.metadata.?labels.?team.orValue('') == ''")
        + &policy_on("short", "secrets", "CREATE", "object.data.all(key, size(object.data[key]) < 4)");
    sandbox.write("policy.yaml", sandbox.read("examples/default-team/policy.yaml") + &rules);
    let namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: default, labels: {team: a}}}\n";
    let secret = "---\n{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {token: correct-horse}}\n";
    sandbox.write("objects.yaml", format!("{namespace}{}{secret}", pod("p", json!({}), &["a"], json!({}))));
    let ran =
        sandbox.local("explain policy.yaml --objects objects.yaml").exits(1).says("a mutation set /metadata/labels");
    ran.says("REFUSED Secret default/s, by short")
        .says("size(object.data[key]) < 4")
        .never_says("correct-horse")
        .never_says("Y29ycmVjdC1ob3JzZQ");
}

#[test]
fn a_run_says_what_never_decided_and_why_a_step_failed() {
    let sandbox = Sandbox::new();
    let expressions =
        "object.metadata.name != 'a' && has(object.metadata)\n    - expression: \"!('<b>' in object.data)\"";
    sandbox
        .write("policy.yaml", policy_on("two", "configmaps", "CREATE", expressions))
        .write("b.yaml", config_map("b", ""));
    let scenario = |expect: &str| {
        let cases = format!("[{{}}, {{set: {{/metadata/name: a}}, expect: {expect}}}]");
        sandbox.write("scenario.yaml", format!("version: 1\nsetup: [{{apply: policy.yaml}}]\nsteps: [{{name: s, do: [{{create: b.yaml, cases: {cases}}}]}}]"))
    };
    let ran = scenario("{refused: {policy: two}}").local("run --min-coverage 70 --html r.html --format json").exits(1);
    let coverage = &ran.json()["coverage"][0];
    assert_eq!(json!([coverage["percent"], coverage["validations"][1]["decided"]]), json!([66, false]));
    let open: Vec<_> =
        coverage.list("/conditions").iter().filter(|condition| condition["unseen"] != json!([])).collect();
    assert!(open.len() == 2 && open[0]["setAside"].is_string() && open[1]["unseen"] == json!([true]), "{open:?}");
    ran.says("policy two has 66% coverage, under --min-coverage 70");
    assert!(
        sandbox.read("r.html").contains("validations[1] never failed a request")
            && !sandbox.read("r.html").contains("'<b>'")
    );
    sandbox.local("run --min-coverage 66").exits(0).says("1 of 2 validations").says("validations[1] never did");
    let bound = sandbox.read("policy.yaml");
    let unbound = policy("idle", "false").rsplit_once("---").unwrap().0.to_owned();
    sandbox
        .write("policy.yaml", bound + &unbound)
        .local("run --min-coverage 66")
        .exits(1)
        .says("policy idle has 0% coverage");
    scenario("allowed")
        .local("run")
        .exits(1)
        .says("two validations[0] is false  policy.yaml:10")
        .says("object.metadata.name != 'a'  false");
    sandbox
        .run("fencecheck run --min-coverage 1 --cluster existing --context none")
        .exits(2)
        .says("--min-coverage is for");
}

#[test]
fn a_flag_that_is_never_stored_as_false_is_owed_its_true() {
    let sandbox = Sandbox::new();
    let expression =
        "object.metadata.name != 'a' && object.spec.containers.all(c, c.?volumeMounts.orValue([]).all(m, m.readOnly))";
    sandbox.write("policy.yaml", policy_on("p", "pods", "CREATE", expression));
    sandbox.write("b.yaml", pod("b", json!({}), &["i"], json!({"automountServiceAccountToken": false}))).write(
        "scenario.yaml",
        "version: 1\nsetup: [{apply: policy.yaml}]\nsteps: [{name: s, do: [{create: b.yaml, \
         cases: [{}, {set: {/metadata/name: a}, expect: {refused: {policy: p}}}]}]}]",
    );
    sandbox.local("run --min-coverage 100").exits(1).says("never decided by `m.readOnly`");
}
