//! `run --watch`: runs again on each save, against control planes that stay up.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use fencecheck_cluster::{Tools, Want};
use fencecheck_events::Event;
use fencecheck_manifest::Problem;
use fencecheck_runner::{Environment, Pool};
use fencecheck_scenario::Scenario;
use notify::{RecursiveMode, Watcher};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::arguments::Suite;
use crate::output::{Output, complain};
use crate::selection::Selection;
use crate::suite::{Interrupts, Task, choose, environments, new_pool, run_all, wanted_cluster};

/// An editor saves in several steps. A save is over when this long has passed without another.
const QUIET: Duration = Duration::from_millis(60);
const SOURCES: [&str; 6] = ["yaml", "yml", "tf", "tpl", "sh", "csv"];

pub async fn run(suite: &Suite, task: &Task, tools: Tools) -> Result<u8> {
    let want: Want = wanted_cluster(suite, task)?;
    let [environment] = &environments(suite, &want, &tools)?[..] else {
        bail!(Problem::new("--watch takes one Kubernetes version"))
    };
    let mut interrupts: Interrupts = Interrupts::listen()?;
    let mut pool: Option<Pool> = None;
    let ended: Result<Result<()>, u8> =
        interrupts.guard(keep_running(suite, task, &want, environment, &mut pool)).await;
    let output: Output = Output::new(&suite.reports);
    interrupts.close(pool, &|event: Event| output.send(event)).await;
    ended.map_or_else(Ok, |stopped| stopped.map(|()| 0))
}

async fn keep_running(
    suite: &Suite,
    task: &Task,
    want: &Want,
    environment: &Environment,
    pool: &mut Option<Pool>,
) -> Result<()> {
    let Task::Run(how) = task else { unreachable!("only `run` has --watch") };
    let (sender, mut events) = unbounded_channel::<PathBuf>();
    let mut watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
        let paths = event.into_iter().filter(|event| !event.kind.is_access()).flat_map(|event| event.paths);
        paths.for_each(|path| drop(sender.send(path)));
    })?;
    let mut watched: BTreeSet<PathBuf> = BTreeSet::new();
    let mut inputs: BTreeSet<PathBuf> = BTreeSet::new();
    let mut saved: Vec<PathBuf> = Vec::new();
    let mut selection: Selection = Selection::find(&suite.scenarios)?;
    loop {
        let loaded: Result<Vec<Scenario>> = choose(&selection, suite, task, want);
        inputs.extend(
            loaded
                .iter()
                .flatten()
                .flat_map(|it| &it.inputs)
                .chain(selection.files.iter().map(|(path, _)| path))
                .flat_map(|it| it.canonicalize()),
        );
        // Folders are watched, because an editor saves by putting a new file in the old one's place.
        for folder in inputs.iter().filter_map(|it| if it.is_dir() { Some(it.as_path()) } else { it.parent() }) {
            if watched.insert(folder.into()) {
                watcher
                    .watch(folder, RecursiveMode::Recursive)
                    .or_else(|_| watcher.watch(folder, RecursiveMode::NonRecursive))?;
            }
        }
        let output: Output = Output::new(&suite.reports);
        match loaded {
            Ok(all) => {
                let affected: Vec<Scenario> =
                    all.iter().filter(|it| saved.iter().any(|path| depends_on(it, path))).cloned().collect();
                let pool: &mut Pool = pool.get_or_insert_with(|| new_pool(environment.clone(), suite, task, &all));
                run_all(pool, if affected.is_empty() { &all } else { &affected }, how, 0, &|event: Event| {
                    output.send(event)
                })
                .await;
            }
            Err(error) => output.fail(&error),
        }
        output.finish();
        if let Some(pool) = pool {
            pool.warm_up().await;
        }
        complain("watching for changes; Ctrl-C stops");
        saved = next_save(&mut events, &inputs).await;
        selection = Selection::find(&suite.scenarios).unwrap_or(selection);
    }
}

fn depends_on(scenario: &Scenario, path: &Path) -> bool {
    path.starts_with(&scenario.folder.path)
        || scenario.inputs.iter().flat_map(|it| it.canonicalize()).any(|input| path.starts_with(input))
}

/// Other files count only by their extension, so that a report or a log written beside a scenario starts no run.
async fn next_save(events: &mut UnboundedReceiver<PathBuf>, inputs: &BTreeSet<PathBuf>) -> Vec<PathBuf> {
    let counts = |path: &PathBuf| {
        inputs.contains(path) || path.extension().is_some_and(|it| SOURCES.iter().any(|source| it == *source))
    };
    let mut saved: Vec<PathBuf> = Vec::new();
    loop {
        let next =
            if saved.is_empty() { Ok(events.recv().await) } else { tokio::time::timeout(QUIET, events.recv()).await };
        match next {
            Ok(Some(path)) => saved.extend(Some(path).filter(counts)),
            _ => return saved,
        }
    }
}
