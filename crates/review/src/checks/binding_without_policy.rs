use anyhow::Result;
use fencecheck_api::Object;
use fencecheck_events::FindingKind;
use itertools::Itertools;

use crate::check::{Check, Example, Looks};
use crate::finding::{Finding, Harm};
use crate::repair::Repair;
use crate::review::Review;
use crate::unit::Manifest;

pub(super) const CHECK: Check = Check {
    name: "binding-without-policy",
    kind: FindingKind::Dead,
    reason: "The server stores a binding whose policy does not exist, and says nothing.",
    fix: "Make `policyName` the name of the policy.",
    example: Example {
        spec: "
  validations:
  - expression: \"!object.spec.?hostNetwork.orValue(false)\"",
        binding: "{policyName: exmaple, validationActions: [Deny]}",
        mend: ["exmaple", "example"],
        ..Example::ON_PODS
    },
    looks: Looks::With(|review| Box::pin(find(review))),
};

const POLICY_NAME: &str = "/spec/policyName";

async fn find(review: &mut Review<'_, '_>) -> Result<Vec<Finding>> {
    let unit = review.unit;
    let finding = |binding: &Manifest, so: &str| {
        let (own, named) = (binding.object.name(), binding.object.text(POLICY_NAME));
        let finding = Finding::at(
            binding.at(POLICY_NAME),
            format!("Binding {own} names the policy {named}, which is not among these files, so {so}."),
        );
        Finding { harm: Harm::EnforcesNothing, ..finding.about(own) }
    };
    let mut findings = unit.strays.iter().map(|stray| finding(stray, "it does nothing")).collect_vec();
    for binding in &unit.misnamed {
        let repair =
            binding.node.pointer(POLICY_NAME).and_then(|node| Repair::replacing(node, node.text()?, unit.name()));
        let proof = review.unbound().await?;
        findings.push(Finding { repair, proof, ..finding(binding, &format!("{} judges nothing", unit.name())) });
    }
    Ok(findings)
}
