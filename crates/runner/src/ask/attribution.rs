//! Finds out what each mutating policy and webhook does to a write, by dry runs that go past some of them.

use anyhow::{Result, bail};
use fencecheck_api::{Method, Object, PatchType, Request, Response, selects};
use fencecheck_case::{
    Answer, Caveat, Enforcer, Layer, Outcome, Refusal, SecondPass, Topic, as_new, comparable, differences, fails_open,
    names_resource,
};
use fencecheck_manifest::Problem;
use fencecheck_policy::Reads;
use itertools::Itertools;
use serde_json::{Value, json};

use super::consult::Consultation;
use crate::plane::{Plane, Switches, cannot_look_for_params};

/// What was learnt before the write was sent.
#[derive(Default)]
pub(super) struct Attribution {
    mutators: Vec<Enforcer>,
    ignored_errors: Vec<Caveat>,
    /// The policy whose patch leaves no valid object, with the status code for that. The server's error does not name it.
    pub broken_by: Option<(Layer, u16)>,
    /// The dry run was not allowed, so it showed no change.
    pub is_blind: bool,
    warnings: Vec<Refusal>,
    second_pass: Option<SecondPass>,
}

impl Attribution {
    pub(super) fn add_to(self, answer: &mut Answer) {
        answer.caveats.extend((self.mutators.len() > 1).then(|| Caveat::Unordered(self.mutators.clone())));
        answer.mutators.splice(0..0, self.mutators);
        answer.caveats.extend(self.ignored_errors);
        answer.second_pass = self.second_pass;
        for warning in answer.warnings.iter_mut().filter(|warning| warning.policy.is_none()) {
            warning.policy = self.warnings.iter().find(|it| it.message == warning.text).cloned();
        }
    }
}

pub(super) async fn learn(asking: &Consultation<'_>) -> Result<Attribution> {
    let (request, expectation, mut learnt) = (&asking.case.request, &asking.case.expectation, Attribution::default());
    ensure_claims_can_be_told(asking)?;
    for webhook in
        expectation.about(Topic::Warnings).filter_map(|claim| claim.enforcer()).filter(|it| it.policy().is_none())
    {
        learnt.warnings.extend(warnings_of(asking, &webhook).await?);
    }
    if request.method == Method::Delete || request.is_connect() || request.resource.is_enforcer() {
        return Ok(learnt);
    }
    if expectation.reads(Topic::SecondPass) {
        learnt.second_pass = second_pass(asking).await?;
    }
    let installed = &asking.plane.installed;
    let may_match =
        |it: &&Enforcer| installed.mutating_policy(it).is_some_and(|policy| names_resource(policy, &request.resource));
    let policies = asking.plane.switches.all().filter(may_match).collect_vec();
    if policies.is_empty() {
        return Ok(learnt);
    }
    let whole = past(asking, &[]).await?;
    learnt.is_blind = !whole.is_success();
    let outcome = asking.plane.reader().outcome(request, &whole);
    let is_unnamed = whole.code == 500 && matches!(outcome, Outcome::Failed(_));
    let is_invalid = outcome.layer() == Some(&Layer::Schema);
    let is_still_broken = |response: Response| match is_invalid {
        true => asking.plane.reader().outcome(request, &response).layer() == Some(&Layer::Schema),
        false => response.code == 500,
    };
    let is_broken = (is_unnamed || is_invalid) && !is_still_broken(past(asking, &policies).await?);
    for policy in policies.iter().copied() {
        let others = policies.iter().copied().filter(|other| *other != policy).collect_vec();
        // Alone it shows what another may have done first, and among the others what it does to their work.
        if is_broken {
            if is_still_broken(past(asking, &others).await?) || !is_still_broken(past(asking, &[policy]).await?) {
                let blame = if is_invalid { Layer::MadeInvalid } else { Layer::Errored };
                learnt.broken_by.get_or_insert((blame(policy.clone()), whole.code));
            }
        } else if changes(asking, &others, &policies).await?
            || !others.is_empty() && changes(asking, &[], &[policy]).await?
        {
            learnt.mutators.push(policy.clone());
        }
        let ignored = if is_unnamed || is_broken { None } else { ignored_error(asking, policy).await? };
        learnt.ignored_errors.extend(ignored.map(|cause| Caveat::FailedOpen { enforcer: policy.clone(), cause }));
    }
    Ok(learnt)
}

