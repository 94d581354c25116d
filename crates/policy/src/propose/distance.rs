//! How far a proposal is from what a goal needs, and what might bring it closer.

use itertools::Itertools;

use super::forced::Forced;
use super::model::{Model, bound_to};
use super::need::Need;
use super::proposal::Plan;
use super::value::{Data, Grip, Item, Origin};
use crate::cel::{Expr, Macro, Op, Tree};
use crate::logic::Logic;
use crate::trace::Mark;

/// The distance of what no request of a target can meet.
pub(super) const NEVER: u32 = 1 << 20;
const WEIGHT_OF_A_FORCED_RESULT: u32 = 16;

fn sum(distances: impl IntoIterator<Item = u32>) -> u32 {
    let mut total = 0;
    for distance in distances {
        total += distance;
        if total >= NEVER {
            return NEVER;
        }
    }
    total
}

fn least(distances: impl IntoIterator<Item = u32>) -> u32 {
    let mut best = NEVER;
    for distance in distances {
        best = best.min(distance);
        if best == 0 {
            break;
        }
    }
    best
}

impl<'w> Model<'w> {
    /// Roughly how many edits are missing. What the model cannot tell counts as met, so that the server is asked.
    pub(super) fn distance(&self, need: &Need, items: &[Item<'w>]) -> u32 {
        match need {
            Need::IsNot(node, _) | Need::Fails(node) if matches!(self.guess(node, items).data, Data::Error) => 0,
            Need::Is(node, wanted) => self.distance_to(node, items, *wanted),
            Need::IsNot(node, value) => self.distance_to(node, items, !value),
            Need::Fails(node) => {
                if self.guess(node, items).grip == Grip::Fixed {
                    NEVER
                } else {
                    1
                }
            }
            Need::All(needs) => sum(needs.iter().map(|need| self.distance(need, items))),
            Need::Any(needs) => least(needs.iter().map(|need| self.distance(need, items))),
            Need::OneItem { quantifier, index, own, others } => {
                let list = self.guess(&quantifier.parts[0], items);
                let (present, is_open) = (list.entries().unwrap_or_default(), list.grip != Grip::Fixed);
                let of = |need: &Need, item: &Item<'w>| self.distance(need, &bound_to(items, quantifier, item));
                let as_other =
                    present.iter().map(|item| of(others, item).min(if is_open { 2 } else { NEVER })).collect_vec();
                let rest = |chosen: usize| {
                    sum(as_other.iter().enumerate().filter(|(at, _)| *at != chosen).map(|(_, distance)| *distance))
                };
                let chosen = present.iter().enumerate().filter(|(at, _)| index.is_none_or(|index| index == *at));
                let with_a_new_one =
                    is_open.then(|| sum([2, of(own, &Item::spare(Origin::Unknown)), rest(usize::MAX)]));
                least(chosen.map(|(at, item)| sum([of(own, item), rest(at)])).chain(with_a_new_one))
            }
        }
    }

    /// The distance, where a forced result counts for more than the needs that meeting it may bring to light.
    pub(super) fn remoteness(&self, need: &Need) -> u32 {
        let unmet =
            |forced: &Forced<'_>| forced.nodes().filter(|node| forced.rules_out(node, self.mark(node, &[]))).count();
        match self.distance(need, &[]) {
            0 => 0,
            distance => sum([distance, WEIGHT_OF_A_FORCED_RESULT * self.forced.map_or(0, unmet) as u32]),
        }
    }

    /// The same as a distance of 0, and quicker to deny.
    pub(super) fn is_met(&self, need: &Need) -> bool {
        match need {
            Need::All(needs) => needs.iter().all(|need| self.is_met(need)),
            Need::Any(needs) => needs.iter().any(|need| self.is_met(need)),
            Need::Is(node, wanted) if self.mark(node, &[]) == Mark::Is(!wanted) => false,
            _ => self.distance(need, &[]) == 0,
        }
    }

    fn distance_to(&self, node: &Expr, items: &[Item<'w>], wanted: bool) -> u32 {
        let (guess, parts) = (self.guess(node, items), &node.parts);
        let each = || parts.iter().map(|part| self.distance_to(part, items, wanted));
        match (guess.data.mark(), node.logic()) {
            (mark, _) if mark == Mark::Is(wanted) => 0,
            (Mark::Unknown, Logic::Condition) => 0,
            (Mark::Is(_) | Mark::Error, _) if guess.grip == Grip::Fixed || self.is_ruled_out(node, wanted) => NEVER,
            (_, Logic::Not) => self.distance_to(&parts[0], items, !wanted),
            (_, Logic::Junction(settled_by)) => {
                if settled_by == wanted {
                    least(each())
                } else {
                    sum(each())
                }
            }
            (_, Logic::If) => {
                let by = |test: bool, branch: &Tree| {
                    sum([self.distance_to(&parts[0], items, test), self.distance_to(branch, items, wanted)])
                };
                by(true, &parts[1]).min(by(false, &parts[2]))
            }
            (mark, Logic::Quantifier(kind)) => {
                self.distance_of_items(kind, node, items, wanted).max(u32::from(mark != Mark::Unknown))
            }
            _ if matches!(node.op, Op::Term(_)) => self.distance_to(&parts[0], items, wanted),
            (Mark::Error, _) => 1 + self.causes_of_an_error(node, items).max(1),
            _ => 1,
        }
    }

    /// Each has to be mended, and mending one is progress.
    fn causes_of_an_error(&self, node: &Expr, items: &[Item<'w>]) -> u32 {
        match node.op {
            _ if !matches!(self.guess(node, items).data, Data::Error) => 0,
            Op::Variable(_) => self.causes_of_an_error(&node.parts[0], &[]),
            Op::Loop { .. } => self.causes_of_an_error(&node.parts[0], items).max(1),
            _ => sum(node.parts.iter().map(|part| self.causes_of_an_error(part, items))).max(1),
        }
    }

    fn distance_of_items(&self, kind: Macro, node: &Expr, items: &[Item<'w>], wanted: bool) -> u32 {
        let (list, (settling, result)) = (self.guess(&node.parts[0], items), kind.settled_by());
        let (present, is_open) = (list.entries().unwrap_or_default(), list.grip != Grip::Fixed);
        if matches!(list.data, Data::Error) && wanted != result {
            return self.causes_of_an_error(&node.parts[0], items);
        }
        let of = |item: &Item<'w>, value: bool| self.distance_to(&node.parts[1], &bound_to(items, node, item), value);
        if wanted == result {
            let with_a_new_one = is_open.then(|| sum([1, of(&Item::spare(Origin::Unknown), settling)]));
            return least(present.iter().map(|item| of(item, settling)).chain(with_a_new_one));
        }
        sum(present
            .iter()
            .map(|item| of(item, !settling))
            .map(|distance| if is_open && distance == NEVER { 2 } else { distance }))
    }

    pub(super) fn plans(&self, need: &Need, items: &[Item<'w>]) -> Vec<Plan> {
        if matches!(self.distance(need, items), 0 | NEVER) {
            return Vec::new();
        }
        match need {
            Need::Is(node, wanted) => self.toward(node, items, *wanted),
            Need::IsNot(node, value) => self.toward(node, items, !value),
            Need::Fails(node) => self.spoil(node, items),
            Need::All(needs) => {
                needs.iter().map(|need| self.plans(need, items)).find(|plans| !plans.is_empty()).unwrap_or_default()
            }
            Need::Any(needs) => needs
                .iter()
                .sorted_by_cached_key(|need| self.distance(need, items))
                .flat_map(|need| self.plans(need, items))
                .collect(),
            Need::OneItem { quantifier, index, own, others } => {
                self.plans_for_one_item(quantifier, *index, [own, others], items)
            }
        }
    }

    fn plans_for_one_item(
        &self,
        quantifier: &Expr,
        index: Option<usize>,
        [own, others]: [&Need; 2],
        items: &[Item<'w>],
    ) -> Vec<Plan> {
        let all = self.items_of(&quantifier.parts[0], items);
        let inner = |item: &Item<'w>| bound_to(items, quantifier, item);
        let choices = all.iter().enumerate().filter(|(at, _)| index.is_none_or(|index| index == *at));
        let met = choices.clone().find(|(_, item)| !item.is_spare && self.distance(own, &inner(item)) == 0);
        if let Some((chosen, _)) = met {
            let rest =
                all.iter().enumerate().filter(|(at, item)| *at != chosen && !item.is_spare).map(|(_, item)| item);
            let unmet = rest.filter(|item| self.distance(others, &inner(item)) > 0);
            return unmet
                .flat_map(|item| [self.plans(others, &inner(item)), self.remove_item(item)].concat())
                .collect();
        }
        let of_item = |(_, item): (usize, &Item<'w>)| {
            [self.plans(own, &inner(item)), if item.is_spare { self.add_item(item) } else { Vec::new() }].concat()
        };
        choices.flat_map(of_item).chain(self.mend(&quantifier.parts[0], items)).collect()
    }
}
