use fencecheck_events::FindingKind;

use crate::check::{Check, Example, Looks};
use crate::holes::Routes;

pub(super) const CHECK: Check = Check {
    name: "other-delete",
    kind: FindingKind::Hole,
    reason: "An object also goes when it is evicted, or deleted as part of a collection, where the request has no name.",
    fix: "Match DELETE and the `eviction` subresource, and read the name from `oldObject`.",
    example: Example {
        rule: ["", "secrets", "DELETE"],
        spec: "
  validations:
  - expression: request.?name.orValue('') != 'keep'",
        mend: ["request.?name.orValue('')", "oldObject.metadata.name"],
        ..Example::ON_PODS
    },
    looks: Looks::Along(Routes {
        blames: Some("operations"),
        ..Routes::named(&["delete", "delete-collection", "eviction", "delete-namespace"])
    }),
};
