//! One scenario from a cold start, with 600 cases and with 6,000.

use std::fs;

use anyhow::Result;

use crate::generate;
use crate::measure::{Bench, Target, cost, median};

const ROUNDS: usize = 3;

pub fn run(bench: &mut Bench) -> Result<()> {
    let mut times = [Vec::new(), Vec::new()];
    for (cases, size) in [600, 6000].into_iter().zip(0..).cycle().take(2 * ROUNDS) {
        let folder = bench.path(&format!("cases-{cases}"));
        generate::one(folder.as_ref(), 1, cases)?;
        times[size].push(cost(&bench.program("fencecheck", &["run", &folder, "--cluster", "local"]))?.seconds);
        fs::remove_dir_all(folder)?;
    }
    let [few, many] = times.map(median);
    bench.report("one scenario of 600 cases, from cold", few, "s", Target::None);
    bench.report("  time with 6,000", many / few, "x", Target::AtMost(2.0));
    Ok(())
}
