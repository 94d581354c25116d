//! The files of a Git commit, for `diff --base`. The user's work tree and index are left alone.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use fencecheck_cluster::RunFolder;
use fencecheck_manifest::Problem;
use fencecheck_scenario::Folder;

pub struct Base {
    /// The commit's whole tree, since a kustomization or a scenario may reach beyond its own folder.
    pub folder: Folder,
    /// The path in it.
    pub path: PathBuf,
    _files: RunFolder,
}

impl Base {
    pub fn check_out(reference: &str, path: &Path) -> Result<Self> {
        let (files, whole) = (RunFolder::new()?, std::path::absolute(path)?);
        let there = whole.ancestors().find(|it| it.is_dir()).context("the working directory is gone")?;
        let git = |folder: &Path, arguments: &[&str]| {
            let command =
                duct::cmd("git", arguments).dir(folder).stdin_null().stdout_capture().stderr_capture().unchecked();
            let command = command.env("GIT_INDEX_FILE", files.path().join("index")).env("GIT_LFS_SKIP_SMUDGE", "1");
            // A hook in a linked work tree has GIT_DIR alone, with which git takes any folder for the top.
            let command =
                if std::env::var_os("GIT_WORK_TREE").is_some() { command } else { command.env_remove("GIT_DIR") };
            let output = command.run().map_err(|error| Problem::new(format!("--base needs git: {error}")))?;
            if !output.status.success() {
                bail!(Problem::new(format!(
                    "cannot read `{reference}` from git: {}",
                    String::from_utf8_lossy(&output.stderr).trim()
                )));
            }
            Ok(String::from_utf8_lossy(&output.stdout).trim_end_matches('\n').to_owned())
        };
        let tree = git(there, &["rev-parse", "--verify", "--end-of-options", &format!("{reference}^{{tree}}")])?;
        let (top, within) =
            (git(there, &["rev-parse", "--show-toplevel"])?, git(there, &["rev-parse", "--show-prefix"])?);
        let root = files.path().join("tree");
        git(top.as_ref(), &["-c", "core.splitIndex=false", "-c", "index.sparse=false", "read-tree", &tree])?;
        git(top.as_ref(), &["checkout-index", "--all", &format!("--prefix={}/", root.display())])?;
        let path = Path::new(&within).join(whole.strip_prefix(there)?);
        Ok(Self { folder: Folder { path: root, shown: format!("({reference})").into() }, path, _files: files })
    }

    pub fn has_it(&self) -> bool {
        let is_glob = self.path.to_string_lossy().contains(['*', '?', '[']);
        is_glob || self.folder.path.join(&self.path).exists()
    }
}
