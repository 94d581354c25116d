//! The search: proposes requests for each open goal, asks the server, and reads from its traces which goals were met.

use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use anyhow::Result;
use fencecheck_api::{Object, Resource};
use fencecheck_case::{Ruling, comparable};
use fencecheck_identity::User;
use fencecheck_kinds::{Operation, Schemas, Target};
use fencecheck_output::declare_public;
use fencecheck_policy::{
    BoundPolicy, Coverage, Goal, Heard, Mark, Proposal, Purpose, Reads, Solver, Start, Surroundings, Trace,
};
use fencecheck_runner::Surveyor;
use itertools::Itertools;
use serde_json::Value;

use crate::access::Right;
use crate::case::{Found, with_a_name_of_its_own};
use crate::expectation::expectation;
use crate::stage::{Answered, Stage};
use crate::subjects::{Rival, Subjects, Variant};
use crate::unreached;

/// The budget for one goal: how many proposals it gets in each round. One that is still open then is reported.
const PROPOSALS_IN_EACH_ROUND: [usize; 4] = [1, 2, 3, 3];

/// What a search is for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Aim {
    /// A case for each way in which each condition decides, and for each variant.
    #[default]
    NewTest,
    /// For each variant, a case that the server shows to catch it. Only the scenario's own principals act.
    Catching,
    /// Requests that decide what differs from the variants, or all of a policy that has none.
    Comparison,
}

/// What to look for.
#[derive(Default)]
pub struct Search {
    /// Why.
    pub aim: Aim,
    /// The names of installed policies and webhooks.
    pub policies: Vec<String>,
    /// Other forms of them.
    pub variants: Vec<Variant>,
    /// Objects to start from, in place of the smallest of their kinds.
    pub seeds: Vec<Value>,
    /// The params that were made up, which a case may change.
    pub made_up: Vec<Value>,
    /// Namespaces to repeat each request in.
    pub namespaces: Vec<String>,
    /// Users to repeat it as.
    pub users: Vec<User>,
}

/// What a search came to.
#[derive(Default)]
pub struct Findings {
    /// The cases. Each target's plainest comes first.
    pub cases: Vec<Found>,
    /// What no case was found for.
    pub unreached: Vec<String>,
    /// Requests that show what is likely a fault of a policy.
    pub faults: Vec<String>,
    /// The RBAC that was made up.
    pub made_up: Vec<String>,
    /// What the cases showed of each policy, by its name.
    pub coverage: BTreeMap<String, Coverage>,
}

/// A goal that is still open.
struct Wanted {
    goal: Goal,
    /// The place of its policy among the subjects, and of its rival if it has one.
    policy: usize,
    rival: Option<usize>,
    /// The one base that it has to be met from.
    base: Option<Proposal>,
    /// The keys of the proposals that have not met it.
    tried: HashSet<u64>,
}

struct Searcher<'r, 's, 'a> {
    aim: Aim,
    stage: Stage<'r, 's, 'a>,
    subjects: Subjects,
    reads: Reads,
    solver: Solver,
    bases: Vec<Proposal>,
    /// The proposal of each case.
    kept: Vec<Proposal>,
    /// How many cases have all of their claims.
    completed: usize,
    /// The clauses that have been seen to fail.
    failing: HashSet<(String, String)>,
    /// What the server last had against a request for each target.
    objections: BTreeMap<Target, String>,
    findings: Findings,
}

/// Searches on a cluster that has had its setup, and leaves it unfit for anything else.
pub async fn explore(surveyor: &mut Surveyor<'_, '_>, search: &Search) -> Result<Findings> {
    let mut searcher = Searcher::new(surveyor, search).await?;
    let starts = searcher.starts(search).await?;
    searcher.find_bases(starts).await?;
    tracing::info!(bases = searcher.bases.len(), "the search has its starting points");
    searcher.pursue_all().await?;
    if search.aim == Aim::NewTest && searcher.free_the_params().await? {
        searcher.pursue_all().await?;
    }
    if search.aim == Aim::Comparison {
        searcher.look_around(&search.namespaces, &search.users);
    }
    Ok(searcher.conclude())
}

