use anyhow::Result;
use fencecheck_api::{Object, Resource};
use fencecheck_events::FindingKind;
use fencecheck_kinds::Target;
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

/// One of a rule's `resources`.
struct Entry<'m> {
    manifest: &'m Manifest,
    /// The rule's.
    pointer: String,
    rule: &'m Value,
    index: usize,
    resource: &'m str,
}

impl Entry<'_> {
    fn plural(&self) -> &str {
        self.resource.split('/').next().unwrap_or_default()
    }

    fn lists(&self, list: &str, word: &str) -> bool {
        self.rule.texts(list).iter().any(|entry| *entry == "*" || *entry == word)
    }
}

fn entries<'m>((manifest, rules): (&'m Manifest, &str)) -> Vec<Entry<'m>> {
    let of_rule = |(number, rule): (usize, &'m Value)| {
        let entry =
            move |(index, resource)| Entry { manifest, pointer: format!("{rules}/{number}"), rule, index, resource };
        rule.texts("/resources").into_iter().enumerate().map(entry)
    };
    manifest.object.list(rules).iter().enumerate().flat_map(of_rule).collect()
}

async fn find(review: &mut Review<'_, '_>) -> Result<Vec<Finding>> {
    let policy = (&*review.unit.policy, "/spec/matchConstraints/resourceRules");
    let bindings = review.unit.all_bindings().map(|binding| (&**binding, "/spec/matchResources/resourceRules"));
    let all = [policy].into_iter().chain(bindings).flat_map(entries).collect_vec();
    Ok(all.iter().filter_map(|entry| unserved(review, entry)).collect())
}

fn unserved(review: &mut Review<'_, '_>, entry: &Entry<'_>) -> Option<Finding> {
    let served = review.surveyor.session.discovery();
    let real = served.resources.iter().filter(|kind| !review.is_made_up(kind));
    let is_one_slip_away = |kind: &&Resource| {
        let slips = strsim::damerau_levenshtein(&kind.plural, &entry.plural().to_lowercase());
        entry.lists("/apiGroups", &kind.group) && kind.plural != entry.plural() && slips <= 1
    };
    let (meant, namesake) =
        (real.clone().find(is_one_slip_away), real.clone().find(|kind| kind.plural == entry.plural()));
    // A stand-in is made for any name, so it says nothing of a name that is misspelt.
    if Target::all_of(entry.rule, entry.resource, served, &[])
        .iter()
        .any(|it| meant.is_none() || !review.is_made_up(&it.kind))
    {
        return None;
    }
    // A group with a dot may have more with a CRD or a feature gate. A review is admitted, and cannot be searched.
    let may_have_more = entry.rule.texts("/apiGroups").iter().any(|group| group.contains('.') || *group == "*");
    if namesake.map_or(meant.is_none() && may_have_more, Resource::is_review) {
        review.leave_unjudged(format!(
            "no request for {} can be sent here; give its CRD, or another --kubernetes",
            entry.resource
        ));
        return None;
    }
    let harm = if review.targets.is_empty() { Harm::EnforcesNothing } else { Harm::OfItsKind };
    Some(Finding { harm, ..finding(entry, meant, namesake) })
}

fn finding(entry: &Entry<'_>, meant: Option<&Resource>, namesake: Option<&Resource>) -> Finding {
    let Entry { manifest, pointer, rule, index, resource } = entry;
    let hint = match (namesake, meant) {
        (Some(kind), _) => format!(" It has {} in {}.", kind.plural, kind.api_version()),
        (_, Some(kind)) => format!(" Did you mean {}?", kind.plural),
        _ => String::new(),
    };
    let [operations, versions] = ["/operations", "/apiVersions"].map(|list| rule.texts(list).join(" or "));
    let message = format!(
        "This server admits no {operations} of {resource} in the groups {} at {versions}.{hint}",
        rule["apiGroups"]
    );
    let is_the_version =
        namesake.is_some_and(|it| entry.lists("/apiGroups", &it.group) && !entry.lists("/apiVersions", &it.version));
    let word = if is_the_version { format!("{pointer}/apiVersions/0") } else { format!("{pointer}/resources/{index}") };
    let repair = meant
        .zip(manifest.node.pointer(&word))
        .and_then(|(kind, word)| Repair::replacing(word, entry.plural(), &kind.plural));
    Finding { repair, ..Finding::at(manifest.at(&word), message).about(resource) }
}
