//! The commands that `--watch` and `--warm` repeat on control planes that stay up.

use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use fencecheck_cluster::Tools;
use fencecheck_events::Event;
use fencecheck_manifest::Problem;
use fencecheck_runner::Pool;
use fencecheck_scenario::{Scenario, load};
use itertools::Itertools;

use crate::arguments::{ClusterChoice, Command, Impacting, Question, Repeating, Reports, Running, Suite};
use crate::output::Output;
use crate::questions;
use crate::selection::Selection;
use crate::suite::{Task, choose, environments, new_pool, run_all, wanted_cluster};

#[derive(Clone, Copy)]
pub enum Repeatable<'a> {
    Run(&'a Suite, &'a Running),
    /// `impact` or `explain`, with the stored objects of the latter.
    Impact(&'a Question, &'a Impacting, &'a [String]),
}

impl<'a> Repeatable<'a> {
    pub fn of(command: &'a Command) -> Option<Self> {
        match command {
            Command::Run { suite, how } => Some(Self::Run(suite, how)),
            Command::Ask(question @ Question::Impact(how)) => Some(Self::Impact(question, how, &[])),
            Command::Ask(question @ Question::Explain(how)) => Some(Self::Impact(question, &how.impacting, &how.old)),
            _ => None,
        }
    }

    pub fn repeating(self) -> &'a Repeating {
        match self {
            Self::Run(_, how) => &how.repeating,
            Self::Impact(_, how, _) => &how.repeating,
        }
    }

    pub fn reports(self) -> &'a Reports {
        match self {
            Self::Run(suite, _) => &suite.reports,
            Self::Impact(_, how, _) => &how.reports,
        }
    }

    /// Fails when no edit of a file could make a second run work.
    pub async fn check(self, tools: &Tools) -> Result<()> {
        let is_warm = self.repeating().warm.is_some();
        let flag = if is_warm { "--warm" } else { "--watch" };
        let cause = match self {
            Self::Run(suite, _) if suite.kubernetes.iter().unique().count() > 1 => "takes one Kubernetes version",
            Self::Run(suite, _) if is_warm && suite.cluster == ClusterChoice::Existing => {
                "is for clusters that fencecheck creates"
            }
            Self::Run(suite, how) => {
                return environments(suite, &wanted_cluster(suite, &Task::Run(how))?, tools).map(drop);
            }
            Self::Impact(_, how, old) if subjects(how, old).any(|path| !can_be_read_again(path)) => {
                "cannot read standard input or a pipe; save it in a file"
            }
            Self::Impact(_, how, _) => return how.venue.environment(tools, None).await.map(drop),
        };
        bail!(Problem::new(format!("{flag} {cause}")))
    }

    /// Adds all that decides which control planes it gets.
    pub fn hash_clusters(self, hasher: &mut impl Hasher) {
        match self {
            Self::Run(suite, _) => {
                (suite.cluster as u8, &suite.kubernetes, &suite.kind_image, suite.credential as u8, suite.jobs)
                    .hash(hasher)
            }
            Self::Impact(_, Impacting { venue, .. }, _) => {
                ("impact", venue.cluster as u8, &venue.kubernetes, &venue.kind_image).hash(hasher)
            }
        }
    }

    /// The files and folders that it reads, as far as can be told now.
    pub fn inputs(self) -> Result<Vec<PathBuf>> {
        let named: Vec<PathBuf> = match self {
            Self::Run(suite, _) => Selection::find(&suite.scenarios)?.editable_files(),
            Self::Impact(_, how, old) => subjects(how, old).map(PathBuf::from).collect(),
        };
        // The policy of `impact` may be a scenario too.
        let scenarios = if matches!(self, Self::Run(..)) { &named[..] } else { &named[..1] };
        let of_scenarios = scenarios.iter().flat_map(|path| load(path, path)).flat_map(|scenario| scenario.inputs);
        Ok(of_scenarios.chain(named.iter().cloned()).collect())
    }

    /// One run, with its exit code. `saved` has the files that have changed since the last, where that is known.
    pub async fn run(self, tools: &Tools, pool: &mut Option<Pool>, saved: &[PathBuf]) -> u8 {
        let output = Output::new(self.reports());
        match self {
            Self::Run(suite, how) => {
                run_affected(suite, how, tools, pool, saved, &output).await.unwrap_or_else(|error| output.fail(&error))
            }
            Self::Impact(question, ..) => questions::report(question, tools, pool, &output).await,
        }
        output.finish()
    }
}

/// The policy's path comes first.
fn subjects<'a>(how: &'a Impacting, old: &'a [String]) -> impl Iterator<Item = &'a Path> {
    let others = how.objects.iter().chain(old).chain(&how.audit_log).map(Path::new);
    [how.reading.of(&how.policy).0].into_iter().chain(others)
}

/// A shell's `<(…)` is a path under /dev, which means another file to a warm process.
fn can_be_read_again(path: &Path) -> bool {
    let is_special = path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir());
    path != "-" && !path.starts_with("/dev/stdin") && !path.starts_with("/dev/fd") && !is_special
}

async fn run_affected(
    suite: &Suite,
    how: &Running,
    tools: &Tools,
    pool: &mut Option<Pool>,
    saved: &[PathBuf],
    output: &Output<'_>,
) -> Result<()> {
    let (task, selection) = (Task::Run(how), Selection::find(&suite.scenarios)?);
    let want = wanted_cluster(suite, &task)?;
    let all = choose(&selection, suite, &task, &want)?;
    let pool = match pool {
        Some(pool) => pool,
        None => pool.insert(new_pool(environments(suite, &want, tools)?.remove(0), suite, &task, &all)),
    };
    let is_affected = |scenario: &&Scenario| saved.iter().any(|path| depends_on(scenario, path));
    let affected = all.iter().filter(is_affected).cloned().collect_vec();
    run_all(pool, if affected.is_empty() { &all } else { &affected }, how, 0, &|event: Event| output.send(event)).await;
    Ok(())
}

fn depends_on(scenario: &Scenario, path: &Path) -> bool {
    path.starts_with(&scenario.folder.path)
        || scenario.inputs.iter().flat_map(|input| input.canonicalize()).any(|input| path.starts_with(input))
}
