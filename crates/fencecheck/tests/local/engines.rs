//! Each command takes Kyverno's and Gatekeeper's policies. The scenarios in `examples` cover their matching.

use std::collections::BTreeSet;

use fencecheck_api::Object;
use itertools::Itertools;
use serde_json::Value;

use crate::support::*;

const NOT_RUN: &str = "itself was not run";

fn cluster_policy(rules: &[&str]) -> String {
    let rule = |(at, body)| {
        format!("  - name: r{at}\n    match: {{resources: {{kinds: [ConfigMap], operations: [CREATE]}}}}\n    {body}\n")
    };
    format!(
        "apiVersion: kyverno.io/v1\nkind: ClusterPolicy\nmetadata: {{name: p}}\nspec:\n  rules:\n{}",
        rules.iter().enumerate().map(rule).join("")
    )
}

const NEEDS_A_TEAM: &str = "validate: {message: no team, pattern: {metadata: {labels: {team: '?*'}}}}";

fn verdicts(ran: &Ran, list: &str) -> Vec<String> {
    ran.json()
        .list(list)
        .iter()
        .map(|row| format!("{} {}", row.text("/verdict"), row.text("/cause")).trim().to_owned())
        .collect()
}

#[test]
fn what_an_untranslated_rule_could_match_is_never_allowed() {
    let sandbox = Sandbox::new();
    sandbox.write("p/policy.yaml", cluster_policy(&[NEEDS_A_TEAM, "validate: {deny: {}}"]));
    sandbox.write("p/artifacthub-pkg.yml", "name: p\n").write("p/.kyverno-test/bad.yaml", "kind: [");
    sandbox.write("maps.yaml", config_map("bare", "") + &config_map("labelled", "labels: {team: a}"));
    let ran = sandbox
        .local("impact p --objects maps.yaml --enforce --format json --junit j.xml --markdown m.md --html h.html")
        .exits(1);
    assert_eq!(verdicts(&ran, "/impact"), ["refused", "untested"]);
    ran.says("p/policy.yaml:11: rule r1 of Kyverno ClusterPolicy p was not translated").says(NOT_RUN);
    ["j.xml", "m.md", "h.html"].iter().for_each(|file| assert!(sandbox.read(file).contains(NOT_RUN), "{file}"));

    let steps = "[{name: s, do: [{create: maps.yaml, set: {/metadata/labels/team: a}}]}]";
    sandbox.write("scenario.yaml", format!("version: 1\nsetup: [{{apply: p}}]\nsteps: {steps}"));
    sandbox.local("run").exits(3).says("this request is untested").says("p/policy.yaml:11");
    sandbox.write("p/envs/test/native.yaml", policy("native", "true"));
    sandbox.run("fencecheck convert p -o first").says("such as ValidatingAdmissionPolicy native");
    sandbox.run("fencecheck convert p -o out").exits(3).says("p/policy.yaml:11");
    assert!(sandbox.read("out/p.yaml").contains("# TODO: p/policy.yaml:11: rule r1"));
    sandbox.write("by-hand.yaml", policy("p", "false"));
    sandbox.local("diff p/policy.yaml by-hand.yaml --objects maps.yaml --no-search").exits(3).never_says("NEWLY");
}

#[test]
fn a_conversion_means_the_same_and_a_changed_one_does_not() {
    let sandbox = Sandbox::new();
    sandbox.write("p.yaml", cluster_policy(&[NEEDS_A_TEAM]));
    sandbox.run("fencecheck convert p.yaml -o out").exits(0).says(NOT_RUN);
    assert!(!sandbox.read("out/p.yaml").contains("fencecheck.invalid"));
    sandbox.write("more.yaml", cluster_policy(&[NEEDS_A_TEAM, "generate: {kind: Secret}"]));
    sandbox.run("fencecheck convert more.yaml -o more").exits(3).says("more.yaml:9: rule r1");
    sandbox.local("diff p.yaml out").exits(0);
    sandbox
        .edit("out/p.yaml", "team != ''", "team != 'none'")
        .run("fencecheck convert p.yaml -o out")
        .exits(2)
        .says("is there already");
    sandbox.local("diff p.yaml out").exits(1).says("audited by policy p: no team");
}

