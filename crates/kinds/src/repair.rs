//! Gives an edited object what the server requires beside the edit, such as a name for a new volume.

use std::collections::HashSet;

use fencecheck_api::{Object, Resource};
use serde_json::{Value, json};

use crate::made_up::approve;
use crate::samples::IMAGE;
use crate::schema::{Holds, Schema, is_never_false};

/// No two items of a list may share one of these.
const IDENTITIES: [&str; 4] = ["name", "containerPort", "port", "mountPath"];

/// What a type needs that its schema does not say, unless the value has one of the alternatives.
fn unstated(type_name: &str, value: &Value) -> Value {
    let lacks = |keys: &[&str]| keys.iter().all(|key| value.get(key).is_none());
    match type_name {
        "Container" | "EphemeralContainer" => json!({"image": IMAGE}),
        "Probe" if lacks(&["exec", "httpGet", "grpc"]) => json!({"tcpSocket": {}}),
        "LifecycleHandler" if lacks(&["httpGet", "sleep", "tcpSocket"]) => json!({"exec": {}}),
        "ResourceSliceSpec" if lacks(&["nodeSelector", "allNodes", "perDeviceNodeSelection"]) => {
            json!({"nodeName": "sample"})
        }
        "NodeSelectorTerm" if lacks(&["matchFields"]) => {
            json!({"matchExpressions": [{"key": "sample", "operator": "Exists"}]})
        }
        "Taint" => json!({"effect": "NoSchedule"}),
        "Sysctl" => json!({"name": "kernel.msgmax"}),
        "ExecAction" => json!({"command": ["true"]}),
        "ConfigMapVolumeSource"
        | "ConfigMapEnvSource"
        | "ConfigMapKeySelector"
        | "SecretEnvSource"
        | "SecretKeySelector"
        | "LocalObjectReference" => json!({"name": "sample"}),
        "SecretVolumeSource" => json!({"secretName": "sample"}),
        "EnvFromSource" if lacks(&["secretRef"]) => json!({"configMapRef": {}}),
        "ObjectFieldSelector" => json!({"fieldPath": "metadata.name"}),
        "EnvVarSource" if lacks(&["secretKeyRef", "fieldRef", "resourceFieldRef"]) => json!({"configMapKeyRef": {}}),
        "SeccompProfile" | "AppArmorProfile" if value["type"] == "Localhost" || !lacks(&["localhostProfile"]) => {
            json!({"type": "Localhost", "localhostProfile": "sample"})
        }
        "SeccompProfile" | "AppArmorProfile" => json!({"type": "RuntimeDefault"}),
        "Toleration" if lacks(&["value"]) => json!({"key": "sample", "operator": "Exists"}),
        "Toleration" => json!({"key": "sample"}),
        "TopologySpreadConstraint" => json!({"whenUnsatisfiable": "DoNotSchedule"}),
        "ServiceSpec" if value["type"] == "ExternalName" => json!({"externalName": "app.example.com"}),
        "ServicePort" => json!({"name": "web"}),
        "PolicyRule" if lacks(&["nonResourceURLs"]) => {
            json!({"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]})
        }
        "Subject" if value["kind"] == "ServiceAccount" => json!({"namespace": "default"}),
        "Subject" => json!({"kind": "User"}),
        "HTTPIngressPath" => json!({"path": "/", "pathType": "Prefix"}),
        "IngressBackend" if lacks(&["resource"]) => json!({"service": {"port": {"number": 80}}}),
        "IngressTLS" => json!({"secretName": "sample"}),
        _ => json!({}),
    }
}

impl Schema {
    /// Adds what the server requires of an object, and makes the names in its lists distinct.
    pub fn repair(&self, object: &mut Value) {
        self.repair_below(object, &self.root);
        if Resource::crds().is_kind_of(object) {
            approve(object);
        }
        if Resource::secrets().is_kind_of(object) && object["type"] == "kubernetes.io/service-account-token" {
            let account = &mut object["metadata"]["annotations"]["kubernetes.io/service-account.name"];
            *account = account.as_str().unwrap_or("default").into();
        }
    }

    /// Adds the defaults that the schema states.
    pub fn add_defaults(&self, object: &mut Value) {
        self.add_defaults_below(object, &self.root);
    }

    fn for_each_part(&self, value: &mut Value, schema: &Value, visit: fn(&Self, &mut Value, &Value)) {
        let parts: Vec<(&str, &mut Value)> = match value {
            Value::Array(items) => items.iter_mut().map(|item| ("0", item)).collect(),
            Value::Object(fields) => fields.iter_mut().map(|(key, field)| (key.as_str(), field)).collect(),
            _ => Vec::new(),
        };
        for (key, part) in parts.into_iter().filter(|(_, part)| part.is_object() || part.is_array()) {
            self.below(schema, key).into_iter().for_each(|below| visit(self, part, below));
        }
    }

    fn add_defaults_below(&self, value: &mut Value, schema: &Value) {
        let (resolved, type_name) = self.resolve(schema);
        if let Value::Object(fields) = value {
            for (key, property) in resolved["properties"].as_object().into_iter().flatten() {
                if let Some(default) = self.default_of(property).filter(|_| !fields.contains_key(key)) {
                    fields.insert(key.clone(), default.clone());
                }
            }
            // Go leaves out an empty list or map.
            let is_left_out = |key: &String, field: &Value| {
                let holds = self.below(schema, key).map(|below| self.holds(below));
                (holds == Some(Holds::List) && *field == json!([]))
                    || (holds == Some(Holds::Map) && *field == json!({}))
            };
            if self.is_built_in() || resolved["properties"].get("ownerReferences").is_some() {
                fields.retain(|key, field| {
                    !(is_left_out(key, field) || *field == false && is_never_false(type_name, key))
                });
            }
            if type_name == "Volume" && fields.len() == 1 {
                fields.insert("emptyDir".into(), json!({}));
            }
        }
        self.for_each_part(value, schema, Self::add_defaults_below);
    }

    fn repair_below(&self, value: &mut Value, schema: &Value) {
        let (resolved, type_name) = self.resolve(schema);
        let unstated = unstated(type_name, value);
        if let Value::Object(fields) = value {
            for (key, default) in unstated.as_object().into_iter().flatten() {
                fields.entry(key).or_insert_with(|| default.clone());
            }
            for key in resolved.texts("/required") {
                let example = || self.examples(key, &resolved["properties"][key]).into_iter().next();
                fields.entry(key).or_insert_with(|| example().unwrap_or_default());
            }
        }
        self.for_each_part(value, schema, Self::repair_below);
        match value {
            Value::Array(items) if self.is_built_in() || resolved["x-kubernetes-list-type"] == "map" => {
                make_distinct(items)
            }
            Value::Object(_) => make_consistent(type_name, value),
            _ => {}
        }
    }
}

/// The rules that tie one field of a type to another.
fn make_consistent(type_name: &str, value: &mut Value) {
    match type_name {
        "Subject" if value["kind"] == "ServiceAccount" => {
            drop(value.as_object_mut().map(|subject| subject.shift_remove("apiGroup")))
        }
        "PodSpec" => {
            if value.list("/containers").is_empty() {
                value["containers"] = json!([{"name": "main", "image": IMAGE}]);
            }
            add_mounted_volumes(value);
            add_host_settings(value);
        }
        _ => {}
    }
    // A workload's selector must match its template.
    let selected = value["selector"].get("matchLabels").unwrap_or(&value["selector"]).as_object().cloned();
    for (key, label) in selected.into_iter().flatten().filter(|(_, label)| label.is_string()) {
        if value["template"].is_object() {
            value["template"]["metadata"]["labels"][key] = label;
        }
    }
}

fn add_host_settings(pod: &mut Value) {
    let containers = ["/containers", "/initContainers"].into_iter().flat_map(|list| pod.list(list));
    let contexts: Vec<_> = containers.chain([&*pod]).map(|holder| holder["securityContext"].clone()).collect();
    if contexts.iter().any(|context| context["windowsOptions"]["hostProcess"] == true) {
        pod["hostNetwork"] = true.into();
    }
    if contexts.iter().any(|context| context["procMount"] == "Unmasked") {
        pod["hostUsers"] = false.into();
    }
}

fn add_mounted_volumes(pod: &mut Value) {
    let containers = pod.list("/containers").iter().chain(pod.list("/initContainers"));
    let mounted: Vec<_> =
        containers.flat_map(|it| it.list("/volumeMounts")).map(|mount| mount["name"].clone()).collect();
    for name in mounted {
        if pod.list("/volumes").iter().all(|volume| volume["name"] != name) {
            pod["volumes"] = [pod.list("/volumes"), &[json!({"name": name})]].concat().into();
        }
    }
}

fn make_distinct(items: &mut [Value]) {
    for key in IDENTITIES {
        let mut seen = HashSet::new();
        for (value, at) in items.iter_mut().filter_map(|item| item.get_mut(key)).zip(1..) {
            if !seen.insert(value.clone()) {
                *value = value
                    .as_i64()
                    .map_or_else(|| format!("{}-{at}", value.text("")).into(), |number| (number + at).into());
            }
        }
    }
}
