use anyhow::Result;
use fencecheck_api::Resource;
use fencecheck_events::FindingKind;
use fencecheck_explore::Found;
use fencecheck_kinds::{NAMESPACE_CONTROLLER, Operation, controller};
use fencecheck_probe::with;
use serde_json::json;

use crate::check::{Check, Example, Looks};
use crate::controllers::{Work, exists};
use crate::finding::Finding;
use crate::review::Review;
use crate::trial::Trial;

pub(super) const CHECK: Check = Check {
    name: "namespace-deletion",
    kind: FindingKind::Lockout,
    reason: "The namespace controller empties a namespace under its own name. Where it may not, the namespace stays in Terminating.",
    fix: "Let `system:serviceaccount:kube-system:namespace-controller` delete, and finalize namespaces.",
    example: Example {
        rule: ["", "secrets", "CREATE, UPDATE, DELETE"],
        spec: "
  validations:
  - expression: request.userInfo.username == 'agent'",
        binding: "{policyName: example, validationActions: [Deny], matchResources: {objectSelector: {matchLabels: {synced: 'yes'}}}}",
        mend: ["== 'agent'", "in ['agent', 'system:serviceaccount:kube-system:namespace-controller']"],
        ..Example::ON_PODS
    },
    looks: Looks::With(|review| Box::pin(find(review))),
};

const NAMESPACE: &str = "short-lived";
const SO: &str = "a deleted namespace stays in Terminating";

async fn find(review: &mut Review<'_, '_>) -> Result<Vec<Finding>> {
    let is_concerned =
        review.targets.iter().any(|(target, _)| target.kind.namespaced && target.operation == Operation::Delete)
            || ["namespaces/status", "namespaces/finalize"]
                .iter()
                .any(|resource| review.takes(resource, &[Operation::Update]));
    let deletes = review.allowed_deletes();
    let Some(case) = deletes.first().cloned().or_else(|| review.case_in_a_namespace()).filter(|_| is_concerned) else {
        return Ok(Vec::new());
    };
    if review.named_namespace(&case).is_some() {
        return in_its_name(review, &deletes).await;
    }
    let (mut around, kind) = (review.move_in(&case, NAMESPACE).await?, Resource::namespaces());
    around.given.extend(
        deletes
            .iter()
            .filter_map(|case| case.stored.as_ref())
            .map(|it| with(it, "/metadata/namespace", Some(NAMESPACE.into()))),
    );
    if !is_furnished(review, &around).await? {
        return Ok(Vec::new());
    }
    review.surveyor.store(&kind.delete("", NAMESPACE)).await?.into_body()?;
    let work = Work {
        words: "the delete of a namespace",
        namespace: NAMESPACE,
        names: &[""],
        controller: Some(controller(NAMESPACE_CONTROLLER)),
    };
    let stopped = review.watch(&work, async |admin| Ok(!exists(admin, &kind, "", NAMESPACE).await?)).await?;
    match stopped {
        Some(write) => Ok(vec![review.lockout(&write, &around, SO).await?]),
        None => Ok(Vec::new()),
    }
}

/// Stores the objects. A Pod needs the namespace's `default` account, which the policy may have kept out.
async fn is_furnished(review: &mut Review<'_, '_>, around: &Trial) -> Result<bool> {
    let account =
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": NAMESPACE}});
    review.surveyor.store(&Resource::service_accounts().create(account)).await?;
    let is_stored = review.stage(around).await?;
    if !is_stored {
        review.leave_unjudged("no namespace was deleted, since its objects could not be stored in a new one");
    }
    Ok(is_stored)
}

/// The one namespace that the policy is about holds the search's refused objects too, so it is not really deleted.
async fn in_its_name(review: &mut Review<'_, '_>, deletes: &[Found]) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for case in deletes.iter().filter(|case| !case.request.namespace.starts_with("kube-")) {
        let trial = Trial { user: Some(controller(NAMESPACE_CONTROLLER)), ..Trial::from(case) };
        let judgement = review.judge(&trial).await?;
        findings.extend(
            judgement.verdict.is_against().then(|| review.refusal_of_a_controller(trial, &judgement.first.message, SO)),
        );
    }
    Ok(findings)
}
