//! The actions that admission judges. Each becomes cases, which are asked and then judged.

use std::borrow::Cow;

use anyhow::Result;
use fencecheck_api::{Method, Object};
use fencecheck_case::{Answer, Case, Caveat, Layer, Outcome, Rego, Translation, is_enforcer};
use fencecheck_cluster::Program;
use fencecheck_engines::engine_of;
use fencecheck_events::Observation;
use fencecheck_manifest::{Node, Position};
use fencecheck_scenario::{Action, Operation, Sending};
use serde_json::Value;

use super::requests::{self, Prepared};
use super::{manifests, reference, translated};
use crate::ask::{ask, await_ready};
use crate::fault::placed;
use crate::hook::{Hook, Write};
use crate::observe::observe_request;
use crate::session::Session;

const TRIES_ON_CONFLICT: usize = 8;

/// What one write of an action is made from.
#[expect(clippy::large_enum_variant, reason = "nearly all are manifests")]
enum Subject {
    Call,
    Manifest { object: Value, sending: Sending, written: Box<Node>, caveat: Option<Caveat> },
}

struct Planned {
    subject: Subject,
    case: Case,
    borrows_version: bool,
    caveat: Option<Caveat>,
}

/// An action with all of its cases.
pub(super) struct Plan<'a> {
    action: Cow<'a, Action>,
    writes: Vec<Planned>,
}

/// Sends each write once the one before has held.
pub(super) async fn in_turn(
    session: &mut Session<'_>,
    action: &Action,
    hook: &mut impl Hook,
) -> Result<Vec<Observation>> {
    let mut observations: Vec<Observation> = Vec::new();
    for subject in subjects(session, action, hook).await? {
        session.lookups.objects.clear();
        let planned = plan(session, action, subject, hook).await?;
        let answer = ask_one(session, &planned.case).await?;
        observations.push(judge(session, action, planned, answer, hook).await?);
        if observations.last().is_some_and(|last| !last.held) {
            break;
        }
    }
    session.plane.anticipate_reload().await?;
    Ok(observations)
}

/// Learns what an action installs, as sending it would, where its objects are stored already. Returns them.
pub(crate) async fn take_as_sent(session: &mut Session<'_>, action: &Action) -> Result<Vec<Value>> {
    let action = action.resolve(&session.saved)?;
    let object = |subject: Subject| if let Subject::Manifest { object, .. } = subject { Some(object) } else { None };
    Ok(subjects(session, &action, &mut ()).await?.into_iter().filter_map(object).collect())
}

pub(super) async fn plan_all<'a>(
    session: &mut Session<'_>,
    action: Cow<'a, Action>,
    hook: &mut impl Hook,
) -> Result<Plan<'a>> {
    let mut writes = Vec::new();
    for subject in subjects(session, &action, hook).await? {
        writes.push(plan(session, &action, subject, hook).await?);
    }
    Ok(Plan { action, writes })
}

/// Sends dry runs at once. The results are in order, and end at the first error.
pub(super) async fn side_by_side(
    session: &mut Session<'_>,
    plans: Vec<Plan<'_>>,
    hook: &mut impl Hook,
) -> Vec<Result<Vec<Observation>>> {
    let cases: Vec<_> = plans.iter().flat_map(|plan| &plan.writes).map(|write| &write.case).collect();
    let mut answers = match ask(session.plane, &session.actors, &cases, &session.inquiry).await {
        Ok(answers) => answers.into_iter(),
        Err(error) => return vec![Err(error)],
    };
    let mut results = Vec::new();
    for Plan { action, writes } in plans {
        let mut observations: Vec<Observation> = Vec::new();
        for (planned, answer) in writes.into_iter().zip(answers.by_ref()) {
            if observations.last().is_none_or(|last| last.held) {
                match async { judge(session, &action, planned, answer?, hook).await }.await {
                    Ok(observation) => observations.push(observation),
                    Err(error) => return results.into_iter().chain([Err(error)]).collect(),
                }
            }
        }
        results.push(Ok(observations));
    }
    results
}

