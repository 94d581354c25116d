//! The annotations of the copies, and the form of their values.

use std::collections::HashMap;

use itertools::Itertools;

use crate::cel::{Op, Tree, combined_key};

/// The start of each copy's name.
pub(super) const PREFIX: &str = "fencecheck-clauses";
/// The annotation that lists a copy's others. One that is listed and absent has had an error.
pub(super) const LISTED: &str = "listed";
/// A value is `PARAMS name PARAMS body`. A body is a mark, or `OPEN label INSIDE body CLOSE` for each item.
pub(super) const PARAMS: char = '\u{5}';
pub(super) const OPEN: char = '\u{2}';
pub(super) const INSIDE: char = '\u{3}';
pub(super) const CLOSE: char = '\u{4}';

/// What a condition came to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mark {
    /// True or false.
    Is(bool),
    /// It could not be evaluated.
    Error,
    /// Nothing shows it.
    Unknown,
}

/// What an annotation shows of a node.
#[derive(Clone, Copy, Hash)]
pub(super) enum Shows {
    Truth,
    Items,
    Value,
}

/// An item of a list or a key of a map. A map's keys come in another order each time, so a text is known by itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Item {
    pub label: String,
    /// How many before it have the same label.
    pub namesakes: usize,
}

/// `loops` are the quantifiers around the node.
pub(super) fn annotation_key(copy_key: u64, loops: &[&Tree], node: u64, shows: Shows) -> String {
    let list = |quantifier: &&Tree| match &quantifier.op {
        Op::Loop { names, level, .. } => (quantifier.parts[0].key, names.len(), *level),
        _ => (0, 0, 0),
    };
    format!("{:x}", combined_key((copy_key, loops.iter().map(list).collect_vec(), node, shows)))
}

/// What the tracing copies said about one request.
#[derive(Clone, Debug, Default)]
pub struct Heard(HashMap<String, String>);

impl Heard {
    /// Takes the copies' annotations out of a request's, if it has any.
    pub fn take_from(annotations: &mut Vec<(String, String)>) -> Option<Self> {
        let mut all = HashMap::new();
        for (key, value) in annotations.extract_if(.., |(key, _)| key.starts_with(PREFIX)) {
            match key.rsplit('/').next().unwrap_or_default() {
                LISTED => {
                    for listed in value.split(' ') {
                        all.entry(listed.to_owned()).or_default();
                    }
                }
                key => drop(all.insert(key.to_owned(), value)),
            }
        }
        (!all.is_empty()).then_some(Self(all))
    }

    pub(super) fn is_listed(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    /// The server joins the values for all params that a binding selects.
    pub(super) fn by_params(&self, key: &str) -> impl Iterator<Item = (&str, &str)> {
        let parts = self.0.get(key).map_or("", String::as_str).split(PARAMS).skip(1);
        parts.tuples().map(|(params, body)| (params, body.trim_end_matches(", ")))
    }

    /// What an annotation says about one item of each list around its node.
    pub(super) fn body(&self, key: &str, params: &str, path: &[Item]) -> Option<&str> {
        let (_, whole) = self.by_params(key).find(|(name, _)| *name == params)?;
        path.iter().try_fold(whole, |body, wanted| Some(items(body).into_iter().find(|(item, _)| item == wanted)?.1))
    }

    pub(super) fn mark(&self, key: &str, params: &str, path: &[Item]) -> Mark {
        let is_cut_short = self
            .by_params(key)
            .any(|(_, body)| body.starts_with(OPEN) && body.matches(OPEN).count() > body.matches(CLOSE).count());
        match self.body(key, params, path) {
            Some("T") => Mark::Is(true),
            Some("F") => Mark::Is(false),
            None if !self.is_listed(key) || is_cut_short => Mark::Unknown,
            _ => Mark::Error,
        }
    }
}

pub(super) fn items(body: &str) -> Vec<(Item, &str)> {
    let (mut all, mut depth, mut start): (Vec<(Item, &str)>, usize, usize) = Default::default();
    for (at, sign) in body.match_indices([OPEN, CLOSE]) {
        depth = if sign.starts_with(OPEN) { depth + 1 } else { depth.saturating_sub(1) };
        if sign.starts_with(OPEN) && depth == 1 {
            start = at + 1;
        } else if depth == 0
            && let Some((label, inner)) = body[start..at].split_once(INSIDE)
        {
            let namesakes = all.iter().filter(|(earlier, _)| earlier.label == label).count();
            all.push((Item { label: label.into(), namesakes }, inner));
        }
    }
    all
}
