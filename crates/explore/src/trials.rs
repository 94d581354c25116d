//! Puts candidates to the server, and keeps each that shows something new.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;
use fencecheck_api::{Object, Request};
use fencecheck_case::{Answer, BindingAction, Layer, Outcome};
use fencecheck_runner::Session;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::candidate::{Candidate, Operation};
use crate::found::Found;
use crate::guides::{Guide, Mark, Marks, Variant, annotations};
use crate::tries::Try;

const AT_ONCE: usize = 48;
const MOST_STORED: usize = 80;
/// A request costs the server about as much as this many copies do.
const REQUEST_COST: usize = 12;
/// Storing one of these would change how the server treats the next request.
const NEVER_STORED: [&str; 5] = [
    "resourcequotas",
    "limitranges",
    "customresourcedefinitions",
    "validatingwebhookconfigurations",
    "mutatingwebhookconfigurations",
];

/// What a good test of a policy has a case for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Goal {
    Allowed { kind: String, operation: Operation, is_matched: bool },
    Stopped { policy: String, kind: String, operation: Operation },
    Validation { policy: String, index: usize, is_alone: bool },
    Errs { policy: String },
}

/// What the server made of one candidate.
#[derive(Clone)]
pub(crate) struct Reading {
    pub candidate: Candidate,
    /// How many of the policies and their easier forms ran, and how many of their validations passed.
    pub progress: usize,
    /// Every validation that ran has passed, and some have run.
    pub is_sound: bool,
    /// A policy said no.
    pub is_stopped: bool,
    /// No earlier candidate of its kind had these marks.
    pub is_novel: bool,
}

pub(crate) struct Trials<'s, 'a> {
    pub session: &'s mut Session<'a>,
    pub originals: Vec<Guide>,
    pub rungs: Vec<Guide>,
    /// The variants that nothing has caught, by their places.
    pub variants: BTreeMap<usize, Guide>,
    /// Whether cases are kept, and whether those that only meet a goal are.
    pub keeps: (bool, bool),
    pub found: Vec<Found>,
    pub tries: Option<Vec<Try>>,
    pub goals: HashSet<Goal>,
    /// In requests, each weighed by the copies that it meets.
    pub spent: usize,
    pub asked: HashSet<String>,
    signatures: HashSet<(String, Operation, Vec<Marks>)>,
    /// The variants that some case makes err.
    erring: HashSet<usize>,
    stored: HashMap<String, bool>,
    installed: usize,
}

impl<'s, 'a> Trials<'s, 'a> {
    pub(crate) fn new(session: &'s mut Session<'a>) -> Self {
        let (originals, rungs, variants, found, goals, asked, signatures, erring, stored) = Default::default();
        Self {
            session,
            originals,
            rungs,
            variants,
            keeps: (false, false),
            found,
            tries: None,
            goals,
            spent: 0,
            asked,
            signatures,
            erring,
            stored,
            installed: 0,
        }
    }

    pub(crate) async fn install(&mut self, variant: &Variant) -> Result<Option<Guide>> {
        self.installed += 1;
        Guide::install(self.session, format!("fencecheck-guide-{}", self.installed), variant).await
    }

    /// From now on cases are kept, and everything is new again.
    pub(crate) fn begin_keeping(&mut self, for_goals: bool) {
        self.keeps = (true, for_goals);
        self.asked.clear();
        self.signatures.clear();
    }

    /// The readings of the valid candidates that have not been asked before, until `limit` is spent.
    pub(crate) async fn ask(
        &mut self,
        candidates: impl IntoIterator<Item = Candidate>,
        limit: usize,
    ) -> Result<Vec<Reading>> {
        let (mut candidates, mut readings) = (candidates.into_iter(), Vec::new());
        while self.spent < limit {
            let (mut batch, mut questions) = (Vec::new(), Vec::new());
            while batch.len() < AT_ONCE
                && let Some(candidate) = candidates.next()
            {
                if self.asked.insert(candidate.identity())
                    && let Some(request) = self.request(&candidate).await?
                {
                    questions.push((candidate.actor.clone(), request));
                    batch.push(candidate);
                }
            }
            if batch.is_empty() {
                break;
            }
            let copies = self.originals.len() + self.rungs.len() + self.variants.len();
            for (candidate, answer) in batch.into_iter().zip(self.session.rehearse_logged(&questions).await?) {
                let reading = self.read(candidate, &answer).await?;
                self.spent += REQUEST_COST + if reading.is_some() { copies } else { 0 };
                readings.extend(reading);
            }
        }
        Ok(readings)
    }

    async fn request(&mut self, candidate: &Candidate) -> Result<Option<Request>> {
        let (kind, namespace) = (&candidate.space.kind, candidate.namespace.as_str());
        let Some(stored) = candidate.to_store() else { return Ok(Some(candidate.request())) };
        let key = format!("{namespace} {stored}");
        if !self.stored.contains_key(&key)
            && self.stored.len() < MOST_STORED
            && !NEVER_STORED.contains(&kind.plural.as_str())
        {
            let create = kind.create(candidate.placed(stored)).with_query("fieldValidation", "Strict");
            self.stored.insert(key.clone(), self.session.admin().send(&create).await?.is_success());
        }
        Ok(self.stored.get(&key).is_some_and(|is_stored| *is_stored).then(|| candidate.request()))
    }

