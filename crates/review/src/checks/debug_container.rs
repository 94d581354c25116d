use fencecheck_events::FindingKind;

use crate::check::{Check, Example, Looks};
use crate::holes::Routes;
use crate::repair::Repair;

pub(super) const CHECK: Check = Check {
    name: "debug-container",
    kind: FindingKind::Hole,
    reason: "`kubectl debug` adds a container to a running Pod through a subresource, which a rule for `pods` does not match.",
    fix: "Match UPDATE of `pods/ephemeralcontainers`, and judge `spec.ephemeralContainers` like the other containers.",
    example: Example {
        rule: ["", "pods", "CREATE, UPDATE"],
        spec: "
  validations:
  - expression: >-
      [object.spec.containers, object.spec.?ephemeralContainers.orValue([])].all(list,
      list.all(c, !c.?securityContext.?privileged.orValue(false)))",
        mend: ["[pods]", "[pods, pods/ephemeralcontainers]"],
        ..Example::ON_PODS
    },
    looks: Looks::Along(Routes {
        blames: Some("resources"),
        repair: |review, refusal| {
            let resources = review.list_for(&refusal.judged.case.target, "resources");
            Repair::appending(
                resources.filter(|_| review.reads.names("ephemeralContainers"))?,
                "pods/ephemeralcontainers",
            )
        },
        ..Routes::named(&["ephemeralcontainers"])
    }),
};
