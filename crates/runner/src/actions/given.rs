//! `given`: objects that are stored whatever the enforcers would say.

use anyhow::{Result, bail};
use fencecheck_api::{Object, Request, Resource};
use fencecheck_case::{Answer, Case};
use fencecheck_events::Observation;
use fencecheck_manifest::Node;
use fencecheck_scenario::{ADMIN, Action, Manifests};
use serde_json::Value;

use super::manifests;
use crate::fault::placed;
use crate::hook::{Hook, Write};
use crate::observe::observe_request;
use crate::plane::Need;
use crate::session::Session;

pub(super) async fn store(
    session: &mut Session<'_>,
    action: &Action,
    manifests: &Manifests,
    hook: &mut impl Hook,
) -> Result<Vec<Observation>> {
    let mut objects = Vec::new();
    for node in manifests::read(&session.scratch, manifests, &mut session.lookups.files, &mut session.notes).await? {
        let mut object = node.json();
        manifests.overrides.apply(&mut object)?;
        objects.push((object, node));
    }
    let mut observations = Vec::new();
    session.plane.await_controllers().await?;
    for (object, node) in manifests::in_order_of_need(objects, true) {
        let kind = session.plane.kind_of(&object).await.map_err(|error| placed(error, &node.at))?;
        if let Some(cause) = manifests.namespace_conflict(&object).filter(|_| kind.namespaced) {
            bail!(action.at.problem(cause));
        }
        let request = store_one(session, &kind, in_its_namespace(object, &kind, manifests), &node).await?;
        observations.push(observe_request(session, action, &request, &Answer::default()));
        let (user, expectation) = (session.user_of(ADMIN).clone(), action.expectation());
        hook.sent(&Write { action, case: &Case { actor: ADMIN.into(), user, request, expectation } }, true, true);
    }
    Ok(observations)
}

fn in_its_namespace(mut object: Value, kind: &Resource, manifests: &Manifests) -> Value {
    let home = Some(object.namespace()).filter(|own| !own.is_empty()).or(manifests.namespace.as_deref());
    let home = kind.namespaced.then(|| home.unwrap_or("default").to_owned());
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.insert("namespace".into(), home.into());
        metadata.retain(|key, value| key != "resourceVersion" && !value.is_null());
    }
    object
}

/// Returns the create that stands for it.
async fn store_one(session: &mut Session<'_>, kind: &Resource, object: Value, node: &Node) -> Result<Request> {
    if kind.is_enforcer() || object.name().is_empty() {
        let cause = "`given` takes objects that have a name, and no policy, binding or webhook; `apply` takes those";
        bail!(node.at.problem(cause));
    }
    if kind.is(&Resource::secrets()) {
        session.secrets.add_values_of(&object);
    }
    session.plane.settle(Need::Setup, true).await?;
    if kind.is(&Resource::pods()) {
        session.plane.await_default_account(object.namespace()).await?;
    }
    let (response, request) = (session.plane.give(kind, &object).await?, kind.create(object));
    if !response.is_success() {
        let why = session.hide_secrets(response.message(), &request);
        bail!(node.at.problem(format!("the server will not store this: {why}")).unquoted());
    }
    Ok(request)
}
