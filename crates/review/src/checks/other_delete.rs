use fencecheck_events::FindingKind;
use fencecheck_kinds::Operation;
use fencecheck_policy::Input;

use crate::check::{Check, Example, Looks};
use crate::holes::Routes;
use crate::probes::Refusal;
use crate::review::Review;

pub(super) const CHECK: Check = Check {
    name: "other-delete",
    kind: FindingKind::Hole,
    reason: "An object also goes when it is evicted, or deleted as part of a collection, where the request has no name.",
    fix: "Match DELETE and the `eviction` subresource, and read the name from `oldObject`.",
    example: Example {
        rule: ["", "secrets", "DELETE"],
        spec: "
  validations:
  - expression: request.?name.orValue('') != 'keep'",
        mend: ["request.?name.orValue('')", "oldObject.metadata.name"],
        ..Example::ON_PODS
    },
    looks: Looks::Along(Routes {
        counts: |review, refusal, _| refusal.probed.is_a_delete || guards_against_deletes_too(review, refusal),
        blames: Some("operations"),
        ..Routes::named(&["delete", "delete-collection", "eviction", "delete-namespace"])
    }),
};

/// A refused update says that a delete is unwanted where particular objects are guarded, or could be created anew.
fn guards_against_deletes_too(review: &Review<'_, '_>, refusal: &Refusal) -> bool {
    let takes = |operation: Operation| review.takes(&refusal.judged.case.target.kind.full_name(), &[operation]);
    // A policy on the new object's labels says what they may be, and not who may remove the object.
    let is_about_labels = review.bound.iter().any(|bound| !bound.reads().label_keys(&[Input::Object]).is_empty());
    let guards =
        refusal.probed.has_selector || review.reads.name() || takes(Operation::Delete) || !takes(Operation::Create);
    review.compares_with_the_old() || guards && !is_about_labels
}
