//! Downloads, verifies and unpacks one package. Its folder appears in the cache whole, or not at all.

use std::fs::{self, File, TryLockError};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use fencecheck_api::Poll;

use crate::download::{Channel, WHOLE_DOWNLOAD};
use crate::pins::Package;
use crate::seal::{self, Scrutiny};

const UNUSED_PROGRAMS: [&str; 3] = ["bin/kube-scheduler", "bin/etcdctl", "bin/etcdutl"];

/// Makes sure that `folder` holds the package, undamaged. True when it had to be fetched.
pub(crate) async fn ensure(folder: &Path, channel: &Channel, package: &Package, scrutiny: Scrutiny) -> Result<bool> {
    if seal::holds(folder, package, scrutiny) {
        return Ok(false);
    }
    let (cache, name) = (folder.parent().unwrap_or(folder), package.name());
    let cannot_write =
        || format!("cannot write to the cache {}; FENCECHECK_CACHE_DIR chooses another", cache.display());
    fs::create_dir_all(cache).with_context(cannot_write)?;
    let lock = File::create(cache.join(format!("{name}.lock"))).with_context(cannot_write)?;
    let poll = Poll::new(format!("another run to finish fetching {name}"), WHOLE_DOWNLOAD);
    while let Err(TryLockError::WouldBlock) = lock.try_lock() {
        poll.again().await?;
    }
    if seal::holds(folder, package, scrutiny) {
        return Ok(true);
    } else if folder.exists() {
        writeln!(std::io::stderr(), "the cached {name} is damaged, or is not the one expected").ok();
    }
    // The archive has no name, so an interrupted download leaves nothing behind.
    let mut archive = tempfile::tempfile_in(cache).with_context(cannot_write)?;
    let Package { file, sha256 } = package;
    let digest = channel.download(file, name, &mut archive).await.with_context(|| {
        format!("cannot download {file}; check the network, or name your own programs with FENCECHECK_BIN_DIR")
    })?;
    ensure!(digest == *sha256, "{file} has SHA-256 {digest}, and {sha256} is expected; it was not unpacked");
    let (staging, folder, package) = (cache.join(format!("{name}.partial")), folder.to_owned(), package.clone());
    tokio::task::spawn_blocking(move || {
        let _lock = lock;
        fs::remove_dir_all(&staging).ok();
        let unpacked = unpack(archive, &package, &staging).inspect_err(|_| drop(fs::remove_dir_all(&staging)));
        unpacked.with_context(|| format!("cannot unpack {}", package.file))?;
        fs::remove_dir_all(&folder).ok();
        fs::rename(&staging, &folder)?;
        Ok(true)
    })
    .await?
}

fn unpack(mut archive: File, package: &Package, into: &Path) -> Result<()> {
    std::io::Seek::rewind(&mut archive)?;
    if package.file.ends_with(".tar.bz2") {
        return untar(bzip2::read::BzDecoder::new(archive), package, into);
    }
    let mut outer = zip::ZipArchive::new(archive)?;
    untar(zstd::Decoder::new(outer.by_name(&format!("pkg-{}.tar.zst", package.name()))?)?, package, into)
}

fn untar(tar: impl Read, package: &Package, into: &Path) -> Result<()> {
    fs::create_dir_all(into)?;
    let mut files = Vec::new();
    for entry in tar::Archive::new(tar).entries()? {
        let mut entry = entry?;
        let path: PathBuf = entry.path()?.into_owned();
        if !UNUSED_PROGRAMS.iter().any(|unused| path == Path::new(unused)) && !path.starts_with("info") {
            entry.unpack_in(into)?;
            files.push(path);
        }
    }
    Ok(seal::write(into, package, files)?)
}
