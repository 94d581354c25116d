use fencecheck_events::FindingKind;

use crate::check::{Check, Example, Looks};
use crate::holes::Routes;

pub(super) const CHECK: Check = Check {
    name: "sibling-field",
    kind: FindingKind::Hole,
    reason: "Many settings have a second field, such as the Pod's `securityContext` beside a container's, or `envFrom` beside `env`.",
    fix: "Judge that field in the same way.",
    example: Example {
        spec: "
  validations:
  - expression: object.spec.containers.all(c, c.?securityContext.?runAsUser.orValue(1) != 0)",
        mend: ["object.spec.containers.", "([dyn(object.spec)] + object.spec.containers)."],
        ..Example::ON_PODS
    },
    looks: Looks::Along(Routes::named(&["sibling-field"])),
};