#[test]
fn init_writes_cases_that_catch_the_mutants_of_a_pattern() {
    let sandbox = Sandbox::new();
    sandbox.write("p.yaml", cluster_policy(&[NEEDS_A_TEAM])).local("init p.yaml --enforce").exits(0).says(NOT_RUN);
    let report = sandbox.local("mutate --no-search --format json").says(NOT_RUN).json();
    let is_of_the_pattern =
        |mutant: &&Value| mutant["description"] == "validations[0]: replace the expression with true";
    let mutant = report.list("/mutants").iter().find(is_of_the_pattern).unwrap();
    assert_eq!((mutant.text("/verdict"), mutant.text("/file"), &mutant["line"]), ("caught", "p.yaml", &8.into()));
}

#[test]
fn rego_is_compared_with_its_cel_and_an_edit_that_nothing_tried_is_no_pass() {
    let sandbox = Sandbox::with(&["examples/gatekeeper"]);
    let constraint = sandbox.read("gatekeeper/policies/matching.yaml").split("---").next().unwrap().to_owned();
    sandbox
        .write("t/template.yaml", sandbox.read("gatekeeper/policies/banned-label.yaml"))
        .write("t/constraint.yaml", constraint);
    sandbox.local("diff rego:t t").exits(0).says("from its CEL form");
    // They differ only at the limit.
    let cel = "variables.anyObject.metadata.?labels[?variables.params.key].orValue('') != variables.params.value";
    sandbox.edit("t/template.yaml", cel, "size(object.metadata.name) < 20");
    sandbox.edit(
        "t/template.yaml",
        "input.review.object.metadata.labels[input.parameters.key] == input.parameters.value",
        "count(input.review.object.metadata.name) >= 19",
    );
    sandbox.local("diff rego:t t").exits(1).says("NEWLY ALLOWED");

    let old = sandbox.read("gatekeeper/policies/unique-host.yaml")
        + "---\n"
        + &sandbox.read("gatekeeper/policies/unique-host-constraint.yaml");
    sandbox.write("new.yaml", old.replace("!=", "==")).write("old.yaml", old);
    sandbox.write("map.yaml", config_map("unmatched", ""));
    sandbox
        .local("diff old.yaml new.yaml --objects map.yaml")
        .exits(3)
        .says("no request that was meant for it violated it");
    sandbox.local("diff rego:old.yaml old.yaml").exits(2).says("leave `rego:` out");
    // Neither a policy that was only renamed nor CEL that stayed as it was shows where the Rego changed.
    sandbox
        .write("t2/template.yaml", sandbox.read("t/template.yaml").replace(">= 19", ">= 18"))
        .write("t2/constraint.yaml", sandbox.read("t/constraint.yaml"));
    sandbox.write("t/native.yaml", policy("one", "true")).write("t2/native.yaml", policy("another", "true"));
    sandbox.local("diff rego:t rego:t2").exits(3).says("the search cannot look into Rego");
    sandbox.assert_clean();
}

