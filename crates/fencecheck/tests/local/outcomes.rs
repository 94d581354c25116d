//! Each layer is told from the others, and no wrong expectation passes.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::Arc;

use base64::Engine;
use fencecheck_api::Object;
use serde_json::{Value, json};

use crate::support::*;

pub fn fixtures() -> Sandbox {
    Sandbox::with(&["crates/fencecheck/tests/fixtures"])
}

#[test]
fn no_wrong_expectation_passes() {
    let report = fixtures().local("run fixtures/fails --keep-going --format json").exits(1).json();
    let actions: Vec<_> = report.list("/scenarios/0/steps").iter().flat_map(|step| step.list("/actions")).collect();
    assert_eq!(actions.len(), 38, "{report:#}");
    for action in actions {
        assert_eq!(action["held"], false, "{action:#}");
    }
}

#[test]
fn a_derived_control_replays_each_write_from_the_state_that_it_met() {
    let sandbox = Sandbox::new();
    sandbox
        .write("policy.yaml", policy("keep", "request.operation != 'DELETE' && object.data.key != 'bad'"))
        .write("a.yaml", config_map("a", ""));
    sandbox.write(
        "scenario.yaml",
        "version: 1
x-refused: &refused {refused: {policy: keep}}
setup: [{apply: policy.yaml}]
steps:
  - {name: a create that would conflict later, do: [{create: a.yaml, set: {/data/key: bad}, expect: *refused}, {create: a.yaml}]}
  - {name: a program that would delete it, do: [{run: [kubectl, delete, cm/a], expect: *refused}]}
  - {name: nothing to catch, do: [{patch: {object: cm/a, merge: {data: {key: good}}}}]}
  - {name: writes that need it still there, do: [{delete: a.yaml, expect: *refused}, {run: [kubectl, delete, cm/a], expect: *refused}]}
",
    );
    assert_eq!(sandbox.local("run --break").exits(0).verdicts(), ["caught"; 3]);

    sandbox.write("other.yaml", policy("other", "request.operation != 'DELETE'")).edit(
        "scenario.yaml",
        "apply: policy.yaml",
        "apply: [policy.yaml, other.yaml]",
    );
    assert_eq!(
        sandbox.local("run --break").exits(1).says("refused by policy other").verdicts(),
        ["caught", "MISSED", "MISSED"]
    );
}

#[test]
fn a_write_that_the_policy_would_allow_too_is_no_catch() {
    let sandbox = Sandbox::new();
    sandbox.write("policy.yaml", policy("keep", "oldObject == null || !has(oldObject.metadata.labels)"));
    sandbox.write("a.yaml", config_map("a", "")).write(
        "scenario.yaml",
        "version: 1
setup: [{apply: [policy.yaml, a.yaml]}]
steps:
  - {name: label it, id: labelled, do: [{label: {object: cm/a, labels: {kept: x}}}]}
  - {name: refused, do: [{id: delete, run: [kubectl, delete, cm/a], expect: {refused: {policy: keep}}}]}
break: {steps: [{name: lands, do: [{replay: delete}, {run: [kubectl, wait, --for=delete, cm/a], timeout: 10s}]}]}
",
    );
    assert_eq!(sandbox.local("run --both").exits(1).says("allowed even then").verdicts(), ["ok", "ok", "MISSED"]);
    sandbox.edit("scenario.yaml", "break: {", "break: {after: labelled, ").local("run --break").exits(0);

    sandbox.edit("scenario.yaml", "break: {", "x-break: {").edit("policy.yaml", "[Deny]", "[Warn]");
    assert_eq!(sandbox.local("run --break").exits(1).verdicts(), ["FAIL"]);
}

#[test]
fn a_control_with_nothing_to_catch_is_no_pass() {
    let sandbox = Sandbox::new();
    sandbox.write("policy.yaml", policy("idle", "true"));
    sandbox.write(
        "scenario.yaml",
        "version: 1\nsetup: [{apply: policy.yaml}]\nsteps: [{name: reads, do: [{get: ns/default}]}]",
    );
    sandbox.local("run").exits(0).says("policy idle was never seen to refuse, warn or audit");
    sandbox.local("run --break").exits(1).says("nothing to catch");

    sandbox.write("other/policy.yaml", policy("busy", "false")).write("other/a.yaml", config_map("a", "")).write(
        "other/scenario.yaml",
        "version: 1\nsetup: [{apply: policy.yaml}]\nsteps: [{name: s, do: [{create: a.yaml, expect: {refused: {policy: busy}}}]}]",
    );
    sandbox.local("run . --both").exits(0);
    sandbox
        .local("run . --both --strict")
        .exits(1)
        .says("installs policy idle, and no scenario")
        .never_says("installs policy busy");
    sandbox.edit("other/policy.yaml", "policyName: busy", "policyName: bsy");
    sandbox.local("run other").exits(1).says("no binding names policy busy");
}

