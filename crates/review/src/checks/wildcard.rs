use fencecheck_events::FindingKind;

use crate::check::{Check, Example, Looks};
use crate::holes::Routes;

pub(super) const CHECK: Check = Check {
    name: "wildcard",
    kind: FindingKind::Hole,
    reason: "A wildcard includes the value that is refused: `*` in a role, `ALL` among capabilities, or a toleration with no key.",
    fix: "Refuse the wildcard wherever a value that it includes is refused.",
    example: Example {
        rule: ["rbac.authorization.k8s.io", "clusterroles", "CREATE, UPDATE"],
        spec: "
  validations:
  - expression: \"!object.?rules.orValue([]).exists(rule, rule.verbs.exists(verb, verb in ['escalate']))\"",
        mend: ["['escalate']", "['escalate', '*']"],
        ..Example::ON_PODS
    },
    looks: Looks::Along(Routes::named(&["wildcard"])),
};
