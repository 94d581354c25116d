//! Carries out actions and judges their answers.

mod files;
mod given;
mod manifests;
mod policies;
mod program;
mod program_output;
mod reads;
mod reference;
mod requests;
mod review;
mod translated;
mod type_check;
mod webhooks;
mod writes;

use std::borrow::Cow;
use std::rc::Rc;

use anyhow::Result;
use fencecheck_events::Observation;
use fencecheck_scenario::{Action, Operation, Sending};

pub use manifests::{declared_objects, objects_at};
pub use policies::PolicySet;
pub(crate) use type_check::check_in_passing;
pub(crate) use writes::take_as_sent;

use crate::fault::placed;
use crate::hook::Hook;
use crate::session::Session;

/// Carries out an action. It has one observation for each object that it is about.
pub async fn perform(session: &mut Session<'_>, action: &Action, hook: &mut impl Hook) -> Result<Vec<Observation>> {
    let cluster = Rc::clone(&session.plane.cluster);
    session.forget_lookups();
    let work = async {
        let action = begin(session, action).await?;
        let one = match &action.operation {
            Operation::Run(program) => program::run(session, &action, program, hook).await?,
            Operation::TypeCheck(check) => type_check::run(session, &action, check).await?,
            Operation::Start(webhook) => webhooks::start(session, &action, webhook).await?,
            Operation::Stop(name) => webhooks::stop(session, &action, name)?,
            Operation::File(change) => files::change(session, &action, change)?,
            Operation::Send(manifests) if manifests.sending == Sending::Given => {
                return given::store(session, &action, manifests, hook).await;
            }
            _ if action.kind().is_read() => reads::read(session, &action).await?,
            _ => return writes::in_turn(session, &action, hook).await,
        };
        Ok(vec![one])
    };
    cluster.supervise(Box::pin(work)).await?.map_err(|error| placed(error, &action.at))
}

/// Carries out independent actions side by side. The results are in order, and end at the first error.
pub(crate) async fn perform_together(
    session: &mut Session<'_>,
    actions: &[&Action],
    hook: &mut impl Hook,
) -> Vec<Result<Vec<Observation>>> {
    let cluster = Rc::clone(&session.plane.cluster);
    session.forget_lookups();
    let work = async {
        let mut plans = Vec::new();
        let mut unplanned = None;
        for action in actions {
            let planned = async {
                let action = begin(session, action).await?;
                writes::plan_all(session, action, hook).await
            };
            match planned.await {
                Ok(plan) => plans.push(plan),
                Err(error) => {
                    unplanned = Some(Err(error));
                    break;
                }
            }
        }
        let mut results = writes::side_by_side(session, plans, hook).await;
        results.extend(unplanned.filter(|_| results.iter().all(Result::is_ok)));
        results
    };
    let results = cluster.supervise(Box::pin(work)).await.unwrap_or_else(|death| vec![Err(death)]);
    results.into_iter().zip(actions).map(|(result, action)| result.map_err(|error| placed(error, &action.at))).collect()
}

/// Fills in an action's saved values, and checks that the enforcers which it names are there.
async fn begin<'a>(session: &mut Session<'_>, action: &'a Action) -> Result<Cow<'a, Action>> {
    let action = action.resolve(&session.saved)?;
    let expectation = action.expectation();
    // A refusal names its webhook, which an existing cluster's admin need not be allowed to list.
    let refuser = expectation.refusal().and_then(|it| it.layer.enforcer().cloned());
    for enforcer in expectation.enforcers().filter(|it| it.policy().is_some() || Some(it) != refuser.as_ref()) {
        let installed = session.list_installed().await?.enforcers();
        enforcer.require_among(&installed).map_err(|problem| problem.or_at(action.at_expectation()))?;
    }
    if action.operation.manifests().is_none() && !action.kind().is_local() {
        session.plane.await_controllers().await?;
    }
    Ok(action)
}
