use fencecheck_events::FindingKind;
use fencecheck_kinds::Operation;

use crate::check::{Check, Example, Looks};
use crate::errors::Cause;

pub(super) const CHECK: Check = Check {
    name: "invalid-result",
    kind: FindingKind::Error,
    reason: "A mutation can turn a valid new object into one that the schema rejects, and the server's message does not name the policy.",
    fix: "Give the patch a valid value, and skip it where the object has that value already.",
    example: Example {
        rule: ["", "secrets", "CREATE"],
        spec: "
  reinvocationPolicy: Never
  mutations:
  - patchType: ApplyConfiguration
    applyConfiguration:
      expression: \"Object{metadata: Object.metadata{labels: {'region': 'north pole'}}}\"",
        mend: ["north pole", "north"],
        ..Example::MUTATING
    },
    looks: Looks::With(|review| {
        Box::pin(async {
            let creates = review
                .errors(Cause::InvalidResult)
                .into_iter()
                .filter(|it| it.case.target.operation == Operation::Create);
            Ok(creates.map(|judged| review.error_in(&judged).about("")).collect())
        })
    }),
};
