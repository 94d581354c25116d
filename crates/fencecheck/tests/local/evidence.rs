//! `impact`, `diff` and `matrix` pass only on what an enforcer was seen to judge.

use fencecheck_api::Object;
use serde_json::json;

use crate::impact::verdicts;
use crate::support::*;

const IN_PROD: &str = "matchResources: {namespaceSelector: {matchLabels: {env: prod}}}";

/// A policy that judges only the objects with its name as their label `for`. `spec` and `binding` are more fields.
fn only_for(name: &str, expression: &str, spec: &str, binding: &str) -> String {
    policy(name, expression)
        .replace(
            "  validations:",
            &format!("    objectSelector: {{matchLabels: {{for: {name}}}}}\n  {spec}\n  validations:"),
        )
        .replace("[Deny]}", &format!("[Deny], {binding}}}"))
}

fn labelled(name: &str, namespace: &str) -> String {
    config_map(name, &format!("namespace: {namespace}, labels: {{for: {name}}}"))
}

fn webhook(name: &str, condition: &str, on_failure: &str) -> String {
    let hook = json!({
        "name": format!("{name}.example.com"), "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "clientConfig": {"service": {"namespace": "a", "name": "a"}}, "failurePolicy": on_failure,
        "objectSelector": {"matchLabels": {"for": name}}, "matchConditions": [{"name": "c", "expression": condition}],
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]}],
    });
    format!(
        "---\napiVersion: admissionregistration.k8s.io/v1\nkind: ValidatingWebhookConfiguration\nmetadata: {{name: {name}}}\nwebhooks: [{hook}]\n"
    )
}

#[test]
fn a_request_that_escapes_through_something_missing_is_never_allowed() {
    let (lenient, takes) = ("failurePolicy: Ignore", "paramKind: {apiVersion: v1, kind: Secret}");
    let absent =
        |action: &str| format!("paramRef: {{name: absent, namespace: default, parameterNotFoundAction: {action}}}");
    let unless = |condition: &str| format!("matchConditions: [{{name: c, expression: \"{condition}\"}}]");
    let noting = |value: &str| format!("{lenient}\n  auditAnnotations: [{{key: a, valueExpression: {value}}}]");
    let by_name = "matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: other}}}";
    let trials = [
        ("hidden", only_for("hidden", "object.dta.a == ''", lenient, ""), "errored hidden"),
        (
            "in-condition",
            only_for("in-condition", "false", &format!("{lenient}\n  {}", unless("object.dta.a == ''")), ""),
            "errored in-condition",
        ),
        ("no-params", only_for("no-params", "false", takes, &absent("Allow")), "untested"),
        (
            "lost-params",
            only_for("lost-params", "false", &format!("{takes}\n  {lenient}"), &absent("Deny")),
            "errored lost-params",
        ),
        ("selector", only_for("selector", "false", "", IN_PROD), "untested"),
        ("exempt", only_for("exempt", "false", &unless("object.metadata.name != 'exempt'"), IN_PROD), "allowed"),
        ("by-name", only_for("by-name", "false", "", by_name), "allowed"),
        ("reads", only_for("reads", "!('env' in namespaceObject.metadata.labels)", "", ""), "untested"),
        ("masters", only_for("masters", "'system:masters' in request.userInfo.groups", "", ""), "refused masters"),
        (
            "rights",
            only_for("rights", "authorizer.group('a').resource('b').check('create').allowed()", "", ""),
            "refused rights",
        ),
        ("update", only_for("update", "request.operation == 'CREATE'", "", ""), "refused update"),
        ("real", webhook("real", "!request.dryRun", "Fail"), "untested"),
        ("open", webhook("open", "object.dta.a == ''", "Ignore"), "errored open.example.com"),
        ("closed", webhook("closed", "object.dta.a == ''", "Fail"), "errored closed.example.com"),
        ("noted", only_for("noted", "true", &noting("string(object.dta)"), ""), "errored noted"),
        ("silent", only_for("silent", "true", &noting("'null'"), ""), "allowed"),
        ("unserved", webhook("unserved", "true", "Ignore"), "untested"),
    ];
    let known =
        "---\n{apiVersion: v1, kind: Namespace, metadata: {name: known}}\n".to_owned() + &labelled("selector", "known");
    let sandbox = Sandbox::new();
    sandbox.write("policy.yaml", trials.iter().map(|it| it.1.as_str()).collect::<String>());
    sandbox.write("objects.yaml", trials.iter().map(|it| labelled(it.0, "default")).collect::<String>() + &known);
    let ran = sandbox.local("impact policy.yaml --objects objects.yaml --format json").exits(1);
    let mut expected: Vec<_> = trials.iter().map(|(name, _, verdict)| format!("ConfigMap {name} {verdict}")).collect();
    expected.extend(["Namespace known allowed".into(), "ConfigMap selector allowed".into()]);
    assert_eq!(verdicts(&ran), expected);

    let report = ran.json();
    assert_eq!((&report["impact"][0]["letBy"], &report["impact"][10]["onUpdate"]), (&json!(true), &json!(true)));
    let selector = report.list("/policies").iter().find(|it| it["name"] == "selector").unwrap();
    let reasons: Vec<_> =
        selector.list("/notJudged").iter().map(|it| format!("{} {}", it["count"], it.text("/why"))).collect();
    assert_eq!(selector["judged"], 0);
    for reason in [
        "1 it depends on the labels of a namespace that was made up",
        "1 left out by the namespaceSelector of binding selector",
    ] {
        assert!(reasons.iter().any(|it| it == reason), "{reasons:?}");
    }
}

