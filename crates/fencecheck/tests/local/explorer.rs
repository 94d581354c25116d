//! `init`, `mutate` and `probe` find cases and holes by themselves.

use std::collections::BTreeSet;

use fencecheck_api::Object;
use serde_json::{Value, json};

use crate::support::*;

fn benchmark() -> Sandbox {
    Sandbox::with(&["crates/bench/policies"])
}

#[test]
fn init_makes_what_a_policy_needs_and_its_cases_pass_and_catch_the_mutants() {
    let sandbox = benchmark();
    for (name, made) in [
        ("replica-range", "maxReplicas"),
        ("read-only-root", "environment: production"),
        ("protected-deletes", "user: break-glass"),
        ("queue-without-crd", "kind: Topic"),
    ] {
        sandbox
            .local(&format!("init policies/{name}.yaml -o scenarios/{name}/scenario.yaml"))
            .exits(0)
            .never_says("Not reached");
        assert!(sandbox.read(&format!("scenarios/{name}/scenario.yaml")).contains(made), "{name}");
    }
    sandbox.local("run --both --strict").exits(0);
    sandbox.local("mutate --no-search --min-score 90").exits(0);
}

#[test]
fn init_starts_from_the_users_object_repeats_itself_and_says_what_it_did_not_reach() {
    let sandbox = Sandbox::new();
    let unreachable = "has(object.data) && object.data.all(key, key != 'password')\n    - expression: 'true'";
    sandbox
        .write("policy.yaml", policy("keys", unreachable).replace("[configmaps]", "[configmaps, pods/none]"))
        .write("own.yaml", config_map("own", ""));
    let init = || sandbox.local("init policy.yaml --objects own.yaml -o -").exits(0);
    let first = init()
        .says("Not reached: any request for pods/none")
        .says("TODO: add a write that validations[1]")
        .says("name: own");
    assert_eq!(first.says("with data.password").stdout, init().stdout);
}

#[test]
fn init_tests_the_validations_through_the_binding_that_denies_and_the_scope_of_each() {
    let sandbox = Sandbox::new();
    let selecting = |mode: &str| format!("matchResources: {{objectSelector: {{matchLabels: {{mode: {mode}}}}}}}");
    let denying = policy("keys", "object.?data.?key.orValue('') in ['', 'a', 'b']")
        .replace("CREATE, UPDATE, DELETE", "CREATE")
        .replace("[Deny]", &format!("[Deny], {}", selecting("deny")));
    let warning = format!(
        "---\napiVersion: admissionregistration.k8s.io/v1\nkind: ValidatingAdmissionPolicyBinding\nmetadata: {{name: early}}\n\
         spec: {{policyName: keys, validationActions: [Warn], {}}}\n",
        selecting("warn")
    );
    sandbox.write("policy.yaml", warning + &denying).local("init policy.yaml").exits(0).never_says("Not reached");
    let scenario = sandbox.read("scenario.yaml");
    let modes = scenario.lines().filter_map(|line| line.split_once("mode: ")).map(|(_, mode)| mode).collect::<Vec<_>>();
    assert_eq!(modes, ["deny", "other", "warn"]);
    sandbox.local("run --min-coverage 100").exits(0);
}

#[test]
fn init_turns_to_another_binding_when_the_one_that_denies_selects_nothing() {
    let sandbox = Sandbox::new();
    let never = "{matchLabels: {mode: deny}, matchExpressions: [{key: mode, operator: DoesNotExist}]}";
    let denying =
        policy("keys", "object.?data.?key.orValue('') != 'first' && object.?data.?other.orValue('') != 'second'")
            .replace("CREATE, UPDATE, DELETE", "CREATE")
            .replace("[Deny]", &format!("[Deny], matchResources: {{objectSelector: {never}}}"));
    let warning = "---\napiVersion: admissionregistration.k8s.io/v1\nkind: ValidatingAdmissionPolicyBinding\n\
                   metadata: {name: early}\nspec: {policyName: keys, validationActions: [Warn]}\n";
    sandbox.write("policy.yaml", denying + warning).local("init policy.yaml").exits(0);
    let scenario = sandbox.read("scenario.yaml");
    assert!(scenario.contains("key: first") && scenario.contains("other: second"), "{scenario}");
    sandbox.local("run").exits(0);
}

