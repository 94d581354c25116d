//! The conditions that the search only samples. When it cannot tell two forms of one apart, they may still differ.

use std::collections::HashSet;

use itertools::Itertools;

use crate::bound::BoundPolicy;
use crate::cel::{Binary, Expr, Macro, Op, combined_key};
use crate::flow::paths_of;
use crate::logic::{Site, sites};

/// The search tries the values on each side of these, so two forms that it cannot tell apart are very likely the same.
const SEARCHED_FULLY: [&str; 18] = [
    "has",
    "hasValue",
    "value",
    "or",
    "orValue",
    "dyn",
    "size",
    "int",
    "string",
    "startsWith",
    "endsWith",
    "contains",
    "quantity",
    "compareTo",
    "isLessThan",
    "isGreaterThan",
    "sets.contains",
    "sets.intersects",
];

/// Whether a pattern only says what `startsWith`, `endsWith`, `contains` or `==` could.
fn is_plain_text(pattern: &str) -> bool {
    let text = pattern.trim_start_matches('^').trim_end_matches('$').replace(r"\.", "").replace("[.]", "");
    !text.contains(|c| r"\.+*?()|[]{}^$".contains(c))
}

fn is_sampled(node: &Expr) -> bool {
    match (&node.op, node.function()) {
        (Op::Binary(Binary::Multiply | Binary::Divide | Binary::Remainder), _) => true,
        // Inside a condition, the tests of a macro are not traced.
        (Op::Loop { kind, .. }, _) => *kind != Macro::Map || node.parts.len() > 2,
        (_, Some("matches")) => !node.parts.last().and_then(|it| it.literal()?.as_str()).is_some_and(is_plain_text),
        (_, name) => name.is_some_and(|name| !SEARCHED_FULLY.contains(&name)),
    }
}

/// A key for each question that a condition asks, whichever way round it is written.
fn questions(condition: &Expr) -> Vec<u64> {
    let (Op::Binary(operator), [left, right]) = (&condition.op, &condition.parts[..]) else {
        return vec![condition.key];
    };
    let equal = |other: &Expr| combined_key((Binary::Equal, left.key.min(other.key), left.key.max(other.key)));
    match operator {
        Binary::Equal | Binary::NotEqual => vec![equal(right)],
        Binary::In if right.defined().op == Op::List => right.defined().parts.iter().map(|item| equal(item)).collect(),
        Binary::Less | Binary::AtLeast => vec![combined_key((Binary::Less, left.key, right.key))],
        Binary::Greater | Binary::AtMost => vec![combined_key((Binary::Less, right.key, left.key))],
        _ => vec![condition.key],
    }
}

/// A key for each question of a sampled condition, about each list whose items it is asked of.
fn sampled_questions(site: &Site) -> Vec<u64> {
    let loops =
        site.above.iter().map(|(node, _)| &**node).filter(|node| matches!(node.op, Op::Loop { .. })).collect_vec();
    let lists = loops.iter().map(|each| &each.parts[0]);
    let sampled_lists = lists.filter(|list| list.any(&is_sampled)).map(|list| list.key).collect_vec();
    if sampled_lists.is_empty() && !site.condition.any(&is_sampled) {
        return Vec::new();
    }
    let paths = loops.split_last().map(|(inner, outer)| paths_of(&inner.parts[0], outer)).unwrap_or_default();
    let paths = paths.iter().map(Some).pad_using(1, |_| None);
    let about_each = paths.cartesian_product(questions(&site.condition));
    about_each.map(|(path, question)| combined_key((&sampled_lists, path, question))).collect()
}

impl BoundPolicy {
    fn own_sites(&self) -> impl Iterator<Item = Site> {
        self.clauses().flat_map(|clause| sites(&clause.tree))
    }

    /// The first of its sampled conditions that asks something which none of `others` asks.
    pub fn sampled_beyond(&self, others: &[Self]) -> Option<String> {
        let theirs: HashSet<u64> =
            others.iter().flat_map(Self::own_sites).flat_map(|site| sampled_questions(&site)).collect();
        let is_new = |site: &Site| sampled_questions(site).iter().any(|question| !theirs.contains(question));
        self.own_sites().find(is_new).map(|site| site.condition.words())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn policy(expression: &str, params: usize) -> BoundPolicy {
        BoundPolicy::with_params(&json!({"spec": {"validations": [{"expression": expression}]}}), &json!({}), params)
    }

    #[test]
    fn a_sampled_condition_that_only_one_form_has_is_named() {
        let each = |list: &str, pattern: &str| format!("object.{list}.all(c, c.matches('{pattern}+'))");
        let three = |middle: &str| [each("a", "x"), each("b", middle), each("c", "y")].join(" && ");
        let both = [each("a", "x"), each("b", "x")].join(" && ");
        for (old, new, is_named) in [
            ("object.n <= 5", "object.n < 5", false),
            ("object.a.matches('a+') && object.b", "object.b && object.a.matches('a+')", false),
            ("object.a.startsWith('a.b')", "object.a.matches('^a[.]b')", false),
            ("object.a.trim() in ['a', 'b']", "!(object.a.trim() != 'b') || 'a' == object.a.trim()", false),
            ("object.n % 2 <= 0", "!(0 < object.n % 2)", false),
            ("object.a.filter(c, c.on).size() == 0", "object.a.map(c, c.on).all(on, !on)", false),
            (&both, "(object.a + object.?b.orValue([])).all(each, each.matches('x+'))", false),
            ("object.a.startsWith('a.b')", "object.a.matches('^a.b')", true),
            ("object.a.matches('^a+')", "object.a.matches('^[ab]+')", true),
            ("object.a.split(':')[1] == ''", "object.a.split(':')[2] == ''", true),
            ("object.a.trim() in ['a']", "object.a.trim() in ['a', 'b']", true),
            ("object.a.split(',').all(c, c != 'a')", "object.a.split(';').all(c, c != 'a')", true),
            ("object.a.lowerAscii() == 'no'", "object.a in ['no', 'NO']", true),
            ("size(object.a) < 9", "size(bytes(object.a)) < 9", true),
            ("object.n % 2 == 1", "object.n in [1, 3]", true),
            ("object.a.filter(c, c.on).size() < 3", "object.a.filter(c, c.on && c.up).size() < 3", true),
            (&three("x"), &three("y"), true),
        ] {
            let beyond = |one: &str, other: &str| policy(one, 0).sampled_beyond(&[policy(other, 0)]);
            assert_eq!(beyond(old, new).or(beyond(new, old)).is_some(), is_named, "{old} against {new}");
        }
    }

    #[test]
    fn other_params_make_another_condition() {
        let with = |params| policy("object.a == params.a && object.b.matches(params.b)", params);
        assert_eq!(with(0).sampled_beyond(&[with(0)]), None);
        assert_eq!(with(0).sampled_beyond(&[with(1)]).unwrap(), "object.b.matches(params.b)");
    }
}
