//! The smallest valid object of a kind, and a Pod's place in each workload.

use fencecheck_api::{Object, Resource};
use serde_json::{Value, json};

pub(crate) const IMAGE: &str = "registry.example.com/app:1.0";

/// The full name and the kind of each resource that is a Pod or makes Pods.
pub const WORKLOADS: [(&str, &str); 8] = [
    ("pods", "Pod"),
    ("deployments.apps", "Deployment"),
    ("statefulsets.apps", "StatefulSet"),
    ("daemonsets.apps", "DaemonSet"),
    ("replicasets.apps", "ReplicaSet"),
    ("replicationcontrollers", "ReplicationController"),
    ("jobs.batch", "Job"),
    ("cronjobs.batch", "CronJob"),
];

pub(crate) fn is_a_workload_name(kind: &str) -> bool {
    WORKLOADS.iter().any(|(_, it)| *it == kind)
}

/// Where an object has its Pod's `spec`, when it is a workload.
pub fn pod_spec_pointer(object: &Value) -> Option<&'static str> {
    match (object.group(), object.kind()) {
        ("", "Pod") => Some("/spec"),
        ("", "PodTemplate") => Some("/template/spec"),
        ("batch", "CronJob") => Some("/spec/jobTemplate/spec/template/spec"),
        ("" | "apps" | "batch", kind) if is_a_workload_name(kind) => Some("/spec/template/spec"),
        _ => None,
    }
}

/// An object of this kind with a name, and with what the server requires of the common kinds.
pub fn sample(kind: &Resource) -> Value {
    let (labels, containers) = (json!({"sample": "pod"}), json!([{"name": "main", "image": IMAGE}]));
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": containers}});
    let job = json!({"template": {"spec": {"restartPolicy": "Never", "containers": containers}}});
    let reference = |kind: &str| json!({"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": "sample"});
    let storage = json!({"storage": "1Gi"});
    let rest = match kind.full_name().as_str() {
        "pods" => json!({"spec": {"containers": containers}}),
        "bindings" => json!({"target": {"name": "sample"}}),
        "podtemplates" => json!({"template": template}),
        "replicationcontrollers" => json!({"spec": {"selector": labels, "template": template}}),
        "statefulsets.apps" => {
            json!({"spec": {"serviceName": "sample", "selector": {"matchLabels": labels}, "template": template}})
        }
        "deployments.apps" | "daemonsets.apps" | "replicasets.apps" => {
            json!({"spec": {"selector": {"matchLabels": labels}, "template": template}})
        }
        "jobs.batch" => json!({"spec": job}),
        "cronjobs.batch" => json!({"spec": {"schedule": "0 0 1 1 *", "jobTemplate": {"spec": job}}}),
        "endpointslices.discovery.k8s.io" => json!({"addressType": "IPv4", "endpoints": []}),
        "leases.coordination.k8s.io" | "nodes" => json!({"spec": {}}),
        "resourceslices.resource.k8s.io" => {
            let pool = json!({"name": "sample", "generation": 1, "resourceSliceCount": 1});
            json!({"spec": {"driver": "app.example.com", "pool": pool}})
        }
        "services" => json!({"spec": {"ports": [{"port": 80}]}}),
        "persistentvolumeclaims" => {
            json!({"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": storage}}})
        }
        "persistentvolumes" => {
            json!({"spec": {"accessModes": ["ReadWriteOnce"], "capacity": storage, "hostPath": {"path": "/sample"}}})
        }
        "ingresses.networking.k8s.io" => json!({"spec": {"rules": [{"host": "app.example.com", "http": {}}]}}),
        "networkpolicies.networking.k8s.io" => json!({"spec": {"podSelector": {}}}),
        "roles.rbac.authorization.k8s.io" | "clusterroles.rbac.authorization.k8s.io" => json!({"rules": [{}]}),
        "rolebindings.rbac.authorization.k8s.io" | "clusterrolebindings.rbac.authorization.k8s.io" => {
            json!({"roleRef": reference("ClusterRole"), "subjects": [reference("User")]})
        }
        "horizontalpodautoscalers.autoscaling" => {
            json!({"spec": {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "absent"}, "maxReplicas": 10}})
        }
        "poddisruptionbudgets.policy" => json!({"spec": {"selector": {"matchLabels": labels}}}),
        "customresourcedefinitions.apiextensions.k8s.io" => {
            json!({"metadata": {"name": "samples.example.com"}, "spec": {
                "group": "example.com", "scope": "Namespaced", "names": {"kind": "Sample", "plural": "samples"},
                "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}],
            }})
        }
        _ => json!({}),
    };
    let mut object = json!({"apiVersion": kind.api_version(), "kind": kind.kind, "metadata": {"name": "sample"}});
    rest.as_object().into_iter().flatten().for_each(|(key, value)| object[key] = value.clone());
    object
}

/// One workload with the Pod, the labels and the annotations of another.
pub fn transplant(from: &Value, into: &Value) -> Option<Value> {
    let (source, target, mut object) = (pod_spec_pointer(from)?, pod_spec_pointer(into)?, into.clone());
    let (source, target) = (source.strip_suffix("/spec")?, target.strip_suffix("/spec")?);
    let mut spec = from.pointer(source)?["spec"].clone();
    spec.as_object_mut()?.shift_remove("restartPolicy");
    if let Some(policy) = into.pointer(target)?["spec"].get("restartPolicy") {
        spec["restartPolicy"] = policy.clone();
    }
    object.pointer_mut(target)?["spec"] = spec;
    for (source, target) in [(source, target), ("", "")] {
        for map in ["labels", "annotations"] {
            for (key, value) in from.pointer(source)?["metadata"][map].as_object().into_iter().flatten() {
                object.pointer_mut(target)?["metadata"][map][key] = value.clone();
            }
        }
    }
    Some(object)
}
