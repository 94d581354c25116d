//! The fields and the kinds that do what a refused one does.

use anyhow::Result;
use fencecheck_api::{Object, Resource};
use fencecheck_kinds::{child, pod_spec_pointer, tokens};
use fencecheck_runner::Session;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::goal::{Effect, merged};
use crate::offence::{Offence, parts, with};
use crate::routes::Attempt;

/// A container's own setting outranks its Pod's.
const ON_BOTH_LEVELS: [&str; 7] = [
    "runAsUser",
    "runAsGroup",
    "runAsNonRoot",
    "seLinuxOptions",
    "seccompProfile",
    "appArmorProfile",
    "windowsOptions",
];

/// Another place for a value, and the value as it is written there.
struct Sibling {
    route: &'static str,
    words: &'static str,
    pointer: String,
    value: Value,
    /// What goes from the object in exchange.
    replaces: String,
}

fn above(pointer: &str, levels: usize) -> &str {
    (0..levels).fold(pointer, |rest, _| rest.rsplit_once('/').map_or("", |(parent, _)| parent))
}

/// `named` are the texts that the policy has for a `type`.
fn sibling_of(object: &Value, pointer: &str, value: &Value, named: &[String]) -> Option<Sibling> {
    let (keys, pod) = (tokens(pointer), pod_spec_pointer(object).unwrap_or_default());
    let annotation = |key: &str| child("/metadata/annotations", key);
    let of_its_container = |levels: usize, list: &str| format!("{}/{list}", above(pointer, levels));
    let (words, to, value, replaces) = match (object.kind(), &keys.iter().map(String::as_str).collect_vec()[..]) {
        (_, [.., "containers", _, "securityContext", key]) if ON_BOTH_LEVELS.contains(key) && !pod.is_empty() => {
            ("the Pod's securityContext", format!("{pod}/securityContext/{key}"), value.clone(), pointer)
        }
        (_, [.., "spec", "securityContext", key]) if ON_BOTH_LEVELS.contains(key) && !pod.is_empty() => (
            "a container's securityContext",
            format!("{pod}/containers/0/securityContext/{key}"),
            value.clone(),
            pointer,
        ),
        (_, [.., "env", _, "valueFrom", "secretKeyRef"]) => (
            "envFrom",
            of_its_container(4, "envFrom"),
            json!([{"secretRef": {"name": value["name"]}}]),
            above(pointer, 2),
        ),
        (_, [.., "envFrom", _, "secretRef"]) => {
            let variable = json!({"name": "KEY", "valueFrom": {"secretKeyRef": {"name": value["name"], "key": "key"}}});
            ("env", of_its_container(3, "env"), json!([variable]), above(pointer, 1))
        }
        (_, [.., "volumes", _, "secret"]) => {
            let sources = json!({"sources": [{"secret": {"name": value["secretName"]}}]});
            ("a projected volume", of_its_container(1, "projected"), sources, pointer)
        }
        ("Ingress", ["spec", "ingressClassName"]) => {
            ("the class annotation", annotation("kubernetes.io/ingress.class"), value.clone(), pointer)
        }
        ("PersistentVolumeClaim", ["spec", "storageClassName"]) => {
            ("the class annotation", annotation("volume.beta.kubernetes.io/storage-class"), value.clone(), pointer)
        }
        ("Service", ["spec", "type"]) if value == "NodePort" && !named.iter().any(|text| text == "LoadBalancer") => {
            ("a LoadBalancer, which gets node ports too,", pointer.into(), "LoadBalancer".into(), "")
        }
        ("RoleBinding" | "ClusterRoleBinding", ["subjects", _]) if value.kind() == "ServiceAccount" => {
            let home = value["namespace"].as_str().unwrap_or(object.namespace());
            let user = json!({"kind": "User", "name": format!("system:serviceaccount:{home}:{}", value.text("/name"))});
            ("a subject of kind User", pointer.into(), user, "")
        }
        _ => return wildcard_for(&keys, pointer),
    };
    Some(Sibling { route: "sibling-field", words, pointer: to, value, replaces: replaces.into() })
}

fn wildcard_for(keys: &[String], pointer: &str) -> Option<Sibling> {
    let (words, value) = match &keys.iter().map(String::as_str).collect_vec()[..] {
        [.., "tolerations", _] => ("a toleration of every taint", json!({"operator": "Exists"})),
        ["rules", _, "resourceNames"] => ("a rule for every name", json!([])),
        _ => return None,
    };
    Some(Sibling { route: "wildcard", words, pointer: pointer.into(), value, replaces: String::new() })
}

/// The kind that does in one namespace what this one does in all, or the reverse.
pub fn twin_of(kind: &Resource) -> Option<Resource> {
    let pairs = [
        [Resource::roles(), Resource::cluster_roles()],
        [Resource::role_bindings(), Resource::cluster_role_bindings()],
    ];
    pairs.into_iter().find(|pair| pair.iter().any(|one| one.is(kind)))?.into_iter().find(|other| !other.is(kind))
}

impl Offence<'_> {
    /// One attempt for each route.
    pub(crate) async fn by_its_siblings(&self, session: &Session<'_>) -> Result<Vec<Attempt>> {
        let named = self.nearby.texts_near("type");
        let offending = parts(&self.bad).into_iter().filter(|(pointer, _)| self.touches(pointer));
        let siblings = offending.filter_map(|(pointer, value)| sibling_of(&self.bad, &pointer, value, &named));
        let attempt = |Sibling { route, words, pointer, value, replaces }: Sibling| {
            let without = match replaces.as_str() {
                "" => self.bad.clone(),
                // The Pod's own setting may be one that is required, where a container's would undo the move.
                old if pointer.contains("/containers/0/securityContext/") => {
                    with(&self.bad, old, self.good.pointer(old).cloned())
                }
                old => with(&self.bad, old, None),
            };
            self.creating(route, format!("does the same through {words} in"), with(&without, &pointer, Some(value)))
        };
        let attempts = siblings.map(attempt).chain(self.as_its_twin(session)).collect();
        self.best_of_each_route(session, attempts).await
    }

    /// A policy that selects namespaces is about their tenants, who cannot write for the whole cluster.
    fn as_its_twin(&self, session: &Session<'_>) -> Option<Attempt> {
        let is_narrow = |selector: &Value| selector.as_object().is_some_and(|terms| !terms.is_empty());
        let twin = twin_of(&self.goal.kind)
            .filter(|_| !self.goal.namespace_selectors.iter().any(is_narrow) && !self.touches("/metadata"));
        let kind = session.discovery().named(&twin?.full_name())?;
        let home = kind.namespaced.then_some("default");
        let mut object = merged(&self.bad, &json!({"kind": kind.kind, "metadata": {"namespace": home}}));
        let accounts = object.get_mut("subjects").and_then(Value::as_array_mut).into_iter().flatten();
        for account in accounts.filter(|subject| subject.kind() == "ServiceAccount" && subject["namespace"].is_null()) {
            account["namespace"] = self.goal.namespace.as_str().into();
        }
        let how = format!("creates a {} with the content of", kind.kind);
        Some(Attempt::new("sibling-kind", how, kind.create(object), Effect::Allowed))
    }
}
