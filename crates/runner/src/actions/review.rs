//! `can`: a question for the authorizer, which says no to anything misspelt.

use anyhow::{Result, bail};
use fencecheck_api::{Access, Discovery, Object, Resource};
use fencecheck_case::{Answer, Layer, Outcome, Refusal};
use fencecheck_events::Observation;
use fencecheck_manifest::{Problem, did_you_mean, nearest};
use fencecheck_scenario::{Action, Review};
use itertools::Itertools;
use serde_json::Value;

use super::requests::missing_namespace;
use crate::observe::{Asked, observe};
use crate::repeat::kubectl_command;
use crate::session::Session;

/// What the server itself asks the authorizer about, and does not serve.
const KNOWN_ONLY_TO_RBAC: [&str; 6] = ["*", "users", "groups", "uids", "userextras", "signers"];
/// What the fence asks about, whether or not anyone holds an estate yet.
const ESTATES: (&str, &str) = ("choudoufu.intentius.io", "estates");
/// The verbs that the server itself asks about, and the fence's `use`.
const VERBS: &str =
    "* get list watch create update patch delete deletecollection impersonate bind escalate approve sign attest use";
/// The built-in roles still name this group, and no supported server has it.
const RETIRED_GROUP: &str = "extensions";
/// Any kind may be asked about these, and none serves them.
const UNSERVED_SUBRESOURCES: [&str; 3] = ["", "*", "finalizers"];

pub(super) async fn ask(session: &mut Session<'_>, action: &Action, review: &Review) -> Result<Observation> {
    let access = access(session.discovery(), review);
    if action.expectation().refusal().is_some()
        && let Some((flaw, hint)) = unknown_word(session, &access).await?
    {
        bail!(Problem::new(format!("{flaw}, so a no would prove nothing{hint}")));
    }
    let request = access.review_of(&session.actors.get(&action.actor).user);
    let body = session.admin().fetch(&request).await?;
    let mut answer = Answer { text: body.text("/status/reason").into(), body, ..Answer::default() };
    if answer.body["status"]["allowed"] != true {
        answer.outcome = Outcome::Refused(Refusal::by(Layer::Rbac, &answer.text));
        answer.caveats.extend(missing_namespace(session, &access.namespace).await?);
    }
    let asked = Asked { words: describe(&access), command: kubectl_command(&request, None), ..Asked::default() };
    Ok(observe(session, action, asked, &answer))
}

fn served<'a>(discovery: &'a Discovery, name: &str, group: &str) -> Option<&'a Resource> {
    discovery.named(&format!("{name}.{group}")).filter(|it| !KNOWN_ONLY_TO_RBAC.contains(&name) || it.group == group)
}

/// A served kind is named as kubectl takes it. Any other is sent as written, which `kubectl auth can-i` does not do.
fn access(discovery: &Discovery, review: &Review) -> Access {
    let (name, group) = review
        .resource
        .split_once('.')
        .filter(|_| review.group.is_empty())
        .unwrap_or((&review.resource, &review.group));
    let kind = served(discovery, name, group);
    let default_namespace = if kind.is_some_and(|it| it.namespaced) { "default" } else { "" };
    Access {
        verb: review.verb.clone(),
        group: kind.map_or(group, |it| &it.group).into(),
        resource: kind.map_or(name, |it| &it.plural).into(),
        subresource: review.subresource.clone(),
        namespace: review.namespace.as_deref().unwrap_or(default_namespace).into(),
        name: review.name.clone(),
    }
}

