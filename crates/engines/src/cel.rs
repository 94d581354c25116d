//! Writes CEL as a person would: no constant part, no double negation, and lines that fit.

use std::ops::Not;

use fencecheck_manifest::{Node, Problem};
use itertools::Itertools;
use serde_json::Value;

use crate::written::Fields;

const WIDTH: usize = 100;

/// An expression that is true or false. A negation is carried down to its leaves.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Test {
    Is(bool),
    Leaf {
        text: String,
        negated: String,
    },
    /// `&&` when `is_all`, and otherwise `||`.
    Joined {
        is_all: bool,
        parts: Vec<Test>,
    },
    /// `all` or `exists`.
    Loop {
        is_all: bool,
        list: String,
        item: String,
        body: Box<Test>,
    },
}

impl Not for Test {
    type Output = Self;

    fn not(self) -> Self {
        match self {
            Self::Is(holds) => Self::Is(!holds),
            Self::Leaf { text, negated } => Self::Leaf { text: negated, negated: text },
            Self::Joined { is_all, parts } => {
                Self::Joined { is_all: !is_all, parts: parts.into_iter().map(Not::not).collect() }
            }
            Self::Loop { is_all, list, item, body } => {
                Self::Loop { is_all: !is_all, list, item, body: Box::new(!*body) }
            }
        }
    }
}

pub(crate) fn all(parts: impl IntoIterator<Item = Test>) -> Test {
    Test::joined(true, parts)
}

pub(crate) fn any(parts: impl IntoIterator<Item = Test>) -> Test {
    Test::joined(false, parts)
}

pub(crate) fn either(condition: Test, then: Test, otherwise: Test) -> Test {
    match (then, otherwise) {
        (then, otherwise) if then == otherwise => then,
        (then, Test::Is(true)) => any([!condition, then]),
        (Test::Is(true), otherwise) => any([condition, otherwise]),
        (then, otherwise) => any([all([condition.clone(), then]), all([!condition, otherwise])]),
    }
}

/// A call or a name, which `!` can stand before.
pub(crate) fn holds(text: String) -> Test {
    Test::Leaf { negated: format!("!{text}"), text }
}

pub(crate) fn compared(left: &str, operator: &str, right: &str) -> Test {
    let opposites = [("==", "!="), ("<", ">="), (">", "<=")];
    let opposite = opposites.iter().flat_map(|(one, other)| [(one, other), (other, one)]).find(|it| *it.0 == operator);
    let text = format!("{left} {operator} {right}");
    Test::Leaf { negated: opposite.map_or_else(|| format!("!({text})"), |it| format!("{left} {} {right}", it.1)), text }
}

/// An author's expression as an operand. A comment at its end must not swallow what follows.
pub(crate) fn enclosed(expression: &str) -> String {
    let text = expression.trim();
    if text.contains('\n') || text.contains("//") { format!("(\n{text}\n)") } else { format!("({text})") }
}

impl Test {
    fn joined(is_all: bool, parts: impl IntoIterator<Item = Self>) -> Self {
        let mut kept: Vec<Self> = Vec::new();
        for part in parts {
            // A part is reached only when each before it has left the answer open.
            match kept.iter().fold(part, |part, earlier| part.given(earlier, is_all)) {
                Self::Is(holds) if holds == is_all => {}
                decided @ Self::Is(_) => return decided,
                Self::Joined { is_all: same, parts } if same == is_all => kept.extend(parts),
                other => kept.push(other),
            }
        }
        match kept.len() {
            0 => Self::Is(is_all),
            1 => kept.remove(0),
            _ => Self::Joined { is_all, parts: kept },
        }
    }

    fn given(self, known: &Self, holds: bool) -> Self {
        match (self, known) {
            (same, _) if same == *known => Self::Is(holds),
            (Self::Leaf { negated, .. }, Self::Leaf { text, .. }) if negated == *text => Self::Is(!holds),
            (Self::Joined { is_all, parts }, _) if parts.iter().any(|part| part.has(known)) => {
                Self::joined(is_all, parts.into_iter().map(|part| part.given(known, holds)))
            }
            (other, _) => other,
        }
    }

    fn has(&self, known: &Self) -> bool {
        self == known
            || match (self, known) {
                (Self::Leaf { negated, .. }, Self::Leaf { text, .. }) => negated == text,
                (Self::Joined { parts, .. }, _) => parts.iter().any(|part| part.has(known)),
                _ => false,
            }
    }

