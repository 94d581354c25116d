//! What is translated, what is named as not, and what is bad input. A server judges the translations in `examples`.

use fencecheck_api::Object;
use fencecheck_case::{Gap, Rego};
use fencecheck_engines::{Options, Store};
use fencecheck_manifest::{Node, Source, read_objects};
use serde_json::Value;

const PODS: &str = "match: {any: [{resources: {kinds: [Pod]}}]}";
const CONSTRAINTS: &str = "matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}]}";

fn nodes(text: &str) -> Vec<Node> {
    read_objects(&Source::new("f", text)).unwrap()
}

fn translated(text: &str) -> Result<Vec<Value>, String> {
    let (manifests, _) = Store::translate(nodes(text), Options::default()).map_err(|problem| problem.to_string())?;
    Ok(manifests.iter().map(Node::json).filter(|it| !it.kind().ends_with("Binding")).collect())
}

/// Its last part is on line 2.
fn object(version: &str, kind: &str, first: &str, last: &str) -> String {
    format!("{{apiVersion: {version}, kind: {kind}, metadata: {{name: p}}, spec: {{{first}\n {last}}}}}\n")
}

fn rule(matching: &str, body: &str) -> String {
    object("kyverno.io/v1", "ClusterPolicy", &format!("rules: [{{name: r, {matching},"), &format!("{body}}}]"))
}

fn cel_policy(kind: &str, body: &str) -> String {
    object("policies.kyverno.io/v1", kind, &format!("{CONSTRAINTS},"), body)
}

fn patches(variable: &str, expressions: [&str; 2]) -> String {
    let [first, second] = expressions
        .map(|it| format!("{{patchType: JSONPatch, jsonPatch: {{expression: \"[JSONPatch{{op: 'add', {it}}}]\"}}}}"));
    cel_policy(
        "MutatingPolicy",
        &format!("variables: [{{name: v, expression: {variable}}}], mutations: [{first}, {second}]"),
    )
}

fn template(target: &str) -> String {
    let first = "crd: {spec: {names: {kind: P}}}, targets: [{target: admission.k8s.gatekeeper.sh,";
    object("templates.gatekeeper.sh/v1", "ConstraintTemplate", first, &format!("{target}}}]"))
}

fn constraint(spec: &str) -> String {
    object("constraints.gatekeeper.sh/v1beta1", "P", "", spec)
}

fn rego(body: &str) -> String {
    template(&format!("rego: 'package p violation[{{\"msg\": \"no\"}}] {{ {body} }}'"))
}

#[test]
fn what_is_not_translated_is_named_with_its_line_and_none_of_it_is_judged() {
    let pattern = "validate: {pattern: {spec: {hostPID: false}}}";
    for (text, cause) in [
        (rule(PODS, "validate: {deny: {}}"), "`deny`"),
        (rule(PODS, "validate: {foreach: [{list: a}]}"), "`foreach`"),
        (rule(PODS, "validate: {pattern: {metadata: {name: '{{request.name}}'}}}"), "variable"),
        (rule(PODS, &format!("{pattern}, preconditions: {{all: [{{key: a}}]}}")), "`preconditions`"),
        (rule(PODS, &format!("{pattern}, context: [{{name: a}}]")), "`context`"),
        (rule(PODS, &format!("{pattern}, exlude: {{}}")), "`exlude`"),
        (rule(PODS, &format!("{pattern}, exclude: {{roles: [a]}}")), "`roles`"),
        (rule(PODS, "mutate: {patchStrategicMerge: {a: b}}"), "`mutate`"),
        (rule(PODS, "verifyImages: [{imageReferences: [a]}]"), "`verifyImages`"),
        (cel_policy("ValidatingPolicy", "validations: [{expression: \"resource.Get('a').ok\"}]"), "`resource`"),
        (rule(PODS, "validate: {cel: {expressions: [{expression: request.dryRun}]}}"), "`request.dryRun`"),
        (cel_policy("ValidatingPolicy", "validations: [{expression: \"sha1('a') == ''\"}]"), "`sha1`"),
        (
            patches("'1'", ["path: '/data', value: {}", "path: '/data/a', value: string(size(object.data))"]),
            "empty value",
        ),
        (
            patches(
                "object.data",
                ["path: '/data/a', value: variables.v.b", "path: '/data/c', value: variables.v.a + object.data.a"],
            ),
            "share a variable",
        ),
        (rego("http.send({})") + "---\n" + &constraint(""), "`http.send`"),
        (rego("external_data({})") + "---\n" + &constraint(""), "`external_data`"),
        (constraint("match: {kind: [Pod]}"), "`kind`"),
    ] {
        let gaps: Vec<_> = translated(&text).unwrap().iter().map(Gap::of).collect();
        assert!(
            matches!(&gaps[..], [Some(gap)] if gap.place == "f:2" && gap.cause.contains(cause)),
            "{text}\n{gaps:?}"
        );
    }
}

