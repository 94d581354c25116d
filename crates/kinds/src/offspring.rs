//! What controllers make from a workload, and what a Pod needs before the server takes it.

use fencecheck_api::{Object, Resource};
use fencecheck_identity::{ServiceAccount, User};
use serde_json::{Value, json};

const REVISION: &str = "5d8f7c9b64";
const REVISION_LABEL: &str = "controller-revision-hash";
const COMPLETION_INDEX: &str = "batch.kubernetes.io/job-completion-index";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// One moment, in minutes since 1970 and as a time.
const SCHEDULED: (u32, &str) = (29_453_760, "2026-01-01T00:00:00Z");
const ANY_NODE: &str = "node-1";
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
    let (name, resource) = match kind {
        "Deployment" => ("deployment-controller", "replicasets.apps"),
        "CronJob" => ("cronjob-controller", "jobs.batch"),
        "ReplicaSet" => ("replicaset-controller", "pods"),
        "StatefulSet" => ("statefulset-controller", "pods"),
        "DaemonSet" => ("daemon-set-controller", "pods"),
        "ReplicationController" => ("replication-controller", "pods"),
        "Job" => ("job-controller", "pods"),
        _ => return None,
    };
    Some((controller(name), resource))
}

/// The account of the controller that deletes what has lost its owner.
pub const GARBAGE_COLLECTOR: &str = "generic-garbage-collector";
/// The account of the controller that empties a deleted namespace.
pub const NAMESPACE_CONTROLLER: &str = "namespace-controller";

/// Whom the server sees when the controller with this account writes.
pub fn controller(account: &str) -> User {
    ServiceAccount::new("kube-system", account).map(|account| account.user().authenticated()).unwrap_or_default()
}

/// The objects that controllers would create next for a workload or a Pod, each with the controller that would.
pub fn offspring(owner: &Value) -> Vec<(User, Value)> {
    let controller = match Resource::pods().is_kind_of(owner) {
        true => Some(controller("ephemeral-volume-controller")),
        false => controller_of(owner.kind()).map(|(user, _)| user),
    };
    let Some(controller) = controller.filter(|_| crate::samples::pod_spec_pointer(owner).is_some()) else {
        return Vec::new();
    };
    let made = match owner.kind() {
        // A Deployment keeps its earlier revisions so.
        "ReplicaSet" if owner.is_owned() && owner["spec"]["replicas"] == 0 => Vec::new(),
        "Pod" => ephemeral_claims(owner),
        "Deployment" => vec![replica_set(owner)],
        "CronJob" => vec![scheduled_job(owner)],
        "Job" => vec![job_pod(owner)],
        "DaemonSet" => vec![revision(owner), daemon_pod(owner)],
        "StatefulSet" => [revision(owner)].into_iter().chain(first_member(owner)).collect(),
        _ => vec![pod(owner)],
    };
    made.into_iter().map(|object| (controller.clone(), object)).collect()
}

fn name_of(owner: &Value) -> String {
    if owner.name().is_empty() {
        format!("{:.58}x7k2p", owner.text("/metadata/generateName"))
    } else {
        owner.name().into()
    }
}

fn uid_of(owner: &Value) -> &str {
    if owner.uid().is_empty() { ANY_UID } else { owner.uid() }
}

fn extend(map: &mut Value, more: &Value) {
    more.as_object().into_iter().flatten().for_each(|(key, value)| map[key] = value.clone());
}

fn push(list: &mut Value, item: Value) {
    *list = list.list("").iter().cloned().chain([item]).collect();
}

/// An object with a template's labels, annotations and spec, and no name yet.
fn from_template(owner: &Value, [api_version, kind]: [&str; 2], template: &Value) -> Value {
    let reference = json!({
        "apiVersion": owner["apiVersion"], "kind": owner.kind(), "name": name_of(owner), "uid": uid_of(owner),
        "controller": true, "blockOwnerDeletion": true,
    });
    let metadata = json!({
        "namespace": owner.namespace(), "ownerReferences": [reference],
        "labels": template["metadata"]["labels"].as_object(), "annotations": template["metadata"]["annotations"].as_object(),
    });
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": template["spec"].as_object()})
}

fn pod(owner: &Value) -> Value {
    let template = &owner["spec"]["template"];
    let mut pod = from_template(owner, ["v1", "Pod"], template);
    pod["metadata"]["generateName"] = format!("{}-", name_of(owner)).into();
    pod["metadata"]["finalizers"] = template["metadata"]["finalizers"].clone();
    pod
}

