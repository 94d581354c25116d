use fencecheck_events::FindingKind;

use crate::check::{Check, Example, Looks};
use crate::holes::Routes;

pub(super) const CHECK: Check = Check {
    name: "owner",
    kind: FindingKind::Hole,
    reason: "Anyone who may write an object may give it an ownerReference, so an exemption for owned objects is open to all.",
    fix: "Exempt the controllers by name, and not the objects that they own.",
    example: Example {
        spec: "
  validations:
  - expression: \"has(object.metadata.ownerReferences) || !object.spec.?hostNetwork.orValue(false)\"",
        mend: ["has(object.metadata.ownerReferences) || ", ""],
        ..Example::ON_PODS
    },
    looks: Looks::Along(Routes {
        counts: |review, refusal, _| {
            // Where an owner is all that is asked for, having one is no way round.
            review.reads.caller() || refusal.is_about_content()
        },
        ..Routes::named(&["add-owner", "move-owned", "create-owned"])
    }),
};
