//! Tells a full disk from the many errors that it causes.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

/// etcd sets this much aside before it starts.
const NEEDED_BYTES: u64 = 64 << 20;

/// There is no room for a folder of ours.
#[derive(Debug)]
pub(crate) struct FullDisk {
    folder: PathBuf,
    /// The setting that moves the folder.
    setting: &'static str,
}

impl std::fmt::Display for FullDisk {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "the disk that holds {} is full; free some space, or set {} to a folder on another",
            self.folder.display(),
            self.setting
        )
    }
}

impl std::error::Error for FullDisk {}

fn is_about_space(error: &anyhow::Error) -> bool {
    let is_full = |it: &std::io::Error| matches!(it.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded);
    error.chain().any(|cause| {
        cause.downcast_ref().is_some_and(is_full)
            || cause.to_string().to_lowercase().contains("no space left on device")
    })
}

/// The error, or a sentence in its place when a full disk is behind it. A server may have had no room to log that.
pub(crate) fn blame(error: anyhow::Error, folder: &Path, setting: &'static str) -> anyhow::Error {
    let is_nearly_full = rustix::fs::statvfs(folder)
        .is_ok_and(|disk| disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < NEEDED_BYTES);
    let is_the_users = error.is::<crate::BadSetting>() || error.is::<FullDisk>();
    if !is_the_users && (is_nearly_full || is_about_space(&error)) {
        FullDisk { folder: folder.into(), setting }.into()
    } else {
        error
    }
}

/// The same for the temporary folder.
pub(crate) fn blame_temporary(error: anyhow::Error) -> anyhow::Error {
    blame(error, &std::env::temp_dir(), "TMPDIR")
}
