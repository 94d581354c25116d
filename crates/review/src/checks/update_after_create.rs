use fencecheck_events::FindingKind;

use crate::check::{Check, Example, Looks};
use crate::holes::Routes;
use crate::repair::Repair;

pub(super) const CHECK: Check = Check {
    name: "update-after-create",
    kind: FindingKind::Hole,
    reason: "A policy that judges only creates lets an allowed object be changed into a refused one.",
    fix: "Match both CREATE and UPDATE, and judge them alike.",
    example: Example {
        rule: ["", "services", "CREATE"],
        spec: "
  validations:
  - expression: object.spec.type != 'LoadBalancer'",
        mend: ["[CREATE]", "[CREATE, UPDATE]"],
        ..Example::ON_PODS
    },
    looks: Looks::Along(Routes {
        blames: Some("operations"),
        repair: |review, refusal| {
            Repair::appending(review.list_for(&refusal.judged.case.target, "operations")?, "UPDATE")
        },
        ..Routes::named(&["update-after-create"])
    }),
};
