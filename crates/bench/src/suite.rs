//! The generated suite: against kubectl and a sleep, at ten times the cases, and under `--watch`.

use std::fs;
use std::io::{BufRead, BufReader};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fencecheck_cluster::{Cluster, DEFAULT_VERSION, Provider, ServerSpec};

use crate::generate::{self, CASES, SCENARIOS};
use crate::measure::{Bench, Cost, Target, cost, median};

const SAMPLE: usize = 10;
const SAVES: usize = 5;

pub async fn run(bench: &mut Bench) -> Result<()> {
    let measure = |name: &str, cases: usize| {
        generate::suite(bench.path(name).as_ref(), cases)?;
        cost(&bench.program("fencecheck", &["run", &bench.path(name), "--cluster", "local"]))
    };
    let (small, large): (Cost, Cost) = (measure("suite", CASES)?, measure("large-suite", CASES * 10)?);
    let by_hand: f64 = seconds_per_case_by_hand(bench).await? * (SCENARIOS * CASES) as f64;
    bench.report("60 scenarios of 10 cases, from cold", small.seconds, "s", Target::AtMost(60.0));
    bench.report("the same with kubectl and a sleep, from a sample", by_hand, "s", Target::None);
    bench.report("  against that", by_hand / small.seconds, "x", Target::AtLeast(50.0));
    bench.report("  time at ten times the cases", large.seconds / small.seconds, "x", Target::AtMost(10.0));
    bench.report("  memory at ten times the cases", large.megabytes / small.megabytes, "x", Target::AtMost(10.0));
    let rerun: f64 = watch_rerun(bench)?;
    bench.report("a --watch rerun of a scenario with custom params", rerun, "s", Target::AtMost(2.0));
    let second = warm_run(bench)?;
    bench.report("a second run with --warm", second, "s", Target::AtMost(1.5));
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

/// The median of the runs after the first, each started as soon as the last has ended.
fn warm_run(bench: &Bench) -> Result<f64> {
    let run =
        |idle: &str| cost(&bench.program("fencecheck", &["run", &bench.path("suite/s01"), "--cluster", "local", idle]));
    run("--warm=1m")?;
    let times = (1..=SAVES).map(|at| Ok(run(if at == SAVES { "--warm=0s" } else { "--warm=1m" })?.seconds));
    Ok(median(times.collect::<Result<_>>()?))
}

/// From the save to the totals line.
fn watch_rerun(bench: &Bench) -> Result<f64> {
    let (folder, policy) = (bench.path("suite/s00"), bench.path("suite/s00/policy.json"));
    let watching = bench
        .program("fencecheck", &["run", &folder, "--cluster", "local", "--watch"])
        .stderr_to_stdout()
        .unchecked()
        .reader()?;
    let mut lines = BufReader::new(&watching).lines().map_while(Result::ok);
    let mut wait_for = |start: &str| lines.find(|line| line.starts_with(start)).context("--watch ended");
    let mut times: Vec<f64> = Vec::new();
    for _ in 0..SAVES {
        wait_for("watching")?;
        let started: Instant = Instant::now();
        fs::write(&policy, fs::read(&policy)?)?;
        ensure!(wait_for("scenarios:")?.starts_with("scenarios: 1 ok"), "the rerun failed");
        times.push(started.elapsed().as_secs_f64());
    }
    duct::cmd!("kill", watching.pids()[0].to_string()).run()?;
    lines.for_each(drop);
    Ok(median(times))
}
