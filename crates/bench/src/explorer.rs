//! `init` on each benchmark policy, and `mutate` on what it wrote.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use fencecheck_api::Object;
use serde_json::{Value, json};

use crate::measure::{Bench, Target, cost, median};

const POLICIES: &str = "crates/bench/policies";

pub fn policy_files() -> Result<Vec<PathBuf>> {
    let mut files: Vec<_> = fs::read_dir(POLICIES)?.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
    files.sort();
    Ok(files)
}

pub fn run(bench: &mut Bench) -> Result<()> {
    let (suite, mut times, mut complete) = (bench.path("explored"), Vec::new(), 0);
    let files = policy_files()?;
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
        if text.contains("# TODO: add a write that") || text.contains("claim: TODO") {
            println!("{name} lacks a case");
        } else {
            complete += 1;
        }
    }
    bench.report("benchmark policies", files.len() as f64, "", Target::AtLeast(30.0));
    bench.report(
        "  with a case for every validation",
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
    bench.report("  of the viable ones, caught", 100.0 * sum("caught") / sum("viable"), "%", Target::AtLeast(90.0));
    bench.report("  mutate, for each 500", seconds * 500.0 / mutants, "s", Target::AtMost(30.0));
    let (short, long) = (long_policy(bench, 10)?, long_policy(bench, 100)?);
    bench.report("init with 100 validations, to init with 10", long / short, "x", Target::AtMost(10.0));
    Ok(())
}

/// The seconds that `init` takes to reach so many validations, each of which requires something of a Pod.
fn long_policy(bench: &Bench, count: usize) -> Result<f64> {
    let expression = |at: usize| match at % 4 {
        0 => format!("object.metadata.?labels[?'label-{at}'].orValue('') == 'on'"),
        1 => format!("object.spec.containers.all(c, !c.image.startsWith('registry-{at}.example/'))"),
        2 => format!("!has(object.metadata.annotations) || !('note-{at}' in object.metadata.annotations)"),
        _ => format!("object.spec.containers.all(c, c.?env.orValue([]).all(e, e.name != 'VARIABLE_{at}'))"),
    };
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
    let validations: Value =
        (0..count).map(|at| json!({"expression": expression(at), "message": format!("rule {at}.")})).collect();
    let policy = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingAdmissionPolicy", "metadata": {"name": "long"},
        "spec": {"matchConstraints": {"resourceRules": [rule]}, "validations": validations}});
    let [file, scenario] = ["json", "yaml"].map(|ending| bench.path(&format!("long-{count}.{ending}")));
    fs::write(&file, policy.to_string())?;
    let seconds = cost(&bench.program("fencecheck", &["init", &file, "-o", &scenario, "--cluster", "local"]))?.seconds;
    let text = fs::read_to_string(&scenario)?;
    ensure!(
        (0..count).all(|at| text.contains(&format!("message: rule {at}."))),
        "init misses one of {count} validations"
    );
    Ok(seconds)
}
