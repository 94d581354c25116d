//! What a response does not show, and a verdict needs.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use fencecheck_api::{Method, Object, Request};
use fencecheck_case::{
    Answer, BindingAction, Caveat, Enforcer, Layer, Outcome, Reach, Refusal, Stored, Topic, fails_open, is_droppable,
    selects_params,
};
use fencecheck_manifest::Problem;
use itertools::Itertools;
use serde_json::Value;

use super::attribution::{self, Attribution};
use super::consult::{Consultation, Moment};
use super::inquiry::Inquiry;
use crate::copies::{Copies, Heard, Purpose};
use crate::plane::Switches;

/// What can be learnt only before a request is sent.
#[derive(Default)]
pub(super) struct Before {
    heard: Heard,
    pub attribution: Attribution,
    /// How far a rehearsal got that was allowed against the claim.
    reach: BTreeMap<String, Vec<Reach>>,
    /// What a delete of a collection is about to meet.
    collection: Vec<Value>,
}

fn policies_of(asking: &Consultation<'_>, topic: Topic) -> Vec<String> {
    let named = asking.case.expectation.about(topic).filter_map(|claim| claim.enforcer());
    named.filter_map(|enforcer| enforcer.policy().map(String::from)).unique().collect()
}

/// Whether admission would meet another old object if the request were sent again after it was allowed.
fn changes_what_it_meets(request: &Request) -> bool {
    request.stores() && request.method != Method::Create
}

async fn living(asking: &Consultation<'_>) -> Result<Vec<Value>> {
    let list = Request { method: Method::Get, body: None, ..asking.case.request.clone() }.metadata();
    let listed = asking.plane.admin().send(&list).await?.body;
    Ok(listed.list("/items").iter().filter(|object| !object.is_terminating()).cloned().collect())
}

pub(super) async fn before(asking: &mut Consultation<'_>, inquiry: &Inquiry) -> Result<Before> {
    let (case, mut before) = (asking.case, Before::default());
    for policy in policies_of(asking, Topic::Reach) {
        if asking.plane.installed.policy(&policy).is_none() {
            bail!(Problem::new(format!("`notMatched` is for a validating policy, and {policy} is none")));
        }
        before.heard.extend(asking.consult(&policy, None, Purpose::Trace, Moment::Before).await?);
    }
    // The log names only one of the policies that audit a request.
    if asking.plane.installed.may_overlap(BindingAction::Audit) {
        for policy in policies_of(asking, Topic::AuditLog) {
            before.heard.extend(asking.first_denials(&policy, BindingAction::Audit, Moment::Before).await?);
        }
    }
    if inquiry.explains
        && changes_what_it_meets(&case.request)
        && let Some(policy) = case.expectation.refusal().as_ref().and_then(|it| it.layer.policy())
        && asking.actors.connection(case).send(&case.request.rehearsal()).await?.is_success()
    {
        before.reach.insert(policy.into(), explain(asking, policy).await?);
    }
    if !inquiry.is_unjudged(case) || case.expectation.reads(Topic::SecondPass) {
        before.attribution = attribution::learn(asking).await?;
    }
    if case.request.stores() && case.request.deletes_a_collection() {
        before.collection = living(asking).await?;
    }
    Ok(before)
}

pub(super) async fn after(
    asking: &mut Consultation<'_>,
    inquiry: &Inquiry,
    before: Before,
    mut heard: Heard,
    answer: &mut Answer,
) -> Result<()> {
    heard.extend(before.heard);
    answer.reach = before.reach;
    if before.attribution.is_blind
        && answer.outcome == Outcome::Allowed
        && !policies_of(asking, Topic::Mutation).is_empty()
    {
        bail!(Problem::new(
            "a dry run of this write is not allowed, so nothing shows which policy changes it; use `fields`"
        ));
    }
    before.attribution.add_to(answer);
    if inquiry.hears_everyone {
        hear_everyone(asking, &mut heard, answer).await?;
    }
    for policy in policies_of(asking, Topic::Reach) {
        answer.reach.insert(policy.clone(), asking.reach(&policy, &heard)?);
    }
    if !answer.audits.is_empty() {
        add_hidden_audits(asking, inquiry, &heard, answer)?;
    }
    if answer.outcome != Outcome::Allowed && !before.collection.is_empty() {
        let (left, kind) = (living(asking).await?, asking.case.request.resource.kind.to_lowercase());
        let gone = before.collection.iter().filter(|object| !left.iter().any(|it| it.uid() == object.uid()));
        let deleted = |it: &Value| Stored {
            verb: "delete".into(),
            kind: kind.clone(),
            namespace: it.namespace().into(),
            name: it.name().into(),
        };
        answer.caveats.extend(Some(gone.map(deleted).collect_vec()).filter(|all| !all.is_empty()).map(Caveat::Landed));
    }
    look_into(asking, inquiry, answer).await
}

