//! What killed runs and `--keep` left behind.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use fencecheck_api::Poll;
use rustix::process::{Pid, Signal, geteuid, kill_process};

use crate::run_folder::{LOCK, PREFIX, RECORD, Record};
use crate::{RunFolder, kind};

/// The folder of a run that has ended, with the cluster that it started.
pub struct Leftover {
    /// The folder's name, and the kind cluster's.
    pub name: String,
    /// The folder.
    pub path: PathBuf,
    record: Record,
}

impl Leftover {
    /// This user's leftovers in the temporary folder. A run that is still going is not one.
    pub fn find() -> Result<Vec<Self>> {
        let read = |entry: fs::DirEntry| {
            let name: String = entry.file_name().into_string().ok().filter(|name| name.starts_with(PREFIX))?;
            entry.metadata().ok().filter(|it| it.is_dir() && it.uid() == geteuid().as_raw())?;
            let record: Record = serde_json::from_slice(&fs::read(entry.path().join(RECORD)).ok()?).ok()?;
            File::open(entry.path().join(LOCK)).ok()?.try_lock().ok()?;
            Some(Self { name, path: entry.path(), record })
        };
        let at_home = RunFolder::home().into_iter().flat_map(fs::read_dir).flatten();
        let mut found: Vec<Self> =
            fs::read_dir(std::env::temp_dir())?.chain(at_home).flatten().filter_map(read).collect();
        found.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(found)
    }

    /// Whether `--keep` left it on purpose.
    pub fn is_kept(&self) -> bool {
        self.record.kept
    }

    /// What it is, in words.
    pub fn describe(&self) -> &'static str {
        match (self.record.kept, self.record.kind) {
            (true, true) => "a kept kind cluster",
            (true, false) => "a kept local cluster",
            (false, true) => "the kind cluster of a killed run",
            (false, false) => "the files of a killed run",
        }
    }

    /// Stops its cluster and removes its folder.
    pub async fn remove(&self) -> Result<()> {
        if self.record.kind {
            kind::delete(&self.name, &self.path, &self.record.engine)?;
        }
        for id in &self.record.servers {
            let poll: Poll = Poll::new(format!("process {id} to end"), Duration::from_secs(10));
            while let Some(server) = Pid::from_raw(*id as i32).filter(|_| self.runs_as(*id)) {
                kill_process(server, Signal::KILL).ok();
                poll.again().await?;
            }
        }
        fs::remove_dir_all(&self.path).with_context(|| format!("cannot remove {}", self.path.display()))
    }

    /// A process id may have been given to another program since. Ours have the folder in their arguments.
    fn runs_as(&self, id: u32) -> bool {
        let arguments: String = fs::read_to_string(format!("/proc/{id}/cmdline"))
            .or_else(|_| duct::cmd!("ps", "-ww", "-o", "args=", "-p", id.to_string()).stderr_null().read())
            .unwrap_or_default();
        arguments.contains(&self.name)
    }
}
