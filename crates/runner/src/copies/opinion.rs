//! The copy that says what one binding of a policy makes of a request.

use fencecheck_api::Object;
use fencecheck_case::{Enforcer, Layer, Refusal, default_message, is_droppable};
use fencecheck_policy::{expressions, one_line};
use serde_json::{Value, json};

/// Whether the server could drop one of a policy's warnings. An error quotes its expression, line breaks and all.
pub fn may_drop_warnings(policy: &Value) -> bool {
    let messages = policy.list("/spec/validations").iter().map(|validation| validation.text("/message").trim());
    expressions(policy).chain(messages).any(is_droppable)
}

/// A policy's spec with each expression on one line, so that every warning arrives.
pub(super) fn on_one_line(policy: &Value) -> Value {
    let mut spec = policy["spec"].clone();
    // Their errors refuse a request whatever the binding's actions are.
    spec["auditAnnotations"] = Value::Null;
    for list in ["matchConditions", "variables", "validations"] {
        for item in spec.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
            item["expression"] = one_line(item.text("/expression")).into();
        }
    }
    spec
}

/// Each message is the validation's number, which no error starts with and which is too short to be cut.
pub(super) fn specs(policy: &Value, binding: &Value) -> Vec<(Value, Value)> {
    let mut spec = on_one_line(policy);
    let validation = |(number, original): (usize, &Value)| {
        let computed = original["messageExpression"].as_str().filter(|text| !text.trim().is_empty());
        json!({
            "expression": original["expression"],
            "message": format!("#{number}"),
            "messageExpression": computed.map(|text| format!("'#{number} ' + ({})", one_line(text))),
        })
    };
    spec["validations"] = spec.list("/validations").iter().enumerate().map(validation).collect();
    if spec.list("/validations").is_empty() {
        spec["validations"] = json!([{"expression": "true"}]);
    }
    vec![(spec, binding["spec"].clone())]
}

/// Has a copy's spec make the errors of the policy's audit annotations, in validations that only warn.
pub(super) fn add_annotation_checks(spec: &mut Value, policy: &Value) {
    let check = |annotation: &Value| {
        let value = one_line(annotation.text("/valueExpression"));
        json!({
            "expression": format!("[dyn({value})].all(value, value == null || type(value) == string)"),
            "message": format!("audit annotation {} is neither a string nor null", annotation.text("/key")),
        })
    };
    let checks = policy.list("/spec/auditAnnotations").iter().map(check);
    spec["validations"] = spec.list("/validations").iter().cloned().chain(checks).collect();
}

/// What the policy itself would have said, from its copy's warning.
pub(super) fn read(policy: &Value, binding: &str, said: &str) -> Refusal {
    let enforcer = Enforcer::Policy(policy.name().into());
    let (mark, computed) = said.split_once(' ').unwrap_or((said, ""));
    let number: Option<usize> = mark.strip_prefix('#').and_then(|number| number.parse().ok());
    let Some(validation) = number.and_then(|number| policy.list("/spec/validations").get(number)) else {
        return Refusal { layer: Layer::Errored(enforcer), binding: binding.into(), message: said.into() };
    };
    let own = [computed, validation.text("/message")].map(str::trim).into_iter().find(|text| !text.is_empty());
    let message = own.map_or_else(|| default_message(validation.text("/expression")), String::from);
    Refusal { layer: Layer::Denied(enforcer), binding: binding.into(), message }
}
