use fencecheck_events::FindingKind;

use crate::check::{Check, Example, Looks};
use crate::holes::Routes;

pub(super) const CHECK: Check = Check {
    name: "relabel",
    kind: FindingKind::Hole,
    reason: "Whoever may change a label that a policy goes by may take the object out of its sight.",
    fix: "Judge `oldObject` as well as `object`, and guard the label too.",
    example: Example {
        rule: ["", "secrets", "DELETE"],
        spec: "
  validations:
  - expression: \"'admins' in request.userInfo.groups\"",
        binding: "{policyName: example, validationActions: [Deny], matchResources: {objectSelector: {matchLabels: {synced: 'yes'}}}}",
        mend: ["[DELETE]", "[UPDATE, DELETE]"],
        ..Example::ON_PODS
    },
    looks: Looks::Along(Routes {
        counts: |review, refusal, _| {
            // A guard that is the same for everyone is there to be taken off on purpose.
            review.reads.caller() && !refusal.is_about_content()
        },
        ..Routes::named(&["remove-label", "change-label", "namespace-label"])
    }),
};
