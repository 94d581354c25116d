//! A CRD's own validation rules, as conditions that a request has to meet before any policy sees it.

use std::rc::Rc;

use fencecheck_api::{Object, Resource};
use fencecheck_kinds::{Operation, Schema, Target};
use serde_json::Value;

use super::need::Need;
use super::start::Start;
use crate::cel::{Input, Op, parse};
use crate::logic::unfolded;
use crate::resolve::Names;

/// Each rule at or below a place, as CEL about the whole object.
fn rules_at(schema: &Value, path: &str, depth: usize) -> Vec<String> {
    let own = schema.list("/x-kubernetes-validations").iter();
    let mut all: Vec<String> = own.map(|rule| format!("[{path}].all(self, {}\n)", rule.text("/rule"))).collect();
    for (key, field) in schema["properties"].as_object().into_iter().flatten() {
        let below = rules_at(field, &format!("{path}.{key}"), depth).into_iter();
        all.extend(below.map(|rule| format!("!has({path}.{key}) || {rule}")));
    }
    if let Some(items) = schema.get("items") {
        let below = rules_at(items, &format!("item{depth}"), depth + 1).into_iter();
        all.extend(below.map(|rule| format!("{path}.all(item{depth}, {rule})")));
    }
    all
}

/// Those that compare with an older value are left to the server.
pub(super) fn rules_of(schema: &Schema, input: Input) -> Vec<Need> {
    let names = Names::new(if let Input::Params(at) = input { at } else { 0 });
    let texts = rules_at(schema.root(), input.name(), 0).into_iter();
    let trees = texts.filter_map(|text| names.resolve(&*parse(&text, "", false).ok()?).ok());
    let trees = trees.filter(|tree| !tree.any(&|node| matches!(&node.op, Op::Name(name) if name == "oldSelf")));
    trees.map(|tree| Need::Is(unfolded(&tree), true)).collect()
}

impl Start {
    /// The create of an object that no policy is asked about.
    pub fn of_an_object(schema: Schema, object: Value) -> Self {
        Self {
            target: Target { kind: Resource::default(), subresource: String::new(), operation: Operation::Create },
            schema: Rc::new(schema),
            object,
            completed: Value::Null,
            namespace: "default".into(),
            user: Default::default(),
            is_user_fixed: true,
        }
    }
}
