//! The validations that hold for every request to one kind with one operation.
//!
//! The server's trace gives the value of each condition that only the kind and the operation decide. The rest follows
//! from the schema, and from the shape of the logic.

use std::sync::Arc;

use fencecheck_kinds::Schema;
use itertools::Itertools;
use serde_json::Value;

use crate::cel::{Binary, Expr, Input, Macro, Op, Tree};
use crate::coverage::{constant_value, holds_of};
use crate::flow::{Path, Usage};
use crate::logic::{Logic, Site};
use crate::reads::Reads;
use crate::trace::{Mark, Marked, Trace};

impl Trace {
    /// Whether a validation holds for every request like this one. `schema` is that of the request's kind.
    pub fn always_holds(&self, validation: usize, schema: &Schema) -> bool {
        let marked = &self.validations[validation];
        let value = Logician { schema, above: Vec::new() }.value(&marked.node, Some(marked));
        marked.mark == Mark::Is(true) && value == Some(true)
    }
}

struct Logician<'a> {
    schema: &'a Schema,
    above: Vec<(Tree, usize)>,
}

impl Logician<'_> {
    /// `None` for what can vary. Within a list's items there is no mark to go by.
    fn value(&mut self, node: &Tree, marked: Option<&Marked>) -> Option<bool> {
        if let Some(Mark::Is(value)) = marked.filter(|_| is_fixed_by_the_target(node)).map(|marked| marked.mark) {
            return Some(value);
        }
        let marked = marked.filter(|_| !matches!(node.logic(), Logic::Quantifier(_)));
        let mut part = |at: usize| {
            self.above.push((Arc::clone(node), at));
            let value = self.value(&node.parts[at], marked.and_then(|marked| marked.parts.get(at)));
            self.above.pop();
            value
        };
        match node.logic() {
            Logic::Not => part(0).map(|value| !value),
            Logic::If => part(0).and_then(|test| part(if test { 1 } else { 2 })),
            Logic::Quantifier(Macro::ExistsOne) => part(1).filter(|value| !value),
            Logic::Quantifier(kind) => {
                part(1).filter(|value| *value != kind.settled_by().0).map(|_| !kind.settled_by().1)
            }
            Logic::Junction(settled_by) => {
                let values = (0..node.parts.len()).map(part).collect_vec();
                let mut pairs = node.parts.iter().tuple_combinations();
                let is_settled = values.contains(&Some(settled_by))
                    || pairs.any(|(one, other)| one_of_them_is(settled_by, one, other));
                if is_settled { Some(settled_by) } else { values.iter().all(Option::is_some).then_some(!settled_by) }
            }
            Logic::Condition => self.condition(node),
        }
    }

    fn condition(&self, node: &Tree) -> Option<bool> {
        let site = Site { condition: Arc::clone(node), above: self.above.clone() };
        match (&node.op, &node.parts[..]) {
            (Op::Literal(value), _) => value.as_bool(),
            (Op::Binary(operator @ (Binary::AtLeast | Binary::Less)), [size, bound])
                if size.function() == Some("size") && bound.literal().is_some_and(|bound| *bound == 0) =>
            {
                Some(*operator == Binary::AtLeast)
            }
            (Op::Binary(operator @ (Binary::Equal | Binary::NotEqual)), [field, value]) => {
                self.can_never_be(field, value.literal()?, &site).then_some(*operator == Binary::NotEqual)
            }
            _ if node.function() == Some("has") => constant_value(&site, std::slice::from_ref(self.schema)),
            _ => None,
        }
    }

    /// As a flag is never the text `true`.
    fn can_never_be(&self, field: &Expr, value: &Value, site: &Site) -> bool {
        let is_a_field = match (&field.op, &field.parts[..]) {
            (Op::Select(_), _) => true,
            (_, [own, default]) if field.function() == Some("orValue") => {
                matches!(own.op, Op::Select(_) | Op::OptionalSelect(_))
                    && default.literal().is_some_and(|it| it != value)
            }
            _ => false,
        };
        let rules_it_out = |input: Input, keys: &[String]| {
            matches!(input, Input::Object | Input::OldObject) && self.schema.rules_out(keys, value)
        };
        // A built-in kind can be given an empty text where its schema lists choices.
        is_a_field && *value != "" && holds_of(field, site, &rules_it_out)
    }
}

fn is_fixed_by_the_target(node: &Expr) -> bool {
    let is_fixed = |(path, usage): &(Path, Usage)| match (path.input, path.keys().join(".").as_str()) {
        (Input::Request, "operation" | "subResource" | "kind.kind" | "kind.group") => true,
        (Input::Request, "resource.resource" | "resource.group") | (Input::Object | Input::OldObject, "kind") => true,
        (Input::Request, "" | "kind" | "resource") | (Input::Object | Input::OldObject, "") => {
            *usage == Usage::Presence
        }
        _ => false,
    };
    !node.any(&|part| matches!(part.op, Op::Verbatim(_))) && Reads::of_tree(node).all.iter().all(is_fixed)
}

/// Whether one of two conditions always has a value, as one of `x != 'a'` and `x != 'b'` is always true.
fn one_of_them_is(value: bool, one: &Expr, other: &Expr) -> bool {
    let negates = |one: &Expr, other: &Expr| one.op == Op::Not && one.parts[0].key == other.key;
    let operator = Op::Binary(if value { Binary::NotEqual } else { Binary::Equal });
    let compared = |node: &Expr| match &node.parts[..] {
        [left, right] if node.op == operator => {
            Some((left.key, right.literal().filter(|text| text.is_string())?.clone()))
        }
        _ => None,
    };
    let exclude = compared(one).zip(compared(other)).is_some_and(|(one, other)| one.0 == other.0 && one.1 != other.1);
    exclude || negates(one, other) || negates(other, one)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::BoundPolicy;

    #[test]
    fn logic_that_cannot_vary_is_told_from_logic_that_can() {
        let spec = json!({"type": "object", "required": ["a"], "properties": {"a": {"type": "string"}, "b": {"type": "string"}}});
        let schema = Schema::new(json!({"type": "object", "properties": {"spec": spec}}));
        for (expression, value) in [
            ("object.spec.a != 'x' || object.spec.a != 'y'", Some(true)),
            ("object.spec.a != 'x' || object.spec.b != 'y'", None),
            ("object.spec.a != 'x' && object.spec.a != 'y'", None),
            ("!object.spec.l.exists(i, i == 'x' && i == 'y')", Some(true)),
            ("object.spec.l.exists(i, i != 'x' || i != 'y')", None),
            ("size(object.spec.a) >= 0", Some(true)),
            ("has(object.spec.a)", Some(true)),
            ("has(object.spec.b)", None),
            ("!has(object.spec.b) || object.spec.b != true", Some(true)),
            ("object.spec.?b.orValue(true) != true", None),
        ] {
            let policy = BoundPolicy::new(&json!({"spec": {"validations": [{"expression": expression}]}}), &json!({}));
            let mut logician = Logician { schema: &schema, above: Vec::new() };
            assert_eq!(logician.value(&policy.validations[0].tree, None), value, "{expression}");
        }
    }
}
