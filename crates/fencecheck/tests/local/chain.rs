//! Mutating policies and webhooks. The steps in `fixtures/chain` are named as those in `fixtures/verdicts` are.

use std::net::TcpListener;

use fencecheck_api::Object;

use crate::outcomes::fixtures;
use crate::support::*;
use crate::verdicts::assert_each_step_is_as_named;

const START: &str = "{name: hooks, serves: hooks/hooks, run: [sh, serve.sh, '${port}', '${cert}', '${key}']}";
const HOOKED: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {hooked: x}}, data: {password: x}}";

fn with_webhook(start: &str, actions: &str) -> Sandbox {
    let sandbox = Sandbox::with(&["crates/fencecheck/tests/fixtures/chain/webhooks/."]);
    let setup = format!("setup: [{{start: {start}, timeout: 8s}}, {{apply: hooks.yaml}}]");
    sandbox.write("scenario.yaml", format!("version: 1\ntools: [opa]\n{setup}\nsteps: [{{name: s, do: [{actions}]}}]"));
    sandbox
}

#[test]
fn each_claim_about_a_mutating_policy_holds_only_for_its_reason() {
    let ran = fixtures().local("run fixtures/chain/mutating --keep-going --strict --format json").exits(2);
    assert_each_step_is_as_named(&ran.json());
}

#[test]
fn each_claim_about_a_webhook_holds_only_for_its_reason() {
    let ran = fixtures().local("run fixtures/chain/webhooks --keep-going --strict --format json").exits(2);
    assert_each_step_is_as_named(&ran.never_says("hunter2").never_says("PRIVATE KEY").json());
}

#[test]
fn a_mutations_control_needs_another_result_without_its_policy() {
    let ran = fixtures().local("run fixtures/chain/controls fixtures/chain/written-control --break -j1 --format json");
    assert_each_step_is_as_named(&ran.exits(1).never_says("cannot reuse").json());
}

#[test]
fn a_mutating_policy_works_from_1_32_and_is_bad_input_before() {
    let sandbox = Sandbox::with(&["examples/default-team/."]);
    sandbox.local("run --kubernetes 1.32").exits(0).says("v1alpha1");
    sandbox.local("run --kubernetes 1.31").exits(2).says("policy.yaml:2").says("1.32 or later");
}

#[test]
fn init_strict_and_mutate_cover_a_mutating_policy() {
    let sandbox = Sandbox::with(&["examples/default-team/."]);
    sandbox.run("fencecheck init policy.yaml -o new/scenario.yaml --bin-dir .").exits(0).says("scaffold");
    sandbox.local("run new --strict").exits(1).says("never seen to change an object").says("no scenario tests it");
    sandbox.write(
        "new/scenario.yaml",
        sandbox
            .read("new/scenario.yaml")
            .replace("\n  # ", "\n  ")
            .replace("TODO: until", "# until")
            .replace("what the policy writes", "#"),
    );
    sandbox.run("fencecheck check new").exits(0).says("2 step(s)");

    sandbox.edit("policy.yaml", r#"{"team": "#, r#"{"tier": "low", "team": "#).edit(
        "scenario.yaml",
        " equals: labelled-pod.yaml,",
        "",
    );
    let report = sandbox.local("mutate scenario.yaml --format json").exits(1).json();
    let verdict =
        |operator: &str| report.list("/mutants").iter().find(|it| it["operator"] == operator).unwrap().text("/verdict");
    assert_eq!(["drop-match-condition", "drop-not", "change-value"].map(verdict), ["caught", "caught", "missed"]);
}

#[test]
fn a_process_that_dies_or_never_gets_ready_is_exit_3_with_its_log() {
    let errored = format!("{{create: {HOOKED}, expect: {{errored: {{webhook: guard.example.com}}}}}}");
    with_webhook(START, &format!("{{run: [sh, -c, 'kill -9 $(cat pid)']}}, {errored}"))
        .local("run")
        .exits(3)
        .says("`hooks` died")
        .says("last words");
    for (run, said) in [
        ("'echo last words; exit 7', '${port}'", "exit status: 7"),
        (
            "'echo last words; exec opa run -s --skip-version-check -l error -a 127.0.0.1:$0', '${port}', '${cert}'",
            "cannot call it",
        ),
    ] {
        let start = format!("{{name: hooks, serves: hooks/hooks, run: [sh, -c, {run}]}}");
        with_webhook(&start, &errored).local("run").exits(3).says(said).says("last words");
    }
}