#[test]
fn import_says_why_a_case_is_not_carried_and_what_the_server_did() {
    let sandbox = Sandbox::new();
    let pod = |name: &str, more: &str| {
        format!(
            "---\n{{apiVersion: v1, kind: Pod, metadata: {{name: {name}}}, spec: {{containers: [{{name: a, image: a}}], {more}}}}}\n"
        )
    };
    let policy = |name: &str, expression: &str| {
        let rule = "{apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE]}";
        let spec = format!(
            "matchConstraints: {{resourceRules: [{rule}]}}, validationActions: [Audit], validations: [{{expression: \"{expression}\"}}]"
        );
        format!(
            "---\n{{apiVersion: policies.kyverno.io/v1, kind: ValidatingPolicy, metadata: {{name: {name}}}, spec: {{{spec}}}}}\n"
        )
    };
    let checks = "!has(object.spec.ephemeralContainers) && !has(object.spec.hostPID) && has(object.spec.dnsPolicy)";
    sandbox.write("policies.yaml", policy("a", checks) + &policy("b", "resource.List('v1', 'pods', '').items == []"));
    sandbox.write(
        "pods.yaml",
        pod("plain", "") + &pod("host", "hostPID: true") + &pod("debug", "ephemeralContainers: [{name: b, image: b}]"),
    );
    let results = [("a", "host"), ("a", "debug"), ("a", "plain"), ("b", "plain")];
    let results =
        results.map(|(policy, pod)| format!("- {{policy: {policy}, kind: Pod, resources: [{pod}], result: fail}}\n"));
    sandbox.write(
        "kyverno-test.yaml",
        format!("policies: [policies.yaml]\nresources: [pods.yaml]\nresults:\n{}", results.concat()),
    );
    let ran = sandbox.local("import . -o out --format json").exits(1).says(NOT_RUN);
    assert_eq!(
        verdicts(&ran, "/imported"),
        ["carried", "disagrees subresource", "disagrees defaults", "not-carried own-cel"]
    );
}

#[test]
fn review_finds_a_hole_at_the_policys_own_line() {
    let sandbox = Sandbox::with(&["examples/gatekeeper"]);
    let template = sandbox.read("gatekeeper/policies/banned-label.yaml");
    let (head, _) = template.split_once("      code:").unwrap();
    let rego =
        "package p\nviolation[{\"msg\": \"no\"}] { input.review.object.spec.containers[_].securityContext.privileged }";
    sandbox.write("t/template.yaml", format!("{head}      rego: {}\n", Value::from(rego)));
    let constraint = "{apiVersion: constraints.gatekeeper.sh/v1beta1, kind: BannedLabel, metadata: {name: c}, spec: {match: {kinds: [{apiGroups: [''], kinds: [Pod]}]}}}";
    sandbox.write("t/constraint.yaml", constraint);
    let container = "{name: a, image: a, securityContext: {privileged: true}}";
    sandbox.write(
        "t/tests/pod.yaml",
        format!("{{apiVersion: v1, kind: Pod, metadata: {{name: a}}, spec: {{containers: [{container}]}}}}"),
    );
    let report = sandbox.local("review t --format json").exits(1).says(NOT_RUN).says("no conditions to aim at").json();
    let found = report
        .list("/findings")
        .iter()
        .map(|it| (it.text("/check"), it.text("/policy"), it.text("/file")))
        .collect_vec();
    assert!(
        found.contains(&("init-container", "c", "t/constraint.yaml")) && found.iter().all(|it| it.0 != "no-binding"),
        "{found:?}"
    );
}

fn type_name(schema: &Value, all: &Value, wanted: &mut Vec<String>) -> String {
    let Some(name) = schema["$ref"].as_str().and_then(|it| it.rsplit('/').next()) else {
        return match schema.text("/type") {
            "array" => format!("[{}", type_name(&schema["items"], all, wanted)),
            "object" if schema["additionalProperties"].is_object() => {
                format!("{{{}", type_name(&schema["additionalProperties"], all, wanted))
            }
            plain @ ("string" | "integer" | "boolean") if schema["format"] != "int-or-string" => plain.into(),
            _ => "any".into(),
        };
    };
    if name.ends_with(".Quantity") {
        return "quantity".into();
    } else if all[name]["properties"].is_null() {
        return type_name(&all[name], all, wanted);
    }
    wanted.extend((!wanted.iter().any(|known| known == name)).then(|| name.to_owned()));
    name.split('.').tail(3).join(".")
}

