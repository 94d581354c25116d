//! What controllers make from a workload, and what a Pod needs before the server takes it.

use fencecheck_api::{Object, Resource};
use fencecheck_identity::{ServiceAccount, User};
use serde_json::{Value, json};

const REVISION: &str = "5d8f7c9b64";
const ANY_UID: &str = "00000000-0000-4000-8000-000000000000";
const TOLERATED_BY_DAEMONS: [(&str, &str); 6] = [
    ("not-ready", "NoExecute"),
    ("unreachable", "NoExecute"),
    ("disk-pressure", "NoSchedule"),
    ("memory-pressure", "NoSchedule"),
    ("pid-pressure", "NoSchedule"),
    ("unschedulable", "NoSchedule"),
];

/// The controller that acts for a kind, and the resource that it creates.
pub fn controller_of(kind: &str) -> Option<(User, &'static str)> {
    let (controller, resource) = match kind {
        "Deployment" => ("deployment-controller", "replicasets.apps"),
        "CronJob" => ("cronjob-controller", "jobs.batch"),
        "ReplicaSet" => ("replicaset-controller", "pods"),
        "StatefulSet" => ("statefulset-controller", "pods"),
        "DaemonSet" => ("daemon-set-controller", "pods"),
        "ReplicationController" => ("replication-controller", "pods"),
        "Job" => ("job-controller", "pods"),
        _ => return None,
    };
    Some((ServiceAccount::new("kube-system", controller)?.user().authenticated(), resource))
}

/// The objects that a workload's controller would create next.
pub fn offspring(owner: &Value) -> Vec<Value> {
    if crate::samples::pod_spec_pointer(owner).is_none() || controller_of(owner.kind()).is_none() {
        return Vec::new();
    }
    // A Deployment keeps its earlier revisions so.
    if owner.kind() == "ReplicaSet" && owner.is_owned() && owner["spec"]["replicas"] == 0 {
        return Vec::new();
    }
    let name = if owner.name().is_empty() { "generated" } else { owner.name() };
    let uid = if owner.uid().is_empty() { ANY_UID } else { owner.uid() };
    let reference = json!({
        "apiVersion": owner["apiVersion"], "kind": owner.kind(), "name": name, "uid": uid,
        "controller": true, "blockOwnerDeletion": true,
    });
    let made = |api_version: &str, kind: &str, template: &Value| {
        let metadata = json!({
            "generateName": format!("{name}-"), "namespace": owner.namespace(), "ownerReferences": [reference],
            "labels": template["metadata"]["labels"].as_object(), "annotations": template["metadata"]["annotations"],
        });
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": template["spec"].as_object()})
    };
    let (spec, mut template) = (&owner["spec"], owner["spec"]["template"].clone());
    let mut child = made("v1", "Pod", &template);
    let mut claims = Vec::new();
    match owner.kind() {
        "CronJob" => child = made("batch/v1", "Job", &spec["jobTemplate"]),
        "Deployment" => {
            template["metadata"]["labels"]["pod-template-hash"] = REVISION.into();
            child = made("apps/v1", "ReplicaSet", &template);
            child["metadata"]["annotations"] = owner["metadata"]["annotations"].clone();
            child["spec"] = json!({"replicas": spec["replicas"].as_i64().unwrap_or_default().max(1), "selector": spec["selector"], "template": template});
        }
        "DaemonSet" => {
            child["metadata"]["labels"]["controller-revision-hash"] = REVISION.into();
            let added = TOLERATED_BY_DAEMONS.map(|(key, effect)| {
                json!({"key": format!("node.kubernetes.io/{key}"), "operator": "Exists", "effect": effect})
            });
            child["spec"]["tolerations"] = [child.list("/spec/tolerations"), &added].concat().into();
        }
        "StatefulSet" => {
            let pod = format!("{name}-0");
            child["metadata"]["name"] = pod.as_str().into();
            child["metadata"]["labels"]["statefulset.kubernetes.io/pod-name"] = pod.as_str().into();
            child["metadata"]["labels"]["controller-revision-hash"] = REVISION.into();
            let mut volumes = child.list("/spec/volumes").to_vec();
            for template in spec.list("/volumeClaimTemplates") {
                let mut claim = made("v1", "PersistentVolumeClaim", template);
                claim["metadata"]["name"] = format!("{}-{pod}", template.name()).into();
                claim["metadata"]["ownerReferences"] = Value::Null;
                for (key, value) in spec["selector"]["matchLabels"].as_object().into_iter().flatten() {
                    claim["metadata"]["labels"][key] = value.clone();
                }
                volumes.retain(|volume| volume["name"] != template.name());
                volumes.push(json!({"name": template.name(), "persistentVolumeClaim": {"claimName": claim.name()}}));
                claims.push(claim);
            }
            child["spec"]["volumes"] = volumes.into();
        }
        _ => {}
    }
    [vec![child], claims].concat()
}

/// The smallest ServiceAccounts, PriorityClass and RuntimeClass with the names that a Pod uses.
pub fn prerequisites(pod: &Value) -> Vec<Value> {
    if !Resource::pods().is_kind_of(pod) {
        return Vec::new();
    }
    let named = |field: &str| pod["spec"][field].as_str().filter(|name| !name.is_empty());
    let account = |name: &str| json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, "namespace": pod.namespace()}});
    let priority = named("priorityClassName").filter(|name| !name.starts_with("system-")).map(|name| {
        let value = pod["spec"]["priority"].as_i64().unwrap_or_default();
        json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}, "value": value})
    });
    let runtime = named("runtimeClassName").map(|name| {
        json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": name}, "handler": "runc"})
    });
    let own = named("serviceAccountName").or(named("serviceAccount")).filter(|name| *name != "default");
    own.map(account).into_iter().chain(priority).chain(runtime).collect()
}
