//! The exact conda-forge packages and kind node images that fencecheck uses.

/// One Kubernetes version that fencecheck knows.
pub struct Version {
    /// Such as `1.34`.
    pub minor: &'static str,
    /// The release that the local cluster runs.
    pub local: &'static str,
    /// The node image that the kind project published for it.
    pub kind_image: &'static str,
    server: Package,
}

/// The version used when none is asked for.
pub const DEFAULT_VERSION: &str = "1.34";

/// The versions that the local cluster can run.
pub const VERSIONS: [Version; 5] = [
    Version {
        minor: "1.30",
        local: "1.30.3",
        kind_image: "kindest/node:v1.30.13",
        server: Package(
            "kubernetes-server-1.30.3-haa56f51_0.conda",
            "f56586392571c56af013cdf364167ae8dc7d7ab93acc06bab90d5133f62a60f6",
        ),
    },
    Version {
        minor: "1.31",
        local: "1.31.4",
        kind_image: "kindest/node:v1.31.14",
        server: Package(
            "kubernetes-server-1.31.4-h6d84b8b_0.conda",
            "ff4ff75dcfa1b8642d89129c31eca5b10898364553d1e4a8815766a5e8a636f8",
        ),
    },
    Version {
        minor: "1.32",
        local: "1.32.3",
        kind_image: "kindest/node:v1.32.11",
        server: Package(
            "kubernetes-server-1.32.3-h6d84b8b_0.conda",
            "2eef4c59ad4505b7b42c3e5aff72bb62fffa1d1c58f8ed8c90a339ff5f58cf6d",
        ),
    },
    Version {
        minor: "1.33",
        local: "1.33.4",
        kind_image: "kindest/node:v1.33.7",
        server: Package(
            "kubernetes-server-1.33.4-hc050d84_0.conda",
            "a961963d4f91b4763933e3ca79fe67572a9a3a3826b1dfea4e159d0aca2f4cb9",
        ),
    },
    Version {
        minor: "1.34",
        local: "1.34.3",
        kind_image: "kindest/node:v1.34.3",
        server: Package(
            "kubernetes-server-1.34.3-h6950dcc_0.conda",
            "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
        ),
    },
];

const ETCD: Package =
    Package("etcd-3.4.16-ha8f183a_0.tar.bz2", "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4");
const CLIENT: Package = Package(
    "kubernetes-client-1.34.3-h6950dcc_0.conda",
    "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
);
const HELM: Package = Package(
    "kubernetes-helm-4.2.0-h519d9b9_0.conda",
    "3ffe57d53a8e727ac8c896efad0c2cd334bda2aa9d79332a0b63beccbbff693b",
);
const OPA: Package =
    Package("opa-1.17.0-hfc2019e_0.conda", "e3ce2cdba5e28141de81e466294c083f4e2266ebff2c50ebc7e9e4bd6cc235b6");
const TOFU: Package =
    Package("opentofu-1.11.5-ha770c72_0.conda", "e960bb0f76a530a78c50a36f9e4cbfc69c64dcf2162382a1d250afa7f8dca27b");
const TOFU_PROVIDER: Package = Package(
    "terraform-provider-kubernetes-3.1.0-h520bb56_0.conda",
    "5e1b98053e45a7c97ac5dbde1236309f6c07d01ecdae23a714491f76f4269b93",
);

/// The conda platform of the pins, on a machine that can run them.
pub(crate) const PLATFORM: Option<&str> =
    if cfg!(all(target_os = "linux", target_arch = "x86_64")) { Some("linux-64") } else { None };

/// A package's file name and SHA-256.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Package(pub &'static str, pub &'static str);

impl Package {
    pub(crate) fn name(self) -> &'static str {
        self.0.trim_end_matches(".conda").trim_end_matches(".tar.bz2")
    }
}

/// Something that fencecheck can fetch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Program {
    /// etcd.
    Etcd,
    /// kube-apiserver of a minor version.
    ApiServer(&'static str),
    /// kube-controller-manager of a minor version.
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
            Self::Etcd => "etcd",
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
    pub fn servers(minor: &'static str) -> [Self; 3] {
        [Self::Etcd, Self::ApiServer(minor), Self::ControllerManager(minor)]
    }

    pub(crate) fn package(self) -> Package {
        match self {
            Self::Etcd => ETCD,
            Self::ApiServer(minor) | Self::ControllerManager(minor) => {
                VERSIONS.iter().find(|version| version.minor == minor).expect("a minor comes from VERSIONS").server
            }
            Self::Kubectl => CLIENT,
            Self::Helm => HELM,
            Self::Opa => OPA,
            Self::Tofu => TOFU,
            Self::TofuPlugins => TOFU_PROVIDER,
        }
    }

    pub(crate) fn path_in_package(self) -> String {
        if self == Self::TofuPlugins { self.name().into() } else { format!("bin/{}", self.name()) }
    }
}