#[test]
fn a_field_of_the_wrong_shape_is_bad_input_and_never_an_empty_one() {
    for (text, cause) in [
        (rule("validate: {pattern: {a: b}}", "match: {any: {resources: {kinds: [Pod]}}}"), "must be a list"),
        (rule("validate: {pattern: {a: b}}", "match: {resources: {kinds: Pod}}"), "must be a list"),
        (rule(PODS, "validate: {pattern: {a: b}, failureAction: Enforced}"), "`Enforced`"),
        (cel_policy("ValidatingPolicy", "validations: [{expression: 'true'}], validationActions: [Block]"), "`Block`"),
        (constraint("match: {namespaces: shop}"), "must be a list"),
        (constraint("enforcementAction: block"), "`block`"),
        (rego("data.kubernetes.pods") + "---\n" + &constraint(""), "only `data.inventory`"),
        (rego("data.lib.helpers.bad") + "---\n" + &constraint(""), "`data.lib.helpers`"),
    ] {
        let error = translated(&text).unwrap_err();
        assert!(error.starts_with("f:2") && error.contains(cause), "{text}\n{error}");
    }
}

#[test]
fn a_patch_that_makes_room_is_one_with_the_patch_that_fills_it() {
    let policy = &translated(&patches(
        "object.metadata.name",
        ["path: '/data', value: {}", "path: '/data/a', value: variables.v"],
    ))
    .unwrap()[0];
    let [mutation] = policy.list("/spec/mutations") else { panic!("{policy}") };
    assert!(mutation.text("/jsonPatch/expression").contains("value: {}}]) +\n"), "{mutation}");
}

#[test]
fn the_condition_of_a_mutation_is_settled_before_any_mutation() {
    let text = patches("has(object.data)", ["path: '/a', value: 1", "path: '/b', value: 1"]);
    let text = text.replace("variables:", "matchConditions: [{name: c, expression: '!variables.v'}], variables:");
    assert_eq!(translated(&text).unwrap()[0].text("/spec/matchConditions/0/expression"), "!(has(object.data))");
}

#[test]
fn a_constraint_waits_for_its_template_and_goes_with_it() {
    let (mut store, keep) = (Store::default(), |_: &Value| false);
    let early = store.apply(nodes(&constraint("")), Options::default(), &keep).unwrap();
    assert!(early.stored.iter().all(|node| Gap::of(&node.json()).is_some()) && !early.stored.is_empty());
    let whole = store.apply(nodes(&rego("true")), Options::default(), &keep).unwrap();
    assert_eq!((whole.removed.len(), Rego::of(&whole.stored[0].json()).is_some()), (2, true));
    assert_eq!(store.delete(nodes(&rego("true")), &keep).unwrap().removed.len(), 1);
    assert!(store.manifests().is_empty());
}