async fn subjects(session: &mut Session<'_>, action: &Action, hook: &mut impl Hook) -> Result<Vec<Subject>> {
    let Some(manifests) = action.operation.manifests() else { return Ok(vec![Subject::Call]) };
    let mut objects = Vec::new();
    let nodes = manifests::read(&session.scratch, manifests, &mut session.lookups.files, &mut session.notes).await?;
    let sent = translated::to_send(session, action, manifests, manifests.overridden(nodes)?).await?;
    if manifests.installs() && !action.dry_run {
        crate::require_unique_names(&sent.iter().map(|(node, _)| node.clone()).collect::<Vec<_>>())?;
    }
    for (node, sending) in sent {
        let (mut object, is_stored) = (node.json(), !matches!(sending, Sending::Delete(_)) && !action.dry_run);
        hook.rewrite(&mut object, action);
        if engine_of(object.group()).is_none() && Translation::of(&object).is_none() {
            manifests.overrides.apply(&mut object)?;
        }
        if is_enforcer(&object) && is_stored {
            session.sources.add(&object, &node);
        }
        if let Some(rego) = Rego::of(&object).filter(|_| is_stored) {
            let program = session.scratch.tools.get(Program::Opa).await?;
            let served = session.plane.serve_rego(&object, rego, program, &session.scratch.root).await;
            let key = served.map_err(|error| placed(error, &node.at))?;
            session.secrets.add_credential(&key);
        }
        objects.push((object, (node, sending)));
    }
    let is_cluster_scoped =
        |(object, _): &(Value, _)| session.discovery().of(object).is_some_and(|kind| !kind.namespaced);
    let unused =
        manifests.namespace.clone().filter(|_| objects.iter().all(is_cluster_scoped)).map(Caveat::UnusedNamespace);
    let ordered = manifests::in_order_of_need(objects, manifests.installs()).into_iter();
    Ok(ordered
        .map(|(object, (written, sending))| Subject::Manifest {
            object,
            sending,
            written: Box::new(written),
            caveat: unused.clone(),
        })
        .collect())
}

async fn prepare(session: &mut Session<'_>, action: &Action, subject: Subject) -> Result<Planned> {
    let Prepared { mut request, borrows_version, caveat } = match (&action.operation, &subject) {
        (Operation::Send(manifests), Subject::Manifest { object, sending, written, caveat }) => {
            session.plane.await_controllers_for(object).await?;
            let prepared = requests::for_manifest(session, action, manifests, *sending, object.clone()).await;
            Prepared { caveat: caveat.clone(), ..prepared.map_err(|error| placed(error, &written.at))? }
        }
        (Operation::Call(call), Subject::Call) => requests::for_call(session, call).await?,
        _ => unreachable!("only writes come here"),
    };
    request.dry_run = action.dry_run;
    let user = session.actors.get(&action.actor).user.clone();
    let case = Case { actor: action.actor.clone(), user, request, expectation: action.expectation() };
    Ok(Planned { subject, case, borrows_version, caveat })
}

/// A case, with all that it depends on in force.
async fn plan(session: &mut Session<'_>, action: &Action, subject: Subject, hook: &mut impl Hook) -> Result<Planned> {
    let planned = prepare(session, action, subject).await?;
    let request = &planned.case.request;
    // The report names a policy even after it is changed or deleted.
    if request.resource.is_enforcer() && request.method != Method::Create {
        session.list_installed().await?;
    }
    await_ready(session.plane, &planned.case, &session.inquiry).await?;
    hook.before(session, &Write { action, case: &planned.case }).await?;
    Ok(planned)
}

async fn ask_one(session: &mut Session<'_>, case: &Case) -> Result<Answer> {
    ask(session.plane, &session.actors, &[case], &session.inquiry).await?.remove(0)
}

async fn judge(
    session: &mut Session<'_>,
    action: &Action,
    mut planned: Planned,
    mut answer: Answer,
    hook: &mut impl Hook,
) -> Result<Observation> {
    for _ in 1..TRIES_ON_CONFLICT {
        if !planned.borrows_version || answer.outcome.layer() != Some(&Layer::Conflict) {
            break;
        }
        session.lookups.objects.clear();
        planned = prepare(session, action, planned.subject).await?;
        answer = ask_one(session, &planned.case).await?;
    }
    let case = &planned.case;
    let is_stored = case.request.stores() && answer.outcome == Outcome::Allowed;
    hook.sent(&Write { action, case }, session.inquiry.is_setup, is_stored);
    translated::require_a_verdict(session, action, &answer)?;
    answer.caveats.extend(planned.caveat);
    if answer.outcome.layer() == Some(&Layer::Rbac) {
        answer.caveats.extend(requests::missing_namespace(session, &case.request.namespace).await?);
    }
    reference::add(session, action, &case.request, &mut answer).await?;
    let mut observation = observe_request(session, action, &case.request, &answer);
    if let Subject::Manifest { written, .. } = &planned.subject
        && answer.outcome.layer() == Some(&Layer::Schema)
    {
        observation.invalid_field = Some(position_of(written, answer.body.text("/details/causes/0/field")));
    }
    if observation.held && case.expectation.control().is_some() {
        hook.refused(session, &Write { action, case }).await?;
    }
    Ok(observation)
}

/// Where a field such as `spec.validations[0].expression` is written, or else the nearest that holds it.
fn position_of(manifest: &Node, field: &str) -> Position {
    let mut node = manifest;
    for part in field.split(['.', '[', ']']).filter(|part| !part.is_empty()) {
        let Some(inner) = node.pointer(&format!("/{part}")) else { break };
        node = inner;
    }
    node.at.clone()
}
