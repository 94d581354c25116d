//! Who owns each field of a live object, from its `managedFields`.

use fencecheck_api::Object;
use serde_json::{Value, json};

use crate::MANAGER;

/// Who a field manager is to us.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// Our own apply.
    Ours,
    /// Someone with kubectl.
    Hand,
    /// Any other program.
    Controller,
    /// A program that writes through the `scale` subresource.
    Autoscaler,
}

fn role(entry: &Value) -> Role {
    match (entry.text("/manager"), entry.text("/subresource")) {
        (MANAGER, "") if entry["operation"] == "Apply" => Role::Ours,
        (manager, "" | "scale" | "resize") if manager.starts_with("kubectl") => Role::Hand,
        (_, "scale") => Role::Autoscaler,
        _ => Role::Controller,
    }
}

/// The managers that own something at or below one place in an object, each with its part of the field set.
#[derive(Clone, Default)]
pub(crate) struct Owners<'a>(Vec<(Role, &'a str, &'a Value)>);

impl<'a> Owners<'a> {
    pub(crate) fn of(live: &'a Value) -> Self {
        Self(
            live.list("/metadata/managedFields")
                .iter()
                .map(|entry| (role(entry), entry.text("/manager"), &entry["fieldsV1"]))
                .collect(),
        )
    }

    /// Those below a member, such as `f:spec` or `k:{"name":"web"}`.
    pub(crate) fn below(&self, member: &str) -> Self {
        Self(self.0.iter().filter_map(|(role, manager, set)| Some((*role, *manager, set.get(member)?))).collect())
    }

    /// The name of a manager in that role.
    pub(crate) fn find(&self, role: Role) -> Option<&'a str> {
        self.0.iter().find(|(it, ..)| *it == role).map(|(_, manager, _)| *manager)
    }

    pub(crate) fn has(&self, role: Role) -> bool {
        self.find(role).is_some()
    }

    /// The members below this place that anyone owns, each once.
    pub(crate) fn members(&self) -> Vec<&'a str> {
        let keys = self.0.iter().filter_map(|(.., set)| set.as_object()).flat_map(|set| set.keys());
        let mut members: Vec<&str> = keys.map(String::as_str).filter(|key| *key != ".").collect();
        members.sort_unstable();
        members.dedup();
        members
    }

    /// Whether this place is owned as one value, as a selector is.
    pub(crate) fn is_atomic(&self) -> bool {
        !self.0.is_empty() && self.members().is_empty()
    }
}

/// The object's `managedFields` with every hand edit made ours, or `None` when there is no hand edit.
///
/// A server-side apply removes only what its own manager has stopped declaring, so this is what lets it remove a field
/// that was added by hand.
pub(crate) fn with_hand_edits_taken_over(live: &Value, api_version: &str) -> Option<Vec<Value>> {
    let (taken, mut kept): (Vec<Value>, Vec<Value>) = live
        .list("/metadata/managedFields")
        .iter()
        .cloned()
        .partition(|entry| matches!(role(entry), Role::Ours | Role::Hand));
    taken.iter().find(|entry| role(entry) == Role::Hand)?;
    let mut fields: Value = json!({});
    taken.iter().for_each(|entry| unite(&mut fields, &entry["fieldsV1"]));
    kept.push(json!({
        "manager": MANAGER, "operation": "Apply", "apiVersion": api_version, "fieldsType": "FieldsV1", "fieldsV1": fields,
    }));
    Some(kept)
}

fn unite(into: &mut Value, from: &Value) {
    for (member, below) in from.as_object().into_iter().flatten() {
        if into.get(member).is_none() {
            into[member] = json!({});
        }
        unite(&mut into[member], below);
    }
}
