//! The copies that show how far a request gets in a policy and one binding. Each has one more part than the one before.

use fencecheck_api::Object;
use fencecheck_case::{Part, Reach};
use itertools::Itertools;
use serde_json::{Value, json};

use super::opinion::on_one_line;

const ADMITTED: &str = "admitted";
const HAS_PARAMS: &str = "has params";
const RAN: &str = "ran";
const FAILED: &str = "failed";
const PASSED: &str = "passed";

/// A validation that warns with `stage` when the expression is false, and is silent when it is true or fails.
fn unless(expression: &str, stage: &str) -> Value {
    json!({"expression": expression, "message": stage})
}

fn stage(owner: &str, part: Part) -> String {
    format!("{owner} {}", part.key())
}

fn condition_stage(number: usize) -> String {
    format!("condition {number}")
}

fn parts_of(matching: &Value) -> impl Iterator<Item = Part> {
    let is_given = |value: &Value| value.as_object().is_some_and(|map| !map.is_empty()) || !value.list("").is_empty();
    Part::ALL.into_iter().filter(move |part| is_given(&matching[part.key()]))
}

/// `matching` with the parts up to and including one.
fn up_to(matching: &Value, last: Part) -> Value {
    let mut matching = matching.clone();
    Part::ALL
        .into_iter()
        .skip_while(|part| *part != last)
        .skip(1)
        .for_each(|later| matching[later.key()] = Value::Null);
    matching
}

pub(super) fn specs(policy: &Value, binding: &Value) -> Vec<(Value, Value)> {
    let (mut whole, binding) = (on_one_line(policy), &binding["spec"]);
    let (constraints, resources) = (&policy["spec"]["matchConstraints"], &binding["matchResources"]);
    let sees =
        |matching: Value, stage: &str| json!({"matchConstraints": matching, "validations": [unless("false", stage)]});
    let everything = json!({"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*/*"], "operations": ["*"]});

    let mut specs = vec![(sees(json!({"resourceRules": [everything]}), ADMITTED), json!({}))];
    specs.extend(parts_of(constraints).map(|part| (sees(up_to(constraints, part), &stage("policy", part)), json!({}))));
    specs.extend(parts_of(resources).map(|part| {
        (sees(constraints.clone(), &stage("binding", part)), json!({"matchResources": up_to(resources, part)}))
    }));

    let mut with_params = sees(constraints.clone(), HAS_PARAMS);
    let conditions = whole.list("/matchConditions").iter().enumerate();
    let conditions = conditions.map(|(number, it)| unless(it.text("/expression"), &condition_stage(number)));
    with_params["validations"] = conditions.chain([unless("false", HAS_PARAMS)]).collect();
    with_params["paramKind"] = whole["paramKind"].clone();

    let validations = whole.list("/validations").iter().map(|it| format!("({})", it.text("/expression")));
    let all_pass = validations.chain(["true".into()]).join(" && ");
    whole["validations"] =
        json!([unless("false", RAN), unless(&all_pass, FAILED), unless(&format!("!({all_pass})"), PASSED)]);

    specs.extend([(with_params, binding.clone()), (whole, binding.clone())]);
    specs.iter_mut().for_each(|(spec, _)| spec["failurePolicy"] = json!("Ignore"));
    specs
}

/// The first stage that was not heard from.
pub(crate) fn read(policy: &Value, binding: &Value, stages: &[&str]) -> Reach {
    let heard = |stage: &str| stages.contains(&stage);
    let missed = |owner: &str, matching: &Value| parts_of(matching).find(|part| !heard(&stage(owner, *part)));
    let mut conditions = policy.list("/spec/matchConditions").iter().enumerate();
    let name = binding.name().to_owned();
    if !heard(ADMITTED) {
        Reach::NotAdmitted
    } else if let Some(part) = missed("policy", &policy["spec"]["matchConstraints"]) {
        Reach::Constraints(part)
    } else if let Some(part) = missed("binding", &binding["spec"]["matchResources"]) {
        Reach::Binding(name, part)
    } else if !heard(HAS_PARAMS) {
        Reach::NoParams(name)
    } else if heard(FAILED) {
        Reach::Failed(name, binding.texts("/spec/validationActions").into_iter().map(String::from).collect())
    } else if heard(PASSED) {
        Reach::Passed
    } else if heard(RAN) {
        Reach::ValidationError
    } else {
        let unmet = conditions.find(|(number, _)| heard(&condition_stage(*number)));
        unmet.map_or(Reach::ConditionError, |(_, condition)| Reach::Condition(condition.text("/name").into()))
    }
}