/// Adds what the log could have named in place of the one failure that it holds.
fn add_hidden_audits(asking: &Consultation<'_>, inquiry: &Inquiry, heard: &Heard, answer: &mut Answer) -> Result<()> {
    let installed = &asking.plane.installed;
    let audits = |it: &Refusal| {
        installed.bindings().iter().any(|binding| binding.name() == it.binding && BindingAction::Audit.is_in(binding))
    };
    if inquiry.hears_everyone {
        answer.audits.extend(heard.statements(Purpose::Opinion).filter(audits));
        return Ok(());
    }
    answer.audits.extend(heard.first_failures().filter(audits));
    if installed.may_overlap(BindingAction::Audit) && !asking.case.expectation.judge(answer).held {
        for policy in policies_of(asking, Topic::AuditLog) {
            asking.ensure_heard_out(&policy, heard)?;
        }
    }
    Ok(())
}

/// Sorts what the copies have against a request by what each binding does about it.
async fn hear_everyone(asking: &Consultation<'_>, heard: &mut Heard, answer: &mut Answer) -> Result<()> {
    let (plane, case) = (&*asking.plane, asking.case);
    // The server ran out of room for warnings, so each copy that may have been left out is asked alone.
    for binding in plane.copies.always_heard().filter(|_| heard.is_cut).collect_vec() {
        if heard.statements(Purpose::Opinion).all(|it| it.binding != binding.name()) {
            let user = Copies::asker(&case.user, Purpose::Opinion, binding);
            let validating =
                plane.installed.policies().iter().map(|it| Enforcer::Policy(it.name().into())).collect_vec();
            let asker = plane.admin().impersonating(Switches::past(&user, &validating));
            heard.extend(plane.copies.listen(&mut asker.send(&case.request).await?));
        }
    }
    for opinion in heard.statements(Purpose::Opinion) {
        let Some(enforcer) = opinion.layer.enforcer().cloned() else { continue };
        let is_lenient = plane.installed.policy(enforcer.name()).is_some_and(fails_open);
        let binding = plane.installed.bindings().iter().find(|it| it.name() == opinion.binding);
        if opinion.layer.is_fault() && is_lenient {
            answer.caveats.push(Caveat::FailedOpen { enforcer, cause: opinion.message });
        } else if binding.is_some_and(|it| BindingAction::Deny.is_in(it)) {
            answer.objections.push(opinion);
        }
    }
    Ok(())
}

/// Settles who refused a request that has been sent, or finds out why nobody did.
pub(crate) async fn look_into(asking: &mut Consultation<'_>, inquiry: &Inquiry, answer: &mut Answer) -> Result<()> {
    tell_authors_from_errors(asking, answer).await?;
    resolve_overlap(asking, answer).await?;
    resolve_race(asking, answer).await?;
    if let Some(named) = answer.outcome.layer().and_then(Layer::enforcer) {
        for rival in inquiry.rivals.iter().filter(|rival| named.policy() != Some(rival)) {
            let opinions = asking.opinions(rival, Some(BindingAction::Deny), Moment::Refused).await?;
            answer.caveats.extend(opinions.into_iter().next().map(|it| Caveat::AlsoStopped(it.layer)));
        }
    }
    if inquiry.explains && answer.outcome == Outcome::Allowed {
        for policy in asking.case.expectation.disappointed_in(answer).iter().filter_map(|it| it.policy()) {
            if !answer.reach.contains_key(policy) {
                let mut reach = explain(asking, policy).await?;
                reach.retain(|it| it.ignores_the_object() || !changes_what_it_meets(&asking.case.request));
                answer.reach.insert(policy.into(), reach);
            }
        }
    }
    Ok(())
}

/// The verdict stands without an explanation, so none is given where the server's warnings are cut.
pub(crate) async fn explain(asking: &mut Consultation<'_>, policy: &str) -> Result<Vec<Reach>> {
    let heard = asking.consult(policy, None, Purpose::Trace, Moment::Apart).await?;
    Ok(asking.reach(policy, &heard).unwrap_or_default())
}

