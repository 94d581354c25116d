use fencecheck_events::FindingKind;

use crate::check::{Check, Example, Looks};
use crate::errors::Cause;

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
    looks: Looks::With(|review| Box::pin(async { Ok(review.errors_as_findings(Cause::Value)) })),
};
