use fencecheck_events::FindingKind;

use crate::check::{Check, Example, Looks};
use crate::holes::Routes;

pub(super) const CHECK: Check = Check {
    name: "scale",
    kind: FindingKind::Hole,
    reason: "`kubectl scale` and autoscalers change `replicas` through a subresource, which a rule for the workload does not match.",
    fix: "Match UPDATE of the `scale` subresource too, where the object is a Scale.",
    example: Example {
        rule: ["apps", "deployments", "CREATE, UPDATE"],
        spec: "
  validations:
  - expression: object.?spec.?replicas.orValue(0) <= 5",
        mend: ["[deployments]", "[deployments, deployments/scale]"],
        ..Example::ON_PODS
    },
    looks: Looks::Along(Routes { blames: Some("resources"), ..Routes::named(&["scale"]) }),
};
