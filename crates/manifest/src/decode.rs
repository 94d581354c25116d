//! Decodes nodes into typed values, reporting every unknown key with its line.
//!
//! Three things differ from other serde formats. A text field takes a scalar as written. One value stands for a list
//! of one. An enum whose variants are named `Scalar`, `List` or `Map` is chosen by the shape of the node.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, Deserializer, IntoDeserializer, Visitor};
use serde::{Deserialize, forward_to_deserialize_any};

use crate::{Entry, Node, Problem, Problems, Shape, did_you_mean};

const RAW_NODE: &str = "$node";
const SHAPES: [&str; 3] = ["Scalar", "List", "Map"];

thread_local! {
    /// serde has no way to hand a visitor a value of our own type.
    static HANDED_OVER: Cell<Option<Node>> = const { Cell::new(None) };
}

/// Decodes `node`, recording what is wrong with it. Unknown keys are recorded and passed over.
pub fn decode<T: DeserializeOwned>(node: &Node, problems: &mut Problems) -> Option<T> {
    let sink: RefCell<&mut Problems> = RefCell::new(problems);
    let decoded: Result<T, Problem> = T::deserialize(Decoder { node, sink: &sink });
    problems.keep(decoded.map_err(|problem| problem.or_at(&node.at)))
}

/// The entries of a mapping that have one of `keys`. Any other is recorded as unknown.
pub fn known_entries<'a>(node: &'a Node, keys: &[&str], problems: &mut Problems) -> Vec<&'a Entry> {
    let known = Decoder { node, sink: &RefCell::new(problems) }.known_entries(keys);
    problems.keep(known).unwrap_or_default()
}

impl de::Error for Problem {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(message.to_string())
    }

    fn missing_field(field: &'static str) -> Self {
        Self::new(format!("`{field}` is missing here"))
    }

    fn unknown_variant(word: &str, known: &'static [&'static str]) -> Self {
        Self::new(format!("unknown value `{word}`{}", did_you_mean(word, known.iter().copied())))
    }
}

#[derive(Clone, Copy)]
struct Decoder<'a, 's, 'p> {
    node: &'a Node,
    sink: &'s RefCell<&'p mut Problems>,
}

impl<'a> Decoder<'a, '_, '_> {
    fn on(self, node: &'a Node) -> Self {
        Self { node, ..self }
    }

    fn located<T>(self, result: Result<T, Problem>) -> Result<T, Problem> {
        result.map_err(|problem| problem.or_at(&self.node.at))
    }

    fn expected(self, what: &str) -> Problem {
        let found: &str = match &self.node.shape {
            _ if self.node.is_null() => "nothing",
            Shape::Scalar { .. } => "a single value",
            Shape::List(_) => "a list",
            Shape::Map(_) => "a mapping",
        };
        self.node.at.problem(format!("expected {what}, found {found}"))
    }

    /// The entries that count. A key written out beats a merged one, and writing one twice is a problem.
    fn entries(self) -> Result<Vec<&'a Entry>, Problem> {
        if !self.node.is_null() && !matches!(self.node.shape, Shape::Map(_)) {
            return Err(self.expected("a mapping of keys to values"));
        }
        let mut counted: indexmap::IndexMap<&str, &Entry> = indexmap::IndexMap::new();
        for entry in self.node.entries() {
            match counted.get(entry.name()) {
                Some(earlier) if !earlier.merged && entry.merged => {}
                Some(earlier) if !earlier.merged => {
                    let message: String =
                        format!("`{}` is already set on line {}", entry.name(), earlier.key.at.line());
                    self.sink.borrow_mut().add(entry.key.at.problem(message));
                }
                _ => drop(counted.insert(entry.name(), entry)),
            }
        }
        Ok(counted.into_values().collect())
    }

    fn known_entries(self, keys: &[&str]) -> Result<Vec<&'a Entry>, Problem> {
        let (known, unknown): (Vec<_>, Vec<_>) =
            self.entries()?.into_iter().partition(|entry| keys.contains(&entry.name()));
        // An `x-` key holds anchors for use elsewhere.
        for entry in unknown.into_iter().filter(|entry| !entry.name().starts_with("x-")) {
            let hint = if entry.value.is_null() && self.node.entries().len() > 1 && entry.name().contains(' ') {
                "; text with a comma needs quotes inside { }".into()
            } else {
                did_you_mean(entry.name(), keys.iter().copied())
            };
            self.sink.borrow_mut().add(entry.key.at.problem(format!("unknown key `{}`{hint}", entry.name())));
        }
        Ok(known)
    }

    fn visit_entries<'de, V: Visitor<'de>>(self, entries: Vec<&'a Entry>, visitor: V) -> Result<V::Value, Problem> {
        let pairs = entries.into_iter().map(|entry| (self.on(&entry.key), self.on(&entry.value)));
        self.located(visitor.visit_map(MapDeserializer::new(pairs)))
    }
}

impl<'de> IntoDeserializer<'de, Problem> for Decoder<'_, '_, '_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for Decoder<'_, '_, '_> {
    type Error = Problem;

    forward_to_deserialize_any! { i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char bytes byte_buf unit unit_struct tuple tuple_struct ignored_any }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        self.node.json().deserialize_any(visitor).map_err(|error| self.node.at.problem(error.to_string()))
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        let value: Option<bool> = self.node.json().as_bool().or_else(|| self.node.text()?.parse().ok());
        visitor.visit_bool(value.ok_or_else(|| self.expected("true or false"))?)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        let text: Option<&str> = self.node.text().filter(|text| !(self.node.is_null() && matches!(*text, "" | "~")));
        self.located(visitor.visit_str(text.ok_or_else(|| self.expected("text"))?))
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        self.deserialize_str(visitor)
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        if self.node.is_null() { visitor.visit_none() } else { self.located(visitor.visit_some(self)) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &str, visitor: V) -> Result<V::Value, Problem> {
        if name == RAW_NODE {
            HANDED_OVER.set(Some(self.node.clone()));
            return visitor.visit_unit();
        }
        self.located(visitor.visit_newtype_struct(self))
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        let items: &[Node] = match &self.node.shape {
            Shape::List(items) => items,
            _ if self.node.is_null() => &[],
            _ => std::slice::from_ref(self.node),
        };
        self.located(visitor.visit_seq(SeqDeserializer::new(items.iter().map(|item| self.on(item)))))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Problem> {
        self.visit_entries(self.entries()?, visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        self.visit_entries(self.known_entries(fields)?, visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Problem> {
        if !variants.iter().all(|variant| SHAPES.contains(variant)) {
            let word: &str = self
                .node
                .text()
                .filter(|_| !self.node.is_null())
                .ok_or_else(|| self.expected(&variants.join(" or ")))?;
            return self.located(visitor.visit_enum(word.into_deserializer()));
        }
        let shape: &str = match self.node.shape {
            Shape::Scalar { .. } => SHAPES[0],
            Shape::List(_) => SHAPES[1],
            Shape::Map(_) => SHAPES[2],
        };
        let variant: &str = if variants.contains(&shape) { shape } else { variants[variants.len() - 1] };
        self.located(
            visitor.visit_enum(MapAccessDeserializer::new(MapDeserializer::new([(variant, self)].into_iter()))),
        )
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct(RAW_NODE, de::IgnoredAny)?;
        HANDED_OVER.take().ok_or_else(|| de::Error::custom("a node can only be decoded from a node"))
    }
}

impl JsonSchema for Node {
    fn schema_name() -> Cow<'static, str> {
        "Any".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        true.into()
    }
}
