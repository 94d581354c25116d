//! All the fence's mutants, against one cold run of the same scenarios for each.

use anyhow::Result;
use serde_json::Value;

use crate::measure::{Bench, Target, cost};

const SCENARIOS: &str = "k8s-the-label-is-the-boundary k8s-no-way-round k8s-exemptions k8s-limits k8s-owned-objects \
                         k8s-handover k8s-any-program k8s-every-credential k8s-kcp-workspaces";

pub fn run(bench: &mut Bench) -> Result<()> {
    let scenarios = SCENARIOS.split(' ').collect::<Vec<_>>();
    let flags = ["--cluster", "local", "--policy", "estate-boundary", "--accept", "ci/accepted-mutants.yaml"];
    let mutate = [&["mutate"], &scenarios[..], &flags].concat();
    let listed: Value = serde_json::from_str(
        &bench.program("fencecheck", &[&mutate[..], &["--list", "--format", "json"]].concat()).read()?,
    )?;
    let mutants: f64 = listed["mutants"].as_array().map_or(0, Vec::len) as f64;
    let all: f64 = cost(&bench.program("fencecheck", &mutate))?.seconds;
    let cold: f64 = cost(&bench.program("fencecheck", &[&["run"], &scenarios[..], &flags[..2]].concat()))?.seconds;
    bench.report("mutants of the fence", mutants, "", Target::AtLeast(50.0));
    bench.report("all of them against the fence's scenarios", all, "s", Target::AtMost(180.0));
    bench.report("one cold run of those scenarios", cold, "s", Target::None);
    bench.report("  against a cold run for each mutant", cold * mutants / all, "x", Target::AtLeast(4.0));
    Ok(())
}
