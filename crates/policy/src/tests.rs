//! From a policy's text to its conditions, its reads and the requests that are proposed for them. No server.

use std::collections::HashSet;

use fencecheck_kinds::Schema;
use itertools::Itertools;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::cel::parse;
use crate::{BoundPolicy, Goal, Input, Proposal, Purpose, Reads, Solver, Start, Surroundings, Unreadable};

fn with_spec(spec: Value) -> BoundPolicy {
    BoundPolicy::new(
        &json!({"metadata": {"name": "p"}, "spec": spec}),
        &json!({"spec": {"validationActions": ["Deny"]}}),
    )
}

fn validating(expressions: &[&str]) -> BoundPolicy {
    let variables = json!([{"name": "big", "expression": "object.n > 3 || object.m > 3"}, {"name": "all", "expression": "object.a + object.b"}]);
    with_spec(
        json!({"variables": variables, "validations": expressions.iter().map(|text| json!({"expression": text})).collect_vec()}),
    )
}

fn conditions(policy: &BoundPolicy) -> Vec<String> {
    policy.conditions().into_iter().map(|(_, condition)| condition.words).collect()
}

#[test]
fn the_parser_keeps_precedence_and_every_form_of_literal() {
    for (text, printed) in [
        ("a || b && !c", "a || (b && (!c))"),
        ("a ? b : c ? d : e", "a ? b : (c ? d : e)"),
        ("1 + 2 * 3 < x - -y", "((1) + ((2) * (3))) < (x - (-y))"),
        ("a.?b[?'c'].orValue(r'\\d')", r#"a.?b[?"c"].orValue("\\d")"#),
        ("'''a\n'b''' // && c\n in [?x]", r#""a\n'b" in [?x]"#),
        ("m.all(k, v, k != v) && 2u > b'x'.size()", "m.all(k, v, k != v) && (2u > b'x'.size())"),
        ("Object{spec: Object.spec{?a: b}}", "Object{spec: Object.spec{?a: b}}"),
    ] {
        assert_eq!(parse(text, "", false).unwrap().to_string(), printed);
    }
}

#[test]
fn conditions_are_the_leaves_of_the_logic() {
    for (expression, expected) in [
        ("!has(object.a) || object.a == 'x && y'", vec!["has(object.a)", "object.a == 'x && y'"]),
        ("object.c ? variables.big : object.d", vec!["object.c", "object.n > 3", "object.m > 3", "object.d"]),
        ("variables.all.all(x, x.on && !x.off)", vec!["x.on", "x.off"]),
        ("object.a.filter(x, x.on).all(y, y.n < 2)", vec!["x.on", "y.n < 2"]),
        ("size(object.a.filter(x, x.on || x.off)) == 0", vec!["x.on", "x.off"]),
        ("variables.big && // twice\n  !variables.big", vec!["object.n > 3", "object.m > 3"]),
    ] {
        assert_eq!(conditions(&validating(&[expression])), expected, "{expression}");
    }
}

#[test]
fn rules_and_selectors_are_conditions_too() {
    let rule = json!({"apiGroups": [""], "resources": ["pods", "pods/exec"], "operations": ["CREATE"]});
    let selector = json!({"matchExpressions": [{"key": "team", "operator": "NotIn", "values": ["a", "b"]}]});
    let policy = with_spec(json!({"matchConstraints": {"resourceRules": [rule], "namespaceSelector": selector}}));
    let labels = ["namespaceSelector: label team=a", "namespaceSelector: label team=b"];
    assert_eq!(
        conditions(&policy),
        [&["resources: pods", "resources: pods/exec", "operations: CREATE"][..], &labels].concat()
    );
}

#[test]
fn a_read_is_found_however_it_is_spelt() {
    let extra = (Input::Request, &["userInfo", "extra"][..]);
    let image = (Input::Object, &["containers", "0", "image"][..]);
    for (expression, (input, path), is_read) in [
        ("has(request.userInfo.extra)", extra, true),
        ("request['userInfo'].?extra.hasValue()", extra, true),
        ("'extra' in dyn(request.userInfo)", extra, true),
        ("[request.userInfo].all(u, u.extra.size() == 0)", extra, true),
        ("request.userInfo == params.user", extra, true),
        ("request.userInfo.username == 'extra' // request.userInfo.extra", extra, false),
        ("object.all(request, request.userInfo.extra)", extra, false),
        ("object.containers.all(c, c.image != '')", image, true),
        ("oldObject.first in object.containers", image, true),
        ("object.containers.all(c, c.name != 'image')", image, false),
        ("size(object.containers.filter(c, c.on)) == 0", image, false),
        ("object.containers.all(c,", image, true),
    ] {
        assert_eq!(Reads::of_condition(expression).may_read(input, path), is_read, "{expression}");
    }
}

#[test]
fn what_cannot_be_read_is_named_and_never_crashes() {
    let deep = |open: &str, close: &str| format!("{}true{}", open.repeat(20_000), close.repeat(20_000));
    for text in [deep("(", ")"), deep("[", "]"), deep("f(", ")"), deep("1+", ""), deep("", ".a"), deep("!!(", ")")] {
        assert_eq!(parse(&text, "", false).err(), Some(Unreadable::TooDeep), "{text:.9}");
    }
    assert_eq!(parse(&"a".repeat(100_001), "", false).err(), Some(Unreadable::TooLong));
    let named = validating(&["true", "object.a ===", "variables.none", &deep("(", ")")]).unreadable().collect_vec();
    assert!(named[0].starts_with("validations[1], since it cannot be parsed"), "{named:?}");
    assert_eq!(
        named[1..],
        [
            "validations[2], since its variable none cannot be read",
            "validations[3], since it is nested more than 250 deep"
        ]
    );
}

#[test]
fn only_what_stands_in_changed_logic_has_changed() {
    for (old, new, expected) in [
        (vec!["object.a&&object.b"], vec!["object.a && // why\n object.b"], vec![]),
        (vec!["object.a.all(x, x.on)"], vec!["object.a.all(other, other.on)"], vec![]),
        (vec!["object.n > 3 || object.m > 3"], vec!["variables.big"], vec![]),
        (vec!["object.a", "object.b"], vec!["object.b", "object.a"], vec![]),
        (vec!["object.a", "object.b"], vec!["object.a"], vec!["object.b"]),
        (vec!["object.a.all(x, x.on && x.n < 2)"], vec!["object.a.all(x, x.on && x.n < 3)"], vec!["x.n < 2"]),
    ] {
        let (policy, other) = (validating(&old), validating(&new));
        let changed = policy.changed_from(Some(&other));
        let conditions = policy.conditions().into_iter().filter(|(_, condition)| changed.contains(&condition.place));
        assert_eq!(conditions.map(|(_, condition)| condition.words).collect_vec(), expected, "{old:?}");
    }
}

#[test]
fn one_binding_stands_for_another_unless_its_selectors_rules_or_params_could_matter() {
    let of_rules = json!({"resourceRules": [{"resources": ["pods"]}]});
    for (expression, matching, params, is_alike) in [
        ("object.spec.a", json!({"namespaceSelector": {"matchLabels": {"a": "b"}}}), 0, true),
        ("object.spec.a", of_rules, 0, false),
        ("object.spec.a", json!({}), 1, false),
        ("'a' in namespaceObject.metadata.labels", json!({}), 0, false),
        ("'a' in oldObject.metadata.labels", json!({}), 0, false),
        ("request.namespace == 'a'", json!({}), 0, false),
    ] {
        let first = validating(&[expression]);
        let second = BoundPolicy::with_params(&first.policy, &json!({"spec": {"matchResources": matching}}), params);
        assert_eq!(second.validates_like(&first), is_alike, "{expression} {matching}");
    }
}

#[test]
fn an_expression_that_was_read_before_follows_its_own_variables() {
    for definition in ["object.a", "object.b"] {
        let variables = json!([{"name": "v", "expression": definition}]);
        let policy = with_spec(json!({"variables": variables, "validations": [{"expression": "variables.v"}]}));
        assert_eq!(conditions(&policy), [definition]);
    }
}

/// What is proposed for each goal, from an object with no fields.
fn proposed(policy: &BoundPolicy, schema: Value, goals: &[Goal]) -> Vec<Option<Value>> {
    let schema = Schema::new(schema).with_guesses(&policy.reads().schema_of(&[Input::Object]));
    let solver = Solver::new(Surroundings::default());
    let base = [Proposal::new(Start::of_an_object(schema, json!({})).into(), &solver.surroundings)];
    let first =
        |goal: &Goal| Some(solver.propose(goal, &base, &HashSet::new(), 1).first()?.written(Input::Object).clone());
    goals.iter().map(first).collect()
}

fn open_schema() -> Value {
    json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

#[test]
fn a_proposal_has_values_that_fit_together() {
    for (expression, expected) in [
        ("object.a == 'x' && object.b == object.a", json!({"a": "x", "b": "x"})),
        ("object.a.matches('^v[1-9]$') && object.n > 7", json!({"a": "v1", "n": 8})),
        ("object.a.split(':')[1] == 'x'", json!({"a": "sample:x"})),
        ("object.a.lowerAscii() == 'x' && object.a != 'x'", json!({"a": "X"})),
        ("quantity(object.a).compareTo(quantity('1Gi')) == 0", json!({"a": "1Gi"})),
        ("object.rules.exists(r, 'get' in r.verbs && r.on)", json!({"rules": [{"verbs": ["get"], "on": true}]})),
    ] {
        let policy = validating(&[expression]);
        assert_eq!(proposed(&policy, open_schema(), &[Goal::passing(&policy, &[])]), [Some(expected)], "{expression}");
    }
}

#[test]
fn a_proposal_does_not_meet_one_validation_by_undoing_what_another_needs() {
    let policy = validating(&[
        "object.?group.orValue('') != 'g' || object.?a.orValue('') == 'a' && object.?b.orValue('') == 'b' && \
         object.?c.orValue('') == 'c' && object.?d.orValue('') == 'd' && object.?e.orValue('') == 'e'",
        "object.?group.orValue('') != 'g' || object.?z.orValue('') == 'z'",
    ]);
    let goals = Goal::of_conditions(&policy, &[], |place| place == policy.conditions()[7].1.place);
    let expected = json!({"group": "g", "a": "a", "b": "b", "c": "c", "d": "d", "e": "e", "z": "z"});
    assert_eq!(proposed(&policy, open_schema(), &goals[..1]), [Some(expected)]);
}

#[test]
fn each_value_that_a_mutation_copies_gets_another() {
    let patch = "[JSONPatch{op: 'add', path: '/b', value: object.?a.orValue('usual')}]";
    let policy = with_spec(json!({"mutations": [{"jsonPatch": {"expression": patch}}]}));
    let base = Proposal::new(Start::of_an_object(Schema::new(open_schema()), json!({})).into(), &Default::default());
    let goals = Solver::new(Surroundings::default()).goals_of_operands(&policy, &[], &base);
    assert_eq!(proposed(&policy, open_schema(), &goals), [Some(json!({"a": "other"}))]);
}

#[test]
fn a_proposal_meets_the_rules_of_its_crd() {
    let rules = json!([{"rule": "self.a != 'x' || self.b == 'y'"}, {"rule": "self.a == oldSelf.a"}]);
    let schema = json!({"type": "object", "properties": {"a": {"type": "string"}, "b": {"type": "string"}}, "x-kubernetes-validations": rules});
    let policy = validating(&["object.a == 'x'"]);
    assert_eq!(proposed(&policy, schema, &[Goal::passing(&policy, &[])]), [Some(json!({"a": "x", "b": "y"}))]);
}

#[test]
fn nothing_is_proposed_for_a_condition_that_cannot_decide() {
    let policy = validating(&["!has(object.a) || has(object.a) && object.a == 'x'"]);
    let goals = Goal::of_conditions(&policy, &[], |_| true);
    let unmet = goals.iter().zip(proposed(&policy, open_schema(), &goals)).filter(|(_, proposal)| proposal.is_none());
    let second = policy.conditions()[1].1.place;
    assert_eq!(unmet.map(|(goal, _)| goal.purpose.clone()).collect_vec(), [Purpose::Decides(second, false)]);
}

/// Logic with `#` for each condition.
fn logic() -> impl Strategy<Value = String> {
    let gap = || prop_oneof![Just(" "), Just("\n\t"), Just(" // a && (b\n")];
    Just("#".to_owned()).prop_recursive(4, 12, 3, move |inner| {
        prop_oneof![
            (inner.clone(), prop_oneof![Just("&&"), Just("||")], gap(), inner.clone())
                .prop_map(|(a, sign, gap, b)| format!("({a} {sign}{gap}{b})")),
            inner.clone().prop_map(|a| format!("!({a})")),
            (inner.clone(), inner.clone(), inner.clone()).prop_map(|(a, b, c)| format!("({a} ? {b} : {c})")),
            inner.prop_map(|a| format!("object.list.all(x, {a})")),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(19), failure_persistence: None, ..Default::default() })]

    #[test]
    fn each_leaf_is_found_where_it_is_written_and_printing_keeps_the_meaning(logic in logic(), forms in [0..4_usize, 0..4, 0..4]) {
        let leaf = |at: usize| {
            let all = [format!("object.f{at}"), format!("has(object.f{at})"), format!("object.f{at} != 'é || \\'#'"), format!("size(object.?f{at}.orValue([])) < {at}")];
            all[forms[at % 3]].clone()
        };
        let leaves = (0..logic.matches('#').count()).map(leaf).collect_vec();
        let text: String = logic.split('#').interleave(leaves.iter().map(String::as_str)).collect();
        let policy = validating(&[&text]);
        let found = policy.conditions().into_iter().map(|(_, condition)| text[condition.location.span].to_owned());
        prop_assert_eq!(found.collect_vec(), leaves.clone());
        prop_assert!((0..leaves.len()).all(|at| policy.reads().may_read(Input::Object, &[&format!("f{at}")])), "a field is not read");
        prop_assert!(!policy.reads().may_read(Input::Object, &["other"]));
        prop_assert!(validating(&[&policy.validations[0].tree.to_string()]).means_the_same_as(&policy));
    }

    #[test]
    fn any_text_is_read_or_named(text in r#"(object|variables|\.all\(x,|\.a|[()\[\]{}'"!?:,é \n]|&&|==|1){1,14}"#) {
        let policy = validating(&[&text]);
        prop_assert!(text.trim().is_empty() || policy.unreadable().count() == 1 || !policy.sites().is_empty());
    }
}
