//! A best-first search for a proposal that meets a goal in the model.

use std::cell::{Cell, RefCell};
use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};

use fencecheck_api::Object;
use fencecheck_kinds::{Edit, Operation, Target, tokens};
use itertools::Itertools;
use serde_json::Value;

use super::distance::NEVER;
use super::goals::Goal;
use super::model::Model;
use super::need::Need;
use super::proposal::{Change, Plan, Proposal};
use super::start::Surroundings;
use super::valid::rules_of;
use super::value::Grip;
use crate::bound::BoundPolicy;
use crate::cel::{Expr, Input, Op, Tree};
use crate::logic::sites;
use crate::trace::{Mark, operands};

/// The budget of one search. A goal that it cuts off stays unmet, and is reported as that.
const EDITS_WITHOUT_PROGRESS: usize = 80;
const PLANS_IN_A_STEP: usize = 64;
const FAILURES_OF_A_GOAL: usize = 2;
const STEPS_TO_LEAVE_OUT: usize = 8;

/// Proposes requests, and learns from those that the server would not take.
pub struct Solver {
    /// What is on the server.
    pub surroundings: Surroundings,
    /// Each with the path of its field, whatever the indexes. With no value, the field cannot be changed by itself.
    rejected: HashSet<(String, Vec<String>, Option<Option<Value>>)>,
    /// The rules of each kind's CRD, for each input.
    rules: RefCell<HashMap<(String, Input), Vec<Need>>>,
    edits_tried: Cell<usize>,
}

fn field_of(change: &Change) -> Vec<String> {
    tokens(&change.edit.pointer).into_iter().filter(|key| key.parse::<usize>().is_err()).collect()
}

/// The same edits on the other side of an update too.
fn on_both_sides(plan: &Plan) -> Option<Plan> {
    let mirrored = |change: &Change| match change.input {
        Input::Object => Some(Change { input: Input::OldObject, edit: change.edit.clone() }),
        Input::OldObject => Some(Change { input: Input::Object, edit: change.edit.clone() }),
        _ => None,
    };
    let twins = plan.iter().filter_map(mirrored).collect_vec();
    (!twins.is_empty()).then(|| [plan.clone(), twins].concat())
}

impl Solver {
    /// It has learnt nothing yet.
    pub fn new(surroundings: Surroundings) -> Self {
        Self { surroundings, rejected: HashSet::new(), rules: RefCell::default(), edits_tried: Cell::new(0) }
    }

    fn model<'w>(&'w self, proposal: &'w Proposal) -> Model<'w> {
        Model::new(proposal, &self.surroundings)
    }

    /// Proposals from up to `most` of the bases, none of which is among `tried`.
    pub fn propose(&self, goal: &Goal, bases: &[Proposal], tried: &HashSet<u64>, most: usize) -> Vec<Proposal> {
        let models = bases.iter().map(|base| self.model(base)).collect_vec();
        let meeting = |need: &Need| self.meeting(need, &goal.about, &models, tried, most);
        let Some((laxest, stricter)) = goal.needs.split_last().filter(|(laxest, _)| laxest.is_possible()) else {
            return Vec::new();
        };
        let found = meeting(laxest);
        // What cannot be met at its laxest is not tried in any stricter form.
        for need in stricter.iter().filter(|need| !found.is_empty() && need.is_possible()) {
            if found.iter().all(|proposal| self.model(proposal).is_met(need)) {
                break;
            }
            let better = meeting(need);
            if !better.is_empty() {
                return better;
            }
        }
        found
    }

    /// The nearest bases are tried first. After one that took long to fail, so is no other with its operation.
    fn meeting(
        &self,
        need: &Need,
        about: &[Tree],
        bases: &[Model<'_>],
        tried: &HashSet<u64>,
        most: usize,
    ) -> Vec<Proposal> {
        let ranked = bases
            .iter()
            .map(|model| (model.distance(need, &[]), model.proposal))
            .filter(|(distance, _)| *distance < NEVER);
        let (mut found, mut failed) = (Vec::new(), Vec::new());
        for (_, base) in ranked.sorted_by_key(|(distance, base)| (tried.contains(&base.key()), *distance)) {
            let (Target { operation, subresource, .. }, before) = (&base.start.target, self.edits_tried());
            if found.len() == most || failed.len() == FAILURES_OF_A_GOAL || failed.contains(&(operation, subresource)) {
                continue;
            }
            match self.search_valid(need, about, base, tried) {
                Some(proposal) => found.push(proposal),
                None if self.edits_tried() - before > EDITS_WITHOUT_PROGRESS / 4 => {
                    failed.push((operation, subresource))
                }
                None => {}
            }
        }
        found
    }

    /// How much work it has done.
    pub fn edits_tried(&self) -> usize {
        self.edits_tried.get()
    }

    /// Which of some goals a proposal is expected to meet as well as any could.
    pub fn met_by<'g>(&self, proposal: &Proposal, goals: impl IntoIterator<Item = &'g Goal>) -> Vec<bool> {
        let model = self.model(proposal);
        goals.into_iter().map(|goal| model.is_met(&goal.needs[0])).collect()
    }

