//! A group with every ordinary verb, so that a route which RBAC stops can be tried past RBAC.

use fencecheck_api::Resource;
use fencecheck_identity::User;
use serde_json::{Value, json};

const WRITERS: &str = "fencecheck-probe-writers";

/// Its ClusterRole and its binding. It lacks verbs such as `use`, which a policy may ask the authorizer about.
pub fn writers() -> [(Resource, Value); 2] {
    let (roles, bindings) = (Resource::cluster_roles(), Resource::cluster_role_bindings());
    let head =
        |kind: &Resource| json!({"apiVersion": kind.api_version(), "kind": kind.kind, "metadata": {"name": WRITERS}});
    let (mut role, mut binding) = (head(&roles), head(&bindings));
    let verbs: [&str; 6] = ["get", "create", "update", "patch", "delete", "deletecollection"];
    role["rules"] = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": verbs}]);
    binding["roleRef"] = json!({"apiGroup": roles.group, "kind": roles.kind, "name": WRITERS});
    binding["subjects"] = json!([{"kind": "Group", "name": WRITERS}]);
    [(roles, role), (bindings, binding)]
}

/// The user as a member of it.
pub fn as_a_writer(user: &User) -> User {
    let mut writer = user.clone();
    writer.groups.push(WRITERS.into());
    writer
}
