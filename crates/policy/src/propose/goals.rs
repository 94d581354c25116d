//! What a search sets out to see.

use std::sync::Arc;

use itertools::Itertools;
use serde_json::Value;

use super::need::Need;
use crate::bound::{BoundPolicy, all_of};
use crate::cel::{Binary, Expr, Op, Tree};
use crate::changes::{Apart, apart};
use crate::coverage::Coverage;
use crate::logic::{Logic, Site, made, sites};

/// Why a request is wanted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The policy looks at it, and lets it by.
    Passes,
    /// A condition decides it with this value.
    Decides(u64, bool),
    /// It is refused, one value of a list decides it, or a mutation works from another value than usual.
    Member,
    /// It makes an expression fail.
    Fails,
    /// Two policies answer it differently.
    Differs,
}

/// A request that is wanted.
#[derive(Clone)]
pub struct Goal {
    /// Why.
    pub purpose: Purpose,
    /// Each will do, the best first.
    pub(super) needs: Vec<Need>,
    /// What to vary when the server does not agree with the model.
    pub(super) about: Vec<Tree>,
}

/// What is asked of the conditions beside the one that is to decide.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Rest {
    /// Each has the value that leaves the answer open.
    Neutral,
    /// It may fail instead, as what stands behind a `has()` does.
    NeutralOrFailing,
    /// The same, and later validations may refuse too.
    AlsoRefusing,
}

impl Rest {
    fn leaves_open(self, node: &Tree, settled_by: bool) -> Need {
        if self == Self::Neutral {
            Need::Is(Arc::clone(node), !settled_by)
        } else {
            Need::IsNot(Arc::clone(node), settled_by)
        }
    }

    /// `one` and `other` come to different things.
    fn disagreeing(self, one: &Tree, other: &Tree) -> Need {
        let is = |node: &Tree, value: bool| Need::Is(Arc::clone(node), value);
        let opposite = [false, true].map(|value| Need::All(vec![is(one, value), is(other, !value)]));
        let failing = [(one, other), (other, one)].map(|(sound, failing)| {
            Need::All(vec![Need::Any(vec![is(sound, true), is(sound, false)]), Need::Fails(Arc::clone(failing))])
        });
        Need::Any(opposite.into_iter().chain(failing.into_iter().filter(|_| self != Self::Neutral)).collect())
    }

    /// `own` holds of a site's condition, and all around it lets that decide. `index` chooses the innermost list's item.
    fn deciding(self, site: &Site, own: Need, mut index: Option<usize>) -> Need {
        let mut need = own;
        for (depth, (node, at)) in site.above.iter().enumerate().rev() {
            let is_the_validations = depth == 1 && node.op == Op::And && site.above[0].0.op == Op::Or;
            let others = node.parts.iter().enumerate().filter(|(other, _)| other != at);
            let around = match node.logic() {
                Logic::Junction(_) if is_the_validations => {
                    let counting = others.filter(|(other, _)| self != Self::AlsoRefusing || other < at);
                    counting.map(|(_, part)| Need::Is(Arc::clone(part), true)).collect()
                }
                Logic::Junction(settled_by) => others.map(|(_, part)| self.leaves_open(part, settled_by)).collect(),
                Logic::If if *at == 0 => vec![self.disagreeing(&node.parts[1], &node.parts[2])],
                Logic::If => vec![Need::Is(Arc::clone(&node.parts[0]), *at == 1)],
                Logic::Quantifier(kind) => {
                    let others = self.leaves_open(&node.parts[1], kind.settled_by().0).into();
                    need =
                        Need::OneItem { quantifier: Arc::clone(node), index: index.take(), own: need.into(), others };
                    continue;
                }
                Logic::Not | Logic::Condition => continue,
            };
            need = Need::All(in_written_order(around, need, *at));
        }
        need
    }

    /// Two trees come to different things, by way of what differs in them.
    fn differing(self, one: &Tree, other: &Tree) -> Need {
        match apart(one, other) {
            Apart::Same => Need::Any(Vec::new()),
            Apart::Wholly => self.disagreeing(one, other),
            Apart::Negations => self.differing(&one.parts[0], &other.parts[0]),
            Apart::Junctions { settled_by, common, own, theirs } => {
                let rest = |parts: &[Tree]| made(if settled_by { Op::Or } else { Op::And }, parts.to_vec());
                let pairs = own.iter().zip(&theirs).map(|(one, other)| self.differing(one, other)).collect_vec();
                let differs = match (own.len(), theirs.len()) {
                    (1, 1) => Need::Any(pairs),
                    (count, other) if count == other => {
                        Need::All(vec![Need::Any(pairs), self.disagreeing(&rest(&own), &rest(&theirs))])
                    }
                    _ => self.disagreeing(&rest(&own), &rest(&theirs)),
                };
                Need::All(common.iter().map(|part| self.leaves_open(part, settled_by)).chain([differs]).collect())
            }
            Apart::Choices => {
                let pairs = one.parts.iter().zip(&other.parts).map(|(one, other)| self.differing(one, other));
                Need::All(vec![Need::Any(pairs.collect()), self.disagreeing(one, other)])
            }
            Apart::Tests(kind) => {
                let others =
                    Need::All([one, other].map(|node| self.leaves_open(&node.parts[1], kind.settled_by().0)).into())
                        .into();
                let own = self.differing(&one.parts[1], &other.parts[1]).into();
                Need::OneItem { quantifier: Arc::clone(one), index: None, own, others }
            }
        }
    }
}