/// A claim about an enforcer that cannot be asked, or cannot mutate, would hold or fail for no reason.
fn ensure_claims_can_be_told(asking: &Consultation<'_>) -> Result<()> {
    let (plane, case) = (&*asking.plane, asking.case);
    for topic in [Topic::Mutation, Topic::IgnoredError, Topic::Warnings] {
        for enforcer in case.expectation.about(topic).filter_map(|claim| claim.enforcer()) {
            let (policy, is_warning) = (plane.installed.mutating_policy(&enforcer), topic == Topic::Warnings);
            let needs_switch = enforcer.policy().is_some() != is_warning;
            let cause = match () {
                () if !is_warning && !plane.installed.can_mutate(&enforcer) => "only validates",
                () if needs_switch && !plane.switches.all().contains(&enforcer) => {
                    "is this cluster's own, or has no room for a match condition, so it cannot be asked what it does"
                }
                () if !is_warning && case.request.stores() && policy.is_some_and(|it| Reads::of(it).dry_run()) => {
                    "reads `dryRun`, so a dry run cannot show what it does to this write; use `fields`"
                }
                () if !is_warning && policy.is_some_and(|it| Reads::of(it).extra()) => {
                    "may read `userInfo.extra`, where the dry runs that ask it are marked; use `fields`"
                }
                () if !is_warning && policy.is_some_and(|it| may_have_failed_unseen(plane, it)) => {
                    "has lost the CRD of its params, so nothing shows whether it fails open; use `fields`"
                }
                () => continue,
            };
            bail!(Problem::new(format!("{enforcer} {cause}")));
        }
    }
    Ok(())
}

/// Under `parameterNotFoundAction: Deny` it fails whether or not the server still knows the kind.
fn may_have_failed_unseen(plane: &Plane, policy: &Value) -> bool {
    let needs_params = |binding: &Value| binding["spec"]["paramRef"]["parameterNotFoundAction"] == "Deny";
    fails_open(policy)
        && plane.mutator_params.has_lost_its_crd(policy, &plane.kinds.served)
        && !plane.installed.mutating_bindings_of(policy.name()).all(needs_params)
}

pub(super) async fn past(asking: &Consultation<'_>, off: &[&Enforcer]) -> Result<Response> {
    let user = Switches::past(&asking.case.user, off.iter().copied());
    asking.plane.admin().impersonating(user).send(&asking.case.request.rehearsal()).await
}

/// Whether the write comes out otherwise past `fewer` than past `more`.
///
/// The second is asked before and after the first. What differs between those two is random, or a controller's work.
async fn changes(asking: &Consultation<'_>, fewer: &[&Enforcer], more: &[&Enforcer]) -> Result<bool> {
    let seen = |response: &Response| comparable(&response.body, &response.body);
    let (before, with) = (past(asking, more).await?, past(asking, fewer).await?);
    if !with.is_success() || seen(&before) == seen(&with) {
        return Ok(false);
    }
    let after = past(asking, more).await?;
    if !before.is_success() || !after.is_success() {
        return Ok(before.code == after.code && !asking.plane.reader().is_unwell(&asking.case.request, &after));
    }
    let noise = differences(&seen(&before), &seen(&after));
    Ok(differences(&seen(&before), &seen(&with)).iter().any(|change| noise.iter().all(|it| it.path != change.path)))
}

/// The error that `failurePolicy: Ignore` hides.
async fn ignored_error(asking: &Consultation<'_>, enforcer: &Enforcer) -> Result<Option<String>> {
    let (plane, request) = (&*asking.plane, &asking.case.request);
    let bindings =
        plane.installed.lenient_mutators().filter(|(policy, _)| policy.name() == enforcer.name()).collect_vec();
    if bindings.is_empty() {
        return Ok(None);
    }
    let error_of_a_copy = async |user| {
        let response = plane.admin().impersonating(user).send(&request.rehearsal()).await?;
        let is_copys =
            |it: &&Refusal| it.layer.enforcer().is_some_and(|copy| plane.switches.is_copy_of(copy, enforcer));
        anyhow::Ok(match plane.reader().outcome(request, &response) {
            Outcome::Failed(_) if response.code == 500 => Some(response.message().to_owned()),
            outcome => outcome.refusal().filter(is_copys).map(|it| it.message.clone()),
        })
    };
    for (policy, binding) in bindings {
        let tracing = Switches::tracing(&asking.case.user, binding);
        if lacks_params(asking, policy, binding).await? && error_of_a_copy(tracing).await?.is_some() {
            return Ok(Some(format!("binding {} finds no params", binding.name())));
        }
    }
    error_of_a_copy(Switches::strictly(&asking.case.user, enforcer)).await
}

