//! Finds each program: in the user's own folder, in the cache, or in the channel.

use std::env;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use etcetera::BaseStrategy;
use tokio::sync::OnceCell;

use crate::download::Channel;
use crate::error::BadSetting;
use crate::index::Index;
use crate::lock_file::LockFile;
use crate::pins::{PINNED_PLATFORM, Package};
use crate::seal::{self, Scrutiny};
use crate::{DEFAULT_VERSION, Program, cache, disk};

const DEFAULT_CHANNEL: &str = "conda-forge";
const INTEL_MAC: &str = "osx-64";

/// Where programs come from.
#[derive(Clone, Debug)]
pub struct Tools {
    /// The cache of packages.
    pub cache: PathBuf,
    /// A folder of the user's own programs.
    pub own: Option<PathBuf>,
    /// Looks up again what the lock file has.
    pub updates: bool,
    channel: Channel,
    uses_pins: bool,
    lock_file: LockFile,
    index: Arc<OnceCell<Index>>,
}

/// Where a program is, or why it is not.
#[derive(Debug)]
pub enum Presence {
    /// It is here.
    At(PathBuf),
    /// The first use will fetch it.
    ToFetch,
    /// It cannot be had, with the fix.
    Missing(String),
}

fn setting(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// `FENCECHECK_CACHE_DIR`, or its default.
fn cache_folder() -> Result<PathBuf> {
    match setting("FENCECHECK_CACHE_DIR") {
        Some(folder) => Ok(std::path::absolute(folder)?),
        None => {
            Ok(etcetera::choose_base_strategy().context("set FENCECHECK_CACHE_DIR")?.cache_dir().join("fencecheck"))
        }
    }
}

/// What conda calls this machine.
fn own_platform() -> String {
    match (env::consts::OS, env::consts::ARCH) {
        ("macos", "aarch64") => "osx-arm64".into(),
        ("macos", _) => INTEL_MAC.into(),
        (os, "x86_64") => format!("{os}-64"),
        (os, "powerpc64") => format!("{os}-ppc64le"),
        (os, arch) => format!("{os}-{arch}"),
    }
}

impl Tools {
    /// Reads the `FENCECHECK_` settings. `own` is a folder of programs to use instead.
    pub fn new(own: Option<&Path>) -> Result<Self> {
        let resolve = |folder: &Path| {
            folder.canonicalize().map_err(|error| BadSetting::new(format!("cannot use {}: {error}", folder.display())))
        };
        let platform = setting("FENCECHECK_PLATFORM").unwrap_or_else(own_platform);
        if !platform.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
            bail!(BadSetting::new("FENCECHECK_PLATFORM is a conda platform, such as osx-arm64"));
        }
        Ok(Self {
            cache: cache_folder()?,
            own: own.map(resolve).transpose()?,
            updates: false,
            uses_pins: platform == PINNED_PLATFORM && setting("FENCECHECK_PINS").is_none_or(|it| it != "off"),
            channel: Channel {
                name: setting("FENCECHECK_CHANNEL").unwrap_or_else(|| DEFAULT_CHANNEL.into()),
                platform,
            },
            lock_file: setting("FENCECHECK_LOCK_FILE").map_or_else(LockFile::find, |path| LockFile(path.into())),
            index: Arc::default(),
        })
    }

    /// Whether the user's folder supplies the API server, and so decides the version.
    pub fn has_own_server(&self) -> bool {
        self.own.is_some()
    }

    /// The files, other than the cache's, that decide which programs run.
    pub fn deciding_files(&self) -> Vec<PathBuf> {
        let own = self.own.iter().flat_map(|own| Program::servers(DEFAULT_VERSION).map(|it| own.join(it.name())));
        own.chain([self.lock_file.0.clone()]).collect()
    }

    /// The package, when no index is needed to know it.
    fn known_package(&self, program: Program) -> Result<Option<Package>> {
        match program.pin().filter(|_| self.uses_pins) {
            None if !self.updates => self.lock_file.get(&self.channel.platform, &program.lock_key()),
            pin => Ok(pin),
        }
    }

    async fn package(&self, program: Program) -> Result<Package> {
        if let Some(package) = self.known_package(program)? {
            return Ok(package);
        }
        let (index, platform) =
            (self.index.get_or_try_init(|| Index::read(&self.channel)).await?, &self.channel.platform);
        let (name, version) = program.wanted();
        let package = index.find(name, version, platform)?;
        if self.lock_file.get(platform, &program.lock_key())?.as_ref() != Some(&package) {
            let said = match self.lock_file.record(platform, &program.lock_key(), &package) {
                Ok(()) => format!("recorded {} in {}", package.name(), self.lock_file.0.display()),
                Err(error) => {
                    format!("warning: cannot record {} in {}: {error:#}", package.name(), self.lock_file.0.display())
                }
            };
            writeln!(std::io::stderr(), "{said}").ok();
        }
        Ok(package)
    }

    fn folder_of(&self, package: &Package) -> PathBuf {
        let platform = Some(self.channel.platform.as_str()).filter(|it| *it != PINNED_PLATFORM);
        self.cache.join(platform.unwrap_or_default()).join(package.name())
    }

    /// The minor number of the API server that a wanted version comes to, unless it is the user's own.
    pub(crate) async fn minor_of(&self, version: &'static str) -> Result<Option<u32>> {
        if self.has_own_server() {
            return Ok(None);
        }
        Ok(self.package(Program::ApiServer(version)).await?.file.split('.').nth(1).and_then(|it| it.parse().ok()))
    }

    /// Looks for a program and fetches nothing.
    pub fn presence(&self, program: Program) -> Presence {
        let name = program.name();
        match &self.own {
            Some(own) if own.join(name).exists() => return Presence::At(own.join(name)),
            Some(own) if program.is_server() => {
                return Presence::Missing(format!("{} has no {name}; put one there", own.display()));
            }
            _ => {}
        }
        if program.is_server() && self.channel.platform == INTEL_MAC && self.channel.name == DEFAULT_CHANNEL {
            let fix = "install kind and Docker, and use --cluster kind";
            return Presence::Missing(format!(
                "Intel Macs have no local cluster, as no API server is built for them; {fix}"
            ));
        }
        if self.channel.platform != PINNED_PLATFORM && !program.is_server() {
            match which::which(name) {
                _ if program == Program::TofuPlugins => {
                    return Presence::Missing("OpenTofu fetches its own provider here".into());
                }
                Ok(path) => return Presence::At(path),
                Err(_) => {}
            }
        }
        let package = self
            .known_package(program)
            .ok()
            .flatten()
            .filter(|it| seal::holds(&self.folder_of(it), it, Scrutiny::Glance));
        let path = package.map(|it| self.folder_of(&it).join(program.path_in_package()));
        path.filter(|it| it.exists()).map_or(Presence::ToFetch, Presence::At)
    }

    /// The program's path, after fetching it if need be.
    pub async fn get(&self, program: Program) -> Result<PathBuf> {
        match self.presence(program) {
            Presence::At(path) => Ok(path),
            Presence::Missing(fix) => bail!(fix),
            Presence::ToFetch => {
                let (package, within) = (self.package(program).await?, program.path_in_package());
                let path = self.folder_of(&package).join(&within);
                self.fetch(&package, if path.exists() { Scrutiny::Glance } else { Scrutiny::Thorough }).await?;
                anyhow::ensure!(path.exists(), "{} has no {within}", package.file);
                Ok(path)
            }
        }
    }

    async fn fetch(&self, package: &Package, scrutiny: Scrutiny) -> Result<bool> {
        let fetched = cache::ensure(&self.folder_of(package), &self.channel, package, scrutiny).await;
        fetched.map_err(|error| disk::blame(error, &self.cache, "FENCECHECK_CACHE_DIR"))
    }

    /// Reads each program whole, and fetches again any that is damaged. True when one was.
    pub(crate) async fn mend(&self, programs: &[Program]) -> Result<bool> {
        let mut has_mended = false;
        for program in programs.iter().filter(|_| !self.has_own_server()) {
            has_mended |= self.fetch(&self.package(*program).await?, Scrutiny::Thorough).await?;
        }
        Ok(has_mended)
    }
}
