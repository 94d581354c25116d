//! Writes that fail through several bindings or params, of which the server names one at random.

use fencecheck_api::Object;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::support::*;

const FIRST_FOR_A: &str = "params.metadata.name != 'a'";
const COSTLY_TEXT: &str = "object.data.long.contains(object.data.long) ? 'a' : 'b'";

/// A failure policy and validations, with the messages that the server could give and some that it could not.
type Messages<'a> = (&'a str, &'a [Value], &'a [&'a str], &'a [&'a str]);

fn saying(expression: &str, message: &str) -> Value {
    json!({"expression": expression, "message": message})
}

fn computing(expression: &str, message_expression: &str) -> Value {
    json!({"expression": expression, "message": "static", "messageExpression": message_expression})
}

fn second_by_params() -> Value {
    computing("false", "'second by ' + params.metadata.name")
}

/// Takes about a twelfth of a policy's cost budget.
fn costly() -> Value {
    saying("object.data.long.contains(object.data.long)", "costly")
}

/// A policy on the ConfigMaps of its own name, with a binding that selects the params of a set.
fn selecting(name: &str, action: &str, set: &str, failure_policy: &str, validations: &[Value]) -> [Value; 2] {
    let object = |kind, spec| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"], "resourceNames": [name]});
    let policy = json!({
        "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"},
        "matchConstraints": {"resourceRules": [rule]},
        "failurePolicy": failure_policy,
        "validations": validations,
    });
    let params = json!({"selector": {"matchLabels": {"set": set}}, "parameterNotFoundAction": "Deny"});
    let binding = json!({"policyName": name, "validationActions": [action], "paramRef": params});
    [object("ValidatingAdmissionPolicy", policy), object("ValidatingAdmissionPolicyBinding", binding)]
}

/// Each claim is a step, on a ConfigMap with the name that it gives.
fn with_claims(objects: &[Value], claims: &[(&str, Value)]) -> Sandbox {
    let sandbox = Sandbox::new();
    let few = ["a", "b", "c", "d"].map(|name| config_map(name, "labels: {set: few}")).concat();
    let many: String = (0..60).map(|number| config_map(&format!("p{number}"), "labels: {set: many}")).collect();
    let step = |(number, (name, claim)): (usize, &(&str, Value))| {
        let case = json!({"set": {"/metadata/name": name}, "expect": claim});
        json!({"name": format!("{number}: {claim}"), "do": [{"create": "object.yaml", "cases": [case]}]})
    };
    let steps = claims.iter().enumerate().map(step).collect_vec();
    let scenario = json!({"version": 1, "setup": [{"apply": "params.yaml"}, {"apply": "policy.yaml"}], "steps": steps});
    sandbox.write("params.yaml", few + &many);
    sandbox.write(
        "object.yaml",
        config_map("x", "").replace("key: value", &format!("key: \"a\\nb\", long: {}", "b".repeat(9500))),
    );
    sandbox.write("policy.yaml", objects.iter().join("\n---\n")).write("scenario.yaml", scenario.to_string());
    sandbox
}

#[track_caller]
fn assert_verdicts(objects: &[Value], rows: &[(&str, Value, bool)]) {
    let claims = rows.iter().map(|(name, claim, _)| (*name, claim.clone())).collect_vec();
    let report = with_claims(objects, &claims).local("run --keep-going --format json").exits(1).json();
    let steps = report.list("/scenarios/0/steps");
    assert_eq!(steps.len(), rows.len());
    let wrong =
        steps.iter().zip(rows).filter(|(step, (.., holds))| step["verdict"] != if *holds { "ok" } else { "failed" });
    let brief = |step: &Value| format!("{}: {} {}", step.text("/name"), step["verdict"], step["error"]);
    assert_eq!(wrong.map(|(step, _)| brief(step)).join("\n"), "");
}

/// Tries each row with each binding action and the claim that goes with it.
#[track_caller]
fn assert_messages(table: &[Messages], claims: &[(&str, &str)]) {
    let policies = table.iter().cartesian_product(claims).collect_vec();
    let names = (0..policies.len()).map(|number| format!("policy-{number}")).collect_vec();
    let (mut objects, mut rows) = (Vec::new(), Vec::new());
    for (name, ((failure_policy, validations, given, never), (action, claim))) in names.iter().zip(policies) {
        objects.extend(selecting(name, action, "few", failure_policy, validations));
        for message in given.iter().chain(*never) {
            rows.push((name.as_str(), json!({*claim: {"policy": name, "message": message}}), given.contains(message)));
        }
    }
    assert_verdicts(&objects, &rows);
}

#[test]
fn a_claim_holds_for_just_the_messages_that_the_server_could_give() {
    let (second, errs) = (saying("false", "second"), saying("object.data[object.data.key] == ''", "first"));
    let errs_for_a = saying(&format!("{FIRST_FOR_A} || params.data.absent == ''"), "first");
    let by_params = [saying(FIRST_FOR_A, "first"), second_by_params()];
    let tab = [computing("false", r"'first\tone'"), second.clone()];
    let long = format!("'got\\t{}'", "b".repeat(2700));
    let of_size = |bytes: usize| [computing("false", &format!("'got {}'", "b".repeat(bytes - 4)))];
    let over_budget = [vec![second.clone()], vec![costly(); 13]].concat();
    let table: &[Messages] = &[
        ("Fail", &over_budget, &[], &["second"]),
        ("Fail", &[computing("false", &long)], &["got"], &["static", "6262"]),
        ("Fail", &of_size(5120), &["got"], &["static"]),
        ("Ignore", &of_size(5100), &["got"], &["static"]),
        ("Fail", &of_size(5121), &["static"], &["got"]),
        ("Fail", &by_params, &["first", "second by b", "second by c", "second by d"], &["second by a"]),
        ("Ignore", &by_params, &["first", "second by b", "second by c", "second by d"], &["second by a"]),
        (
            "Fail",
            &[computing(FIRST_FOR_A, "params.data.absent + ''"), second_by_params()],
            &["static", "by b", "by c"],
            &["by a"],
        ),
        ("Fail", &[errs_for_a, second_by_params()], &["by b", "by c", "by d"], &["by a"]),
        ("Fail", &[errs.clone(), second.clone()], &[], &["second"]),
        ("Ignore", &[errs, second], &["second"], &["first"]),
        ("Fail", &tab, &["first\tone"], &["second", "static"]),
        (
            "Ignore",
            &[computing("false", r"params.metadata.name + '\t.'"), tab[1].clone()],
            &["a\t.", "b\t.", "c\t."],
            &["second"],
        ),
        ("Fail", &[computing("false", r"'\ncomputed'")], &["computed"], &["static"]),
    ];
    assert_messages(table, &[("Deny", "refused"), ("Audit", "audited")]);
}

#[test]
fn errored_holds_for_just_the_errors_that_the_server_could_give() {
    let (dropped, absent) =
        (saying("object.data[object.data.key] == ''", "-"), saying("object.data.absent == ''", "-"));
    let (by_params, costly) = (saying("params.data[\nparams.metadata.name] == ''", "-"), costly());
    let whole = "expression 'params.data[ params.metadata.name] == \'\'' resulted in error: no such key: b";
    let behind_a_denial = [saying("true", "-"), saying(FIRST_FOR_A, "first"), by_params.clone(), absent.clone()];
    let costly_messages = || vec![computing("true", COSTLY_TEXT); 13];
    let table: &[Messages] = &[
        ("Fail", &[costly_messages(), vec![absent.clone()]].concat(), &["cost budget"], &["absent"]),
        ("Fail", &[vec![absent.clone()], costly_messages()].concat(), &["absent"], &["cost budget"]),
        ("Fail", &[vec![dropped.clone()], costly_messages()].concat(), &["no such key"], &["cost budget"]),
        ("Fail", &[dropped, absent.clone()], &["no such key: a b"], &["absent"]),
        ("Fail", &[by_params, absent.clone()], &["key: a", whole, "key: c", "key: d"], &["absent", "variable"]),
        ("Fail", &behind_a_denial, &["key: b", "key: c", "key: d"], &["key: a", "absent"]),
        ("Fail", &[saying("false", "first"), absent.clone()], &[], &[""]),
        ("Fail", &[vec![absent], vec![costly.clone(); 13]].concat(), &["cost budget"], &["absent"]),
        ("Fail", &[vec![costly; 8], vec![saying("false", "no")]].concat(), &[], &[""]),
    ];
    assert_messages(table, &[("Deny", "errored")]);
}

#[test]
fn the_rest_of_a_policy_counts_toward_what_the_server_could_give() {
    let (no, absent) = (saying("false", "no"), saying("object.data.absent == ''", "-"));
    let annotations =
        |count| (0..count).map(|it| json!({"key": format!("k{it}"), "valueExpression": COSTLY_TEXT})).collect();
    let (within, over): (Value, Value) = (annotations(2), annotations(13));
    let commented = json!([{"name": "c", "expression": "object.data.absent == // why\n ''"}]);
    let namesakes = json!([{"name": "fencecheck", "expression": "1"}, {"name": "fencecheck0", "expression": "1"}]);
    let by_namesakes = saying("variables.fencecheck + variables.fencecheck0 == object.data.absent.size()", "-");
    let table = [
        ("auditAnnotations", &over, "Fail", &no, "refused", "no", false),
        ("auditAnnotations", &over, "Ignore", &no, "refused", "no", false),
        ("auditAnnotations", &over, "Fail", &absent, "errored", "absent", false),
        ("auditAnnotations", &over, "Fail", &absent, "errored", "cost budget", true),
        ("auditAnnotations", &within, "Fail", &no, "refused", "no", true),
        ("matchConditions", &commented, "Fail", &no, "errored", "// why", true),
        ("matchConditions", &commented, "Fail", &no, "errored", "== ''", false),
        ("variables", &namesakes, "Fail", &by_namesakes, "errored", "absent", true),
        ("variables", &namesakes, "Fail", &by_namesakes, "errored", "other", false),
    ];
    let names = (0..table.len()).map(|number| format!("policy-{number}")).collect_vec();
    let mut objects = selecting("rival", "Deny", "many", "Fail", &[saying("false", "rival")]).to_vec();
    objects[0]["spec"]["matchConstraints"]["resourceRules"][0]["resourceNames"] = json!(names);
    let mut rows = Vec::new();
    for (name, (field, value, failure_policy, validation, claim, message, holds)) in names.iter().zip(table) {
        let [mut policy, binding] = selecting(name, "Deny", "few", failure_policy, std::slice::from_ref(validation));
        policy["spec"][field] = value.clone();
        objects.extend([policy, binding]);
        rows.push((name.as_str(), json!({claim: {"policy": name, "message": message}}), holds));
    }
    assert_verdicts(&objects, &rows);
}

#[test]
fn an_error_that_lost_its_cause_is_not_taken_in_the_copy_s_words() {
    let objects = selecting("x", "Deny", "few", "Fail", &[saying("object.data[object.data.long] == ''", "-")]);
    let claims = [("x", json!({"errored": {"policy": "x", "message": "variables."}}))];
    with_claims(&objects, &claims).local("run").exits(3).says("too short");
}

#[test]
fn a_policy_that_only_audits_refuses_nothing_after_its_copy_was_asked() {
    let auditor = selecting("x", "Audit", "few", "Fail", &[saying("has(request.userInfo.extra) && false", "noted")]);
    let mut denier = selecting("denier", "Deny", "few", "Fail", &[saying("false", "no")]);
    denier[0]["spec"]["matchConstraints"] = auditor[0]["spec"]["matchConstraints"].clone();
    let rows = [
        ("x", json!({"refused": {"policy": "denier"}, "audited": {"policy": "x"}}), true),
        ("x", json!({"refused": {"policy": "x"}}), false),
    ];
    assert_verdicts(&[auditor, denier].concat(), &rows);
}

#[test]
fn a_claim_that_the_limit_on_warnings_hides_is_not_called_false() {
    for (action, claim) in [("Deny", "refused"), ("Audit", "audited")] {
        let objects = selecting("x", action, "many", "Fail", &[second_by_params()]);
        let claims = [("x", json!({claim: {"policy": "x", "message": "by nobody"}}))];
        with_claims(&objects, &claims).local("run").exits(3).says("too many warnings");
    }
}

#[test]
fn the_order_of_params_catches_no_mutant() {
    let objects =
        selecting("x", "Deny", "few", "Fail", &[computing("size(object.data) < 2", "'by ' + params.metadata.name")]);
    let claims =
        ["by a", "by b", "by c", "by d"].map(|message| ("x", json!({"refused": {"policy": "x", "message": message}})));
    let sandbox = with_claims(&objects, &claims);
    let verdicts = |way: &str| {
        let report = sandbox.local(&format!("mutate --no-search --format json {way}")).json();
        report.list("/mutants").iter().map(|it| format!("{}: {}", it["description"], it["verdict"])).collect_vec()
    };
    let fast = verdicts("");
    let has = |edit: &str, verdict: &str| fast.iter().any(|it| it.contains(edit) && it.contains(verdict));
    assert!(has("<=", "caught") && has("Ignore", "missed"), "{fast:#?}");
    assert_eq!(fast, verdicts("--plain"));
}
