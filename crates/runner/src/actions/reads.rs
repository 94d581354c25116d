//! `get` and `list`, and the repetition of any read.

use anyhow::Result;
use fencecheck_api::Poll;
use fencecheck_case::Layer;
use fencecheck_events::Observation;
use fencecheck_scenario::{ADMIN, Action, Call, Operation};
use serde_json::Value;

use super::{reference, requests, review};
use crate::helper::is_helper;
use crate::observe::observe_request;
use crate::plane::{Need, hide_switches};
use crate::session::Session;

pub(super) async fn read(session: &mut Session<'_>, action: &Action) -> Result<Observation> {
    session.plane.settle(Need::Access, action.actor == ADMIN).await?;
    let poll =
        action.patience.map(|patience| (Poll::new(format!("the read at {} to hold", action.at), patience), patience));
    loop {
        let mut observation = match &action.operation {
            Operation::Call(call) => look(session, action, call).await?,
            Operation::Review(question) => review::ask(session, action, question).await?,
            _ => unreachable!("only reads come here"),
        };
        let Some((poll, patience)) = poll.as_ref().filter(|_| !observation.held) else { return Ok(observation) };
        if poll.again().await.is_err() {
            observation.expected += &format!(", within {patience:?}");
            return Ok(observation);
        }
    }
}

async fn look(session: &mut Session<'_>, action: &Action, call: &Call) -> Result<Observation> {
    let requests::Prepared { request, caveat, .. } = requests::for_call(session, call).await?;
    let mut answer = session.read(&request, session.actors.get(&action.actor).api.send(&request).await?)?;
    if let Some(Value::Array(items)) = answer.body.get_mut("items").filter(|_| request.name.is_empty()) {
        items.retain(|item| !is_helper(item));
    }
    if request.resource.is_enforcer() {
        hide_switches(&mut answer.body);
    }
    reference::add(session, action, &request, &mut answer).await?;
    answer.caveats.extend(caveat);
    if answer.outcome.layer() == Some(&Layer::Rbac) {
        answer.caveats.extend(requests::missing_namespace(session, &request.namespace).await?);
    }
    Ok(observe_request(session, action, &request, &answer))
}