#[test]
fn a_manifest_is_judged_as_it_is_written_and_then_as_an_update() {
    let policies = [
        policy_on("address", "services", "CREATE", "object.spec.clusterIP != '10.96.0.77'"),
        policy_on("token", "serviceaccounts", "UPDATE", "!object.?automountServiceAccountToken.orValue(false)"),
        policy_on("same", "configmaps", "UPDATE", "object.data == oldObject.data && object.data.key != 'bad'"),
        policy_on("quota", "resourcequotas", "UPDATE", "false"),
        policy_on("typo", "pods", "CREATE", "!has(object.spec.hostNetwrok)").replace("[v1]", "['*']"),
    ];
    let objects = [
        "{apiVersion: v1, kind: Service, metadata: {name: s}, spec: {clusterIP: 10.96.0.77, ports: [{port: 80}]}}",
        "{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}, automountServiceAccountToken: true}",
        "{apiVersion: v1, kind: ServiceAccount, metadata: {generateName: ci-}, automountServiceAccountToken: true}",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: twice, finalizers: [a.example/b]}, data: {key: one}}",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: twice}, data: {key: two}}",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: twice}, data: {key: bad}}",
        "{apiVersion: v1, kind: ResourceQuota, metadata: {name: none}, spec: {hard: {configmaps: '0'}}}",
        "{apiVersion: v1, kind: Pod, metadata: {name: p, resourceVersion: '7'}, spec: {priorityClassName: a, priority: 5, containers: [{name: a, image: a}]}}",
    ];
    let sandbox = Sandbox::new();
    sandbox
        .write("policy.yaml", policies.concat())
        .write("objects.yaml", objects.map(|it| format!("---\n{it}\n")).concat());
    let ran =
        sandbox.local("impact policy.yaml --objects objects.yaml --format json --html r.html --markdown r.md").exits(1);
    assert_eq!(
        verdicts(&ran),
        [
            "Service s refused address",
            "ServiceAccount default refused token",
            "ServiceAccount ci- refused token",
            "ConfigMap twice allowed",
            "ConfigMap twice allowed",
            "ConfigMap twice refused same",
            "ResourceQuota none refused quota",
            "Pod p allowed"
        ]
    );
    let (today, hash) = (sandbox.run("date -u +%Y-%m-").stdout, ran.json()["policies"][0].text("/sha256").to_owned());
    for words in [today.trim(), env!("CARGO_PKG_VERSION"), &hash, "hostNetwrok", "priorityclass a", "judged 1 of 8"] {
        assert!(["r.html", "r.md"].iter().all(|report| sandbox.read(report).contains(words)), "{words}");
    }
}