fn sound_trace(policy: &BoundPolicy, heard: &Heard) -> Option<bool> {
    let marks = Trace::read(policy, heard).iter().map(Trace::lets_by).collect_vec();
    marks.iter().all(|mark| matches!(mark, Mark::Is(_))).then(|| !marks.contains(&Mark::Is(false)))
}

impl<'r, 's, 'a> Searcher<'r, 's, 'a> {
    async fn new(surveyor: &'r mut Surveyor<'s, 'a>, search: &Search) -> Result<Self> {
        let mut schemas = Schemas::default();
        surveyor.await_setup().await?;
        let mut subjects = Subjects::read(surveyor.session, &mut schemas, &search.policies, &search.made_up).await?;
        subjects.add_variants(surveyor.session, &search.variants).await?;
        let rivals = subjects.rivals.iter().map(|rival| &rival.policy).filter(|_| search.aim == Aim::Catching);
        surveyor.trace(&subjects.searched().chain(rivals).collect_vec()).await?;
        surveyor.open_a_way_past().await?;
        surveyor.begin().await?;
        let mut namespaces = surveyor.session.admin().list(&Resource::namespaces().list("")).await?;
        namespaces.iter_mut().for_each(|namespace| namespace["metadata"]["managedFields"] = Value::Null);
        let solver = Solver::new(Surroundings { params: subjects.params.clone(), namespaces });
        let stage =
            Stage::new(surveyor, schemas, search.aim != Aim::Catching, subjects.searched().any(BoundPolicy::mutates));
        let (bases, kept, failing, objections, findings) = Default::default();
        Ok(Self {
            aim: search.aim,
            stage,
            reads: subjects.reads(),
            subjects,
            solver,
            bases,
            kept,
            completed: 0,
            failing,
            objections,
            findings,
        })
    }

    /// What the rules name. A resource that stands for nothing is noted as unreached.
    fn targets(&mut self) -> Vec<Target> {
        let (served, named) = (self.stage.surveyor.session.discovery(), self.reads.texts());
        let rivals = self.subjects.rivals.iter().map(|rival| &rival.policy).filter(|_| self.aim == Aim::Comparison);
        let mut all = Vec::new();
        for rule in self.subjects.searched().chain(rivals).flat_map(BoundPolicy::rules).unique() {
            for resource in rule.texts("/resources") {
                let targets = Target::all_of(rule, resource, served, &named);
                self.findings.unreached.extend(targets.is_empty().then(|| format!("any request for {resource}")));
                all.extend(targets);
            }
        }
        let kinds = all.iter().map(|target| target.kind.full_name()).unique().collect_vec();
        let rank = |target: &Target| {
            (
                kinds.iter().position(|name| *name == target.kind.full_name()),
                target.subresource.clone(),
                target.operation,
            )
        };
        all.into_iter().sorted_by_key(rank).dedup_by(|one, other| rank(one) == rank(other)).collect()
    }

    fn users(&self) -> Vec<User> {
        let session = &self.stage.surveyor.session;
        let principals = session.scenario.principals.iter().map(|principal| session.user_of(&principal.name).clone());
        match (self.reads.caller(), self.aim) {
            (false, _) => vec![User::default()],
            (true, Aim::Catching) => principals.chain([User::default()]).collect(),
            (true, _) => vec![User::named("someone")],
        }
    }

