//! A schema for a kind that came with none, from how a policy reads it.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::cel::Input;
use crate::flow::{Step, Usage};
use crate::reads::Reads;

/// `'a' in x` says the same of a list and of a map, and these are maps.
const MAPS: [&str; 7] = ["labels", "annotations", "matchLabels", "data", "limits", "requests", "nodeSelector"];

type Read<'a> = (&'a [Step], &'a Usage);

impl Reads {
    /// The OpenAPI schema of some inputs that are of one kind. Text that is read as a number, a quantity or a regular
    /// expression has that as its `format`.
    pub fn schema_of(&self, inputs: &[Input]) -> Value {
        let mut schema = schema("", &inputs.iter().flat_map(|input| self.of_input(*input)).collect_vec());
        schema["type"] = "object".into();
        schema
    }
}

fn below<'a>(reads: &[Read<'a>], is_next: impl Fn(&Step) -> bool) -> Vec<Read<'a>> {
    let rest = |(steps, usage): &Read<'a>| Some((steps.split_first().filter(|(next, _)| is_next(next))?.1, *usage));
    reads.iter().filter_map(rest).collect()
}

fn schema(name: &str, reads: &[Read<'_>]) -> Value {
    let own = reads.iter().filter(|(steps, _)| steps.is_empty()).map(|(_, usage)| *usage).collect_vec();
    let is_used =
        |reads: &[Read<'_>]| reads.iter().any(|(steps, usage)| !steps.is_empty() || **usage != Usage::Presence);
    let (items, keyed) = (below(reads, |step| *step == Step::Each), below(reads, |step| *step == Step::Keyed));
    let fields =
        reads.iter().filter_map(|(steps, _)| if let [Step::Field(name), ..] = steps { Some(name) } else { None });
    let fields = fields.unique().map(|key| (key, below(reads, |step| *step == Step::Field(key.clone())))).collect_vec();
    let is_a_collection = own.contains(&&Usage::Collection) || !items.is_empty();
    let has_values = is_used(&keyed) || fields.iter().any(|(_, reads)| is_used(reads));
    if is_a_collection && !has_values && !MAPS.contains(&name) {
        return json!({"type": "array", "items": schema("", &items)});
    }
    if fields.is_empty() && keyed.is_empty() && !is_a_collection {
        return own.into_iter().filter_map(scalar).max_by_key(|it| it["format"].is_string()).unwrap_or(json!({}));
    }
    let properties: Value = fields.iter().map(|(key, reads)| (key.as_str(), schema(key, reads))).collect();
    let mut object = json!({"type": "object", "properties": properties});
    if is_a_collection || !keyed.is_empty() || MAPS.contains(&name) {
        object["additionalProperties"] = schema("", &keyed);
    }
    object
}

fn scalar(usage: &Usage) -> Option<Value> {
    Some(match usage {
        Usage::Flag | Usage::Like(Value::Bool(_)) => json!({"type": "boolean"}),
        Usage::Number | Usage::Like(Value::Number(_)) => json!({"type": "integer"}),
        Usage::Text | Usage::Like(_) => json!({"type": "string"}),
        Usage::Digits => json!({"type": "string", "format": "number"}),
        Usage::Quantity => json!({"type": "string", "format": "quantity"}),
        Usage::Pattern => json!({"type": "string", "format": "regex"}),
        Usage::Presence | Usage::Collection | Usage::Size | Usage::Members | Usage::Anything => return None,
    })
}