#[test]
fn faults_that_only_the_server_can_find_are_bad_input() {
    let sandbox = Sandbox::new();
    let step = |action: &str| format!("version: 1\nsteps: [{{name: s, do: [{{run: ['true']}}, {action}]}}]");
    sandbox.write(
        "a/scenario.yaml",
        "version: 1\nsetup: [{apply: bad.yaml}]\nsteps: [{name: s, do: [{get: ns/default}]}]",
    );
    sandbox.write("a/bad.yaml", policy("bad", "this is not CEL"));
    sandbox.write("b/scenario.yaml", step("{delete: {object: cm/a}, expect: {refused: {policy: absent}}}"));
    sandbox.write("c/scenario.yaml", step("{get: confgmap/a}"));
    sandbox.write("d/scenario.yaml", step("{run: [no-such-program]}"));
    sandbox.write("e/scenario.yaml", step("{get: ns/default}") + "\ncluster: {featureGates: {NoSuchGate: true}}");
    sandbox.write("f/scenario.yaml", step("{get: ns/missing}"));
    sandbox.write("g/scenario.yaml", step("{can: {verb: get, resource: secrest}, expect: {refused: {rbac: true}}}"));
    let ran = sandbox
        .local("run . -j1")
        .exits(2)
        .says("a/scenario.yaml:2: setup failed")
        .says("policy `absent` is not installed")
        .says("so a no would prove nothing; did you mean `secrets`?");
    ran.says("did you mean `ConfigMap`?").says("cannot start `no-such-program`").says("NoSuchGate").says("FAIL");
}

#[test]
fn a_no_about_a_verb_or_subresource_that_nothing_knows_is_not_accepted() {
    let sandbox = Sandbox::new();
    let run = |question: &str| {
        let scenario = format!(
            "version: 1
principals: {{dev: {{user: dev}}}}
setup: [{{run: [kubectl, create, -f, role.yaml]}}]
steps: [{{name: s, do: [{{as: dev, can: {question}, expect: {{refused: {{rbac: true}}}}}}]}}]"
        );
        sandbox.write("scenario.yaml", scenario).local("run")
    };
    sandbox.write(
        "role.yaml",
        "apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: own}
rules: [{apiGroups: [''], resources: [pods/thaw], verbs: [freeze]}]",
    );
    run("{verb: delte, resource: pods}").exits(2).says("scenario.yaml:4").says("did you mean `delete`?");
    run("{verb: create, resource: pods/exce}").exits(2).says("did you mean `exec`?");
    run("{verb: freeze, resource: pods/thaw}").exits(0);
}

/// A real webhook on loopback, which refuses objects called `bad` with a policy's words.
fn serve_webhook() -> (u16, String) {
    let certified = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = rustls::pki_types::PrivateKeyDer::Pkcs8(certified.signing_key.serialize_der().into());
    #[allow(deprecated, reason = "it takes the one provider that is compiled in")]
    let builder = rustls::ServerConfig::builder();
    let config =
        Arc::new(builder.with_no_client_auth().with_single_cert(vec![certified.cert.der().clone()], key).unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for socket in listener.incoming() {
            let mut stream = BufReader::new(rustls::StreamOwned::new(
                rustls::ServerConnection::new(config.clone()).unwrap(),
                socket.unwrap(),
            ));
            let headers: Vec<_> =
                (&mut stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let Some(length) = headers.iter().find_map(|line| line.strip_prefix("Content-Length: ")) else { continue };
            let review: Value = serde_json::from_reader((&mut stream).take(length.parse().unwrap())).unwrap();
            let answer = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": {
                "uid": review["request"]["uid"],
                "allowed": review["request"]["name"] != "bad",
                "status": {"message": "is forbidden: ValidatingAdmissionPolicy 'idle' with binding 'idle' denied request: no"},
            }});
            let answer = answer.to_string();
            let head = format!(
                "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n",
                answer.len()
            );
            stream.get_mut().write_all((head + &answer).as_bytes()).unwrap();
        }
    });
    (port, base64::prelude::BASE64_STANDARD.encode(certified.cert.pem()))
}

#[test]
fn a_real_webhook_is_told_from_a_policy_and_from_being_down() {
    let (port, authority) = serve_webhook();
    let sandbox = Sandbox::new();
    sandbox
        .write("policy.yaml", policy("idle", "true"))
        .write("bad.yaml", config_map("bad", ""))
        .write("good.yaml", config_map("good", ""));
    sandbox.write(
        "scenario.yaml",
        format!(
            "version: 1
setup:
  - apply: policy.yaml
  - apply:
      apiVersion: admissionregistration.k8s.io/v1
      kind: ValidatingWebhookConfiguration
      metadata: {{name: names}}
      webhooks:
        - name: names.example.com
          admissionReviewVersions: [v1]
          sideEffects: None
          clientConfig: {{url: 'https://127.0.0.1:{port}/', caBundle: {authority}}}
          rules: [{{apiGroups: [''], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}}]
steps:
  - {{name: refused, do: [{{id: bad, create: bad.yaml, expect: {{refused: {{webhook: names.example.com}}}}}}, {{create: good.yaml}}]}}
  - {{name: through kubectl, do: [{{run: [kubectl, create, -f, bad.yaml], expect: {{refused: {{webhook: names.example.com}}}}}}]}}
  - {{name: not a policy, do: [{{replay: bad, expect: {{refused: {{policy: idle}}}}}}]}}
  - name: a webhook that cannot be called has not refused
    do:
      - patch: {{object: validatingwebhookconfiguration/names, json: [{{op: remove, path: /webhooks/0/clientConfig/caBundle}}]}}
      - replay: bad
"
        ),
    );
    let ran = sandbox.local("run --keep-going").exits(1).says("failed calling webhook");
    assert_eq!(ran.verdicts(), ["ok", "ok", "FAIL", "FAIL"], "{}", ran.all());
}
