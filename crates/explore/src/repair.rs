//! Gives an edited object what the server requires beside the edit, such as a name for a new volume.

use std::collections::HashSet;

use fencecheck_api::Object;
use serde_json::{Value, json};

use crate::samples::IMAGE;
use crate::schema::{Holds, Schema};

/// No two items of a list may share one of these.
const IDENTITIES: [&str; 4] = ["name", "containerPort", "port", "mountPath"];

/// What a type needs that its schema does not say, unless the value has one of the alternatives.
fn unstated(type_name: &str, value: &Value) -> Value {
    let lacks = |keys: &[&str]| keys.iter().all(|key| value.get(key).is_none());
    match type_name {
        "Container" => json!({"image": IMAGE}),
        "Probe" if lacks(&["exec", "httpGet", "grpc"]) => json!({"tcpSocket": {}}),
        "LifecycleHandler" if lacks(&["httpGet", "sleep", "tcpSocket"]) => json!({"exec": {}}),
        "ExecAction" => json!({"command": ["true"]}),
        "ConfigMapVolumeSource"
        | "ConfigMapEnvSource"
        | "ConfigMapKeySelector"
        | "SecretEnvSource"
        | "SecretKeySelector"
        | "LocalObjectReference" => json!({"name": "sample"}),
        "SecretVolumeSource" => json!({"secretName": "sample"}),
        "EnvFromSource" if lacks(&["secretRef"]) => json!({"configMapRef": {}}),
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

fn placeholder(name: &str, schema: &Value, holds: &Holds) -> Value {
    match holds {
        _ if schema.get("default").is_some_and(|it| *it != "" && *it != 0) => schema["default"].clone(),
        Holds::Flag => false.into(),
        Holds::Number | Holds::NumberOrText if name.to_lowercase().ends_with("port") => 80.into(),
        Holds::Number | Holds::NumberOrText => schema["minimum"].as_i64().unwrap_or(1).max(1).into(),
        Holds::OneOf(choices) => choices.first().cloned().unwrap_or_default(),
        Holds::Quantity => "1".into(),
        Holds::Text if name.to_lowercase().ends_with("path") => "/sample".into(),
        Holds::Text => {
            schema["pattern"].as_str().and_then(crate::values::matching_text).unwrap_or_else(|| "sample".into()).into()
        }
        Holds::Fields | Holds::Map(_) => json!({}),
        Holds::List(item) => json!([placeholder(name, &schema["items"], item)]),
    }
}

pub(crate) fn repair(value: &mut Value, of: &Value, schema: &Schema) {
    let (resolved, type_name) = schema.resolve(of);
    if let Value::Array(items) = value {
        items.iter_mut().for_each(|item| repair(item, &resolved["items"], schema));
        return make_distinct(items);
    }
    if !value.is_object() {
        return;
    }
    for (key, default) in unstated(type_name, value).as_object().into_iter().flatten() {
        if value.get(key).is_none() {
            value[key] = default.clone();
        }
    }
    for key in resolved.texts("/required") {
        if value.get(key).is_none() {
            let property = &resolved["properties"][key];
            value[key] = placeholder(key, property, &schema.holds(property));
        }
    }
    if type_name == "Subject" && value["kind"] == "ServiceAccount" {
        value.as_object_mut().map(|subject| subject.shift_remove("apiGroup"));
    }
    for (key, below) in value.as_object_mut().into_iter().flatten() {
        if let Some(property) = resolved["properties"].get(key) {
            repair(below, property, schema);
        }
    }
    if type_name == "PodSpec" {
        add_mounted_volumes(value);
    }
    // A workload's selector must match its template.
    let selected = value["selector"].get("matchLabels").unwrap_or(&value["selector"]).as_object().cloned();
    for (key, label) in selected.into_iter().flatten().filter(|(_, label)| label.is_string()) {
        if value["template"].is_object() {
            value["template"]["metadata"]["labels"][key] = label;
        }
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