fn built_in_kinds(openapi: &Value) -> String {
    let (all, mut wanted, mut lines) = (&openapi["definitions"], Vec::new(), BTreeSet::new());
    for (path, post) in openapi["paths"]
        .as_object()
        .unwrap()
        .iter()
        .filter(|(path, _)| !path.contains("{name}"))
        .map(|(path, it)| (path, &it["post"]))
    {
        let Some(body) = post.list("/parameters").iter().find(|parameter| parameter["in"] == "body") else { continue };
        let (kind, scope) = (
            &post["x-kubernetes-group-version-kind"],
            if path.contains("{namespace}") { "Namespaced" } else { "Cluster" },
        );
        let (group, plural) =
            (Some(kind.text("/group")).filter(|it| !it.is_empty()).unwrap_or("core"), path.rsplit('/').next().unwrap());
        lines.insert(format!(
            "kind {group} {} {plural} {scope} {}\n",
            kind.kind(),
            type_name(&body["schema"], all, &mut wanted)
        ));
    }
    let mut done = 0;
    while let Some(name) = wanted.get(done).cloned() {
        let field = |(key, schema): (&String, &Value)| match key.as_str() {
            "status" | "managedFields" | "openAPIV3Schema" => format!("{key}:any"),
            _ => format!("{key}:{}", type_name(schema, all, &mut wanted)),
        };
        let fields = all[&name]["properties"].as_object().unwrap().iter().map(field).join(" ");
        lines.insert(format!("type {} {fields}\n", name.split('.').tail(3).join(".")));
        done += 1;
    }
    lines.into_iter().collect()
}

/// `just docs` writes the file again.
#[test]
fn the_table_of_built_in_kinds_is_the_servers() {
    let current = built_in_kinds(&serde_json::from_str(&Server::new().kubectl("get --raw /openapi/v2")).unwrap());
    let file = repository().join("crates/kinds/src/built_in.txt");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&file, &current).unwrap();
    }
    assert!(std::fs::read_to_string(file).unwrap() == current, "built_in.txt is out of date; run `just docs`");
}

const SETUP_OF_TOYS: &str = "setup:
  - apply: &crd
      apiVersion: apiextensions.k8s.io/v1
      kind: CustomResourceDefinition
      metadata: { name: toys.example.com }
      spec:
        group: example.com
        scope: Namespaced
        names: { kind: Toy, plural: toys }
        versions: [{ name: v1, served: true, storage: true, schema: { openAPIV3Schema: { type: object } } }]
";

fn with_toys(rest: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("s.yaml", format!("version: 1\nname: toys\nclaim: c\n{SETUP_OF_TOYS}{rest}"));
    sandbox
}

#[test]
fn rego_reads_the_cluster_after_a_kind_has_gone() {
    let sandbox = Sandbox::with(&["examples/gatekeeper"]);
    // The wait for a changed schema makes a CRD and deletes it.
    let setup = "  - { apply: *crd, set: { /spec/versions/0/schema/openAPIV3Schema/description: changed } }
  - apply: policies
  - { apply: *crd, set: { /spec/versions/0/schema/openAPIV3Schema/description: again } }
  - delete: *crd
";
    sandbox.edit("gatekeeper/scenario.yaml", "setup:\n", &format!("{SETUP_OF_TOYS}{setup}"));
    sandbox.local("run gatekeeper/scenario.yaml").exits(0).says("holds now — 2 allowed, 1 refused");
}