async fn lacks_params(asking: &Consultation<'_>, policy: &Value, binding: &Value) -> Result<bool> {
    let (kind, wanted) = (asking.plane.kinds.served.of(&policy["spec"]["paramKind"]), &binding["spec"]["paramRef"]);
    if cannot_look_for_params(policy, binding, &asking.plane.kinds.served, &asking.case.request.resource) {
        return Ok(true);
    }
    let Some(kind) = kind.filter(|_| wanted["parameterNotFoundAction"] == "Deny") else { return Ok(false) };
    let namespace = wanted["namespace"].as_str().unwrap_or(&asking.case.request.namespace);
    let is_wanted =
        |it: &Value| wanted["name"].as_str().map_or_else(|| selects(&wanted["selector"], it), |name| name == it.name());
    Ok(!asking.plane.admin().list_if_served(&kind.list(namespace).metadata()).await?.iter().any(is_wanted))
}

/// The warnings that come with a webhook and not without it, among the others or alone.
async fn warnings_of(asking: &Consultation<'_>, webhook: &Enforcer) -> Result<Vec<Refusal>> {
    let all = asking.plane.switches.all().filter(|it| it.policy().is_none()).collect_vec();
    let others = all.iter().copied().filter(|other| *other != webhook).collect_vec();
    let mut texts = Vec::new();
    for (fewer, more) in [(&[][..], &[webhook][..]), (&others, &all)] {
        let without = past(asking, more).await?.warnings;
        texts.extend(past(asking, fewer).await?.warnings.into_iter().filter(|text| !without.contains(text)));
    }
    Ok(texts.iter().map(|text| Refusal::by(Layer::Denied(webhook.clone()), text)).collect())
}

/// Finds out which webhook sent each warning, and which others refuse what one has refused. The case is a dry run.
pub(crate) async fn add_webhooks_alone(asking: &Consultation<'_>, answer: &mut Answer) -> Result<()> {
    let webhooks = asking.plane.switches.all().filter(|it| it.policy().is_none()).collect_vec();
    let validating = webhooks.iter().copied().filter(|it| asking.plane.installed.can_validate(it)).collect_vec();
    let named = answer.outcome.layer().and_then(Layer::enforcer);
    if validating.len() > 1 && named.is_some_and(|it| validating.contains(&it)) {
        for webhook in &validating {
            let others = validating.iter().copied().filter(|other| other != webhook).collect_vec();
            let alone = asking.plane.reader().outcome(&asking.case.request, &past(asking, &others).await?);
            answer.objections.extend(alone.refusal().filter(|it| it.layer.enforcer() == Some(webhook)).cloned());
        }
    }
    let mut warnings = Vec::new();
    for webhook in webhooks.into_iter().filter(|_| answer.warnings.iter().any(|it| it.policy.is_none())) {
        warnings.extend(warnings_of(asking, webhook).await?);
    }
    for warning in answer.warnings.iter_mut().filter(|warning| warning.policy.is_none()) {
        warning.policy = warnings.iter().find(|it| it.message == warning.text).cloned();
    }
    Ok(())
}

async fn second_pass(asking: &Consultation<'_>) -> Result<Option<SecondPass>> {
    let (request, api) = (&asking.case.request, asking.actors.connection(asking.case));
    let first = api.send(&request.rehearsal()).await?;
    if !first.is_success() || first.body.kind() == "Status" {
        return Ok(None);
    }
    let written = request.body.as_ref().unwrap_or(&Value::Null);
    let mut result = first.body.clone();
    result["metadata"]["managedFields"] = Value::Null;
    if request.resource.takes_unconditional_updates() {
        result["metadata"]["resourceVersion"] = Value::Null;
    }
    let again = match request.method {
        _ if first.code == 201 => request.clone().with_body(as_new(&first.body, written)),
        Method::Patch(_) => {
            let whole = json!([{"op": "replace", "path": "", "value": result}]);
            Request {
                subresource: request.subresource.clone(),
                ..request.resource.patch(&request.namespace, &request.name, PatchType::Json, whole)
            }
        }
        _ => request.clone().with_body(result),
    };
    let second = api.send(&again.dry()).await?;
    Ok(Some(match asking.plane.reader().outcome(request, &second) {
        Outcome::Allowed => {
            SecondPass::Changed(differences(&comparable(&first.body, written), &comparable(&second.body, written)))
        }
        _ => SecondPass::Stopped(second.message().into()),
    }))
}
