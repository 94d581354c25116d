//! Rego in a `diff`. The search cannot look into it, so what it is tried on has to come from elsewhere.

use fencecheck_api::Object;
use fencecheck_case::{Enforcer, Rego, is_enforcer};
use fencecheck_explore::Variant;
use fencecheck_policy::Expression;
use itertools::Itertools;
use serde_json::Value;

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

fn form_of<'a>(side: &'a Policies, name: &str) -> Option<&'a Value> {
    side.objects
        .iter()
        .find(|object| object.name() == name && is_enforcer(object) && !object.kind().ends_with("Binding"))
}

/// Whether there is CEL that shows where to look: what stands for the Rego on the other side, or the same edit of its template's.
fn has_another_form(comparison: &Comparison, name: &str) -> bool {
    let [old, new] = &comparison.sides;
    let in_cel = |side: &Policies| {
        form_of(side.searched(), name).filter(|it| Rego::of(it).is_none()).map(|it| it["spec"].clone())
    };
    let has_a_new_policy = |side: &Policies, other: &Policies| {
        let policies = side.declared().enforcers();
        form_of(side, name).is_none()
            && policies.iter().filter_map(Enforcer::policy).any(|policy| form_of(other, policy).is_none())
    };
    match [old, new].map(|side| is_in_rego(side, name)) {
        [true, true] => in_cel(old) != in_cel(new),
        _ => in_cel(old).or(in_cel(new)).is_some() || has_a_new_policy(old, new) || has_a_new_policy(new, old),
    }
}

/// A policy with each of its numbers one less and one more, so that both sides of each limit are tried.
pub(crate) fn with_each_limit_moved(form: &Variant) -> Vec<Variant> {
    let pointers = |list: &'static str| {
        (0..form.policy["spec"][list].list("").len()).map(move |at| format!("/spec/{list}/{at}/expression"))
    };
    let of_expression = |pointer: String| {
        let moved =
            Expression::read(form.policy.text(&pointer)).map(|it| it.with_each_integer_moved()).unwrap_or_default();
        moved.into_iter().map(move |text| Variant { policy: with(&form.policy, &pointer, text), ..form.clone() })
    };
    pointers("validations").chain(pointers("variables")).flat_map(of_expression).collect()
}

fn with(policy: &Value, pointer: &str, expression: String) -> Value {
    let mut policy = policy.clone();
    policy.pointer_mut(pointer).into_iter().for_each(|field| *field = expression.as_str().into());
    policy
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
    let sources = sources.as_deref().unwrap_or("no request that was aimed at its edit");
    format!("{name} is in Rego, where the search has no conditions to aim at, so it was tried on {sources}")
}

/// Why "no difference" would show too little of an edited constraint.
pub(crate) fn doubt(comparison: &Comparison, name: &str, replayed: &[Replayed]) -> Option<String> {
    let has_another_form = has_another_form(comparison, name);
    // The last two are the search's, whose smallest objects may violate anything.
    let aimed = if has_another_form { replayed } else { &replayed[..replayed.len().saturating_sub(2)] };
    let objections = || aimed.iter().flat_map(|it| &it.rulings).flat_map(|ruled| ruled.judgement.objections());
    let why = if !has_another_form && !has_own_requests(comparison) {
        "the search cannot look into Rego"
    } else if objections().all(|objection| objection.policy != name) {
        "no request that was meant for it violated it"
    } else {
        return None;
    };
    Some(format!("constraint {name} has changed, and {why}; supply requests with --objects or --scenarios"))
}
