//! Compares a declared object with the live one, without a write.
//!
//! The hash on the live object says whether the file has changed. When it has not, a value that differs is drift only
//! if we have lost the field to kubectl: one that we still own was normalised by the server, and one that another
//! program has taken is that program's.

use fencecheck_api::Object;
use itertools::Itertools;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::fields::{Member, Owners, Role};
use crate::{APPLIED_HASH, KEEP, LABEL, SCOPE, quantity};

/// The maps whose values are quantities.
const QUANTITY_MAPS: [&str; 10] =
    ["limits", "requests", "hard", "capacity", "max", "min", "default", "defaultRequest", "overhead", "sizeLimit"];

const PENDING: &str = "pending:";
/// The lists of a Pod template that are merged by name, yet whose order matters.
const ORDERED_LISTS: [&str; 2] = [".initContainers", ".env"];

/// One field that an apply would change. `None` is an absent field.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct FieldChange {
    pub path: String,
    pub before: Option<Value>,
    pub after: Option<Value>,
}

#[derive(Debug, Default)]
pub(crate) struct Drift {
    pub file_changed: bool,
    /// An apply took over hand edits and did not get to undo them, so a field that is ours may still hold one.
    is_pending: bool,
    pub changes: Vec<FieldChange>,
    /// Declared fields that another program manages, each with that program's name.
    pub ceded: Vec<(String, String)>,
}

impl Drift {
    /// The drift, and what to apply to end it.
    pub(crate) fn between(declared: &Value, live: &Value) -> (Self, Value) {
        let mut drift: Self = Self {
            file_changed: hash(declared) != hash(live).trim_start_matches(PENDING),
            is_pending: hash(live).starts_with(PENDING),
            ..Self::default()
        };
        let to_apply: Option<Value> = drift.compare("", declared, Some(live), &Owners::of(live));
        (drift, to_apply.unwrap_or_default())
    }

    /// The drift of an object that does not exist yet.
    pub(crate) fn of_new(declared: &Value) -> Self {
        Self::between(declared, &Value::Null).0
    }

    pub(crate) fn is_empty(&self) -> bool {
        !self.file_changed && !self.is_pending && self.changes.is_empty()
    }

    /// Returns the declared value without the fields that are left to others.
    fn compare(&mut self, path: &str, declared: &Value, live: Option<&Value>, owners: &Owners<'_>) -> Option<Value> {
        let has_keys: bool = owners.members().iter().any(|member| !member.starts_with("f:"));
        match declared {
            // An empty selector takes in everything, and an absent one nothing.
            Value::Object(fields) if fields.is_empty() && live.is_none() && !owners.has(Role::Ours) => {
                self.changes.push(FieldChange { path: path.into(), before: None, after: Some(declared.clone()) });
                Some(declared.clone())
            }
            Value::Object(fields) if !owners.is_atomic() || fields.is_empty() && !owners.has(Role::Hand) => {
                Some(self.compare_map(path, fields, live, owners).into())
            }
            Value::Array(items) if has_keys => Some(self.compare_list(path, items, live, owners).into()),
            _ => self.compare_leaf(path, declared, live, owners).then(|| declared.clone()),
        }
    }

    fn compare_map(
        &mut self,
        path: &str,
        declared: &Map<String, Value>,
        live: Option<&Value>,
        owners: &Owners<'_>,
    ) -> Map<String, Value> {
        let mut kept: Map<String, Value> = Map::new();
        for (key, value) in declared {
            let is_identity: bool =
                matches!((path, key.as_str()), ("", "apiVersion" | "kind") | ("metadata", "name" | "namespace"));
            let value: Option<Value> = if is_identity || key == APPLIED_HASH || key == SCOPE {
                Some(value.clone())
            } else {
                self.compare(
                    &join(path, key),
                    value,
                    live.and_then(|it| it.get(key)),
                    &owners.below(&format!("f:{key}")),
                )
            };
            kept.extend(value.map(|value| (key.clone(), value)));
        }
        for (member, key) in
            owners.members().into_iter().filter_map(|member| Some((member, member.strip_prefix("f:")?)))
        {
            // Undoing a guard that was put on by hand would be a trap.
            let stays = (path, key) == ("", "status") || key == KEEP && !owners.below(member).has(Role::Ours);
            if let Some(extra) = live.and_then(|it| it.get(key)).filter(|_| !declared.contains_key(key) && !stays) {
                self.undeclared(&join(path, key), extra, &owners.below(member));
            }
        }
        kept
    }

    fn compare_list(
        &mut self,
        path: &str,
        declared: &[Value],
        live: Option<&Value>,
        owners: &Owners<'_>,
    ) -> Vec<Value> {
        let mut members: Vec<Member> = owners.members().into_iter().filter_map(Member::parse).collect();
        let live: &[Value] = live.map_or(&[], |it| it.list(""));
        let mut kept: Vec<Value> = Vec::new();
        for (index, item) in declared.iter().enumerate() {
            match members.iter().position(|member| member.names(item)).map(|at| members.remove(at)) {
                Some(member) => {
                    let (path, live_item) =
                        (format!("{path}[{}]", member.label()), live.iter().find(|it| member.names(it)));
                    kept.push(
                        self.compare(&path, item, live_item, &owners.below(member.text))
                            .unwrap_or_else(|| item.clone()),
                    );
                }
                None => {
                    if !live.iter().any(|it| covers("", item, Some(it))) {
                        self.changes.push(FieldChange {
                            path: format!("{path}[{index}]"),
                            before: None,
                            after: Some(item.clone()),
                        });
                    }
                    kept.push(item.clone());
                }
            }
        }
        self.undeclared_items(path, &members, live, owners);
        if path.contains(".template.") && ORDERED_LISTS.iter().any(|name| path.ends_with(name)) {
            self.compare_order(path, declared, live);
        }
        kept
    }