#[test]
fn every_audit_policy_that_objects_is_named_however_many_there_are() {
    let auditor = |number| policy(&format!("p{number}"), "false").replace("[Deny]", "[Audit]");
    let sandbox = Sandbox::new();
    sandbox.write("policy.yaml", (0..45).map(auditor).collect::<String>()).write("map.yaml", config_map("a", ""));
    let row = sandbox.local("impact policy.yaml --objects map.yaml --format json").exits(0).json()["impact"][0].take();
    assert_eq!((row.text("/verdict"), row.list("/others").len()), ("audited", 44));
}

#[test]
fn what_was_not_judged_is_exit_3_unless_no_rule_could_match_it() {
    let sandbox = Sandbox::new();
    let custom = |kind: &str| format!("---\n{{apiVersion: example.com/v1, kind: {kind}, metadata: {{name: a}}}}\n");
    let boxes = policy("boxes", "false").replace("['']", "[example.com]").replace("configmaps", "boxes");
    sandbox.write("policy.yaml", policy("any", "true") + &boxes).write("map.yaml", config_map("a", ""));
    sandbox.write("box.yaml", custom("Box")).write("crate.yaml", custom("Crate"));
    sandbox.local("impact policy.yaml --objects map.yaml --objects crate.yaml").exits(0).says("judged 1 of 2");
    let partly = "impact policy.yaml --objects map.yaml --objects box.yaml --format markdown";
    sandbox.local(partly).exits(3).says("1 request(s) that a rule could match went untested").never_says("passed");
    sandbox.local(&format!("{partly} --allow-untested")).exits(0).says("passed what it judged").says("went untested");

    sandbox.write("dead.yaml", policy("any", "false").replace("[v1]", "[v1beta1]"));
    let ran = sandbox.local("impact dead.yaml --objects map.yaml").exits(3).says("judged any request");
    ran.says("judged 0 of 1; no rule matches (1)").never_says("allowed");

    sandbox.write("prod.yaml", policy("any", "true").replace("[Deny]", &format!("[Deny], {IN_PROD}")));
    let ran = sandbox.local("diff policy.yaml prod.yaml --objects map.yaml --no-search").exits(3);
    ran.says("map.yaml:2: untested").says("old policy any").says("new policy any");
}

#[test]
fn no_policy_is_dropped_in_silence_and_a_broken_one_is_pointed_at() {
    let sandbox = Sandbox::new();
    sandbox
        .write("map.yaml", config_map("a", ""))
        .write("p/a.yaml", policy("p", "true"))
        .write("p/b.yaml", policy("p", "false"));
    sandbox.write("broken.yaml", policy("p", "true\n    - expression: object.metadata.name.beginsWith('a')"));
    sandbox.write("q/a.yaml", config_map("good", "") + &policy("p", "true")).write("q/b.yaml", config_map("Bad", ""));
    for command in ["impact POLICY --objects map.yaml", "init POLICY"] {
        sandbox.local(&command.replace("POLICY", "q")).exits(2).says("q/b.yaml:4");
        sandbox.local(&command.replace("POLICY", "p")).exits(2).says("p/b.yaml:2").says("the one at p/a.yaml:2");
        sandbox.local(&command.replace("POLICY", "broken.yaml")).exits(2).says("broken.yaml:11").says("beginsWith");
    }
    assert!(!sandbox.path("scenario.yaml").exists());

    let constraint = "{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: Labels, metadata: {name: owner}, spec: {}}";
    sandbox.write("p/b.yaml", format!("{}---\n{constraint}", policy("p", "true")));
    let ran = sandbox.local("impact p --objects map.yaml").exits(3);
    ran.says("p/b.yaml:17: Gatekeeper Labels owner was not translated").never_says("allowed");
}

