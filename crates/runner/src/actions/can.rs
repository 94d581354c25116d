//! `can`: a question for the authorizer, which says no to anything misspelt.

use anyhow::{Result, bail};
use fencecheck_api::{Access, Discovery, Object, Request, Resource};
use fencecheck_manifest::{Problem, did_you_mean};
use fencecheck_scenario::{Can, Layer};
use serde_json::Value;

use super::Doing;
use crate::{Answer, Observation, Outcome, Refusal, Session, Sort, kubectl_command};

/// What the server itself asks the authorizer about, and does not serve.
const KNOWN_ONLY_TO_RBAC: [&str; 6] = ["*", "users", "groups", "uids", "userextras", "signers"];
/// The verbs that the server itself asks about, and the fence's `use`.
const VERBS: [&str; 16] = [
    "*",
    "get",
    "list",
    "watch",
    "create",
    "update",
    "patch",
    "delete",
    "deletecollection",
    "impersonate",
    "bind",
    "escalate",
    "approve",
    "sign",
    "attest",
    "use",
];
/// Any kind may be asked about these, and none serves them.
const UNSERVED_SUBRESOURCES: [&str; 3] = ["", "*", "finalizers"];

impl Session<'_> {
    pub(super) async fn review(&mut self, doing: Doing<'_>, can: &Can) -> Result<Observation> {
        let access: Access = access(&self.plane.discovery, doing, can)?;
        if doing.spec.expect.refusal().is_some() {
            self.require_known_words(&access).await?;
        }
        let request: Request = access.review_of(&doing.actor.user);
        let body: Value = self.admin().fetch(&request).await?;
        let message: String = body["status"]["reason"].as_str().unwrap_or_default().into();
        let outcome: Outcome = match body["status"]["allowed"].as_bool() {
            Some(true) => Outcome::Allowed,
            _ => Outcome::Refused(Refusal { layer: Layer::Rbac, binding: String::new(), message: message.clone() }),
        };
        let answer: Answer = Answer { outcome, body, text: message, ..Answer::default() };
        Ok(self.observe(doing, Sort::Question, describe(&access), kubectl_command(&request, None), &answer))
    }

    /// Anyone may coin a verb or a subresource, so one that the server does not know counts once a role names it.
    async fn require_known_words(&self, access: &Access) -> Result<()> {
        let Access { verb, group, resource, subresource, .. } = access;
        let served: Option<&Resource> = self.plane.discovery.named(&format!("{resource}.{group}"));
        let parts: Vec<&str> = served.iter().flat_map(|it| &it.subresources).map(|it| it.name.as_str()).collect();
        if !VERBS.contains(&verb.as_str()) && !self.a_role_names("/verbs", verb).await? {
            let hint: String = did_you_mean(verb, VERBS);
            bail!(Problem::new(format!("no role has the verb `{verb}`, so a no would prove nothing{hint}")));
        }
        let is_known: bool = served.is_none()
            || UNSERVED_SUBRESOURCES.contains(&subresource.as_str())
            || parts.contains(&subresource.as_str());
        let path: String = format!("{resource}/{subresource}");
        if !is_known && !self.a_role_names("/resources", &path).await? {
            let hint: String = did_you_mean(subresource, parts);
            bail!(Problem::new(format!("the server has no `{path}`, so a no would prove nothing{hint}")));
        }
        Ok(())
    }

    async fn a_role_names(&self, field: &str, word: &str) -> Result<bool> {
        let mut roles: Vec<Value> = self.admin().list(&Resource::cluster_roles().list("")).await?;
        roles.extend(self.admin().list(&Resource::roles().list("")).await?);
        Ok(roles.iter().flat_map(|role| role.list("/rules")).any(|rule| rule.texts(field).contains(&word)))
    }
}

/// A served kind is named as kubectl takes it. Any other is sent as written, which `kubectl auth can-i` does not do.
fn access(discovery: &Discovery, doing: Doing<'_>, can: &Can) -> Result<Access> {
    let (word, subresource) =
        can.resource.split_once('/').unwrap_or((&can.resource, doing.subresource(&can.subresource)));
    let (name, group) = word.split_once('.').filter(|_| can.group.is_empty()).unwrap_or((word, &can.group));
    let is_virtual: bool = KNOWN_ONLY_TO_RBAC.contains(&name);
    let served: Option<&Resource> =
        discovery.named(&format!("{name}.{group}")).filter(|it| !is_virtual || it.group == group);
    let siblings = || discovery.resources.iter().filter(|it| group.is_empty() || it.group == group);
    let hint: String = did_you_mean(name, siblings().map(|it| it.plural.as_str()));
    // A group of the user's own may have names that only its policies ask about.
    let is_misspelt: bool =
        served.is_none() && !is_virtual && (siblings().any(Resource::has_built_in_group) || hint.ends_with('?'));
    if is_misspelt && doing.spec.expect.refusal().is_some() {
        let place: String = if group.is_empty() { String::new() } else { format!(" in {group}") };
        bail!(Problem::new(format!("the server has no resource `{name}`{place}, so a no would prove nothing{hint}")));
    }
    let default_namespace: &str = if served.is_some_and(|it| it.namespaced) { "default" } else { "" };
    Ok(Access {
        verb: can.verb.clone(),
        group: served.map_or(group, |it| &it.group).into(),
        resource: served.map_or(name, |it| &it.plural).into(),
        subresource: subresource.into(),
        namespace: can.namespace.as_deref().or(doing.spec.namespace.as_deref()).unwrap_or(default_namespace).into(),
        name: can.name.clone(),
    })
}

fn describe(access: &Access) -> String {
    let parts = [("/", &access.subresource), (" ", &access.name), (" in ", &access.namespace)];
    let details = parts.into_iter().filter(|(_, part)| !part.is_empty()).flat_map(|(before, part)| [before, part]);
    format!("right to {} {}{}", access.verb, access.resource, details.collect::<String>())
}
