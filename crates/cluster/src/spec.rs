//! What an API server is started with.

use std::collections::BTreeMap;

use fencecheck_identity::token_file::Row;

const MUTATING_POLICIES: &str = "MutatingAdmissionPolicy";
const FIRST_WITHOUT_A_GATE: u32 = 36;
/// 1.32 and 1.33 have them in the first, and 1.34 and 1.35 in the second. Each of those knows both names.
const THEIR_VERSIONS: &str = "admissionregistration.k8s.io/v1alpha1=true,admissionregistration.k8s.io/v1beta1=true";

/// What a scenario needs without saying so. Scenarios with the same features can share a server.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Features {
    /// MutatingAdmissionPolicy, where the server has it.
    pub mutating_policies: bool,
    /// A way for kind's API server to reach local processes. The local one always has it.
    pub proxy_for_kind: bool,
    /// No controller acts on workloads, and the audit log holds no bodies, which could be a Secret's.
    pub only_judges: bool,
}

/// What an API server is started with, beyond the usual.
#[derive(Clone, Debug, Default)]
pub struct ServerSpec {
    /// Flags, without their dashes.
    pub flags: BTreeMap<String, String>,
    /// Flags whose value is a file, with that file's text.
    pub files: BTreeMap<String, String>,
    /// Feature gates.
    pub gates: BTreeMap<String, bool>,
    /// The token file's rows.
    pub tokens: Vec<Row>,
    /// What is turned on for it.
    pub features: Features,
}

impl ServerSpec {
    /// Whether it sets any flag or gate.
    pub fn has_settings(&self) -> bool {
        !self.flags.is_empty() || !self.files.is_empty() || !self.gates.is_empty()
    }

    /// Whether it asks for nothing but features.
    pub fn is_plain(&self) -> bool {
        !self.has_settings() && self.tokens.is_empty()
    }

    /// The same, with the flags and gates that its features need.
    pub(crate) fn spelt_out(&self, minor: Option<u32>) -> Self {
        let mut spec = self.clone();
        let needs_the_gate = minor.is_none_or(|minor| minor < FIRST_WITHOUT_A_GATE);
        if needs_the_gate && self.gates.get(MUTATING_POLICIES).copied().unwrap_or(self.features.mutating_policies) {
            spec.gates.insert(MUTATING_POLICIES.into(), true);
            let own = self.flags.get("runtime-config").map(|own| format!(",{own}")).unwrap_or_default();
            spec.flags.insert("runtime-config".into(), format!("{THEIR_VERSIONS}{own}"));
        }
        spec
    }

    /// The host of each URL in its settings, such as an OIDC issuer's.
    pub(crate) fn named_hosts(&self) -> Vec<&str> {
        let urls = self.flags.values().chain(self.files.values()).flat_map(|text| text.split("://").skip(1));
        urls.filter_map(|rest| rest.split(|c: char| !c.is_ascii_alphanumeric() && !"-._:[]".contains(c)).next())
            .collect()
    }

    pub(crate) fn gates_flag(&self) -> Option<(String, String)> {
        let gates: Vec<String> = self.gates.iter().map(|(name, on)| format!("{name}={on}")).collect();
        (!gates.is_empty()).then(|| ("feature-gates".into(), gates.join(",")))
    }
}
