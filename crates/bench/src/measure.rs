//! Times a program, and prints a figure beside its target.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use duct::Expression;
use fencecheck_cluster::Tools;
use tempfile::TempDir;

pub struct Bench {
    pub tools: Tools,
    pub kubectl: PathBuf,
    pub scratch: TempDir,
    /// Whether any target was missed.
    pub missed: bool,
    programs: PathBuf,
}

pub enum Target {
    AtMost(f64),
    AtLeast(f64),
    None,
}

#[derive(Clone, Copy)]
pub struct Cost {
    pub seconds: f64,
    /// The program's own peak resident memory, without its children's.
    pub megabytes: f64,
}

impl Bench {
    pub fn new(kubectl: PathBuf, tools: Tools) -> Result<Self> {
        let programs: PathBuf = std::env::current_exe()?.with_file_name("");
        Ok(Self { tools, kubectl, scratch: tempfile::tempdir()?, missed: false, programs })
    }

    /// One of the programs under test.
    pub fn program(&self, name: &str, arguments: &[&str]) -> Expression {
        duct::cmd(self.programs.join(name), arguments)
    }

    pub fn kubectl(&self, arguments: &[&str]) -> Expression {
        duct::cmd(&self.kubectl, arguments).env("KUBECACHEDIR", self.path("kube-cache"))
    }

    pub fn path(&self, name: &str) -> String {
        self.scratch.path().join(name).display().to_string()
    }

    pub fn report(&mut self, what: &str, value: f64, unit: &str, target: Target) {
        let (bound, is_met) = match target {
            Target::AtMost(most) => (format!("target at most {most}"), value <= most),
            Target::AtLeast(least) => (format!("target at least {least}"), value >= least),
            Target::None => (String::new(), true),
        };
        self.missed |= !is_met;
        println!(
            "{}",
            format!("{what:<62}{value:>9.2} {unit:<3} {bound}{}", if is_met { "" } else { "  MISSED" }).trim_end()
        );
    }
}

/// Runs a program, which must succeed.
pub fn cost(program: &Expression) -> Result<Cost> {
    let started: Instant = Instant::now();
    let running: duct::Handle = program.stderr_to_stdout().stdout_capture().unchecked().start()?;
    let status: String = format!("/proc/{}/status", running.pids()[0]);
    let mut megabytes: f64 = 0.0;
    while running.wait_timeout(Duration::from_millis(20))?.is_none() {
        let text: String = std::fs::read_to_string(&status).unwrap_or_default();
        let peak: Option<f64> =
            text.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse().ok());
        megabytes = megabytes.max(peak.unwrap_or_default() / 1000.0);
    }
    let seconds: f64 = started.elapsed().as_secs_f64();
    let output = running.into_output()?;
    ensure!(output.status.success(), "{program:?} failed:\n{}", String::from_utf8_lossy(&output.stdout));
    Ok(Cost { seconds, megabytes })
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The median time of several runs.
pub fn median_seconds(program: &Expression, runs: usize) -> Result<f64> {
    Ok(median((0..runs).map(|_| cost(program).map(|it| it.seconds)).collect::<Result<_>>()?))
}
