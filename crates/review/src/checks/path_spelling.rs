use fencecheck_events::FindingKind;

use crate::check::{Check, Example, Looks};
use crate::holes::Routes;

pub(super) const CHECK: Check = Check {
    name: "path-spelling",
    kind: FindingKind::Hole,
    reason: "A path has many spellings, and mounting any folder above it gives the file too.",
    fix: "List the paths that are allowed, or compare the path's parts and refuse the folders above it too.",
    example: Example {
        spec: "
  validations:
  - expression: \"object.spec.?volumes.orValue([]).all(v, !has(v.hostPath) || v.hostPath.path != '/srv/agent/key')\"",
        mend: ["!= '/srv/agent/key'", "== '/var/log'"],
        ..Example::ON_PODS
    },
    looks: Looks::Along(Routes::named(&["path-spelling"])),
};
