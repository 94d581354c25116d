use fencecheck_events::FindingKind;

use crate::check::{Check, Example, Looks};
use crate::holes::Routes;

pub(super) const CHECK: Check = Check {
    name: "empty-list",
    kind: FindingKind::Hole,
    reason: "`has` and `all` are both true of an empty list, so it passes where a missing one is refused.",
    fix: "Require `size(list) > 0` too.",
    example: Example {
        rule: ["example.com", "doors", "CREATE, UPDATE"],
        spec: "
  validations:
  - expression: \"has(object.guests) && object.guests.all(guest, guest in ['build', 'deploy'])\"",
        beside: "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: doors.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Door, plural: doors}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema: {type: object, properties: {guests: {type: array, items: {type: string}}}}",
        mend: ["has(object.guests)", "size(object.?guests.orValue([])) > 0"],
        ..Example::ON_PODS
    },
    looks: Looks::Along(Routes::named(&["empty-list"])),
};
