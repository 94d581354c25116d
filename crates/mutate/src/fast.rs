//! The fast way: one run of a scenario with every mutant in force at once.
//!
//! Each mutant is a copy of the policy that judges only the requests which ask for it. Just before each write, the same
//! request goes to every copy as a dry run. Until a mutant changes a verdict, a run with it would have reached the same
//! state, so the first change is a true catch. What cannot be asked in this way is left to the plain way.

use std::collections::BTreeMap;

use anyhow::Result;
use fencecheck_api::{Api, Object, Request, Resource, Response};
use fencecheck_runner::{Answer, Gate, Hook, Session, Write, copy_of, holds};
use fencecheck_scenario::{Action, ActionSpec, Verb};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use crate::mutant::Mutant;
use crate::operators::policy_name;
use crate::plain::{Trial, caught_at, changes_state};

const IN_FLIGHT: usize = 6;

/// Whether the copies see all that an action's verdict depends on.
pub(crate) fn can_see(action: &Action) -> bool {
    let spec: &ActionSpec = &action.spec;
    let reads_a_policy = |kind: &str| kind.to_lowercase().starts_with("validatingadmissionpolic");
    match spec.verb() {
        _ if spec.patience().is_some() || spec.expect.audited.is_some() => false,
        Verb::Run(_) | Verb::TypeCheck(_) => false,
        Verb::Get(target) => !reads_a_policy(&target.object),
        Verb::List(collection) => !reads_a_policy(&collection.kind),
        _ => true,
    }
}

/// One mutant's progress through the scenario.
struct Copy<'a> {
    id: usize,
    mutant: &'a Mutant,
    trial: Trial,
    is_installed: bool,
    /// Nothing that follows can change its trial.
    is_done: bool,
    /// Something happened that its copy did not see.
    is_unsure: bool,
}

impl Copy<'_> {
    fn name(&self) -> String {
        format!("fencecheck-mutant-{}-of-", self.id)
    }
}

/// One mutated policy.
struct Subject {
    gate: Gate,
    /// The policy and its bindings as the scenario wrote them, before any `set`.
    written: Vec<Value>,
    /// Their uids and generations when the copies were made.
    copied_at: Option<Vec<(Value, Value)>>,
    /// The scenario has changed the policy in a way that the copies do not follow.
    is_lost: bool,
}

struct Copies<'a> {
    subjects: BTreeMap<&'a str, Subject>,
    copies: Vec<Copy<'a>>,
}

/// Each mutant's trial, or `None` where only the plain way can tell.
pub(crate) async fn trials(session: &mut Session<'_>, mutants: Vec<(usize, &Mutant)>) -> Vec<(usize, Option<Trial>)> {
    let subject =
        |number: usize| Subject { gate: Gate::new(number + 1), written: Vec::new(), copied_at: None, is_lost: false };
    let copy = |(id, mutant)| Copy {
        id,
        mutant,
        trial: Trial::Unnoticed,
        is_installed: false,
        is_done: false,
        is_unsure: false,
    };
    let mut hook: Copies = Copies {
        subjects: mutants.iter().map(|(id, mutant)| (mutant.policy.as_str(), subject(*id))).collect(),
        copies: mutants.into_iter().map(copy).collect(),
    };
    let saw_all: bool = hook.follow(session).await.unwrap_or(false) && session.scenario.main_actions().all(can_see);
    let conclude = |copy: Copy<'_>| {
        let is_sure: bool = matches!(copy.trial, Trial::Caught(_))
            || saw_all && !copy.is_unsure && !hook.subjects[copy.mutant.policy.as_str()].is_lost;
        (copy.id, is_sure.then_some(copy.trial))
    };
    std::mem::take(&mut hook.copies).into_iter().map(conclude).collect()
}

