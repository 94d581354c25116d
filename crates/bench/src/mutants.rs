//! All the fence's mutants, against one cold run of the same scenarios for each.

use anyhow::Result;
use serde_json::Value;

use crate::measure::{Bench, Target, cost};

pub fn run(bench: &mut Bench) -> Result<()> {
    let mutate: [&str; 8] = [
        "mutate",
        "scenarios",
        "--cluster",
        "local",
        "--policy",
        "estate-boundary",
        "--accept",
        "ci/accepted-mutants.yaml",
    ];
    let listed: Value = serde_json::from_str(
        &bench.program("fencecheck", &[&mutate[..], &["--list", "--format", "json"]].concat()).read()?,
    )?;
    let mutants: f64 = listed["mutants"].as_array().map_or(0, Vec::len) as f64;
    let all: f64 = cost(&bench.program("fencecheck", &mutate))?.seconds;
    let cold: f64 = cost(&bench.program("fencecheck", &["run", "scenarios", "--cluster", "local"]))?.seconds;
    bench.report("mutants of the fence", mutants, "", Target::AtLeast(50.0));
    bench.report("all of them against the shipped scenarios", all, "s", Target::AtMost(180.0));
    bench.report("one cold run of those scenarios", cold, "s", Target::None);
    bench.report("  against a cold run for each mutant", cold * mutants / all, "x", Target::AtLeast(4.0));
    Ok(())
}
