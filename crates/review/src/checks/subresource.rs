use fencecheck_events::FindingKind;

use crate::check::{Check, Example, Looks};
use crate::holes::Routes;

pub(super) const CHECK: Check = Check {
    name: "subresource",
    kind: FindingKind::Hole,
    reason: "A rule matches only the subresources that it names, and `*` names none. Several of them change an object, or do what another does.",
    fix: "Add that subresource to the policy's `resources`, or take it away in RBAC.",
    example: Example {
        rule: ["", "pods/exec", "CONNECT, UPDATE"],
        spec: "
  validations:
  - expression: \"'oncall' in request.userInfo.groups\"",
        mend: ["[pods/exec]", "[pods/exec, pods/attach, pods/ephemeralcontainers]"],
        ..Example::ON_PODS
    },
    looks: Looks::Along(Routes {
        blames: Some("resources"),
        ..Routes::named(&[
            "status",
            "status-labels",
            "resize",
            "binding",
            "token",
            "finalize",
            "approval",
            "other-connect",
            "replace",
            "merge-patch",
            "json-patch",
            "strategic-patch",
            "server-side-apply",
        ])
    }),
};
