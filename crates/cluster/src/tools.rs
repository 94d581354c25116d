//! Finds each program: in the user's own folder, in the pinned cache, or on PATH where nothing is pinned.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use etcetera::BaseStrategy;

use crate::error::BadSetting;
use crate::pins::PLATFORM;
use crate::{Program, cache};

/// Where programs come from.
#[derive(Clone, Debug)]
pub struct Tools {
    /// The cache of pinned packages.
    pub cache: PathBuf,
    /// A folder of the user's own programs.
    pub own: Option<PathBuf>,
    channel: String,
}

/// Where a program is, or why it is not.
#[derive(Debug)]
pub enum Presence {
    /// It is here.
    At(PathBuf),
    /// It is pinned, and the first use will fetch it.
    ToFetch,
    /// It cannot be had, with the fix.
    Missing(String),
}

impl Tools {
    /// Reads `FENCECHECK_CACHE_DIR` and `FENCECHECK_CHANNEL`. `own` is a folder of programs to use instead.
    pub fn new(own: Option<&Path>) -> Result<Self> {
        let setting = |name: &str| env::var(name).ok().filter(|value| !value.is_empty());
        let cache: PathBuf = match setting("FENCECHECK_CACHE_DIR") {
            Some(folder) => std::path::absolute(folder)?,
            None => {
                etcetera::choose_base_strategy().context("set FENCECHECK_CACHE_DIR")?.cache_dir().join("fencecheck")
            }
        };
        let resolve = |folder: &Path| {
            folder.canonicalize().map_err(|error| BadSetting::new(format!("cannot use {}: {error}", folder.display())))
        };
        let channel: String = setting("FENCECHECK_CHANNEL").unwrap_or_else(|| "conda-forge".into());
        Ok(Self { cache, own: own.map(resolve).transpose()?, channel })
    }

    /// Whether the user's folder supplies the API server, and so decides the version.
    pub fn has_own_server(&self) -> bool {
        self.own.is_some()
    }

    /// Looks for a program and fetches nothing.
    pub fn presence(&self, program: Program) -> Presence {
        let name: &str = program.name();
        let is_server: bool = matches!(program, Program::Etcd | Program::ApiServer(_) | Program::ControllerManager(_));
        match &self.own {
            Some(own) if own.join(name).exists() => return Presence::At(own.join(name)),
            Some(own) if is_server => {
                return Presence::Missing(format!("{} has no {name}; put one there", own.display()));
            }
            _ => {}
        }
        let cached: PathBuf = self.cache.join(program.package().name()).join(program.path_in_package());
        match PLATFORM {
            Some(_) if cached.exists() => Presence::At(cached),
            Some(_) => Presence::ToFetch,
            None if is_server => Presence::Missing(format!(
                "no {name} is pinned for {} {}; use --cluster kind, or name your own programs with FENCECHECK_BIN_DIR",
                env::consts::OS,
                env::consts::ARCH
            )),
            None => which::which(name)
                .map_or_else(|_| Presence::Missing(format!("{name} is not on PATH; install it")), Presence::At),
        }
    }

    /// The program's path, after fetching it if need be.
    pub async fn get(&self, program: Program) -> Result<PathBuf> {
        match self.presence(program) {
            Presence::At(path) => Ok(path),
            Presence::Missing(fix) => bail!(fix),
            Presence::ToFetch => {
                let platform: &str = PLATFORM.unwrap_or_default();
                let folder: PathBuf = cache::ensure(&self.cache, &self.channel, platform, program.package()).await?;
                let path: PathBuf = folder.join(program.path_in_package());
                anyhow::ensure!(
                    path.exists(),
                    "{} is missing; remove {} and try again",
                    path.display(),
                    folder.display()
                );
                Ok(path)
            }
        }
    }
}