/// A `messageExpression` can compute the server's own words for an error. A copy's messages cannot.
async fn tell_authors_from_errors(asking: &mut Consultation<'_>, answer: &mut Answer) -> Result<()> {
    let moment = if answer.outcome == Outcome::Allowed { Moment::Apart } else { Moment::Refused };
    let refusal = if let Outcome::Refused(refusal) = &mut answer.outcome { Some(refusal) } else { None };
    let warnings = answer.warnings.iter_mut().filter_map(|warning| warning.policy.as_mut());
    for statement in refusal.into_iter().chain(warnings).chain(&mut answer.audits) {
        if asking.plane.reader().is_ambiguous(statement) {
            let opinions = asking.opinions(statement.layer.policy().unwrap_or_default(), None, moment).await?;
            if let Some(own) =
                opinions.into_iter().find(|it| it.binding == statement.binding && it.message == statement.message)
            {
                *statement = own;
            }
        }
    }
    Ok(())
}

/// When several bindings or params fail a write, the server names one at random. Finds out if the expected one did.
async fn resolve_overlap(asking: &mut Consultation<'_>, answer: &mut Answer) -> Result<()> {
    let (Some(expected), Some(named)) = (asking.case.expectation.refusal(), answer.outcome.refusal()) else {
        return Ok(());
    };
    let installed = &asking.plane.installed;
    let is_validating = named.layer.policy().is_some_and(|name| installed.policy(name).is_some());
    let may_overlap = is_validating && installed.may_overlap(BindingAction::Deny) && !expected.is(named);
    let Some(policy) = expected.layer.policy().filter(|_| may_overlap) else { return Ok(()) };
    // The server always gives the same failure for one binding with one set of params.
    let is_settled = |binding: &Value| binding.name() == named.binding && !selects_params(binding);
    if installed.bindings_of(policy).filter(|it| BindingAction::Deny.is_in(it)).all(is_settled) {
        return Ok(());
    }
    let heard = match expected.layer {
        Layer::Denied(_) => asking.first_denials(policy, BindingAction::Deny, Moment::Refused).await?,
        Layer::Errored(_) => {
            asking.consult(policy, Some(BindingAction::Deny), Purpose::FirstError, Moment::Refused).await?
        }
        _ => return Ok(()),
    };
    let Some(refusal) = heard.first_failures().find(|failure| expected.is(failure)) else {
        return asking.ensure_heard_out(policy, &heard);
    };
    answer.text += &format!("\nAsked alone, policy {policy} fails it too: {}", refusal.message);
    answer.outcome = Outcome::Refused(refusal);
    Ok(())
}

/// Validating webhooks are called side by side, and the server names the first that says no.
async fn resolve_race(asking: &Consultation<'_>, answer: &mut Answer) -> Result<()> {
    let (plane, expected) = (&*asking.plane, asking.case.expectation.refusal());
    let is_in_the_race =
        |it: &&Enforcer| it.policy().is_none() && plane.switches.all().contains(it) && plane.installed.can_validate(it);
    let named = answer.outcome.layer().and_then(Layer::enforcer).filter(is_in_the_race);
    let Some((expected, wanted)) =
        expected.as_ref().and_then(|it| Some((it, it.layer.enforcer().filter(is_in_the_race)?)))
    else {
        return Ok(());
    };
    if named.is_some_and(|named| named != wanted) {
        let others = plane.switches.all().filter(is_in_the_race).filter(|it| *it != wanted).collect_vec();
        let alone = plane.reader().outcome(&asking.case.request, &attribution::past(asking, &others).await?);
        if let Some(refusal) = alone.refusal().filter(|it| expected.is(it)) {
            answer.text += &format!("\nAsked alone, {wanted} stops it too: {}", refusal.message);
            answer.outcome = alone;
        }
    }
    Ok(())
}

/// Adds what a witness said and its policy's own warning did not.
pub(crate) fn add_dropped_warnings(answer: &mut Answer, heard: &Heard) {
    for statement in heard.statements(Purpose::Witness) {
        let has_arrived =
            || answer.policy_warnings().any(|it| it.binding == statement.binding && it.layer == statement.layer);
        let is_dropped = if statement.layer.is_fault() { !has_arrived() } else { is_droppable(&statement.message) };
        if is_dropped {
            answer.caveats.push(Caveat::DroppedWarning(statement));
        }
    }
}