/// A Deployment that is scaled to nothing is judged by the Pod that it would have.
fn replica_set(deployment: &Value) -> Value {
    let (spec, mut template) = (&deployment["spec"], deployment["spec"]["template"].clone());
    let replicas = spec["replicas"].as_u64().unwrap_or(1).max(1);
    let surge = match &spec["strategy"]["rollingUpdate"]["maxSurge"] {
        Value::String(share) => (replicas * share.trim_end_matches('%').parse().unwrap_or(0)).div_ceil(100),
        count => count.as_u64().unwrap_or_default(),
    };
    template["metadata"]["labels"]["pod-template-hash"] = REVISION.into();
    let mut set = from_template(deployment, ["apps/v1", "ReplicaSet"], &template);
    set["metadata"]["name"] = format!("{}-{REVISION}", name_of(deployment)).into();
    set["metadata"]["annotations"] = deployment["metadata"]["annotations"].clone();
    set["metadata"]["annotations"].as_object_mut().map(|all| all.shift_remove(LAST_APPLIED));
    for (key, number) in [("revision", 1), ("desired-replicas", replicas), ("max-replicas", replicas + surge)] {
        set["metadata"]["annotations"][format!("deployment.kubernetes.io/{key}")] = number.to_string().into();
    }
    set["spec"] = json!({
        "replicas": replicas, "minReadySeconds": spec["minReadySeconds"], "selector": spec["selector"], "template": template,
    });
    set["spec"]["selector"]["matchLabels"]["pod-template-hash"] = REVISION.into();
    set
}

fn scheduled_job(cron_job: &Value) -> Value {
    let mut job = from_template(cron_job, ["batch/v1", "Job"], &cron_job["spec"]["jobTemplate"]);
    let (minutes, time) = SCHEDULED;
    job["metadata"]["name"] = format!("{}-{minutes}", name_of(cron_job)).into();
    job["metadata"]["annotations"]["batch.kubernetes.io/cronjob-scheduled-timestamp"] = time.into();
    job
}

fn job_pod(job: &Value) -> Value {
    let (mut pod, name) = (pod(job), name_of(job));
    push(&mut pod["metadata"]["finalizers"], "batch.kubernetes.io/job-tracking".into());
    // The server adds these to a Job's template, and this Job may not have been through it.
    for prefix in ["", "batch.kubernetes.io/"].into_iter().filter(|_| job["spec"]["manualSelector"] != true) {
        pod["metadata"]["labels"][format!("{prefix}job-name")] = name.as_str().into();
        pod["metadata"]["labels"][format!("{prefix}controller-uid")] = uid_of(job).into();
    }
    if job["spec"]["completionMode"] == "Indexed" {
        pod["metadata"]["generateName"] = format!("{name}-0-").into();
        pod["metadata"]["labels"][COMPLETION_INDEX] = "0".into();
        pod["metadata"]["annotations"][COMPLETION_INDEX] = "0".into();
        if job["spec"]["backoffLimitPerIndex"].is_number() {
            pod["metadata"]["annotations"]["batch.kubernetes.io/job-index-failure-count"] = "0".into();
        }
        pod["spec"]["hostname"] = format!("{name}-0").into();
        let field = json!({"apiVersion": "v1", "fieldPath": format!("metadata.labels['{COMPLETION_INDEX}']")});
        let variable = json!({"name": "JOB_COMPLETION_INDEX", "valueFrom": {"fieldRef": field}});
        for list in ["initContainers", "containers"] {
            let containers = pod["spec"].get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
            let lacking = containers.filter(|it| it.list("/env").iter().all(|own| own["name"] != variable["name"]));
            lacking.for_each(|container| push(&mut container["env"], variable.clone()));
        }
    }
    pod
}

/// The record of its template that a DaemonSet or a StatefulSet keeps.
fn revision(owner: &Value) -> Value {
    let mut template = owner["spec"]["template"].clone();
    let mut revision = from_template(owner, ["apps/v1", "ControllerRevision"], &template);
    let hash_label = if owner.kind() == "DaemonSet" { REVISION_LABEL } else { "controller.kubernetes.io/hash" };
    revision["metadata"]["name"] = format!("{}-{REVISION}", name_of(owner)).into();
    revision["metadata"]["labels"][hash_label] = REVISION.into();
    revision["metadata"]["annotations"] = owner["metadata"]["annotations"].clone();
    template["$patch"] = "replace".into();
    revision.as_object_mut().map(|fields| fields.shift_remove("spec"));
    extend(&mut revision, &json!({"data": {"spec": {"template": template}}, "revision": 1}));
    revision
}

