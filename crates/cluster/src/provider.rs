//! Chooses which kind of cluster a run gets.

use anyhow::{Result, bail};
use fencecheck_api::Connection;

use crate::error::BadSetting;
use crate::index::LATEST;
use crate::kind::suits_auto;
use crate::pins::NEWER_KIND_IMAGES;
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
    /// Child processes of this version.
    Local(&'static str),
    /// kind with this node image.
    Kind(String),
    /// The cluster of this context.
    Existing(Connection),
}

/// How many parts a version has. Fails unless it can be one with ValidatingAdmissionPolicy v1.
fn checked(version: &str) -> Result<usize, BadSetting> {
    let parts: Result<Vec<u32>, _> = version.split('.').map(str::parse).collect();
    match parts.as_deref() {
        _ if version == LATEST => Ok(0),
        Ok(parts @ ([1, (30..)] | [1, (30..), _])) => Ok(parts.len()),
        Ok([1, _] | [1, _, _]) => {
            Err(BadSetting::new(format!("ValidatingAdmissionPolicy v1 needs Kubernetes 1.30 or later, not {version}")))
        }
        _ => Err(BadSetting::new(format!(
            "`{version}` is no version of Kubernetes; write one such as 1.34 or 1.34.3, or `latest`"
        ))),
    }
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
            Want::Auto if suits_auto() => Self::kind(version, image),
            Want::Auto | Want::Local => Self::local(version, tools),
        }
    }

    fn kind(version: Option<&str>, image: Option<&str>) -> Result<Self> {
        let wanted = version.unwrap_or(DEFAULT_VERSION);
        let holds = |image: &str| {
            image.split(&format!("v{wanted}")).skip(1).any(|rest| !rest.starts_with(|c: char| c.is_ascii_digit()))
        };
        // An image that names the version asked for is the one that the user wants for it.
        if let Some(image) = image.filter(|image| version.is_none() || holds(image)) {
            return Ok(Self::Kind(image.into()));
        }
        let parts = checked(wanted)?;
        let mut known = VERSIONS.iter().map(|it| it.kind_image).chain(NEWER_KIND_IMAGES);
        let known = known.rfind(|image| wanted == LATEST || holds(image)).map(String::from);
        Ok(Self::Kind(known.unwrap_or_else(|| format!("kindest/node:v{wanted}{}", if parts == 2 { ".0" } else { "" }))))
    }

    fn local(version: Option<&str>, tools: &Tools) -> Result<Self> {
        if version.is_some() && tools.has_own_server() {
            bail!(BadSetting::new(
                "your own programs decide the version; leave out --kubernetes or the folder of programs"
            ));
        }
        let wanted = version.unwrap_or(DEFAULT_VERSION);
        checked(wanted)?;
        // A run names a few versions, and keeps them to its end.
        let wanted: &'static str = wanted.to_owned().leak();
        for program in Program::servers(wanted) {
            if let Presence::Missing(fix) = tools.presence(program) {
                bail!(fix);
            }
        }
        Ok(Self::Local(wanted))
    }

    /// The minor number of its Kubernetes, where that is known before it starts.
    pub(crate) async fn minor(&self, tools: &Tools) -> Result<Option<u32>> {
        match self {
            Self::Local(version) => tools.minor_of(version).await,
            Self::Kind(image) => {
                Ok(image.split_once(":v1.").and_then(|(_, rest)| rest.split('.').next()?.parse().ok()))
            }
            Self::Existing(_) => Ok(None),
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kind_takes_any_version_and_a_known_one_by_digest() {
        let image = |version, own| match Provider::kind(version, own) {
            Ok(Provider::Kind(image)) => image.split("sha256").next().unwrap().to_owned(),
            _ => "refused".into(),
        };
        for (version, own, expected) in [
            (None, None, "kindest/node:v1.34.3@"),
            (Some("1.36"), None, "kindest/node:v1.36.4@"),
            (Some("1.36.4"), None, "kindest/node:v1.36.4@"),
            (Some("1.36.1"), None, "kindest/node:v1.36.1"),
            (Some("1.40"), None, "kindest/node:v1.40.0"),
            (Some("latest"), None, "kindest/node:v1.37.0@"),
            (Some("1.34"), Some("own:v1.34.9"), "own:v1.34.9"),
            (Some("1.33"), Some("own:v1.34.9"), "kindest/node:v1.33.7@"),
            (Some("1.29"), None, "refused"),
            (Some("new"), None, "refused"),
        ] {
            assert_eq!(image(version, own), expected);
        }
    }
}
