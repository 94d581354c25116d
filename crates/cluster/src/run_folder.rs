//! A private temporary folder that says whose it is, so that `fencecheck clean` removes nothing else.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

pub(crate) const PREFIX: &str = "fencecheck-";
/// Locked for as long as the run lives.
pub(crate) const LOCK: &str = "fencecheck.lock";
pub(crate) const RECORD: &str = "fencecheck.json";

/// What a folder's run started outside it.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Record {
    /// Whether a kind cluster has the folder's name.
    pub kind: bool,
    /// The container engine that it runs on.
    #[serde(default)]
    pub engine: String,
    /// Whether `--keep` left it on purpose.
    pub kept: bool,
    /// The servers that were left running.
    pub servers: Vec<u32>,
}

/// A folder that only this user can enter, removed when dropped.
pub struct RunFolder {
    folder: TempDir,
    _lock: File,
}

impl RunFolder {
    /// Makes one in the system's temporary folder.
    pub fn new() -> Result<Self> {
        Self::within(&std::env::temp_dir()).map_err(crate::disk::blame_temporary)
    }

    /// Makes one under the home folder, which is all that Colima shares with its virtual machine.
    pub(crate) fn at_home() -> Result<Self> {
        fs::create_dir_all(Self::home()?)?;
        Self::within(&Self::home()?)
    }

    pub(crate) fn home() -> Result<PathBuf> {
        Ok(std::env::home_dir().context("there is no home folder")?.join(".cache/fencecheck/runs"))
    }

    fn within(parent: &Path) -> Result<Self> {
        let name: String = format!("{PREFIX}{}", crate::unique_suffix());
        let mut builder: tempfile::Builder = tempfile::Builder::new();
        builder.prefix(&name).rand_bytes(0).permissions(fs::Permissions::from_mode(0o700));
        let folder: TempDir = builder.tempdir_in(parent).context("cannot make a temporary folder")?;
        let lock: File = File::create(folder.path().join(LOCK))?;
        lock.lock()?;
        let run: Self = Self { folder, _lock: lock };
        run.record(&Record::default())?;
        Ok(run)
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Its unique name, which a kind cluster takes too.
    pub fn name(&self) -> String {
        self.path().file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub(crate) fn record(&self, record: &Record) -> Result<()> {
        Ok(fs::write(self.path().join(RECORD), serde_json::to_vec(record)?)?)
    }

    pub(crate) fn keep(&mut self, record: &Record) -> Result<()> {
        self.folder.disable_cleanup(true);
        self.record(record)
    }
}
