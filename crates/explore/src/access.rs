//! The least RBAC that lets a made-up caller send a request or pass an authorizer check.

use fencecheck_api::{Object, Resource};
use fencecheck_kinds::{Operation, Target};
use itertools::Itertools;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

/// A few letters that tell one value from another.
pub(crate) fn short_hash(value: &Value) -> String {
    hex::encode(&Sha256::digest(value.to_string())[..3])
}

/// One right, and who has it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Right {
    /// An RBAC subject.
    subject: Value,
    rules: Vec<Value>,
    /// Empty for the whole cluster.
    namespace: String,
}

fn resource_of(plural: &str, subresource: &str) -> String {
    format!("{plural}/{subresource}").trim_end_matches('/').into()
}

fn name_of(rule: &Value) -> String {
    let what = rule["resources"][0].as_str().unwrap_or(rule.text("/nonResourceURLs/0"));
    let words =
        [rule.text("/verbs/0"), what].into_iter().flat_map(|text| text.split(|c: char| !c.is_ascii_alphanumeric()));
    format!("may-{}-{}", words.filter(|word| !word.is_empty()).join("-"), short_hash(rule))
}

impl Right {
    pub(crate) fn to_send(username: &str, Target { kind, subresource, operation }: &Target) -> Self {
        let verb = match operation {
            Operation::Connect if subresource == "proxy" => "get",
            Operation::Create | Operation::Connect => "create",
            Operation::Update => "patch",
            Operation::Delete => "delete",
        };
        let own =
            json!({"apiGroups": [kind.group], "resources": [resource_of(&kind.plural, subresource)], "verbs": [verb]});
        // Nobody may write a role or a binding that gives more than they hold, without this.
        let escalates = kind.group == Resource::roles().group && *operation != Operation::Delete;
        let more = if kind.plural.ends_with("bindings") { "bind" } else { "escalate" };
        let more = escalates
            .then(|| json!({"apiGroups": [kind.group], "resources": ["roles", "clusterroles"], "verbs": [more]}));
        Self {
            subject: json!({"kind": "User", "name": username}),
            rules: [own].into_iter().chain(more).collect(),
            namespace: String::new(),
        }
    }

    /// It goes to a group of its own, so that callers of one name can differ in it.
    /// A check that names the request's namespace, `home`, gets the right only there.
    pub(crate) fn to_pass(check: &Value, target: &Target, home: &str) -> Self {
        let (verbs, is_the_requests) = ([check.text("/check")], check["requestResource"] == true);
        let mut rule = match check["path"].as_str() {
            Some(path) => json!({"nonResourceURLs": [path], "verbs": verbs}),
            None if is_the_requests => {
                json!({"apiGroups": [target.kind.group], "resources": [resource_of(&target.kind.plural, &target.subresource)], "verbs": verbs})
            }
            None => {
                let resource = resource_of(check.text("/resource"), check.text("/subresource"));
                json!({"apiGroups": [check.text("/group")], "resources": [resource], "verbs": verbs})
            }
        };
        if !check.text("/name").is_empty() {
            rule["resourceNames"] = json!([check["name"]]);
        }
        let is_local = target.kind.namespaced && (is_the_requests || check["namespace"] == home);
        let (group, namespace) =
            if is_local { (format!("{}-locally", name_of(&rule)), home) } else { (name_of(&rule), "") };
        Self { subject: json!({"kind": "Group", "name": group}), rules: vec![rule], namespace: namespace.into() }
    }

    /// The user or the group that has it.
    pub(crate) fn holder(&self) -> &str {
        self.subject.text("/name")
    }

    /// Its ClusterRole and its binding.
    pub(crate) fn objects(&self) -> [Value; 2] {
        let (role, version) = (name_of(&self.rules[0]), Resource::roles().api_version());
        let name = if self.holder().starts_with(&role) {
            self.holder().into()
        } else {
            format!("{role}-{}", short_hash(&self.subject))
        };
        let mut binding = json!({"apiVersion": version, "kind": "ClusterRoleBinding", "metadata": {"name": name},
            "roleRef": {"kind": "ClusterRole", "name": role}, "subjects": [self.subject]});
        if !self.namespace.is_empty() {
            (binding["kind"], binding["metadata"]["namespace"]) =
                ("RoleBinding".into(), self.namespace.as_str().into());
        }
        [
            json!({"apiVersion": version, "kind": "ClusterRole", "metadata": {"name": role}, "rules": self.rules}),
            binding,
        ]
    }

    /// Such as `create pods`.
    pub(crate) fn words(&self) -> String {
        let rule = &self.rules[0];
        let what = ["/verbs/0", "/resources/0", "/nonResourceURLs/0", "/resourceNames/0"].map(|at| rule.text(at));
        let home = if self.namespace.is_empty() { [""; 2] } else { ["in", &self.namespace] };
        what.into_iter().chain(home).filter(|word| !word.is_empty()).join(" ")
    }

    /// Such as `user someone`.
    pub(crate) fn holder_words(&self) -> String {
        format!("{} {}", self.subject.kind().to_lowercase(), self.holder())
    }
}
