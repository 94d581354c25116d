//! `pattern` and `anyPattern` as CEL.
//!
//! A part of a pattern passes, fails or skips. Only a failure of the whole refuses a request.

use std::sync::LazyLock;

use fencecheck_case::Obstacle;
use fencecheck_kinds::{Field, FieldType};
use fencecheck_manifest::{Entry, Node, Shape};
use itertools::Itertools;
use regex::Regex;

use super::scalar::{self, Scalar};
use crate::cel::{Test, all, any, compared, either, fits_any, has_wildcard, holds, quoted};
use crate::written::{Obstacled, Translated};

/// Nested conditions multiply the leaves.
const MOST_LEAVES: usize = 400;
const DEEPEST: usize = 24;
const NO_FIELD_NAMES: [&str; 4] = ["in", "true", "false", "null"];

static ANCHOR: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^([<=X^]?)\((.+)\)$").expect("the pattern is fixed"));
static VARIABLE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\{\{|\$\(").expect("the pattern is fixed"));

#[derive(Clone, Copy, PartialEq, Eq)]
enum Anchor {
    None,
    /// `(key)`
    Condition,
    /// `<(key)`
    Global,
    /// `=(key)`
    Equality,
    /// `X(key)`
    Negation,
    /// `^(key)`
    Existence,
}

fn anchor_of(key: &str) -> (Anchor, &str) {
    match ANCHOR.captures(key.trim()).map(|found| found.extract().1) {
        Some(["", name]) => (Anchor::Condition, name),
        Some(["<", name]) => (Anchor::Global, name),
        Some(["=", name]) => (Anchor::Equality, name),
        Some(["X", name]) => (Anchor::Negation, name),
        Some([_, name]) => (Anchor::Existence, name),
        None => (Anchor::None, key),
    }
}

fn has_anchors(pattern: &Node) -> bool {
    pattern.entries().iter().any(|entry| anchor_of(entry.name()).0 != Anchor::None || has_anchors(&entry.value))
        || pattern.items().iter().any(has_anchors)
}

/// Whether Kyverno can call a mismatch an error, as it does when the key of such an anchor is nowhere.
pub(super) fn can_be_an_error(pattern: &Node) -> bool {
    let is_one = |entry: &Entry| matches!(anchor_of(entry.name()).0, Anchor::Condition | Anchor::Existence);
    pattern.entries().iter().any(|entry| is_one(entry) || can_be_an_error(&entry.value))
        || pattern.items().iter().any(can_be_an_error)
}

/// What a part of a pattern comes to.
#[derive(Clone)]
struct Verdict {
    does_not_fail: Test,
    passes: Test,
    /// It skips by an anchor of its own, and so makes the map skip whose anchor it is.
    stops: Test,
}

impl From<Test> for Verdict {
    fn from(passes: Test) -> Self {
        Self { does_not_fail: passes.clone(), passes, stops: Test::Is(false) }
    }
}

impl Verdict {
    fn skipping_unless(passes: Test) -> Self {
        Self { does_not_fail: Test::Is(true), stops: !passes.clone(), passes }
    }

    fn can_skip(&self) -> bool {
        self.does_not_fail != self.passes
    }

    /// This where `is_there` holds, and else a pass or a failure.
    fn or_when_absent(self, is_there: &Test, passes: bool) -> Self {
        let of = |test: Test| if passes { any([!is_there.clone(), test]) } else { all([is_there.clone(), test]) };
        Self {
            does_not_fail: of(self.does_not_fail),
            passes: of(self.passes),
            stops: all([is_there.clone(), self.stops]),
        }
    }

    /// The first that does not pass decides.
    fn then(self, next: Self) -> Self {
        let goes_on = if self.can_skip() { self.passes.clone() } else { Test::Is(true) };
        Self {
            does_not_fail: all([self.does_not_fail, any([!goes_on, next.does_not_fail])]),
            stops: any([self.stops, all([self.passes.clone(), next.stops])]),
            passes: all([self.passes, next.passes]),
        }
    }

    /// The anchors of one map. It skips when one of them stops it, or when all skip. A stop hides any later failure.
    fn of_anchors(anchors: Vec<Self>) -> Self {
        let all_can_skip =
            !anchors.is_empty() && anchors.iter().all(|it| it.can_skip() && it.stops != !it.passes.clone());
        let some_passes = if all_can_skip { any(anchors.iter().map(|it| it.passes.clone())) } else { Test::Is(true) };
        let goes_on = anchors.iter().flat_map(|it| [it.does_not_fail.clone(), !it.stops.clone()]).chain([some_passes]);
        let later = |rest: Test, one: &Self| all([one.does_not_fail.clone(), any([one.stops.clone(), rest])]);
        Self {
            passes: all(goes_on),
            does_not_fail: anchors.iter().rev().fold(Test::Is(true), later),
            stops: Test::Is(false),
        }
    }
}

/// A place in the object.
#[derive(Clone)]
pub(super) struct Place {
    text: String,
    field: Field,
    /// The keys that lead to it.
    keys: Vec<String>,
    /// The names of the loops around it.
    items: Vec<String>,
}

impl Place {
    pub(super) fn root(text: &str, field: Field) -> Self {
        Self { text: text.into(), field, keys: Vec::new(), items: Vec::new() }
    }

    fn is_in_labels(&self) -> bool {
        matches!(&self.keys[..], [.., metadata, map] if metadata == "metadata" && ["labels", "annotations"].contains(&map.as_str()))
    }

    /// What is under a key, and whether it is there.
    fn child(&self, key: &str) -> (Self, Test) {
        let is_a_name =
            key.starts_with(|c: char| c.is_ascii_alphabetic()) && key.chars().all(|c| c.is_ascii_alphanumeric());
        let (text, is_there) = if is_a_name && !NO_FIELD_NAMES.contains(&key) {
            (format!("{}.{key}", self.text), holds(format!("has({}.{key})", self.text)))
        } else {
            (format!("{}[{}]", self.text, quoted(key)), compared(&quoted(key), "in", &self.text))
        };
        let is_there = any([Test::Is(self.field.always_has(key)), is_there]);
        let field = if self.is_in_labels() { Field::label() } else { self.field.child(key) };
        (Self { text, field, keys: [&self.keys[..], &[key.into()]].concat(), items: self.items.clone() }, is_there)
    }

    fn loop_name(&self, wanted: &str) -> String {
        if self.items.iter().any(|name| name == wanted) {
            format!("{wanted}{}", self.items.len() + 1)
        } else {
            wanted.into()
        }
    }

    fn item(&self) -> Self {
        let plural = self.keys.last().map_or("", String::as_str);
        let singular = ["container", "port", "volume", "rule", "toleration", "subject"]
            .into_iter()
            .find(|it| plural.to_lowercase().ends_with(&format!("{it}s")));
        let text = self.loop_name(singular.unwrap_or("item"));
        let (keys, items) =
            ([&self.keys[..], &[String::new()]].concat(), [&self.items[..], std::slice::from_ref(&text)].concat());
        Self { text, field: self.field.item(), keys, items }
    }

    /// Where the type is not known, the server is asked.
    fn is_a(&self, wanted: FieldType) -> Test {
        match self.field.holds() {
            FieldType::Any if !self.keys.is_empty() => {
                compared(&format!("type({})", self.text), "==", if wanted == FieldType::List { "list" } else { "map" })
            }
            known => Test::Is(known == wanted || known == FieldType::Any),
        }
    }

    fn matches_scalar(&self, pattern: &Node) -> Test {
        let of = |place: &Self| {
            let own = scalar::test(&pattern.json(), Scalar::At(&place.text, place.field.holds()));
            all([!place.is_a(FieldType::Object), own])
        };
        let item = self.item();
        either(self.is_a(FieldType::List), of(&item).for_all(&self.text, &item.text), of(self))
    }

    /// It is there.
    fn verdict(&self, pattern: &Node) -> Translated<Verdict> {
        if self.keys.len() > DEEPEST {
            return Err(Obstacle::Other.at(&pattern.at, format!("its pattern is more than {DEEPEST} deep")));
        }
        let verdict = match &pattern.shape {
            Shape::Scalar { .. } => self.matches_scalar(pattern).into(),
            Shape::List(items) => self.of_a_list(items)?.or_when_absent(&self.is_a(FieldType::List), false),
            Shape::Map(entries) => self.of_a_map(entries)?.or_when_absent(&self.is_a(FieldType::Object), false),
        };
        if verdict.does_not_fail.size().max(verdict.passes.size()).max(verdict.stops.size()) > MOST_LEAVES {
            return Err(
                Obstacle::Other.at(&pattern.at, format!("its pattern comes to more than {MOST_LEAVES} conditions"))
            );
        }
        Ok(verdict)
    }

    /// Only the first item of the pattern counts. The list skips when each of its items does.
    fn of_a_list(&self, patterns: &[Node]) -> Translated<Verdict> {
        let (Some(first), item) = (patterns.first(), self.item()) else { return Ok(Test::Is(false).into()) };
        if matches!(first.shape, Shape::List(_)) {
            return Err(Obstacle::Other.at(&first.at, "its pattern has a list in a list"));
        }
        let each = item.verdict(first)?;
        let does_not_fail = each.does_not_fail.clone().for_all(&self.text, &item.text);
        let is_empty = compared(&format!("size({})", self.text), "==", "0");
        let applies = if each.can_skip() {
            any([is_empty, each.passes.for_some(&self.text, &item.text)])
        } else {
            Test::Is(true)
        };
        Ok(Verdict { passes: all([does_not_fail.clone(), applies]), does_not_fail, stops: Test::Is(false) })
    }

    /// Anchors come first, by their keys. Of the rest, those with an anchor in them come first, from the last key.
    fn of_a_map(&self, entries: &[Entry]) -> Translated<Verdict> {
        // Kyverno drops what is not text from a pattern's labels and annotations.
        let kept = entries
            .iter()
            .rev()
            .unique_by(|entry| entry.name())
            .filter(|it| !self.is_in_labels() || it.value.json().is_string());
        let (anchors, rest): (Vec<_>, Vec<_>) = kept
            .sorted_by_key(|entry| entry.name())
            .partition(|it| !matches!(anchor_of(it.name()).0, Anchor::None | Anchor::Global));
        let (early, late): (Vec<_>, Vec<_>) =
            rest.into_iter().partition(|it| anchor_of(it.name()).0 == Anchor::Global || has_anchors(&it.value));
        let anchors = Verdict::of_anchors(anchors.into_iter().map(|entry| self.of_an_entry(entry)).try_collect()?);
        let rest: Vec<Verdict> =
            early.into_iter().rev().chain(late).map(|entry| self.of_an_entry(entry)).try_collect()?;
        Ok([anchors].into_iter().chain(rest).rev().reduce(|next, one| one.then(next)).unwrap_or(Test::Is(true).into()))
    }

    fn of_an_entry(&self, Entry { key, value: pattern, .. }: &Entry) -> Translated<Verdict> {
        let (anchor, name) = anchor_of(key.text().unwrap_or_default());
        let (inner, is_there) = match anchor {
            _ if self.is_in_labels() && has_wildcard(name) => self.of_wild_keys(name, pattern),
            Anchor::Negation => (Test::Is(true).into(), self.child(name).1),
            Anchor::None if pattern.json() == "*" => (Test::Is(true).into(), self.child(name).1),
            Anchor::Existence => (self.child(name).0.has_an_item_for_each(pattern)?.into(), self.child(name).1),
            _ => (self.child(name).0.verdict(pattern)?, self.child(name).1),
        };
        let is_a_scalar = pattern.text().is_some() && pattern.json() != "*";
        Ok(match anchor {
            Anchor::None => inner.or_when_absent(
                &is_there,
                is_a_scalar && scalar::test(&pattern.json(), Scalar::Absent) == Test::Is(true),
            ),
            Anchor::Equality | Anchor::Existence => inner.or_when_absent(&is_there, true),
            Anchor::Negation => (!is_there).into(),
            Anchor::Condition => Verdict::skipping_unless(all([is_there, inner.passes])),
            Anchor::Global => Verdict::skipping_unless(any([!is_there, inner.passes])),
        })
    }

    /// Kyverno looks at one of the keys that fit, by chance. Here each has to match.
    fn of_wild_keys(&self, keys: &str, pattern: &Node) -> (Verdict, Test) {
        let key = self.loop_name("key");
        let (fits, value) = (fits_any(&key, &[keys]), format!("{}[{key}]", self.text));
        let matches = any([!fits.clone(), scalar::test(&pattern.json(), Scalar::At(&value, FieldType::String))]);
        (matches.for_all(&self.text, &key).into(), fits.for_some(&self.text, &key))
    }

    fn has_an_item_for_each(&self, patterns: &Node) -> Translated<Test> {
        let (item, mut tests) =
            (self.item(), vec![Test::Is(matches!(patterns.shape, Shape::List(_))), self.is_a(FieldType::List)]);
        for pattern in patterns.items() {
            let is_a_map = Test::Is(matches!(pattern.shape, Shape::Map(_)));
            tests.push(all([is_a_map, item.verdict(pattern)?.passes.for_some(&self.text, &item.text)]));
        }
        Ok(all(tests))
    }

    /// For each condition or existence anchor below: its key, whether Kyverno comes to it, and whether that key is there.
    fn anchors<'p>(&self, pattern: &'p Node) -> Vec<(&'p str, [Test; 2])> {
        let (item, mut all_anchors) = (self.item(), Vec::new());
        for (key, tests) in pattern.items().first().map(|first| item.anchors(first)).unwrap_or_default() {
            all_anchors.push((
                key,
                tests.map(|test| all([self.is_a(FieldType::List), test.for_some(&self.text, &item.text)])),
            ));
        }
        for entry in pattern.entries() {
            let (anchor, name) = anchor_of(entry.name());
            let (child, is_there) = self.child(name);
            let is_a_map = self.is_a(FieldType::Object);
            if matches!(anchor, Anchor::Condition | Anchor::Existence) {
                all_anchors.push((entry.name(), [is_a_map.clone(), all([is_a_map.clone(), is_there.clone()])]));
            }
            let below = child.anchors(&entry.value).into_iter();
            all_anchors.extend(
                below.map(|(key, tests)| (key, tests.map(|test| all([is_a_map.clone(), is_there.clone(), test])))),
            );
        }
        all_anchors
    }

    /// Whether the key of such an anchor is nowhere. A mismatch is then an error to Kyverno, and no existing violation.
    pub(super) fn lacks_an_anchor(&self, pattern: &Node) -> Test {
        let by_key = self.anchors(pattern).into_iter().into_group_map().into_iter().sorted_by_key(|(key, _)| *key);
        let is_nowhere = |(_, places): (&str, Vec<[Test; 2]>)| {
            let [is_visited, is_there] = [0, 1].map(|at| any(places.iter().map(|tests| tests[at].clone())));
            if is_visited == is_there { Test::Is(false) } else { all([is_visited, !is_there]) }
        };
        any(by_key.map(is_nowhere))
    }

    /// Whether no refusal comes of some alternatives: one of them passes, or none fails.
    pub(super) fn satisfies(&self, patterns: &[Node]) -> Translated<Test> {
        if let Some(scalar) =
            patterns.iter().flat_map(Node::scalars).find(|it| VARIABLE.is_match(it.text().unwrap_or_default()))
        {
            return Err(Obstacle::Variables.at(&scalar.at, "its pattern has a variable"));
        }
        let verdicts: Vec<Verdict> = patterns.iter().map(|pattern| self.verdict(pattern)).try_collect()?;
        let none_fails = all(verdicts.iter().map(|verdict| verdict.does_not_fail.clone()));
        let passing = verdicts.iter().map(|verdict| verdict.passes.clone());
        Ok(match verdicts.len() {
            0 | 1 => none_fails,
            _ => any(passing.chain(verdicts.iter().all(Verdict::can_skip).then_some(none_fails))),
        })
    }
}
