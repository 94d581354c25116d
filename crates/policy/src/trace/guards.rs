//! CEL that says whether a condition can be evaluated for an item. One error would spoil the marks of all items.

use crate::cel::{Expr, Op};

fn uses_an_item(node: &Expr) -> bool {
    matches!(node.op, Op::Item(_))
        || !matches!(node.op, Op::Variable(_)) && node.parts.iter().any(|part| uses_an_item(part))
}

/// Each must hold, in this order. They cover what is missing or malformed, and not every error.
pub(super) fn guards(node: &Expr) -> Vec<String> {
    if !uses_an_item(node) {
        return Vec::new();
    }
    let all = |guards: Vec<String>| if guards.is_empty() { "true".into() } else { guards.join(" && ") };
    let mut inner: Vec<String> = match &node.op {
        Op::And | Op::Or => return Vec::new(),
        Op::Loop { .. } => return guards(&node.parts[0]),
        Op::If => {
            let [test, then, otherwise] = [0, 1, 2].map(|at| guards(&node.parts[at]));
            return test
                .into_iter()
                .chain([format!("(({}) ? {} : {})", node.parts[0], all(then), all(otherwise))])
                .collect();
        }
        Op::Call(name) if name == "has" => {
            return node.parts.iter().flat_map(|field| &field.parts).flat_map(|parent| guards(parent)).collect();
        }
        _ => node.parts.iter().flat_map(|part| guards(part)).collect(),
    };
    inner.extend(match (&node.op, &node.parts[..]) {
        (Op::Select(_), [parent]) if !parent.is_optional() => Some(format!("has({node})")),
        (Op::Index, [parent, key]) if !parent.is_optional() => Some(format!("({parent})[?{key}].hasValue()")),
        (Op::Call(name), [text]) if name == "quantity" => Some(format!("isQuantity({text})")),
        (Op::Method(name), [optional]) if name == "value" => Some(format!("({optional}).hasValue()")),
        _ => None,
    });
    inner
}

/// The values of the request that a condition reads, for showing beside it.
pub(crate) fn operands(node: &Expr) -> Vec<&Expr> {
    match &node.op {
        Op::Item(_) | Op::Variable(_) => vec![node],
        Op::Select(_) | Op::Index if is_a_path(node) && !node.is_optional() => vec![node],
        Op::Method(name) if name == "orValue" && is_a_path(&node.parts[0]) => vec![node],
        Op::Call(name) if name == "has" => Vec::new(),
        Op::Method(name) if name == "hasValue" => Vec::new(),
        Op::Loop { .. } => operands(&node.parts[0]),
        Op::Term(_) => Vec::new(),
        _ => node.parts.iter().flat_map(|part| operands(part)).collect(),
    }
}

fn is_a_path(node: &Expr) -> bool {
    match node.op {
        Op::Input(_) | Op::Item(_) | Op::Variable(_) => true,
        Op::Select(_) | Op::OptionalSelect(_) | Op::Index | Op::OptionalIndex => is_a_path(&node.parts[0]),
        _ => false,
    }
}
