use fencecheck_events::FindingKind;
use fencecheck_probe::twin_of;

use crate::check::{Check, Example, Looks};
use crate::holes::Routes;
use crate::repair::Repair;

pub(super) const CHECK: Check = Check {
    name: "sibling-kind",
    kind: FindingKind::Hole,
    reason: "Roles and their bindings come in two kinds each, and either gives the rights that the other would.",
    fix: "Add that kind to the policy's `resources`.",
    example: Example {
        rule: ["rbac.authorization.k8s.io", "rolebindings", "CREATE"],
        spec: "
  validations:
  - expression: object.roleRef.name != 'cluster-admin'",
        mend: ["[rolebindings]", "[rolebindings, clusterrolebindings]"],
        ..Example::ON_PODS
    },
    looks: Looks::Along(Routes {
        blames: Some("resources"),
        repair: |review, refusal| {
            let target = &refusal.judged.case.target;
            Repair::appending(review.list_for(target, "resources")?, &twin_of(&target.kind)?.plural)
        },
        ..Routes::named(&["sibling-kind"])
    }),
};
