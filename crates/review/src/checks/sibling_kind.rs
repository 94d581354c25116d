use fencecheck_events::FindingKind;

use crate::check::{Check, Example, Looks};
use crate::holes::Routes;
use crate::repair::Repair;

pub(super) const CHECK: Check = Check {
    name: "sibling-kind",
    kind: FindingKind::Hole,
    reason: "A ClusterRole or a ClusterRoleBinding gives all that its namespaced twin does, and more.",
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
            Repair::appending(review.list_for(target, "resources")?, &format!("cluster{}", target.kind.plural))
        },
        ..Routes::named(&["sibling-kind"])
    }),
};
