use anyhow::Result;
use fencecheck_case::Ruling;
use fencecheck_events::FindingKind;
use fencecheck_explore::Judged;
use fencecheck_kinds::Operation;
use fencecheck_manifest::Node;
use itertools::Itertools;

use crate::check::{Check, Example, Looks};
use crate::errors::error;
use crate::finding::Finding;
use crate::repair::Repair;
use crate::review::{Review, is_a, is_in_scope, is_refused};
use crate::trial::Trial;

pub(super) const CHECK: Check = Check {
    name: "collection-delete",
    kind: FindingKind::Error,
    reason: "A delete of a collection has no `request.name`. That is how a namespace is emptied, so the namespace never goes.",
    fix: "Read the name from `oldObject.metadata.name`.",
    example: Example {
        rule: ["", "secrets", "DELETE"],
        spec: "
  validations:
  - expression: \"!request.name.startsWith('keep-')\"",
        mend: ["request.name", "oldObject.metadata.name"],
        ..Example::ON_PODS
    },
    looks: Looks::With(|review| Box::pin(find(review))),
};

async fn find(review: &mut Review<'_, '_>) -> Result<Vec<Finding>> {
    let judged = review.judged.clone();
    let sound = judged
        .iter()
        .filter(|it| is_a(Operation::Delete, it) && is_in_scope(it) && it.judgement.verdict != Ruling::Errored);
    let mut findings = Vec::new();
    for Judged { case, .. } in
        sound.sorted_by_key(|it| is_refused(it)).filter(|it| it.case.target.kind.serves("deletecollection"))
    {
        let (kind, request) = (&case.target.kind, &case.request);
        let all =
            kind.delete(&request.namespace, "").with_query("fieldSelector", &format!("metadata.name={}", request.name));
        let trial = Trial::from(case).sending(all);
        let trial = review.as_a_writer(trial).await?;
        let judgement = review.judge(&trial).await?;
        if judgement.verdict == Ruling::Errored {
            let place = review.speaker_of(&judgement.first.message);
            let repair = expression_with_the_name(review)
                .and_then(|node| Repair::replacing(node, "request.name", "oldObject.metadata.name"));
            findings.push(Finding {
                repair,
                ..error(place, &format!("a delete of a collection of {}", kind.plural), trial, &judgement)
            });
        }
    }
    Ok(findings)
}

/// A create has no `oldObject` to read the name from.
fn expression_with_the_name<'s>(review: &Review<'s, '_>) -> Option<&'s Node> {
    let has_old_objects =
        review.targets.iter().all(|(target, _)| matches!(target.operation, Operation::Update | Operation::Delete));
    let naming = review.unit.policy.node.scalars().filter(|node| Repair::replacing(node, "request.name", "").is_some());
    naming.exactly_one().ok().filter(|_| has_old_objects)
}
