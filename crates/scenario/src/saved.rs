//! Saved values, which later actions write as `${name}`.

use std::sync::LazyLock;

use fencecheck_manifest::{Node, Position, Problem};
use regex::Regex;
use serde_json::Value;

/// Keeps the check linear in a scenario that saves thousands of names.
const MOST_COMPARED: usize = 200;

static REFERENCE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$\{([^{}]+)\}").expect("the pattern is fixed"));

/// The values that have been saved so far.
#[derive(Clone, Debug, Default)]
pub struct Saved(Vec<(String, Node)>);

impl Saved {
    /// Saves a value, in place of any with its name. `at` is the action that saves it.
    pub fn insert(&mut self, name: &str, value: &Value, at: &Position) {
        let word = format!("${{{name}}}");
        self.0.retain(|(saved, _)| *saved != word);
        self.0.push((word, Node::from_json(value, at)));
    }

    /// The node with each value filled in, or `None` when it uses none.
    pub fn fill_in(&self, node: &Node) -> Option<Node> {
        self.fill_in_but(node, &[])
    }

    pub(crate) fn fill_in_but(&self, node: &Node, reserved: &[&str]) -> Option<Node> {
        if !node.mentions("${") {
            return None;
        }
        let is_used = |word: &str| node.mentions(word) && !names_in(word).any(|name| reserved.contains(&name));
        let used: Vec<_> = self.0.iter().filter(|(word, _)| is_used(word)).cloned().collect();
        let mut filled = (!used.is_empty()).then(|| node.clone())?;
        filled.substitute_typed(&used);
        Some(filled)
    }
}

/// The name in each `${name}`.
pub(crate) fn names_in(text: &str) -> impl Iterator<Item = &str> {
    REFERENCE.captures_iter(text).map(|found| found.extract::<1>().1[0])
}

/// Finds each `${name}` that would be sent as text, and was surely meant as a saved value.
///
/// `is_shell_variable` says which names a program may expand by itself.
pub(crate) fn misused_names(
    action: &Node,
    saved_before: &[&str],
    saved_anywhere: &[&str],
    is_shell_variable: impl Fn(&str) -> bool,
) -> Vec<Problem> {
    let mut problems = Vec::new();
    for scalar in action.scalars() {
        for name in names_in(scalar.text().unwrap_or_default()) {
            if saved_before.contains(&name) || is_shell_variable(name) {
                continue;
            }
            let cause = match saved_anywhere.iter().rev().take(MOST_COMPARED).min_by_key(|saved| distance(name, saved))
            {
                _ if saved_anywhere.contains(&name) => "is not saved until later".into(),
                Some(nearest) if distance(name, nearest) <= slips_allowed(nearest) => {
                    format!("is not a saved name; did you mean `${{{nearest}}}`?")
                }
                _ => continue,
            };
            problems.push(scalar.at.problem(format!("`${{{name}}}` {cause}")));
        }
    }
    problems
}

fn distance(written: &str, saved: &str) -> usize {
    strsim::damerau_levenshtein(&written.trim().to_lowercase(), &saved.to_lowercase())
}

fn slips_allowed(name: &str) -> usize {
    (name.chars().count() / 3).min(2)
}