    /// Whether a policy is expected to let a proposal by, where the model can tell.
    pub fn expects(&self, proposal: &Proposal, policy: &BoundPolicy) -> Option<bool> {
        if let Mark::Is(lets_by) = self.model(proposal).mark(&policy.lets_by, &[]) { Some(lets_by) } else { None }
    }

    /// From now on a proposal's namespace has the labels that it has there.
    pub fn settle_namespace_of(&mut self, proposal: &Proposal) {
        let known = &mut self.surroundings.namespaces;
        known.extend(
            known.iter().all(|known| known.name() != proposal.namespace.name()).then(|| (*proposal.namespace).clone()),
        );
    }

    /// The same request in another namespace.
    pub fn moved(&self, proposal: &Proposal, namespace: &str) -> Option<Proposal> {
        let edit = Edit { pointer: "/metadata/name".into(), value: Some(namespace.into()) };
        proposal.with(&vec![Change { input: Input::Namespace, edit }], &self.surroundings)
    }

    /// A goal for each value of each list in a policy or in its params.
    pub fn goals_of_members(&self, policy: &BoundPolicy, others: &[&BoundPolicy], base: &Proposal) -> Vec<Goal> {
        let model = self.model(base);
        let length = |list: &Tree| {
            let is_closed = !list.any(&|node| matches!(node.op, Op::Item(_)));
            let guess = is_closed.then(|| model.guess(list, &[])).filter(|guess| guess.grip == Grip::Fixed);
            guess.and_then(|guess| Some(guess.data.json()?.as_array()?.len())).unwrap_or_default()
        };
        Goal::of_members(policy, others, length)
    }

    /// A goal for each text or number of the request that a policy's mutations read.
    pub fn goals_of_operands(&self, policy: &BoundPolicy, others: &[&BoundPolicy], base: &Proposal) -> Vec<Goal> {
        let model = self.model(base);
        let goal = |operand: &Expr| {
            let usual = model.json(operand, &[]).filter(|value| value.is_string() || value.is_number())?;
            Some(Goal::of_an_operand(policy, others, operand, usual))
        };
        policy.patches().flat_map(|patch| operands(patch)).unique_by(|operand| operand.key).filter_map(goal).collect()
    }

    /// Each proposal that is one step from a base, toward another value of a condition or of a field that is read.
    pub fn neighbours(&self, policy: &BoundPolicy, base: &Proposal) -> Vec<Proposal> {
        let model = self.model(base);
        let outermost = |tree: &Tree| {
            sites(tree).into_iter().map(|site| {
                let mut loops =
                    site.above.into_iter().map(|(node, _)| node).filter(|node| matches!(node.op, Op::Loop { .. }));
                loops.next().unwrap_or(site.condition)
            })
        };
        let conditions =
            policy.clauses().flat_map(|clause| outermost(&clause.tree)).unique_by(|node| node.key).collect_vec();
        let patches = policy.patches().flat_map(|patch| model.vary(patch, &[]));
        let plans =
            conditions.iter().flat_map(|node| [model.flip(node, &[]), model.spoil(node, &[])].concat()).chain(patches);
        let next = plans.unique().filter_map(|plan| base.with(&plan, &self.surroundings));
        next.filter(|next| next.key() != base.key()).unique_by(Proposal::key).collect()
    }

    /// Takes in that the server found a proposal invalid. `fields` are the paths that it named, as it writes them.
    pub fn note_invalid(&mut self, proposal: &Proposal, fields: &[(&str, bool)]) {
        let kind = proposal.start.target.kind.full_name();
        for (named, is_forbidden) in fields {
            let named =
                named.split(['.', '[', ']']).filter(|key| !key.is_empty() && key.parse::<usize>().is_err()).join(".");
            let is_named = |change: &&Change| {
                matches!(change.input, Input::Object | Input::OldObject)
                    && field_of(change).join(".").starts_with(&named)
            };
            let Ok(change) =
                proposal.changes().into_iter().filter(is_named).unique_by(|change| &change.edit).exactly_one()
            else {
                continue;
            };
            let is_one_sided = proposal.start.target.operation == Operation::Update
                && proposal.changes().into_iter().filter(is_named).count() == 1;
            let value = if *is_forbidden && is_one_sided { None } else { Some(change.edit.value.clone()) };
            self.rejected.insert((kind.clone(), field_of(change), value));
        }
    }

    fn is_rejected(&self, target: &Target, plan: &Plan, is_one_sided: bool) -> bool {
        let is_known = |change: &Change, value: Option<Option<Value>>| {
            self.rejected.contains(&(target.kind.full_name(), field_of(change), value))
        };
        !self.rejected.is_empty()
            && plan.iter().any(|change| {
                is_known(change, Some(change.edit.value.clone())) || is_one_sided && is_known(change, None)
            })
    }

