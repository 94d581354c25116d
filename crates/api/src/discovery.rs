//! The kinds that a server serves.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::client::patiently;
use crate::{Api, Object};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json";
const ADMISSION: &str = "admissionregistration.k8s.io";
const RBAC: &str = "rbac.authorization.k8s.io";

/// One kind at one version.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Resource {
    /// Empty for the core group.
    pub group: String,
    /// Such as `v1`.
    pub version: String,
    /// Such as `ConfigMap`.
    pub kind: String,
    /// Such as `configmaps`.
    pub plural: String,
    /// Whether its objects live in namespaces.
    pub namespaced: bool,
    /// The verbs that it serves.
    pub verbs: Vec<String>,
    /// Such as `cm`.
    pub short_names: Vec<String>,
    /// Its subresources.
    pub subresources: Vec<Subresource>,
}

/// A subresource and the verbs that it serves.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Subresource {
    /// Such as `status`.
    pub name: String,
    /// Such as `patch`.
    pub verbs: Vec<String>,
}

macro_rules! well_known {
    ($($name:ident: $group:expr, $kind:literal, $plural:literal, $namespaced:literal;)*) => {$(
        #[doc = concat!("`", $kind, "`, which every supported server has at `v1`.")]
        pub fn $name() -> Self {
            let (group, version, kind, plural) = ($group.into(), "v1".into(), $kind.into(), $plural.into());
            Self { group, version, kind, plural, namespaced: $namespaced, ..Self::default() }
        }
    )*};
}

impl Resource {
    well_known! {
        namespaces: "", "Namespace", "namespaces", false;
        config_maps: "", "ConfigMap", "configmaps", true;
        secrets: "", "Secret", "secrets", true;
        pods: "", "Pod", "pods", true;
        replica_sets: "apps", "ReplicaSet", "replicasets", true;
        service_accounts: "", "ServiceAccount", "serviceaccounts", true;
        policies: ADMISSION, "ValidatingAdmissionPolicy", "validatingadmissionpolicies", false;
        policy_bindings: ADMISSION, "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings", false;
        validating_webhooks: ADMISSION, "ValidatingWebhookConfiguration", "validatingwebhookconfigurations", false;
        mutating_webhooks: ADMISSION, "MutatingWebhookConfiguration", "mutatingwebhookconfigurations", false;
        roles: RBAC, "Role", "roles", true;
        role_bindings: RBAC, "RoleBinding", "rolebindings", true;
        cluster_roles: RBAC, "ClusterRole", "clusterroles", false;
        cluster_role_bindings: RBAC, "ClusterRoleBinding", "clusterrolebindings", false;
        leases: "coordination.k8s.io", "Lease", "leases", true;
        crds: "apiextensions.k8s.io", "CustomResourceDefinition", "customresourcedefinitions", false;
        signing_requests: "certificates.k8s.io", "CertificateSigningRequest", "certificatesigningrequests", false;
        access_reviews: "authorization.k8s.io", "SubjectAccessReview", "subjectaccessreviews", false;
        self_access_reviews: "authorization.k8s.io", "SelfSubjectAccessReview", "selfsubjectaccessreviews", false;
        self_reviews: "authentication.k8s.io", "SelfSubjectReview", "selfsubjectreviews", false;
    }

    /// The versions that a CustomResourceDefinition serves.
    pub fn defined_by(crd: &Value) -> Vec<Self> {
        let served = crd.list("/spec/versions").iter().filter(|version| version["served"] == true);
        let resource = |version: &Value| Self {
            group: crd.text("/spec/group").into(),
            version: version.text("/name").into(),
            kind: crd.text("/spec/names/kind").into(),
            plural: crd.text("/spec/names/plural").into(),
            namespaced: crd.text("/spec/scope") == "Namespaced",
            ..Self::default()
        };
        served.map(resource).collect()
    }

    /// Such as `apps/v1`.
    pub fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.clone() } else { format!("{}/{}", self.group, self.version) }
    }

    /// Such as `deployments.apps`, which names it at any version.
    pub fn full_name(&self) -> String {
        if self.group.is_empty() { self.plural.clone() } else { format!("{}.{}", self.plural, self.group) }
    }

    /// Whether both are the same kind, at any version.
    pub fn is(&self, other: &Self) -> bool {
        self.group == other.group && self.plural == other.plural
    }

    /// Whether an object is of this kind, at any version.
    pub fn is_kind_of(&self, object: &Value) -> bool {
        self.group == object.group() && self.kind == object.kind()
    }

    /// Whether it is a policy, a binding or a webhook configuration.
    pub fn is_enforcer(&self) -> bool {
        self.group == ADMISSION
    }

    /// Whether it is a ValidatingAdmissionPolicy or a binding of one. No policy ever judges these.
    pub fn is_policy_part(&self) -> bool {
        self.is(&Self::policies()) || self.is(&Self::policy_bindings())
    }

    /// Whether creating one only asks a question.
    pub fn is_review(&self) -> bool {
        matches!(self.group.as_str(), "authorization.k8s.io" | "authentication.k8s.io")
    }

    /// Whether its group is one of Kubernetes' own. A few CRDs are in those too.
    pub fn has_built_in_group(&self) -> bool {
        !self.group.contains('.') || self.group.ends_with(".k8s.io")
    }

    /// Whether the server is known to take a replacement that names no `resourceVersion`.
    pub fn takes_unconditional_updates(&self) -> bool {
        matches!(
            self.group.as_str(),
            "" | "apps" | "batch" | "autoscaling" | "networking.k8s.io" | "discovery.k8s.io" | RBAC
        )
    }

    /// Whether it serves a verb.
    pub fn serves(&self, verb: &str) -> bool {
        self.verbs.iter().any(|served| served == verb)
    }

    /// Such as `configmap shop/settings`.
    pub fn describe(&self, namespace: &str, name: &str) -> String {
        let kind: String = self.kind.to_lowercase();
        if namespace.is_empty() { format!("{kind} {name}") } else { format!("{kind} {namespace}/{name}") }
    }

    pub(crate) fn base_path(&self) -> String {
        format!("/{}/{}", if self.group.is_empty() { "api" } else { "apis" }, self.api_version())
    }
}

