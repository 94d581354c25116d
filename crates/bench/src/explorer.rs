//! `init` on each benchmark policy, and `mutate` on what it wrote.

use std::fs;

use anyhow::Result;
use fencecheck_api::Object;
use serde_json::Value;

use crate::measure::{Bench, Target, cost, median};

const POLICIES: &str = "crates/bench/policies";

pub fn run(bench: &mut Bench) -> Result<()> {
    let (suite, mut times, mut complete) = (bench.path("explored"), Vec::new(), 0);
    let mut files: Vec<_> = fs::read_dir(POLICIES)?.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
    files.sort();
    for file in &files {
        let name = file.file_stem().unwrap_or_default().to_string_lossy();
        let scenario = format!("{suite}/{name}/scenario.yaml");
        times.push(
            cost(
                &bench.program("fencecheck", &["init", &file.to_string_lossy(), "-o", &scenario, "--cluster", "local"]),
            )?
            .seconds,
        );
        let text = fs::read_to_string(&scenario)?;
        if text.contains("# TODO") {
            println!("{name} lacks a case");
        } else {
            complete += 1;
        }
    }
    bench.report("benchmark policies", files.len() as f64, "", Target::AtLeast(30.0));
    bench.report(
        "  with a case for every kind and validation",
        100.0 * f64::from(complete) / files.len() as f64,
        "%",
        Target::AtLeast(90.0),
    );
    bench.report("  init, the median", median(times.clone()), "s", Target::None);
    bench.report("  init, the slowest", times.into_iter().fold(0.0, f64::max), "s", Target::AtMost(20.0));

    let started = std::time::Instant::now();
    let mutate = bench.program(
        "fencecheck",
        &["mutate", &suite, "--cluster", "local", "--no-search", "--min-score", "0", "--format", "json"],
    );
    let report: Value = serde_json::from_str(&mutate.stderr_null().read()?)?;
    let (seconds, mutants) = (started.elapsed().as_secs_f64(), report.list("/mutants").len() as f64);
    let sum = |key: &str| report.list("/scores").iter().filter_map(|it| it[key].as_f64()).sum::<f64>();
    for score in
        report.list("/scores").iter().filter(|it| it["caught"].as_f64() < it["viable"].as_f64().map(|all| all * 0.75))
    {
        println!("{} catches {} of {}", score.text("/policy"), score["caught"], score["viable"]);
    }
    bench.report("their mutants", mutants, "", Target::AtLeast(500.0));
    bench.report("  of the viable ones, caught", 100.0 * sum("caught") / sum("viable"), "%", Target::AtLeast(75.0));
    bench.report("  mutate, for each 500", seconds * 500.0 / mutants, "s", Target::AtMost(60.0));
    Ok(())
}
