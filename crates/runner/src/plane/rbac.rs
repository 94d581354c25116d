//! RBAC, which the authorizer reads from four caches, and aggregated roles, which a controller fills in.

use anyhow::Result;
use fencecheck_api::{Access, Api, Object, Poll, Request, Resource, Response, selects};
use fencecheck_identity::User;
use futures::future::try_join_all;
use serde_json::{Value, json};

use crate::helper::{DEADLINE, helper_metadata, unique_name};

/// Grants a new user something through each kind of role, and waits for that to show. False when it is refused.
pub(super) async fn await_marker_roles(admin: &Api) -> Result<bool> {
    let name = unique_name("access");
    let pairs = [
        (Resource::roles(), Resource::role_bindings()),
        (Resource::cluster_roles(), Resource::cluster_role_bindings()),
    ];
    let mut metadata = helper_metadata(&name);
    metadata["namespace"] = "default".into();
    let creates = pairs.iter().flat_map(|(roles, bindings)| {
        let rule = json!({"apiGroups": [name], "resources": [roles.plural], "verbs": ["get"]});
        let role = json!({"apiGroup": roles.group, "kind": roles.kind, "name": name});
        [
            roles.create(json!({"metadata": metadata, "rules": [rule]})),
            bindings
                .create(json!({"metadata": metadata, "roleRef": role, "subjects": [{"kind": "User", "name": name}]})),
        ]
    });
    let creates: Vec<Request> = creates.collect();
    let mut refused = false;
    // A caller outside system:masters may bind only a role that exists.
    for step in [[&creates[0], &creates[2]], [&creates[1], &creates[3]]] {
        refused |= !try_join_all(step.map(|create| admin.send(create))).await?.iter().all(Response::is_success);
    }
    let poll = Poll::new("the authorizer to see the new RBAC", DEADLINE);
    let user: User = User { username: name.clone(), ..User::default() };
    for (roles, _) in pairs.iter().filter(|_| !refused) {
        let (group, resource) = (name.clone(), roles.plural.clone());
        let access: Access =
            Access { verb: "get".into(), group, resource, namespace: "default".into(), ..Access::default() };
        while !admin.may(Some(&user), &access).await? {
            poll.again().await?;
        }
    }
    let deletes: Vec<Request> = creates.iter().map(|create| create.resource.delete("default", &name)).collect();
    try_join_all(deletes.iter().map(|delete| admin.send(delete))).await?;
    Ok(!refused)
}

/// Waits until each aggregated role holds the rules of the roles that it selects, and no others.
pub(super) async fn await_aggregation(admin: &Api) -> Result<()> {
    let poll = Poll::new("aggregated ClusterRoles to be filled in", DEADLINE);
    loop {
        let roles = admin.list(&Resource::cluster_roles().list("")).await?;
        let is_current = |role: &Value| {
            let selectors = role.list("/aggregationRule/clusterRoleSelectors");
            let parts =
                roles.iter().filter(|part| part.name() != role.name() && selectors.iter().any(|it| selects(it, part)));
            let wanted: Vec<&Value> = parts.flat_map(|part| part.list("/rules")).collect();
            let held = role.list("/rules");
            // The controller leaves a role alone when it selects no rule.
            wanted.is_empty()
                || wanted.iter().all(|rule| held.contains(rule)) && held.iter().all(|rule| wanted.contains(&rule))
        };
        if roles.iter().all(is_current) {
            return Ok(());
        }
        poll.again().await?;
    }
}
