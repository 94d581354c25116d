//! The generated suite: against kubectl and a sleep, and at ten times the cases.

use std::time::{Duration, Instant};

use anyhow::Result;
use fencecheck_cluster::{Cluster, DEFAULT_VERSION, Provider, ServerSpec};

use crate::generate::{self, CASES, SCENARIOS};
use crate::measure::{Bench, Cost, Target, cost};

const SAMPLE: usize = 10;

pub async fn run(bench: &mut Bench) -> Result<()> {
    let measure = |name: &str, cases: usize| {
        generate::suite(bench.path(name).as_ref(), cases)?;
        cost(&bench.program("fencecheck", &["run", &bench.path(name), "--cluster", "local"]))
    };
    let (small, large): (Cost, Cost) = (measure("suite", CASES)?, measure("large-suite", CASES * 10)?);
    let by_hand: f64 = seconds_per_case_by_hand(bench).await? * (SCENARIOS * CASES) as f64;
    bench.report("60 scenarios of 10 cases, from cold", small.seconds, "s", Target::None);
    bench.report("the same with kubectl and a sleep, from a sample", by_hand, "s", Target::None);
    bench.report("  against that", by_hand / small.seconds, "x", Target::AtLeast(70.0));
    bench.report("  time at ten times the cases", large.seconds / small.seconds, "x", Target::AtMost(10.0));
    bench.report("  memory at ten times the cases", large.megabytes / small.megabytes, "x", Target::AtMost(10.0));
    Ok(())
}

/// The habit that fencecheck replaces, sleep and all.
async fn seconds_per_case_by_hand(bench: &Bench) -> Result<f64> {
    let cluster: Cluster =
        Cluster::start(&Provider::Local(DEFAULT_VERSION), &bench.tools, &ServerSpec::default()).await?;
    let kubeconfig: String = bench.path("by-hand.kubeconfig");
    cluster.kubeconfig.write(kubeconfig.as_ref())?;
    let kubectl = |arguments: &[&str]| cost(&bench.kubectl(arguments).env("KUBECONFIG", &kubeconfig));
    let started: Instant = Instant::now();
    for _ in 0..SAMPLE {
        kubectl(&["apply", "-f", &bench.path("suite/s01/policy.json")])?;
        tokio::time::sleep(Duration::from_secs(1)).await;
        kubectl(&["create", "--dry-run=server", "-f", &bench.path("suite/s01/object.json")])?;
    }
    Ok(started.elapsed().as_secs_f64() / SAMPLE as f64)
}
