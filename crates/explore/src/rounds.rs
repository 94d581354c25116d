//! Proposes requests for each open goal, asks the server, and reads from its traces which goals were met.

use std::collections::HashSet;

use anyhow::Result;
use fencecheck_api::Object;
use fencecheck_case::Ruling;
use fencecheck_policy::{BoundPolicy, Coverage, Goal, Heard, Mark, Proposal, Purpose, Trace};
use fencecheck_runner::Reply;
use itertools::Itertools;
use serde_json::Value;

use crate::aim::{Aim, Judged};
use crate::case::Found;
use crate::expectation::expectation;
use crate::searcher::Searcher;
use crate::stage::Answered;

/// The budget for one goal: how many proposals it gets in each round. One that is still open then is reported.
const PROPOSALS_IN_EACH_ROUND: [usize; 4] = [1, 2, 3, 3];

/// A goal that is still open.
pub(crate) struct Wanted {
    pub goal: Goal,
    /// The place of its policy among the subjects, and of its rival if it has one.
    pub policy: usize,
    pub rival: Option<usize>,
    /// The one base that it has to be met from.
    pub base: Option<Proposal>,
    /// The keys of the proposals that have not met it.
    pub tried: HashSet<u64>,
}

impl Wanted {
    pub(crate) fn new(goal: Goal, policy: usize, rival: Option<usize>) -> Self {
        Self { goal, policy, rival, base: None, tried: HashSet::new() }
    }
}

fn sound_trace(policy: &BoundPolicy, heard: &Heard) -> Option<bool> {
    let marks = Trace::read(policy, heard).iter().map(Trace::lets_by).collect_vec();
    marks.iter().all(|mark| matches!(mark, Mark::Is(_))).then(|| !marks.contains(&Mark::Is(false)))
}

