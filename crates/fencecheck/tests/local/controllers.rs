//! What `impact` takes a workload's controllers to create is what the real ones create.

use fencecheck_api::Object;
use fencecheck_case::differences;
use fencecheck_kinds::offspring;
use regex::Regex;
use serde_json::{Value, json};

use crate::support::*;

/// Each kind of workload, with the fields that change what its controller makes.
fn workloads() -> Vec<Value> {
    let claim = json!({
        "metadata": {"labels": {"of": "claim"}, "annotations": {"of": "claim"}},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    });
    let mut named_claim = claim.clone();
    named_claim["metadata"]["name"] = "data".into();
    let workload = |(kind, name, mut spec): (&str, &str, Value)| {
        let template = json!({
            "metadata": {"labels": {"app": name}, "annotations": {"of": "pod"}, "finalizers": ["example.com/hold"]},
            "spec": {
                "hostNetwork": true, "restartPolicy": if kind.ends_with("Job") { "Never" } else { "Always" },
                "initContainers": [{"name": "first", "image": "a"}], "containers": [{"name": "main", "image": "a"}],
                "volumes": [{"name": "tmp", "ephemeral": {"volumeClaimTemplate": claim}}],
                "tolerations": [{"key": "node.kubernetes.io/not-ready", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 5}],
            },
        });
        let (version, selector) = match kind {
            "Job" | "CronJob" => ("batch/v1", Value::Null),
            "ReplicationController" => ("v1", json!({"app": name})),
            _ => ("apps/v1", json!({"matchLabels": {"app": name}})),
        };
        if kind == "CronJob" {
            spec["jobTemplate"] = json!({"metadata": {"labels": {"of": "job"}, "annotations": {"of": "job"}}, "spec": {"template": template}});
        } else {
            (spec["template"], spec["selector"]) = (template, selector);
        }
        let metadata =
            json!({"name": name, "namespace": name, "labels": {"of": "owner"}, "annotations": {"of": "owner"}});
        json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec})
    };
    let all = [
        ("Deployment", "deployment", json!({"minReadySeconds": 3})),
        ("ReplicaSet", "set", json!({})),
        ("ReplicationController", "controller", json!({})),
        (
            "StatefulSet",
            "stateful",
            json!({"serviceName": "db", "ordinals": {"start": 3}, "volumeClaimTemplates": [named_claim]}),
        ),
        ("DaemonSet", "daemon", json!({})),
        ("Job", "job", json!({})),
        ("Job", "indexed", json!({"completionMode": "Indexed", "completions": 1, "backoffLimitPerIndex": 1})),
        ("CronJob", "cron", json!({"schedule": "0 0 1 1 *"})),
    ];
    all.map(workload).into()
}

/// Without hashes, times and what the server generates, and without empty values.
fn steady(value: &Value) -> Option<Value> {
    let varying =
        Regex::new(r"^([a-z-]+-)?[0-9a-f]{8}-[0-9a-f-]{27}$|^\d{4}-\d\d-.*Z$|\b[bcdf4-9]{7,10}\b|\b\d{8}\b").unwrap();
    fn walk(value: &Value, varying: &Regex) -> Option<Value> {
        match value {
            Value::Null => None,
            Value::String(text) => Some(varying.replace_all(text, "*").into()),
            Value::Array(items) => {
                Some(items.iter().filter_map(|it| walk(it, varying)).collect()).filter(|_| !items.is_empty())
            }
            Value::Object(fields) => {
                let kept = fields.iter().filter(|(key, _)| !["status", "creationTimestamp"].contains(&key.as_str()));
                Some(kept.filter_map(|(key, it)| Some((key.clone(), walk(it, varying)?))).collect())
                    .filter(|it| *it != json!({}))
            }
            other => Some(other.clone()),
        }
    }
    walk(value, &varying)
}

#[test]
fn the_real_controllers_create_what_impact_judges() {
    let server = Server::new();
    server.apply(r#"{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node-1"}}"#);
    for workload in workloads() {
        server.kubectl(&format!("create namespace {}", workload.name()));
        server.feed("kubectl create -f -", &workload.to_string()).exits(0);
    }
    // With a run that is overdue, the CronJob starts one at once.
    let overdue = r#"{"status": {"lastScheduleTime": "2020-06-01T00:00:00Z"}}"#;
    server.kubectl(&format!("patch cronjob/cron -n cron --subresource=status --type=merge -p '{overdue}'"));

    // The log has each object as its controller sent it, with the server's defaults.
    let sent = |namespace: &str, kind: &str, user: &str| {
        let log = server.audit_log();
        let entries =
            log.lines().filter(|line| line.contains(user)).filter_map(|line| serde_json::from_str::<Value>(line).ok());
        entries.into_iter().find(|it| {
            it["verb"] == "create"
                && it["responseStatus"]["code"] == 201
                && it["user"]["username"] == user
                && it["objectRef"]["namespace"] == namespace
                && it["requestObject"]["kind"] == kind
        })
    };
    let (mut owners, mut compared) = (workloads(), 0);
    while let Some(owner) = owners.pop() {
        let namespace = owner.namespace();
        let live = server.get(&format!("{} -n {namespace}", owner.kind()))["items"][0].take();
        for (controller, ours) in offspring(&live) {
            let what = format!("the {} of {} {namespace}", ours.kind(), owner.kind());
            wait_until(&what, || sent(namespace, ours.kind(), &controller.username).is_some());
            let mut real = sent(namespace, ours.kind(), &controller.username).unwrap()["requestObject"].take();
            real["metadata"]["namespace"] = namespace.into();
            let defaults = differences(&steady(&ours).unwrap(), &steady(&real).unwrap());
            let is_a_default = |path: &str| DEFAULTS.iter().any(|it| path.ends_with(it));
            let wrong: Vec<_> = defaults
                .iter()
                .filter(|it| it.first.is_some() || !is_a_default(&it.path))
                .map(ToString::to_string)
                .collect();
            assert!(wrong.is_empty(), "{what}:\n{}", wrong.join("\n"));
            owners.push(ours);
            compared += 1;
        }
    }
    let creates = server
        .audit_log()
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .filter(|it| {
            let is_routine = ["events", "serviceaccounts", "configmaps"].contains(&it.text("/objectRef/resource"));
            let is_ours = workloads().iter().any(|workload| it["objectRef"]["namespace"] == workload.name());
            it["verb"] == "create"
                && it["responseStatus"]["code"] == 201
                && it.text("/user/username").contains("kube-system")
                && is_ours
                && !is_routine
        })
        .count();
    assert_eq!((compared, creates), (21, 21));
}

/// What the server fills in as it decodes a Pod or a Job, and leaves out of a template.
const DEFAULTS: [&str; 9] = [
    "/enableServiceLinks",
    "/spec/parallelism",
    "/spec/completions",
    "/spec/backoffLimit",
    "/spec/completionMode",
    "/spec/suspend",
    "/spec/manualSelector",
    "/spec/podReplacementPolicy",
    "/spec/volumeMode",
];
