use anyhow::Result;
use fencecheck_api::{Object, Resource};
use fencecheck_events::FindingKind;
use fencecheck_explore::Judged;
use fencecheck_identity::ServiceAccount;
use fencecheck_manifest::nearest;
use fencecheck_policy::Input;
use itertools::Itertools;
use serde_json::Value;

use crate::check::{Check, Example, Looks};
use crate::finding::{Finding, Harm};
use crate::repair::Repair;
use crate::review::{Review, is_refused};
use crate::trial::{Trial, Wanted};

pub(super) const CHECK: Check = Check {
    name: "absent-account",
    kind: FindingKind::Dead,
    reason: "A policy that restricts a ServiceAccount by name restricts nobody once the account is called something else.",
    fix: "Name the ServiceAccount that is shipped.",
    example: Example {
        rule: ["", "configmaps", "CREATE"],
        spec: "
  matchConditions:
  - {name: the-agent, expression: \"request.userInfo.username == 'system:serviceaccount:default:agent'\"}
  validations:
  - expression: object.metadata.name.startsWith('record-')",
        beside: "{apiVersion: v1, kind: ServiceAccount, metadata: {name: agent-node, namespace: default}}",
        mend: ["default:agent'", "default:agent-node'"],
        ..Example::ON_PODS
    },
    looks: Looks::With(|review| Box::pin(find(review))),
};

async fn find(review: &mut Review<'_, '_>) -> Result<Vec<Finding>> {
    let accounts =
        review.unit.beside.iter().map(|it| &it.object).filter(|it| Resource::service_accounts().is_kind_of(it));
    let home =
        |object: &Value| Some(object.namespace()).filter(|name| !name.is_empty()).unwrap_or("default").to_owned();
    let shipped = accounts.filter_map(|object| ServiceAccount::new(&home(object), object.name())).collect_vec();
    let usernames = review.reads.compared_with(Input::Request, &["userInfo", "username"]);
    let all_named = usernames.into_iter().filter_map(ServiceAccount::from_username).collect_vec();
    let is_named = |account: &ServiceAccount| all_named.contains(account);
    let mut findings = Vec::new();
    for judged in review
        .judged
        .clone()
        .iter()
        .filter(|judged| is_refused(judged))
        .unique_by(|it| it.case.user.as_ref().map(|user| &user.username))
    {
        let account = judged.case.user.as_ref().and_then(|user| ServiceAccount::from_username(&user.username));
        let Some(named) = account.filter(|account| is_named(account) && !shipped.contains(account)) else { continue };
        let others =
            shipped.iter().filter(|it| !is_named(it) && (it.namespace == named.namespace || it.name == named.name));
        let like = nearest(&named.name, others.clone().map(|it| it.name.as_str()));
        if let Some(other) = others.clone().find(|it| Some(it.name.as_str()) == like).or(others.clone().next()) {
            findings.extend(as_the_other(review, judged, &named, other).await?);
        }
    }
    Ok(findings)
}

async fn as_the_other(
    review: &mut Review<'_, '_>,
    judged: &Judged,
    named: &ServiceAccount,
    other: &ServiceAccount,
) -> Result<Option<Finding>> {
    let trial =
        review.as_a_writer(Trial { user: Some(other.user().authenticated()), ..Trial::from(&judged.case) }).await?;
    let (policy, [old, new]) = (&review.unit.policy, [named, other].map(ServiceAccount::username));
    let naming = policy.node.scalars().find(|node| node.text().is_some_and(|text| text.contains(&old)));
    let message =
        format!("It restricts {old}, which is not shipped with it. {new} is, and may send {}.", judged.case.words());
    let finding = Finding {
        repair: naming.and_then(|node| Repair::replacing(node, &old, &new)),
        harm: Harm::EnforcesNothing,
        ..Finding::at(naming.map_or_else(|| policy.at_its_name(), |node| node.at.clone()), message).about(&old)
    };
    let goes_through = review.judge(&trial).await?.verdict.goes_through();
    Ok(goes_through.then(|| finding.shown_by(trial.should_be(Wanted::Refused))))
}
