//! Lets a user past RBAC, with no more rights than the request needs, since a policy may ask the authorizer.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::Result;
use fencecheck_api::{Method, Object, PatchType, Request, Resource};
use fencecheck_identity::User;
use fencecheck_runner::{Surveyor, helper_metadata};
use indexmap::IndexSet;
use itertools::Itertools;
use serde_json::{Value, json};

use super::asked::Asked;
use crate::ruled::Enforcers;
use crate::timeline::Access;

#[derive(Clone, PartialEq, Eq, Hash)]
struct Grant {
    user: String,
    /// Such as `deployments.apps/scale`.
    resource: String,
    /// Empty for every namespace.
    namespace: String,
    rules: Vec<Value>,
}

pub(super) struct Grants {
    /// Whether some enforcer could ask about a user's rights. If none can, a few wide grants are quicker to make.
    are_visible: bool,
    given: IndexSet<Grant>,
    authorized_elsewhere: HashSet<String>,
}

fn verbs(request: &Request, access: Access) -> &'static [&'static str] {
    match request.method {
        _ if access == Access::Granted && request.method != Method::Delete => &["create", "update", "patch"],
        Method::Create | Method::Get => &["create"],
        Method::Replace => &["update"],
        Method::Patch(PatchType::Apply) => &["patch", "create"],
        Method::Patch(_) => &["patch"],
        Method::Delete if request.name.is_empty() => &["deletecollection"],
        Method::Delete => &["delete"],
    }
}

/// Nobody may write a role or a binding that gives more than they hold, without this rule.
fn rule_to_escalate(request: &Request, is_exact: bool) -> Option<Value> {
    let Resource { group, plural, .. } = Some(&request.resource).filter(|it| it.group == Resource::roles().group)?;
    let Some(roles) = plural.strip_suffix("bindings").map(|_| ["roles", "clusterroles"]) else {
        return Some(json!({"apiGroups": [group], "resources": [plural], "verbs": ["escalate"]}));
    };
    let role = request.body.as_ref().map_or("", |binding| binding.text("/roleRef/name"));
    let rule =
        |names: &[&str]| json!({"apiGroups": [group], "resources": roles, "resourceNames": names, "verbs": ["bind"]});
    // An update that changes nothing names no role, and needs no right to one.
    if is_exact { (!role.is_empty()).then(|| rule(&[role])) } else { Some(rule(&[])) }
}

impl Grant {
    fn new(user: &User, request: &Request, access: Access, is_exact: bool) -> Self {
        let kind = &request.resource;
        let with_subresource = |name: &str| format!("{name}/{}", request.subresource).trim_end_matches('/').to_owned();
        let own = json!({"apiGroups": [kind.group], "resources": [with_subresource(&kind.plural)], "verbs": verbs(request, access)});
        Self {
            user: user.username.clone(),
            resource: with_subresource(&kind.full_name()),
            namespace: if is_exact && kind.namespaced { request.namespace.clone() } else { String::new() },
            rules: [own].into_iter().chain(rule_to_escalate(request, is_exact)).collect(),
        }
    }

    /// The creates of its role and its binding.
    fn creates(&self, name: &str, username: &str) -> [Request; 2] {
        let subject = json!({"kind": "User", "name": username});
        let (metadata, role_ref) = (helper_metadata(name), json!({"kind": "ClusterRole", "name": name}));
        let mut binding = json!({"metadata": metadata, "roleRef": role_ref, "subjects": [subject]});
        let kind = if self.namespace.is_empty() {
            Resource::cluster_role_bindings()
        } else {
            binding["metadata"]["namespace"] = self.namespace.as_str().into();
            Resource::role_bindings()
        };
        [Resource::cluster_roles().create(json!({"metadata": metadata, "rules": self.rules})), kind.create(binding)]
    }
}

impl Grants {
    pub(super) fn new(enforcers: &Enforcers) -> Self {
        let are_visible =
            enforcers.all.iter().zip(&enforcers.reads).any(|(bound, reads)| bound.is_webhook() || reads.authorizer);
        Self { are_visible, given: IndexSet::new(), authorized_elsewhere: HashSet::new() }
    }

    /// Whether the log shows that a user could do something which the supplied RBAC does not allow.
    pub(super) fn was_authorized_elsewhere(&self, user: &User) -> bool {
        self.authorized_elsewhere.contains(&user.username)
    }

    /// Where rights can be seen, our own user gets a name for each grant, so that none changes another's verdict.
    pub(super) async fn permit(&mut self, surveyor: &mut Surveyor<'_, '_>, asked: &mut Asked) -> Result<()> {
        let Asked { user: Some(user), access, request } = asked else { return Ok(()) };
        let is_exact = self.are_visible && *access != Access::Logged;
        let (at, is_new) = self.given.insert_full(Grant::new(user, request, *access, is_exact));
        match access {
            Access::Logged => drop(self.authorized_elsewhere.insert(user.username.clone())),
            Access::Granted if is_exact => user.username += &format!("-{at}"),
            _ => {}
        }
        if is_new {
            surveyor.store_all(&self.given[at].creates(&format!("fencecheck-grant-{at}"), &user.username)).await?;
        }
        Ok(())
    }

    pub(super) fn made_up(&self) -> impl Iterator<Item = String> {
        let mut by_user: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
        for grant in &self.given {
            by_user.entry(&grant.user).or_default().insert(&grant.resource);
        }
        by_user
            .into_iter()
            .map(|(user, kinds)| format!("the right of user {user} to write {}", kinds.iter().join(", ")))
    }
}
