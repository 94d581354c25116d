//! Mutants and probes find what a scenario forgot.

use std::collections::BTreeSet;

use fencecheck_api::Object;
use serde_json::Value;

use crate::support::*;

const TWELVE: &str = "scenarios/k8s-the-label-is-the-boundary/scenario.yaml";

fn verdicts(report: &Value) -> Vec<(&str, &str)> {
    report.list("/mutants").iter().map(|it| (it.text("/description"), it.text("/verdict"))).collect()
}

/// Never tries a size of exactly 3, nor an update or a delete.
fn half_tested() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox
        .write("policy.yaml", policy("size", "!has(object.data.size) || int(object.data.size) <= 3"))
        .write("a.yaml", config_map("a", ""));
    let table = |case: &str| {
        format!(
            "version: 1\nsetup: [{{apply: ../../policy.yaml}}]\nsteps: [{{name: s, do: [{{create: ../../a.yaml, cases: [{case}]}}]}}]"
        )
    };
    sandbox.write("scenarios/allows/scenario.yaml", table("{}, {set: {/data/size: '1'}}"));
    sandbox
        .write("scenarios/refuses/scenario.yaml", table("{set: {/data/size: '4'}, expect: {refused: {policy: size}}}"));
    sandbox
}

#[test]
fn the_fast_way_and_the_plain_way_agree() {
    let sandbox = half_tested();
    let fast = sandbox
        .local("mutate --no-search --format json --html r.html --junit r.xml")
        .exits(1)
        .never_says("one mutant each")
        .json();
    assert_eq!(
        verdicts(&fast),
        verdicts(&sandbox.local("mutate --no-search --plain --format json").exits(1).says("one mutant each").json())
    );
    insta::assert_snapshot!(
        verdicts(&fast).iter().map(|(what, verdict)| format!("{verdict:9}{what}\n")).collect::<String>()
    );

    let boundary = fast.list("/mutants").iter().find(|it| it["operator"] == "swap-comparison").unwrap();
    assert_eq!((boundary.text("/file"), &boundary["line"]), ("policy.yaml", &10.into()));
    assert_eq!(
        boundary["diff"],
        "-         !has(object.data.size) || int(object.data.size) <= 3\n+         !has(object.data.size) || int(object.data.size) < 3"
    );
    assert!(boundary.text("/detail").contains("exactly at the limit"));
    assert!(
        sandbox.read("r.html").contains(r#"<tr class="untested"><td>10</td>"#)
            && sandbox.read("r.html").contains(r#"<tr class="tested">"#)
    );
    assert!(sandbox.read("r.xml").contains("swap-comparison"));
}

/// The mutants that some actions catch with no run of their own.
fn caught_at_once(sandbox: &Sandbox, actions: &str) -> Vec<String> {
    let scenario = format!("version: 1\nsetup: [{{apply: policy.yaml}}]\nsteps: [{{name: s, do: [{actions}]}}]");
    sandbox.write("a.yaml", config_map("a", "")).write("scenario.yaml", scenario);
    let report = sandbox.local("mutate --no-search --format json").exits(1).never_says("one mutant each").json();
    verdicts(&report).into_iter().filter(|(_, verdict)| *verdict == "caught").map(|(what, _)| what.into()).collect()
}

#[test]
fn a_mutant_is_still_caught_after_its_errors_and_behind_another_validation() {
    let sandbox = Sandbox::new();
    let both = "object.data.a == 'y'\n      message: no a\n    - {expression: \"object.data.b == 'y'\", message: no b}";
    sandbox.write("policy.yaml", policy_on("p", "configmaps", "CREATE, UPDATE", both));
    let caught = caught_at_once(
        &sandbox,
        "{create: a.yaml, cases: [
           {set: {/data: {a: 'n', b: 'n'}}, expect: {refused: {policy: p, message: no a}}},
           {set: {/data: {a: 'y', b: 'n'}}, expect: {refused: {policy: p, message: no b}}}]},
         {given: a.yaml, set: {/data: {a: 'y', b: 'n'}}},
         {patch: {object: cm/a, merge: {data: {b: 'y'}}}, dryRun: true}",
    );
    for (mutant, is_caught) in [
        ("matchConstraints.resourceRules[0].operations: drop CREATE", true),
        ("matchConstraints.resourceRules[0].operations: drop UPDATE", false),
        ("validations[0]: drop the validation", true),
        ("validations[1]: drop the validation", true),
        ("validations[0]: swap `object` for `oldObject`", false),
        ("validations[1]: swap `object` for `oldObject`", true),
    ] {
        assert_eq!(caught.iter().any(|what| what.starts_with(mutant)), is_caught, "{mutant}: {caught:#?}");
    }
}

