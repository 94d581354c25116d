use fencecheck_events::FindingKind;

use crate::check::{Check, Example, Looks};
use crate::holes::Routes;

pub(super) const CHECK: Check = Check {
    name: "lookalike",
    kind: FindingKind::Hole,
    reason: "A prefix, a suffix or a pattern with an open end also admits names that somebody else can own.",
    fix: "Compare whole names: end a prefix with `/`, begin a suffix with `.`, and anchor a pattern.",
    example: Example {
        spec: "
  validations:
  - expression: object.spec.containers.all(c, c.image.startsWith('images.corp.example'))",
        mend: ["corp.example'", "corp.example/'"],
        ..Example::ON_PODS
    },
    looks: Looks::Along(Routes::named(&["lookalike"])),
};