fn in_written_order(mut around: Vec<Need>, own: Need, at: usize) -> Vec<Need> {
    around.insert(at.min(around.len()), own);
    around
}

/// First the needs under which no other policy gets in the way.
fn beside(others: &[&BoundPolicy], needs: impl IntoIterator<Item = Need>) -> Vec<Need> {
    let needs = needs.into_iter().collect_vec();
    let quiet = others
        .iter()
        .filter(|other| !other.validations.is_empty())
        .map(|other| Need::Is(other.lets_by.clone(), true))
        .collect_vec();
    let alone =
        needs.iter().filter(|_| !quiet.is_empty()).map(|need| Need::All([std::slice::from_ref(need), &quiet].concat()));
    alone.collect_vec().into_iter().chain(needs).collect()
}

impl Goal {
    /// A request that the policy looks at and lets by, or failing that only looks at.
    pub fn passing(policy: &BoundPolicy, others: &[&BoundPolicy]) -> Self {
        let [in_scope, passes] = [&policy.scope, &policy.validations].map(|clauses| Need::Is(all_of(clauses), true));
        let sound = |clause: &Tree| Need::Any(vec![Need::Is(clause.clone(), true), Need::Is(clause.clone(), false)]);
        let has_no_error =
            Need::All(policy.validations.iter().chain(&policy.branches).map(|clause| sound(&clause.tree)).collect());
        let needs =
            [Need::All(vec![in_scope.clone(), passes, has_no_error.clone()]), Need::All(vec![in_scope, has_no_error])];
        Self {
            purpose: Purpose::Passes,
            needs: needs.into_iter().flat_map(|need| beside(others, [need])).collect(),
            about: Vec::new(),
        }
    }

    /// A request that the policy refuses, for whatever reason.
    pub fn refusing(policy: &BoundPolicy) -> Self {
        let need = Need::All(vec![Need::Is(all_of(&policy.scope), true), Need::Is(all_of(&policy.validations), false)]);
        Self { purpose: Purpose::Member, needs: vec![need], about: Vec::new() }
    }

    /// One for each way in which each condition can decide. `is_wanted` chooses conditions by their places.
    pub fn of_conditions(policy: &BoundPolicy, others: &[&BoundPolicy], is_wanted: impl Fn(u64) -> bool) -> Vec<Self> {
        let by_place = policy.sites().into_iter().into_group_map_by(|site| site.condition.place());
        let mut goals = Vec::new();
        for (condition, _) in policy.conditions().into_iter().filter(|(condition, _)| is_wanted(condition.place())) {
            let uses = by_place.get(&condition.place()).map_or(&[][..], Vec::as_slice);
            for value in condition.ways() {
                let need = |rest: Rest| {
                    Need::Any(
                        uses.iter()
                            .map(|site| rest.deciding(site, Need::Is(site.condition.clone(), value), None))
                            .collect(),
                    )
                };
                let mut needs = beside(others, [Rest::Neutral, Rest::NeutralOrFailing].map(need));
                needs.extend((policy.validations.len() > 1).then(|| need(Rest::AlsoRefusing)));
                goals.push(Self {
                    purpose: Purpose::Decides(condition.place(), value),
                    needs,
                    about: uses.iter().filter_map(outermost_loop).collect(),
                });
            }
        }
        goals
    }

