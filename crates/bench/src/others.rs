//! `init`, `mutate` and `diff` on other people's policies. Each folder that holds manifests is one policy.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Result, ensure};
use fencecheck_api::Object;
use fencecheck_manifest::{Node, Source, read_objects};
use itertools::Itertools;
use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::measure::{Bench, Target, median};

/// Of the mutants that each scenario catches, so many go to `diff`.
const MUTANTS_TO_DIFF: usize = 3;

/// What one policy came to.
#[derive(Default)]
struct Outcome {
    init_seconds: f64,
    is_complete: bool,
    caught: f64,
    viable: f64,
    /// The exit code and the seconds of each `diff`.
    diffs: Vec<(Option<i32>, f64)>,
}

fn manifests_in(folder: &Path) -> Vec<(PathBuf, Vec<PathBuf>)> {
    let files = WalkDir::new(folder).sort_by_file_name().into_iter().flatten().map(|entry| entry.into_path());
    let manifests = files.filter(|path| path.extension().is_some_and(|ending| ending == "yaml"));
    manifests.into_group_map_by(|path| path.with_file_name("")).into_iter().sorted().collect()
}

fn evenly_sampled<T>(all: Vec<T>, most: usize) -> impl Iterator<Item = T> {
    let step = all.len().div_ceil(most).max(1);
    all.into_iter().skip(step / 2).step_by(step)
}

/// Each mutant by its description, with its original's place among the objects.
fn mutants_by_description(nodes: &[Node]) -> HashMap<String, (usize, Value)> {
    let mut all = HashMap::new();
    for (at, node) in nodes.iter().enumerate() {
        for (description, mutant) in fencecheck_mutate::mutated(node) {
            all.entry(description).or_insert((at, mutant));
        }
    }
    all
}

fn with_mutant(nodes: &[Node], (at, mutant): &(usize, Value)) -> Value {
    let mut items = nodes.iter().map(Node::json).collect_vec();
    items[*at] = mutant.clone();
    json!({"apiVersion": "v1", "kind": "List", "items": items})
}

fn line_of_catch(mutant: &Value) -> Option<usize> {
    mutant.text("/detail").trim_end_matches('.').rsplit(':').next()?.parse().ok()
}

fn exit_and_seconds(bench: &Bench, arguments: &[&str]) -> Result<(Option<i32>, f64)> {
    let (command, started) =
        (bench.program("fencecheck", &[arguments, &["--cluster", "local"]].concat()), Instant::now());
    let code = command.stderr_null().stdout_null().unchecked().run()?.status.code();
    Ok((code, started.elapsed().as_secs_f64()))
}

fn diffs(
    bench: &Bench,
    folder: &str,
    files: &[PathBuf],
    scenario: &str,
    mutants: &[Value],
) -> Result<Vec<(Option<i32>, f64)>> {
    let mut nodes = Vec::new();
    for file in files {
        nodes.extend(read_objects(&Source::read(file, "")?)?);
    }
    // A catch under other params says nothing of the answers under those in the folder.
    let own_params = scenario.lines().take_while(|line| !line.ends_with("under other params")).count();
    let changes_an_answer =
        |mutant: &&Value| mutant["verdict"] == "caught" && line_of_catch(mutant).is_some_and(|line| line <= own_params);
    let descriptions = mutants.iter().filter(changes_an_answer).map(|mutant| mutant.text("/description"));
    let known = mutants_by_description(&nodes);
    let sides = descriptions.filter_map(|description| known.get_key_value(description)).collect();
    let (new, mut all) = (bench.path("mutant.json"), Vec::new());
    for (description, mutant) in evenly_sampled(sides, MUTANTS_TO_DIFF) {
        fs::write(&new, with_mutant(&nodes, mutant).to_string())?;
        let (code, seconds) = exit_and_seconds(bench, &["diff", folder, &new])?;
        if code != Some(1) {
            println!("  diff exits {} for {description}", code.unwrap_or_default());
        }
        all.push((code, seconds));
    }
    Ok(all)
}

