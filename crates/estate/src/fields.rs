//! Who owns each field of a live object, from its `managedFields`.

use fencecheck_api::Object;
use serde_json::{Value, json};

use crate::{KEEP, MANAGER, UPDATER};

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
        (UPDATER, "") => Role::Ours,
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

/// One item of a list in a field set: `k:` and its key fields, or `v:` and its value.
pub(crate) struct Member<'a> {
    pub text: &'a str,
    key: Value,
}

impl<'a> Member<'a> {
    pub(crate) fn parse(text: &'a str) -> Option<Self> {
        let key: &str = text.strip_prefix("k:").or(text.strip_prefix("v:"))?;
        Some(Self { text, key: serde_json::from_str(key).ok()? })
    }

    /// A manifest may leave out a key field that has a default.
    pub(crate) fn names(&self, item: &Value) -> bool {
        let Some(fields) = self.key.as_object().filter(|_| self.text.starts_with("k:")) else {
            return self.key == *item;
        };
        fields
            .iter()
            .all(|(field, value)| item.get(field).map_or(field != "protocol" || *value == "TCP", |it| it == value))
    }

    pub(crate) fn label(&self) -> String {
        let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        match self.key.as_object() {
            Some(fields) => fields
                .iter()
                .map(|(field, value)| format!("{field}={}", plain(value)))
                .collect::<Vec<String>>()
                .join(","),
            None => plain(&self.key),
        }
    }
}

/// The object's `managedFields` with every hand edit and the `unowned` fields made ours, or `None` when there is none.
///
/// A server-side apply removes only what its own manager has stopped declaring, so this is what lets it remove a field
/// that was added by hand or by default.
pub(crate) fn taken_over(live: &Value, api_version: &str, unowned: &[Value]) -> Option<Vec<Value>> {
    let entries = live.list("/metadata/managedFields").iter().cloned();
    let (taken, mut kept): (Vec<_>, Vec<_>) = entries.partition(|entry| matches!(role(entry), Role::Ours | Role::Hand));
    if unowned.is_empty() && taken.iter().all(|entry| entry["manager"] == MANAGER) {
        return None;
    }
    let mut fields = json!({});
    taken.iter().map(|entry| &entry["fieldsV1"]).chain(unowned).for_each(|more| unite(&mut fields, more));
    let entry = |manager: &str, operation: &str, fields: Value| json!({"manager": manager, "operation": operation, "apiVersion": api_version, "fieldsType": "FieldsV1", "fieldsV1": fields});
    let guard = format!("f:{KEEP}");
    if Owners::of(live).below("f:metadata").below("f:annotations").below(&guard).has(Role::Hand) {
        fields["f:metadata"]["f:annotations"].as_object_mut().map(|annotations| annotations.remove(&guard));
        kept.push(entry("estate-keep", "Update", json!({"f:metadata": {"f:annotations": {guard: {}}}})));
    }
    kept.push(entry(MANAGER, "Apply", fields));
    Some(kept)
}

/// The field set of a path such as `spec.ports[0].nodePort`, when it is a server's default: live, and nobody's.
pub(crate) fn default_at(path: &str, live: &Value) -> Option<Value> {
    let (mut value, mut owners, mut members) = (live, Owners::of(live), Vec::new());
    for part in path.split(['.', '[']) {
        let member = if let Some(index) = part.strip_suffix(']') {
            value = value.get(index.parse::<usize>().ok()?)?;
            owners.members().into_iter().filter_map(Member::parse).find(|member| member.names(value))?.text.to_owned()
        } else {
            value = value.get(part)?;
            format!("f:{part}")
        };
        owners = owners.below(&member);
        members.push(member);
    }
    owners.0.is_empty().then(|| members.into_iter().rev().fold(whole(value), |below, member| json!({member: below})))
}

fn whole(value: &Value) -> Value {
    let below = value.as_object().into_iter().flatten().map(|(key, value)| (format!("f:{key}"), whole(value)));
    below.chain(value.is_object().then(|| (".".into(), json!({})))).collect()
}

/// The JSON merge patch that does what a server-side apply of `declared` would, except that it replaces lists whole.
pub(crate) fn as_merge_patch(declared: &Value, live: &Value, owners: &Owners<'_>) -> Value {
    let Some(live) = live.as_object().filter(|_| declared.is_object()) else { return declared.clone() };
    let mut patch = declared.clone();
    for (key, value) in live {
        let below = owners.below(&format!("f:{key}"));
        let is_ours = below.has(Role::Ours) || below.has(Role::Hand) && key != KEEP || owners.is_atomic();
        match declared.get(key) {
            Some(wanted) => patch[key] = as_merge_patch(wanted, value, &below),
            None if is_ours && !below.has(Role::Controller) && !below.has(Role::Autoscaler) => patch[key] = Value::Null,
            None => {}
        }
    }
    patch
}

fn unite(into: &mut Value, from: &Value) {
    for (member, below) in from.as_object().into_iter().flatten() {
        if into.get(member).is_none() {
            into[member] = json!({});
        }
        unite(&mut into[member], below);
    }
}
