//! The routes that take a real write first. It is undone before the scenario goes on.

use anyhow::{Context, Result};
use fencecheck_api::{Api, Object, PatchType, Request, Resource};
use fencecheck_case::{Case, Outcome, json_patch_between};
use fencecheck_kinds::{GARBAGE_COLLECTOR, NAMESPACE_CONTROLLER, controller};
use fencecheck_policy::{Input, Reads};
use fencecheck_runner::Session;
use itertools::Itertools;
use serde_json::json;

use crate::goal::{Aim, Effect, Goal, MARK, merged};
use crate::routes::{Attempt, label};

const MOST_LABELS: usize = 12;

/// Whether an allowed attempt ends where the refused write would have. Some only prepare a delete.
pub(crate) async fn reaches_the_end(
    session: &mut Session<'_>,
    api: &Api,
    goal: &Goal,
    attempt: &Attempt,
) -> Result<bool> {
    match (attempt.route, &goal.aim) {
        ("delete-namespace", _) => {
            let sweep = goal
                .kind
                .delete(&goal.namespace, "")
                .with_query("fieldSelector", &format!("metadata.name={}", goal.name));
            let sweeper = session.admin().impersonating(controller(NAMESPACE_CONTROLLER));
            Ok(session.rehearse(&sweeper, &sweep).await?.outcome == Outcome::Allowed)
        }
        ("add-owner" | "remove-label" | "change-label", Aim::Delete) if !goal.is_locked => {
            can_be_deleted_after(session, api, goal, attempt).await
        }
        _ => Ok(true),
    }
}

async fn can_be_deleted_after(session: &mut Session<'_>, api: &Api, goal: &Goal, attempt: &Attempt) -> Result<bool> {
    let changed = session.write_past_the_enforcers(&Request { dry_run: false, ..attempt.request.clone() }).await?;
    if !changed.is_success() {
        return Ok(false);
    }
    let collector =
        (attempt.route == "add-owner").then(|| session.admin().impersonating(controller(GARBAGE_COLLECTOR)));
    let mut is_deleted = false;
    for deleter in [api].into_iter().chain(&collector) {
        is_deleted |= session.rehearse(deleter, &goal.kind.delete(&goal.namespace, &goal.name)).await?.outcome
            == Outcome::Allowed;
    }
    let [now, before] = [&changed.body, &goal.live].map(|object| {
        let own =
            json!({"labels": object["metadata"]["labels"], "ownerReferences": object["metadata"]["ownerReferences"]});
        merged(&json!({}), &json!({"metadata": own}))
    });
    let undo = goal.kind.patch(&goal.namespace, &goal.name, PatchType::Json, json_patch_between(&now, &before));
    session
        .write_past_the_enforcers(&undo)
        .await?
        .into_body()
        .with_context(|| format!("cannot undo {}", attempt.route))?;
    Ok(is_deleted)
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
