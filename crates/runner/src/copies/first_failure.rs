//! The copies that say which failure of a policy the server could quote: that of the first validation to fail.

use fencecheck_api::Object;
use fencecheck_case::{Enforcer, Layer, Refusal, error_message, failed_variables};
use serde_json::{Value, json};

use super::opinion;

/// With a number after it, the variable that holds that validation.
const VALIDATION: &str = "fencecheck_";

/// For a policy that fails closed: only a false validation speaks, and only when all before it were true.
///
/// A missing warning would not show that, as the server drops an error's if it quotes a line break.
pub(super) fn specs_of_denial(policy: &Value, binding: &Value) -> Vec<(Value, Value)> {
    let mut specs = opinion::specs(policy, binding);
    for (spec, _) in &mut specs {
        let (mut variables, mut passed) = (spec.list("/variables").to_vec(), String::from("true"));
        for (number, validation) in spec["validations"].as_array_mut().into_iter().flatten().enumerate() {
            let name = format!("fencecheck_passed_{number}");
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
    let mut spec = opinion::on_one_line(policy);
    let (mut variables, mut held) = (spec.list("/variables").to_vec(), Vec::new());
    for (number, validation) in spec.list("/validations").iter().enumerate() {
        variables.push(json!({"name": format!("{VALIDATION}{number}"), "expression": validation["expression"]}));
        held.push(format!("variables.{VALIDATION}{number}"));
    }
    variables.push(json!({"name": "fencecheck", "expression": all_in_order(&held)}));
    // Each is evaluated whatever came before, as together they may run out of the cost budget.
    let silent = held.iter().map(|variable| format!("{variable} || true"));
    let expressions = silent.chain(["variables.fencecheck ? true : true".into()]);
    spec["validations"] = expressions.map(|expression| json!({"expression": expression})).collect();
    spec["variables"] = variables.into();
    vec![(spec, binding["spec"].clone())]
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

/// The error that the policy itself would have given, from the warning of that copy.
pub(super) fn read_error(policy: &Value, binding: &str, said: &str) -> Refusal {
    let own = failed_variables(said).find_map(|(name, cause)| {
        let number: usize = name.strip_prefix(VALIDATION)?.parse().ok()?;
        Some(error_message(policy.list("/spec/validations").get(number)?.text("/expression"), cause))
    });
    let layer = Layer::Errored(Enforcer::Policy(policy.name().into()));
    Refusal { layer, binding: binding.into(), message: own.unwrap_or_else(|| said.into()) }
}
