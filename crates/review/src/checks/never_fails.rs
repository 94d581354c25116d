use anyhow::Result;
use fencecheck_api::Object;
use fencecheck_events::FindingKind;
use fencecheck_kinds::{Schema, Target};
use itertools::Itertools;
use serde_json::Value;

use crate::check::{Check, Example, Looks};
use crate::finding::Finding;
use crate::review::Review;

pub(super) const CHECK: Check = Check {
    name: "never-fails",
    kind: FindingKind::Dead,
    reason: "A validation that holds for every request in its policy's rules protects nothing, and reads as if it did.",
    fix: "Mend its logic, or add the kind or the operation that it is about to the rules.",
    example: Example {
        rule: ["", "services", "CREATE, UPDATE"],
        spec: "
  validations:
  - expression: object.spec.type != 'NodePort' || object.spec.type != 'LoadBalancer'",
        mend: ["' || ", "' && "],
        ..Example::ON_PODS
    },
    looks: Looks::With(|review| Box::pin(find(review))),
};

async fn find(review: &mut Review<'_, '_>) -> Result<Vec<Finding>> {
    let has_a_wildcard = review.rules().iter().any(|rule| rule["resources"].to_string().contains('*'));
    let spec = &review.unit.policy.object["spec"];
    // A policy that only annotates has nothing to refuse.
    let is_a_placeholder =
        |validation: &Value| validation["expression"] == "true" && spec["auditAnnotations"].is_array();
    let mut findings = Vec::new();
    for (at, validation) in
        spec.list("/validations").iter().enumerate().filter(|_| !has_a_wildcard && !review.targets.is_empty())
    {
        let part = format!("validations[{at}]");
        let holds_for = |(target, schema): &(Target, Schema)| {
            let mut traces =
                review.judged.iter().filter(|it| it.case.target == *target).filter_map(|it| it.trace.as_ref());
            traces.any(|(_, trace)| trace.always_holds(at, schema))
        };
        if !review.dead_parts.contains(&part) && review.targets.iter().all(holds_for) {
            let targets = review.targets.iter().map(|(target, _)| target).join(", ");
            let message = format!("Nothing can fail {part}: it holds for every {targets}, whatever is in the request.");
            let place = review.unit.policy.at(&format!("/spec/validations/{at}/expression"));
            findings.extend((!is_a_placeholder(validation)).then(|| Finding::at(place, message).about(&part)));
            review.dead_parts.push(part);
        }
    }
    Ok(findings)
}
