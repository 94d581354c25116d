//! What a request is aimed at: a kind or a subresource of it, with an operation.

use std::fmt;

use fencecheck_api::{Discovery, Object, Resource};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::names::{is_a_dns_label, is_a_dns_name};
use crate::schema::Schema;

/// What stands for `*`: a plain kind, two workloads and one that has no namespace.
const FOR_ANY_KIND: [&str; 4] = ["configmaps", "pods", "deployments", "namespaces"];
/// What stands for `*/*` beside those.
const FOR_ANY_SUBRESOURCE: [&str; 4] = ["pods/status", "pods/exec", "pods/eviction", "deployments/scale"];

/// What admission sees a request as.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[expect(missing_docs, reason = "each is named as a rule names it")]
pub enum Operation {
    Create,
    Update,
    Delete,
    Connect,
}

impl Operation {
    /// Such as `CREATE`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Create => "CREATE",
            Self::Update => "UPDATE",
            Self::Delete => "DELETE",
            Self::Connect => "CONNECT",
        }
    }

    fn all_on(kind: &Resource, subresource: &str) -> Vec<Self> {
        match subresource {
            "" if kind.serves("delete") => vec![Self::Create, Self::Update, Self::Delete],
            "" | "eviction" | "binding" | "token" => vec![Self::Create],
            "exec" | "attach" | "portforward" | "proxy" => vec![Self::Connect],
            "log" => Vec::new(),
            _ => vec![Self::Update],
        }
    }
}

/// All that a rule can tell about a request, other than a name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target {
    /// The kind.
    pub kind: Resource,
    /// Empty for the object itself.
    pub subresource: String,
    /// The operation.
    pub operation: Operation,
}

fn takes(rule: &Value, list: &str, word: &str) -> bool {
    rule.texts(list).iter().any(|entry| *entry == "*" || *entry == word)
}

/// The kinds that stand for a wildcard. `named` are the texts that the policy compares anything with.
fn for_a_wildcard<'a>(kinds: &[&'a Resource], named: &[&str]) -> Vec<&'a Resource> {
    let is_named = |kind: &&Resource| named.contains(&kind.kind.as_str()) || named.contains(&kind.plural.as_str());
    let usual = FOR_ANY_KIND.iter().filter_map(|plural| kinds.iter().find(|kind| kind.plural == *plural)).collect_vec();
    let usual = if usual.is_empty() { kinds.iter().take(FOR_ANY_KIND.len()).collect() } else { usual };
    let of_each_group = kinds.iter().filter(|kind| named.contains(&kind.group.as_str())).unique_by(|kind| &kind.group);
    usual.into_iter().chain(of_each_group).copied().chain(kinds.iter().copied().filter(is_named)).collect()
}

impl Target {
    /// What one of a rule's `resources` stands for on a server. `named` chooses among the kinds of a wildcard.
    pub fn all_of(rule: &Value, resource: &str, served: &Discovery, named: &[&str]) -> Vec<Self> {
        let (plural, below) = resource.split_once('/').unwrap_or((resource, ""));
        let is_taken = |kind: &&Resource| {
            let is_in_scope = rule["scope"] != if kind.namespaced { "Cluster" } else { "Namespaced" };
            let has_it = matches!(below, "" | "*") || kind.subresources.iter().any(|served| served.name == below);
            let is_judged = kind.serves("create") && !kind.is_review() && !kind.is_policy_part();
            takes(rule, "/apiGroups", &kind.group)
                && takes(rule, "/apiVersions", &kind.version)
                && is_in_scope
                && has_it
                && is_judged
        };
        let kinds = served.resources.iter().filter(is_taken).unique_by(|kind| kind.full_name()).collect_vec();
        let kinds = match plural {
            "*" => for_a_wildcard(&kinds, named),
            _ => kinds.into_iter().filter(|kind| kind.plural == plural).collect(),
        };
        let mut all = Vec::new();
        for kind in kinds {
            let is_tried = |name: &&str| match (plural, below) {
                ("*", "*") if !name.is_empty() => {
                    named.contains(name) || FOR_ANY_SUBRESOURCE.contains(&format!("{}/{name}", kind.plural).as_str())
                }
                _ => below == "*" || below == *name,
            };
            for name in
                [""].into_iter().chain(kind.subresources.iter().map(|served| served.name.as_str())).filter(is_tried)
            {
                let operations = Operation::all_on(kind, name).into_iter();
                let operations = operations.filter(|operation| takes(rule, "/operations", operation.name()));
                all.extend(operations.map(|operation| Self {
                    kind: kind.clone(),
                    subresource: name.into(),
                    operation,
                }));
            }
        }
        all
    }