impl Searcher<'_, '_, '_> {
    fn is_covered(&self, wanted: &Wanted) -> bool {
        let coverage = self.findings.coverage.get(self.subjects.all[wanted.policy].name());
        coverage.is_some_and(|coverage| wanted.goal.is_met_in(coverage))
    }

    pub(crate) async fn pursue(&mut self, mut open: Vec<Wanted>) -> Result<()> {
        // Only the server's word counts for a condition, and for a variant that a case is claimed to catch.
        for proposal in self.kept.iter().filter(|_| self.aim == Aim::NewTest) {
            let mut is_met = self.solver.met_by(proposal, open.iter().map(|wanted| &wanted.goal)).into_iter();
            open.retain(|wanted| {
                is_met.next() != Some(true) || !matches!(wanted.goal.purpose, Purpose::Member | Purpose::Differs)
            });
        }
        for (round, most) in PROPOSALS_IN_EACH_ROUND.into_iter().enumerate() {
            open.retain(|wanted| !self.is_covered(wanted));
            let proposed = self.propose(&mut open, most, round == 0).await;
            let cases = proposed.iter().map(|(proposal, _)| self.case_of(proposal)).collect_vec();
            let answers = self.stage.ask(&cases.iter().collect_vec()).await?;
            tracing::info!(round, goals = open.len(), requests = cases.len(), "a round has been judged");
            let (mut is_open, mut is_met) = (vec![false; open.len()], vec![false; open.len()]);
            for (((proposal, goals), case), answered) in proposed.into_iter().zip(cases).zip(answers) {
                goals.iter().for_each(|at| is_open[*at] = true);
                let unmet = goals.into_iter().filter(|at| !is_met[*at]).collect_vec();
                let met = self.take_in(proposal, case, &answered, &unmet.iter().map(|at| &open[*at]).collect_vec());
                unmet.into_iter().zip(met).for_each(|(at, met)| is_met[at] = met);
            }
            open = open
                .into_iter()
                .enumerate()
                .filter(|(at, _)| is_open[*at] && !is_met[*at])
                .map(|(_, wanted)| wanted)
                .collect();
        }
        Ok(())
    }

    /// Each proposal, with the places of the goals that it is for. With `shares`, one serves all that it seems to meet.
    async fn propose(&mut self, open: &mut [Wanted], most: usize, shares: bool) -> Vec<(Proposal, Vec<usize>)> {
        let (mut all, mut is_served): (Vec<(Proposal, Vec<usize>)>, _) = (Vec::new(), vec![false; open.len()]);
        for at in 0..open.len() {
            if shares && self.solver.edits_tried() > self.edits_at_most {
                let cut_off = "a case for each mutant that `mutate` lists as missed, as the search's budget ran out";
                self.findings.unreached.push(cut_off.into());
                break;
            }
            // An interrupt is heard only while nothing computes.
            tokio::task::yield_now().await;
            let Wanted { goal, base, tried, .. } = &open[at];
            let bases =
                if is_served[at] { &[][..] } else { base.as_ref().map_or(&self.bases[..], std::slice::from_ref) };
            let proposals = self.solver.propose(goal, bases, tried, most);
            for proposal in proposals {
                let later = (at + 1..open.len())
                    .filter(|later| shares && !is_served[*later] && open[*later].base.is_none())
                    .collect_vec();
                let is_met = self.solver.met_by(&proposal, later.iter().map(|later| &open[*later].goal));
                let goals = [at]
                    .into_iter()
                    .chain(later.into_iter().zip(is_met).filter(|(_, is_met)| *is_met).map(|(later, _)| later))
                    .collect_vec();
                let key = proposal.key();
                for served in &goals {
                    is_served[*served] = true;
                    open[*served].tried.insert(key);
                }
                self.solver.settle_namespace_of(&proposal);
                match all.iter_mut().find(|(earlier, _)| earlier.key() == key) {
                    Some((_, earlier)) => earlier.extend(goals),
                    None => all.push((proposal, goals)),
                }
            }
        }
        all
    }

    /// Keeps a case that shows something new. Returns for each of its goals whether that is now met.
    fn take_in(&mut self, proposal: Proposal, mut case: Found, answered: &Answered, goals: &[&Wanted]) -> Vec<bool> {
        let (judgement, body) = (&answered.reply.judgement, &answered.reply.body);
        let is_taken = body["reason"] == "AlreadyExists" && !self.stage.surveyor.has_given(&case.request);
        if judgement.verdict == Ruling::Untested || is_taken && self.aim != Aim::Comparison {
            self.note_objection(&proposal, case, answered);
            return vec![false; goals.len()];
        }
        if self.aim == Aim::Review {
            self.keep_the_answer(&case, answered);
        }
        let has_failed = self.note_faults(&case, answered);
        let mutators = self.subjects.searched().filter(|policy| policy.mutates()).map(BoundPolicy::name).collect_vec();
        let expect = expectation(self.stage.surveyor.session.installed(), answered, &mutators).filter(|_| !has_failed);
        let Some(expect) = expect.or((self.aim == Aim::Comparison).then_some(Value::Null)) else {
            return goals.iter().map(|wanted| wanted.goal.purpose == Purpose::Fails).collect();
        };
        let is_new = self.cover(answered);
        let met = goals.iter().map(|wanted| self.meets(wanted, &proposal, answered, has_failed)).collect_vec();
        let met_goals = goals.iter().zip(&met).filter(|(_, is_met)| **is_met).map(|(wanted, _)| *wanted).collect_vec();
        let passed = met_goals.iter().filter(|wanted| wanted.goal.purpose == Purpose::Passes).collect_vec();
        let is_a_base = !passed.is_empty();
        self.in_force.extend(passed.iter().map(|wanted| wanted.policy));
        self.bases.extend(is_a_base.then(|| proposal.as_base()));
        let rivals =
            met_goals.iter().filter_map(|wanted| wanted.rival).map(|at| &self.subjects.rivals[at]).collect_vec();
        (case.expect, case.catches) = (expect, rivals.iter().map(|rival| rival.variant).unique().collect());
        let is_wanted = match self.aim {
            Aim::NewTest | Aim::Review => {
                is_new || met_goals.iter().any(|wanted| !matches!(wanted.goal.purpose, Purpose::Decides(..)))
            }
            Aim::Catching => !case.catches.is_empty(),
            Aim::Comparison => true,
        };
        if let Some(twin) = self.findings.cases.iter_mut().find(|known| known.key == case.key) {
            twin.catches.extend(case.catches);
        } else if is_wanted {
            // The first request for a target is written out whole, and the others are named by how they differ.
            let is_the_first = is_a_base && self.findings.cases.iter().all(|known| known.target != case.target);
            case.changes.retain(|_| !is_the_first);
            self.findings.cases.push(case);
            self.kept.push(proposal);
        }
        met
    }

    fn keep_the_answer(&mut self, case: &Found, answered: &Answered) {
        let traces = self.subjects.searched().flat_map(|policy| {
            Trace::read(policy, Self::heard_by(policy, answered)).into_iter().map(move |trace| (policy, trace))
        });
        let looking = traces.filter(|(_, trace)| trace.is_in_scope() != Mark::Is(false));
        let trace = looking.min_by_key(|(_, trace)| trace.lets_by() == Mark::Is(true));
        self.findings.judged.push(Judged {
            case: case.clone(),
            judgement: answered.reply.judgement.clone(),
            trace: trace.map(|(policy, trace)| (policy.clone(), trace)),
        });
    }

    /// Learns from a request that the server would not put to the policies.
    fn note_objection(&mut self, proposal: &Proposal, case: Found, answered: &Answered) {
        let Reply { judgement, body, .. } = &answered.reply;
        let why = body["message"].as_str().unwrap_or(&judgement.first.message);
        tracing::debug!(case = case.words(), "the server would not judge a request");
        let is_fixed =
            |cause: &Value| cause["reason"] == "FieldValueForbidden" || cause.text("/message").contains("immutable");
        let causes = body.list("/details/causes").iter().map(|cause| (cause.text("/field"), is_fixed(cause)));
        self.solver.note_invalid(proposal, &causes.collect_vec());
        self.objections.insert(case.target, why.into());
    }

    fn heard_by<'h>(policy: &BoundPolicy, answered: &'h Answered) -> &'h Heard {
        answered.unmutated.as_ref().filter(|_| policy.mutates()).map_or(&answered.reply.heard, |(_, heard)| heard)
    }

    /// Whether the case shows anything new.
    fn cover(&mut self, answered: &Answered) -> bool {
        let mut is_new = false;
        for policy in self.subjects.searched() {
            let fresh = if self.aim == Aim::Comparison { Coverage::of_verdicts } else { Coverage::of_a_test };
            let coverage = self.findings.coverage.entry(policy.name().into()).or_insert_with(fresh);
            Trace::read(policy, Self::heard_by(policy, answered))
                .iter()
                .for_each(|trace| is_new |= coverage.add(trace));
        }
        is_new
    }

    fn meets(&self, wanted: &Wanted, proposal: &Proposal, answered: &Answered, has_failed: bool) -> bool {
        let policy = &self.subjects.all[wanted.policy];
        let heard = Self::heard_by(policy, answered);
        match (&wanted.goal.purpose, wanted.rival) {
            (Purpose::Passes, _) => {
                !has_failed && Trace::read(policy, heard).iter().any(|trace| trace.is_in_scope() == Mark::Is(true))
            }
            (Purpose::Decides(..), _) => self.is_covered(wanted),
            (Purpose::Fails, _) => has_failed,
            (_, Some(rival)) if self.aim == Aim::Catching => {
                let (own, theirs) =
                    (sound_trace(policy, heard), sound_trace(&self.subjects.rivals[rival].policy, heard));
                let is_hidden = answered
                    .reply
                    .judgement
                    .objections()
                    .any(|objection| !["", policy.name()].contains(&objection.policy.as_str()));
                own.zip(theirs).is_some_and(|(own, theirs)| own != theirs) && !is_hidden
            }
            _ => self
                .solver
                .expects(proposal, policy)
                .zip(sound_trace(policy, heard))
                .is_none_or(|(expected, seen)| expected == seen),
        }
    }

    /// Whether an expression has failed. The first request for each is a likely fault.
    fn note_faults(&mut self, case: &Found, answered: &Answered) -> bool {
        let judgement = &answered.reply.judgement;
        if judgement.verdict != Ruling::Errored {
            return false;
        }
        let failed = self.subjects.searched().filter(|policy| policy.name() == judgement.first.policy);
        let verdicts = failed.flat_map(|policy| {
            Trace::read(policy, Self::heard_by(policy, answered))
                .iter()
                .flat_map(|trace| trace.why(policy, true))
                .collect_vec()
        });
        let part = verdicts
            .filter(|verdict| verdict.mark == Mark::Error)
            .map(|verdict| verdict.part)
            .next()
            .unwrap_or_else(|| "an expression".into());
        if self.failing.insert((judgement.first.policy.clone(), part.clone())) {
            let cause = judgement
                .first
                .message
                .rsplit("resulted in error: ")
                .next()
                .unwrap_or_default()
                .split_whitespace()
                .join(" ");
            self.findings.faults.push(format!(
                "{part} of {} fails on {}: {cause:.200}",
                judgement.first.policy,
                case.words()
            ));
        }
        true
    }
}
