use anyhow::Result;
use fencecheck_api::Object;
use fencecheck_case::Ruling;
use fencecheck_events::FindingKind;
use fencecheck_explore::{Found, Judged};
use fencecheck_kinds::is_custom_group;
use fencecheck_probe::with;
use itertools::Itertools;
use serde_json::Value;

use crate::check::{Check, Example, Looks};
use crate::errors::{Cause, error};
use crate::finding::{Finding, Harm, capitalized};
use crate::review::{Review, is_in_scope, is_refused};
use crate::trial::{Trial, Wanted};
use crate::unit::Manifest;

pub(super) const CHECK: Check = Check {
    name: "missing-params",
    kind: FindingKind::Error,
    reason: "A binding that finds no params stops every request that it matches, or with `parameterNotFoundAction: Allow` judges none.",
    fix: "Ship the params under the name and in the namespace that `paramRef` gives.",
    example: Example {
        rule: ["apps", "deployments", "CREATE"],
        spec: "
  paramKind: {apiVersion: v1, kind: ConfigMap}
  validations:
  - expression: object.spec.replicas <= int(params.data.most)",
        binding: "
  policyName: example
  validationActions: [Deny]
  paramRef: {name: limits, namespace: default, parameterNotFoundAction: Deny}",
        beside: "{apiVersion: v1, kind: ConfigMap, metadata: {name: limit, namespace: default}, data: {most: '5'}}",
        mend: ["name: limit,", "name: limits,"],
    },
    looks: Looks::With(|review| Box::pin(find(review))),
};

const ELSEWHERE: &str = "kube-public";

async fn find(review: &mut Review<'_, '_>) -> Result<Vec<Finding>> {
    let mut findings = review.errors_as_findings(Cause::NoParams);
    let judged = review.judged.clone();
    for binding in
        review.unit.all_bindings().filter(|binding| binding.object["spec"]["paramRef"].is_object()).collect_vec()
    {
        let is_its_own =
            |it: &&Judged| it.trace.as_ref().is_some_and(|(bound, _)| bound.binding.name() == binding.object.name());
        let sound =
            judged.iter().filter(is_its_own).filter(|it| is_in_scope(it) && it.judgement.verdict != Ruling::Errored);
        if let Some(Judged { case, .. }) = sound.min_by_key(|it| (it.case.stored.is_some(), !is_refused(it))) {
            findings.extend(without_its_params(review, binding, case).await?);
        }
    }
    Ok(findings.into_iter().map(|finding| finding.about("")).collect())
}

/// Params of a custom kind are often another's to supply, so only a wrong name shows that they are missing.
fn are_missing(review: &Review<'_, '_>) -> bool {
    let has_others = review.unit.beside.iter().any(|manifest| manifest.object.kind() == review.unit.params_kind());
    !review.needs.params.is_empty()
        && (has_others || !is_custom_group(review.unit.policy.object["spec"]["paramKind"].group()))
}

/// The binding looks in each request's own namespace, in every namespace, and denies where it finds nothing.
fn needs_them_everywhere(review: &Review<'_, '_>, binding: &Value, case: &Found) -> bool {
    let (reference, kind) = (
        &binding["spec"]["paramRef"],
        review.surveyor.session.discovery().of(&review.unit.policy.object["spec"]["paramKind"]),
    );
    let is_local = kind.is_some_and(|kind| kind.namespaced) && reference.text("/namespace").is_empty();
    let selects = [&binding["spec"]["matchResources"], &review.unit.policy.object["spec"]["matchConstraints"]]
        .iter()
        .any(|it| it["namespaceSelector"].is_object());
    is_local
        && !selects
        && reference["parameterNotFoundAction"] == "Deny"
        && case.stored.is_none()
        && case.target.kind.namespaced
}

async fn without_its_params(review: &mut Review<'_, '_>, binding: &Manifest, case: &Found) -> Result<Option<Finding>> {
    let (mut trial, place) =
        (Trial { given: Vec::from_iter(case.stored.clone()), ..Trial::from(case) }, binding.at("/spec/paramRef/name"));
    let what = if are_missing(review) {
        let copies = case.needs.iter().filter(|object| object.kind() == review.unit.params_kind());
        for params in review.needs.params.iter().chain(&case.params).chain(copies) {
            if let Some(kind) = review.surveyor.session.discovery().of(params).cloned() {
                review.surveyor.take_away(&kind, params.namespace(), params.name()).await?;
            }
        }
        format!("with no such {} among these files, {}", review.unit.params_kind(), case.subject())
    } else if needs_them_everywhere(review, &binding.object, case) {
        let moved =
            with(case.request.body.as_ref().unwrap_or(&Value::Null), "/metadata/namespace", Some(ELSEWHERE.into()));
        trial.request = case.target.kind.create(moved);
        format!("in a namespace with no {} of its own, {}", review.unit.params_kind(), case.subject())
    } else {
        return Ok(None);
    };
    let judgement = review.judge(&trial).await?;
    Ok(match judgement.verdict {
        Ruling::Errored => Some(error(place, &what, trial, &judgement)),
        Ruling::Allowed if binding.object["spec"]["paramRef"]["parameterNotFoundAction"] == "Allow" => {
            let finding = Finding::at(place, format!("{} is let by, unjudged.", capitalized(&what)));
            Some(Finding {
                harm: Harm::EnforcesNothing,
                ..finding.shown_by(trial.should_be(Wanted::Judged { was_let_by: true }))
            })
        }
        _ => None,
    })
}
