//! Stand-ins for what a policy needs and did not come with.

use fencecheck_api::{Object, Resource};
use serde_json::{Value, json};

/// Each is followed by `.k8s.io`.
const BUILT_IN_GROUPS: [&str; 18] = [
    "admissionregistration",
    "apiextensions",
    "apiregistration",
    "authentication",
    "authorization",
    "certificates",
    "coordination",
    "discovery",
    "events",
    "flowcontrol.apiserver",
    "internal.apiserver",
    "networking",
    "node",
    "rbac.authorization",
    "resource",
    "scheduling",
    "storage",
    "storagemigration",
];

/// A CRD that takes any fields.
pub fn stub_crd(kind: &Resource) -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let mut crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": kind.full_name()},
        "spec": {
            "group": kind.group,
            "scope": if kind.namespaced { "Namespaced" } else { "Cluster" },
            "names": {"kind": kind.kind, "plural": kind.plural},
            "versions": [{"name": kind.version, "served": true, "storage": true, "schema": schema}],
        },
    });
    if kind.subresources.iter().any(|subresource| subresource.name == "status") {
        crd["spec"]["versions"][0]["subresources"] = json!({"status": {}});
    }
    approve(&mut crd);
    crd
}

/// A CRD in one of Kubernetes' own groups has to say whether its API is approved.
pub(crate) fn approve(crd: &mut Value) {
    let (group, key) = (format!(".{}", crd.text("/spec/group")), "api-approved.kubernetes.io");
    if (group.ends_with(".k8s.io") || group.ends_with(".kubernetes.io"))
        && crd["metadata"]["annotations"][key].is_null()
    {
        crd["metadata"]["annotations"][key] = "unapproved, a stand-in".into();
    }
}

/// A binding that enforces a validating or a mutating policy everywhere, with these params.
pub fn binding_for(policy: &Value, params: Option<&Value>) -> Value {
    let mut spec = json!({"policyName": policy.name()});
    if Resource::policies().is_kind_of(policy) {
        spec["validationActions"] = json!(["Deny"]);
    }
    if let Some(params) = params {
        spec["paramRef"] = json!({"name": params.name(), "parameterNotFoundAction": "Deny"});
        if !params.namespace().is_empty() {
            spec["paramRef"]["namespace"] = params.namespace().into();
        }
    }
    let kind = format!("{}Binding", policy.kind());
    json!({"apiVersion": policy["apiVersion"], "kind": kind, "metadata": {"name": policy.name()}, "spec": spec})
}

/// A Namespace with only a name.
pub fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

/// The labels that satisfy a selector.
pub fn wanted_labels(selector: &Value) -> Vec<(String, String)> {
    let exact = selector["matchLabels"].as_object().into_iter().flatten();
    let exact = exact.map(|(key, value)| (key.as_str(), value.text("")));
    let terms = selector.list("/matchExpressions").iter();
    let wanted = terms.filter(|term| matches!(term.text("/operator"), "In" | "Exists"));
    let wanted = wanted.map(|term| (term.text("/key"), term["values"][0].as_str().unwrap_or("true")));
    exact.chain(wanted).map(|(key, value)| (key.into(), value.into())).collect()
}

/// Whether an API group needs a CRD on a plain server.
pub fn is_custom_group(group: &str) -> bool {
    group.contains('.') && !group.strip_suffix(".k8s.io").is_some_and(|name| BUILT_IN_GROUPS.contains(&name))
}

/// Whether an object of a kind can be stored without changing how the server treats later requests, or where it sends them.
pub fn is_safe_to_store(kind: &Resource) -> bool {
    let steering = ["resourcequotas", "apiservices", "flowschemas", "prioritylevelconfigurations", "servicecidrs"];
    !kind.is_enforcer() && !steering.contains(&kind.plural.as_str())
}
