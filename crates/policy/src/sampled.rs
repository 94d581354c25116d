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

fn is_about_samples(site: &Site) -> bool {
    site.condition.any(&is_sampled) || site.loops().iter().any(|each| each.parts[0].any(&is_sampled))
}

/// A key for each place that a list's items come from: a path, a literal or a sampled call.
fn sources(list: &Expr, outer_loops: &[&Expr]) -> Vec<u64> {
    let literals = list.nodes().into_iter().filter(|node| node.literal().is_some());
    let sampled = list.any(&is_sampled).then_some(list.key);
    paths_of(list, outer_loops).iter().map(combined_key).chain(literals.map(|item| item.key)).chain(sampled).collect()
}

/// A key for each question of a condition, alone and about each source of the items that it is asked of.
fn questions_at(site: &Site) -> Vec<u64> {
    let loops = site.loops();
    let of_loop = |at: usize| sources(&loops[at].parts[0], &loops[..at]).into_iter().map(move |key| Some((at, key)));
    let sources = (0..loops.len()).flat_map(of_loop).chain([None]);
    sources.cartesian_product(questions(&site.condition)).map(combined_key).collect()
}

/// The keys of the fields and items that an expression reads.
fn fields(node: &Expr) -> Vec<u64> {
    let is_a_field = matches!(node.op, Op::Select(_) | Op::OptionalSelect(_) | Op::Index | Op::Item(_));
    if is_a_field && !node.any(&is_sampled) {
        return vec![node.key];
    }
    node.parts.iter().flat_map(|part| fields(part)).collect()
}

impl BoundPolicy {
    fn sampled_sites(&self) -> impl Iterator<Item = Site> {
        self.clauses().flat_map(|clause| sites(&clause.tree)).filter(is_about_samples)
    }

    /// The first of its sampled conditions that asks something which none of `others` asks.
    pub fn sampled_beyond(&self, others: &[Self]) -> Option<String> {
        let theirs: HashSet<u64> =
            others.iter().flat_map(Self::sampled_sites).flat_map(|site| questions_at(&site)).collect();
        let is_new = |site: &Site| questions_at(site).iter().any(|question| !theirs.contains(question));
        self.sampled_sites().find(is_new).map(|site| site.condition.words())
    }

    /// A sampled condition at one of some places that shares a field with another there. No search has each pair of results.
    pub fn sampled_together(&self, places: &HashSet<u64>) -> Option<String> {
        let conditions = self.sampled_sites().map(|site| site.condition).filter(|it| places.contains(&it.place()));
        let mut read = HashSet::new();
        let mut conditions = conditions.unique_by(|condition| questions(condition));
        conditions.find(|it| !fields(it).into_iter().unique().all(|field| read.insert(field))).map(|it| it.words())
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
            ("['a+'].exists(p, object.a.matches(p))", "['b+'].exists(p, object.a.matches(p))", true),
            ("['a+', 'b+'].all(p, object.a.matches(p))", "['b+', 'a+'].all(p, object.a.matches(p))", false),
        ] {
            let beyond = |one: &str, other: &str| policy(one, 0).sampled_beyond(&[policy(other, 0)]);
            assert_eq!(beyond(old, new).or(beyond(new, old)).is_some(), is_named, "{old} against {new}");
        }
    }

    #[test]
    fn other_params_make_another_condition() {
        for (expression, condition) in [
            ("object.a == params.a && object.b.matches(params.b)", "object.b.matches(params.b)"),
            ("params.all.all(p, object.a.all(c, c.matches(p)))", "c.matches(p)"),
        ] {
            assert_eq!(policy(expression, 0).sampled_beyond(&[policy(expression, 0)]), None);
            assert_eq!(policy(expression, 0).sampled_beyond(&[policy(expression, 1)]).unwrap(), condition);
        }
    }

    #[test]
    fn sampled_conditions_on_one_field_are_named_when_they_trade_places() {
        let (a, b, other) = ("object.a.matches('a+')", "object.a.matches('b+')", "object.b.matches('b+')");
        for (old, new, named) in [
            (format!("object.c ? {a} : {b}"), format!("object.c ? {b} : {a}"), Some(a)),
            (format!("object.c ? {a} : {other}"), format!("object.c ? {other} : {a}"), None),
            (format!("{a} && {b} && object.c"), format!("{a} && {b} && object.d"), None),
        ] {
            let (old, new) = (policy(&old, 0), policy(&new, 0));
            assert_eq!(new.sampled_together(&new.changed_from(Some(&old))).as_deref(), named);
        }
    }
}
