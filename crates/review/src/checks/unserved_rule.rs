use anyhow::Result;
use fencecheck_api::{Object, Resource};
use fencecheck_events::FindingKind;
use fencecheck_kinds::{Target, is_custom_group};
use fencecheck_manifest::nearest;
use itertools::Itertools;
use serde_json::Value;

use crate::check::{Check, Example, Looks};
use crate::finding::{Finding, Harm};
use crate::repair::Repair;
use crate::review::Review;
use crate::unit::Manifest;

pub(super) const CHECK: Check = Check {
    name: "unserved-rule",
    kind: FindingKind::Dead,
    reason: "A rule that names a resource, a group, a version or an operation wrongly is stored without complaint, and matches nothing.",
    fix: "Name the resource as `kubectl api-resources` does, with an operation that it has.",
    example: Example {
        rule: ["", "pod", "CREATE"],
        spec: "
  validations:
  - expression: \"!object.spec.?hostNetwork.orValue(false)\"",
        mend: ["[pod]", "[pods]"],
        ..Example::ON_PODS
    },
    looks: Looks::With(|review| Box::pin(find(review))),
};

async fn find(review: &mut Review<'_, '_>) -> Result<Vec<Finding>> {
    let policy = (&*review.unit.policy, "/spec/matchConstraints/resourceRules");
    let bindings = review.unit.all_bindings().map(|binding| (&**binding, "/spec/matchResources/resourceRules"));
    let mut findings = Vec::new();
    for (manifest, rules) in [policy].into_iter().chain(bindings).collect_vec() {
        for (number, rule) in manifest.object.list(rules).iter().enumerate() {
            for (at, resource) in rule.texts("/resources").into_iter().enumerate() {
                findings.extend(unserved(
                    review,
                    rule,
                    resource,
                    manifest,
                    &format!("{rules}/{number}/resources/{at}"),
                ));
            }
        }
    }
    Ok(findings)
}

fn unserved(
    review: &mut Review<'_, '_>,
    rule: &Value,
    resource: &str,
    manifest: &Manifest,
    pointer: &str,
) -> Option<Finding> {
    let (served, plural) = (review.surveyor.session.discovery(), resource.split('/').next().unwrap_or_default());
    let (groups, targets) = (rule.texts("/apiGroups"), Target::all_of(rule, resource, served, &[]));
    let real = served.resources.iter().filter(|kind| !review.is_made_up(kind));
    let of_its_groups = real.clone().filter(|kind| groups.contains(&kind.group.as_str()) || groups.contains(&"*"));
    let like =
        nearest(plural, of_its_groups.map(|kind| kind.plural.as_str())).filter(|like| *like != plural && plural != "*");
    // Where a project's CRDs are at hand, a near miss of one of them is no kind of its own.
    let is_misspelt = |like: &&str| like.len().abs_diff(plural.len()) <= 2;
    let like = like.filter(is_misspelt);
    if targets.iter().any(|target| like.is_none() || !review.is_made_up(&target.kind)) {
        return None;
    }
    let namesake = real.clone().find(|kind| kind.plural == plural);
    let could_be_served_elsewhere = groups.iter().any(|group| group.contains('.') || *group == "*");
    let is_stood_in_for = groups.iter().any(|group| is_custom_group(group)) && namesake.is_none();
    if namesake.is_some_and(Resource::is_review)
        || like.is_none() && (is_stood_in_for || namesake.is_none() && could_be_served_elsewhere)
    {
        review.leave_unjudged(format!(
            "no request for {resource} can be sent here; give its CRD, or another --kubernetes"
        ));
        return None;
    }
    let hint = match (like, namesake) {
        (_, Some(kind)) => format!(" It has {plural} in {}.", kind.api_version()),
        (Some(like), _) => format!(" Did you mean {like}?"),
        _ => String::new(),
    };
    let [operations, versions] = ["/operations", "/apiVersions"].map(|list| rule.texts(list).join(" or "));
    let message = format!(
        "This server admits no {operations} of {resource} in the groups {} at {versions}.{hint}",
        rule["apiGroups"]
    );
    let repair =
        like.zip(manifest.node.pointer(pointer)).and_then(|(like, word)| Repair::replacing(word, plural, like));
    let harm = if review.targets.is_empty() { Harm::EnforcesNothing } else { Harm::OfItsKind };
    Some(Finding { repair, harm, ..Finding::at(manifest.at(pointer), message).about(resource) })
}
