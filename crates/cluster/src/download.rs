//! Fetches a file from a conda channel.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use rattler_conda_types::ChannelConfig;
use sha2::{Digest, Sha256};

const SILENCE: Duration = Duration::from_secs(60);
pub(crate) const WHOLE_DOWNLOAD: Duration = Duration::from_secs(3600);

/// One platform of one channel.
#[derive(Clone, Debug)]
pub(crate) struct Channel {
    /// Its name or URL.
    pub name: String,
    /// Such as `osx-arm64`.
    pub platform: String,
}

impl Channel {
    /// Returns the file's SHA-256. `label` is what the progress bar calls it.
    pub(crate) async fn download(&self, file: &str, label: &str, into: &mut File) -> Result<String> {
        let base = rattler_conda_types::Channel::from_str(
            &self.name,
            &ChannelConfig::default_with_root_dir(PathBuf::from("/")),
        )?;
        fencecheck_api::install_crypto_provider();
        let client = reqwest::Client::builder()
            .connect_timeout(SILENCE)
            .read_timeout(SILENCE)
            .timeout(WHOLE_DOWNLOAD)
            .build()?;
        let answer = client.get(format!("{}{}/{file}", base.base_url.as_str(), self.platform)).send().await;
        // A mirror's address may hold a password.
        let mut response = answer.and_then(reqwest::Response::error_for_status).map_err(reqwest::Error::without_url)?;
        let bar = ProgressBar::new(response.content_length().unwrap_or_default())
            .with_style(ProgressStyle::with_template("fetching {msg} {wide_bar} {bytes}/{total_bytes}")?)
            .with_message(label.to_owned());
        if bar.is_hidden() {
            writeln!(std::io::stderr(), "fetching {label}").ok();
        }
        let mut hash = Sha256::new();
        while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
            hash.update(&chunk);
            into.write_all(&chunk)?;
            bar.inc(chunk.len() as u64);
        }
        bar.finish_and_clear();
        Ok(hex::encode(hash.finalize()))
    }
}