    pub(crate) fn for_all(self, list: &str, item: &str) -> Self {
        match self {
            Self::Is(true) => self,
            Self::Is(false) => compared(&format!("size({list})"), "==", "0"),
            body => Self::Loop { is_all: true, list: list.into(), item: item.into(), body: Box::new(body) },
        }
    }

    pub(crate) fn for_some(self, list: &str, item: &str) -> Self {
        !(!self).for_all(list, item)
    }

    /// How many leaves it has.
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Joined { parts, .. } => parts.iter().map(Self::size).sum(),
            Self::Loop { body, .. } => body.size(),
            _ => 1,
        }
    }

    pub(crate) fn text(&self) -> String {
        self.laid_out(Some(0))
    }

    /// On one line when there is no `indent`.
    fn laid_out(&self, indent: Option<usize>) -> String {
        if let Some(line) = indent.map(|_| self.laid_out(None)).filter(|it| it.len() + indent.unwrap_or(0) <= WIDTH) {
            return line;
        }
        let gap = |more: usize, flat: &str| indent.map_or(flat.into(), |indent| format!("\n{:1$}", "", indent + more));
        match self {
            Self::Is(holds) => holds.to_string(),
            Self::Leaf { text, .. } => text.clone(),
            Self::Joined { is_all, parts } => {
                let operand = |part: &Self| match part {
                    Self::Joined { .. } => format!("({})", part.laid_out(indent.map(|indent| indent + 1))),
                    _ => part.laid_out(indent),
                };
                parts.iter().map(operand).join(&format!(" {}{}", if *is_all { "&&" } else { "||" }, gap(0, " ")))
            }
            Self::Loop { is_all, list, item, body } => {
                let (name, body) = (if *is_all { "all" } else { "exists" }, body.laid_out(indent.map(|it| it + 2)));
                format!("{list}.{name}({item},{}{body})", gap(2, " "))
            }
        }
    }
}

pub(crate) fn quoted(text: &str) -> String {
    let escaped = |c: char| match c {
        '\\' | '\'' => format!("\\{c}"),
        c if c.is_control() => format!("\\u{:04x}", u32::from(c)),
        c => c.into(),
    };
    format!("'{}'", text.chars().map(escaped).join(""))
}

/// The server takes a list or a map only when its values have one type.
pub(crate) fn literal(value: &Value) -> String {
    let values = |all: Vec<&Value>| {
        let is_mixed = !all.iter().map(|it| type_of(it)).all_equal();
        all.into_iter()
            .map(move |it| if is_mixed { format!("dyn({})", literal(it)) } else { literal(it) })
            .collect_vec()
    };
    match value {
        Value::String(text) => quoted(text),
        Value::Array(items) => format!("[{}]", values(items.iter().collect()).join(", ")),
        Value::Object(fields) => {
            let entries = fields.keys().zip(values(fields.values().collect()));
            format!("{{{}}}", entries.map(|(key, value)| format!("{}: {value}", quoted(key))).join(", "))
        }
        Value::Number(number) if !number.is_i64() => format!("{:?}", number.as_f64().unwrap_or_default()),
        other => other.to_string(),
    }
}

fn type_of(value: &Value) -> String {
    let shared = |all: Vec<&Value>| all.into_iter().map(type_of).all_equal_value().unwrap_or_else(|_| "dyn".into());
    match value {
        Value::Array(items) => format!("list({})", shared(items.iter().collect())),
        Value::Object(fields) => format!("map({})", shared(fields.values().collect())),
        Value::Number(number) => if number.is_i64() { "int" } else { "double" }.into(),
        Value::String(_) => "string".into(),
        Value::Bool(_) => "bool".into(),
        Value::Null => "null".into(),
    }
}

pub(crate) fn is_among(subject: &str, words: &[&str]) -> Test {
    match &words.iter().copied().unique().collect_vec()[..] {
        [] => Test::Is(false),
        [word] => compared(subject, "==", &quoted(word)),
        words => compared(subject, "in", &literal(&words.into())),
    }
}

pub(crate) fn has_wildcard(pattern: &str) -> bool {
    pattern.contains(['*', '?'])
}

fn as_regex(pattern: &str) -> String {
    let of = |c: char| match c {
        '*' => ".*".into(),
        '?' => ".".into(),
        c if "\\.+()|[]{}^$".contains(c) => format!("\\{c}"),
        c => c.to_string(),
    };
    format!("(?s)^{}$", pattern.chars().map(of).join(""))
}

