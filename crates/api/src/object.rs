//! The fields that every Kubernetes object has, read from JSON.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde::Deserialize;
use serde_json::Value;

/// Reads a JSON value as a Kubernetes object. A missing field reads as empty.
pub trait Object {
    /// The string at a JSON Pointer.
    fn text(&self, pointer: &str) -> &str;

    /// The list at a JSON Pointer.
    fn list(&self, pointer: &str) -> &[Value];

    /// The value of a label.
    fn label(&self, key: &str) -> Option<&str>;

    /// The strings in the list at a JSON Pointer.
    fn texts(&self, pointer: &str) -> Vec<&str> {
        self.list(pointer).iter().filter_map(Value::as_str).collect()
    }

    /// `kind`.
    fn kind(&self) -> &str {
        self.text("/kind")
    }

    /// The group in `apiVersion`, empty for the core group.
    fn group(&self) -> &str {
        self.text("/apiVersion").split_once('/').map_or("", |(group, _)| group)
    }

    /// `metadata.name`.
    fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    /// `metadata.namespace`.
    fn namespace(&self) -> &str {
        self.text("/metadata/namespace")
    }

    /// `metadata.uid`.
    fn uid(&self) -> &str {
        self.text("/metadata/uid")
    }

    /// `metadata.resourceVersion`.
    fn version(&self) -> &str {
        self.text("/metadata/resourceVersion")
    }

    /// Whether it has an ownerReference.
    fn is_owned(&self) -> bool {
        !self.list("/metadata/ownerReferences").is_empty()
    }

    /// Whether its deletion has begun.
    fn is_terminating(&self) -> bool {
        !self.text("/metadata/deletionTimestamp").is_empty()
    }

    /// Whether the status condition of that type is true.
    fn has_condition(&self, condition: &str) -> bool {
        self.list("/status/conditions").iter().any(|it| it["type"] == condition && it["status"] == "True")
    }
}

impl Object for Value {
    fn text(&self, pointer: &str) -> &str {
        self.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    fn list(&self, pointer: &str) -> &[Value] {
        self.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }
}

/// Whether a `LabelSelector` matches an object's labels.
pub fn selects(selector: &Value, object: &Value) -> bool {
    let labels: BTreeMap<String, String> = BTreeMap::deserialize(&object["metadata"]["labels"]).unwrap_or_default();
    let selector: Option<Selector> = LabelSelector::deserialize(selector).ok().and_then(|it| it.try_into().ok());
    selector.is_some_and(|selector| selector.matches(&labels))
}