#[test]
fn probe_tries_a_webhooks_routes_and_its_process_does_not_outlive_a_kill() {
    let sandbox =
        with_webhook(START, &format!("{{create: {HOOKED}, expect: {{refused: {{webhook: guard.example.com}}}}}}"));
    sandbox.local("probe").exits(1).says("THROUGH create-unlabelled");

    let sandbox = with_webhook(START, r#"{run: [sh, -c, 'touch "$READY"; exec tail -f /dev/null']}"#);
    let child = sandbox.start("fencecheck run --cluster local");
    wait_until("the step", || sandbox.path("ready").exists());
    assert!(
        sandbox
            .processes()
            .iter()
            .any(|(_, arguments)| arguments.contains("--tls-cert-file") && arguments.starts_with("opa"))
    );
    signal(child.id(), rustix::process::Signal::KILL);
    Ran::of(child);
    wait_until("the processes to end", || sandbox.processes().is_empty());
}

/// Both listeners are this test's own. `0.0.0.0` reaches one, and is no loopback address to the API server.
#[test]
fn the_api_server_dials_a_declared_url_and_never_a_service() {
    let [behind_a_service, at_a_url] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let port = |listener: &TcpListener| listener.local_addr().unwrap().port();
    let step = |name: &str, client: String| {
        let rule = "{apiGroups: [''], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}";
        let webhook = format!(
            "{{name: {name}.example.com, clientConfig: {client}, rules: [{rule}], timeoutSeconds: 1, admissionReviewVersions: [v1], sideEffects: None}}"
        );
        format!(
            "- name: {name}\n  do:\n  - apply: {{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {{name: a}}, webhooks: [{webhook}]}}\n  \
             - {{create: {HOOKED}, expect: {{errored: {{webhook: {name}.example.com}}}}}}\n"
        )
    };
    let service =
        "{apiVersion: v1, kind: Service, metadata: {name: out}, spec: {type: ExternalName, externalName: localhost}}";
    let steps = [
        step("service", format!("{{service: {{namespace: default, name: out, port: {}}}}}", port(&behind_a_service))),
        step("url", format!("{{url: 'https://0.0.0.0:{}'}}", port(&at_a_url))),
    ];
    Sandbox::new()
        .write("scenario.yaml", format!("version: 1\nsetup: [{{apply: {service}}}]\nsteps:\n{}", steps.concat()))
        .local("run")
        .exits(0);
    let was_dialled = |listener: &TcpListener| listener.set_nonblocking(true).and_then(|()| listener.accept()).is_ok();
    assert_eq!([&behind_a_service, &at_a_url].map(was_dialled), [false, true]);
}

#[test]
fn the_fence_on_opa_fails_the_same_step_as_a_weakened_policy() {
    let sandbox = Sandbox::with(&["live", "scenarios"]);
    sandbox.edit(
        "live/opa/fence.rego",
        "after := estate_of(request.object)",
        "after := estate_of(request.object) if request.oldObject == null",
    );
    sandbox.local("run k8s-opa-the-label-is-the-boundary").exits(1).says("FAIL    9");
}

#[test]
fn what_could_have_no_effect_in_the_chain_is_an_error_before_anything_runs() {
    let sandbox = Sandbox::new();
    let steps = |action: &str| format!("steps: [{{name: s, do: [{action}]}}]");
    let claim = |claim: &str| steps(&format!("{{create: {HOOKED}, expect: {claim}}}"));
    let start = |old: &str, new: &str| steps(&format!("{{start: {}}}", START.replace(old, new)));
    sandbox.write("base.yaml", format!("version: 1\n{}", claim("allowed")));
    for (rest, said) in [
        (claim("{mutated: {}}"), "name one `policy` or one `webhook`"),
        (claim("{mutated: {webhook: a}, refused: {webhook: b}}"), "a refused request has no object"),
        (claim("{misconfigured: {webhook: a}}"), "only a policy can"),
        (claim("{equals: absent.yaml}"), "absent.yaml"),
        (steps("{run: [ls], expect: {idempotent: true}}"), "the object of one write"),
        (steps("{stop: hooks}"), "no earlier `start`"),
        (start("${port}", "1"), "nothing tells the program where to listen"),
        (start("${cert}", "${certdir}"), "did you mean `${certDir}`?"),
        (start("hooks/hooks", "hooks.hooks.svc"), "does not name a Service"),
        (start("name:", "as: nobody, name:"), "`nobody` is not among the principals"),
        (start("name:", "secrets: {a/b: ../out}, name:"), "outside the scenario's folder"),
        ("extends: {scenario: base.yaml, webhooks: {a: b}}".into(), "has no `a` that"),
        ("extends: {scenario: base.yaml, actions: {b: {get: cm/a}}}".into(), "has no `b` that"),
        ("extends: {scenario: base.yaml, substitute: {absent: b}}".into(), "has no `absent` that"),
        ("extends: {scenario: scenario.yaml}".into(), "cannot itself extend"),
    ] {
        sandbox
            .write("scenario.yaml", format!("version: 1\n{rest}"))
            .run("fencecheck check")
            .exits(2)
            .says("scenario.yaml:2")
            .says(said);
    }
}