#[test]
fn policies_of_one_name_each_get_their_own() {
    let pattern = rule(PODS, "validate: {pattern: {spec: {hostPID: false}}}");
    let namespaced = pattern.replace("ClusterPolicy", "Policy").replace("name: p", "name: p, namespace: shop");
    let all =
        [pattern, namespaced, cel_policy("ValidatingPolicy", "validations: [{expression: 'true'}]")].join("---\n");
    let names: Vec<_> = translated(&all).unwrap().iter().map(|it| it.name().to_owned()).collect();
    assert_eq!(names, ["p", "p.shop", "p.validatingpolicy"]);
}

#[test]
fn an_update_is_spared_only_where_kyverno_spares_an_existing_violation() {
    let allowance = |action: &str, pattern: &str| {
        let policy = translated(&rule(PODS, &format!("validate: {{{action}, pattern: {pattern}}}"))).unwrap().remove(0);
        let variable = policy.list("/spec/variables").iter().find(|it| it["name"] == "alreadyFailed");
        variable.map(|it| it.text("/expression").to_owned())
    };
    let (plain, anchored) = ("{spec: {hostPID: false}}", "{spec: {hostPID: false, ^(volumes): [{name: a}]}}");
    assert!(allowance("failureAction: Enforce", plain).is_some());
    assert!(allowance("failureAction: Enforce, allowExistingViolations: false", plain).is_none());
    assert!(allowance("failureActionOverrides: [{action: Enforce, namespaces: [a]}]", plain).is_none());
    assert!(allowance("failureAction: Enforce", anchored).unwrap().contains("has(variables.pod.spec.volumes)"));
}

#[test]
fn a_stand_in_changes_with_its_scope() {
    let in_namespace = |name: &str| {
        let text = rule(PODS, "validate: {deny: {}}")
            .replace("ClusterPolicy", "Policy")
            .replace("name: p", &format!("name: p, namespace: {name}"));
        Gap::of(&translated(&text).unwrap()[0]).unwrap().original
    };
    assert!(in_namespace("a") == in_namespace("a") && in_namespace("a") != in_namespace("b"));
}

#[test]
fn kyvernos_config_map_narrows_each_policy_as_it_does_the_webhook() {
    let settings = r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: kyverno}, data: {resourceFilters: '[*/*,kube-system,*]',
        webhooks: '{"namespaceSelector": {"matchLabels": {"a": "b"}}}'}}"#;
    let all = translated(&format!(
        "{}---\n{settings}",
        cel_policy("ValidatingPolicy", "validations: [{expression: 'true'}]")
    ))
    .unwrap();
    assert_eq!(all[1].text("/spec/matchConstraints/namespaceSelector/matchExpressions/0/key"), "a");
    assert!(all[1].text("/spec/matchConditions/0/expression").contains("!= 'kube-system'"), "{}", all[1]);
}

#[test]
fn a_name_that_names_nothing_gets_a_note() {
    let pattern = "validate: {pattern: {a: b}}";
    let exception = |entry: &str| {
        object("kyverno.io/v2", "PolicyException", "", &format!("exceptions: [{entry}]"))
            + "---\n"
            + &rule(PODS, pattern)
    };
    for (text, note) in [
        (rule(pattern, "match: {resources: {kinds: [deployment]}}"), Some("did you mean `Deployment`")),
        (rule(pattern, "match: {resources: {kinds: [Deploymnet]}}"), Some("did you mean `Deployment`")),
        (rule(pattern, "match: {resources: {kinds: [Certificate, Pod]}}"), None),
        (
            constraint("match: {kinds: [{apiGroups: [''], kinds: [Deployment]}]}")
                + "---\n"
                + &rego("input.review.object.data.a"),
            Some("group `apps`"),
        ),
        (exception("{policyName: q}"), Some("policy q, which was not supplied")),
        (exception("{policyName: p, ruleNames: [rr]}"), Some("no rule `rr`")),
    ] {
        let notes = Store::translate(nodes(&text), Options::default()).unwrap().1.notes();
        assert!(
            notes.len() == 1 + note.iter().count()
                && note.is_none_or(|it| notes[1].starts_with("f:2") && notes[1].contains(it)),
            "{notes:?}"
        );
    }
}
