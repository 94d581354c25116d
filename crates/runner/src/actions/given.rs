//! `given`: objects that are stored whatever the enforcers would say.

use anyhow::{Result, bail};
use fencecheck_api::{Object, Resource};
use fencecheck_case::{Answer, Case};
use fencecheck_events::Observation;
use fencecheck_scenario::{ADMIN, Action, Manifests};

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
    for node in manifests::read(&session.scratch, manifests, &mut session.lookups.files).await? {
        let mut object = node.json();
        manifests.overrides.apply(&mut object)?;
        objects.push((object, node));
    }
    let mut observations = Vec::new();
    session.plane.await_controllers().await?;
    for (mut object, node) in manifests::in_order_of_need(objects, true) {
        let kind = session.plane.kind_of(&object).await.map_err(|error| placed(error, &node.at))?;
        if kind.is_enforcer() || object.name().is_empty() {
            bail!(node.at.problem(
                "`given` takes objects that have a name, and no policy, binding or webhook; `apply` takes those"
            ));
        }
        if let Some(cause) = manifests.namespace_conflict(&object).filter(|_| kind.namespaced) {
            bail!(action.at.problem(cause));
        }
        object["metadata"]["namespace"] = match object.namespace() {
            _ if !kind.namespaced => serde_json::Value::Null,
            "" => manifests.namespace.as_deref().unwrap_or("default").into(),
            own => own.into(),
        };
        object["metadata"]
            .as_object_mut()
            .into_iter()
            .for_each(|metadata| metadata.retain(|key, value| key != "resourceVersion" && !value.is_null()));
        session.plane.settle(Need::Setup, true).await?;
        if kind.is(&Resource::pods()) {
            session.plane.await_default_account(object.namespace()).await?;
        }
        let (response, request) = (session.plane.give(&kind, &object).await?, kind.create(object));
        let observation = observe_request(session, action, &request, &Answer::default());
        if !response.is_success() {
            bail!(
                node.at
                    .problem(format!(
                        "the server will not store this: {}",
                        session.hide_secrets(response.message(), &request)
                    ))
                    .unquoted()
            );
        }
        let case = Case {
            actor: ADMIN.into(),
            user: session.user_of(ADMIN).clone(),
            request,
            expectation: action.expectation(),
        };
        hook.sent(&Write { action, case: &case }, true, true);
        observations.push(observation);
    }
    Ok(observations)
}
