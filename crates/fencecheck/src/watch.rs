//! `--watch`: runs a command again on each save, against control planes that stay up.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use fencecheck_cluster::Tools;
use fencecheck_events::Event;
use fencecheck_runner::Pool;
use notify::{RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::output::{Output, complain};
use crate::repeatable::Repeatable;
use crate::suite::Interrupts;

/// An editor saves in several steps. A save is over when this long has passed without another.
const QUIET: Duration = Duration::from_millis(60);
const SOURCES: [&str; 6] = ["yaml", "yml", "tf", "tpl", "sh", "csv"];

pub async fn run(command: Repeatable<'_>, tools: &Tools) -> Result<u8> {
    command.check()?;
    let mut interrupts: Interrupts = Interrupts::listen()?;
    let mut pool: Option<Pool> = None;
    let ended: Result<Result<()>, u8> = interrupts.guard(keep_running(command, tools, &mut pool)).await;
    let output: Output = Output::new(command.reports());
    interrupts.close(pool, &|event: Event| output.send(event)).await;
    ended.map_or_else(Ok, |stopped| stopped.map(|()| 0))
}

async fn keep_running(command: Repeatable<'_>, tools: &Tools, pool: &mut Option<Pool>) -> Result<()> {
    let (mut saves, mut saved) = (Saves::new()?, Vec::new());
    saves.watch(command.inputs()?)?;
    loop {
        command.run(tools, pool, &saved).await;
        if let Some(pool) = pool {
            pool.reset().await;
        }
        complain("watching for changes; Ctrl-C stops");
        saved = saves.next().await;
        saves.watch(command.inputs().unwrap_or_default())?;
    }
}

struct Saves {
    watcher: RecommendedWatcher,
    events: UnboundedReceiver<PathBuf>,
    inputs: BTreeSet<PathBuf>,
    folders: BTreeSet<PathBuf>,
}

/// A glob, or a file that is not there yet, stands for the nearest folder that is.
fn existing_part(path: &Path) -> Option<PathBuf> {
    std::path::absolute(path).ok()?.ancestors().find_map(|part| part.canonicalize().ok())
}

impl Saves {
    fn new() -> Result<Self> {
        let (sender, events) = unbounded_channel();
        let watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
            let paths = event.into_iter().filter(|event| !event.kind.is_access()).flat_map(|event| event.paths);
            paths.for_each(|path| drop(sender.send(path)));
        })?;
        Ok(Self { watcher, events, inputs: BTreeSet::new(), folders: BTreeSet::new() })
    }

    fn watch(&mut self, inputs: Vec<PathBuf>) -> Result<()> {
        for input in inputs.iter().filter_map(|input| existing_part(input)) {
            // Folders are watched, because an editor saves by putting a new file in the old one's place.
            let folder = input.parent().filter(|_| !input.is_dir()).unwrap_or(&input);
            if self.folders.insert(folder.into()) {
                self.watcher
                    .watch(folder, RecursiveMode::Recursive)
                    .or_else(|_| self.watcher.watch(folder, RecursiveMode::NonRecursive))?;
            }
            self.inputs.insert(input);
        }
        Ok(())
    }

    /// Other files count only by their extension, so that a report or a log written beside an input starts no run.
    fn counts(&self, path: &Path) -> bool {
        let extension = path.extension().unwrap_or_default();
        let is_in_an_input = || path.ancestors().any(|folder| self.inputs.contains(folder));
        self.inputs.contains(path) && !path.is_dir()
            || SOURCES.iter().any(|source| extension == *source)
            || extension == "json" && is_in_an_input()
    }

    async fn next(&mut self) -> Vec<PathBuf> {
        let mut saved: Vec<PathBuf> = Vec::new();
        loop {
            let event = self.events.recv();
            match if saved.is_empty() { Ok(event.await) } else { tokio::time::timeout(QUIET, event).await } {
                Ok(Some(path)) => saved.extend(Some(path).filter(|path| self.counts(path))),
                _ => return saved,
            }
        }
    }
}
