//! A YAML value that remembers where, and how, it was written.

use serde_json::Value;

use crate::allowance::BYTES_PER_VALUE;
use crate::{Position, Problem};

/// One value of a document, with aliases and merge keys expanded.
#[derive(Clone, Debug)]
pub struct Node {
    /// Where it was written.
    pub at: Position,
    /// What it is.
    pub shape: Shape,
}

/// The three kinds of YAML value.
#[derive(Clone, Debug)]
pub enum Shape {
    /// A single value.
    Scalar {
        /// The characters as written, for places that take text: `no` and `1.30` stay as they are.
        text: String,
        /// What kubectl makes of them.
        value: Value,
        /// Whether it had no quotes.
        plain: bool,
    },
    /// A sequence.
    List(Vec<Node>),
    /// A mapping, in the order written. Of two equal keys the later counts.
    Map(Vec<Entry>),
}

/// One key of a mapping.
#[derive(Clone, Debug)]
pub struct Entry {
    /// The key, always a scalar.
    pub key: Node,
    /// Its value.
    pub value: Node,
    /// Whether it came from a `<<` merge.
    pub merged: bool,
}

impl Entry {
    /// The key as written.
    pub fn name(&self) -> &str {
        self.key.text().unwrap_or_default()
    }

    /// The problem with leaving out its value.
    pub fn no_value(&self) -> Problem {
        self.key.at.problem(format!("`{}` has no value; is the next line indented under it?", self.name()))
    }
}

impl Node {
    /// A value that was not written anywhere, standing at `at`.
    pub fn from_json(value: &Value, at: &Position) -> Self {
        let shape: Shape = match value {
            Value::Array(items) => Shape::List(items.iter().map(|item| Self::from_json(item, at)).collect()),
            Value::Object(fields) => Shape::Map(
                fields
                    .iter()
                    .map(|(key, value)| (Self::from_json(&key.as_str().into(), at), Self::from_json(value, at)))
                    .map(|(key, value)| Entry { key, value, merged: false })
                    .collect(),
            ),
            _ => Shape::Scalar { text: plain_text(value), value: value.clone(), plain: false },
        };
        Self { at: at.clone(), shape }
    }

    /// What kubectl would send for this value.
    pub fn json(&self) -> Value {
        match &self.shape {
            Shape::Scalar { value, .. } => value.clone(),
            Shape::List(items) => items.iter().map(Self::json).collect(),
            Shape::Map(entries) => {
                entries.iter().map(|entry| (plain_text(&entry.key.json()), entry.value.json())).collect()
            }
        }
    }

    /// A scalar's characters.
    pub fn text(&self) -> Option<&str> {
        match &self.shape {
            Shape::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }

    /// Whether nothing, `~` or `null` was written.
    pub fn is_null(&self) -> bool {
        matches!(self.shape, Shape::Scalar { value: Value::Null, .. })
    }

    /// A mapping's entries, and none for anything else.
    pub fn entries(&self) -> &[Entry] {
        match &self.shape {
            Shape::Map(entries) => entries,
            _ => &[],
        }
    }

    /// The entries whose value was left out. Writing `~` or `null` is a choice, and does not count.
    pub fn blank_entries(&self) -> impl Iterator<Item = &Entry> {
        let is_blank = |value: &Self| !value.at.source.text[value.at.range.clone()].starts_with(['~', 'n', 'N']);
        self.entries().iter().filter(move |entry| entry.value.is_null() && is_blank(&entry.value))
    }

    /// How many values it counts for.
    pub fn weight(&self) -> usize {
        1 + match &self.shape {
            Shape::Scalar { text, .. } => text.len() / BYTES_PER_VALUE,
            Shape::List(items) => items.iter().map(Self::weight).sum(),
            Shape::Map(entries) => entries.iter().map(|entry| entry.key.weight() + entry.value.weight()).sum(),
        }
    }

    /// Each key and each scalar in it.
    pub fn scalars(&self) -> Box<dyn Iterator<Item = &Self> + '_> {
        match &self.shape {
            Shape::Scalar { .. } => Box::new(std::iter::once(self)),
            Shape::List(items) => Box::new(items.iter().flat_map(Self::scalars)),
            Shape::Map(entries) => {
                Box::new(entries.iter().flat_map(|entry| [&entry.key, &entry.value]).flat_map(Self::scalars))
            }
        }
    }

