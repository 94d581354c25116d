use anyhow::Result;
use fencecheck_events::FindingKind;
use fencecheck_explore::Judged;
use fencecheck_kinds::Operation;

use crate::check::{Check, Example, Looks};
use crate::errors::{Cause, words_of};
use crate::finding::Finding;
use crate::repair::Repair;
use crate::review::Review;
use crate::trial::{Trial, Wanted};

pub(super) const CHECK: Check = Check {
    name: "frozen-object",
    kind: FindingKind::Lockout,
    reason: "A mutation also runs on updates. Where it sets a field that cannot change, an object from before the policy takes no update at all.",
    fix: "Match only CREATE for such a field.",
    example: Example {
        rule: ["", "pods", "CREATE, UPDATE"],
        spec: "
  reinvocationPolicy: Never
  mutations:
  - patchType: ApplyConfiguration
    applyConfiguration:
      expression: \"Object{spec: Object.spec{enableServiceLinks: false}}\"",
        mend: ["[CREATE, UPDATE]", "[CREATE]"],
        ..Example::MUTATING
    },
    looks: Looks::With(|review| Box::pin(find(review))),
};

async fn find(review: &mut Review<'_, '_>) -> Result<Vec<Finding>> {
    let updates =
        review.errors(Cause::InvalidResult).into_iter().filter(|it| it.case.target.operation == Operation::Update);
    let finding = |Judged { case, judgement, .. }: Judged| {
        let said = words_of(&judgement);
        let message = format!(
            "The mutation makes {} from before the policy invalid, so it cannot lose a finalizer: {said}",
            case.words()
        );
        let repair = review.list_for(&case.target, "operations").and_then(|list| Repair::removing(list, "UPDATE"));
        let finding = Finding::at(review.rule_for(&case.target, "operations"), message);
        Finding { repair, ..finding.shown_by(Trial::from(&case).should_be(Wanted::Allowed)) }
    };
    Ok(updates.map(finding).collect())
}