fn daemon_pod(daemon_set: &Value) -> Value {
    let mut pod = pod(daemon_set);
    extend(&mut pod["metadata"]["labels"], &json!({REVISION_LABEL: REVISION, "pod-template-generation": "1"}));
    let on_the_hosts_network = (pod["spec"]["hostNetwork"] == true).then_some(("network-unavailable", "NoSchedule"));
    for (key, effect) in TOLERATED_BY_DAEMONS.into_iter().chain(on_the_hosts_network) {
        let added = json!({"key": format!("node.kubernetes.io/{key}"), "operator": "Exists", "effect": effect});
        let is_it = |own: &&mut Value| ["key", "operator", "effect"].iter().all(|field| own[field] == added[field]);
        match pod["spec"]["tolerations"].as_array_mut().into_iter().flatten().find(is_it) {
            Some(own) => *own = added,
            None => push(&mut pod["spec"]["tolerations"], added),
        }
    }
    let on_one_node = json!([{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [ANY_NODE]}]}]);
    pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
        json!({"nodeSelectorTerms": on_one_node});
    pod
}

/// A StatefulSet's first Pod, and that Pod's claims.
fn first_member(set: &Value) -> Vec<Value> {
    let (spec, mut pod) = (&set["spec"], pod(set));
    let ordinal = spec["ordinals"]["start"].as_u64().unwrap_or_default().to_string();
    let name = format!("{}-{ordinal}", name_of(set));
    pod["metadata"]["name"] = name.as_str().into();
    let labels = json!({
        "statefulset.kubernetes.io/pod-name": name, "apps.kubernetes.io/pod-index": ordinal,
        REVISION_LABEL: format!("{}-{REVISION}", name_of(set)),
    });
    extend(&mut pod["metadata"]["labels"], &labels);
    extend(&mut pod["spec"], &json!({"hostname": name, "subdomain": spec["serviceName"]}));
    let (mut claims, mut volumes) = (Vec::new(), Vec::new());
    for template in spec.list("/volumeClaimTemplates") {
        let mut claim = from_template(set, ["v1", "PersistentVolumeClaim"], template);
        claim["metadata"]["name"] = format!("{}-{name}", template.name()).into();
        claim["metadata"]["ownerReferences"] = Value::Null;
        claim["metadata"]["finalizers"] = template["metadata"]["finalizers"].clone();
        extend(&mut claim["metadata"]["labels"], &spec["selector"]["matchLabels"]);
        volumes.push(json!({"name": template.name(), "persistentVolumeClaim": {"claimName": claim.name()}}));
        claims.push(claim);
    }
    let is_its_own = |volume: &&Value| spec.list("/volumeClaimTemplates").iter().all(|it| volume["name"] != it.name());
    volumes.extend(pod.list("/spec/volumes").iter().filter(is_its_own).cloned());
    pod["spec"]["volumes"] = volumes.into();
    [vec![pod], claims].concat()
}

fn ephemeral_claims(pod: &Value) -> Vec<Value> {
    let claim = |volume: &Value| {
        let template = volume.pointer("/ephemeral/volumeClaimTemplate")?;
        let mut claim = from_template(pod, ["v1", "PersistentVolumeClaim"], template);
        claim["metadata"]["name"] = format!("{}-{}", name_of(pod), volume.text("/name")).into();
        Some(claim)
    };
    pod.list("/spec/volumes").iter().filter_map(claim).collect()
}

/// The smallest ServiceAccounts, PriorityClass and RuntimeClass with the names that a Pod or a token's Secret uses.
pub fn prerequisites(pod: &Value) -> Vec<Value> {
    let account = |name: &str| json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, "namespace": pod.namespace()}});
    if !Resource::pods().is_kind_of(pod) {
        let token_of = pod["metadata"]["annotations"]["kubernetes.io/service-account.name"].as_str();
        return token_of.filter(|_| Resource::secrets().is_kind_of(pod)).map(account).into_iter().collect();
    }
    let named = |field: &str| pod["spec"][field].as_str().filter(|name| !name.is_empty());
    // A Pod that states what its class would give it is refused unless the two agree.
    let with = |mut class: Value, key: &str, value: Option<Value>| {
        value.into_iter().for_each(|value| class[key] = value);
        class
    };
    let priority = named("priorityClassName").filter(|name| !name.starts_with("system-")).map(|name| {
        let value = pod["spec"]["priority"].as_i64().unwrap_or_default();
        let class = json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}, "value": value});
        with(class, "preemptionPolicy", pod["spec"].get("preemptionPolicy").cloned())
    });
    let runtime = named("runtimeClassName").map(|name| {
        let class = json!({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": name}, "handler": "runc"});
        with(class, "overhead", pod["spec"].get("overhead").map(|amounts| json!({"podFixed": amounts})))
    });
    let own = named("serviceAccountName").or(named("serviceAccount")).filter(|name| *name != "default");
    own.map(account).into_iter().chain(priority).chain(runtime).collect()
}