#[test]
fn the_matrix_has_generated_names_and_hidden_errors() {
    let sandbox = Sandbox::new();
    let generated = |labels: &str| {
        format!("{{create: {{apiVersion: v1, kind: ConfigMap, metadata: {{generateName: c-, labels: {labels}}}}}}}")
    };
    let setup = format!("[{}, {}, {{apply: policy.yaml}}]", generated("{for: lock}"), generated("{for: open}"));
    sandbox
        .write("scenario.yaml", format!("version: 1\nsetup: {setup}\nsteps: [{{name: s, do: [{{get: ns/default}}]}}]"));
    let open = only_for("open", "object.dta.a == ''", "failurePolicy: Ignore", "");
    sandbox.write("policy.yaml", only_for("lock", "false", "", "") + &open);
    sandbox.local("matrix --kind configmap --write grid.yaml").exits(0);
    let grid = sandbox.read("grid.yaml");
    let (first, second) = grid.split_once("configmap/c-* (2) in default").unwrap();
    assert!(first.contains("delete: refused by lock") && second.contains("update: failed open by open"), "{grid}");
    sandbox.write("policy.yaml", only_for("lock", "request.dryRun", "", ""));
    sandbox.local("matrix --kind configmap").exits(3).says("reads `dryRun`");
}

#[test]
fn what_would_silently_undo_a_policy_is_bad_input_or_unjudged() {
    let sandbox = Sandbox::new();
    let takes =
        ("paramKind: {apiVersion: v1, kind: ConfigMap}", "paramRef: {name: params, parameterNotFoundAction: Deny}");
    let namespace = |env: &str| {
        format!("---\n{{apiVersion: v1, kind: Namespace, metadata: {{name: a, labels: {{env: {env}}}}}}}\n")
    };
    let params = config_map("params", "namespace: a");
    let policies = only_for("p", "true", takes.0, &format!("{}, {IN_PROD}", takes.1)) + &params + &namespace("prod");
    sandbox.write("policy.yaml", &policies);
    for other in [params.replace("value", "other"), namespace("dev")] {
        sandbox.write("objects.yaml", other);
        sandbox
            .local("impact policy.yaml --objects objects.yaml")
            .exits(2)
            .says("differs from the one at policy.yaml:");
    }
    let scenario = "version: 1\nsetup: [{apply: policy.yaml}]\nsteps: [{name: s, do: [{get: ns/default}]}]";
    sandbox.write("scenario.yaml", scenario).write("policy.yaml", policy("p", "false") + &policy("p", "true"));
    sandbox.local("impact scenario.yaml --objects objects.yaml").exits(2).says("both are called `p`");

    sandbox.write("objects.yaml", config_map("a", ""));
    sandbox.write(
        "policy.yaml",
        policy("p", "true") + &policy("q", "false").replace("policyName: q", "policyName: absent"),
    );
    let ran = sandbox.local("impact policy.yaml --objects objects.yaml --format json").exits(1);
    assert_eq!(ran.json()["unjudged"], json!(["binding q names policy absent, which was not supplied"]));
}

#[test]
fn a_warning_and_an_audit_record_are_named_beside_a_graver_verdict() {
    let sandbox = Sandbox::new();
    let acting = |name: &str, action: &str| policy(name, "false").replace("[Deny]", action);
    let policies = acting("a", "[Audit]") + &acting("w", "[Warn]") + &only_for("d", "false", "", "");
    sandbox.write("policy.yaml", policies).write("objects.yaml", config_map("other", "") + &labelled("d", "default"));
    let report = sandbox.local("impact policy.yaml --objects objects.yaml --format json").exits(1).json();
    for (at, expected) in [(0, vec!["audited a"]), (1, vec!["warned w", "audited a"])] {
        let outranked = report["impact"][at].list("/outranked").iter();
        let found: Vec<_> = outranked.map(|it| format!("{} {}", it.text("/verdict"), it.text("/policy"))).collect();
        assert_eq!(found, expected);
    }
}

