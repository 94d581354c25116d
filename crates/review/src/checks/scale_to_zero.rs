use anyhow::Result;
use fencecheck_api::PatchType;
use fencecheck_case::Ruling;
use fencecheck_events::FindingKind;
use fencecheck_explore::Judged;
use itertools::Itertools;
use serde_json::json;

use crate::check::{Check, Example, Looks};
use crate::errors::{Cause, error};
use crate::finding::Finding;
use crate::review::{Review, is_in_scope, is_refused};
use crate::trial::Trial;

pub(super) const CHECK: Check = Check {
    name: "scale-to-zero",
    kind: FindingKind::Error,
    reason: "The Scale of a workload with no replicas has no `spec.replicas`, so the policy errs on a scale to zero or from it.",
    fix: "Read it as `spec.?replicas.orValue(0)`.",
    example: Example {
        rule: ["apps", "deployments/scale", "UPDATE"],
        spec: "
  validations:
  - expression: object.spec.replicas <= 5",
        mend: ["object.spec.replicas", "object.?spec.?replicas.orValue(0)"],
        ..Example::ON_PODS
    },
    looks: Looks::With(|review| Box::pin(find(review))),
};

async fn find(review: &mut Review<'_, '_>) -> Result<Vec<Finding>> {
    let (judged, mut findings) = (review.judged.clone(), Vec::new());
    let scales = judged.iter().filter(|it| {
        it.case.target.subresource == "scale" && is_in_scope(it) && it.judgement.verdict != Ruling::Errored
    });
    for Judged { case, .. } in scales.sorted_by_key(|it| is_refused(it)).unique_by(|it| it.case.target.kind.full_name())
    {
        for (from, to) in [(1, 0), (0, 1)] {
            let (kind, request, patch) = (&case.target.kind, &case.request, json!({"spec": {"replicas": to}}));
            let mut trial = Trial::from(case).sending(
                kind.patch(&request.namespace, &request.name, PatchType::Merge, patch).with_subresource("scale"),
            );
            trial.given.last_mut().into_iter().for_each(|stored| stored["spec"]["replicas"] = from.into());
            let judgement = review.judge(&trial).await?;
            if judgement.verdict == Ruling::Errored {
                let what = format!("scaling {} from {from} to {to}", kind.plural);
                findings.push(error(review.speaker_of(&judgement.first.message), &what, trial, &judgement));
            }
        }
    }
    let found_by_the_search = review.errors_as_findings(Cause::NoReplicas).into_iter().map(|finding| finding.about(""));
    Ok(findings.into_iter().chain(found_by_the_search).collect())
}
