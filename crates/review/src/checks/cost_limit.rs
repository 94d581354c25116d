use anyhow::Result;
use fencecheck_case::{Judgement, Ruling};
use fencecheck_events::FindingKind;
use fencecheck_explore::{Found, Judged};
use fencecheck_kinds::{Operation, child};
use fencecheck_probe::{parts, with};
use itertools::Itertools;
use serde_json::Value;

use crate::check::{Check, Example, Looks};
use crate::errors::{Cause, error, is_over_the_cost_limit};
use crate::finding::Finding;
use crate::review::{Review, is_a, is_allowed, is_in_scope};
use crate::trial::Trial;

pub(super) const CHECK: Check = Check {
    name: "cost-limit",
    kind: FindingKind::Error,
    reason: "An expression has a budget. An authorizer check for each item spends it at the third, and a loop within a loop at some hundreds.",
    fix: "Take the inner loop or the authorizer check out of the loop, or refuse a list of that length in an earlier validation.",
    example: Example {
        rule: ["networking.k8s.io", "ingresses", "CREATE, UPDATE"],
        spec: "
  validations:
  - expression: >-
      object.spec.?tls.orValue([]).all(tls, !has(tls.secretName) ||
      authorizer.group('').resource('secrets').name(tls.secretName).check('get').allowed())",
        mend: [
            "object.spec.?tls.orValue([]).all(tls, !has(tls.secretName) ||
      authorizer.group('').resource('secrets').name(tls.secretName).check('get').allowed())",
            "!has(object.spec.tls) || authorizer.group('').resource('secrets').check('get').allowed()",
        ],
        ..Example::ON_PODS
    },
    looks: Looks::With(|review| Box::pin(find(review))),
};

/// The budget: the longest list that is tried, and how many different items of each.
const MOST_ITEMS: usize = 1024;
const ITEMS_OF_A_LIST: usize = 2;

async fn find(review: &mut Review<'_, '_>) -> Result<Vec<Finding>> {
    let (judged, mut findings) = (review.judged.clone(), review.errors_as_findings(Cause::Cost));
    let creates = judged
        .iter()
        .filter(|it| is_a(Operation::Create, it) && is_in_scope(it) && it.judgement.verdict != Ruling::Errored);
    // The admin passes every authorizer check, so what is refused to others runs to the end of the list.
    let creates = creates.filter(|it| is_allowed(it) || review.reads.authorizer()).collect_vec();
    let mut tried = Vec::new();
    for keys in review.reads.collections().into_iter().filter(|_| findings.is_empty()).collect_vec() {
        // Each workload has the same lists.
        let field = keys.iter().rev().take(2).cloned().collect_vec();
        let pointer = keys.iter().fold(String::new(), |above, key| child(&above, key));
        let item_of = |judged: &Judged| {
            Some(judged.case.request.body.as_ref()?.pointer(&pointer).filter(|it| !first_item(it).is_null())?.clone())
        };
        let having =
            creates.iter().filter_map(|judged| Some((*judged, item_of(judged)?))).filter(|_| !tried.contains(&field));
        let fullest = having.sorted_by_key(|(_, list)| std::cmp::Reverse(parts(first_item(list)).len()));
        for (judged, list) in fullest.unique_by(|(_, list)| list.clone()).take(ITEMS_OF_A_LIST).collect_vec() {
            tried.push(field.clone());
            findings.extend(too_long(review, &judged.case, &pointer, &list).await?);
        }
    }
    Ok(findings.into_iter().map(|finding| finding.about("")).collect())
}

fn first_item(list: &Value) -> &Value {
    list.as_object().map_or(list.get(0), |map| map.values().next()).unwrap_or(&Value::Null)
}

/// An item that can stand beside the first. `varies` makes each of its own texts and numbers differ, and not only its name.
fn another(item: &Value, serial: usize, varies: bool) -> Value {
    match item {
        Value::Object(fields) => {
            let field = |(key, value): (&String, &Value)| match value {
                Value::String(_) | Value::Number(_) if varies || key == "name" => {
                    (key.clone(), another(value, serial, true))
                }
                _ => (key.clone(), value.clone()),
            };
            fields.iter().map(field).collect()
        }
        Value::String(text) if varies => format!("{text}{serial}").into(),
        Value::Number(number) if varies => (number.as_u64().unwrap_or_default() + serial as u64).into(),
        _ => item.clone(),
    }
}

fn lengthened(list: &Value, length: usize, varies: bool) -> Value {
    match list.as_object() {
        Some(map) => map
            .clone()
            .into_iter()
            .chain((map.len()..length).map(|at| (format!("key{at}"), first_item(list).clone())))
            .collect(),
        None => [list[0].clone()].into_iter().chain((1..length).map(|at| another(&list[0], at, varies))).collect(),
    }
}

async fn too_long(review: &mut Review<'_, '_>, case: &Found, pointer: &str, list: &Value) -> Result<Option<Finding>> {
    let own = Trial::from(case);
    let users = [own.user.clone()].into_iter().chain((own.user.is_some() && review.reads.authorizer()).then_some(None));
    let ways = [false, true].into_iter().unique_by(|varies| lengthened(list, 2, *varies)).collect_vec();
    for (user, varies) in users.cartesian_product(ways).collect_vec() {
        let of_length = |length: usize| {
            let object = with(
                own.request.body.as_ref().unwrap_or(&Value::Null),
                pointer,
                Some(lengthened(list, length, varies)),
            );
            Trial { user: user.clone(), ..own.sending(own.request.clone().with_body(object)) }
        };
        if let Some((length, judgement)) = shortest_over_the_limit(review, &of_length).await? {
            let what = format!("{} with {length} {}", case.subject(), pointer.rsplit('/').next().unwrap_or_default());
            return Ok(Some(error(review.speaker_of(&judgement.first.message), &what, of_length(length), &judgement)));
        }
    }
    Ok(None)
}

/// A list is allowed up to some length, and may be refused from a greater one on. The errors lie between the two.
async fn shortest_over_the_limit(
    review: &mut Review<'_, '_>,
    of_length: &impl Fn(usize) -> Trial,
) -> Result<Option<(usize, Judgement)>> {
    let (mut within, mut beyond, mut shortest) = (1, MOST_ITEMS + 1, None);
    while beyond - within > 1 {
        // Most lists are settled by the first two.
        let length = match (within, beyond > MOST_ITEMS) {
            (1, _) => 2,
            (_, true) => MOST_ITEMS,
            _ => within.midpoint(beyond),
        };
        match review.ask(&of_length(length)).await?.judgement {
            judgement if is_over_the_cost_limit(&judgement) => (beyond, shortest) = (length, Some((length, judgement))),
            judgement if judgement.verdict.goes_through() => within = length,
            _ => beyond = length,
        }
    }
    Ok(shortest)
}