#[test]
fn diff_passes_over_no_contradiction_and_no_changed_binding() {
    let sandbox = Sandbox::new();
    let takes = "paramKind: {apiVersion: v1, kind: ConfigMap}";
    let finds = "paramRef: {name: params, namespace: default, parameterNotFoundAction: Deny}";
    let reader = only_for("p", "params.data.all(key, params.data[key] == 'value')", takes, finds);
    let (params, object) = (config_map("params", ""), labelled("p", "default"));
    let (other, diff) = (params.replace("value", "other"), "diff old.yaml new.yaml --objects objects.yaml --no-search");

    sandbox.write("old.yaml", &reader).write("new.yaml", reader.replace("== 'value'", "!= ''"));
    sandbox.write("objects.yaml", format!("{object}{params}{other}"));
    sandbox.local(diff).exits(2).says("differs from the one at objects.yaml:");

    // The manifests may hold either side's form of the params that the edit changes.
    sandbox.write("old.yaml", format!("{reader}{params}")).write("new.yaml", format!("{reader}{other}"));
    for form in [&params, &other] {
        sandbox.write("objects.yaml", format!("{object}{form}"));
        assert_eq!(sandbox.local(&format!("{diff} --format json")).exits(1).json()["changes"][0]["new"], "refused");
    }

    sandbox.write(
        "objects.yaml",
        format!("{object}{}", (params.clone() + &other).replace("name: params,", "name: params, namespace: shop")),
    );
    sandbox.local(diff).exits(2).says("differs from the one at objects.yaml:");

    let idle = policy("q", "true").replace("policyName: q", "policyName: absent");
    sandbox.write("objects.yaml", &object).write("old.yaml", &idle).write("new.yaml", &idle);
    sandbox.local(diff).exits(0);
    sandbox.write("new.yaml", idle.replace("[Deny]", "[Audit]"));
    sandbox.local(diff).exits(3).says("binding q names policy absent, which was not supplied");
}

#[test]
fn the_manifests_do_not_put_back_what_an_edit_removes() {
    let namespace = |labels: &str| {
        format!("---\n{{apiVersion: v1, kind: Namespace, metadata: {{name: shop, labels: {{{labels}}}}}}}\n")
    };
    let takes = "paramKind: {apiVersion: v1, kind: ConfigMap}";
    let finds = "paramRef: {name: params, namespace: shop, parameterNotFoundAction: Allow}";
    let in_both = IN_PROD.replace("env: prod", "env: prod, team: a");
    let policies = only_for("label", "false", "", &in_both) + &only_for("param", "false", takes, finds);
    let (params, sandbox) = (config_map("params", "namespace: shop"), Sandbox::new());
    sandbox.write("old.yaml", policies.clone() + &namespace("env: prod") + &params);
    sandbox.write("new.yaml", policies + &namespace(""));
    let judged = labelled("label", "shop") + &labelled("param", "shop");
    sandbox.write("objects.yaml", namespace("env: prod, team: a") + &params + &judged);
    let report =
        sandbox.local("diff old.yaml new.yaml --objects objects.yaml --no-search --format json").exits(1).json();
    let were_refused_by: Vec<_> = report.list("/changes").iter().map(|it| it.text("/before/policy")).collect();
    assert_eq!(were_refused_by, ["label", "param"]);
}

#[test]
fn what_a_class_or_an_update_would_change_is_not_passed_over() {
    let appends = "[JSONPatch{op: 'add', path: '/template/spec/containers/-', value: {'name': 'side', 'image': 'a'}}]";
    let mutating = json!({
        "apiVersion": "admissionregistration.k8s.io/v1beta1", "kind": "MutatingAdmissionPolicy", "metadata": {"name": "side"},
        "spec": {
            "matchConstraints": {"resourceRules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["podtemplates"], "operations": ["CREATE", "UPDATE"]}]},
            "reinvocationPolicy": "Never", "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": appends}}],
        },
    });
    let old_version =
        policy_on("cpu", "horizontalpodautoscalers", "CREATE", "has(object.spec.targetCPUUtilizationPercentage)");
    let policies = [
        policy_on("taints", "pods", "CREATE", "object.spec.tolerations.all(it, it.key != 'sandbox')"),
        policy_on("new", "configmaps", "CREATE, UPDATE", "!has(object.metadata.resourceVersion)"),
        old_version.replace("apiGroups: ['']", "apiGroups: [autoscaling]"),
        format!("---\n{mutating}\n"),
    ];
    let containers = "containers: [{name: a, image: a}]";
    let pod = |name: &str, class: &str| {
        format!("---\n{{apiVersion: v1, kind: Pod, metadata: {{name: {name}}}, spec: {{{class}: a, {containers}}}}}\n")
    };
    let template = format!(
        "---\n{{apiVersion: v1, kind: PodTemplate, metadata: {{name: t}}, template: {{spec: {{{containers}}}}}}}\n"
    );
    let objects =
        pod("runtime", "runtimeClassName") + &pod("priority", "priorityClassName") + &config_map("c", "") + &template;
    let sandbox = Sandbox::new();
    sandbox.write("policy.yaml", policies.concat()).write("objects.yaml", objects);
    let ran = sandbox.local("impact policy.yaml --objects objects.yaml --format json").exits(1);
    assert_eq!(
        verdicts(&ran),
        ["Pod runtime untested", "Pod priority allowed", "ConfigMap c refused new", "PodTemplate t errored side"]
    );
    let report = ran.json();
    let cpu = report.list("/policies").iter().find(|it| it["name"] == "cpu").unwrap();
    assert_eq!(cpu["typeCheck"], "0 warning(s) against HorizontalPodAutoscaler");
}

