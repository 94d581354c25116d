use anyhow::Result;
use fencecheck_api::Object;
use fencecheck_case::takes;
use fencecheck_events::FindingKind;
use fencecheck_kinds::Target;
use itertools::Itertools;
use serde_json::Value;

use crate::check::{Check, Example, Looks};
use crate::finding::{Finding, Harm};
use crate::review::Review;

pub(super) const CHECK: Check = Check {
    name: "disjoint-binding",
    kind: FindingKind::Dead,
    reason: "A binding's rules narrow its policy's, and never widen them. Where the two have nothing in common, no request is judged.",
    fix: "Name the resource in the policy's own rules too, or take `resourceRules` out of the binding.",
    example: Example {
        spec: "
  validations:
  - expression: \"!object.spec.?hostNetwork.orValue(false)\"",
        binding: "
  policyName: example
  validationActions: [Deny]
  matchResources:
    resourceRules:
    - {apiGroups: [''], apiVersions: [v1], resources: [services], operations: [CREATE]}",
        mend: ["resources: [services]", "resources: [pods]"],
        ..Example::ON_PODS
    },
    looks: Looks::With(|review| Box::pin(find(review))),
};

const RULES: &str = "/spec/matchResources/resourceRules";

async fn find(review: &mut Review<'_, '_>) -> Result<Vec<Finding>> {
    let served = review.surveyor.session.discovery();
    let targets_of = |rules: &[Value]| {
        let of_rule = |rule: &Value| {
            rule.texts("/resources").iter().flat_map(|it| Target::all_of(rule, it, served, &[])).collect_vec()
        };
        rules.iter().flat_map(of_rule).collect_vec()
    };
    let overlap = |targets: &[Target], rules: &[Value]| {
        targets
            .iter()
            .cartesian_product(rules)
            .any(|(it, rule)| takes(rule, &it.kind, &it.subresource, it.operation.name()))
    };
    let (own, mut findings) = (targets_of(review.rules()), Vec::new());
    // A wildcard's targets are only a sample.
    let is_a_sample = |rules: &[Value]| rules.iter().any(|rule| rule["resources"].to_string().contains('*'));
    for binding in review.unit.all_bindings() {
        let (rules, theirs) = (binding.object.list(RULES), targets_of(binding.object.list(RULES)));
        let is_unsure = own.is_empty()
            || rules.is_empty()
            || is_a_sample(rules) && (theirs.is_empty() || is_a_sample(review.rules()));
        if !is_unsure && !overlap(&own, rules) && !overlap(&theirs, review.rules()) && !theirs.is_empty() {
            let message = format!(
                "Binding {} takes only requests that the policy does not, such as {}.",
                binding.object.name(),
                theirs[0]
            );
            let finding =
                Finding::at(binding.at(&format!("{RULES}/0/resources/0")), message).about(binding.object.name());
            findings.push(Finding { harm: Harm::EnforcesNothing, ..finding });
        }
    }
    Ok(findings)
}
