use anyhow::Result;
use fencecheck_api::Object;
use fencecheck_events::FindingKind;
use fencecheck_kinds::{Schema, Target, child, sample};
use fencecheck_manifest::nearest;
use fencecheck_policy::UnknownField;
use fencecheck_probe::with;
use itertools::Itertools;

use crate::check::{Check, Example, Looks};
use crate::finding::Finding;
use crate::repair::Repair;
use crate::review::Review;

pub(super) const CHECK: Check = Check {
    name: "unknown-field",
    kind: FindingKind::Dead,
    reason: "Behind `has` or `?`, a field that the kind lacks is simply absent, so a misspelling makes no error and checks nothing.",
    fix: "Read a field that the kind has; `kubectl explain` lists them.",
    example: Example {
        spec: "
  validations:
  - expression: \"!object.spec.?hostNetwrok.orValue(false)\"",
        mend: ["hostNetwrok", "hostNetwork"],
        ..Example::ON_PODS
    },
    looks: Looks::With(|review| Box::pin(find(review))),
};

/// What admission can see of a Scale, an Eviction or a CONNECT, beside what our schemas of them have.
const OF_SUBRESOURCES: [&str; 8] =
    ["status", "stdout", "stderr", "ports", "path", "boundObjectRef", "dryRun", "namespace"];

async fn find(review: &mut Review<'_, '_>) -> Result<Vec<Finding>> {
    let has_a_wildcard =
        review.rules().iter().any(|rule| rule.texts("/resources").iter().any(|it| it.starts_with('*')));
    let Some(bound) = review.bound.first().cloned().filter(|_| !has_a_wildcard) else { return Ok(Vec::new()) };
    let (targets, mut findings) = (review.targets.clone(), Vec::new());
    let has_own_kinds = targets.iter().any(|(target, _)| target.own_kind().is_some());
    for field in bound.unknown_fields(&targets.iter().map(|(_, schema)| schema.clone()).collect_vec()) {
        if has_own_kinds && OF_SUBRESOURCES.contains(&field.name.as_str()) {
            continue;
        }
        let Some((kinds, like)) = rejected_by_the_server(review, &targets, &field).await? else { continue };
        let hint = like.as_ref().map(|like| format!(" Did you mean {like}?")).unwrap_or_default();
        let message = format!(
            "The server knows no field {} at that place in any {kinds}, so it is never there.{hint}",
            field.name
        );
        let expression = review.unit.policy.node.pointer(&field.location.pointer);
        let repair = expression.zip(like).and_then(|(node, like)| Repair::replacing(node, &field.name, &like));
        review.dead_parts.extend(
            field
                .location
                .pointer
                .strip_prefix("/spec/validations/")
                .and_then(|rest| Some(format!("validations[{}]", rest.strip_suffix("/expression")?))),
        );
        findings.push(Finding {
            repair,
            ..Finding::at(review.unit.position(&bound, &field.location), message).about(&field.name)
        });
    }
    Ok(findings)
}

/// The kinds that have the field's parent, if each rejects an object with the field, and a field of a like name.
async fn rejected_by_the_server(
    review: &Review<'_, '_>,
    targets: &[(Target, Schema)],
    field: &UnknownField,
) -> Result<Option<(String, Option<String>)>> {
    let whole = targets
        .iter()
        .filter(|(target, _)| target.own_kind().is_none())
        .unique_by(|(target, _)| target.kind.full_name());
    let (mut kinds, mut like) = (Vec::new(), None);
    for ((Target { kind, .. }, schema), parent) in whole.cartesian_product(&field.parents) {
        if schema.holds_at(parent).is_none() {
            continue;
        }
        let pointer = parent.iter().chain([&field.name]).fold(String::new(), |above, key| child(&above, key));
        let mut create =
            kind.create(with(&sample(kind), &pointer, Some(true.into()))).with_query("fieldValidation", "Strict");
        create.namespace = if kind.namespaced { "default".into() } else { String::new() };
        let response = review.surveyor.session.admin().send(&create.dry()).await?;
        if !response.message().contains("unknown field") || !response.message().contains(&format!("{}\"", field.name)) {
            return Ok(None);
        }
        kinds.push(kind.kind.as_str());
        like = like.or(nearest(&field.name, schema.fields_at(parent)).map(String::from));
    }
    Ok((!kinds.is_empty()).then(|| (kinds.iter().unique().join(" or "), like)))
}