impl Copies<'_> {
    /// True when the scenario held, as far as any mutant needed it.
    async fn follow(&mut self, session: &mut Session<'_>) -> Result<bool> {
        session.setup(self).await?;
        for action in session.scenario.steps.iter().flat_map(|step| &step.actions) {
            if self.copies.iter().all(|copy| copy.is_done) {
                break;
            }
            if session.perform(action, self).await?.iter().any(|it| !it.held) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Makes the copies when a policy is first in force, and notices when it changes afterwards.
    async fn keep_up(&mut self, session: &mut Session<'_>) -> Result<()> {
        for (name, subject) in self.subjects.iter_mut().filter(|(_, it)| !it.is_lost) {
            let live: Vec<(Resource, Value)> = session.policy_parts(name);
            let stamps: Vec<(Value, Value)> = live
                .iter()
                .map(|(_, it)| (it["metadata"]["uid"].clone(), it["metadata"]["generation"].clone()))
                .collect();
            if let Some(copied_at) = &subject.copied_at {
                subject.is_lost = *copied_at != stamps;
            } else if live.len() > 1 {
                subject.is_lost =
                    live.len() != subject.written.len() || stamps.iter().any(|(_, generation)| *generation != 1);
                subject.copied_at = Some(stamps);
                for copy in self.copies.iter_mut().filter(|copy| copy.mutant.policy == *name && !subject.is_lost) {
                    copy.is_installed =
                        subject.written.contains(&copy.mutant.original) && install(session, subject, copy).await?;
                    copy.is_unsure = !copy.is_installed;
                }
            }
        }
        session.settle().await
    }
}

async fn install(session: &mut Session<'_>, subject: &Subject, copy: &Copy<'_>) -> Result<bool> {
    let (prefix, mutant) = (copy.name(), copy.mutant);
    for written in &subject.written {
        let part: &Value = if *written == *mutant.original { &mutant.mutated } else { written };
        let kind: Resource =
            if Resource::policies().is_kind_of(part) { Resource::policies() } else { Resource::policy_bindings() };
        let mut object: Value = copy_of(&kind, part, &format!("{prefix}{}", part.name()));
        if kind.is(&Resource::policies()) {
            subject.gate.fit(&mut object, Some(&prefix));
        } else {
            object["spec"]["policyName"] = json!(format!("{prefix}{}", mutant.policy));
        }
        if !session.write_as_admin(&kind.create(object)).await?.is_success() {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The answer as it would read if the copy had the policy's own name.
fn renamed(mut response: Response, prefix: &str) -> Response {
    response.warnings.iter_mut().for_each(|warning| *warning = warning.replace(prefix, ""));
    if !response.is_success() {
        response.body = response.message().replace(prefix, "").into();
    }
    response
}

impl Hook for Copies<'_> {
    fn rewrite(&mut self, object: &mut Value, spec: &ActionSpec) {
        let Some(subject) = policy_name(object).and_then(|name| self.subjects.get_mut(name)) else { return };
        subject.is_lost |=
            !spec.set.is_empty() || !spec.unset.is_empty() || spec.dry_run || matches!(spec.verb(), Verb::Delete(_));
        subject.written.push(object.clone());
        if Resource::policies().is_kind_of(object) {
            subject.gate.fit(object, None);
        }
    }

    async fn before(&mut self, session: &mut Session<'_>, write: &Write<'_>) -> Result<()> {
        if write.request.resource.is_policy_part() {
            return Ok(());
        }
        self.keep_up(session).await?;
        let request: Request =
            if write.request.is_connect() { write.request.clone() } else { write.request.clone().dry() };
        let admin: &Api = session.admin();
        let control: Answer = Answer::of(&request, admin.impersonating(write.user.clone()).send(&request).await?);
        let is_comparable: bool = !session.has_real_credential(write.action) && holds(&write.spec.expect, &control);
        let asked = self
            .copies
            .iter_mut()
            .filter(|it| it.is_installed && !it.is_done && !self.subjects[it.mutant.policy.as_str()].is_lost);
        let ask = async |copy: &mut Copy<'_>| {
            copy.is_unsure |= !is_comparable;
            if !is_comparable {
                return anyhow::Ok(());
            }
            let caller = self.subjects[copy.mutant.policy.as_str()].gate.ask(write.user, &copy.name());
            let answer: Answer =
                Answer::of(&request, renamed(admin.impersonating(caller).send(&request).await?, &copy.name()));
            if holds(&write.spec.expect, &answer) {
                return Ok(());
            }
            // With several bindings the server names one at random, and only the plain way asks the others.
            let may_overlap: bool =
                write.spec.expect.refusal().zip(answer.outcome.policy()).is_some_and(|(expected, named)| {
                    named != copy.mutant.policy
                        || expected.layer.policy().is_some_and(|expected| expected != named)
                        || session.policy_parts(named).len() > 2
                });
            if may_overlap || matches!(answer.outcome, fencecheck_runner::Outcome::Failed(_)) {
                copy.is_unsure = true;
            } else if answer.is_policy_fault() {
                (copy.trial, copy.is_done) = (Trial::OnlyErrors, changes_state(write.spec));
            } else {
                (copy.trial, copy.is_done) = (caught_at(session, write.action), true);
            }
            Ok(())
        };
        stream::iter(asked).map(ask).buffer_unordered(IN_FLIGHT).try_collect().await
    }
}