/// Each validation takes something that no single edit of a new object gives.
#[test]
fn init_reaches_whatever_a_policy_reads_and_its_cases_cover_it() {
    let sandbox = Sandbox::with(&["examples"]);
    let with = |kind: &str, operations: &str, expressions: &[&str]| {
        policy_on(&kind.replace('/', "-"), kind, operations, &expressions.join("\n    - expression: >-\n        "))
    };
    let policies = [
        with(
            "configmaps",
            "CREATE",
            &[
                "!(has(object.data) && 'a' in object.data && 'b' in object.data && object.data.a == object.data.b)",
                "object.?data.?tag.orValue('').lowerAscii().matches('^(v[0-9]+)?$')",
                "size(object.metadata.?finalizers.orValue([])) <= 20",
            ],
        ),
        with(
            "serviceaccounts",
            "CREATE, UPDATE, DELETE",
            &[
                "object == null || !has(object.metadata.labels) || !('frozen' in object.metadata.labels)",
                "oldObject == null || oldObject.metadata.?labels.?frozen.orValue('') != 'yes'",
            ],
        ),
        with(
            "pods/exec",
            "CONNECT",
            &[
                "!object.?tty.orValue(false) || authorizer.group('').resource('nodes').check('debug').allowed()",
                "request.userInfo.?extra[?'scope'].orValue([]).all(scope, scope != 'read')",
            ],
        ),
        with("pods/eviction", "CREATE", &["!request.name.startsWith('db-')"]),
        with("queues", "CREATE", &["quantity(object.spec.size).isLessThan(quantity('2Gi'))"])
            .replace("['']", "[mq.example.com]"),
    ];
    sandbox.write("policy.yaml", policies.concat());
    let ran = sandbox.local("init policy.yaml -o a/scenario.yaml").exits(0).never_says("Not reached: a write");
    ran.says("Likely fault: validations[0] of queues fails on a Queue without").says("to debug nodes");
    let scenario = sandbox.read("a/scenario.yaml");
    assert!(["given:", "extra:", "tty: true"].iter().all(|text| scenario.contains(text)), "{scenario}");
    sandbox.local("init examples/default-team/policy.yaml -o b/scenario.yaml").exits(0).never_says("scaffold");
    assert!(["idempotent: true", "notMutated"].iter().all(|text| sandbox.read("b/scenario.yaml").contains(text)));
    sandbox.local("run a b --both --strict --min-coverage 90").exits(0).never_says("never did");
}

#[test]
fn mutate_offers_each_missing_case_and_gates_on_a_score_or_a_baseline() {
    let sandbox = Sandbox::new();
    let expression = "object.metadata.name != '' && int(object.data.size) <= 3";
    sandbox.write("policy.yaml", policy("size", expression).replace(", DELETE", ""));
    let (head, tail) = (
        "\u{feff}version: 1\r\nsetup: [{apply: policy.yaml}]\r\nsteps:\r\n  - name: s # mine\r\n    do:\r\n      - create: a.yaml\r\n        \
         cases: [{}, {set: {/data/size: '9'}, expect: {refused: {policy: size}}}]\r\n",
        "\r\n# the end\r\nprobe: {accept: []}\r\n",
    );
    sandbox
        .write("a.yaml", config_map("a", "").replace("key: value", "size: '1'"))
        .write("scenario.yaml", format!("{head}{tail}"));
    sandbox.local("mutate --no-search --min-score 95").exits(1).says("under --min-score 95");
    sandbox.local("mutate --no-search --min-score 50 --write-baseline known.yaml").exits(0).says("wrote 3 known");
    sandbox.local("mutate --baseline known.yaml").exits(0).says("`fencecheck probe`").never_says("MISSED");

    let ran = sandbox.local("mutate --write").exits(1).says("added 2 case(s)").says("with data.size 3");
    let (_, without_a_case) = ran.stdout.split_once("No case was found").unwrap();
    assert!(without_a_case.contains("name != ''` with true") && without_a_case.matches("MISSED").count() == 1);
    let written = sandbox.read("scenario.yaml");
    assert!(written.starts_with(head) && written.ends_with(tail));

    let report = sandbox.local("mutate --no-search --baseline known.yaml --format json").exits(0).json();
    assert_eq!(report["scores"][0]["viable"].as_u64(), report["scores"][0]["caught"].as_u64().map(|it| it + 1));
    sandbox.edit("policy.yaml", "<= 3", "<= 3 && size(object.data) < 50");
    sandbox.local("mutate --no-search --baseline known.yaml").exits(1).says("MISSED").says("< 50");
}