    fn steps(&self, from: &Proposal, plans: Vec<Plan>) -> impl Iterator<Item = Proposal> {
        let target = &from.start.target;
        let is_an_update = target.operation == Operation::Update;
        // An update that brings the change about says more than one of an object that had it already.
        let is_stored = |change: &Change| {
            is_an_update
                && change.input == Input::Object
                && target.sides_of(&change.edit.pointer, false).is_some_and(|sides| sides.len() > 1)
        };
        let plans = plans.into_iter().unique().take(PLANS_IN_A_STEP).sorted_by_key(|plan| plan.iter().any(is_stored));
        let sided = plans.flat_map(move |plan| {
            let both = on_both_sides(&plan).filter(|both| is_an_update && !self.is_rejected(target, both, false));
            Some(plan).filter(|plan| !self.is_rejected(target, plan, is_an_update)).into_iter().chain(both)
        });
        sided.filter_map(|plan| from.with(&plan, &self.surroundings))
    }

    /// What the CRDs of a proposal's objects ask of them.
    fn validity(&self, proposal: &Proposal) -> Need {
        let params = (0..self.surroundings.params.len()).map(Input::Params);
        let mut known = self.rules.borrow_mut();
        let of_input = |input: Input| {
            let Some(schema) = proposal.schema(input, &self.surroundings) else { return Vec::new() };
            known
                .entry((format!("{} {}", proposal.start.target, proposal.start.target.kind.version), input))
                .or_insert_with(|| rules_of(&schema, input))
                .clone()
        };
        Need::All([Input::Object, Input::OldObject].into_iter().chain(params).flat_map(of_input).collect())
    }

    /// Whether a proposal is expected to meet the rules of its CRDs.
    pub fn is_valid(&self, proposal: &Proposal) -> bool {
        self.model(proposal).is_met(&self.validity(proposal))
    }

    /// The nearest proposal that is.
    pub fn made_valid(&self, proposal: &Proposal) -> Option<Proposal> {
        self.search(&self.validity(proposal), &[], proposal, &HashSet::new())
    }

    /// The rules count only once the goal is met, since most edits break none. The server may know better than the model.
    fn search_valid(&self, need: &Need, about: &[Tree], base: &Proposal, tried: &HashSet<u64>) -> Option<Proposal> {
        let found = self.search(need, about, base, tried)?;
        if self.is_valid(&found) {
            return Some(found);
        }
        let both = Need::All(vec![need.clone(), self.validity(&found)]);
        self.search(&both, about, &found, tried).or(Some(found))
    }

    fn search(&self, need: &Need, about: &[Tree], base: &Proposal, tried: &HashSet<u64>) -> Option<Proposal> {
        let forced = need.forced();
        let first = self.model(base).under(&forced).remoteness(need);
        if first == 0 && !tried.contains(&base.key()) {
            return Some(base.clone());
        }
        let (mut all, mut seen) = (vec![base.clone()], HashSet::from([base.key()]));
        let (mut open, mut best, mut stalled) = (BinaryHeap::from([Reverse((first, 0))]), first, 0);
        while let Some(Reverse((distance, at))) = open.pop().filter(|_| stalled < EDITS_WITHOUT_PROGRESS) {
            let from = all[at].clone();
            let model = self.model(&from).under(&forced);
            let plans = if distance == 0 {
                about.iter().flat_map(|node| model.vary(node, &[])).collect()
            } else {
                model.plans(need, &[])
            };
            stalled += 1;
            for next in self.steps(&from, plans) {
                stalled += 1;
                self.edits_tried.set(self.edits_tried() + 1);
                if !seen.insert(next.key()) {
                    continue;
                }
                let nearer = self.model(&next).under(&forced).remoteness(need);
                if nearer == 0 && !tried.contains(&next.key()) {
                    return Some(self.shrunk(need, base, next, tried));
                }
                open.extend((nearer < NEVER).then_some(Reverse((nearer, all.len()))));
                all.push(next);
                // The other steps from here wait until this one has led nowhere.
                if nearer < best {
                    (best, stalled) = (nearer, 0);
                    open.push(Reverse((distance, at)));
                    break;
                }
            }
        }
        None
    }

    /// Without the steps that turned out not to be needed.
    fn shrunk(&self, need: &Need, base: &Proposal, mut found: Proposal, tried: &HashSet<u64>) -> Proposal {
        for left_out in (base.plans.len()..found.plans.len().saturating_sub(1)).rev().take(STEPS_TO_LEAVE_OUT) {
            let mut kept = found.plans.iter().enumerate().skip(base.plans.len()).filter(|(at, _)| *at != left_out);
            let shorter = kept.try_fold(base.clone(), |proposal, (_, plan)| proposal.with(plan, &self.surroundings));
            if let Some(shorter) = shorter
                .filter(|shorter| self.model(shorter).distance(need, &[]) == 0 && !tried.contains(&shorter.key()))
            {
                found = shorter;
            }
        }
        found
    }
}
