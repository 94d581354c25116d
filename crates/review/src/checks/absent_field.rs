use fencecheck_events::FindingKind;

use crate::check::{Check, Example, Looks};
use crate::errors::Cause;

pub(super) const CHECK: Check = Check {
    name: "absent-field",
    kind: FindingKind::Error,
    reason: "Reading a field that is not there is an error, and most fields are optional. The caller is told `no such key`, and not the policy's message.",
    fix: "Read the field with `?` and `orValue`, or test for it with `has` first.",
    example: Example {
        spec: "
  validations:
  - expression: \"!object.spec.hostNetwork\"",
        mend: ["object.spec.hostNetwork", "object.spec.?hostNetwork.orValue(false)"],
        ..Example::ON_PODS
    },
    looks: Looks::With(|review| Box::pin(async { Ok(review.errors_as_findings(Cause::AbsentField)) })),
};
