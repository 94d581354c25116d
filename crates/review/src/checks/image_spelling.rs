use fencecheck_events::FindingKind;

use crate::check::{Check, Example, Looks};
use crate::holes::Routes;

pub(super) const CHECK: Check = Check {
    name: "image-spelling",
    kind: FindingKind::Hole,
    reason: "One image has many names: with no tag it is `latest`, with no host it is on Docker Hub, and a host may have a port or capitals.",
    fix: "List the registries that are allowed, and require a tag or a digest after the last `/`.",
    example: Example {
        spec: "
  validations:
  - expression: \"object.spec.containers.all(c, !c.image.endsWith(':latest'))\"",
        mend: ["!c.image.endsWith(':latest')", "c.image.matches(':[0-9.]+$')"],
        ..Example::ON_PODS
    },
    looks: Looks::Along(Routes::named(&["image-spelling"])),
};
