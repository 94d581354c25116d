//! The fast way: one run of a scenario with every mutant in force at once.
//!
//! Each mutant is in a copy of the policy that judges only the requests which ask for it. Just before each write, the same
//! request goes to every copy as a dry run. Until a mutant changes a verdict, a run with it would have reached the same
//! state, so the first change is a true catch. What cannot be asked in this way is left to the plain way.

use std::collections::BTreeMap;

use anyhow::Result;
use fencecheck_api::{Request, Resource};
use fencecheck_case::{ActionKind, Answer, BindingAction, Enforcer, Installed, Topic, names_resource};
use fencecheck_policy::{Heard, Reads};
use fencecheck_runner::{Gate, Hook, Session, Write, may_drop_warnings, perform, set_up, spare_the_type_checker};
use fencecheck_scenario::{Action, Operation};
use itertools::Itertools;
use serde_json::Value;

use crate::answers::{Asker, ask_copies, ask_policy, is_unclear};
use crate::bundle::{Bundle, bundles, mark};
use crate::mutant::Mutant;
use crate::operators::policy_name;
use crate::plain::{Trial, caught_at, changes_state, rejection};
use crate::unchanged::{Traced, spares};

/// No mutant has this gate, and nor has the runner.
const TRACING_GATE: usize = usize::MAX - 1;
/// The server tests each request against every copy, so the work grows with the square of their number.
pub(crate) const MOST_AT_ONCE: usize = 120;

/// Whether no enforcer could tell a marked dry run from the write that it stands for.
pub(crate) fn goes_unnoticed(installed: &Installed) -> bool {
    let could_notice = |reads: Reads| reads.extra() || reads.dry_run();
    installed.holders().count() == installed.policies().len()
        && !installed.policies().iter().map(Reads::of).any(could_notice)
}

/// Whether the copies see all that an action's verdict depends on.
pub(crate) fn can_see(action: &Action) -> bool {
    let expectation = action.expectation();
    match &action.operation {
        _ if action.patience.is_some()
            || expectation
                .about(Topic::AuditLog)
                .any(|claim| !matches!(claim.enforcer(), Some(Enforcer::Policy(_))))
            || expectation.reads(Topic::Reach)
            || expectation.reads(Topic::SecondPass)
            || expectation.file().is_some() =>
        {
            false
        }
        Operation::Call(call) if call.action.is_read() => !call.is_about_validating_policies(),
        operation => !matches!(operation.kind(), ActionKind::Program | ActionKind::TypeCheck),
    }
}

/// One mutant's progress through the scenario.
struct Copy<'a> {
    id: usize,
    mutant: &'a Mutant,
    trial: Trial,
    /// The start of the names of its copy, once that is installed.
    prefix: Option<String>,
    /// Nothing that follows can change its trial.
    is_done: bool,
    /// Something happened that its copy did not see.
    is_unsure: bool,
}

/// One mutated policy.
struct Subject {
    gate: Gate,
    /// The policy and its bindings as the scenario wrote them, before any `set`.
    written: Vec<Value>,
    /// Their uids and specs when the copies were made.
    copied_at: Option<Vec<(Value, Value)>>,
    /// The scenario has changed the policy in a way that the copies do not follow.
    is_lost: bool,
    traced: Traced,
}

impl Subject {
    /// No mutant adds a resource, so a request for one that the policy never names need not go to its copies.
    fn may_judge(&self, request: &Request) -> bool {
        !self.is_lost && self.written.iter().any(|part| names_resource(part, &request.resource))
    }
}

struct Copies<'a> {
    subjects: BTreeMap<&'a str, Subject>,
    copies: Vec<Copy<'a>>,
    /// Keeps the tracing copies out of the requests to the mutants.
    tracing: Gate,
    /// Whether the copies see all that the scenario does. Then it reads no type check.
    sees_all: bool,
}

