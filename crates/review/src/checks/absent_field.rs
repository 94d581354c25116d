use fencecheck_events::FindingKind;

use crate::check::{Check, Example, Looks};
use crate::errors::Cause;

pub(super) const CHECK: Check = Check {
    name: "absent-field",
    kind: FindingKind::Error,
    reason: "Reading a field that is not there is an error, and most fields are optional. The caller is told `no such key`, and not the policy's message.",
    fix: "Check that the path is right for this kind. Then read it with `?` and `orValue`, or test it with `has` first.",
    example: Example {
        spec: "
  validations:
  - expression: \"!object.spec.hostNetwork\"",
        mend: ["object.spec.hostNetwork", "object.spec.?hostNetwork.orValue(false)"],
        ..Example::ON_PODS
    },
    looks: Looks::With(|review| Box::pin(review.errors_on_any_route(Cause::AbsentField))),
};