#[test]
fn a_made_up_right_covers_its_own_write_and_nothing_else() {
    let may = |name: &str, check: &str| only_for(name, &format!("authorizer.{check}.allowed()"), "", "");
    let binds = "group('rbac.authorization.k8s.io').resource('clusterroles')";
    let policies = [
        may("own", "requestResource.check(request.operation == 'CREATE' ? 'patch' : 'create')"),
        policy("groups", "request.userInfo.groups == ['system:authenticated']"),
        may("elsewhere", "group('').resource('configmaps').namespace('kube-system').check('create')"),
        may("other-kind", &format!("{binds}.name('view').check('bind')")),
        policy_on("admins", "clusterrolebindings", "CREATE", &format!("authorizer.{binds}.check('bind').allowed()"))
            .replace("['']", "['*']"),
    ];
    let binding = "---\n{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: b}, \
                   roleRef: {kind: ClusterRole, name: view}, subjects: [{kind: User, name: a}]}\n";
    let maps = [("own", "kube-system"), ("elsewhere", "shop"), ("other-kind", "shop")];
    let sandbox = Sandbox::new();
    sandbox.write("policy.yaml", policies.concat());
    sandbox.write("objects.yaml", maps.map(|(name, namespace)| labelled(name, namespace)).concat() + binding);
    assert_eq!(
        verdicts(&sandbox.local("impact policy.yaml --objects objects.yaml --format json").exits(1)),
        [
            "ConfigMap own allowed",
            "ConfigMap elsewhere refused elsewhere",
            "ConfigMap other-kind refused other-kind",
            "ClusterRoleBinding b refused admins"
        ]
    );
}

#[test]
fn a_workloads_pod_is_judged_as_an_update_too() {
    let sandbox = Sandbox::new();
    let job = |name: &str, labels: &str| {
        format!(
            "---\n{{apiVersion: batch/v1, kind: Job, metadata: {{name: {name}}}, spec: {{template: {{metadata: {{labels: {{{labels}}}}}, \
             spec: {{restartPolicy: Never, containers: [{{name: a, image: a}}]}}}}}}}}\n"
        )
    };
    let same_team = "object.metadata.labels.team == oldObject.metadata.labels.team";
    // The controller that makes an ephemeral volume's claim never updates it.
    let volumes = "volumes: [{name: a, ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1}}}}}}], containers:";
    let frozen = policy_on("frozen", "persistentvolumeclaims", "UPDATE", "false");
    sandbox.write("policy.yaml", policy_on("team", "pods", "UPDATE", same_team) + &frozen);
    sandbox.write("objects.yaml", job("with", "team: a").replace("containers:", volumes) + &job("without", ""));
    let ran = sandbox.local("impact policy.yaml --objects objects.yaml --format json").exits(1);
    let row = |at: usize| ["verdict", "through", "onUpdate"].map(|key| ran.json()["impact"][at][key].clone());
    assert_eq!((&row(0)[0], row(1)), (&json!("allowed"), [json!("errored"), json!("Pod"), json!(true)]));
}