/// What is wrong, and a hint. Anyone may coin a word, so one that the server lacks counts once a role or an enforcer
/// names it.
async fn unknown_word(session: &mut Session<'_>, access: &Access) -> Result<Option<(String, String)>> {
    let Access { verb, group, resource, subresource, .. } = access;
    let discovery = session.discovery().clone();
    let kind = served(&discovery, resource, group);
    let parts = || kind.iter().flat_map(|it| &it.subresources).map(|it| it.name.as_str());
    let is_virtual = KNOWN_ONLY_TO_RBAC.contains(&resource.as_str());
    let groups = || discovery.resources.iter().map(|it| it.group.as_str()).chain([ESTATES.0]).unique();

    let knows_verb = VERBS.split(' ').contains(verb.as_str());
    let knows_group = group == "*" || groups().contains(group.as_str());
    let knows_resource = kind.is_some()
        || is_virtual
        || (group.as_str(), resource.as_str()) == ESTATES
        || group == "*" && discovery.resources.iter().any(|it| it.plural == *resource);
    let knows_part = kind.is_none()
        || UNSERVED_SUBRESOURCES.contains(&subresource.as_str())
        || parts().contains(subresource.as_str());
    if knows_verb && knows_group && knows_resource && knows_part {
        return Ok(None);
    }

    let mut roles = session.admin().list(&Resource::cluster_roles().list("")).await?;
    roles.extend(session.admin().list(&Resource::roles().list("")).await?);
    let rules: Vec<&Value> = roles.iter().flat_map(|role| role.list("/rules")).collect();
    let enforcers = session.list_installed().await?.holders().map(|(_, object)| object.to_string()).join("");
    let is_asked =
        |word: &str| enforcers.contains(&format!("('{word}')")) || enforcers.contains(&format!("(\\\"{word}\\\")"));
    let has = |rule: &Value, field: &str, word: &str| rule.texts(field).contains(&word);
    let is_coined = |field: &str, word: &str| is_asked(word) || rules.iter().any(|rule| has(rule, field, word));
    let in_group =
        || rules.iter().filter(|rule| has(rule, "/apiGroups", group)).flat_map(|rule| rule.texts("/resources"));
    let siblings = || discovery.resources.iter().filter(|it| group.is_empty() || it.group == *group);
    let path = format!("{resource}/{subresource}");

    if !knows_verb && !is_coined("/verbs", verb) {
        return Ok(Some((format!("no role has the verb `{verb}`"), did_you_mean(verb, VERBS.split(' ')))));
    }
    if !knows_group && (group == RETIRED_GROUP || !is_coined("/apiGroups", group)) {
        let home = discovery.named(resource).map(|it| it.group.as_str());
        let meant =
            home.or_else(|| nearest(group, groups().chain(rules.iter().flat_map(|rule| rule.texts("/apiGroups")))));
        let flaw = format!("the server has no group `{group}`");
        return Ok(
            meant.map(|meant| (flaw, format!("; did you mean `{}`?", if meant.is_empty() { "\"\"" } else { meant })))
        );
    }
    if !(knows_resource || in_group().contains(resource.as_str()) || is_asked(group) && is_asked(resource)) {
        let names =
            siblings().map(|it| it.plural.as_str()).chain(in_group()).chain((group == ESTATES.0).then_some(ESTATES.1));
        let names = names.unique().collect_vec();
        // A group of the user's own may have names that nothing has asked about yet.
        let is_misspelt = siblings().any(Resource::has_built_in_group) || nearest(resource, names.clone()).is_some();
        let place = if group.is_empty() { String::new() } else { format!(" in {group}") };
        return Ok(is_misspelt
            .then(|| (format!("the server has no resource `{resource}`{place}"), did_you_mean(resource, names))));
    }
    let is_misspelt = !knows_part && !is_coined("/resources", &path);
    Ok(is_misspelt.then(|| (format!("the server has no `{path}`"), did_you_mean(subresource, parts()))))
}

fn describe(access: &Access) -> String {
    let parts = [("/", &access.subresource), (" ", &access.name), (" in ", &access.namespace)];
    let details = parts.into_iter().filter(|(_, part)| !part.is_empty()).flat_map(|(before, part)| [before, part]);
    format!("right to {} {}{}", access.verb, access.resource, details.collect::<String>())
}
