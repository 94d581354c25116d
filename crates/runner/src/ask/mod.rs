//! The one question: what does the server answer to these cases, under the enforcers that it has?

mod attribution;
mod consult;
mod evidence;
mod inquiry;

use anyhow::{Result, bail};
use fencecheck_api::{ApiError, Object, Poll, Request, Response};
use fencecheck_case::{
    Answer, Case, Layer, Outcome, Refusal, Topic, is_kind_unready, names_resource, webhook_with_a_bad_patch,
};
use fencecheck_scenario::ADMIN;
use futures::{StreamExt, stream};

use crate::actors::Actors;
use crate::copies::Heard;
use crate::helper::DEADLINE;
use crate::plane::{Need, Plane, hide_switches};
use crate::repeat;
pub(crate) use attribution::add_webhooks_alone;
pub(crate) use consult::Consultation;
pub(crate) use evidence::{add_dropped_warnings, explain, look_into};
pub(crate) use inquiry::Inquiry;

pub(crate) const IN_FLIGHT: usize = 16;

/// Waits until all that a case's answer depends on is in force.
pub(crate) async fn await_ready(plane: &mut Plane, case: &Case, inquiry: &Inquiry) -> Result<()> {
    let Request { resource, body, namespace, .. } = &case.request;
    let need = match () {
        () if resource.is_policy_part() => Need::Access,
        () if inquiry.is_unjudged(case) => Need::Setup,
        () => Need::All,
    };
    plane.settle(need, case.actor == ADMIN).await?;
    let pod = body.as_ref().filter(|body| resource.full_name() == "pods" && body.kind() == "Pod");
    if pod.is_some_and(|pod| matches!(pod.text("/spec/serviceAccountName"), "" | "default")) {
        plane.await_default_account(namespace).await?;
    }
    let may_be_mutated = plane.installed.mutating_policies().iter().any(|policy| names_resource(policy, resource));
    if may_be_mutated && plane.kinds.is_custom(resource) && !plane.pending.known_to_mutators.contains(resource) {
        let poll = Poll::new(format!("mutating policies to learn the schema of {}", resource.full_name()), DEADLINE);
        let caller = plane.admin().impersonating(case.user.clone());
        let mut has_waited = false;
        while is_kind_unready(&caller.send(&case.request.rehearsal()).await?) {
            has_waited = true;
            poll.again().await?;
        }
        // A request that no policy matched says nothing about the next.
        plane.pending.known_to_mutators.extend(has_waited.then(|| resource.clone()));
    }
    Ok(())
}

/// The answers, in the order of the cases. Several are sent side by side, so none of them may store anything.
pub(crate) async fn ask(
    plane: &mut Plane,
    actors: &Actors,
    cases: &[&Case],
    inquiry: &Inquiry,
) -> Result<Vec<Result<Answer>>> {
    if cases.iter().any(|case| !case.request.resource.is_enforcer()) {
        plane.refresh_rego().await?;
    }
    let mut beforehand = Vec::new();
    for case in cases {
        await_ready(plane, case, inquiry).await?;
        beforehand.push(evidence::before(&mut Consultation { plane, actors, case }, inquiry).await?);
    }
    let responses: Vec<Result<Response>> = match cases {
        [case] if inquiry.is_unjudged(case) => {
            vec![plane.send_past_lingering(&actors.connection(case), &case.request).await]
        }
        [case] => vec![plane.send(&actors.connection(case), &case.request).await],
        _ => {
            let send = async |case: &&Case| actors.connection(case).send(&case.request.rehearsal()).await;
            stream::iter(cases).map(send).buffered(IN_FLIGHT).collect().await
        }
    };

    // Only the audit log shows that a webhook failed open, and what the tracers say.
    let reads_the_log =
        plane.installed.has_webhooks() || inquiry.hears_everyone || plane.traces_conditions && !inquiry.is_setup;
    let logged =
        cases.iter().zip(&responses).filter(|(case, _)| reads_the_log || case.expectation.reads(Topic::AuditLog));
    let mut annotations = plane.annotations_of(logged.filter_map(|(_, response)| response.as_ref().ok())).await?;

    let mut answers = Vec::new();
    for ((case, response), before) in cases.iter().zip(responses).zip(beforehand) {
        let finish = async {
            let response = response?;
            let logged = annotations.remove(&response.audit_id).unwrap_or_default();
            let blamed = before.attribution.broken_by.clone().filter(|(_, code)| *code == response.code);
            let webhook = webhook_with_a_bad_patch(&response, &logged).map(Layer::Errored);
            let (mut answer, heard) = match webhook.or(blamed.map(|(layer, _)| layer)) {
                Some(layer) => {
                    let outcome = Outcome::Refused(Refusal::by(layer, response.message()));
                    (Answer { outcome, text: response.message().into(), ..Answer::default() }, Heard::default())
                }
                None => read(plane, &case.request, response)?,
            };
            plane.reader().add_annotations(&mut answer, &logged);
            ensure_no_webhook_died(plane, &answer).await?;
            evidence::after(&mut Consultation { plane, actors, case }, inquiry, before, heard, &mut answer).await?;
            Ok(answer)
        };
        answers.push(finish.await);
    }
    Ok(answers)
}

/// A failed call is a verdict only while every process that was started is alive.
pub(crate) async fn ensure_no_webhook_died(plane: &Plane, answer: &Answer) -> Result<()> {
    if answer.has_enforcer_fault()
        || answer.failed_open().next().is_some()
        || matches!(answer.outcome, Outcome::Failed(_))
    {
        plane.cluster.webhooks.ensure_none_is_dying().await?;
    }
    Ok(())
}

/// All that a response shows, apart from what the copies said in it. A server that is unwell has given no answer.
pub(crate) fn read(plane: &Plane, request: &Request, mut response: Response) -> Result<(Answer, Heard)> {
    let heard = plane.copies.listen(&mut response);
    if plane.reader().is_unwell(request, &response) {
        bail!(ApiError::Unwell { request: repeat::describe(request), response });
    }
    if request.resource.is_enforcer() {
        hide_switches(&mut response.body);
    }
    let mut answer = plane.reader().answer(request, response);
    add_dropped_warnings(&mut answer, &heard);
    Ok((answer, heard))
}
