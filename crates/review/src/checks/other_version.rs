use fencecheck_events::FindingKind;

use crate::check::{Check, Example, Looks};
use crate::holes::Routes;
use crate::repair::Repair;

pub(super) const CHECK: Check = Check {
    name: "other-version",
    kind: FindingKind::Hole,
    reason: "With `matchPolicy: Exact`, the same object gets by through another version of its API.",
    fix: "Use `matchPolicy: Equivalent`, or name every version.",
    example: Example {
        rule: ["autoscaling", "horizontalpodautoscalers", "CREATE, UPDATE"],
        spec: "
    matchPolicy: Exact
  validations:
  - expression: object.spec.maxReplicas <= 20",
        mend: ["Exact", "Equivalent"],
        ..Example::ON_PODS
    },
    looks: Looks::Along(Routes {
        blames: Some("apiVersions"),
        repair: |review, _| {
            Repair::replacing(
                review.unit.policy.node.pointer("/spec/matchConstraints/matchPolicy")?,
                "Exact",
                "Equivalent",
            )
        },
        ..Routes::named(&["other-version"])
    }),
};
