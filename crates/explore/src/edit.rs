//! One change to one place in an object.

use std::fmt;

use itertools::Itertools;
use serde_json::{Value, json};

const LONGEST_SHOWN: usize = 48;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Step {
    Key(String),
    Item(usize),
}

/// A new value at a path, or none.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Edit {
    pub(crate) path: Vec<Step>,
    /// `None` takes the field away.
    pub value: Option<Value>,
}

pub(crate) fn escaped(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

pub(crate) fn pointer(path: &[Step]) -> String {
    let part = |step: &Step| match step {
        Step::Key(key) => format!("/{}", escaped(key)),
        Step::Item(at) => format!("/{at}"),
    };
    path.iter().map(part).collect()
}

/// An init container may have no probes, and is otherwise as good as the container that it is made from.
fn first_init_container(pod: &Value) -> Value {
    let mut container = pod["containers"][0].as_object().cloned().unwrap_or_default();
    container.retain(|key, _| !key.ends_with("Probe") && !["lifecycle", "ports"].contains(&key.as_str()));
    container.insert("name".into(), "init".into());
    json!([container])
}

impl Edit {
    /// Its JSON Pointer.
    pub fn pointer(&self) -> String {
        pointer(&self.path)
    }

    /// Whether it is in the object's own metadata or in a template's.
    pub fn is_in_metadata(&self) -> bool {
        self.path.contains(&Step::Key("metadata".into()))
    }

    pub(crate) fn apply(&self, object: &mut Value) {
        let Some(value) = &self.value else {
            match self.path.split_last().and_then(|(last, parent)| Some((last, object.pointer_mut(&pointer(parent))?)))
            {
                Some((Step::Key(key), Value::Object(fields))) => drop(fields.shift_remove(key)),
                Some((Step::Item(at), Value::Array(items))) if *at < items.len() => drop(items.remove(*at)),
                _ => {}
            }
            return;
        };
        let mut place = object;
        for step in &self.path {
            place = match step {
                Step::Key(key) => {
                    if !place.is_object() {
                        *place = json!({});
                    }
                    if key == "initContainers" && place[key].is_null() {
                        place[key] = first_init_container(place);
                    }
                    &mut place[key]
                }
                Step::Item(at) => {
                    let mut items = place.as_array().cloned().unwrap_or_default();
                    let at = items.len().min(*at);
                    items.extend((at == items.len()).then(|| json!({})));
                    *place = items.into();
                    &mut place[at]
                }
            };
        }
        // An empty object stands for "there", and takes nothing away.
        if *value != json!({}) || !place.is_object() {
            place.clone_from(value);
        }
    }
}

impl fmt::Display for Edit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_structure = |step: &&Step| matches!(step, Step::Key(key) if ["spec", "jobTemplate", "metadata"].contains(&key.as_str()));
        let part = |step: &Step| match step {
            Step::Key(key) => format!(".{key}"),
            Step::Item(at) => format!("[{at}]"),
        };
        let place = self.path.iter().filter(|step| !is_structure(step)).map(part).join("");
        let place = place.trim_start_matches('.');
        match &self.value {
            None => write!(f, "without {place}"),
            Some(Value::Object(fields)) if fields.is_empty() => write!(f, "with {place}"),
            Some(Value::Array(items)) if items.iter().any(Value::is_object) => {
                write!(f, "with {} {place}", items.len())
            }
            Some(value) => write!(
                f,
                "with {place} {:.LONGEST_SHOWN$}",
                value.as_str().filter(|it| !it.is_empty()).map_or(value.to_string(), String::from)
            ),
        }
    }
}
