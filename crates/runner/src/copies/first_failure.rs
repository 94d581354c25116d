//! The copies that say which failure of a policy the server could quote: that of the first validation to fail.

use fencecheck_api::Object;
use fencecheck_case::{Enforcer, Layer, Refusal, error_message, failed_variables, is_about_message_expressions};
use fencecheck_policy::one_line;
use serde_json::{Value, json};

use super::opinion;

/// A name that none of the policy's variables starts with. With a number, it names the variable for that validation.
fn own_name(policy: &Value) -> String {
    let mut name = String::from("fencecheck");
    while policy.list("/spec/variables").iter().any(|variable| variable.text("/name").starts_with(&name)) {
        name.push('_');
    }
    name
}

/// For a policy that fails closed: only a false validation speaks, and only when all before it were true.
///
/// A missing warning would not show that, as the server drops an error's if it quotes a line break.
pub(super) fn specs_of_denial(policy: &Value, binding: &Value) -> Vec<(Value, Value)> {
    let (mut specs, own) = (opinion::specs(policy, binding), own_name(policy));
    for (spec, _) in &mut specs {
        let (mut variables, mut passed) = (spec.list("/variables").to_vec(), String::from("true"));
        for (number, validation) in spec["validations"].as_array_mut().into_iter().flatten().enumerate() {
            let name = format!("{own}{number}");
            // Each is evaluated whatever came before, as together they may run out of the cost budget.
            let expression = format!("({}) && {passed}", validation.text("/expression"));
            variables.push(json!({"name": name, "expression": expression}));
            validation["expression"] = format!("variables.{name} || !{passed}").into();
            passed = format!("variables.{name}");
        }
        (spec["variables"], spec["failurePolicy"]) = (variables.into(), "Ignore".into());
    }
    specs
}

/// Only an error speaks, and only when all the validations before it were true.
pub(super) fn specs_of_error(policy: &Value, binding: &Value) -> Vec<(Value, Value)> {
    let (mut spec, own) = (opinion::on_one_line(policy), own_name(policy));
    let (mut variables, mut validations) = (spec.list("/variables").to_vec(), spec.list("/validations").to_vec());
    let mut held = Vec::new();
    for (number, validation) in validations.iter_mut().enumerate() {
        variables.push(json!({"name": format!("{own}{number}"), "expression": validation["expression"]}));
        held.push(format!("variables.{own}{number}"));
        // Each is still evaluated, and so is its message, as together they may run out of the cost budget.
        validation["expression"] = format!("variables.{own}{number} || true").into();
    }
    variables.push(json!({"name": own, "expression": all_in_order(&held)}));
    validations.push(json!({"expression": unless_an_error(&own)}));
    (spec["variables"], spec["validations"]) = (variables.into(), validations.into());
    vec![(spec, binding["spec"].clone())]
}

/// Passes on either value of a variable. With `|| true`, it would pass on an error too.
fn unless_an_error(variable: &str) -> String {
    format!("variables.{variable} ? true : true")
}

/// With `&&`, a later false would hide an earlier error. Halving keeps the nesting within CEL's limit.
fn all_in_order(conditions: &[String]) -> String {
    match conditions {
        [] => "true".into(),
        [only] => only.clone(),
        _ => {
            let (first, second) = conditions.split_at(conditions.len() / 2);
            format!("({} ? {} : false)", all_in_order(first), all_in_order(second))
        }
    }
}

/// The number of the validation whose error a copy's warning is, and the cause.
fn failed_validation<'a>(policy: &Value, said: &'a str) -> Option<(usize, &'a str)> {
    let own = own_name(policy);
    failed_variables(said).find_map(|(name, cause)| Some((name.strip_prefix(&own)?.parse().ok()?, cause)))
}

/// Messages that run out of the cost budget fail each validation with no error, which hides all errors but the first's.
pub(super) fn is_hidden_by(policy: &Value, said: &str, other: &str) -> bool {
    let is_of_a_later_one = failed_validation(policy, said).is_some_and(|(number, _)| number > 0);
    is_of_a_later_one && is_about_message_expressions(other)
}

/// The error that the policy itself would have given, from the warning of that copy. Its message is empty if unknown.
pub(super) fn read_error(policy: &Value, binding: &str, said: &str) -> Refusal {
    let message = match failed_validation(policy, said) {
        Some((number, cause)) => error_message(policy.text(&format!("/spec/validations/{number}/expression")), cause),
        // The server cut the warning off before the cause.
        None if said.contains(&unless_an_error(&own_name(policy))) => String::new(),
        // The first validation may have an error whose warning was dropped.
        None if is_about_message_expressions(said) => String::new(),
        None => with_conditions_as_written(policy, said),
    };
    Refusal { layer: Layer::Errored(Enforcer::Policy(policy.name().into())), binding: binding.into(), message }
}

fn with_conditions_as_written(policy: &Value, error: &str) -> String {
    let written = policy.list("/spec/matchConditions").iter().map(|condition| condition.text("/expression"));
    written.fold(error.into(), |error, it| error.replace(&error_message(&one_line(it), ""), &error_message(it, "")))
}