#[test]
fn rego_reads_a_kind_whose_crd_had_to_wait_for_its_names() {
    let rest = "  - create: { apiVersion: example.com/v1, kind: Toy, metadata: { name: t, namespace: default, finalizers: [example.com/hold] } }
  - { apply: *crd, set: { /metadata/name: playthings.example.com, /spec/names/plural: playthings } }
  - apply:
      - apiVersion: templates.gatekeeper.sh/v1
        kind: ConstraintTemplate
        metadata: { name: notoy }
        spec:
          crd: { spec: { names: { kind: NoToy } } }
          targets:
            - target: admission.k8s.gatekeeper.sh
              rego: |
                package notoy
                violation[{\"msg\": name}] { data.inventory.namespace[_][_].Toy[name] }
      - apiVersion: constraints.gatekeeper.sh/v1beta1
        kind: NoToy
        metadata: { name: no-toy }
        spec: { match: { kinds: [{ apiGroups: [''], kinds: [Secret] }] } }
  - delete: *crd
  - patch: { object: toys.example.com/t, merge: { metadata: { finalizers: null } } }
  - run: [kubectl, wait, --for=condition=Established, crd/playthings.example.com]
  - run: [kubectl, create, --raw, /apis/example.com/v1/namespaces/default/playthings, -f, '-']
    stdin: '{\"apiVersion\": \"example.com/v1\", \"kind\": \"Toy\", \"metadata\": {\"name\": \"second\"}}'
steps:
  - name: it is seen
    do:
      - create: { apiVersion: v1, kind: Secret, metadata: { name: s, namespace: default } }
        expect: { refused: { policy: no-toy, message: second } }
";
    with_toys(rest).local("run s.yaml").exits(0).says("1 refused");
}

const POLICY_WITH_A_TOY: &str = "  - create: { apiVersion: example.com/v1, kind: Toy, metadata: { name: t, namespace: default, finalizers: [example.com/hold] } }
  - apply:
      - apiVersion: admissionregistration.k8s.io/v1
        kind: ValidatingAdmissionPolicy
        metadata: { name: p }
        spec:
          paramKind: { apiVersion: example.com/v1, kind: Toy }
          matchConstraints: { resourceRules: [{ apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [secrets] }] }
          validations: [{ expression: 'true' }]
      - apiVersion: admissionregistration.k8s.io/v1
        kind: ValidatingAdmissionPolicyBinding
        metadata: { name: p }
        spec: { policyName: p, validationActions: [Deny], paramRef: { name: t, namespace: default, parameterNotFoundAction: Deny } }
";
/// One program, so that the CRD goes after the last look at it.
const RELEASE_THE_TOY: &str = "run: [sh, -c, 'kubectl patch toy t --type=merge -p {\\\"metadata\\\":{\\\"finalizers\\\":null}} && kubectl wait --for=delete crd/toys.example.com']";

#[test]
fn a_policy_is_misconfigured_once_the_crd_of_its_params_has_gone() {
    let rest = format!(
        "{POLICY_WITH_A_TOY}steps:
  - name: it fails closed
    do:
      - {{ create: &secret {{ apiVersion: v1, kind: Secret, metadata: {{ name: s, namespace: default }} }}, dryRun: true }}
      - delete: *crd
      - {RELEASE_THE_TOY}
      - {{ create: *secret, expect: {{ misconfigured: {{ policy: p }} }} }}
"
    );
    with_toys(&rest).local("run s.yaml").exits(0).says("3 allowed, 1 errored");
}

#[test]
fn diff_searches_a_policy_whose_kind_of_params_has_gone() {
    let steps = "steps: [{ name: any, do: [{ get: namespace/default }] }]";
    let sandbox = with_toys(&format!("{POLICY_WITH_A_TOY}  - delete: *crd\n  - {RELEASE_THE_TOY}\n{steps}\n"));
    sandbox.write("old.yaml", policy("p", "true"));
    sandbox.local("diff old.yaml s.yaml").exits(1).says("CHANGED is errored by policy p");
}

#[test]
fn a_request_waits_for_the_crd_that_takes_over_a_deleted_ones_names() {
    let rest = "  - create: &toy { apiVersion: example.com/v1, kind: Toy, metadata: { name: t, namespace: default } }
  - { apply: *crd, set: { /metadata/name: playthings.example.com, /spec/names/plural: playthings } }
steps:
  - name: the kind is served again
    do:
      - delete: *crd
      - create: *toy
      - get: playthings.example.com/t
";
    with_toys(rest).local("run s.yaml").exits(0).says("2 allowed, 1 checked");
}

#[test]
fn a_request_waits_for_a_deleted_crd_whose_last_finalizer_has_gone() {
    // Once it has found an object left, the server looks again only after five seconds.
    let rest = "  - create: { apiVersion: example.com/v1, kind: Toy, metadata: { name: t, namespace: default, finalizers: [example.com/hold] } }
  - { apply: *crd, set: { /metadata/name: playthings.example.com, /spec/names/plural: playthings } }
  - delete: *crd
  - run: [kubectl, wait, '--for=jsonpath={.metadata.deletionTimestamp}', toys.example.com/t]
  - patch: { object: toys.example.com/t, merge: { metadata: { finalizers: null } } }
steps:
  - name: the kind is served again
    do:
      - create: { apiVersion: example.com/v1, kind: Toy, metadata: { name: second, namespace: default } }
      - get: playthings.example.com/second
";
    with_toys(rest).local("run s.yaml").exits(0).says("1 allowed, 1 checked");
}

const MUTATOR_THAT_LOSES_ITS_TOY: &str = "  - create: &toy { apiVersion: example.com/v1, kind: Toy, metadata: { name: t, namespace: default } }
  - apply:
      - apiVersion: admissionregistration.k8s.io/v1beta1
        kind: MutatingAdmissionPolicy
        metadata: { name: m }
        spec:
          failurePolicy: Ignore
          reinvocationPolicy: Never
          paramKind: { apiVersion: example.com/v1, kind: Toy }
          matchConstraints: { resourceRules: [{ apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [secrets] }] }
          mutations: [{ patchType: ApplyConfiguration, applyConfiguration: { expression: 'Object{metadata: Object.metadata{labels: {\"toy\": params.metadata.name}}}' } }]
      - apiVersion: admissionregistration.k8s.io/v1beta1
        kind: MutatingAdmissionPolicyBinding
        metadata: { name: m }
        spec: { policyName: m, paramRef: { name: t, namespace: default, parameterNotFoundAction: Allow } }
  - run: [kubectl, delete, crd/toys.example.com]
";
const SECRET: &str = "create: { apiVersion: v1, kind: Secret, metadata: { name: s, namespace: default } }";

#[test]
fn nothing_shows_whether_a_mutator_fails_open_once_the_crd_of_its_params_has_gone() {
    let step = format!("{{ name: s, do: [{{ {SECRET}, expect: {{ failedOpen: {{ policy: m }} }} }}] }}");
    // The same, where one program both binds the policy and deletes the CRD.
    let bind_late = r#"[sh, -c, 'kubectl patch mutatingadmissionpolicybinding m --type=merge -p {\"spec\":{\"policyName\":\"m\"}} && kubectl delete crd/toys.example.com']"#;
    let at_once = MUTATOR_THAT_LOSES_ITS_TOY
        .replace("policyName: m", "policyName: none")
        .replace("[kubectl, delete, crd/toys.example.com]", bind_late);
    for setup in [MUTATOR_THAT_LOSES_ITS_TOY, &at_once] {
        let sandbox = with_toys(&format!("{setup}steps: [{step}]\n"));
        sandbox.local("run s.yaml").exits(2).says("policy m has lost the CRD of its params");
    }
}

#[test]
fn a_mutator_reads_its_params_once_their_crd_is_made_again() {
    let rest = format!(
        "{MUTATOR_THAT_LOSES_ITS_TOY}steps:
  - name: it is back
    do:
      - {{ {SECRET}, dryRun: true }}
      - apply: *crd
      - create: *toy
      - {{ {SECRET}, expect: {{ mutated: {{ policy: m }} }} }}
"
    );
    with_toys(&rest).local("run s.yaml").exits(0).says("1 mutated");
}
