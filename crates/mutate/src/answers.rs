//! Asks gated copies about one write, and reads each answer as the policy's own.

use anyhow::Result;
use fencecheck_api::Response;
use fencecheck_case::{Answer, Case, Installed, Layer, Outcome, Reader, Topic, selects_params};
use fencecheck_cluster::Annotations;
use fencecheck_identity::User;
use fencecheck_policy::TracingCopy;
use fencecheck_runner::{Gate, Session};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use crate::mutant::Mutant;

const IN_FLIGHT: usize = 6;

/// Who asks for one copy.
pub(crate) struct Asker {
    pub user: User,
    /// What that copy's names have before the policy's.
    pub prefix: String,
}

/// A dry run of a case by each asker, in their order.
pub(crate) async fn ask_copies(session: &mut Session<'_>, case: &Case, askers: &[Asker]) -> Result<Vec<Answer>> {
    let (request, reads_the_log) = (case.request.rehearsal(), case.expectation.reads(Topic::AuditLog));
    let send = async |asker: &Asker| session.admin().impersonating(asker.user.clone()).send(&request).await;
    let responses: Vec<Response> = stream::iter(askers).map(send).buffered(IN_FLIGHT).try_collect().await?;
    let mut logged = session.annotations_of(if reads_the_log { &responses } else { &[] }).await?;
    let read = |(Asker { prefix, .. }, response): (&Asker, Response)| {
        let annotations = logged.remove(&response.audit_id).unwrap_or_default().into_iter();
        let annotations = annotations.map(|(key, value)| (key.replace(prefix, ""), value.replace(prefix, "")));
        let mut answer = session.read(&request, renamed(response, prefix))?;
        Reader(session.installed()).add_annotations(&mut answer, &annotations.collect::<Annotations>());
        Ok(answer)
    };
    askers.iter().zip(responses).map(read).collect()
}

/// The policy's own answer to that dry run, with what the tracing copies behind a gate say.
pub(crate) async fn ask_policy(session: &mut Session<'_>, case: &Case, tracing: &Gate) -> Result<Answer> {
    let (request, user) = (case.request.rehearsal(), tracing.ask(&case.user, TracingCopy::PREFIX));
    let response = session.admin().impersonating(user).send(&request).await?;
    let annotations = session.annotations_of(std::slice::from_ref(&response)).await?.into_values().flatten();
    let mut answer = session.read(&request, response)?;
    Reader(session.installed()).add_annotations(&mut answer, &annotations.collect::<Annotations>());
    Ok(answer)
}

fn renamed(mut response: Response, prefix: &str) -> Response {
    response.warnings.iter_mut().for_each(|warning| *warning = warning.replace(prefix, ""));
    if !response.is_success() {
        response.body = json!({"message": response.message().replace(prefix, ""), "details": response.body["details"]});
    }
    response
}

/// Whether only the plain way can tell what an unexpected answer means. `written` are the policy and its bindings.
pub(crate) fn is_unclear(answer: &Answer, case: &Case, mutant: &Mutant, written: &[Value], live: &Installed) -> bool {
    // With several bindings or params the server names one at random, and only the plain way asks the others.
    let may_overlap = case.expectation.refusal().zip(answer.outcome.policy()).is_some_and(|(expected, named)| {
        named != mutant.policy
            || expected.layer.policy().is_some_and(|expected| expected != named)
            || live.bindings_of(named).count() > 1
            || live.bindings_of(named).any(selects_params)
    });
    let as_mutated = Installed::declared_in([&mutant.mutated].into_iter().chain(written).cloned());
    let is_ambiguous = answer.statements().any(|statement| Reader(&as_mutated).is_ambiguous(statement));
    let says_nothing = matches!(answer.outcome, Outcome::Failed(_)) || answer.outcome.layer() == Some(&Layer::Conflict);
    may_overlap || is_ambiguous || says_nothing
}