    async fn starts(&mut self, search: &Search) -> Result<Vec<Proposal>> {
        let (targets, users, mut starts) = (self.targets(), self.users(), Vec::new());
        // A policy about Secrets could spell out a password that it forbids.
        if !targets.iter().any(|target| target.kind.is(&Resource::secrets())) {
            self.subjects
                .searched()
                .for_each(|policy| declare_public(&format!("{} {}", policy.name(), policy.policy["spec"])));
        }
        let local = self.subjects.params.iter().zip(&self.subjects.are_local).find(|(_, is_local)| **is_local);
        let namespace = local.map_or("default", |(params, _)| params.object.namespace()).to_owned();
        let is_user_fixed = self.aim == Aim::Catching || !self.reads.caller();
        for target in &targets {
            let (start, has_passed_over) = self.stage.start(target, &search.seeds, &self.reads).await?;
            let own = format!("a case from your {}, which the server will not create here", target.kind.kind);
            self.findings.unreached.extend(has_passed_over.then_some(own));
            let of = |user: &User| Start {
                user: user.clone(),
                is_user_fixed,
                namespace: namespace.clone(),
                ..start.clone()
            };
            starts.extend(users.iter().map(|user| Proposal::new(Rc::new(of(user)), &self.solver.surroundings)));
        }
        Ok(starts)
    }

    /// For each start and policy, the nearest request that the policy looks at and lets by.
    async fn find_bases(&mut self, starts: Vec<Proposal>) -> Result<()> {
        let passing = |(start, policy): (&Proposal, &usize)| {
            let goal = Goal::passing(&self.subjects.all[*policy], &self.subjects.others(*policy));
            Wanted { base: Some(start.clone()), ..Wanted::new(goal, *policy, None) }
        };
        let wanted = starts.iter().cartesian_product(&self.subjects.searched).map(passing).collect();
        self.pursue(wanted).await?;
        let has_a_base = |start: &Proposal| self.bases.iter().any(|base| Rc::ptr_eq(&base.start, &start.start));
        let baseless = starts.into_iter().filter(|start| !has_a_base(start)).collect_vec();
        self.bases.extend(baseless);
        self.bases.sort_by_key(|base| base.start.target.needs_a_stored_object());
        Ok(())
    }

    async fn pursue_all(&mut self) -> Result<()> {
        self.pursue(self.goals_of_conditions()).await?;
        tracing::info!(cases = self.kept.len(), "the conditions have been searched");
        self.pursue(self.goals_of_variants()).await?;
        tracing::info!(cases = self.kept.len(), "the variants have been searched");
        if self.aim == Aim::NewTest { self.complete_the_claims().await } else { Ok(()) }
    }

    /// From now on a case may change the params that came with a policy. False when there are none to change.
    async fn free_the_params(&mut self) -> Result<bool> {
        // Such cases come last, when stored objects may have taken the names that they need.
        let is_freed = !self.reads.name()
            && self.subjects.free_the_params(self.stage.surveyor.session, &mut self.stage.schemas).await?;
        self.solver.surroundings.params.clone_from(&self.subjects.params);
        Ok(is_freed)
    }

    fn goals_of_conditions(&self) -> Vec<Wanted> {
        let mut all = Vec::new();
        for at in self.subjects.searched.iter().copied().filter(|_| self.aim != Aim::Catching) {
            let (policy, others) = (&self.subjects.all[at], self.subjects.others(at));
            let rival =
                self.subjects.rivals.iter().find(|rival| rival.own == at).filter(|_| self.aim == Aim::Comparison);
            let changed = policy.changed_from(rival.map(|rival| &rival.policy));
            let mut goals = Goal::of_conditions(policy, &others, |place| changed.contains(&place));
            if let Some(base) = self.bases.first().filter(|_| rival.is_none()) {
                goals.extend(self.solver.goals_of_members(policy, &others, base));
            }
            goals.extend(Goal::of_errors(policy));
            all.extend(goals.into_iter().map(|goal| Wanted::new(goal, at, None)));
        }
        all
    }

    fn goals_of_variants(&self) -> Vec<Wanted> {
        let differing = |(at, rival): (usize, &Rival)| {
            let goal = Goal::differing(&self.subjects.all[rival.own], &rival.policy, &self.subjects.others(rival.own));
            Wanted::new(goal, rival.own, Some(at))
        };
        self.subjects.rivals.iter().enumerate().map(differing).collect()
    }

