//! One change to one place in an object.

use std::fmt;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::names::{align_crd_name, is_well_formed};
use crate::samples::pod_spec_pointer;
use crate::schema::{Holds, Schema};

const LONGEST_SHOWN: usize = 48;
/// These only lead to other fields, so words leave them out.
const STRUCTURE: [&str; 3] = ["spec", "jobTemplate", "metadata"];

/// A new value at a JSON Pointer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Edit {
    /// The place. An index past the end of a list adds an item.
    pub pointer: String,
    /// `None` takes the field away.
    pub value: Option<Value>,
}

/// The pointer of one field, key or item of a value.
pub fn child(pointer: &str, key: &str) -> String {
    format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"))
}

/// The keys of a pointer.
pub fn tokens(pointer: &str) -> Vec<String> {
    pointer.split('/').skip(1).map(|token| token.replace("~1", "/").replace("~0", "~")).collect()
}

fn remove(object: &mut Value, pointer: &str) -> Option<Value> {
    let key = tokens(pointer).pop()?;
    match object.pointer_mut(pointer.rsplit_once('/')?.0)? {
        Value::Object(fields) => fields.shift_remove(&key),
        Value::Array(items) => key.parse().ok().filter(|at| *at < items.len()).map(|at| items.remove(at)),
        _ => None,
    }
}

fn item_of(list: &mut Value, index: usize) -> &mut Value {
    let mut items = if let Value::Array(items) = list.take() { items } else { Vec::new() };
    let at = index.min(items.len());
    items.resize(items.len().max(at + 1), Value::Null);
    *list = items.into();
    &mut list[at]
}

fn field_of<'a>(parent: &'a mut Value, key: &str) -> &'a mut Value {
    if !parent.is_object() {
        *parent = json!({});
    }
    &mut parent[key]
}

impl Schema {
    /// Makes an edit, with any parents that it needs. `None` when the kind has no such field or value.
    pub fn apply(&self, edit: &Edit, object: &mut Value) -> Option<()> {
        let is_above = |pod: &str| format!("{pod}/").starts_with(&format!("{}/", edit.pointer));
        let is_essential =
            matches!(edit.pointer.as_str(), "" | "/metadata") || pod_spec_pointer(object).is_some_and(is_above);
        (!is_essential).then_some(())?;
        let Some(value) = &edit.value else { return remove(object, &edit.pointer).map(drop) };
        let keys = tokens(&edit.pointer);
        let value = self.fitted(self.at(&keys)?, value)?;
        is_well_formed(&keys, &value).then_some(())?;
        let (mut place, mut schema) = (&mut *object, &self.root);
        for key in &keys {
            place = match key.parse() {
                Ok(index) if matches!(self.holds(schema), Holds::List | Holds::Anything) => item_of(place, index),
                _ => field_of(place, key),
            };
            schema = self.below(schema, key)?;
        }
        *place = value;
        align_crd_name(object, &edit.pointer);
        Some(())
    }

    /// Whether there is a field at a path, and its type or its list of choices rules a value out.
    pub fn rules_out(&self, keys: &[String], value: &Value) -> bool {
        !value.is_null() && self.at(keys).is_some_and(|schema| self.fitted(schema, value).is_none())
    }

    fn fitted(&self, schema: &Value, value: &Value) -> Option<Value> {
        let choices = schema.get("enum").or(self.resolve(schema).0.get("enum")).and_then(Value::as_array);
        match (self.holds(schema), value) {
            _ if choices.is_some_and(|choices| !choices.contains(value)) => None,
            (_, Value::Number(number)) if schema["minimum"].as_f64() > number.as_f64() => None,
            (Holds::Quantity, Value::Number(number)) => Some(number.to_string().into()),
            (Holds::Anything, _)
            | (Holds::Flag, Value::Bool(_))
            | (Holds::Number | Holds::NumberOrText, Value::Number(_))
            | (Holds::Text | Holds::Quantity | Holds::NumberOrText, Value::String(_))
            | (Holds::List, Value::Array(_))
            | (Holds::Fields | Holds::Map, Value::Object(_)) => Some(value.clone()),
            _ => None,
        }
    }
}

/// Such as `with containers[0].image web:1`.
impl fmt::Display for Edit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keys = tokens(&self.pointer);
        let is_shown = |(at, key): &(usize, &String)| at + 1 == keys.len() || !STRUCTURE.contains(&key.as_str());
        let step = |(_, key): (usize, &String)| key.parse::<usize>().map_or(format!(".{key}"), |at| format!("[{at}]"));
        let place = keys.iter().enumerate().filter(is_shown).map(step).join("");
        let place = place.trim_start_matches('.');
        match &self.value {
            None => write!(f, "without {place}"),
            Some(Value::Object(fields)) if !fields.is_empty() => write!(f, "with {place}"),
            Some(Value::Array(items)) if items.len() == 1 && items[0].is_object() => write!(f, "with {place}[0]"),
            Some(Value::Array(items)) if items.len() > 2 || items.iter().any(Value::is_object) => {
                write!(f, "with {} {place}", items.len())
            }
            Some(Value::String(text)) if text.chars().count() > LONGEST_SHOWN => {
                write!(f, "with {place} {text:.20}… ({} characters)", text.chars().count())
            }
            Some(Value::String(text)) if !text.is_empty() => write!(f, "with {place} {text}"),
            Some(value) => write!(f, "with {place} {value}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_map_and_a_single_item_have_words_of_their_own() {
        for (value, words) in [
            (json!({}), "with a {}"),
            (json!({"b": 1}), "with a"),
            (json!([{}]), "with a[0]"),
            (json!([{}, {}]), "with 2 a"),
        ] {
            assert_eq!(Edit { pointer: "/a".into(), value: Some(value) }.to_string(), words);
        }
    }

    #[test]
    fn an_edit_makes_its_parents_and_keeps_to_the_schema() {
        let ports = json!({"type": "array", "items": {"type": "object", "properties": {"port": {"type": "integer"}}}});
        let texts = json!({"type": "object", "additionalProperties": {"type": "string"}});
        let schema = Schema::new(json!({"type": "object", "properties": {"ports": ports, "data": texts}}));
        for (pointer, value, result) in [
            ("/ports/3/port", json!(1), Some(json!({"ports": [{"port": 1}]}))),
            ("/data/0", json!("a"), Some(json!({"data": {"0": "a"}}))),
            ("/data/a~1b", json!("a"), Some(json!({"data": {"a/b": "a"}}))),
            ("/ports/0/port", json!("a"), None),
            ("/ports/0/other", json!(1), None),
        ] {
            let mut object = json!({});
            let applied = schema.apply(&Edit { pointer: pointer.into(), value: Some(value) }, &mut object);
            assert_eq!(applied.map(|()| object), result, "{pointer}");
        }
    }
}
