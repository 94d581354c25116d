//! How long a command takes to answer again after an edit to the policy, under `--warm` and `--watch`.

use std::fs;
use std::io::{BufRead, BufReader};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::generate::{self, CASES};
use crate::measure::{Bench, Target, cost, median};

const EDITS: usize = 7;

/// A command that passes, and a policy that it reads.
struct Repeated<'a> {
    words: Vec<&'a str>,
    policy: &'a str,
    /// Text in one of its expressions, before which a space changes no answer.
    in_expression: &'a str,
    /// The start of its last line.
    totals: &'a str,
}

impl Repeated<'_> {
    fn edit(&self) -> Result<()> {
        let text = fs::read_to_string(self.policy)?;
        ensure!(text.contains(self.in_expression), "{} has no {}", self.policy, self.in_expression);
        Ok(fs::write(self.policy, text.replace(self.in_expression, &format!(" {}", self.in_expression)))?)
    }

    fn with(&self, bench: &Bench, flag: &str) -> duct::Expression {
        bench.program("fencecheck", &[&self.words[..], &["--cluster", "local", flag]].concat())
    }

    /// Each run starts as soon as the last has ended, so it also waits for the reset after that one.
    fn warm(&self, bench: &Bench) -> Result<f64> {
        cost(&self.with(bench, "--warm=1m"))?;
        let again = |edit: usize| {
            self.edit()?;
            Ok(cost(&self.with(bench, if edit == EDITS { "--warm=0s" } else { "--warm=1m" }))?.seconds)
        };
        Ok(median((1..=EDITS).map(again).collect::<Result<_>>()?))
    }

    /// From the save to the totals line.
    fn watched(&self, bench: &Bench) -> Result<f64> {
        let watching = self.with(bench, "--watch").stderr_to_stdout().unchecked().reader()?;
        let mut lines = BufReader::new(&watching).lines().map_while(Result::ok);
        let mut wait_for = |start: &str| lines.find(|line| line.starts_with(start)).context("--watch ended");
        let mut times: Vec<f64> = Vec::new();
        for _ in 0..EDITS {
            wait_for("watching")?;
            let started = Instant::now();
            self.edit()?;
            let (label, _) = self.totals.split_once(' ').unwrap_or_default();
            ensure!(wait_for(label)?.starts_with(self.totals), "the rerun failed");
            times.push(started.elapsed().as_secs_f64());
        }
        duct::cmd!("kill", watching.pids()[0].to_string()).run()?;
        lines.for_each(drop);
        Ok(median(times))
    }
}

pub fn run(bench: &mut Bench) -> Result<()> {
    let [scenario, its_policy, policy, pods] =
        ["edited", "edited/policy.json", "registries/policy.yaml", "registries/pods.yaml"].map(|name| bench.path(name));
    generate::one(scenario.as_ref(), 1, CASES)?;
    fs::create_dir(bench.path("registries"))?;
    fs::copy(crate::impact::POLICY, &policy)?;
    fs::write(&pods, crate::impact::objects(4))?;
    let asking = |command: &'static str| Repeated {
        words: vec![command, &policy, "--objects", &pods],
        policy: &policy,
        in_expression: ".startsWith(",
        totals: "objects: 4 allowed",
    };
    let running =
        Repeated { words: vec!["run", &scenario], policy: &its_policy, in_expression: "<=", totals: "scenarios: 1 ok" };
    for command in [running, asking("impact"), asking("explain")] {
        let name = command.words[0];
        let cold = cost(&bench.program("fencecheck", &[&command.words[..], &["--cluster", "local"]].concat()))?.seconds;
        let (warm, watched) = (command.warm(bench)?, command.watched(bench)?);
        bench.report(&format!("{name}, from cold"), cold, "s", Target::None);
        bench.report("  again after an edit, with --warm", warm, "s", Target::AtMost(1.5));
        bench.report("  again after an edit, with --watch", watched, "s", Target::AtMost(1.5));
    }
    Ok(())
}
