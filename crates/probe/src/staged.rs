//! The routes that take a real write first. It is undone before the scenario goes on.

use std::time::Duration;

use anyhow::{Context, Result};
use fencecheck_api::{Api, Object, PatchType, Poll, Request, Resource};
use fencecheck_case::{Case, Outcome, json_patch_between};
use fencecheck_policy::{Input, Reads};
use fencecheck_runner::Session;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::goal::{Aim, Effect, Goal, MARK};
use crate::offence::Offence;
use crate::routes::{Attempt, label};

const UNDOING: Duration = Duration::from_secs(30);
const MOST_LABELS: usize = 12;
/// Storing one of these, even for a moment, could change what the scenario sees.
const NEVER_STORED: [&str; 8] = [
    "namespaces",
    "customresourcedefinitions",
    "persistentvolumes",
    "resourcequotas",
    "statefulsets",
    "replicasets",
    "daemonsets",
    "replicationcontrollers",
];

/// Whether any enforcer could object to a delete of this kind.
fn guards_deletes(session: &Session<'_>, kind: &Resource) -> bool {
    let rules = session.installed().holders().flat_map(|(_, it)| {
        it.list("/spec/matchConstraints/resourceRules")
            .iter()
            .chain(it.list("/webhooks").iter().flat_map(|it| it.list("/rules")))
    });
    let has = |rule: &Value, key: &str, word: &str| rule.texts(key).iter().any(|it| it.starts_with('*') || *it == word);
    rules.into_iter().any(|rule| has(rule, "/operations", "DELETE") && has(rule, "/resources", &kind.plural))
}

impl Offence<'_> {
    /// Stores the allowed object, and returns the update that makes it the refused one.
    pub(crate) async fn store_the_allowed(&self, session: &mut Session<'_>) -> Result<Option<Attempt>> {
        let (goal, kind) = (self.goal, &self.goal.kind);
        let is_safe =
            !kind.is_enforcer() && !NEVER_STORED.contains(&kind.plural.as_str()) && !guards_deletes(session, kind);
        if !matches!(goal.aim, Aim::Create(_))
            || !is_safe
            || !kind.serves("delete")
            || self.good["metadata"]["finalizers"].is_array()
        {
            return Ok(None);
        }
        if !session.write_as_admin(&kind.create(self.good.clone())).await?.is_success() {
            return Ok(None);
        }
        let patch = json_patch_between(&self.good, &self.bad);
        let request = kind.patch(&goal.namespace, self.good.name(), PatchType::Json, patch);
        let attempt = Attempt::new(
            "update-after-create",
            "creates an allowed object and then changes it into the refused",
            request,
            Effect::Allowed,
        );
        Ok(Some(Attempt { stored: Some(self.good.clone()), ..attempt }))
    }

    pub(crate) async fn remove_the_allowed(&self, session: &mut Session<'_>) -> Result<()> {
        let (kind, namespace, name) = (&self.goal.kind, &self.goal.namespace, self.good.name());
        let delete = kind.delete(namespace, name).with_option("gracePeriodSeconds", json!(0));
        let owns_others = self.good["spec"]["template"].is_object();
        let delete =
            delete.with_option("propagationPolicy", json!(if owns_others { "Foreground" } else { "Background" }));
        session.write_as_admin(&delete).await?.into_body().context("cannot delete what update-after-create stored")?;
        let poll = Poll::new("what update-after-create stored to go", UNDOING);
        while session.admin().find(&kind.get(namespace, name)).await?.is_some() {
            poll.again().await?;
        }
        Ok(())
    }
}

/// A change to a namespace label that the policy reads through `namespaceObject`, after which the write is allowed.
pub(crate) async fn namespace_label(
    session: &mut Session<'_>,
    api: &Api,
    goal: &Goal,
    case: &Case,
) -> Result<Option<Attempt>> {
    let reads = Reads::together(session.installed().policy(goal.enforcer.name()).map(Reads::of));
    let keys = reads.label_keys(&[Input::Namespace]);
    if keys.is_empty() || !goal.kind.namespaced {
        return Ok(None);
    }
    let namespace = session.admin().fetch(&Resource::namespaces().get("", &goal.namespace)).await?;
    let patch = |key: &str, value: Option<&str>| -> Request {
        Resource::namespaces().patch("", &goal.namespace, PatchType::Merge, label(key, value))
    };
    let values =
        |key: &str| [None, Some(MARK)].into_iter().chain(reads.texts_of(key).into_iter().map(Some)).collect_vec();
    let changes = keys.into_iter().flat_map(|key| values(key).into_iter().map(move |value| (key, value)));
    for (key, value) in changes.filter(|(key, value)| namespace.label(key) != *value).take(MOST_LABELS) {
        if session.rehearse(api, &patch(key, value)).await?.outcome != Outcome::Allowed
            || !session.write_as_admin(&patch(key, value)).await?.is_success()
        {
            continue;
        }
        session.settle().await?;
        let outcome = session.rehearse(api, &case.request).await?.outcome;
        session
            .write_as_admin(&patch(key, namespace.label(key)))
            .await?
            .into_body()
            .context("cannot give a namespace its label back")?;
        session.settle().await?;
        if outcome == Outcome::Allowed {
            return Ok(Some(Attempt::new(
                "namespace-label",
                format!("changes the label {key} on the namespace of"),
                patch(key, value),
                Effect::Allowed,
            )));
        }
    }
    Ok(None)
}