/// Each mutant's trial, or `None` where only the plain way can tell.
pub(crate) async fn trials(session: &mut Session<'_>, mutants: Vec<(usize, &Mutant)>) -> Vec<(usize, Option<Trial>)> {
    let subject = |number: usize| Subject {
        gate: Gate::new(number + 1),
        written: Vec::new(),
        copied_at: None,
        is_lost: false,
        traced: Traced::default(),
    };
    let copy =
        |(id, mutant)| Copy { id, mutant, trial: Trial::Unnoticed, prefix: None, is_done: false, is_unsure: false };
    let mut hook: Copies = Copies {
        subjects: mutants.iter().map(|(id, mutant)| (mutant.policy.as_str(), subject(*id))).collect(),
        copies: mutants.into_iter().map(copy).collect(),
        tracing: Gate::new(TRACING_GATE),
        sees_all: session.scenario.main_actions().all(can_see),
    };
    let saw_all = hook.follow(session).await.unwrap_or(false) && hook.sees_all;
    let conclude = |copy: Copy<'_>| {
        let is_sure = matches!(copy.trial, Trial::Caught(_) | Trial::Rejected(_))
            || saw_all && !copy.is_unsure && !hook.subjects[copy.mutant.policy.as_str()].is_lost;
        (copy.id, is_sure.then_some(copy.trial))
    };
    std::mem::take(&mut hook.copies).into_iter().map(conclude).collect()
}

impl Copies<'_> {
    /// True when the scenario held, as far as any mutant needed it.
    async fn follow(&mut self, session: &mut Session<'_>) -> Result<bool> {
        set_up(session, self).await?;
        // The copies then take force with the same reload as their policy.
        session.list_installed().await?;
        self.keep_up(session).await?;
        for action in session.scenario.steps.iter().flat_map(|step| &step.actions) {
            if self.copies.iter().all(|copy| copy.is_done) {
                break;
            }
            if perform(session, action, self).await?.iter().any(|it| !it.held) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Makes the copies when a policy is first in force, and notices when it changes afterwards.
    async fn keep_up(&mut self, session: &mut Session<'_>) -> Result<()> {
        for (name, subject) in self.subjects.iter_mut().filter(|(_, it)| !it.is_lost) {
            let live: Vec<_> = session.installed().parts_of(name).collect();
            let stamps: Vec<(Value, Value)> =
                live.iter().map(|it| (it["metadata"]["uid"].clone(), it["spec"].clone())).collect();
            if let Some(copied_at) = &subject.copied_at {
                subject.is_lost = *copied_at != stamps;
            } else if live.len() > 1 {
                subject.is_lost =
                    live.len() != subject.written.len() || live.iter().any(|part| part["metadata"]["generation"] != 1);
                subject.copied_at = Some(stamps);
                let mut own: Vec<_> = self.copies.iter_mut().filter(|copy| copy.mutant.policy == *name).collect();
                if !subject.is_lost {
                    install(session, subject, &mut own).await?;
                }
                let installed = own.iter().filter(|copy| copy.prefix.is_some());
                subject.traced = Traced::new(&subject.written, installed.map(|copy| (copy.id, copy.mutant)));
                session.trace(&subject.traced.policies().collect::<Vec<_>>(), &self.tracing).await?;
            }
        }
        session.settle().await
    }

    /// Who asks for each copy that a write must go to, with its place. `control` is the policy's own answer.
    fn askers(&mut self, session: &Session<'_>, write: &Write<'_>, control: &Answer) -> Vec<(usize, Asker)> {
        let (case, expectation) = (write.case, &write.case.expectation);
        let may_be_hidden = expectation.reads(Topic::AuditLog) && session.installed().may_overlap(BindingAction::Audit);
        let is_comparable = !session.has_real_credential(case) && !may_be_hidden && expectation.judge(control).held;
        let (foregone, mut askers) = (self.foregone(write, control.heard.first()), Vec::new());
        for (at, copy) in self.copies.iter_mut().enumerate().filter(|(_, copy)| !copy.is_done) {
            let subject = &self.subjects[copy.mutant.policy.as_str()];
            let Some(prefix) = copy.prefix.clone().filter(|_| subject.may_judge(&case.request)) else { continue };
            // Only the plain way has a witness for the mutant's own warnings.
            if !is_comparable || expectation.reads(Topic::Warnings) && subject.written.iter().any(may_drop_warnings) {
                copy.is_unsure = true;
            } else if !foregone.contains(&copy.id) {
                askers.push((at, Asker { user: subject.gate.ask(&case.user, &mark(copy.id)), prefix }));
            }
        }
        askers
    }

    /// The mutants whose answer to a write would tell nothing new.
    fn foregone(&self, write: &Write<'_>, heard: Option<&Heard>) -> Vec<usize> {
        let request = &write.case.request;
        let open = || self.copies.iter().filter(|copy| !copy.is_done);
        let mut foregone = open().filter(|copy| spares(copy.mutant, request)).map(|copy| copy.id).collect_vec();
        // The trace of a collection is that of its first object.
        let Some(heard) = heard.filter(|_| !request.deletes_a_collection()) else { return foregone };
        // An error at a write that must be stored ends a trial, and that takes the mutant's own answer.
        let has_erred = |copy: &&Copy<'_>| copy.trial == Trial::OnlyErrors && !changes_state(write.action);
        for Subject { traced, .. } in self.subjects.values().filter(|subject| subject.may_judge(request)) {
            foregone.extend(traced.unchanged(open().map(|copy| copy.id), heard));
            foregone.extend(open().filter(has_erred).map(|copy| copy.id).filter(|id| traced.only_errs(*id, heard)));
        }
        foregone
    }
}

async fn install(session: &mut Session<'_>, subject: &Subject, copies: &mut [&mut Copy<'_>]) -> Result<()> {
    let as_written = copies.iter().filter(|copy| subject.written.contains(&copy.mutant.original));
    let mut waiting = bundles(as_written.map(|copy| (copy.id, copy.mutant)), session.scenario, &subject.written);
    while let Some(bundle) = waiting.pop() {
        let members = copies.iter_mut().filter(|copy| bundle.0.iter().any(|(id, _)| *id == copy.id));
        if bundle.install(session, &subject.written, &subject.gate).await? {
            members.for_each(|copy| copy.prefix = Some(bundle.prefix()));
        } else if bundle.0.len() > 1 {
            waiting.extend(bundle.0.chunks(bundle.0.len().div_ceil(2)).map(|half| Bundle(half.to_vec())));
        } else if let Some(rejected) = rejection(session, bundle.0[0].1).await? {
            members.for_each(|copy| (copy.trial, copy.is_done) = (rejected.clone(), true));
        }
    }
    copies.iter_mut().for_each(|copy| copy.is_unsure = copy.prefix.is_none());
    Ok(())
}

