//! The README's first command with nothing built and nothing fetched, against the same at an earlier commit.

use std::fs;

use anyhow::Result;

use crate::measure::{Bench, Target, cost};

/// The release before `review`, `explain` and the other engines.
const EARLIER: &str = "1daa6e0";

fn seconds(bench: &Bench, commit: &str) -> Result<f64> {
    let checkout = bench.scratch.path().join(commit);
    fs::create_dir(&checkout)?;
    duct::cmd!("git", "archive", commit).pipe(duct::cmd!("tar", "-x").dir(&checkout)).run()?;
    let cargo = |arguments: &[&str]| {
        let cargo = duct::cmd("cargo", arguments).dir(&checkout).env("CARGO_TARGET_DIR", checkout.join("target"));
        cost(&cargo.env("FENCECHECK_CACHE_DIR", checkout.join("cache")))
    };
    cargo(&["fetch", "--locked"])?;
    let first = cargo(&["run", "--", "run", "k8s-the-label-is-the-boundary", "--cluster", "local"])?;
    fs::remove_dir_all(&checkout)?;
    Ok(first.seconds)
}

pub fn run(bench: &mut Bench) -> Result<()> {
    let (earlier, now) = (seconds(bench, EARLIER)?, seconds(bench, "HEAD")?);
    bench.report(&format!("the README's first command at {EARLIER}"), earlier, "s", Target::None);
    bench.report("the same at HEAD", now, "s", Target::None);
    bench.report("  against that", now / earlier, "x", Target::AtMost(1.0));
    Ok(())
}
