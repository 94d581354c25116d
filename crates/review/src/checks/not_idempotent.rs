use anyhow::Result;
use fencecheck_case::{Ruling, as_new, comparable, differences};
use fencecheck_events::FindingKind;
use fencecheck_explore::Judged;
use fencecheck_kinds::Operation;
use serde_json::Value;

use crate::check::{Check, Example, Looks};
use crate::errors::words_of;
use crate::finding::Finding;
use crate::review::{Review, is_a};
use crate::trial::{Trial, Wanted};

pub(super) const CHECK: Check = Check {
    name: "not-idempotent",
    kind: FindingKind::Lockout,
    reason: "A mutation meets its own result when an object is restored, copied or reinvoked. One that acts again grows the object, or makes it invalid.",
    fix: "Skip the patch where the object has its result already.",
    example: Example {
        spec: "
  reinvocationPolicy: Never
  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: >-
        [JSONPatch{op: 'replace', path: '/spec/containers/0/image', value: 'mirror.example/' + object.spec.containers[0].image}]",
        mend: ["  mutations:", "  matchConditions:
  - {name: not-yet, expression: \"!object.spec.containers[0].image.startsWith('mirror.example/')\"}
  mutations:"],
        ..Example::MUTATING
    },
    looks: Looks::With(|review| Box::pin(find(review))),
};

async fn find(review: &mut Review<'_, '_>) -> Result<Vec<Finding>> {
    let judged = review.judged.clone();
    for Judged { case, .. } in
        judged.iter().filter(|it| is_a(Operation::Create, it) && it.judgement.verdict == Ruling::Mutated)
    {
        let (trial, sent) = (Trial::from(case), case.request.body.as_ref().unwrap_or(&Value::Null));
        let first = review.ask(&trial).await?.body;
        let second = review.ask(&trial.sending(case.request.clone().with_body(as_new(&first, sent)))).await?;
        let changed = differences(&comparable(&first, sent), &comparable(&second.body, sent));
        let fate = match second.judgement.verdict {
            Ruling::Errored => format!("is stopped: {}", words_of(&second.judgement)),
            Ruling::Mutated if !changed.is_empty() => format!("changes again, at {}.", changed[0].path),
            _ => continue,
        };
        let message = format!("What the mutation makes of {} is sent again, and {fate}", case.words());
        return Ok(vec![Finding::at(review.speaker_of(""), message).shown_by(trial.should_be(Wanted::Idempotent))]);
    }
    Ok(Vec::new())
}