    async fn read(&mut self, candidate: Candidate, answer: &Answer) -> Result<Option<Reading>> {
        if answer.outcome != Outcome::Allowed && answer.outcome.policy().is_none() {
            return Ok(None);
        }
        let (logged, kind, operation) = (annotations(answer), candidate.space.kind.full_name(), candidate.operation);
        let own = self.originals.iter().map(|guide| guide.marks(&logged)).collect_vec();
        let eased = self.rungs.iter().map(|guide| guide.marks(&logged)).collect_vec();
        let varied = self.variants.values().map(|guide| guide.marks(&logged)).collect_vec();
        let passes = |marks: &Vec<Mark>| marks.iter().filter(|mark| **mark == Mark::Passes).count();
        let is_matched = own.iter().any(Option::is_some);
        let is_stopped = answer.at_work().any(|it| self.originals.iter().any(|guide| guide.policy == it.name()));
        let reading = Reading {
            progress: own.iter().chain(&eased).flatten().map(|marks| 1 + passes(marks)).sum(),
            is_sound: is_matched
                && answer.outcome == Outcome::Allowed
                && own.iter().flatten().all(|marks| passes(marks) == marks.len()),
            is_stopped,
            is_novel: self.signatures.insert((kind.clone(), operation, [&own[..], &eased, &varied].concat())),
            candidate,
        };
        if let Some(tries) = self.tries.as_mut().filter(|_| reading.is_novel || reading.candidate.moves.len() <= 1) {
            tries.push(Try::of(&reading.candidate));
        }
        let Some((about, expect)) = self.claim(answer, &own).filter(|_| self.keeps.0) else { return Ok(Some(reading)) };

        let mut goals = Vec::new();
        let (mut catches, mut makes_err) = (Vec::new(), false);
        for (original, marks) in
            self.originals.iter().zip(&own).filter(|(it, _)| about.as_ref().is_none_or(|name| *name == it.policy))
        {
            let policy = || original.policy.clone();
            let failing = marks.iter().flatten().positions(|mark| *mark != Mark::Passes).collect_vec();
            match &about {
                None => goals.push(Goal::Allowed { kind: kind.clone(), operation, is_matched }),
                Some(_) if !is_stopped => goals.push(Goal::Errs { policy: policy() }),
                Some(_) => {
                    goals.push(Goal::Stopped { policy: policy(), kind: kind.clone(), operation });
                    goals.extend(failing.first().map(|index| Goal::Validation {
                        policy: policy(),
                        index: *index,
                        is_alone: failing.len() == 1,
                    }));
                }
            }
            for ((at, variant), varied) in
                self.variants.iter().zip(&varied).filter(|((_, it), _)| it.policy == original.policy)
            {
                match variant.verdict(varied) {
                    verdict if verdict == original.verdict(marks) => {}
                    Mark::Errs => makes_err |= self.erring.insert(*at),
                    _ => catches.push(*at),
                }
            }
        }
        let is_needless = |goal: &Goal| match goal {
            Goal::Validation { policy, index, .. } => {
                self.goals.contains(&Goal::Validation { policy: policy.clone(), index: *index, is_alone: true })
            }
            _ => false,
        };
        let meets_a_goal = goals.iter().any(|goal| !self.goals.contains(goal) && !is_needless(goal));
        self.goals.extend(goals);
        for at in &catches {
            self.variants.remove(at).expect("it was just read").retire(self.session).await?;
        }
        if !catches.is_empty() || self.keeps.1 && (meets_a_goal || makes_err) {
            self.found.push(Found { candidate: reading.candidate.clone(), expect, catches });
        }
        Ok(Some(reading))
    }

    /// The policy that a case would name, and its `expect`. `None` where the answer could differ from run to run.
    fn claim(&self, answer: &Answer, own: &[Marks]) -> Option<(Option<String>, Value)> {
        let installed = self.session.installed();
        let against =
            self.originals.iter().zip(own).filter(|(guide, marks)| guide.verdict(marks) != Mark::Passes).collect_vec();
        let Some(statement) = answer.statements().next() else {
            let is_quiet = installed.count(BindingAction::Warn) > 0 && answer.warnings.is_empty();
            let has_dropped_a_warning =
                against.iter().any(|(guide, marks)| guide.verdict(marks) == Mark::Fails || is_quiet);
            return (!has_dropped_a_warning)
                .then(|| (None, if is_quiet { json!({"noWarnings": true}) } else { json!("allowed") }));
        };
        let policy = match &against[..] {
            [] | [_] => statement.layer.policy()?,
            several => &several.iter().find(|(guide, marks)| guide.verdict(marks) == Mark::Fails)?.0.policy,
        };
        let can = |action: BindingAction| installed.bindings_of(policy).any(|binding| action.is_in(binding));
        let key = match (&answer.outcome, &statement.layer) {
            (Outcome::Refused(_), _) if !can(BindingAction::Deny) => return None,
            (Outcome::Refused(_), Layer::Errored(_)) if against.len() < 2 => "errored",
            (Outcome::Refused(_), layer) if against.len() > 1 || !layer.is_fault() => "refused",
            (_, layer) if layer.is_fault() => return None,
            _ if answer.policy_warnings().any(|it| it.layer.policy() == Some(policy)) => "warned",
            _ if can(BindingAction::Audit) => "audited",
            _ => return None,
        };
        let mut claim = json!({"policy": policy});
        let is_fixed = |validation: &Value| validation.text("/message").trim() == statement.message;
        if against.len() < 2
            && installed.bindings_of(policy).count() == 1
            && installed.policy(policy)?.list("/spec/validations").iter().any(is_fixed)
        {
            claim["message"] = format!("{:.80}", statement.message).trim().into();
        }
        Some((Some(policy.into()), json!({key: claim})))
    }
}
