//! The exact conda-forge packages and kind node images that fencecheck uses.

use serde::{Deserialize, Serialize};

use crate::index::LATEST;

/// One Kubernetes version that fencecheck knows.
pub struct Version {
    /// Such as `1.34`.
    pub minor: &'static str,
    /// The release that the local cluster runs.
    pub local: &'static str,
    /// The node image that the kind project published for it.
    pub kind_image: &'static str,
    server: Pin,
}

/// The version used when none is asked for.
pub const DEFAULT_VERSION: &str = "1.34";

/// The versions that need no lookup.
pub const VERSIONS: [Version; 5] = [
    Version {
        minor: "1.30",
        local: "1.30.3",
        kind_image: "kindest/node:v1.30.13@sha256:397209b3d947d154f6641f2d0ce8d473732bd91c87d9575ade99049aa33cd648",
        server: Pin(
            "kubernetes-server-1.30.3-haa56f51_0.conda",
            "f56586392571c56af013cdf364167ae8dc7d7ab93acc06bab90d5133f62a60f6",
        ),
    },
    Version {
        minor: "1.31",
        local: "1.31.4",
        kind_image: "kindest/node:v1.31.14@sha256:6f86cf509dbb42767b6e79debc3f2c32e4ee01386f0489b3b2be24b0a55aac2b",
        server: Pin(
            "kubernetes-server-1.31.4-h6d84b8b_0.conda",
            "ff4ff75dcfa1b8642d89129c31eca5b10898364553d1e4a8815766a5e8a636f8",
        ),
    },
    Version {
        minor: "1.32",
        local: "1.32.3",
        kind_image: "kindest/node:v1.32.11@sha256:5fc52d52a7b9574015299724bd68f183702956aa4a2116ae75a63cb574b35af8",
        server: Pin(
            "kubernetes-server-1.32.3-h6d84b8b_0.conda",
            "2eef4c59ad4505b7b42c3e5aff72bb62fffa1d1c58f8ed8c90a339ff5f58cf6d",
        ),
    },
    Version {
        minor: "1.33",
        local: "1.33.4",
        kind_image: "kindest/node:v1.33.7@sha256:d26ef333bdb2cbe9862a0f7c3803ecc7b4303d8cea8e814b481b09949d353040",
        server: Pin(
            "kubernetes-server-1.33.4-hc050d84_0.conda",
            "a961963d4f91b4763933e3ca79fe67572a9a3a3826b1dfea4e159d0aca2f4cb9",
        ),
    },
    Version {
        minor: "1.34",
        local: "1.34.3",
        kind_image: "kindest/node:v1.34.3@sha256:08497ee19eace7b4b5348db5c6a1591d7752b164530a36f855cb0f2bdcbadd48",
        server: Pin(
            "kubernetes-server-1.34.3-h6950dcc_0.conda",
            "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
        ),
    },
];

const ETCD: Pin =
    Pin("etcd-3.4.16-ha8f183a_0.tar.bz2", "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4");
const CLIENT: Pin = Pin(
    "kubernetes-client-1.34.3-h6950dcc_0.conda",
    "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
);
const HELM: Pin =
    Pin("kubernetes-helm-4.2.0-h519d9b9_0.conda", "3ffe57d53a8e727ac8c896efad0c2cd334bda2aa9d79332a0b63beccbbff693b");
const OPA: Pin = Pin("opa-1.17.0-hfc2019e_0.conda", "e3ce2cdba5e28141de81e466294c083f4e2266ebff2c50ebc7e9e4bd6cc235b6");
const TOFU: Pin =
    Pin("opentofu-1.11.5-ha770c72_0.conda", "e960bb0f76a530a78c50a36f9e4cbfc69c64dcf2162382a1d250afa7f8dca27b");
const TOFU_PROVIDER: Pin = Pin(
    "terraform-provider-kubernetes-3.1.0-h520bb56_0.conda",
    "5e1b98053e45a7c97ac5dbde1236309f6c07d01ecdae23a714491f76f4269b93",
);

/// The node images of the versions that have no local pin, oldest first.
pub(crate) const NEWER_KIND_IMAGES: [&str; 3] = [
    "kindest/node:v1.35.0@sha256:452d707d4862f52530247495d180205e029056831160e22870e37e3f6c1ac31f",
    "kindest/node:v1.36.4@sha256:099e049362a1526b2db71494e1947aae99bd16290d7c895f2b7ea312e3cbfaed",
    "kindest/node:v1.37.0@sha256:a1ed56cfb0e7b93589bdf97c8cd566405a265939e3620fc4f5de89adff580ae5",
];