/// What a server served when it was asked.
#[derive(Clone, Debug, Default)]
pub struct Discovery {
    /// Every kind at every version, the preferred version first.
    pub resources: Vec<Resource>,
    /// Group versions that are registered and do not answer. Their kinds are unknown.
    pub unavailable: Vec<String>,
}

impl Discovery {
    /// Asks the server.
    pub async fn read(api: &Api) -> Result<Self> {
        let mut discovery: Self = Self::default();
        for path in ["/api", "/apis"] {
            let document: Value = patiently(|| api.get_path_as(path, AGGREGATED)).await?.into_body()?;
            if document.kind() != "APIGroupDiscoveryList" {
                discovery.read_one_by_one(api, &document).await?;
            }
            for group in document.list("/items") {
                for version in group.list("/versions") {
                    discovery.add(group.name(), version);
                }
            }
        }
        Ok(discovery)
    }

    /// For a server, or a proxy in front of one, that has no aggregated discovery.
    async fn read_one_by_one(&mut self, api: &Api, document: &Value) -> Result<()> {
        let of_groups = document.list("/groups").iter().flat_map(|group| {
            let all = [&group["preferredVersion"]].into_iter().chain(group.list("/versions"));
            all.filter_map(|it| it["version"].as_str()).map(|version| (group.text("/name"), version))
        });
        let mut versions: Vec<_> = document.texts("/versions").into_iter().map(|version| ("", version)).collect();
        of_groups.for_each(|it| versions.extend((!versions.contains(&it)).then_some(it)));
        ensure!(!versions.is_empty(), "the server's discovery names no API version");
        for (group, version) in versions {
            let path = Resource { group: group.into(), version: version.into(), ..Resource::default() }.base_path();
            let response = patiently(|| api.get_path(&path)).await?;
            let all = response.body.list("/resources");
            let aggregated = |it: &Value| {
                let prefix = format!("{}/", it.text("/name"));
                let below = all.iter().filter_map(|sub| {
                    Some(json!({"subresource": sub.text("/name").strip_prefix(&prefix)?, "verbs": sub["verbs"]}))
                });
                json!({
                    "resource": it["name"], "responseKind": {"kind": it["kind"]}, "verbs": it["verbs"], "shortNames": it["shortNames"],
                    "scope": if it["namespaced"] == true { "Namespaced" } else { "Cluster" }, "subresources": below.collect::<Value>(),
                })
            };
            let resources: Value = all.iter().filter(|it| !it.text("/name").contains('/')).map(aggregated).collect();
            let freshness = if response.is_success() { "Current" } else { "Stale" };
            self.add(group, &json!({"version": version, "freshness": freshness, "resources": resources}));
        }
        Ok(())
    }

    fn add(&mut self, group: &str, version: &Value) {
        if version["freshness"] == "Stale" {
            self.unavailable.push(format!("{group}/{}", version.text("/version")));
            return;
        }
        let owned = |of: &Value, pointer: &str| of.texts(pointer).into_iter().map(String::from).collect();
        let subresource = |it: &Value| Subresource { name: it.text("/subresource").into(), verbs: owned(it, "/verbs") };
        self.resources.extend(version.list("/resources").iter().map(|resource| Resource {
            group: group.into(),
            version: version.text("/version").into(),
            kind: resource.text("/responseKind/kind").into(),
            plural: resource.text("/resource").into(),
            namespaced: resource["scope"] == "Namespaced",
            verbs: owned(resource, "/verbs"),
            short_names: owned(resource, "/shortNames"),
            subresources: resource.list("/subresources").iter().map(subresource).collect(),
        }));
    }

    /// The kind that an object's `apiVersion` and `kind` name.
    pub fn of(&self, object: &Value) -> Option<&Resource> {
        self.resources.iter().find(|it| it.is_kind_of(object) && it.api_version() == object.text("/apiVersion"))
    }

    /// The kind that kubectl means by `cm`, `Deployment`, `deployments.apps` or `deployments.v1.apps`.
    pub fn named(&self, word: &str) -> Option<&Resource> {
        let word: String = word.to_lowercase();
        let (name, suffix) = word.split_once('.').unwrap_or((&word, ""));
        self.resources.iter().find(|it| {
            (it.plural == name
                || it.kind.eq_ignore_ascii_case(name)
                || it.short_names.iter().any(|short| short == name))
                && (suffix.is_empty() || suffix == it.group || suffix == format!("{}.{}", it.version, it.group))
        })
    }

    /// Each kind whose objects can be listed and deleted, once, at its preferred version.
    pub fn stored(&self) -> Vec<&Resource> {
        let mut kinds: Vec<&Resource> = Vec::new();
        for resource in self.resources.iter().filter(|it| it.serves("list") && it.serves("delete")) {
            // The events.k8s.io group is a second view of the core group's events.
            if resource.group != "events.k8s.io" && !kinds.iter().any(|kind| kind.is(resource)) {
                kinds.push(resource);
            }
        }
        kinds
    }
}
