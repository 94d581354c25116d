//! `contains`.

use fencecheck_manifest::FieldPath;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::body::found;
use crate::answer::Answer;
use crate::claim::{ActionKind, Claim, Finding, Topic, needs_a_body};

/// Items that the answer's lists must hold at any position, by the list's JSON Pointer. An item may have more fields.
#[derive(Debug, Deserialize, JsonSchema)]
pub(crate) struct Contains(#[schemars(with = "IndexMap<String, Value>")] IndexMap<FieldPath, Value>);

fn covers(actual: &Value, wanted: &Value) -> bool {
    match (actual, wanted) {
        (Value::Object(actual), Value::Object(wanted)) => {
            wanted.iter().all(|(key, wanted)| actual.get(key).is_some_and(|actual| covers(actual, wanted)))
        }
        (Value::Array(items), Value::Array(wanted)) => {
            wanted.iter().all(|wanted| items.iter().any(|item| covers(item, wanted)))
        }
        _ => actual == wanted,
    }
}

impl Claim for Contains {
    fn topic(&self) -> Topic {
        Topic::Body
    }

    fn flaw(&self, kind: ActionKind) -> Option<String> {
        let is_empty = |wanted: &Value| wanted.as_array().is_some_and(Vec::is_empty);
        let vacuous = self.0.values().any(is_empty).then(|| "every list contains no items; name one".into());
        needs_a_body(kind).or(vacuous)
    }

    fn judge(&self, answer: &Answer) -> Vec<Finding> {
        let judge = |(path, wanted): (&FieldPath, &Value)| {
            let list = path.find(&answer.body).filter(|list| list.is_array()).unwrap_or(&Value::Null);
            let has_item = list.as_array().into_iter().flatten().any(|item| covers(item, wanted));
            let held = has_item || wanted.is_array() && covers(list, wanted);
            Finding::unless(format!("{path} contains {wanted}"), (!held).then(|| found(&answer.body, path)))
        };
        self.0.iter().map(judge).collect()
    }
}