    /// One for each value of each list that the policy compares with. `length` says how long a list is, if it is fixed.
    pub(super) fn of_members(
        policy: &BoundPolicy,
        others: &[&BoundPolicy],
        length: impl Fn(&Tree) -> usize,
    ) -> Vec<Self> {
        let mut goals = Vec::new();
        for site in policy.sites().iter().unique_by(|site| site.condition.place()) {
            let (condition, mut needs) = (&site.condition, Vec::new());
            if let (Op::Binary(Binary::In), [member, list]) = (&condition.op, &condition.parts[..]) {
                let at = |index: usize| {
                    made(Op::Index, vec![list.clone(), made(Op::Literal(Value::from(index)), Vec::new())])
                };
                let is_it =
                    |index: usize| Need::Is(made(Op::Binary(Binary::Equal), vec![member.clone(), at(index)]), true);
                needs.extend((0..length(list)).map(|index| Rest::NeutralOrFailing.deciding(site, is_it(index), None)));
            }
            if let Some((quantifier, _)) =
                site.above.iter().rfind(|(node, _)| matches!(node.logic(), Logic::Quantifier(_)))
            {
                let each = (0..length(&quantifier.parts[0])).cartesian_product([true, false]);
                needs.extend(each.map(|(index, value)| {
                    Rest::NeutralOrFailing.deciding(site, Need::Is(condition.clone(), value), Some(index))
                }));
            }
            goals.extend(needs.into_iter().map(|need| Self {
                purpose: Purpose::Member,
                needs: beside(others, [need]),
                about: Vec::new(),
            }));
        }
        goals
    }

    /// A request in which an operand of a mutation is neither empty nor as usual.
    pub(super) fn of_an_operand(policy: &BoundPolicy, others: &[&BoundPolicy], operand: &Expr, usual: Value) -> Self {
        let differs_from = |value: Value| {
            let sides =
                vec![operand.with(operand.op.clone(), operand.parts.clone()), made(Op::Literal(value), Vec::new())];
            Need::Is(made(Op::Binary(Binary::NotEqual), sides), true)
        };
        let need = Need::All(vec![Need::Is(all_of(&policy.scope), true), differs_from(usual), differs_from("".into())]);
        Self { purpose: Purpose::Member, needs: beside(others, [need]), about: Vec::new() }
    }

    /// One for each expression that could fail.
    pub fn of_errors(policy: &BoundPolicy) -> Vec<Self> {
        let all = policy.sites();
        let failing = |clause: &Tree| {
            let own = all.iter().filter(|site| {
                Arc::ptr_eq(&site.condition, clause) || site.above.iter().any(|(node, _)| Arc::ptr_eq(node, clause))
            });
            let of_conditions =
                own.map(|site| Rest::AlsoRefusing.deciding(site, Need::Fails(site.condition.clone()), None));
            let of_all = Need::All(vec![Need::Is(all_of(&policy.scope), true), Need::Fails(clause.clone())]);
            let need = Need::All(vec![Need::Any(of_conditions.chain([of_all]).collect()), Need::Fails(clause.clone())]);
            Self { purpose: Purpose::Fails, needs: vec![need], about: Vec::new() }
        };
        let written = policy
            .clauses()
            .filter(|clause| !sites(&clause.tree).iter().any(|site| matches!(site.condition.op, Op::Term(_))));
        let of_a_value = |value: &Tree| {
            let need = Need::All(vec![Need::Is(all_of(&policy.scope), true), Need::Fails(value.clone())]);
            Self { purpose: Purpose::Fails, needs: vec![need], about: Vec::new() }
        };
        written.map(|clause| failing(&clause.tree)).chain(policy.values().map(of_a_value)).collect()
    }

    /// A request that one policy lets by and the other does not, or else that only one of them fails on.
    pub fn differing(one: &BoundPolicy, other: &BoundPolicy, others: &[&BoundPolicy]) -> Self {
        let differing = |rest: Rest, check: Rest| {
            Need::All(vec![
                rest.differing(&one.lets_by, &other.lets_by),
                check.disagreeing(&one.lets_by, &other.lets_by),
            ])
        };
        let needs = [
            differing(Rest::Neutral, Rest::Neutral),
            differing(Rest::NeutralOrFailing, Rest::Neutral),
            differing(Rest::NeutralOrFailing, Rest::NeutralOrFailing),
        ];
        let changed = one.changed_from(Some(other));
        let about = one
            .sites()
            .into_iter()
            .filter(|site| changed.contains(&site.condition.place()))
            .filter_map(|site| outermost_loop(&site));
        Self {
            purpose: Purpose::Differs,
            needs: needs.into_iter().flat_map(|need| beside(others, [need])).collect(),
            about: about.collect(),
        }
    }

    /// Whether the server has shown it to be met. Only a condition's goal can be.
    pub fn is_met_in(&self, coverage: &Coverage) -> bool {
        matches!(self.purpose, Purpose::Decides(place, value) if coverage.has_seen(place, value))
    }
}

/// A condition, or the quantifier that gives its items their meaning.
fn outermost_loop(site: &Site) -> Option<Tree> {
    let mut loops = site.above.iter().map(|(node, _)| node).filter(|node| matches!(node.logic(), Logic::Quantifier(_)));
    Some(loops.next().unwrap_or(&site.condition).clone())
}
