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
    command.check(tools).await?;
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
        for named in inputs.iter().flat_map(std::path::absolute) {
            let input = named.canonicalize().unwrap_or(named);
            // Folders are watched, because an editor saves by putting a new file in the old one's place.
            let Some(folder) = input.ancestors().find(|part| part.is_dir()).and_then(|part| part.canonicalize().ok())
            else {
                continue;
            };
            // A folder can be replaced too.
            if let Some(parent) = folder.parent().filter(|parent| !self.is_watched(parent)) {
                self.watcher.watch(parent, RecursiveMode::NonRecursive).ok();
            }
            if self.folders.insert(folder.clone()) {
                self.watcher
                    .watch(&folder, RecursiveMode::Recursive)
                    .or_else(|_| self.watcher.watch(&folder, RecursiveMode::NonRecursive))?;
            }
            // A glob of JSON files stands for its folder.
            self.inputs.extend((!input.exists() && input.extension() == Some("json".as_ref())).then_some(folder));
            self.inputs.insert(input);
        }
        Ok(())
    }

    fn is_watched(&self, path: &Path) -> bool {
        path.ancestors().any(|folder| self.folders.contains(folder))
    }

    /// Other files count only by their extension, so that a report or a log written beside an input starts no run.
    fn counts(&self, path: &Path) -> bool {
        let extension = path.extension().unwrap_or_default();
        let is_or_holds_an_input = self.inputs.iter().any(|input| input.starts_with(path));
        is_or_holds_an_input
            || SOURCES.iter().any(|source| extension == *source) && self.is_watched(path)
            || extension == "json" && path.ancestors().any(|folder| self.inputs.contains(folder))
    }

    async fn next(&mut self) -> Vec<PathBuf> {
        let mut saved: Vec<PathBuf> = Vec::new();
        loop {
            let event = self.events.recv();
            match if saved.is_empty() { Ok(event.await) } else { tokio::time::timeout(QUIET, event).await } {
                Ok(Some(path)) if self.counts(&path) => {
                    // A folder's watch ends with it.
                    self.folders.retain(|folder| !folder.starts_with(&path));
                    saved.push(path);
                }
                Ok(Some(_)) => {}
                _ => return saved,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_that_is_written_beside_an_input_starts_no_run() {
        let (folder, mut saves) = (tempfile::tempdir().unwrap(), Saves::new().unwrap());
        let root = folder.path().canonicalize().unwrap();
        std::fs::create_dir(root.join("objects")).unwrap();
        std::fs::write(root.join("policy.json"), "{}").unwrap();
        saves.watch(vec![root.join("policy.json"), root.join("objects")]).unwrap();
        for (name, counts) in [
            ("policy.json", true),
            ("params.yaml", true),
            ("objects/new.json", true),
            ("objects/report.html", false),
            ("report.json", false),
        ] {
            assert_eq!(saves.counts(&root.join(name)), counts, "{name}");
        }
    }
}
