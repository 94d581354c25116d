use anyhow::Result;
use fencecheck_case::Ruling;
use fencecheck_events::FindingKind;
use fencecheck_explore::Judged;
use fencecheck_kinds::{Edit, Operation, child};
use fencecheck_probe::with;
use serde_json::Value;

use crate::check::{Check, Example, Looks};
use crate::errors::Cause;
use crate::finding::Finding;
use crate::review::{Review, is_a, is_in_scope};
use crate::trial::Trial;

pub(super) const CHECK: Check = Check {
    name: "bad-value",
    kind: FindingKind::Error,
    reason: "A valid object can hold a text that is no number, no quantity or no URL, or a list that is shorter than an index.",
    fix: "Test the value before it is converted or indexed, as with `isQuantity`, `matches` or `size`.",
    example: Example {
        rule: ["", "configmaps", "CREATE, UPDATE"],
        spec: "
  validations:
  - expression: \"!object.?data.?port.hasValue() || int(object.data.port) > 1024\"",
        mend: ["int(object.data.port) > 1024", "object.data.port.matches('^[2-9][0-9]{3}$')"],
        ..Example::ON_PODS
    },
    looks: Looks::With(|review| Box::pin(find(review))),
};

const NO_NUMBER: &str = "ten";

async fn find(review: &mut Review<'_, '_>) -> Result<Vec<Finding>> {
    let (judged, mut findings) = (review.judged.clone(), review.errors_on_any_route(Cause::Value).await?);
    for keys in review.reads.conversions() {
        let pointer = keys.iter().fold(String::new(), |above, key| child(&above, key));
        let has_it = |it: &&Judged| {
            it.case.request.body.as_ref().is_some_and(|body| body.pointer(&pointer).is_some_and(Value::is_string))
        };
        let Some(model) = judged.iter().filter(|it| is_a(Operation::Create, it) && is_in_scope(it)).find(has_it) else {
            continue;
        };
        let mut case = model.case.clone();
        case.request.body = case.request.body.map(|body| with(&body, &pointer, Some(NO_NUMBER.into())));
        case.changes = vec![Edit { pointer, value: Some(NO_NUMBER.into()) }.to_string()];
        let judgement = review.ask(&Trial::from(&case)).await?.judgement;
        // The model has the same params, so an error that it does not have comes from the text.
        if judgement.verdict == Ruling::Errored
            && model.judgement.verdict != Ruling::Errored
            && !review.is_made_up(&case.target.kind)
        {
            findings.push(review.error_in(&Judged { case, judgement, trace: None }));
        }
    }
    Ok(findings)
}
