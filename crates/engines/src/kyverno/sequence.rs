//! The mutations of one MutatingPolicy, in turn.
//!
//! Between two of them the server drops empty maps and lists, and works out each variable again. Kyverno does neither.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use fencecheck_case::Obstacle;
use fencecheck_manifest::Node;
use fencecheck_policy::{Expression, FieldOf};
use itertools::Itertools;
use regex::Regex;

use crate::cel::enclosed;
use crate::native::MUTATIONS;
use crate::written::{Fields, Obstacled, Translated, derived, set};

const LONGEST_CONDITION: usize = 50_000;
/// No mutation changes these, or they only lead to what it changes.
const STEADY_FIELDS: [&str; 8] =
    ["kind", "apiVersion", "metadata", "name", "namespace", "spec", "template", "jobTemplate"];

static FORMS: LazyLock<[Regex; 5]> = LazyLock::new(|| {
    [
        r"\bvariables\.(\w+)",
        r"\.\??\s*(\w+)",
        r"\bvalue\s*:\s*(dyn\()?(\{\s*\}|\[\s*\])?",
        r#"/(\w+)["']\s*,"#,
        r#"\bop\s*:\s*["'](?:test|remove|move|copy)"#,
    ]
    .map(|pattern| Regex::new(pattern).expect("the pattern is fixed"))
});

fn captured<'a>(form: &Regex, text: &'a str) -> BTreeSet<&'a str> {
    form.captures_iter(text).filter_map(|found| Some(found.get(1)?.as_str())).collect()
}

fn text_of(mutation: &Node) -> &str {
    MUTATIONS.iter().find_map(|(key, _)| mutation.get(key)?.get("expression")?.text()).unwrap_or_default()
}

fn reads_the_object(text: &str) -> bool {
    Expression::read(text).is_ok_and(|expression| expression.uses("object"))
}

/// A policy's variables.
pub(super) struct Variables<'a>(pub &'a [Node]);

impl<'a> Variables<'a> {
    /// The expressions of those that a text uses, at any depth. A variable can only use earlier ones.
    fn behind(&self, text: &'a str) -> BTreeSet<&'a str> {
        let (mut names, mut texts) = (captured(&FORMS[0], text), BTreeSet::new());
        for variable in self.0.iter().rev() {
            if let (Ok(name), Ok(own)) = (variable.word("name"), variable.word("expression"))
                && names.contains(name)
            {
                names.extend(captured(&FORMS[0], own));
                texts.insert(own);
            }
        }
        texts
    }

    /// A match condition is worked out once, before any mutation, and can have no variable there.
    pub(super) fn inlined_in(&self, text: &str) -> Option<String> {
        let mut text = text.to_owned();
        for variable in self.0.iter().rev() {
            let (name, own) = (variable.word("name").ok()?, variable.word("expression").ok()?.trim());
            let replacement =
                |field: FieldOf<'_>| ((field.name, field.field) == ("variables", name)).then(|| format!("({own})"));
            text = Some(Expression::read(&text).ok()?.replacing(replacement))
                .filter(|it| it.len() <= LONGEST_CONDITION)?;
        }
        Some(text)
    }

    /// Whether a JSON patch comes to the same when it is made from the object as it was before an earlier one.
    fn can_join(&self, earlier: &'a str, later: &'a str) -> bool {
        let fresh = self.behind(later).difference(&self.behind(earlier)).copied().chain([later]).collect_vec();
        let fields = fresh.iter().flat_map(|text| captured(&FORMS[1], text)).collect();
        let only_makes_room = FORMS[2].captures_iter(earlier).all(|found| found.get(2).is_some());
        let is_unread = !fresh.iter().any(|text| reads_the_object(text))
            || only_makes_room && captured(&FORMS[3], earlier).is_disjoint(&fields);
        is_unread && ![earlier, later].iter().any(|text| FORMS[4].is_match(text))
    }

    /// Why a mutation would not do after an earlier one what it does in Kyverno.
    fn hindrance(&self, earlier: &'a str, later: &'a Node) -> Option<&'static str> {
        let shared = self.behind(text_of(later)).intersection(&self.behind(earlier)).copied().collect_vec();
        let is_written = |field: &&str| {
            !STEADY_FIELDS.contains(field)
                && [format!("/{field}"), format!("{field}:")].iter().any(|it| earlier.contains(it))
        };
        if shared.iter().any(|text| reads_the_object(text) && captured(&FORMS[1], text).iter().any(is_written)) {
            return Some("two of its mutations share a variable that the first could change");
        }
        let leaves_room = FORMS[2].captures_iter(earlier).any(|found| found.get(2).is_some());
        (leaves_room && later.has("jsonPatch"))
            .then_some("one of its mutations adds an empty value for the next, which the server would drop")
    }

    /// The mutations, with each run of JSON patches as one where that changes nothing.
    pub(super) fn in_turn(&self, mutations: &'a [Node]) -> Translated<Vec<Node>> {
        let mut runs: Vec<Vec<&Node>> = Vec::new();
        for mutation in mutations {
            let joins = |earlier: &&Node| {
                [*earlier, mutation].iter().all(|it| it.has("jsonPatch"))
                    && self.can_join(text_of(earlier), text_of(mutation))
            };
            let is_joined = runs.last().is_some_and(|run| run.iter().all(joins));
            let apart = runs[..runs.len() - usize::from(is_joined)].iter().flatten();
            if let Some(cause) = apart.into_iter().find_map(|earlier| self.hindrance(text_of(earlier), mutation)) {
                return Err(Obstacle::Other.at(&mutation.at, cause));
            }
            match runs.last_mut().filter(|_| is_joined) {
                Some(run) => run.push(mutation),
                None => runs.push(vec![mutation]),
            }
        }
        Ok(runs.iter().map(|run| joined(run)).collect())
    }
}

fn joined(run: &[&Node]) -> Node {
    let mut first = run[0].clone();
    if run.len() > 1 {
        let expression = run.iter().map(|mutation| enclosed(text_of(mutation))).join(" +\n");
        let patch = derived(serde_json::json!({"expression": expression}), &first.at);
        set(&mut first, "jsonPatch", patch);
    }
    first
}
