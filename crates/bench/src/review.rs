//! `review` on each benchmark policy from cold, and on a folder of them with the checks' flawed examples.

use std::fs;
use std::path::Path;

use anyhow::Result;
use fencecheck_review::CHECKS;

use crate::explorer::policy_files;
use crate::measure::{Bench, Target, cost, median};

const IN_THE_FOLDER: usize = 60;

/// The baseline makes a finding a success, and leaves a policy whose review did not finish a failure.
fn seconds(bench: &Bench, path: &Path) -> Result<f64> {
    let flags = ["--cluster", "local", "--allow-untested", "--write-baseline", &bench.path("findings.yaml")];
    Ok(cost(&bench.program("fencecheck", &[&["review", &path.to_string_lossy()], &flags[..]].concat()))?.seconds)
}

pub fn run(bench: &mut Bench) -> Result<()> {
    let files = policy_files()?;
    let times: Vec<f64> = files.iter().map(|file| seconds(bench, file)).collect::<Result<_>>()?;
    let own: Vec<String> = files.iter().map(fs::read_to_string).collect::<Result<_, _>>()?;
    let all = own.into_iter().chain(CHECKS.iter().map(|check| check.example.flawed()));
    let folder = bench.scratch.path().join("reviewed");
    for (at, text) in all.take(IN_THE_FOLDER).enumerate() {
        fs::create_dir_all(folder.join(at.to_string()))?;
        fs::write(folder.join(format!("{at}/policy.yaml")), text)?;
    }
    let (together, typical) = (seconds(bench, &folder)?, median(times.clone()));
    bench.report("review of one policy from cold, the median", typical, "s", Target::AtMost(20.0));
    bench.report("  the slowest", times.into_iter().fold(0.0, f64::max), "s", Target::None);
    bench.report("review of a folder of 60", together, "s", Target::AtMost(300.0));
    bench.report("  to 60 times that median", together / typical / IN_THE_FOLDER as f64, "x", Target::None);
    Ok(())
}