#[test]
fn a_baseline_entry_follows_its_validation_and_not_its_position() {
    let sandbox = Sandbox::new();
    let with = |expressions: &[&str]| policy("p", &expressions.join("\n    - expression: >-\n        "));
    let (tested, missed) = ("object.metadata.name != 'bad'", "has(object.data)");
    let cases = "[{}, {set: {/metadata/name: bad}, expect: {refused: {policy: p}}}]";
    let scenario = format!(
        "version: 1\nsetup: [{{apply: policy.yaml}}]\nsteps: [{{name: s, do: [{{create: a.yaml, cases: {cases}}}]}}]"
    );
    sandbox
        .write("scenario.yaml", scenario)
        .write("a.yaml", config_map("a", ""))
        .write("policy.yaml", with(&[tested, missed]));
    sandbox.local("mutate --no-search --write-baseline known.yaml").exits(0);
    // As commit 1daa6e0 wrote it.
    let entries = fencecheck_manifest::documents(&fencecheck_manifest::Source::new("", sandbox.read("known.yaml")))
        .unwrap()[0]
        .json();
    let by_position =
        entries.list("").iter().map(|it| json!({"policy": "p", "mutant": it["mutant"], "reason": it["reason"]}));
    sandbox.write("released.yaml", by_position.collect::<Value>().to_string());
    sandbox.local("mutate --no-search --baseline released.yaml").exits(0);

    sandbox.write("policy.yaml", with(&[missed, tested])).local("mutate --no-search --baseline known.yaml").exits(0);
    sandbox.write("policy.yaml", with(&[tested, "has(object.metadata)"]));
    sandbox.local("mutate --no-search --baseline known.yaml").exits(1).says("validations[1]: drop the validation");
}

const SOUND: &str =
    "(object.spec.containers + object.spec.?initContainers.orValue([])).all(c, c.image.startsWith('images.corp/'))";

/// A scenario in which `tina` is allowed one Pod and refused another. `edits` open a hole in its policy.
fn write_pod_scenario(sandbox: &Sandbox, name: &str, edits: &[(&str, &str)], more: &str) {
    let sound = policy("images", SOUND).replace("configmaps", "pods").replace(", DELETE", "");
    sandbox.write(&format!("{name}/policy.yaml"), edits.iter().fold(sound, |text, (old, new)| text.replace(old, new)));
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a", "namespace": "shop"},
        "spec": {"containers": [{"name": "a", "image": "images.corp/a:1", "workingDir": "/a"}]}});
    sandbox.write(
        &format!("{name}/scenario.yaml"),
        format!(
            "version: 1\nprincipals: {{tina: {{user: tina}}}}\nsetup: [{{apply: [../common/shop.yaml, policy.yaml]}}]\nsteps:\n- name: s\n  as: tina\n  do:\n  \
             - create: {pod}\n    cases: [{{}}, {{set: {{/spec/containers/0/image: other.test/a, /spec/hostname: b}}, expect: {{refused: {{policy: images}}}}}}]\n{more}"
        ),
    );
}

fn findings(report: &Value) -> BTreeSet<(&str, &str)> {
    let through = report.list("/probes").iter().filter(|it| it["verdict"] == "through");
    through.map(|it| (it.text("/scenario"), it.text("/route"))).collect()
}

#[test]
fn probe_finds_each_planted_hole_and_nothing_in_its_closed_form() {
    let sandbox = Sandbox::with(&["scenarios/common"]);
    let unless = |exemption: &str| format!("{exemption} || {SOUND}");
    let skips = "object.metadata.?annotations.?skip.orValue('') == 'yes'";
    let (reads_a_folder, ignores) = (
        format!("object.spec.containers[0].workingDir == '/b' || {SOUND}"),
        "  failurePolicy: Ignore\n  matchConstraints",
    );
    let holes: [(&str, &[(&str, &str)]); 9] = [
        ("init-container", &[(" + object.spec.?initContainers.orValue([])", "")]),
        ("init-container.later", &[("(object.spec.containers", "([object.spec.containers[0]]")]),
        ("workload-template", &[(SOUND, &unless("request.userInfo.username.startsWith('system:')"))]),
        ("update-after-create", &[(", UPDATE", "")]),
        ("lookalike", &[("corp/'", "corp'")]),
        ("omit-field", &[(SOUND, &reads_a_folder), ("  matchConstraints", ignores)]),
        (
            "namespace-label.selector",
            &[(
                "[Deny]",
                "[Deny], matchResources: {namespaceSelector: {matchExpressions: [{key: a, operator: DoesNotExist}]}}",
            )],
        ),
        ("opt-out", &[(SOUND, &unless(skips))]),
        ("namespace-label", &[(SOUND, &unless("namespaceObject.metadata.labels.?stage.orValue('') == 'dev'"))]),
    ];
    let closed: [&[(&str, &str)]; 4] = [
        &[],
        &[(SOUND, &reads_a_folder)],
        &[(SOUND, &unless(&format!("{skips} && 'system:masters' in request.userInfo.groups")))],
        &[("c.image.startsWith('images.corp/')", "!c.image.lowerAscii().startsWith('other.test')")],
    ];
    holes.iter().for_each(|(name, edits)| write_pod_scenario(&sandbox, name, edits, ""));
    closed.iter().zip(0..).for_each(|(edits, at)| write_pod_scenario(&sandbox, &format!("closed-{at}"), edits, ""));
    // An allowed case that uses the way out, as `init` writes one, does not hide it.
    let using = "{set: {/spec/containers/0/image: other.test/a, /spec/hostname: b, /metadata/annotations/skip: 'yes'}}";
    sandbox.edit("opt-out/scenario.yaml", "cases: [{}", &format!("cases: [{{}}, {using}"));
    let report = sandbox.local("probe . --format json").exits(1).json();
    // None of these policies sees a debug container.
    let (debugged, found): (BTreeSet<_>, _) =
        findings(&report).into_iter().partition(|(_, route)| *route == "ephemeralcontainers");
    assert_eq!(debugged.len(), holes.len() + closed.len());
    assert_eq!(found, holes.iter().map(|(name, _)| (*name, name.split('.').next().unwrap())).collect());

    for (name, edits) in holes.iter().filter(|(name, _)| !name.starts_with("namespace-label")) {
        let finding = report
            .list("/probes")
            .iter()
            .find(|it| it["scenario"] == *name && it["verdict"] == "through" && it["route"] != "ephemeralcontainers")
            .unwrap();
        assert!(
            finding["policy"] == "images"
                && !finding.text("/fix").is_empty()
                && !finding.text("/step").contains("hostname")
        );
        write_pod_scenario(&sandbox, name, edits, finding.text("/step"));
    }
    sandbox.local("run .").exits(1).says("scenarios: 7 failed, 6 ok");
}

