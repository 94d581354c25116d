//! Reads the fields of an engine's object, and makes nodes that stand where their origin is written.

use fencecheck_case::Obstacle;
use fencecheck_manifest::{Entry, Node, Position, Problem, Shape, did_you_mean};
use serde_json::Value;

/// Why a part has no translation.
#[derive(Clone, Debug)]
pub(crate) enum Stop {
    /// The engine would not take it either.
    Bad(Problem),
    Untranslatable(Hindrance),
}

#[derive(Clone, Debug)]
pub(crate) struct Hindrance {
    pub at: Position,
    pub obstacle: Obstacle,
    /// Completes "… was not translated, as".
    pub cause: String,
}

pub(crate) type Translated<T> = Result<T, Stop>;

impl From<Problem> for Stop {
    fn from(problem: Problem) -> Self {
        Self::Bad(problem)
    }
}

impl Obstacled for Obstacle {
    fn at(self, at: &Position, cause: impl Into<String>) -> Stop {
        Stop::Untranslatable(Hindrance { at: at.clone(), obstacle: self, cause: cause.into() })
    }
}

pub(crate) trait Obstacled {
    fn at(self, at: &Position, cause: impl Into<String>) -> Stop;
}

/// Sets apart what only cannot be translated from what is wrong.
pub(crate) fn attempt<T>(result: Translated<T>) -> Result<Result<T, Hindrance>, Problem> {
    match result {
        Ok(done) => Ok(Ok(done)),
        Err(Stop::Untranslatable(hindrance)) => Ok(Err(hindrance)),
        Err(Stop::Bad(problem)) => Err(problem),
    }
}

/// A field of the wrong shape must not read as an empty one, which would match everything or nothing.
pub(crate) trait Fields {
    /// The value of a key, unless it is null.
    fn field(&self, key: &str) -> Option<&Node>;
    fn mapping(&self, key: &str) -> Result<Option<&Node>, Problem>;
    fn required(&self, key: &str) -> Result<&Node, Problem>;
    fn sequence(&self, key: &str) -> Result<&[Node], Problem>;
    fn mappings(&self, key: &str) -> Result<&[Node], Problem>;
    /// Empty when it is missing.
    fn word(&self, key: &str) -> Result<&str, Problem>;
    fn one_of(&self, key: &str, known: &[&str]) -> Result<&str, Problem>;
    fn words(&self, key: &str) -> Result<Vec<&str>, Problem>;
    fn words_among(&self, key: &str, known: &[&str]) -> Result<Vec<&str>, Problem>;
    fn flag(&self, key: &str) -> Result<Option<bool>, Problem>;
    /// A key that is not known may come from a newer engine, and could change any verdict.
    fn has_only(&self, known: &str) -> Translated<()>;
    /// Whether a key has anything but null or an empty value.
    fn has(&self, key: &str) -> bool;
}

fn among<'a>(node: &'a Node, known: &[&str]) -> Result<&'a str, Problem> {
    let word = node.text().unwrap_or_default();
    let cause = || format!("`{word}` is none of {}", known.join(", "));
    if known.contains(&word) { Ok(word) } else { Err(node.at.problem(cause())) }
}

impl Fields for Node {
    fn field(&self, key: &str) -> Option<&Node> {
        self.get(key).filter(|value| !value.is_null())
    }

    fn mapping(&self, key: &str) -> Result<Option<&Node>, Problem> {
        match self.field(key) {
            Some(Node { shape: Shape::List(_) | Shape::Scalar { .. }, .. }) => {
                Err(self.at_key(key).problem(format!("`{key}` must be a mapping")))
            }
            found => Ok(found),
        }
    }

    fn required(&self, key: &str) -> Result<&Node, Problem> {
        self.mapping(key)?.ok_or_else(|| self.at_key(key).problem(format!("`{key}` is missing here, or empty")))
    }

    fn sequence(&self, key: &str) -> Result<&[Node], Problem> {
        match self.field(key).map(|value| &value.shape) {
            None => Ok(&[]),
            Some(Shape::List(items)) => Ok(items),
            Some(_) => Err(self.at_key(key).problem(format!("`{key}` must be a list; is a `-` missing?"))),
        }
    }

    fn mappings(&self, key: &str) -> Result<&[Node], Problem> {
        let items = self.sequence(key)?;
        match items.iter().find(|item| !matches!(item.shape, Shape::Map(_))) {
            Some(item) => Err(item.at.problem(format!("each item of `{key}` must be a mapping"))),
            None => Ok(items),
        }
    }

    fn word(&self, key: &str) -> Result<&str, Problem> {
        self.field(key)
            .map_or(Some(""), Node::text)
            .ok_or_else(|| self.at_key(key).problem(format!("`{key}` must be text")))
    }

    fn one_of(&self, key: &str, known: &[&str]) -> Result<&str, Problem> {
        self.field(key).map_or(Ok(""), |value| among(value, known))
    }

    fn words(&self, key: &str) -> Result<Vec<&str>, Problem> {
        let cause = format!("each item of `{key}` must be text");
        let items = self.sequence(key)?.iter();
        items
            .map(|item| if item.is_null() { Ok("") } else { item.text().ok_or_else(|| item.at.problem(&cause)) })
            .collect()
    }

    fn words_among(&self, key: &str, known: &[&str]) -> Result<Vec<&str>, Problem> {
        self.sequence(key)?.iter().map(|item| among(item, known)).collect()
    }

    fn flag(&self, key: &str) -> Result<Option<bool>, Problem> {
        let read =
            |value: &Node| value.json().as_bool().ok_or_else(|| value.at.problem(format!("`{key}` is true or false")));
        self.field(key).map(read).transpose()
    }

    fn has_only(&self, known: &str) -> Translated<()> {
        let is_known = |entry: &&Entry| known.split_whitespace().any(|key| key == entry.name());
        let Some(unknown) = self.entries().iter().find(|entry| !is_known(entry)) else { return Ok(()) };
        let hint = did_you_mean(unknown.name(), known.split_whitespace());
        Err(Obstacle::Other.at(&unknown.key.at, format!("`{}` is no known field there{hint}", unknown.name())))
    }

    fn has(&self, key: &str) -> bool {
        self.field(key).is_some_and(|value| match &value.shape {
            Shape::Scalar { text, .. } => !text.is_empty(),
            _ => !value.items().is_empty() || !value.entries().is_empty(),
        })
    }
}

/// A value that follows from what is written at a place. It covers no text, so nothing takes it for the author's.
pub(crate) fn derived(value: impl Into<Value>, origin: &Position) -> Node {
    Node::from_json(&value.into(), &origin.source.at(origin.range.start..origin.range.start))
}

pub(crate) fn list(items: Vec<Node>, origin: &Position) -> Node {
    Node { shape: Shape::List(items), ..derived(Value::Null, origin) }
}

pub(crate) fn set(map: &mut Node, key: &str, value: Node) {
    map.put(Entry { key: derived(key, &value.at), value, merged: false });
}

/// A scalar with another text. One that has not changed keeps its place to the character.
pub(crate) fn reworded(scalar: &Node, text: String) -> Node {
    if scalar.json() == text.as_str() { scalar.clone() } else { derived(text, &scalar.at) }
}
