//! A case that was found, and how a scenario writes it.

use fencecheck_api::{Object, PatchType, Request};
use fencecheck_scenario::ADMIN;
use itertools::Itertools;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::candidate::{Candidate, Operation};
use crate::edit::escaped;

/// A request, with what the server answered to it.
#[derive(Clone)]
pub struct Found {
    pub(crate) candidate: Candidate,
    /// The value of its `expect`.
    pub(crate) expect: Value,
    /// The places of the variants that it is the first to catch.
    pub catches: Vec<usize>,
}

/// The pointers to set and to take away that turn one object into another. A list that shrinks is set whole.
pub(crate) fn changes(path: &str, from: &Value, to: &Value, all: &mut Vec<(String, Option<Value>)>) {
    match (from, to) {
        (Value::Object(old), Value::Object(new)) => {
            for key in new.keys().chain(old.keys()).unique() {
                let path = format!("{path}/{}", escaped(key));
                match (old.get(key), new.get(key)) {
                    (Some(from), Some(to)) => changes(&path, from, to, all),
                    (_, to) => all.push((path, to.cloned())),
                }
            }
        }
        (Value::Array(old), Value::Array(new)) if old.len() <= new.len() && old.iter().all(Value::is_object) => {
            for (at, to) in new.iter().enumerate() {
                changes(&format!("{path}/{at}"), old.get(at).unwrap_or(&Value::Null), to, all);
            }
        }
        _ if from != to => all.push((path.into(), Some(to.clone()))),
        _ => {}
    }
}

impl Candidate {
    /// The object to store first, under a name that no other has, unless its name is the point.
    pub(crate) fn to_store(&self) -> Option<Value> {
        let mut stored = self.stored()?.clone();
        if self.moves.iter().filter_map(|it| it.edit()).all(|edit| edit.pointer() != "/metadata/name") {
            let hash = hex::encode(&Sha256::digest(stored.to_string())[..3]);
            stored["metadata"]["name"] = format!("{:.40}-{hash}", stored.name()).into();
        }
        Some(stored)
    }

    /// An object of its kind, in its namespace.
    pub(crate) fn placed(&self, mut object: Value) -> Value {
        if self.space.kind.namespaced {
            object["metadata"]["namespace"] = self.namespace.as_str().into();
        }
        object
    }

    /// What is sent, once [`Self::to_store`] is stored.
    pub(crate) fn request(&self) -> Request {
        let (kind, namespace) = (&self.space.kind, &self.namespace);
        let request = match self.to_store() {
            None => kind.create(self.placed(self.object.clone())),
            Some(stored) if self.operation == Operation::Delete => return kind.delete(namespace, stored.name()),
            Some(stored) => kind.patch(namespace, stored.name(), PatchType::Json, self.patch()),
        };
        request.with_query("fieldValidation", "Strict")
    }

    /// An update, as a JSON patch. That leaves alone what the server has added to the stored object.
    pub(crate) fn patch(&self) -> Value {
        let mut all = Vec::new();
        changes("", &self.old, &self.object, &mut all);
        let operation = |(path, value): (String, Option<Value>)| match value {
            Some(value) => json!({"op": "add", "path": path, "value": value}),
            None => json!({"op": "remove", "path": path}),
        };
        all.into_iter().map(operation).collect()
    }
}

impl Found {
    /// Such as `a Pod with hostNetwork true`.
    pub fn words(&self) -> String {
        self.candidate.words()
    }

    fn beside(&self, mut action: Value) -> Value {
        let Candidate { actor, namespace, space, .. } = &self.candidate;
        if actor != ADMIN {
            action["as"] = json!(actor);
        }
        if space.kind.namespaced && namespace != "default" {
            action["namespace"] = json!(namespace);
        }
        if self.expect != "allowed" {
            action["expect"] = self.expect.clone();
        }
        action
    }

    fn as_case_of(&self, base: &Value) -> Value {
        let (mut case, mut all) = (json!({"name": self.words()}), Vec::new());
        changes("", base, &self.candidate.object, &mut all);
        let set: Map<_, _> = all.iter().filter_map(|(path, value)| Some((path.clone(), value.clone()?))).collect();
        let unset = all.iter().filter(|(_, value)| value.is_none()).map(|(path, _)| path).collect_vec();
        if !set.is_empty() {
            case["set"] = set.into();
        }
        if !unset.is_empty() {
            case["unset"] = json!(unset);
        }
        self.beside(case)
    }

    /// The action that stores its object, and the one that is judged.
    fn on_a_stored_object(&self) -> Option<[Value; 2]> {
        let (candidate, stored) = (&self.candidate, self.candidate.to_store()?);
        let object = format!("{}/{}", candidate.space.kind.full_name(), stored.name());
        let mut store = json!({"apply": stored});
        if candidate.space.kind.namespaced && candidate.namespace != "default" {
            store["namespace"] = json!(candidate.namespace);
        }
        let judged = match candidate.operation {
            Operation::Delete => json!({"name": self.words(), "delete": {"object": object}, "dryRun": true}),
            _ => json!({"name": self.words(), "patch": {"object": object, "json": candidate.patch()}, "dryRun": true}),
        };
        Some([store, self.beside(judged)])
    }
}

/// A scenario's steps for some cases, one for each kind and operation.
pub fn steps<'a>(found: impl IntoIterator<Item = &'a Found>) -> Vec<Value> {
    let found = found.into_iter().collect_vec();
    let group_of = |it: &Found| (it.candidate.space.kind.full_name(), it.candidate.operation);
    let step = |group| {
        let cases = found.iter().filter(|it| group_of(it) == group).collect_vec();
        let (first, kind) = (&cases[0].candidate, &cases[0].candidate.space.kind.kind);
        let stored = cases.iter().filter_map(|it| it.on_a_stored_object());
        let (stores, judged): (Vec<_>, Vec<_>) = stored.map(|[store, judged]| (store, judged)).unzip();
        let mut actions = stores.into_iter().unique().chain(judged).collect_vec();
        if first.operation == Operation::Create {
            actions.push(json!({"create": first.object, "cases": cases.iter().map(|it| it.as_case_of(&first.object)).collect_vec()}));
        }
        let verb = ["created", "updated", "deleted"][first.operation as usize];
        json!({"name": format!("Which {kind} objects may be {verb}"), "do": actions})
    };
    found.iter().map(|it| group_of(it)).unique().map(step).collect()
}
