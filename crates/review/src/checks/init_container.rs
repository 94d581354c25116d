use fencecheck_events::FindingKind;

use crate::check::{Check, Example, Looks};
use crate::holes::Routes;

pub(super) const CHECK: Check = Check {
    name: "init-container",
    kind: FindingKind::Hole,
    reason: "An init container, or a later item of a list, can do all that the first container can.",
    fix: "Check every item with `all`, over `containers` and `initContainers` together.",
    example: Example {
        spec: "
  validations:
  - expression: \"object.spec.containers.all(c, !c.?securityContext.?privileged.orValue(false))\"",
        mend: ["object.spec.containers.", "(object.spec.containers + object.spec.?initContainers.orValue([]))."],
        ..Example::ON_PODS
    },
    looks: Looks::Along(Routes::named(&["init-container"])),
};