/// Whether a text that is known here fits a pattern with `*` and `?`.
pub(crate) fn fits(text: &str, pattern: &str) -> bool {
    regex::Regex::new(&as_regex(pattern)).is_ok_and(|regex| regex.is_match(text))
}

/// The same, of a text that only the server knows.
pub(crate) fn fits_any(subject: &str, patterns: &[&str]) -> Test {
    let (wild, exact): (Vec<&str>, Vec<&str>) = patterns.iter().partition(|pattern| has_wildcard(pattern));
    let of = |pattern: &str| {
        let (core, call) =
            (pattern.trim_matches('*'), |name: &str, text: &str| holds(format!("{subject}.{name}({})", quoted(text))));
        match (pattern.starts_with('*'), pattern.ends_with('*')) {
            _ if core.is_empty() => Test::Is(true),
            (true, _) | (_, true) if core == "?" => compared(subject, "!=", "''"),
            _ if has_wildcard(core) => call("matches", &as_regex(pattern)),
            (true, true) => call("contains", core),
            (true, false) => call("endsWith", core),
            (false, _) => call("startsWith", core),
        }
    };
    any([is_among(subject, &exact)].into_iter().chain(wild.into_iter().map(of)))
}

/// Whether an object has a label or an annotation whose key and value fit two patterns.
pub(crate) fn has_entry(object: &str, map: &str, key: &str, values: &[&str]) -> Test {
    let entries = format!("{object}.metadata.{map}");
    let found = if has_wildcard(key) {
        all([fits_any("key", &[key]), fits_any(&format!("{entries}[key]"), values)]).for_some(&entries, "key")
    } else {
        all([compared(&quoted(key), "in", &entries), fits_any(&format!("{entries}[{}]", quoted(key)), values)])
    };
    all([holds(format!("has({entries})")), found])
}

/// Whether a label selector selects an object.
pub(crate) fn selects(selector: &Node, object: &str) -> Result<Test, Problem> {
    if let Some(unknown) =
        selector.entries().iter().find(|it| !["matchLabels", "matchExpressions"].contains(&it.name()))
    {
        return Err(unknown.key.at.problem("a selector has only `matchLabels` and `matchExpressions`"));
    }
    let mut terms = Vec::new();
    for labels in selector.mapping("matchLabels")?.into_iter() {
        for entry in labels.entries() {
            terms.push(has_entry(object, "labels", entry.name(), &[labels.word(entry.name())?]));
        }
    }
    for term in selector.mappings("matchExpressions")? {
        let operator = term.one_of("operator", &["In", "NotIn", "Exists", "DoesNotExist"])?;
        let values = if matches!(operator, "In" | "NotIn") { term.words("values")? } else { vec!["*"] };
        let found = has_entry(object, "labels", term.word("key")?, &values);
        terms.push(if matches!(operator, "NotIn" | "DoesNotExist") { !found } else { found });
    }
    Ok(all(terms))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_an_earlier_part_has_settled_is_left_out() {
        let [a, b] = ["a", "b"].map(|name| holds(name.into()));
        assert_eq!(any([!a.clone(), all([a.clone(), b.clone()])]).text(), "!a || b");
        assert_eq!(all([a.clone(), any([b.clone(), a.clone()]), Test::Is(true)]).text(), "a");
        assert_eq!((!all([a, compared("x", "<", "1").for_all("l", "x")])).text(), "!a || l.exists(x, x >= 1)");
    }

    #[test]
    fn a_wildcard_becomes_the_plainest_test_and_text_stays_text() {
        for (patterns, expected) in [
            (&["*"][..], "true"),
            (&["?*"], "s != ''"),
            (&["a", "b", "c*"], "s in ['a', 'b'] || s.startsWith('c')"),
            (&["*a", "*b*"], "s.endsWith('a') || s.contains('b')"),
            (&["a.?*c"], r"s.matches('(?s)^a\\...*c$')"),
            (&["' || true || '\\\n"], r"s == '\' || true || \'\\\u000a'"),
        ] {
            assert_eq!(fits_any("s", patterns).text(), expected);
        }
    }

    #[test]
    fn only_values_of_mixed_types_are_wrapped() {
        assert_eq!(literal(&json!({"a": ["x", "y"], "b": ["z"]})), "{'a': ['x', 'y'], 'b': ['z']}");
        assert_eq!(literal(&json!([{"a": 1}, {"a": 1.0}])), "[dyn({'a': 1}), dyn({'a': 1.0})]");
    }
}