#[test]
fn claims_about_the_audit_log_need_no_run_for_each_mutant() {
    let sandbox = Sandbox::new();
    let more = "  matchConditions: [{name: in, expression: 'has(request.name)'}]
  auditAnnotations: [{key: seen, valueExpression: \"'yes'\"}]
  validations:";
    let policy = policy_on("p", "configmaps", "CREATE", "has(object.data.key)").replace("[Deny]", "[Audit]");
    sandbox.write("policy.yaml", policy.replace("  validations:", more));
    let out_of_scope = "matchConditions[in]: replace the expression with false";
    assert_eq!(
        caught_at_once(&sandbox, "{create: a.yaml, set: {/data: {other: x}}, expect: {audited: {policy: p}}}"),
        [out_of_scope, "validations[0]: drop the validation", "validations[0]: replace the expression with true"]
    );
    let annotated = "{create: a.yaml, expect: {auditAnnotation: {policy: p, key: seen}}}";
    assert_eq!(caught_at_once(&sandbox, annotated), [out_of_scope]);
}

#[test]
fn a_claim_that_quotes_an_error_sees_each_mutants_own_expression() {
    let sandbox = Sandbox::new();
    sandbox.write("policy.yaml", policy("m", "object.data.x == '1' && object.metadata.name != 'bad'"));
    let errored = r#"{expect: {errored: {policy: m, message: "expression 'object.data.x == '1' &&"}}}"#;
    let steps = format!("[{{name: s, do: [{{create: a.yaml, cases: [{errored}, {{set: {{/data/x: '1'}}}}]}}]}}]");
    sandbox.write("a.yaml", config_map("a", ""));
    sandbox.write("scenario.yaml", format!("version: 1\nsetup: [{{apply: policy.yaml}}]\nsteps: {steps}"));
    let report = sandbox.local("mutate --no-search --format json").exits(1).json();
    let unnoticed = ("validations[0]: replace `object.metadata.name != 'bad'` with true", "missed");
    assert!(verdicts(&report).contains(&unnoticed), "{:#?}", verdicts(&report));
}

#[test]
fn each_object_of_a_collection_can_catch_a_mutant() {
    let sandbox = Sandbox::new();
    let tier = |tier: &str| config_map(tier, &format!("labels: {{tier: {tier}}}"));
    sandbox
        .write("maps.yaml", tier("a") + &tier("b"))
        .write("policy.yaml", policy_on("p", "configmaps", "DELETE", "oldObject.metadata.labels.tier in ['a', 'b']"))
        .write(
            "scenario.yaml",
            "version: 1\nsetup: [{apply: maps.yaml}, {apply: policy.yaml}]\n\
             steps: [{name: s, do: [{deleteCollection: {kind: cm, namespace: default, selector: tier}, dryRun: true}]}]",
        );
    let report = sandbox.local("mutate --no-search --format json").exits(1).json();
    let without_b = report.list("/mutants").iter().find(|it| it.text("/description").contains("drop `'b'`")).unwrap();
    assert_eq!(without_b["verdict"], "caught");
}

#[test]
fn a_catch_through_a_program_or_a_real_token_falls_back_to_a_plain_run() {
    let sandbox = half_tested();
    sandbox.edit("policy.yaml", "!has(object.data.size) || int(object.data.size) <= 3", "false");
    let head = "version: 1\nprincipals: {root: {user: root, groups: ['system:masters'], credential: certificate}}\nsetup: [{apply: policy.yaml}]";
    for action in ["run: [kubectl, create, cm, a]", "as: root, create: a.yaml"] {
        sandbox.write(
            "scenario.yaml",
            format!("{head}\nsteps: [{{name: s, do: [{{{action}, expect: {{refused: {{policy: size}}}}}}]}}]"),
        );
        let report = sandbox.local("mutate --no-search --format json").exits(1).says("one mutant each").json();
        assert!(
            verdicts(&report).contains(&("matchConstraints.resourceRules[0].operations: drop CREATE", "caught")),
            "{report:#}"
        );
    }
}

#[test]
fn neither_a_programs_own_failure_nor_a_second_policys_refusal_is_a_catch() {
    let sandbox = Sandbox::new();
    let selective = "  matchConstraints:\n    objectSelector: {matchLabels: {team: shop}}\n";
    sandbox.write("a.yaml", policy("a", "false").replace("  matchConstraints:\n", selective));
    sandbox.write("b.yaml", policy("b", "false")).write("object.yaml", config_map("x", ""));
    let cases = ["{}"; 3].join(", ");
    sandbox.write(
        "scenario.yaml",
        format!(
            "version: 1\nsetup: [{{apply: [a.yaml, b.yaml]}}]\nsteps: [{{name: s, do: [\
             {{create: object.yaml, expect: {{refused: {{policy: b}}}}, cases: [{cases}]}}, {{run: [sh, -c, 'mkdir $READY']}}]}}]"
        ),
    );
    let report = sandbox.local("mutate --no-search --policy a --format json").exits(1).json();
    assert!(verdicts(&report).iter().all(|(_, it)| *it != "caught"), "{report:#}");
    // This mutant makes both policies refuse, and its run is not the first to make the folder.
    assert!(
        verdicts(&report).contains(&("matchConstraints.objectSelector: drop the selector", "missed")),
        "{report:#}"
    );
}

#[test]
fn accepted_mutants_need_to_be_missed_and_no_mutants_is_no_pass() {
    let sandbox = half_tested();
    let listed = sandbox.run("fencecheck mutate --list --format json --cluster kind").exits(0).json();
    let entry = |it: &Value| format!("- {{policy: size, mutant: {}, reason: not yet}}\n", it["description"]);
    let missed = |it: &&Value| {
        ["drop UPDATE", "drop DELETE", "swap `<=`"].iter().any(|text| it.text("/description").contains(text))
    };
    let accepted: String = listed.list("/mutants").iter().filter(missed).map(entry).collect();
    sandbox
        .write("accept.yaml", &accepted)
        .local("mutate --no-search --accept accept.yaml")
        .exits(0)
        .says("3 accepted");
    sandbox
        .write("accept.yaml", accepted.replace("drop UPDATE", "drop CREATE"))
        .local("mutate --no-search --accept accept.yaml")
        .exits(2)
        .says("accept.yaml:1: this entry is stale");
    sandbox
        .write("accept.yaml", accepted.replace("drop UPDATE", "drop CONNECT"))
        .local("mutate --no-search --accept accept.yaml")
        .exits(2)
        .says("no such mutant");

    sandbox
        .edit("policy.yaml", "<= 3", "<= 4")
        .local("mutate")
        .exits(1)
        .says("unmutated run must pass")
        .never_says("caught");
    sandbox
        .write("scenario.yaml", "version: 1\nsteps: [{name: s, do: [{get: ns/default}]}]")
        .local("mutate")
        .exits(1)
        .says("no mutants");
    sandbox.local("probe").exits(1).says("nothing to probe");
}

#[test]
fn neither_a_changed_default_message_nor_the_fast_ways_own_mark_is_a_catch() {
    let sandbox = Sandbox::new();
    sandbox.write("a.yaml", config_map("a", ""));
    for (name, expression, message) in [
        ("quoted", "size(object.data) <= 2", "size(object.data) <= 2"),
        ("curious", "has(request.userInfo.extra) || size(object.data) < 3", ""),
    ] {
        sandbox.write(
            &format!("{name}/policy.yaml"),
            policy(name, expression).replace("CREATE, UPDATE, DELETE", "CREATE"),
        );
        sandbox.write(
            &format!("{name}/scenario.yaml"),
            format!(
                "version: 1
principals: {{dev: {{user: dev, groups: ['system:masters']}}}}
setup: [{{apply: policy.yaml}}]
steps:
  - name: s
    as: dev
    do:
      - create: ../a.yaml
        cases: [{{}}, {{set: {{/data: {{a: a, b: b, c: c, d: d}}}}, expect: {{refused: {{policy: {name}, message: '{message}'}}}}}}]"
            ),
        );
    }
    let report = sandbox.local("mutate --no-search . --format json").exits(1).json();
    for change in ["swap `<=` for `<`", "replace `has(request.userInfo.extra)` with false"] {
        let found = verdicts(&report).into_iter().find(|(what, _)| what.contains(change));
        assert_eq!(found.unwrap().1, "missed", "{change}");
    }
    assert!(verdicts(&report).contains(&("validations[0]: replace `size(object.data) < 3` with true", "caught")));
}

fn through(report: &Value) -> BTreeSet<&str> {
    report.list("/probes").iter().filter(|it| it["verdict"] == "through").map(|it| it.text("/route")).collect()
}

#[test]
fn probe_finds_the_holes_in_a_simpler_fence_and_its_steps_hold_on_ours() {
    let sandbox = Sandbox::with(&["live", "scenarios", "examples"]);
    let ours = sandbox.read(FENCE);
    sandbox.write(FENCE, sandbox.read("examples/simpler-fence/estate-boundary.yaml"));
    let report = sandbox.local(&format!("probe {CLAIM} --format json")).exits(1).json();
    assert_eq!(report["scenarios"][0]["verdict"], "ok");
    assert_eq!(through(&report), ["add-owner"].into());
    assert!(report.list("/probes").iter().any(|it| it["route"] == "delete-namespace" && it["rbacOnly"] == true));

    let before = "      - id: bob-labels\n";
    sandbox.edit(TWELVE, before, &(sandbox.read("examples/simpler-fence/service-write.yaml") + before));
    let report = sandbox.local(&format!("probe {CLAIM} --format json")).exits(1).json();
    assert_eq!(through(&report), ["add-owner", "status", "status-labels"].into());

    let step = |route: &str| {
        report
            .list("/probes")
            .iter()
            .find(|it| it["route"] == route && it["verdict"] == "through")
            .unwrap()
            .text("/step")
    };
    let pasted: String =
        [step("add-owner"), step("status-labels")].concat().lines().map(|line| format!("  {line}\n")).collect();
    sandbox.edit(TWELVE, "  - name: Bob may edit", &(pasted + "  - name: Bob may edit"));
    assert_eq!(sandbox.local(&format!("run {CLAIM} --keep-going")).exits(1).verdicts()[6..8], ["FAIL", "FAIL"]);
    sandbox.write(FENCE, ours).local(&format!("run {CLAIM}")).exits(0);
}

#[test]
fn probe_reports_a_route_only_when_it_would_make_the_refused_change() {
    let sandbox = Sandbox::with(&["examples"]);
    let (policy, scenario) = ("examples/replica-limits/policy.yaml", "examples/replica-limits/scenario.yaml");
    sandbox.edit(policy, ", deployments/scale", "").edit(scenario, "subresource: scale, ", "");
    let report = sandbox.local("probe examples/replica-limits --format json").exits(1).json();
    assert_eq!(through(&report), ["scale"].into());
}

#[test]
fn probe_goes_round_a_policy_that_the_stored_object_breaks_only_with_what_it_reads() {
    let sandbox = Sandbox::new();
    let pod = "{metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: i}]}}";
    let spec = format!("{{replicas: 6, selector: {{matchLabels: {{a: b}}}}, template: {pod}}}");
    sandbox.write("d.yaml", format!("{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: d}}, spec: {spec}}}"));
    let few = policy_on("few", "deployments", "UPDATE", "object.spec.replicas <= 5");
    let patch =
        |merge: &str| format!("{{patch: {{object: deploy/d, merge: {merge}}}, expect: {{refused: {{policy: few}}}}}}");
    let steps = [patch("{metadata: {annotations: {a: b}}}"), patch("{spec: {replicas: 50}}")].join(", ");
    sandbox.write("policy.yaml", few.replace("apiGroups: ['']", "apiGroups: [apps]")).write(
        "scenario.yaml",
        format!("version: 1\nsetup: [{{apply: d.yaml}}, {{apply: policy.yaml}}]\nsteps: [{{name: s, do: [{steps}]}}]"),
    );
    assert_eq!(through(&sandbox.local("probe --format json").exits(1).json()), ["scale"].into());
}

#[test]
fn probe_goes_by_update_for_a_principal_who_cannot_patch() {
    let sandbox = Sandbox::with(&["examples"]);
    sandbox.write("a.yaml", config_map("a", "labels: {tofu-estate: app}")).write(
        "scenario.yaml",
        "version: 1
principals: {bob: {user: bob}}
setup:
  - apply: [a.yaml, examples/simpler-fence/estate-boundary.yaml]
  - run: [kubectl, create, role, bob, '--verb=get,update,deletecollection', --resource=configmaps]
  - run: [kubectl, create, rolebinding, bob, --role=bob, --user=bob]
steps:
  - name: refused
    as: bob
    do:
      - {replace: {object: cm/a}, set: {/data/key: new}, expect: &refused {refused: {policy: estate-boundary}}}
      - {deleteCollection: {kind: cm, selector: tofu-estate}, expect: *refused}
",
    );
    let report = sandbox.local("probe --format json").exits(1).never_says("not probed").json();
    assert_eq!(through(&report), ["add-owner"].into());

    let (policy, scenario) = ("examples/replica-limits/policy.yaml", "examples/replica-limits/scenario.yaml");
    let bob = "principals: {bob: {user: bob}}
setup:
  - run: [kubectl, create, clusterrole, bob, '--verb=get,update', '--resource=deployments,deployments/scale']
  - run: [kubectl, create, clusterrolebinding, bob, --clusterrole=bob, --user=bob]";
    let patch =
        "patch: { object: deployment/web, namespace: staging, subresource: scale, merge: { spec: { replicas: 3 } } }";
    let replace =
        "as: bob\n        replace: {object: deployment/web, namespace: staging}\n        set: {/spec/replicas: 3}";
    sandbox.edit(policy, ", deployments/scale", "").edit(scenario, "setup:", bob).edit(scenario, patch, replace);
    let report = sandbox.local("probe examples/replica-limits --format json").exits(1).json();
    assert_eq!(through(&report), ["scale"].into());
}

#[test]
fn probe_tries_the_other_served_versions() {
    let sandbox = Sandbox::new();
    let rule = "apiGroups: [autoscaling], apiVersions: [v2], resources: [horizontalpodautoscalers]";
    let exact = policy("v2-only", "false").replace("apiGroups: [''], apiVersions: [v1], resources: [configmaps]", rule);
    sandbox.write(
        "policy.yaml",
        exact
            .replace("  matchConstraints:\n", "  matchConstraints:\n    matchPolicy: Exact\n")
            .replace("[Deny]", "[Deny], matchResources: {}"),
    );
    let object = "{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: a}, spec: {maxReplicas: 1, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}}}";
    sandbox.write("scenario.yaml", format!("version: 1\nsetup: [{{apply: policy.yaml}}]\nsteps: [{{name: s, do: [{{create: {object}, expect: {{refused: {{policy: v2-only}}}}}}]}}]"));
    let report = sandbox.local("probe --format json").exits(1).says("refuses only creates").json();
    assert_eq!(through(&report), ["other-version"].into());
}
