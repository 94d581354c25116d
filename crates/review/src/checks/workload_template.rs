use fencecheck_events::FindingKind;

use crate::check::{Check, Example, Looks};
use crate::holes::Routes;

pub(super) const CHECK: Check = Check {
    name: "workload-template",
    kind: FindingKind::Hole,
    reason: "A Pod can be created directly or by seven kinds of workload. A policy on some of them leaves the others open.",
    fix: "Match `pods`, and exempt no controller.",
    example: Example {
        rule: ["apps", "deployments", "CREATE, UPDATE"],
        spec: "
  validations:
  - expression: \"!(object.kind == 'Pod' ? object.spec : object.spec.template.spec).?hostNetwork.orValue(false)\"",
        mend: [
            "operations: [CREATE, UPDATE]}",
            "operations: [CREATE, UPDATE]}
    - {apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [CREATE]}",
        ],
        ..Example::ON_PODS
    },
    looks: Looks::Along(Routes { blames: Some("resources"), ..Routes::named(&["workload-template"]) }),
};
