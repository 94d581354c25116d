//! Rego in a `diff`. The search cannot look into it, so what it is tried on has to come from elsewhere.

use fencecheck_api::Object;
use fencecheck_case::Rego;
use itertools::Itertools;

use crate::diff::Comparison;
use crate::policies::Policies;
use crate::replay::Replayed;

fn is_in_rego(side: &Policies, name: &str) -> bool {
    side.objects.iter().any(|object| object.name() == name && Rego::of(object).is_some())
}

/// Those of some enforcers that OPA judges on either side.
pub(crate) fn among(sides: &[Policies; 2], names: &[String]) -> Vec<String> {
    names.iter().filter(|name| sides.iter().any(|side| is_in_rego(side, name))).cloned().collect()
}

/// Whether either side has CEL that is meant to do what this Rego does.
fn has_another_form(comparison: &Comparison, name: &str) -> bool {
    let sides = comparison.sides.each_ref().map(Policies::searched);
    let is_its_form = |side: &Policies, other: &Policies| {
        let own = side.declared().enforcers();
        let is_new = |policy: &&str| other.objects.iter().all(|object| object.name() != *policy);
        own.iter().filter_map(|enforcer| enforcer.policy()).any(|policy| policy == name || is_new(&policy))
    };
    is_its_form(sides[0], sides[1]) || is_its_form(sides[1], sides[0])
}

fn has_own_requests(comparison: &Comparison) -> bool {
    !comparison.objects.is_empty() || !comparison.scenarios.is_empty()
}

pub(crate) fn how_it_was_searched(comparison: &Comparison, name: &str) -> String {
    let sources = [
        has_another_form(comparison, name).then_some("the requests that the search made from its CEL form"),
        has_own_requests(comparison).then_some("your own requests"),
    ];
    let sources = Some(sources.into_iter().flatten().join(" and ")).filter(|words| !words.is_empty());
    let sources = sources.as_deref().unwrap_or("only the smallest object of each kind");
    format!("{name} is in Rego, where the search has no conditions to aim at, so it was tried on {sources}")
}

/// Why "no difference" would show too little of an edited constraint.
pub(crate) fn doubt(comparison: &Comparison, name: &str, replayed: &[Replayed]) -> Option<String> {
    let objections = || replayed.iter().flat_map(|it| &it.rulings).flat_map(|ruled| ruled.judgement.objections());
    let why = if !has_another_form(comparison, name) && !has_own_requests(comparison) {
        "the search cannot look into Rego"
    } else if objections().all(|objection| objection.policy != name) {
        "no request violated it"
    } else {
        return None;
    };
    Some(format!("constraint {name} has changed, and {why}; supply requests with --objects or --scenarios"))
}