    fn case_of(&self, proposal: &Proposal) -> Found {
        let renamed = with_a_name_of_its_own(proposal).filter(|_| !self.reads.name());
        let is_harmless = |renamed: &Proposal| self.solver.is_valid(renamed) || !self.solver.is_valid(proposal);
        Found::of(proposal, &renamed.filter(is_harmless).unwrap_or_else(|| proposal.clone()), &self.subjects)
    }

    fn is_covered(&self, wanted: &Wanted) -> bool {
        let coverage = self.findings.coverage.get(self.subjects.all[wanted.policy].name());
        coverage.is_some_and(|coverage| wanted.goal.is_met_in(coverage))
    }

    async fn pursue(&mut self, mut open: Vec<Wanted>) -> Result<()> {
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
            // An interrupt is heard only while nothing computes.
            tokio::task::yield_now().await;
            let Wanted { goal, base, tried, .. } = &open[at];
            let bases =
                if is_served[at] { &[][..] } else { base.as_ref().map_or(&self.bases[..], std::slice::from_ref) };
            let proposals = self.solver.propose(goal, bases, tried, most);
            tracing::trace!(purpose = ?goal.purpose, rival = ?open[at].rival, steps = ?proposals.iter().map(|proposal| proposal.changes().len()).collect_vec(), "a goal has had its turn");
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
            tracing::debug!(case = case.words(), why = body.text("/message"), "the server would not judge a request");
            let causes = body.list("/details/causes").iter().map(|cause| {
                (
                    cause.text("/field"),
                    cause["reason"] == "FieldValueForbidden" || cause.text("/message").contains("immutable"),
                )
            });
            self.solver.note_invalid(&proposal, &causes.collect_vec());
            self.objections.insert(case.target, body["message"].as_str().unwrap_or(&judgement.first.message).into());
            return vec![false; goals.len()];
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
        let is_a_base = met_goals.iter().any(|wanted| wanted.goal.purpose == Purpose::Passes);
        self.bases.extend(is_a_base.then(|| proposal.as_base()));
        let rivals =
            met_goals.iter().filter_map(|wanted| wanted.rival).map(|at| &self.subjects.rivals[at]).collect_vec();
        (case.expect, case.catches) = (expect, rivals.iter().map(|rival| rival.variant).unique().collect());
        let is_wanted = match self.aim {
            Aim::NewTest => {
                is_new || met_goals.iter().any(|wanted| !matches!(wanted.goal.purpose, Purpose::Decides(..)))
            }
            Aim::Catching => !case.catches.is_empty(),
            Aim::Comparison => true,
        };
        if let Some(twin) = self.findings.cases.iter_mut().find(|known| known.key == case.key) {
            twin.catches.extend(case.catches);
        } else if is_wanted {
            case.changes.retain(|_| !is_a_base);
            self.findings.cases.push(case);
            self.kept.push(proposal);
        }
        met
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

    /// Adds what only both sides' own answers can judge: the neighbours under a mutator or a webhook, and other places.
    fn look_around(&mut self, namespaces: &[String], users: &[User]) {
        let unjudging = self.subjects.searched().filter(|policy| policy.policy.list("/spec/validations").is_empty());
        let neighbours =
            unjudging.cartesian_product(&self.bases).flat_map(|(policy, base)| self.solver.neighbours(policy, base));
        let moved = self
            .kept
            .iter()
            .cartesian_product(namespaces)
            .filter_map(|(proposal, name)| self.solver.moved(proposal, name));
        let resent = self.kept.iter().cartesian_product(users).map(|(proposal, user)| proposal.sent_by(user));
        let all = self.bases.iter().cloned().chain(neighbours).chain(moved).chain(resent).unique_by(Proposal::key);
        let cases = all.map(|proposal| self.case_of(&proposal)).collect_vec();
        self.findings.cases.extend(cases);
    }

    /// Adds to the newest cases what takes further requests.
    async fn complete_the_claims(&mut self) -> Result<()> {
        let mut cases = self.findings.cases.split_off(self.completed);
        if self.reads.authorizer() {
            self.confirm(&mut cases).await?;
        }
        for case in
            cases.iter_mut().filter(|case| case.expect["mutated"].is_object() && !case.target.needs_a_stored_object())
        {
            self.claim_idempotence(case).await?;
        }
        self.findings.cases.append(&mut cases);
        self.completed = self.findings.cases.len();
        Ok(())
    }

    fn conclude(mut self) -> Findings {
        let mut cases = std::mem::take(&mut self.findings.cases);
        for case in &mut cases {
            let session = &self.stage.surveyor.session;
            let mut principals = session.scenario.principals.iter().map(|principal| &principal.name);
            case.principal = principals.find(|name| case.user.as_ref() == Some(session.user_of(name))).cloned();
            let name = case.user.as_ref().map_or("", |user| &user.username);
            // A policy could ask about any right of the user's.
            let is_its_own = |right: &&Right| {
                right.holder() == name && (self.reads.authorizer() || **right == Right::to_send(name, &case.target))
            };
            case.rights.extend(self.stage.made_up.iter().filter(is_its_own).cloned().collect_vec());
            case.needs.extend(case.rights.iter().flat_map(Right::objects).collect_vec());
        }
        let rights =
            cases.iter().flat_map(|case| &case.rights).unique().into_group_map_by(|right| right.holder_words());
        let rights = rights.into_iter().sorted_by(|one, other| one.0.cmp(&other.0));
        self.findings.made_up = rights
            .map(|(holder, rights)| {
                format!("the right of {holder} to {}", rights.iter().map(|right| right.words()).join(", "))
            })
            .collect();
        self.name_unreached(&cases);
        Findings { cases, ..self.findings }
    }

    /// A right that was made up later may have changed an answer.
    async fn confirm(&mut self, cases: &mut Vec<Found>) -> Result<()> {
        let answers = self.stage.ask(&cases.iter().collect_vec()).await?;
        let mutators = self.subjects.searched().filter(|policy| policy.mutates()).map(BoundPolicy::name).collect_vec();
        let mut again =
            answers.iter().map(|answered| expectation(self.stage.surveyor.session.installed(), answered, &mutators));
        cases.retain_mut(|case| again.next().flatten().map(|expect| case.expect = expect).is_some());
        Ok(())
    }

    async fn claim_idempotence(&mut self, case: &mut Found) -> Result<()> {
        let first = self.stage.ask(&[case]).await?.remove(0).reply;
        let second = self.stage.second_pass(case, &first.body).await?;
        let sent = case.request.body.as_ref().unwrap_or(&Value::Null);
        if second.judgement.verdict.goes_through() && comparable(&first.body, sent) == comparable(&second.body, sent) {
            case.expect["idempotent"] = true.into();
        } else if self.failing.insert((first.judgement.first.policy.clone(), "idempotence".into())) {
            self.findings.faults.push(format!(
                "{} does not leave its own result alone, for {}",
                first.judgement.first.policy,
                case.words()
            ));
        }
        Ok(())
    }

    fn name_unreached(&mut self, cases: &[Found]) {
        let unjudged = self.objections.iter().filter(|(target, _)| cases.iter().all(|case| case.target != **target));
        self.findings
            .unreached
            .extend(unjudged.map(|(target, why)| format!("any {target}, as the server says: {why:.300}")));
        let schemas = self
            .bases
            .iter()
            .filter(|base| base.start.target.operation != Operation::Connect)
            .map(|base| (*base.start.schema).clone())
            .collect_vec();
        for policy in self.subjects.searched() {
            let coverage = self.findings.coverage.entry(policy.name().into()).or_insert_with(Coverage::of_a_test);
            self.findings.unreached.extend(unreached::in_policy(policy, coverage, &schemas));
        }
        self.findings.unreached = std::mem::take(&mut self.findings.unreached).into_iter().unique().collect();
    }
}

impl Wanted {
    fn new(goal: Goal, policy: usize, rival: Option<usize>) -> Self {
        Self { goal, policy, rival, base: None, tried: HashSet::new() }
    }
}