    /// A list's items, and none for anything else.
    pub fn items(&self) -> &[Node] {
        match &self.shape {
            Shape::List(items) => items,
            _ => &[],
        }
    }

    /// The entry under `key`.
    pub fn entry(&self, key: &str) -> Option<&Entry> {
        self.entries().iter().rfind(|entry| entry.name() == key)
    }

    /// The value under `key`.
    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entry(key).map(|entry| &entry.value)
    }

    /// Where `key` was written, or else where this node was.
    pub fn at_key(&self, key: &str) -> &Position {
        self.entry(key).map_or(&self.at, |entry| &entry.key.at)
    }

    /// The value at a JSON Pointer.
    pub fn pointer(&self, pointer: &str) -> Option<&Node> {
        pointer.split('/').skip(1).try_fold(self, |node, token| match &node.shape {
            Shape::List(items) => items.get(token.parse::<usize>().ok()?),
            _ => node.get(&token.replace("~1", "/").replace("~0", "~")),
        })
    }

    /// Takes `key` out of a mapping.
    pub fn remove(&mut self, key: &str) {
        if let Shape::Map(entries) = &mut self.shape {
            entries.retain(|entry| entry.name() != key);
        }
    }

    /// Puts an entry into a mapping, in place of any with its key.
    pub fn put(&mut self, entry: Entry) {
        self.remove(entry.name());
        if let Shape::Map(entries) = &mut self.shape {
            entries.push(entry);
        }
    }

    /// Replaces each word wherever it stands in a key or value, in one pass.
    ///
    /// The document is already parsed, so a replacement can never change its structure or be replaced in turn. An
    /// unquoted value that is exactly one word takes the replacement's type.
    pub fn substitute(&mut self, words: &[(String, Node)]) {
        self.replace_words(words, false);
    }

    /// As [`Self::substitute`], for words that cannot be written without quotes: a quoted one takes the type too.
    pub fn substitute_typed(&mut self, words: &[(String, Node)]) {
        self.replace_words(words, true);
    }

    fn replace_words(&mut self, words: &[(String, Node)], even_quoted: bool) {
        if let Shape::Scalar { text, plain, .. } = &self.shape
            && (*plain || even_quoted)
            && let Some((_, replacement)) = words.iter().find(|(word, _)| word == text)
        {
            self.shape = replacement.shape.clone();
            return;
        }
        match &mut self.shape {
            Shape::Scalar { .. } => self.substitute_text(words),
            Shape::List(items) => items.iter_mut().for_each(|item| item.replace_words(words, even_quoted)),
            Shape::Map(entries) => entries.iter_mut().for_each(|entry| {
                entry.key.substitute_text(words);
                entry.value.replace_words(words, even_quoted);
            }),
        }
    }

    /// Whether `word` stands in any key or value.
    pub fn mentions(&self, word: &str) -> bool {
        match &self.shape {
            Shape::Scalar { text, .. } => text.contains(word),
            Shape::List(items) => items.iter().any(|item| item.mentions(word)),
            Shape::Map(entries) => entries.iter().any(|entry| entry.key.mentions(word) || entry.value.mentions(word)),
        }
    }

    fn substitute_text(&mut self, words: &[(String, Node)]) {
        let Some(mut rest) = self.text().filter(|text| words.iter().any(|(word, _)| text.contains(word))) else {
            return;
        };
        let mut replaced: String = String::new();
        while let Some(next) = rest.chars().next() {
            let starting = words.iter().filter(|(word, _)| !word.is_empty() && rest.starts_with(word));
            match starting.max_by_key(|(word, _)| word.len()) {
                Some((word, with)) => {
                    replaced.push_str(&with.text().map_or_else(|| with.json().to_string(), String::from));
                    rest = &rest[word.len()..];
                }
                None => {
                    replaced.push(next);
                    rest = &rest[next.len_utf8()..];
                }
            }
        }
        self.shape = Shape::Scalar { value: replaced.as_str().into(), text: replaced, plain: false };
    }
}

fn plain_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}
