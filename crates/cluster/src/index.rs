//! A channel's own list of its packages, for the versions and platforms that have no pin.

use std::fmt;
use std::io::{BufReader, Read, Seek};

use anyhow::{Context, Result};
use itertools::Itertools;
use rattler_conda_types::Version;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::download::Channel;
use crate::error::BadSetting;
use crate::pins::{PACKAGES, Package};

/// The word that stands for a package's newest version.
pub(crate) const LATEST: &str = "latest";

#[derive(Debug, Deserialize)]
struct Record {
    name: String,
    version: String,
    #[serde(default)]
    build_number: u64,
    sha256: Option<String>,
}

/// Only our packages, by file name. The whole index has hundreds of thousands.
#[derive(Debug, Default)]
struct Records(Vec<(String, Record)>);

impl<'de> Visitor<'de> for Records {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("packages by file name")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(file) = map.next_key::<String>()? {
            if PACKAGES.iter().any(|name| file.starts_with(name)) {
                self.0.push((file, map.next_value()?));
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(self)
    }
}

impl<'de> Deserialize<'de> for Records {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Index {
    packages: Records,
    #[serde(rename = "packages.conda")]
    conda: Records,
}

impl Index {
    pub(crate) async fn read(channel: &Channel) -> Result<Self> {
        let mut file = tempfile::tempfile()?;
        let is_missing = |error: &anyhow::Error| {
            error.downcast_ref::<reqwest::Error>().is_some_and(|it| it.status() == Some(reqwest::StatusCode::NOT_FOUND))
        };
        for (name, is_packed) in [("repodata.json.zst", true), ("repodata.json", false)] {
            match channel.download(name, "the channel's index", &mut file).await {
                Err(error) if is_missing(&error) => continue,
                fetched => fetched
                    .context("cannot download the channel's index; check the network, or use a pinned version")?,
            };
            file.rewind()?;
            let text: Box<dyn Read> = if is_packed { Box::new(zstd::Decoder::new(file)?) } else { Box::new(file) };
            return serde_json::from_reader(BufReader::new(text)).context("cannot read the channel's index");
        }
        Ok(Self::default())
    }

    /// The newest build of a package whose version is `wanted`, or starts with its parts.
    pub(crate) fn find(&self, name: &str, wanted: &str, platform: &str) -> Result<Package, BadSetting> {
        let is_release = |it: &Record| it.version.split('.').all(|part| part.parse::<u32>().is_ok());
        let all = self.packages.0.iter().chain(&self.conda.0).filter(|(_, it)| it.name == name && is_release(it));
        let all = all.filter_map(|(file, it)| {
            Some((it.version.parse::<Version>().ok()?, it, Package::checked(file, it.sha256.as_ref()?)?))
        });
        let oldest = if name == "kubernetes-server" { "1.30" } else { "0" }.parse::<Version>().ok();
        let usable = all
            .filter(|(version, ..)| Some(version) >= oldest.as_ref())
            .sorted_by_key(|(version, it, _)| (version.clone(), it.build_number));
        let usable = usable.collect_vec();
        let is_wanted = |it: &Record| wanted == LATEST || format!("{}.", it.version).starts_with(&format!("{wanted}."));
        usable.iter().rfind(|(_, it, _)| is_wanted(it)).map(|(.., package)| package.clone()).ok_or_else(|| {
            let has = usable.iter().map(|(_, it, _)| &it.version).dedup().join(", ");
            let has = if has.is_empty() { "none at all".into() } else { has };
            BadSetting::new(format!(
                "the channel has no {name} {wanted} for {platform}. It has {has}. Use one of those, --cluster kind, or your own programs with --bin-dir"
            ))
        })
    }
}