/// The conda platform of the pins.
pub(crate) const PINNED_PLATFORM: &str = "linux-64";

/// The name of every package that a program comes from.
pub(crate) const PACKAGES: [&str; 7] = [
    "etcd",
    "kubernetes-server",
    "kubernetes-client",
    "kubernetes-helm",
    "opa",
    "opentofu",
    "terraform-provider-kubernetes",
];

/// A package's file name and SHA-256.
#[derive(Clone, Copy, Debug)]
struct Pin(&'static str, &'static str);

/// A package that is pinned or has been looked up.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) struct Package {
    pub file: String,
    pub sha256: String,
}

impl Package {
    /// `None` unless the file's name is safe in a path and in a URL.
    pub(crate) fn checked(file: &str, sha256: &str) -> Option<Self> {
        let package = Self { file: file.into(), sha256: sha256.to_lowercase() };
        let is_plain = file.starts_with(|c: char| c.is_ascii_alphanumeric())
            && file.chars().all(|c| c.is_ascii_alphanumeric() || "-_.+".contains(c));
        (is_plain && package.name() != file && hex::decode(sha256).is_ok_and(|it| it.len() == 32)).then_some(package)
    }

    pub(crate) fn name(&self) -> &str {
        self.file.trim_end_matches(".conda").trim_end_matches(".tar.bz2")
    }
}

/// Something that fencecheck can fetch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Program {
    /// etcd.
    Etcd,
    /// The channel's newest etcd, for a Kubernetes that has no pin.
    NewestEtcd,
    /// kube-apiserver of a version, such as `1.34`, `1.36.2` or `latest`.
    ApiServer(&'static str),
    /// kube-controller-manager of such a version.
    ControllerManager(&'static str),
    /// kubectl.
    Kubectl,
    /// Helm.
    Helm,
    /// Open Policy Agent.
    Opa,
    /// OpenTofu.
    Tofu,
    /// The folder of OpenTofu providers.
    TofuPlugins,
}

impl Program {
    /// Its file name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Etcd | Self::NewestEtcd => "etcd",
            Self::ApiServer(_) => "kube-apiserver",
            Self::ControllerManager(_) => "kube-controller-manager",
            Self::Kubectl => "kubectl",
            Self::Helm => "helm",
            Self::Opa => "opa",
            Self::Tofu => "tofu",
            Self::TofuPlugins => "plugins",
        }
    }

    /// The three programs of a local cluster.
    pub fn servers(version: &'static str) -> [Self; 3] {
        let etcd = if Self::ApiServer(version).pin().is_some() { Self::Etcd } else { Self::NewestEtcd };
        [etcd, Self::ApiServer(version), Self::ControllerManager(version)]
    }

    pub(crate) fn is_server(self) -> bool {
        matches!(self, Self::Etcd | Self::NewestEtcd | Self::ApiServer(_) | Self::ControllerManager(_))
    }

    pub(crate) fn pin(self) -> Option<Package> {
        let Pin(file, sha256) = match self {
            Self::Etcd => ETCD,
            Self::NewestEtcd => return None,
            Self::ApiServer(wanted) | Self::ControllerManager(wanted) => {
                VERSIONS.iter().find(|it| it.minor == wanted || it.local == wanted)?.server
            }
            Self::Kubectl => CLIENT,
            Self::Helm => HELM,
            Self::Opa => OPA,
            Self::Tofu => TOFU,
            Self::TofuPlugins => TOFU_PROVIDER,
        };
        Package::checked(file, sha256)
    }

    /// The package and the version to look up where no pin counts.
    pub(crate) fn wanted(self) -> (&'static str, &'static str) {
        let [etcd, server, client, helm, opa, tofu, provider] = PACKAGES;
        match self {
            Self::Etcd | Self::NewestEtcd => (etcd, LATEST),
            Self::ApiServer(version) | Self::ControllerManager(version) => (server, version),
            Self::Kubectl => (client, LATEST),
            Self::Helm => (helm, LATEST),
            Self::Opa => (opa, LATEST),
            Self::Tofu => (tofu, LATEST),
            Self::TofuPlugins => (provider, LATEST),
        }
    }

    pub(crate) fn lock_key(self) -> String {
        <[&str; 2]>::from(self.wanted()).join(" ")
    }

    pub(crate) fn path_in_package(self) -> String {
        if self == Self::TofuPlugins { self.name().into() } else { format!("bin/{}", self.name()) }
    }
}
