use fencecheck_events::FindingKind;

use crate::check::{Check, Example, Looks};
use crate::errors::Cause;

pub(super) const CHECK: Check = Check {
    name: "null-object",
    kind: FindingKind::Error,
    reason: "A delete has no `object`, and a create has no `oldObject`.",
    fix: "Read `oldObject` on a delete and `object` on a create, or take that operation out of the rule.",
    example: Example {
        rule: ["", "pods", "CREATE, DELETE"],
        spec: "
  validations:
  - expression: \"!object.spec.?hostNetwork.orValue(false)\"",
        mend: ["[CREATE, DELETE]", "[CREATE]"],
        ..Example::ON_PODS
    },
    looks: Looks::With(|review| Box::pin(async { Ok(review.errors_as_findings(Cause::NullObject)) })),
};