#[test]
fn probe_tries_the_other_ways_into_a_pod_onto_a_node_and_to_a_token() {
    let sandbox = Sandbox::with(&["scenarios/common"]);
    let policy = policy("closed", "false")
        .replace("configmaps", "pods/exec, pods/binding, serviceaccounts/token")
        .replace("UPDATE, DELETE", "CONNECT");
    sandbox.write("policy.yaml", policy).write(
        "scenario.yaml",
        "version: 1
principals: {bob: {user: bob}}
setup: [{apply: [common/shop.yaml, common/pod.yaml, policy.yaml]}]
steps:
  - name: s
    as: bob
    do:
      - {connect: {object: pod/bare, namespace: shop, command: [sh]}, expect: &no {refused: {policy: closed}}}
      - {create: {apiVersion: v1, kind: Binding, metadata: {name: bare, namespace: shop}, target: {name: a}}, subresource: binding, expect: *no}
      - {create: {apiVersion: authentication.k8s.io/v1, kind: TokenRequest, metadata: {name: default, namespace: shop}, spec: {}}, subresource: token, expect: *no}
",
    );
    let report = sandbox.local("probe --format json").exits(1).json();
    let routes: BTreeSet<_> = findings(&report).into_iter().map(|(_, route)| route).collect();
    assert_eq!(routes, ["binding", "ephemeralcontainers", "other-connect", "token"].into());
}

#[test]
fn probe_counts_a_route_only_where_it_reaches_the_end_and_an_error_is_no_refusal() {
    let sandbox = Sandbox::new();
    let collector = "request.userInfo.username.endsWith(':generic-garbage-collector')";
    for (name, expression) in [
        ("sound", "oldObject.metadata.name != 'keep'"),
        ("nameless", "request.name != 'keep'"),
        ("collected", &format!("oldObject.metadata.name != 'keep' || {collector}")),
    ] {
        sandbox.write(
            &format!("{name}/policy.yaml"),
            policy_on("kept", "configmaps", "DELETE", expression) + &config_map("keep", ""),
        );
        sandbox.write(
            &format!("{name}/scenario.yaml"),
            "version: 1\nsetup: [{apply: policy.yaml}]\nsteps:\n- name: s\n  do:\n  \
             - {delete: {object: configmap/keep}, expect: {refused: {policy: kept}}}\n  \
             - {get: configmap/keep, expect: {absent: [/metadata/ownerReferences]}}\n",
        );
    }
    let report = sandbox.local("probe . --format json").exits(1).json();
    assert_eq!(findings(&report), [("collected", "add-owner")].into());
    let errored = report.list("/probes").iter().filter(|it| it["verdict"] == "errored");
    assert!(errored.map(|it| (it.text("/scenario"), it.text("/route"))).eq([("nameless", "delete-collection")]));
    assert!(report.list("/scenarios").iter().all(|it| it["verdict"] == "ok"));
}
