//! The names and literals in a policy and its params.

use std::collections::BTreeSet;

use fencecheck_api::Object;
use fencecheck_case::cel::tokens;
use itertools::Itertools;
use serde_json::Value;

/// How far a param's value counts as being from every name. Literals that stand close to a name come before it.
const PARAM_DISTANCE: usize = 12;
const FAR: usize = 1000;

/// What policies mention.
#[derive(Default)]
pub struct Words {
    /// The tokens of every condition, one after another, with each string unquoted.
    stream: Vec<String>,
    /// Each literal with its place in the stream. A param's value has none.
    literals: Vec<(Value, Option<usize>)>,
    names: BTreeSet<String>,
    /// The labels that object selectors name, each with a value that they name.
    pub(crate) selected: Vec<(String, String)>,
}

/// The expressions that decide a verdict, each with its pointer.
pub(crate) fn conditions(policy: &Value) -> impl Iterator<Item = (String, &str)> {
    ["variables", "matchConditions", "validations"].into_iter().flat_map(move |list| {
        let items = policy["spec"][list].list("").iter().enumerate();
        items.map(move |(at, item)| (format!("/spec/{list}/{at}/expression"), item.text("/expression")))
    })
}

pub(crate) fn unquoted(token: &str) -> Option<String> {
    let (prefix, quoted) = token.split_at(token.find(['\'', '"'])?);
    let quotes = if quoted.len() >= 6 && (quoted.starts_with("'''") || quoted.starts_with("\"\"\"")) { 3 } else { 1 };
    let text = quoted.get(quotes..quoted.len().checked_sub(quotes)?)?;
    Some(if prefix.contains(['r', 'R']) { text.into() } else { text.replace("\\\\", "\\") })
}

/// Each key of a label selector, with a value that it names.
pub(crate) fn selector_labels(selector: &Value) -> Vec<(String, String)> {
    let exact = selector["matchLabels"].as_object().into_iter().flatten().map(|(key, it)| (key.as_str(), it.text("")));
    let expressed = selector.list("/matchExpressions").iter();
    let expressed = expressed.map(|it| (it.text("/key"), it["values"][0].as_str().unwrap_or("true")));
    exact.chain(expressed).map(|(key, value)| (key.into(), value.into())).collect()
}

/// The `matchConstraints` of a policy, or the `matchResources` of a binding.
pub(crate) fn matching(part: &Value) -> &Value {
    part["spec"].get("matchConstraints").unwrap_or(&part["spec"]["matchResources"])
}

impl Words {
    /// `parts` are policies and bindings.
    pub fn of<'a>(parts: impl IntoIterator<Item = &'a Value>, params: &[Value]) -> Self {
        let mut words = Self::default();
        for part in parts {
            words.selected.extend(selector_labels(&matching(part)["objectSelector"]));
            for token in conditions(part).flat_map(|(_, expression)| tokens(expression)).filter(|it| it.text != "?") {
                let text = unquoted(token.text);
                let literal = text.clone().map(Value::from).or(token.text.parse::<i64>().ok().map(Value::from));
                words.literals.extend(literal.map(|value| (value, Some(words.stream.len()))));
                words.stream.push(text.unwrap_or_else(|| token.text.into()));
            }
        }
        words.names = words.stream.iter().cloned().collect();
        let contents = params.iter().flat_map(|param| param.as_object().into_iter().flatten());
        contents
            .filter(|(key, _)| !["apiVersion", "kind", "metadata"].contains(&key.as_str()))
            .for_each(|(_, it)| words.add_param(it));
        words
    }

    fn add_param(&mut self, value: &Value) {
        match value {
            Value::Object(fields) => {
                // A map of required labels has them as its keys.
                let unread = fields.keys().filter(|key| !self.names.contains(*key));
                self.literals.extend(unread.map(|key| (key.as_str().into(), None)).collect_vec());
                fields.values().for_each(|it| self.add_param(it));
            }
            Value::Array(items) => items.iter().take(8).for_each(|it| self.add_param(it)),
            Value::String(text) => {
                for part in text.split([',', '\n', ' ']).filter(|part| !part.is_empty()).take(8) {
                    self.literals.push((part.into(), None));
                    self.literals.extend(part.parse::<i64>().ok().map(|number| (number.into(), None)));
                }
            }
            Value::Number(_) => self.literals.push((value.clone(), None)),
            _ => {}
        }
    }

    /// Whether an object selector names a label.
    pub fn has_selector(&self) -> bool {
        !self.selected.is_empty()
    }

    /// Adds a text that the policy may compare with, although it is written elsewhere.
    pub(crate) fn add_text(&mut self, text: &str) {
        self.literals.push((text.into(), None));
    }

    /// Whether a condition has this name or string.
    pub fn mentions(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    /// The literals, each with its distance from the nearest mention of a name, nearest first.
    pub(crate) fn near(&self, name: &str) -> Vec<(usize, &Value)> {
        let mentions = self.stream.iter().positions(|word| word == name).collect_vec();
        let distance = |at: usize| {
            // A literal mostly follows what it is compared with.
            let each = mentions.iter().filter(|it| **it != at).map(|it| if at > *it { at - it } else { 2 * (it - at) });
            each.min().unwrap_or(FAR)
        };
        let is_a_kind = |value: &Value| crate::samples::is_a_workload_name(value.text(""));
        let all = self.literals.iter().filter(|(value, _)| !is_a_kind(value));
        all.map(|(value, at)| (at.map_or(PARAM_DISTANCE, distance), value))
            .sorted_by_key(|it| it.0)
            .unique_by(|it| it.1)
            .collect()
    }

    /// Every string, those nearest to a name first.
    pub fn texts_near(&self, name: &str) -> Vec<&str> {
        self.near(name).into_iter().filter_map(|(_, value)| value.as_str()).filter(|it| !it.is_empty()).collect()
    }

    /// The keys that may be looked up in a map of this name.
    pub fn keys_of(&self, map: &str) -> Vec<String> {
        let windows = self.stream.iter().tuple_windows();
        let selected = windows.filter(|(name, dot, _, next)| {
            name.to_lowercase().ends_with(&map.to_lowercase()) && *dot == "." && *next != "("
        });
        let by_selector = self.selected.iter().filter(|_| map == "labels").map(|(key, _)| key.as_str());
        let is_key = |key: &&str| {
            key.starts_with(|c: char| c.is_ascii_alphanumeric())
                && key.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
        };
        let named = if self.mentions(map) { self.texts_near(map) } else { Vec::new() };
        let keys = selected.map(|(_, _, key, _)| key.as_str()).chain(by_selector).chain(named).filter(is_key);
        keys.map(|key| if key.ends_with(['/', '.', '-']) { format!("{key}main") } else { key.into() })
            .unique()
            .collect()
    }
}
