use fencecheck_events::FindingKind;

use crate::check::{Check, Example, Looks};
use crate::holes::Routes;

pub(super) const CHECK: Check = Check {
    name: "letter-case",
    kind: FindingKind::Hole,
    reason: "Container runtimes read a capability in any case, and DNS does the same with a host.",
    fix: "Compare after `lowerAscii()` or `upperAscii()`.",
    example: Example {
        spec: "
  validations:
  - expression: >-
      object.spec.containers.all(c, !c.?securityContext.?capabilities.?add.orValue([]).exists(name, name in ['SYS_ADMIN', 'ALL']))",
        mend: ["name in", "name.upperAscii() in"],
        ..Example::ON_PODS
    },
    looks: Looks::Along(Routes::named(&["letter-case"])),
};