impl Hook for Copies<'_> {
    fn rewrite(&mut self, object: &mut Value, action: &Action) {
        let Some(subject) = policy_name(object).and_then(|name| self.subjects.get_mut(name)) else { return };
        subject.is_lost |=
            action.dry_run || action.operation.manifests().is_none_or(|it| !it.overrides.is_empty() || !it.installs());
        subject.written.push(object.clone());
        if Resource::policies().is_kind_of(object) {
            subject.gate.fit(&mut object["spec"], None);
            if self.sees_all {
                spare_the_type_checker(&mut object["spec"]);
            }
        }
    }

    async fn before(&mut self, session: &mut Session<'_>, write: &Write<'_>) -> Result<()> {
        let (case, expectation) = (write.case, &write.case.expectation);
        if case.request.resource.is_policy_part() {
            return Ok(());
        }
        self.keep_up(session).await?;
        if !self.subjects.values().any(|subject| subject.may_judge(&case.request)) {
            return Ok(());
        }
        let control = ask_policy(session, case, &self.tracing).await?;
        let (asked, askers): (Vec<usize>, Vec<Asker>) = self.askers(session, write, &control).into_iter().unzip();
        let answers = ask_copies(session, case, &askers).await?;
        for (at, answer) in asked.into_iter().zip(answers).filter(|(_, answer)| !expectation.judge(answer).held) {
            let copy = &mut self.copies[at];
            let written = &self.subjects[copy.mutant.policy.as_str()].written;
            if is_unclear(&answer, case, copy.mutant, written, session.installed()) {
                copy.is_unsure = true;
            } else if answer.has_enforcer_fault() {
                (copy.trial, copy.is_done) = (Trial::OnlyErrors, changes_state(write.action));
            } else {
                (copy.trial, copy.is_done) = (caught_at(session, write.action), true);
            }
        }
        Ok(())
    }
}
