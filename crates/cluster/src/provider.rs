//! Chooses which kind of cluster a run gets.

use anyhow::{Result, bail};
use fencecheck_api::Connection;

use crate::error::BadSetting;
use crate::{DEFAULT_VERSION, Presence, Program, Tools, VERSIONS, kind_readiness};

/// The cluster that the user asked for.
#[derive(Clone, Debug)]
pub enum Want {
    /// kind when it works here, and local otherwise.
    Auto,
    /// Child processes.
    Local,
    /// kind.
    Kind,
    /// A cluster that is already there.
    Existing(Connection),
}

/// A way to get clusters of one kind and version.
#[derive(Clone, Debug)]
pub enum Provider {
    /// Child processes of this minor version.
    Local(&'static str),
    /// kind with this node image.
    Kind(String),
    /// The cluster of this context.
    Existing(Connection),
}

impl Provider {
    /// Settles `auto`, and checks that the choice can work here.
    pub fn choose(want: &Want, version: Option<&str>, image: Option<&str>, tools: &Tools) -> Result<Self> {
        let version: Option<&str> = version.map(|version| version.trim_start_matches('v'));
        match want {
            Want::Existing(_) if version.is_some() => {
                bail!(BadSetting::new("an existing cluster has its own version; leave out --kubernetes"))
            }
            Want::Existing(connection) => Ok(Self::Existing(connection.clone())),
            Want::Kind => Self::kind(version, image).and_then(|kind| kind_readiness().map(|_| kind)),
            Want::Auto if kind_readiness().is_ok() => Self::kind(version, image),
            Want::Auto | Want::Local => Self::local(version, tools),
        }
    }

    fn kind(version: Option<&str>, image: Option<&str>) -> Result<Self> {
        let published = |minor: &str| VERSIONS.iter().find(|it| it.minor == minor).map(|it| it.kind_image.to_owned());
        let is_release = |version: &str| version.split('.').map(|part| part.parse::<u32>().is_ok()).eq([true; 3]);
        let image: Option<String> = match (version, image) {
            // An image that names the version asked for is the one that the user wants for it.
            (Some(version), Some(image)) if image.contains(&format!("v{version}")) => Some(image.into()),
            (None, Some(image)) => Some(image.into()),
            (Some(version), _) if is_release(version) => Some(format!("kindest/node:v{version}")),
            (version, _) => published(version.unwrap_or(DEFAULT_VERSION)),
        };
        let cause = || {
            format!(
                "no node image is known for Kubernetes {}; give a full version such as 1.35.0, or --kind-image",
                version.unwrap_or_default()
            )
        };
        Ok(Self::Kind(image.ok_or_else(|| BadSetting::new(cause()))?))
    }

    fn local(version: Option<&str>, tools: &Tools) -> Result<Self> {
        if version.is_some() && tools.has_own_server() {
            bail!(BadSetting::new(
                "your own programs decide the version; leave out --kubernetes or the folder of programs"
            ));
        }
        let version: &str = version.unwrap_or(DEFAULT_VERSION);
        let Some(pinned) = VERSIONS.iter().find(|it| it.minor == version || it.local == version) else {
            bail!(BadSetting::new(format!(
                "the local cluster runs Kubernetes {}, not {version}. ValidatingAdmissionPolicy v1 needs 1.30 or later; \
                 for a newer version use --cluster kind with --kind-image, or your own programs with --bin-dir",
                VERSIONS.map(|it| it.minor).join(", ")
            )));
        };
        for program in Program::servers(pinned.minor) {
            if let Presence::Missing(fix) = tools.presence(program) {
                bail!(fix);
            }
        }
        Ok(Self::Local(pinned.minor))
    }

    /// `local`, `kind` or `existing`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Local(_) => "local",
            Self::Kind(_) => "kind",
            Self::Existing(_) => "existing",
        }
    }
}