    fn compare_order(&mut self, path: &str, declared: &[Value], live: &[Value]) {
        let shared_names = |items: &[Value], others: &[Value]| -> Value {
            let names = items.iter().map(|item| &item["name"]).unique();
            names.filter(|name| others.iter().any(|other| other["name"] == **name)).cloned().collect()
        };
        let (before, after) = (shared_names(live, declared), shared_names(declared, live));
        if before != after {
            self.changes.push(FieldChange {
                path: format!("{path}[*].name"),
                before: Some(before),
                after: Some(after),
            });
        }
    }

    fn undeclared_items(&mut self, path: &str, members: &[Member<'_>], live: &[Value], owners: &Owners<'_>) {
        for member in members {
            if let Some(extra) = live.iter().find(|item| member.names(item)) {
                self.undeclared(&format!("{path}[{}]", member.label()), extra, &owners.below(member.text));
            }
        }
    }

    /// False when the field is left to another program.
    fn compare_leaf(&mut self, path: &str, declared: &Value, live: Option<&Value>, owners: &Owners<'_>) -> bool {
        let (ours, by_hand) = (owners.has(Role::Ours), owners.has(Role::Hand));
        // Whatever a value that was edited by hand has beyond the declared one is no default.
        let is_same: bool =
            covers(path, declared, live) && (ours || !by_hand || live.is_none_or(|live| has_same_keys(declared, live)));
        let is_left_out_as_zero: bool = live.is_none() && (*declared == false || *declared == "" || *declared == 0);
        if is_same || ours && (!self.file_changed && !self.is_pending || is_left_out_as_zero) {
            return true;
        }
        // An edit to the file wins over a controller. It never wins over an autoscaler, or takes away our label.
        let other = owners.find(Role::Autoscaler).or(owners.find(Role::Controller).filter(|_| !self.file_changed));
        if let Some(manager) = other.filter(|_| !by_hand && !ours && path != format!("metadata.labels.{LABEL}")) {
            self.ceded.push((path.into(), manager.into()));
            return false;
        }
        self.changes.push(FieldChange { path: path.into(), before: live.cloned(), after: Some(declared.clone()) });
        true
    }

    /// A live value that the file does not have. It is drift as far as it is ours or was added by hand.
    fn undeclared(&mut self, path: &str, live: &Value, owners: &Owners<'_>) {
        // A plain create makes the server's defaults ours too, and those were never in the file.
        let was_declared = owners.has(Role::Ours) && (self.file_changed || self.is_pending);
        if !was_declared && !owners.has(Role::Hand) {
            return;
        }
        let is_shared: bool = owners.has(Role::Controller) || owners.has(Role::Autoscaler);
        match live {
            Value::Object(_) if !owners.is_atomic() && (is_shared || !path.ends_with(']')) => {
                drop(self.compare_map(path, &Map::new(), Some(live), owners))
            }
            Value::Array(items) if !owners.is_atomic() => {
                self.undeclared_items(
                    path,
                    &owners.members().into_iter().filter_map(Member::parse).collect::<Vec<Member>>(),
                    items,
                    owners,
                );
            }
            _ if is_shared => {}
            _ => self.changes.push(FieldChange { path: path.into(), before: Some(live.clone()), after: None }),
        }
    }
}

fn hash(object: &Value) -> &str {
    object["metadata"]["annotations"][APPLIED_HASH].as_str().unwrap_or_default()
}

/// The live object's hash, marked to show that an apply is half done.
pub(crate) fn pending_hash(live: &Value) -> String {
    format!("{PENDING}{}", hash(live).trim_start_matches(PENDING))
}

fn join(path: &str, key: &str) -> String {
    if path.is_empty() { key.into() } else { format!("{path}.{key}") }
}

/// Whether `live` has all that `declared` has. It may have more, since the server adds defaults.
fn covers(path: &str, declared: &Value, live: Option<&Value>) -> bool {
    let amount = |value: &Value| value.as_f64().or_else(|| quantity::amount(value.as_str()?));
    match (declared, live) {
        (Value::Object(fields), None | Some(Value::Object(_))) => {
            fields.iter().all(|(key, value)| covers(&join(path, key), value, live.and_then(|it| it.get(key))))
        }
        (Value::Array(items), None) => items.is_empty(),
        (Value::Array(items), Some(Value::Array(others))) => {
            items.len() == others.len() && items.iter().zip(others).all(|(item, other)| covers(path, item, Some(other)))
        }
        (_, None) => false,
        (_, Some(live)) => {
            let is_quantity =
                || !path.starts_with("data.") && path.split('.').any(|part| QUANTITY_MAPS.contains(&part));
            declared == live || is_quantity() && amount(declared).is_some() && amount(declared) == amount(live)
        }
    }
}

fn has_same_keys(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, it)| b.get(key).is_some_and(|other| has_same_keys(it, other)))
        }
        (Value::Array(a), Value::Array(b)) => a.iter().zip(b).all(|(it, other)| has_same_keys(it, other)),
        _ => true,
    }
}

#[cfg(test)]
mod tests;
