//! `impact` on 10,000 objects, against a server-side dry run of each with kubectl.

use std::fs;

use anyhow::Result;
use fencecheck_cluster::{Cluster, DEFAULT_VERSION, Provider, ServerSpec};
use serde_json::{Value, json};

use crate::measure::{Bench, Target, cost};

const OBJECTS: usize = 10_000;
const SAMPLE: usize = 40;
pub const POLICY: &str = "examples/image-registries/policy.yaml";

/// A quarter are Deployments, which the policy judges by their Pods.
fn object(number: usize, namespace: &str) -> Value {
    let (name, labels) = (format!("app-{number}"), json!({"app": format!("app-{number}")}));
    let (metadata, pod) = (
        json!({"name": name, "namespace": namespace, "labels": labels}),
        json!({"containers": [{"name": "main", "image": "registry.example.com/app:1"}]}),
    );
    let (api_version, kind, key, content) = match number % 4 {
        0 => (
            "apps/v1",
            "Deployment",
            "spec",
            json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}),
        ),
        1 => ("v1", "Pod", "spec", pod),
        2 => ("v1", "Service", "spec", json!({"selector": labels, "ports": [{"port": 80}]})),
        _ => ("v1", "ConfigMap", "data", json!({"key": "value"})),
    };
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, key: content})
}

/// As one YAML file, with a hundred to a namespace.
pub fn objects(count: usize) -> String {
    (0..count).map(|at| format!("---\n{:#}\n", object(at, &format!("team-{}", at / 100)))).collect()
}

pub async fn run(bench: &mut Bench) -> Result<()> {
    let (all, one) = (bench.path("objects.yaml"), bench.path("object.json"));
    fs::write(&all, objects(OBJECTS))?;
    let ours = cost(&bench.program("fencecheck", &["impact", POLICY, "--objects", &all, "--cluster", "local"]))?;

    let cluster = Cluster::start(&Provider::Local(DEFAULT_VERSION), &bench.tools, &ServerSpec::default()).await?;
    let kubeconfig = bench.path("impact.kubeconfig");
    cluster.kubeconfig.write(kubeconfig.as_ref())?;
    let kubectl = |arguments: &[&str]| cost(&bench.kubectl(arguments).env("KUBECONFIG", &kubeconfig));
    kubectl(&["apply", "-f", POLICY])?;
    let mut by_hand = 0.0;
    for at in 0..SAMPLE {
        fs::write(&one, object(at, "default").to_string())?;
        by_hand += kubectl(&["apply", "--dry-run=server", "-f", &one])?.seconds * (OBJECTS / SAMPLE) as f64;
    }
    bench.report("impact on 10,000 objects, from cold", ours.seconds, "s", Target::AtMost(30.0));
    bench.report("  its peak memory", ours.megabytes, "MB", Target::AtMost(300.0));
    bench.report("kubectl apply --dry-run=server for each, from a sample", by_hand, "s", Target::None);
    bench.report("  against that", by_hand / ours.seconds, "x", Target::AtLeast(10.0));
    Ok(())
}