fn measure(bench: &Bench, folder: &str, files: &[PathBuf], scenario: &str) -> Result<Outcome> {
    let (code, init_seconds) = exit_and_seconds(bench, &["init", folder, "-o", scenario])?;
    if code != Some(0) {
        return Ok(Outcome { init_seconds, ..Outcome::default() });
    }
    let report = |arguments: &[&str]| -> Result<Value> {
        let command =
            bench.program("fencecheck", &[arguments, &[scenario, "--cluster", "local", "--format", "json"]].concat());
        Ok(serde_json::from_str(&command.stderr_null().unchecked().read()?)?)
    };
    let (run, mutate) = (report(&["run"])?, report(&["mutate", "--no-search"])?);
    let validations = run.list("/coverage").iter().flat_map(|policy| policy.list("/validations")).collect_vec();
    let text = fs::read_to_string(scenario)?;
    let is_written = !text.contains("claim: TODO");
    let is_complete =
        is_written && run["exitCode"] == 0 && validations.iter().all(|validation| validation["decided"] == true);
    let sum = |key: &str| mutate.list("/scores").iter().filter_map(|score| score[key].as_f64()).sum::<f64>();
    let diffs = diffs(bench, folder, files, &text, mutate.list("/mutants"))?;
    Ok(Outcome { init_seconds, is_complete, caught: sum("caught"), viable: sum("viable"), diffs })
}

pub fn run(bench: &mut Bench, folder: &Path) -> Result<()> {
    let mut all = Vec::new();
    for (at, (folder, files)) in manifests_in(folder).into_iter().enumerate() {
        let one =
            measure(bench, &folder.to_string_lossy(), &files, &bench.path(&format!("others/{at}/scenario.yaml")))?;
        let (name, lack) =
            (folder.file_name().unwrap_or_default().display(), if one.is_complete { "" } else { ", incomplete" });
        println!("{name}: {:.1} s, catches {} of {}{lack}", one.init_seconds, one.caught, one.viable);
        all.push(one);
    }
    let diffs = all.iter().flat_map(|one| &one.diffs).collect_vec();
    ensure!(!diffs.is_empty(), "{} holds no policy with a mutant that was caught", folder.display());
    let share = |part: usize, whole: usize| 100.0 * part as f64 / whole as f64;
    let exits = |code: i32| diffs.iter().filter(|(exit, _)| *exit == Some(code)).count();
    let (caught, viable) = all.iter().fold((0.0, 0.0), |sum, one| (sum.0 + one.caught, sum.1 + one.viable));
    bench.report("other people's policies", all.len() as f64, "", Target::None);
    bench.report(
        "  with a case for every validation",
        share(all.iter().filter(|one| one.is_complete).count(), all.len()),
        "%",
        Target::AtLeast(90.0),
    );
    bench.report("their viable mutants", viable, "", Target::None);
    bench.report("  caught", 100.0 * caught / viable, "%", Target::AtLeast(90.0));
    bench.report("caught mutants that went to diff", diffs.len() as f64, "", Target::None);
    bench.report("  exit 1", share(exits(1), diffs.len()), "%", Target::AtLeast(95.0));
    bench.report("  exit 0", exits(0) as f64, "", Target::AtMost(0.0));
    let times = [
        ("init", all.iter().map(|one| one.init_seconds).collect_vec()),
        ("diff", diffs.iter().map(|(_, seconds)| *seconds).collect()),
    ];
    for (command, seconds) in times {
        bench.report(&format!("{command}, the median"), median(seconds.clone()), "s", Target::AtMost(10.0));
        bench.report(
            &format!("{command}, the slowest"),
            seconds.into_iter().fold(0.0, f64::max),
            "s",
            Target::AtMost(30.0),
        );
    }
    Ok(())
}
