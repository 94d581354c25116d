//! Ordinary scenarios that could pass while proving nothing, or fail by luck.
//!
//! Each step in `fixtures/verdicts` is named `VERDICT: TEXT`, after the verdict that it must get and some text that its
//! report must hold.

use fencecheck_api::Object;
use serde_json::Value;

use crate::outcomes::fixtures;
use crate::support::*;

#[track_caller]
pub fn assert_each_step_is_as_named(report: &Value) {
    let steps: Vec<_> = report.list("/scenarios").iter().flat_map(|it| it.list("/steps")).collect();
    assert!(!steps.is_empty() && report.list("/scenarios").iter().all(|it| it["error"].is_null()), "{report:#}");
    let is_wrong = |step: &&&Value| {
        let (verdict, text) = step.text("/name").split_once(": ").unwrap_or((step.text("/name"), ""));
        let told = ["actual", "caveats", "why", "answer", "request"]
            .map(|key| step.list("/actions").iter().map(move |it| it[key].to_string()));
        let told: String = told.into_iter().flatten().chain([step["error"]["message"].to_string()]).collect();
        step["verdict"] != verdict || !told.contains(text)
    };
    let wrong: Vec<_> = steps.iter().filter(is_wrong).collect();
    let brief =
        |step: &&&Value| format!("{}: {}: {} {}\n", step["name"], step["verdict"], step["summary"], step["error"]);
    assert!(wrong.is_empty(), "{}", wrong.iter().map(brief).collect::<String>());
}

#[test]
fn each_verdict_is_for_the_claimed_reason() {
    let report = fixtures().local("run fixtures/verdicts/main --keep-going --strict -j1 --format json").exits(2).json();
    assert_each_step_is_as_named(&report);
    let scenario = |name: &str| report.list("/scenarios").iter().find(|it| it["name"] == name).unwrap();
    assert!(scenario("ordinary-input")["notes"].to_string().contains("names namespace elsewhere, so it went there"));
    let exercised =
        |policy: &str| scenario("reasons").list("/policies").iter().find(|it| it["name"] == policy).unwrap();
    assert_eq!((&exercised("deny")["exercised"], &exercised("broken")["exercised"]), (&true.into(), &false.into()));
}

#[test]
fn a_control_catches_only_what_its_enforcer_refused() {
    assert_each_step_is_as_named(
        &fixtures().local("run fixtures/verdicts/controls --break -j1 --format json").exits(1).json(),
    );
}

#[test]
fn what_is_written_and_could_have_no_effect_is_an_error_before_anything_runs() {
    let sandbox = Sandbox::new();
    sandbox.write("a.yaml", config_map("a", "namespace: dev"));
    for (actions, said) in [
        ("{create: a.yaml, namespace: prod}", "`namespace` is prod, but ConfigMap a names namespace dev"),
        ("{get: {object: cm/a, namespace: dev}, namespace: prod}", "`namespace` is given twice"),
        (
            "{create: a.yaml, save: {uid: /metadata/uid}}, {get: cm/a, expect: {output: '${iud}'}}",
            "did you mean `${uid}`?",
        ),
        ("{get: 'cm/${name}'}, {create: a.yaml, save: {name: /metadata/name}}", "is not saved until later"),
        ("{create: a.yaml, timeout: 1s}", "this action starts none"),
        ("{create: a.yaml, cascade: orphan}", "`cascade` does not go with `create`"),
        ("{connect: {object: pod/a, subresource: proxy, command: [ls]}}", "only an exec has a `command`"),
        ("{as: dev, typeCheck: p}", "`as` has no effect"),
        ("{apply: '*.yml'}", "it matches no manifest"),
    ] {
        let scenario = format!("version: 1\nprincipals: {{dev: {{user: dev}}}}\nsteps: [{{name: s, do: [{actions}]}}]");
        sandbox.write("scenario.yaml", scenario).run("fencecheck check").exits(2).says("scenario.yaml:3").says(said);
    }
}

#[test]
fn a_crash_of_the_type_checker_costs_only_the_type_check_and_its_warnings_take_one_line() {
    let sandbox = fixtures();
    let ran = sandbox.local("run fixtures/verdicts/types -j1").exits(0).says("policy cap is not type-checked");
    ran.says("its type checker has crashed").says("the server has 1 type warning(s)").never_says("undefined field");

    let traced = sandbox
        .command("fencecheck run fixtures/verdicts/types/warns --cluster local -v")
        .env("RUST_LOG", "debug")
        .spawn();
    let ran = Ran::of(traced.unwrap()).exits(0).says("undefined field 'dta'");
    ran.says("waited for the type check of policy")
        .says("request POST /apis/admissionregistration")
        .never_says("hyper");
}

#[test]
fn a_reset_undoes_a_write_that_claims_to_be_the_control_planes() {
    let sandbox = Sandbox::new();
    let scenario = "version: 1
steps:
  - name: s
    do:
      - {get: clusterrole/planted, expect: notFound}
      - run: [sh, -c, 'cp -L \"$(command -v kubectl)\" kube-controller-manager && ./kube-controller-manager create clusterrole planted --verb=get --resource=pods']
";
    sandbox.write("a/scenario.yaml", scenario).write("b/scenario.yaml", scenario);
    sandbox.local("run . -j1").exits(0).never_says("cannot reuse");
}
