use fencecheck_events::FindingKind;

use crate::check::{Check, Example, Looks};
use crate::holes::Routes;
use crate::repair::Repair;

pub(super) const CHECK: Check = Check {
    name: "omit-field",
    kind: FindingKind::Hole,
    reason: "Under `failurePolicy: Ignore`, a refused object gets by once it lacks a field that the policy reads.",
    fix: "Set `failurePolicy: Fail`, and read an optional field with `?` and `orValue`.",
    example: Example {
        spec: "
  failurePolicy: Ignore
  validations:
  - expression: object.metadata.labels.stage == 'test' || !object.spec.?hostNetwork.orValue(false)",
        mend: ["Ignore", "Fail"],
        ..Example::ON_PODS
    },
    looks: Looks::Along(Routes {
        repair: |review, _| {
            Repair::replacing(review.unit.policy.node.pointer("/spec/failurePolicy")?, "Ignore", "Fail")
        },
        ..Routes::named(&["omit-field"])
    }),
};
