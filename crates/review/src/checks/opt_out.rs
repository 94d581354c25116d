use fencecheck_events::FindingKind;

use crate::check::{Check, Example, Looks};
use crate::holes::Routes;

pub(super) const CHECK: Check = Check {
    name: "opt-out",
    kind: FindingKind::Hole,
    reason: "Whoever writes an object also writes its labels and annotations, so an exemption that goes by them is open to all.",
    fix: "Select by namespace, or honour the label only for callers whom the authorizer allows it.",
    example: Example {
        spec: "
  validations:
  - expression: \"object.metadata.?labels.?trusted.hasValue() || !object.spec.?hostNetwork.orValue(false)\"",
        mend: ["object.metadata.?labels.?trusted.hasValue() || ", ""],
        ..Example::ON_PODS
    },
    looks: Looks::Along(Routes {
        counts: |_, refusal, attempt| {
            attempt.route == "opt-out" || refusal.is_about_content() && refusal.probed.has_selector
        },
        ..Routes::named(&["opt-out", "create-unlabelled", "create-relabelled"])
    }),
};