    /// Whether an object has to be stored before the request.
    pub fn needs_a_stored_object(&self) -> bool {
        self.operation != Operation::Create || !self.subresource.is_empty()
    }

    /// Whether the server could take an object of this name.
    pub fn kind_takes_name(&self, name: &str) -> bool {
        match self.kind.plural.as_str() {
            _ if self.kind.group == Resource::roles().group => !name.is_empty() && !name.contains(['/', '%']),
            "namespaces" | "services" => is_a_dns_label(name),
            _ => is_a_dns_name(name),
        }
    }

    /// The objects that an edit of the old or the new one has to be made in, with `true` for the old. A request leaves
    /// some fields as they are stored. `None` when neither can have the field.
    pub fn sides_of(&self, pointer: &str, is_old: bool) -> Option<&'static [bool]> {
        let is_under =
            |field: &str| pointer.strip_prefix(field).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
        let has_own_status = self.kind.subresources.iter().any(|served| served.name == "status");
        let is_ephemeral = pointer.contains("/spec/ephemeralContainers") && self.kind.has_built_in_group();
        let can_differ = match self.subresource.as_str() {
            "ephemeralcontainers" if is_ephemeral => return (!is_old).then_some(&[false]),
            _ if is_ephemeral || is_under("/kind") || is_under("/apiVersion") => return None,
            "ephemeralcontainers" => false,
            "status" | "approval" => is_under("/status") || is_under("/metadata"),
            "" if is_under("/status") && has_own_status && self.operation == Operation::Create => return None,
            "" if is_under("/status") => !has_own_status,
            "" if self.kind.is(&Resource::pods()) => !is_under("/spec") || pointer.ends_with("/image"),
            "" if self.kind.full_name() == "jobs.batch" => !is_under("/spec/template"),
            _ => true,
        };
        Some(match (can_differ || self.operation != Operation::Update, is_old) {
            (false, _) => &[false, true],
            (true, true) => &[true],
            (true, false) => &[false],
        })
    }

    /// The smallest object and the schema of a subresource that admission sees as a kind of its own.
    pub fn own_kind(&self) -> Option<(Value, Schema)> {
        let [text, flag, number] = ["string", "boolean", "integer"].map(|name| json!({"type": name}));
        let texts = json!({"type": "array", "items": text});
        let fields = |properties: Value| json!({"type": "object", "properties": properties});
        let (version, kind, mut object, mut properties) = match self.subresource.as_str() {
            "scale" => (
                "autoscaling/v1",
                "Scale",
                json!({"spec": {"replicas": 1}}),
                json!({"spec": fields(json!({"replicas": number}))}),
            ),
            "eviction" => (
                "policy/v1",
                "Eviction",
                json!({}),
                json!({"deleteOptions": fields(json!({"gracePeriodSeconds": number}))}),
            ),
            "binding" => (
                "v1",
                "Binding",
                json!({"target": {"name": "sample"}}),
                json!({"target": fields(json!({"name": text}))}),
            ),
            "token" => {
                let spec = fields(json!({"audiences": texts, "expirationSeconds": number}));
                ("authentication.k8s.io/v1", "TokenRequest", json!({"spec": {}}), json!({"spec": spec}))
            }
            "exec" => (
                "v1",
                "PodExecOptions",
                json!({}),
                json!({"container": text, "command": texts, "stdin": flag, "tty": flag}),
            ),
            "attach" => ("v1", "PodAttachOptions", json!({}), json!({"container": text, "stdin": flag, "tty": flag})),
            "portforward" => ("v1", "PodPortForwardOptions", json!({}), json!({})),
            "proxy" => ("v1", "ProxyOptions", json!({}), json!({})),
            _ => return None,
        };
        (object["apiVersion"], object["kind"]) = (version.into(), kind.into());
        if self.operation != Operation::Connect {
            (object["metadata"], properties["metadata"]) = (json!({"name": "sample"}), json!({}));
        }
        Some((object, Schema::new(fields(properties))))
    }
}

/// Such as `UPDATE pods/status`.
impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let below = if self.subresource.is_empty() { String::new() } else { format!("/{}", self.subresource) };
        write!(f, "{} {}{below}", self.operation.name(), self.kind.full_name())
    }
}
