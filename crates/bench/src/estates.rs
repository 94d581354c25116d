//! `estate` against kubectl on many ConfigMaps, and what the fence adds to a write.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::Result;
use fencecheck_api::{Api, Poll, Request, Resource};
use fencecheck_cluster::{Cluster, DEFAULT_VERSION, Provider, ServerSpec};
use fencecheck_identity::User;
use serde_json::json;

use crate::measure::{Bench, Cost, Target, cost, median, median_seconds};

const ROUNDS: usize = 3;
const WRITES: usize = 500;

pub async fn run(bench: &mut Bench) -> Result<()> {
    let cluster: Cluster =
        Cluster::start(&Provider::Local(DEFAULT_VERSION), &bench.tools, &ServerSpec::default()).await?;
    let kubeconfig: String = bench.path("estate.kubeconfig");
    cluster.kubeconfig.write(kubeconfig.as_ref())?;
    let kubectl = |arguments: &[&str]| bench.kubectl(arguments).env("KUBECONFIG", &kubeconfig);
    let estate = |arguments: &[&str]| bench.program("estate", arguments).env("KUBECONFIG", &kubeconfig);
    let root = |name: &str, objects: usize| {
        let object = |number: usize| {
            format!(
                "---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: c{number}\n  namespace: {name}\ndata:\n  key: value-{number}\n"
            )
        };
        fs::create_dir(bench.path(name))?;
        fs::write(bench.path(&format!("{name}/estate.yaml")), format!("estate: {name}\n"))?;
        fs::write(bench.path(&format!("{name}/all.yaml")), (0..objects).map(object).collect::<String>())?;
        cost(&kubectl(&["create", "namespace", name])).map(|_| bench.path(name))
    };

    let by_kubectl = |folder: String| {
        let file: String = folder + "/all.yaml";
        let apply: Cost = cost(&kubectl(&["apply", "--server-side", "-f", &file]))?;
        anyhow::Ok([apply, cost(&kubectl(&["diff", "--server-side", "-f", &file]))?])
    };
    let by_estate = |folder: String| {
        let apply: Cost = cost(&estate(&["apply", "-auto-approve", "-chdir", &folder]))?;
        let plan = estate(&["plan", "-detailed-exitcode", "-chdir", &folder]);
        anyhow::Ok([apply, Cost { seconds: median_seconds(&plan, 5)?, ..cost(&plan)? }])
    };
    // The server slows as it fills, so the three take turns.
    let mut rounds: Vec<Vec<Cost>> = Vec::new();
    for round in 0..ROUNDS {
        let kubectls: [Cost; 2] = by_kubectl(root(&format!("kubectl-{round}"), 1000)?)?;
        let small: [Cost; 2] = by_estate(root(&format!("small-{round}"), 1000)?)?;
        rounds.push([kubectls, small, by_estate(root(&format!("large-{round}"), 10_000)?)?].concat());
    }
    let [kubectl_apply, kubectl_diff, apply, plan, large_apply, large_plan] = std::array::from_fn(|at| Cost {
        seconds: median(rounds.iter().map(|round| round[at].seconds).collect()),
        megabytes: rounds.iter().map(|round| round[at].megabytes).fold(0.0, f64::max),
    });
    let (kubectl_apply, kubectl_diff) = (kubectl_apply.seconds, kubectl_diff.seconds);
    cost(&kubectl(&["apply", "-f", "live/kubernetes/estate-boundary.yaml"]))?;
    cost(&kubectl(&["create", "rolebinding", "holder", "--clusterrole=edit", "--user=holder", "-n", "default"]))?;
    cost(&estate(&["grant", "app", "user:holder"]))?;
    let (plain, fenced) =
        write_times(&cluster.admin.impersonating(User::new("holder", ["system:authenticated"]))).await?;

    bench.report("1,000 ConfigMaps: kubectl apply --server-side", kubectl_apply, "s", Target::None);
    bench.report("1,000 ConfigMaps: first estate apply", apply.seconds, "s", Target::None);
    bench.report("  against kubectl", kubectl_apply / apply.seconds, "x", Target::AtLeast(1.5));
    bench.report("1,000 ConfigMaps: kubectl diff --server-side", kubectl_diff, "s", Target::None);
    bench.report("1,000 ConfigMaps: unchanged estate plan", plan.seconds, "s", Target::None);
    bench.report("  against kubectl", kubectl_diff / plan.seconds, "x", Target::AtLeast(5.0));
    bench.report(
        "10,000 ConfigMaps: apply against 1,000",
        large_apply.seconds / apply.seconds,
        "x",
        Target::AtMost(12.0),
    );
    bench.report("10,000 ConfigMaps: plan against 1,000", large_plan.seconds / plan.seconds, "x", Target::AtMost(12.0));
    bench.report(
        "10,000 ConfigMaps: peak memory",
        large_apply.megabytes.max(large_plan.megabytes),
        "MB",
        Target::AtMost(300.0),
    );
    bench.report("a create without the label", plain, "ms", Target::None);
    bench.report("a create through the fence", fenced, "ms", Target::None);
    bench.report("  against the one without", fenced / plain, "x", Target::None);
    Ok(())
}

/// The median milliseconds of a holder's create, without and with the label, taken in turns.
async fn write_times(holder: &Api) -> Result<(f64, f64)> {
    let create = |label: &str, value: &str| -> Request {
        Resource::config_maps()
            .create(json!({"metadata": {"generateName": "write-", "namespace": "default", "labels": {label: value}}}))
    };
    let poll: Poll = Poll::new("the fence to take force", Duration::from_secs(20));
    while !holder.send(&create("tofu-estate", "other").dry()).await?.message().contains("estate-boundary") {
        poll.again().await?;
    }
    let mut times: [Vec<f64>; 2] = Default::default();
    for _ in 0..WRITES {
        for (times, label) in times.iter_mut().zip(["team", "tofu-estate"]) {
            let started: Instant = Instant::now();
            holder.fetch(&create(label, "app")).await?;
            times.push(started.elapsed().as_secs_f64() * 1000.0);
        }
    }
    Ok(times.map(median).into())
}
