//! What follows from a goal's logic alone: which results it forces, and whether it contradicts itself.

use std::collections::HashMap;

use super::need::Need;
use crate::cel::{Expr, Op, Tree};
use crate::logic::Logic;
use crate::trace::Mark;

/// The budget of one check. What it cuts off counts as possible.
const MOST_STEPS: usize = 2_000;

/// A set of results.
type Results = u8;
const TRUE: Results = 1;
const FALSE: Results = 2;
const ERROR: Results = 4;
const ANY: Results = TRUE | FALSE | ERROR;

/// The results that a goal leaves to some of its nodes, by their keys.
#[derive(Clone, Default)]
pub(super) struct Forced<'a>(HashMap<u64, (&'a Expr, Results)>);

fn only(value: bool) -> Results {
    if value { TRUE } else { FALSE }
}

#[derive(Clone)]
enum Demand<'a> {
    Need(&'a Need),
    Among(&'a Expr, Results),
}

/// Each way in which a demand can be met, as the demands that it takes.
type Ways<'a> = Vec<Vec<Demand<'a>>>;

fn negated(results: Results) -> Results {
    let swaps = [(TRUE, FALSE), (FALSE, TRUE), (ERROR, ERROR)].into_iter();
    swaps.filter(|(from, _)| results & from != 0).fold(0, |all, (_, to)| all | to)
}

/// `None` for a demand on a condition.
fn ways<'a>(demand: &Demand<'a>) -> Option<Ways<'a>> {
    let one = |node: &'a Expr, results: Results| vec![vec![Demand::Among(node, results)]];
    Some(match *demand {
        Demand::Need(Need::Is(node, value)) => one(node, only(*value)),
        Demand::Need(Need::IsNot(node, value)) => one(node, ANY & !only(*value)),
        Demand::Need(Need::Fails(node)) => one(node, ERROR),
        Demand::Need(Need::All(needs)) => vec![needs.iter().map(Demand::Need).collect()],
        Demand::Need(Need::Any(needs)) => needs.iter().map(|need| vec![Demand::Need(need)]).collect(),
        // An item's conditions are not those of any other item.
        Demand::Need(Need::OneItem { own, .. }) => Vec::from_iter(own.is_possible().then(Vec::new)),
        Demand::Among(node, results) => match node.logic() {
            Logic::Not => one(&node.parts[0], negated(results)),
            Logic::Junction(settled_by) => ways_of_a_junction(node, only(settled_by), results),
            _ => return None,
        },
    })
}

fn ways_of_a_junction(node: &Expr, settling: Results, results: Results) -> Ways<'_> {
    let all = |results: Results| node.parts.iter().map(|part| Demand::Among(part, results)).collect::<Vec<_>>();
    let settled = all(settling).into_iter().filter(|_| results & settling != 0).map(|part| vec![part]);
    let unsettled = match results & !settling {
        0 => Vec::new(),
        ERROR => all(ERROR).into_iter().map(|failing| [all(ANY & !settling), vec![failing]].concat()).collect(),
        rest => vec![all(rest)],
    };
    settled.chain(unsettled).collect()
}

/// Whether an expression fails when a field is missing.
fn needs_field(node: &Expr, field: &Expr) -> bool {
    let parts = match node.op {
        Op::And | Op::Or | Op::Term(_) => &[],
        Op::If | Op::Loop { .. } => &node.parts[..1],
        _ if node.function() == Some("has") => node.parts.first().map_or(&[][..], |tested| &tested.parts),
        _ => &node.parts[..],
    };
    node.key == field.key && !node.is_optional() || parts.iter().any(|part| needs_field(part, field))
}

impl<'a> Forced<'a> {
    pub(super) fn rules_out(&self, node: &Expr, mark: Mark) -> bool {
        let result = match mark {
            Mark::Is(value) => only(value),
            Mark::Error => ERROR,
            Mark::Unknown => ANY,
        };
        self.0.get(&node.key).is_some_and(|(_, results)| results & result == 0)
    }

    pub(super) fn nodes(&self) -> impl Iterator<Item = &'a Expr> {
        self.0.values().map(|(node, _)| *node)
    }

    fn is_at_odds(&self) -> bool {
        let all = || self.0.values();
        let absent = all().filter(|(node, results)| *results == FALSE && node.function() == Some("has"));
        let is_needed = |field: &Tree| all().any(|(node, results)| results & ERROR == 0 && needs_field(node, field));
        all().any(|(_, results)| *results == 0) || absent.flat_map(|(test, _)| &test.parts).any(is_needed)
    }

    /// Takes in the demands that leave no choice. Returns the others, each with its ways.
    fn follow(&mut self, mut open: Vec<Demand<'a>>, steps: &mut usize) -> Vec<(Ways<'a>, Demand<'a>)> {
        let mut choices = Vec::new();
        while let Some(demand) = open.pop() {
            *steps += 1;
            match (ways(&demand), &demand) {
                (Some(mut ways), _) if ways.len() == 1 => open.append(&mut ways[0]),
                (Some(ways), _) => choices.push((ways, demand)),
                (None, Demand::Among(node, results)) => self.0.entry(node.key).or_insert((node, ANY)).1 &= results,
                (None, Demand::Need(_)) => {}
            }
        }
        choices
    }

    /// A contradiction among the forced results is found without any branching.
    fn can_meet(mut self, open: Vec<Demand<'a>>, steps: &mut usize) -> bool {
        let choices = self.follow(open, steps);
        if self.is_at_odds() || choices.iter().any(|(ways, _)| ways.is_empty()) {
            return false;
        }
        // A goal ends with the part that it is about, and `follow` meets that first. Branching there fails soonest.
        let mut choices = choices.into_iter();
        let Some((ways, _)) = choices.next().filter(|_| *steps < MOST_STEPS) else { return true };
        let rest: Vec<_> = choices.rev().map(|(_, demand)| demand).collect();
        ways.into_iter().any(|way| self.clone().can_meet([rest.clone(), way].concat(), steps))
    }
}

impl Need {
    pub(super) fn is_possible(&self) -> bool {
        Forced::default().can_meet(vec![Demand::Need(self)], &mut 0)
    }

    pub(super) fn forced(&self) -> Forced<'_> {
        let mut forced = Forced::default();
        forced.follow(vec![Demand::Need(self)], &mut 0);
        forced
    }
}
