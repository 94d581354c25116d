//! The copy that says what one binding of a policy makes of a request.

use fencecheck_api::Object;
use fencecheck_case::{Enforcer, Layer, Refusal, default_message, is_droppable, selects_params};
use fencecheck_policy::{expressions, one_line};
use itertools::Itertools;
use serde_json::{Value, json};

/// Starts a computed message in place of one space. A trimmed message cannot.
const IN_HEX: &str = "  ";
/// The server takes the static message in place of a computed one with more bytes, or with a line break.
const MESSAGE_LIMIT: usize = 5120;
/// Room for the number and the uid that a copy puts before a message.
const MARK_SIZE: usize = 64;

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
    numbered(policy, binding, None)
}

/// The same with the uid of the params after each number, where there can be several. That takes more warnings.
pub(super) fn specs_by_params(policy: &Value, binding: &Value) -> Vec<(Value, Value)> {
    let has_several = policy["spec"]["paramKind"].is_object() && selects_params(binding);
    numbered(policy, binding, has_several.then_some("'@' + params.metadata.uid"))
}

/// A computed message as the server would take it. The start of one that would get its warning dropped is in hex.
fn deliverable(message_expression: &str) -> String {
    let is_replaced = format!(r"m.contains('\n') || size(bytes(m)) > {MESSAGE_LIMIT}");
    let is_droppable = r"m.matches(r'\p{Cc}')";
    let start = "size(m) > 400 ? m.substring(0, 400) : m";
    let shortened =
        format!("size(bytes(m)) + {MARK_SIZE} > {MESSAGE_LIMIT} ? m.substring(0, size(m) - {MARK_SIZE}) : m");
    let encoded = format!("{is_replaced} ? '' : {is_droppable} ? '{IN_HEX}%x'.format([{start}]) : ' ' + ({shortened})");
    format!("[({}).trim()].map(m, {encoded})[0]", one_line(message_expression))
}

fn numbered(policy: &Value, binding: &Value, params: Option<&str>) -> Vec<(Value, Value)> {
    let mut spec = on_one_line(policy);
    let validation = |(number, original): (usize, &Value)| {
        let computed = original["messageExpression"].as_str().filter(|text| !text.trim().is_empty());
        let computed = computed.map(deliverable);
        let rest = params.into_iter().chain(computed.as_deref()).join(" + ");
        json!({
            "expression": original["expression"],
            "message": format!("#{number}"),
            "messageExpression": (!rest.is_empty()).then(|| format!("'#{number}' + {rest}")),
        })
    };
    spec["validations"] = spec.list("/validations").iter().enumerate().map(validation).collect();
    if spec.list("/validations").is_empty() {
        spec["validations"] = json!([{"expression": "true"}]);
    }
    vec![(spec, binding["spec"].clone())]
}

/// Has a copy's spec spend what the policy's audit annotations do. Past their cost budget, no validation counts.
pub(super) fn add_annotation_costs(spec: &mut Value, policy: &Value) {
    let silent = |annotation: &Value| {
        let value = one_line(annotation.text("/valueExpression"));
        json!({"key": annotation["key"], "valueExpression": format!("dyn({value}) == null || true ? null : null")})
    };
    spec["auditAnnotations"] = policy.list("/spec/auditAnnotations").iter().map(silent).collect();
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

/// The validation's number and the uid of the params, where a copy's warning starts with them.
fn mark_of(said: &str) -> Option<(usize, &str)> {
    let mark = said.split(' ').next()?.strip_prefix('#')?;
    let (number, params) = mark.split_once('@').unwrap_or((mark, ""));
    Some((number.parse().ok()?, params))
}

/// Empty where a copy's warning does not say.
pub(super) fn params_of(said: &str) -> &str {
    mark_of(said).map_or("", |(_, params)| params)
}

/// The server may have cut the digits off in the middle of a byte.
fn bytes_of(digits: &str) -> Vec<u8> {
    hex::decode(&digits.as_bytes()[..digits.len() / 2 * 2]).unwrap_or_default()
}

/// What the policy itself would have said, from its copy's warning.
pub(super) fn read(policy: &Value, binding: &str, said: &str) -> Refusal {
    let enforcer = Enforcer::Policy(policy.name().into());
    let rest = said.find(' ').map_or("", |start| &said[start..]);
    let decoded = rest.strip_prefix(IN_HEX).map(bytes_of);
    let computed = decoded.as_deref().map_or(rest.into(), String::from_utf8_lossy);
    let Some(validation) = mark_of(said).and_then(|(number, _)| policy.list("/spec/validations").get(number)) else {
        return Refusal { layer: Layer::Errored(enforcer), binding: binding.into(), message: said.into() };
    };
    let own = [&computed, validation.text("/message")].map(str::trim).into_iter().find(|text| !text.is_empty());
    let message = own.map_or_else(|| default_message(validation.text("/expression")), String::from);
    Refusal { layer: Layer::Denied(enforcer), binding: binding.into(), message }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_in_hex_is_read_as_text_wherever_it_was_cut() {
        let policy = json!({"metadata": {"name": "p"}, "spec": {"validations": [{"message": "static"}]}});
        for (said, message) in
            [("#0  610962", "a\tb"), ("#0@uid  6109626", "a\tb"), ("#0 6109", "6109"), ("#0", "static")]
        {
            assert_eq!(read(&policy, "b", said).message, message);
        }
    }
}
