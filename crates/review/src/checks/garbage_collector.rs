use anyhow::Result;
use fencecheck_api::{Api, Object, Resource};
use fencecheck_events::FindingKind;
use fencecheck_explore::Found;
use fencecheck_kinds::{GARBAGE_COLLECTOR, controller};
use itertools::Itertools;
use serde_json::json;

use crate::check::{Check, Example, Looks};
use crate::controllers::Work;
use crate::finding::Finding;
use crate::review::Review;
use crate::trial::Trial;

pub(super) const CHECK: Check = Check {
    name: "garbage-collector",
    kind: FindingKind::Lockout,
    reason: "The garbage collector deletes under its own name. Where it may not, an object outlives its owner.",
    fix: "Let `system:serviceaccount:kube-system:generic-garbage-collector` update and delete.",
    example: Example {
        rule: ["", "secrets", "CREATE, UPDATE, DELETE"],
        spec: "
  validations:
  - expression: request.userInfo.username == 'agent'",
        binding: "{policyName: example, validationActions: [Deny], matchResources: {objectSelector: {matchLabels: {synced: 'yes'}}}}",
        mend: ["== 'agent'", "in ['agent', 'system:serviceaccount:kube-system:generic-garbage-collector']"],
        ..Example::ON_PODS
    },
    looks: Looks::With(|review| Box::pin(find(review))),
};

const SO: &str = "it outlives its owner";

async fn find(review: &mut Review<'_, '_>) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for case in review.allowed_deletes().into_iter().filter(|_| review.reads.caller()).collect_vec() {
        findings.extend(orphaned(review, &case).await?);
    }
    Ok(findings)
}

async fn orphaned(review: &mut Review<'_, '_>, case: &Found) -> Result<Option<Finding>> {
    let (kind, namespace, name) = (&case.target.kind, &case.request.namespace, case.request.name.as_str());
    let (owners, collector, mut trial) = (Resource::leases(), controller(GARBAGE_COLLECTOR), Trial::from(case));
    let as_the_collector = Trial { user: Some(collector.clone()), ..trial.clone() };
    // It takes half a minute to learn of a new kind, so the server is asked in its name.
    if review.surveyor.is_custom(kind) {
        let judgement = review.judge(&as_the_collector).await?;
        return Ok(judgement
            .verdict
            .is_against()
            .then(|| review.refusal_of_a_controller(as_the_collector, &judgement.first.message, SO)));
    }
    let lease = json!({"apiVersion": owners.api_version(), "kind": owners.kind, "metadata": {"generateName": "owner-", "namespace": namespace}});
    let owner = review.surveyor.store(&owners.create(lease)).await?.into_body()?;
    let reference =
        json!([{"apiVersion": owners.api_version(), "kind": owners.kind, "name": owner.name(), "uid": owner.uid()}]);
    trial.given.last_mut().into_iter().for_each(|stored| stored["metadata"]["ownerReferences"] = reference.clone());
    if !review.judge(&trial).await?.verdict.goes_through() {
        return Ok(None);
    }
    review.surveyor.store(&owners.delete(namespace, owner.name())).await?;
    let work = Work { words: "the delete of an owner", namespace, names: &[name], controller: Some(collector) };
    let is_collected =
        async |admin: &Api| Ok(admin.find(&kind.get(namespace, name)).await?.is_none_or(|it| it.is_terminating()));
    let stopped = review.watch(&work, is_collected).await?;
    review.surveyor.take_away(kind, namespace, name).await?;
    Ok(stopped.map(|write| review.refusal_of_a_controller(as_the_collector, &write.refusal.message, SO)))
}
