use anyhow::Result;
use fencecheck_api::{Object, PatchType, Resource};
use fencecheck_case::Ruling;
use fencecheck_events::FindingKind;
use fencecheck_kinds::{GARBAGE_COLLECTOR, Operation, Target, controller, is_safe_to_store};
use fencecheck_probe::{Contrast, patch_between, with};
use serde_json::{Value, json};

use crate::check::{Check, Example, Looks};
use crate::finding::{Finding, capitalized};
use crate::probes::Refusal;
use crate::review::{Review, is_a};
use crate::trial::{Proof, Wanted};

pub(super) const CHECK: Check = Check {
    name: "stuck-finalizer",
    kind: FindingKind::Lockout,
    reason: "Removing a finalizer is an UPDATE. An object from before the policy that cannot be mended then stays in Terminating for ever, as a Job's Pods do.",
    fix: "Allow an update that leaves the offending fields as they were, or match only CREATE where they cannot change.",
    example: Example {
        rule: ["", "pods", "CREATE, UPDATE"],
        spec: "
  validations:
  - expression: \"!object.spec.?hostNetwork.orValue(false)\"",
        mend: ["[CREATE, UPDATE]", "[CREATE]"],
        ..Example::ON_PODS
    },
    looks: Looks::With(|review| Box::pin(find(review))),
};

const FINALIZER: &str = "example.com/cleanup";

async fn find(review: &mut Review<'_, '_>) -> Result<Vec<Finding>> {
    for refusal in review.probes().await?.iter() {
        let kind = &refusal.judged.case.target.kind;
        // Where a policy guards who may write, the one who may can remove the finalizer.
        let is_for_everyone = refusal.is_about_content() || !review.reads.caller();
        let can_be_stored = is_safe_to_store(kind) && !kind.is(&Resource::namespaces()) && !kind.is(&Resource::crds());
        if let Some(contrast) = &refusal.probed.contrast
            && is_a(Operation::Create, &refusal.judged)
            && is_for_everyone
            && can_be_stored
            && review.takes(&kind.full_name(), &[Operation::Update])
            && let Some(finding) = stuck(review, refusal, contrast).await?
        {
            return Ok(vec![finding]);
        }
    }
    Ok(Vec::new())
}

async fn stuck(review: &mut Review<'_, '_>, refusal: &Refusal, contrast: &Contrast) -> Result<Option<Finding>> {
    let (kind, Contrast { bad, mended, .. }) = (&refusal.judged.case.target.kind, contrast);
    let patch = |of: PatchType, body: Value| kind.patch(bad.namespace(), bad.name(), of, body);
    let mut release = refusal.trial.sending(patch(PatchType::Merge, json!({"metadata": {"finalizers": null}})));
    release.given.push(with(bad, "/metadata/finalizers", Some(json!([FINALIZER]))));
    if !review.stage(&release).await? {
        review.leave_unjudged(format!("{} could not be stored, to try it with a finalizer", refusal.words()));
        return Ok(None);
    }
    let live = review.surveyor.session.admin().fetch(&kind.get(bad.namespace(), bad.name())).await?;
    let mends = mended
        .iter()
        .filter(|good| good.name() == bad.name())
        .map(|good| patch(PatchType::Json, patch_between(&live, bad, good)));
    let replies = review.ask_each(&release, mends.collect()).await?;
    let delete = kind.delete(bad.namespace(), bad.name());
    let mut is_stuck = !replies.iter().any(|reply| reply.judgement.goes_through());
    if is_stuck {
        // A controller may have a way out that the caller lacks.
        release.user = release.user.map(|_| controller(GARBAGE_COLLECTOR));
        review.surveyor.store(&delete).await?;
        is_stuck =
            review.ask_each(&release, vec![release.request.clone()]).await?[0].judgement.verdict == Ruling::Refused;
    }
    review.surveyor.take_away(kind, bad.namespace(), bad.name()).await?;
    if is_stuck && review.reads.names("status") {
        review.leave_unjudged(format!("whether {} can be mended may depend on its status", refusal.words()));
        return Ok(None);
    }
    let message = format!(
        "{}, stored before the policy, cannot be mended. Once it is deleted, the policy refuses the removal of its finalizer.",
        capitalized(&refusal.words())
    );
    let update = Target { operation: Operation::Update, ..refusal.judged.case.target.clone() };
    Ok(is_stuck.then(|| {
        Finding::at(review.rule_for(&update, "operations"), message)
            .shown_by(Proof { first: Some(delete), ..release.should_be(Wanted::Allowed) })
    }))
}
