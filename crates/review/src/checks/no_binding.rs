use anyhow::Result;
use fencecheck_events::FindingKind;

use crate::check::{Check, Example, Looks};
use crate::finding::{Finding, Harm};
use crate::review::Review;

pub(super) const CHECK: Check = Check {
    name: "no-binding",
    kind: FindingKind::Dead,
    reason: "A policy does nothing until a binding names it.",
    fix: "Add a binding whose `policyName` is the policy's name.",
    example: Example {
        spec: "
  validations:
  - expression: \"!object.spec.?hostNetwork.orValue(false)\"",
        binding: "",
        mend: [
            "",
            "apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: example}
spec: {policyName: example, validationActions: [Deny]}",
        ],
        ..Example::ON_PODS
    },
    looks: Looks::With(|review| Box::pin(find(review))),
};

async fn find(review: &mut Review<'_, '_>) -> Result<Vec<Finding>> {
    if review.unit.all_bindings().next().is_some() || review.unit.is_in_rego() {
        return Ok(Vec::new());
    }
    let finding = Finding::at(review.unit.policy.at_its_name(), "No binding names this policy, so it judges nothing.");
    Ok(vec![Finding { harm: Harm::EnforcesNothing, proof: review.unbound().await?, ..finding }])
}
