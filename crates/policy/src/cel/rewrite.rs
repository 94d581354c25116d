//! What a translator must know of another engine's expression, and the changes that it makes to the text.

use std::ops::Range;
use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use super::parse::{Unreadable, parse};
use super::tree::{Expr, Op, Tree};

/// The libraries and the types that the API server's CEL has.
const NAMES: &str = "sets strings optional format jsonpatch lists ip google int uint double bool string bytes list map \
                     null_type type optional_type";
const FUNCTIONS: &str = "size has int uint double string bytes bool dyn type duration timestamp matches contains \
    startsWith endsWith getDate getDayOfMonth getDayOfWeek getDayOfYear getFullYear getHours getMilliseconds getMinutes \
    getMonth getSeconds charAt indexOf lastIndexOf lowerAscii upperAscii replace split substring trim join format quote \
    isSorted sum min max find findAll url isURL getScheme getHost getHostname getPort getEscapedPath getQuery quantity \
    isQuantity isInteger asInteger asApproximateFloat sign add sub isLessThan isGreaterThan compareTo ip isIP isCanonical \
    family isUnspecified isLoopback isLinkLocalMulticast isLinkLocalUnicast isGlobalUnicast cidr isCIDR containsIP \
    containsCIDR masked prefixLength semver isSemver major minor patch named validate dns1123Label dns1123Subdomain \
    dns1035Label qualifiedName dns1123LabelPrefix dns1123SubdomainPrefix dns1035LabelPrefix labelValue uri uuid byte date \
    datetime hasValue value or orValue of ofNonZeroValue none unwrap unwrapOpt first last slice flatten distinct sort \
    reverse range equivalent intersects escapeKey path group serviceAccount resource subresource namespace name check \
    allowed reason errored error fieldSelector labelSelector";

static OF_A_POD: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\b(object|oldObject|Object)\.(spec|metadata\.labels|metadata\.annotations)")
        .expect("the pattern is fixed")
});

/// An expression as its author wrote it.
pub struct Expression(Tree);

/// A field that is read straight from a name, such as `object.spec`.
pub struct FieldOf<'a> {
    /// As it is written.
    pub text: &'a str,
    /// The name.
    pub name: &'a str,
    /// The field.
    pub field: &'a str,
    /// All that follows.
    pub after: &'a str,
}

fn is_among(word: &str, words: &str) -> bool {
    words.split_whitespace().contains(&word)
}

