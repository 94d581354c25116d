//! Benchmarks. Each figure is a ratio of two things measured side by side in this run.
//!
//! `fencecheck-bench [scenario] [opa] [kind] [cases] [suite] [editing] [estate] [hardening] [mutate] [explorer] [review] [impact]` runs those parts, by default all. It uses the
//! `fencecheck` and `estate` beside it, from the repository's root. `fencecheck-bench generate DIR` only writes the suite.
//! `fencecheck-bench first-run` builds two commits from nothing.
//! `fencecheck-bench others DIR` measures the search on the policies in that folder.
//! `fencecheck-bench engines DIR…` measures the translation on the tests of those libraries.

mod cases;
mod editing;
mod engines;
mod estates;
mod explorer;
mod first_run;
mod generate;
mod hardening;
mod impact;
mod measure;
mod mutants;
mod others;
mod review;
mod scenario;
mod suite;

use std::process::ExitCode;

use anyhow::Result;
use fencecheck_cluster::{Program, Tools};

use measure::Bench;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode> {
    let parts: Vec<String> = std::env::args().skip(1).collect();
    if let [command, folder] = &parts[..]
        && command == "generate"
    {
        return generate::suite(folder.as_ref(), generate::CASES).map(|()| ExitCode::SUCCESS);
    }
    let tools: Tools = Tools::new(None)?;
    let mut bench: Bench = Bench::new(tools.get(Program::Kubectl).await?, tools)?;
    if let [part, folder] = &parts[..]
        && part == "others"
    {
        others::run(&mut bench, folder.as_ref())?;
        return Ok(u8::from(bench.missed).into());
    }
    if let [part, folders @ ..] = &parts[..]
        && part == "engines"
    {
        anyhow::ensure!(!folders.is_empty(), "name the folder of gatekeeper-library, of kyverno/policies, or both");
        engines::run(&mut bench, folders)?;
        return Ok(u8::from(bench.missed).into());
    }
    let wants = |part: &str| parts.is_empty() || parts.iter().any(|it| it == part);
    if wants("scenario") {
        scenario::local(&mut bench).await?;
    }
    if wants("opa") {
        scenario::on_opa(&mut bench)?;
    }
    if wants("kind") {
        scenario::on_kind(&mut bench)?;
    }
    if wants("cases") {
        cases::run(&mut bench)?;
    }
    if wants("suite") {
        suite::run(&mut bench).await?;
    }
    if wants("editing") {
        editing::run(&mut bench)?;
    }
    if parts.iter().any(|part| part == "first-run") {
        first_run::run(&mut bench)?;
    }
    if wants("estate") {
        estates::run(&mut bench).await?;
    }
    if wants("hardening") {
        hardening::run(&mut bench).await?;
    }
    if wants("mutate") {
        mutants::run(&mut bench)?;
    }
    if wants("explorer") {
        explorer::run(&mut bench)?;
    }
    if wants("review") {
        review::run(&mut bench)?;
    }
    if wants("impact") {
        impact::run(&mut bench).await?;
    }
    Ok(u8::from(bench.missed).into())
}
