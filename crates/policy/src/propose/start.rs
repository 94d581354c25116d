//! What a search starts from.

use std::rc::Rc;

use fencecheck_api::{Object, Resource};
use fencecheck_identity::User;
use fencecheck_kinds::{Schema, Target};
use serde_json::Value;

use crate::cel::combined_key;

/// The first request for one target.
#[derive(Clone)]
pub struct Start {
    /// What it is aimed at.
    pub target: Target,
    /// The schema of what admission sees.
    pub schema: Rc<Schema>,
    /// The object as it is sent.
    pub object: Value,
    /// The same as the server completes it.
    pub completed: Value,
    /// Its namespace.
    pub namespace: String,
    /// Who sends it.
    pub user: User,
    /// Whether the search has to keep that user and their rights.
    pub is_user_fixed: bool,
}

/// The params of one binding.
#[derive(Clone)]
pub struct Params {
    /// Null where it has none.
    pub object: Value,
    /// Only params that were made up have one, and only those may be changed.
    pub schema: Option<Rc<Schema>>,
}

/// What is on the server around each request.
#[derive(Clone, Default)]
pub struct Surroundings {
    /// By the number that each policy was bound with.
    pub params: Vec<Params>,
    /// The namespaces whose labels are settled.
    pub namespaces: Vec<Value>,
}

/// An object in each of its stages.
pub(super) struct Form {
    /// With only the edits.
    pub draft: Value,
    /// With what the server requires beside them.
    pub written: Value,
    /// With the defaults that the server is expected to add.
    pub seen: Value,
    /// The same for forms that are written alike.
    pub key: u64,
}

impl Form {
    pub(super) fn of(draft: Value, schema: Option<&Schema>) -> Self {
        let mut written = draft.clone();
        schema.into_iter().for_each(|schema| schema.repair(&mut written));
        let mut seen = written.clone();
        schema.into_iter().for_each(|schema| schema.add_defaults(&mut seen));
        Self { key: combined_key(&written), draft, written, seen }
    }
}

impl Start {
    pub(super) fn form(&self, draft: Value, namespace: &str) -> Rc<Form> {
        let mut form = Form::of(draft, Some(&self.schema));
        complete(&mut form.seen, &self.object, &self.completed, Resource::pods().is_kind_of(&self.object));
        if self.target.kind.namespaced && form.seen["metadata"].is_object() {
            form.seen["metadata"]["namespace"] = namespace.into();
        } else if Resource::namespaces().is_kind_of(&form.seen) {
            form.seen["metadata"]["labels"]["kubernetes.io/metadata.name"] = form.written.name().into();
        }
        form.into()
    }
}

/// Adds to a value what the server added to `sent`. Admission adds to a Pod's lists even where they have items.
fn complete(value: &mut Value, sent: &Value, completed: &Value, adds_items: bool) {
    match (value, completed) {
        (Value::Object(fields), Value::Object(all)) => {
            for (key, default) in all {
                match fields.get_mut(key) {
                    Some(field) => complete(field, &sent[key], default, adds_items),
                    None if sent.get(key).is_none() => drop(fields.insert(key.clone(), default.clone())),
                    None => {}
                }
            }
            if let Some(init) = fields.get_mut("initContainers").filter(|_| sent.get("initContainers").is_none()) {
                complete(init, &sent["containers"], &completed["containers"], adds_items);
            }
        }
        (Value::Array(items), Value::Array(all)) if sent.is_null() => {
            items.extend(all.iter().filter(|_| adds_items).cloned())
        }
        (Value::Array(items), _) => {
            items.iter_mut().for_each(|item| complete(item, &sent[0], &completed[0], adds_items))
        }
        _ => {}
    }
}
