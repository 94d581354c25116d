use anyhow::Result;
use fencecheck_api::{Api, Resource};
use fencecheck_events::FindingKind;
use fencecheck_kinds::Operation;

use crate::check::{Check, Example, Looks};
use crate::controllers::{Work, exists};
use crate::finding::Finding;
use crate::review::Review;
use crate::trial::{Trial, Wanted};

pub(super) const CHECK: Check = Check {
    name: "new-namespace",
    kind: FindingKind::Lockout,
    reason: "Controllers give each new namespace a `default` ServiceAccount and a `kube-root-ca.crt` ConfigMap. Without them no Pod starts there.",
    fix: "Exempt the ServiceAccount `default` and the ConfigMap `kube-root-ca.crt`, or the controllers that make them.",
    example: Example {
        rule: ["", "configmaps", "CREATE, UPDATE"],
        spec: "
  validations:
  - expression: object.metadata.?labels.?team.hasValue()",
        mend: ["expression: ", "expression: object.metadata.name == 'kube-root-ca.crt' || "],
        ..Example::ON_PODS
    },
    looks: Looks::With(|review| Box::pin(find(review))),
};

const NAMESPACE: &str = "brand-new";
const MADE: [(&str, &str); 2] = [("serviceaccounts", "default"), ("configmaps", "kube-root-ca.crt")];

async fn find(review: &mut Review<'_, '_>) -> Result<Vec<Finding>> {
    let is_concerned = MADE.iter().any(|(resource, _)| review.takes(resource, &[Operation::Create]));
    let Some(case) = review.case_in_a_namespace().filter(|_| is_concerned) else { return Ok(Vec::new()) };
    // The search has made a namespace that the policy names, and that was under the policy too.
    let (around, namespace) = match review.named_namespace(&case).filter(|name| !name.starts_with("kube-")) {
        Some(named) => (Trial::from(&case), named),
        None => (review.move_in(&case, NAMESPACE).await?, NAMESPACE),
    };
    let work = Work { words: "a new namespace", namespace, names: &MADE.map(|(_, name)| name), controller: None };
    let is_furnished = async |admin: &Api| {
        let [(_, account), (_, bundle)] = MADE;
        Ok(exists(admin, &Resource::service_accounts(), namespace, account).await?
            && exists(admin, &Resource::config_maps(), namespace, bundle).await?)
    };
    let Some(write) = review.watch(&work, is_furnished).await? else { return Ok(Vec::new()) };
    let mut finding = review.lockout(&write, &around, "no Pod can start in a new namespace").await?;
    finding.proof.iter_mut().for_each(|proof| proof.wanted = Wanted::MadeByItsController);
    Ok(vec![finding])
}