/// Each node, but for the names that a macro has bound.
fn unbound<'a>(node: &'a Expr, bound: &[&'a str]) -> Vec<&'a Expr> {
    let names = match &node.op {
        Op::Name(name) if bound.contains(&name.as_str()) => return Vec::new(),
        Op::Loop { names, .. } => bound.iter().copied().chain(names.iter().map(String::as_str)).collect(),
        _ => bound.to_vec(),
    };
    let of_part = |(at, part): (usize, &'a Tree)| unbound(part, if at == 0 { bound } else { &names });
    [node].into_iter().chain(node.parts.iter().enumerate().flat_map(of_part)).collect()
}

fn name_of(node: &Expr) -> Option<&str> {
    if let Op::Name(name) = &node.op { Some(name) } else { None }
}

/// The selects and indexes of a path, from its root on.
fn steps(path: &Expr) -> Vec<&Expr> {
    let is_a_step =
        |node: &&Expr| matches!(node.op, Op::Select(_) | Op::OptionalSelect(_) | Op::Index | Op::OptionalIndex);
    let outermost_first = std::iter::successors(Some(path), |node| node.parts.first().map(|part| &**part));
    outermost_first.take_while(is_a_step).collect_vec().into_iter().rev().collect()
}

impl Expression {
    /// Parses it.
    pub fn read(text: &str) -> Result<Self, Unreadable> {
        parse(text, "", false).map(Self)
    }

    fn text(&self) -> &str {
        &self.0.written.text
    }

    fn edited(&self, edits: impl Iterator<Item = (Range<usize>, String)>) -> String {
        let mut text = self.text().to_owned();
        edits.sorted_by_key(|(range, _)| range.start).rev().for_each(|(range, new)| text.replace_range(range, &new));
        text
    }

    /// Whether it reads something by this name, such as `variables`.
    pub fn uses(&self, name: &str) -> bool {
        unbound(&self.0, &[]).into_iter().filter_map(name_of).contains(&name)
    }

    /// Whether it reads a field straight from a name, with or without a `?`.
    pub fn selects(&self, name: &str, field: &str) -> bool {
        let is_it = |node: &&Expr| matches!(&node.op, Op::Select(own) | Op::OptionalSelect(own) if own == field);
        unbound(&self.0, &[]).into_iter().filter(is_it).any(|node| name_of(&node.parts[0]) == Some(name))
    }

    /// The first name or function that is neither among `inputs` nor the API server's, with where it is.
    pub fn not_in_kubernetes(&self, inputs: &[&str]) -> Option<(&str, Range<usize>)> {
        let nodes = unbound(&self.0, &[]);
        let names = nodes.iter().filter_map(|node| Some((name_of(node)?, node.span.clone())));
        let functions = nodes.iter().filter_map(|node| Some((node.function()?, node.span.clone())));
        let mut names = names.filter(|(name, _)| !inputs.contains(name) && !is_among(name, NAMES));
        names.next().or_else(|| functions.into_iter().find(|(name, _)| !is_among(name, FUNCTIONS)))
    }

    /// The text with each field that `replacement` knows written anew.
    pub fn replacing(&self, replacement: impl Fn(FieldOf<'_>) -> Option<String>) -> String {
        let nodes = unbound(&self.0, &[]);
        let edit = |node: &&Expr| {
            let Op::Select(field) = &node.op else { return None };
            let root = nodes.iter().find(|known| std::ptr::eq(**known, &*node.parts[0]))?;
            let (text, after) = (&self.text()[node.span.clone()], &self.text()[node.span.end..]);
            Some((node.span.clone(), replacement(FieldOf { text, name: name_of(root)?, field, after })?))
        };
        self.edited(nodes.iter().filter_map(edit))
    }

    /// The texts in which one of its integers is one less, or one more.
    pub fn with_each_integer_moved(&self) -> Vec<String> {
        let integers =
            self.0.nodes().into_iter().filter_map(|node| Some((node.span.clone(), node.literal()?.as_i64()?)));
        let moved = integers
            .cartesian_product([-1, 1])
            .map(|((span, number), step)| (span, number.saturating_add(step).to_string()));
        moved.map(|edit| self.edited([edit].into_iter())).collect()
    }

    /// An apply configuration for a Pod, as Kyverno rewrites its text for the template at a path such as `spec.template`.
    pub fn applied_at(&self, template: &str) -> String {
        let moved = |text: &str| OF_A_POD.replace_all(text, format!("$1.{template}.$2")).into_owned();
        let opening = self.0.written.words(self.0.span.clone()).nth(1);
        let Some(opening) = opening.filter(|_| matches!(&self.0.op, Op::Struct(name, _) if name == "Object")) else {
            return moved(self.text());
        };
        let fields = template.split('.').collect_vec();
        let wrappers = (0..fields.len()).map(|at| format!("{}: Object.{}{{", fields[at], fields[..=at].join(".")));
        let inner = moved(&self.text()[opening.end..self.0.span.end]);
        format!("Object{{{}{inner}{}", wrappers.format(""), "}".repeat(fields.len()))
    }

    /// The text with each path before an `orValue` made optional, from its first step that `is_there` does not know.
    pub fn with_optional_paths(&self, is_there: impl Fn(&str) -> bool) -> String {
        let question_mark = |call: &Expr| {
            let is_sure = |step: &&Expr| name_of(&step.parts[0]) == Some("variables") || is_there(&step.words());
            let step = steps(call.parts.first()?).into_iter().find(|step| !is_sure(step))?;
            let sign = self.0.written.words(step.parts[0].outer.end..step.span.end).next()?;
            matches!(step.op, Op::Select(_) | Op::Index).then(|| (sign.end..sign.end, "?".to_owned()))
        };
        let calls = self.0.nodes().into_iter().filter(|node| node.function() == Some("orValue"));
        self.edited(calls.filter_map(question_mark))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_kubernetes_lacks_is_named() {
        for (text, lacked) in [
            ("object.spec.all(resource, resource.size() > 0) && sets.contains([1], [1])", None),
            ("resource.Get('v1', 'pods') != null", Some("resource")),
            ("object.images.all(i, image(i).tag() != '')", Some("tag")),
            ("'http.Get' == object.a // resource.List()", None),
            ("cel.bind(a, 1, a > 0)", Some("cel")),
            ("params.a", Some("params")),
        ] {
            let read = Expression::read(text).unwrap();
            assert_eq!(read.not_in_kubernetes(&["object"]).map(|(name, _)| name), lacked, "{text}");
        }
    }

    #[test]
    fn a_field_is_replaced_only_where_it_is_code_and_its_name_is_free() {
        let read = Expression::read("has(object.spec.a) && l.all(object, object.spec) && 'object.spec' != object.spec");
        let replaced = read.unwrap().replacing(|it| (it.text == "object.spec").then(|| "pod.spec".into()));
        assert_eq!(replaced, "has(pod.spec.a) && l.all(object, object.spec) && 'object.spec' != pod.spec");
    }

    #[test]
    fn a_path_before_or_value_becomes_optional() {
        for (text, expected) in [
            ("object.spec.a.?b.orValue(1)", "object.spec.?a.?b.orValue(1)"),
            ("object.spec.?a.b.orValue(1)", "object.spec.?a.b.orValue(1)"),
            ("object.data['a'].orValue('')", "object.?data['a'].orValue('')"),
            ("variables.a['b'].orValue(c.d.orValue(1))", "variables.a[?'b'].orValue(c.?d.orValue(1))"),
            ("variables.a.orValue(1) + object.a", "variables.a.orValue(1) + object.a"),
        ] {
            assert_eq!(Expression::read(text).unwrap().with_optional_paths(|path| path == "object.spec"), expected);
        }
    }
}
