//! Downloads, verifies and unpacks one package. Its folder appears in the cache whole, or not at all.

use std::fs::{self, File, TryLockError};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fencecheck_api::Poll;
use indicatif::{ProgressBar, ProgressStyle};
use rattler_conda_types::{Channel, ChannelConfig};
use sha2::{Digest, Sha256};

use crate::pins::Package;

const SILENCE: Duration = Duration::from_secs(60);
const WHOLE_DOWNLOAD: Duration = Duration::from_secs(3600);
const UNUSED_PROGRAMS: [&str; 2] = ["bin/kube-scheduler", "bin/etcdctl"];

/// Makes sure that `cache` holds the package, and returns its folder.
pub(crate) async fn ensure(cache: &Path, channel: &str, platform: &str, package: Package) -> Result<PathBuf> {
    let folder: PathBuf = cache.join(package.name());
    if folder.is_dir() {
        return Ok(folder);
    }
    let cannot_write =
        || format!("cannot write to the cache {}; FENCECHECK_CACHE_DIR chooses another", cache.display());
    fs::create_dir_all(cache).with_context(cannot_write)?;
    let lock: File = File::create(cache.join(format!("{}.lock", package.name()))).with_context(cannot_write)?;
    let poll: Poll = Poll::new(format!("another run to finish fetching {}", package.name()), WHOLE_DOWNLOAD);
    while let Err(TryLockError::WouldBlock) = lock.try_lock() {
        poll.again().await?;
    }
    if folder.is_dir() {
        return Ok(folder);
    }

    // The archive has no name, so an interrupted download leaves nothing behind.
    let mut archive: File = tempfile::tempfile_in(cache).with_context(cannot_write)?;
    let base: Channel = Channel::from_str(channel, &ChannelConfig::default_with_root_dir(cache.into()))?;
    let url: String = format!("{}{platform}/{}", base.base_url.as_str(), package.0);
    let digest: String = download(&url, package, &mut archive).await.with_context(|| {
        format!("cannot download {}; check the network, or name your own programs with FENCECHECK_BIN_DIR", package.0)
    })?;
    ensure!(
        digest == package.1,
        "{} has SHA-256 {digest}, and {} is pinned; it was not unpacked",
        package.0,
        package.1
    );

    let staging: PathBuf = cache.join(format!("{}.partial", package.name()));
    tokio::task::spawn_blocking(move || {
        let _lock: File = lock;
        fs::remove_dir_all(&staging).ok();
        unpack(archive, package, &staging).with_context(|| format!("cannot unpack {}", package.0))?;
        fs::rename(&staging, &folder)?;
        Ok(folder)
    })
    .await?
}

async fn download(url: &str, package: Package, archive: &mut File) -> Result<String> {
    #[allow(deprecated, reason = "kube uses ring too, and the other provider doubles the first build")]
    rustls::crypto::ring::default_provider().install_default().ok();
    let client =
        reqwest::Client::builder().connect_timeout(SILENCE).read_timeout(SILENCE).timeout(WHOLE_DOWNLOAD).build()?;
    // A mirror's address may hold a password.
    let answer = client.get(url).send().await.and_then(reqwest::Response::error_for_status);
    let mut response: reqwest::Response = answer.map_err(reqwest::Error::without_url)?;
    let bar: ProgressBar = ProgressBar::new(response.content_length().unwrap_or_default())
        .with_style(ProgressStyle::with_template("fetching {msg} {wide_bar} {bytes}/{total_bytes}")?)
        .with_message(package.name());
    if bar.is_hidden() {
        writeln!(std::io::stderr(), "fetching {}", package.name()).ok();
    }
    let mut hash: Sha256 = Sha256::new();
    while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
        hash.update(&chunk);
        archive.write_all(&chunk)?;
        bar.inc(chunk.len() as u64);
    }
    bar.finish_and_clear();
    Ok(hex::encode(hash.finalize()))
}

fn unpack(mut archive: File, package: Package, into: &Path) -> Result<()> {
    std::io::Seek::rewind(&mut archive)?;
    if package.0.ends_with(".tar.bz2") {
        return untar(bzip2::read::BzDecoder::new(archive), into);
    }
    let mut outer = zip::ZipArchive::new(archive)?;
    untar(zstd::Decoder::new(outer.by_name(&format!("pkg-{}.tar.zst", package.name()))?)?, into)
}

fn untar(tar: impl Read, into: &Path) -> Result<()> {
    fs::create_dir_all(into)?;
    for entry in tar::Archive::new(tar).entries()? {
        let mut entry = entry?;
        let path: PathBuf = entry.path()?.into_owned();
        if !UNUSED_PROGRAMS.iter().any(|unused| path == Path::new(unused)) && !path.starts_with("info") {
            entry.unpack_in(into)?;
        }
    }
    Ok(())
}
