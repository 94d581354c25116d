//! Where the values of an expression are in a request, and where the items of a list come from.

use std::rc::Rc;

use fencecheck_kinds::{Holds, tokens};
use itertools::Itertools;
use serde_json::Value;

use super::model::{Model, bound_to};
use super::value::{Data, Grip, Item, Origin, Place};
use crate::cel::{Binary, Expr, Macro, Op, Tree};
use crate::trace::Mark;

/// The functions that give their first argument or else their second.
pub(super) fn passes_on(node: &Expr) -> bool {
    matches!(node.function(), Some("dyn" | "value" | "or" | "orValue" | "optional.of"))
}

impl<'w> Model<'w> {
    /// The branches of a `? :`, the one that is taken first. The other is left out where the test cannot change.
    pub(super) fn branches<'t>(&self, choice: &'t Expr, items: &[Item<'w>]) -> Vec<&'t Tree> {
        let test = self.guess(&choice.parts[0], items);
        let order = if test.data.mark() == Mark::Is(false) { [2, 1] } else { [1, 2] };
        order.into_iter().take(if test.grip == Grip::Fixed { 1 } else { 2 }).map(|at| &choice.parts[at]).collect()
    }

    /// The fields that an expression may stand for.
    pub(super) fn places(&self, node: &Expr, items: &[Item<'w>]) -> Vec<Place> {
        let below = |key: &str| self.places(&node.parts[0], items).iter().map(|parent| parent.child(key)).collect();
        match &node.op {
            Op::Input(input) => Vec::from_iter(
                self.proposal
                    .schema(*input, self.surroundings)
                    .map(|_| Place { input: *input, pointer: String::new() }),
            ),
            Op::Variable(_) => self.places(&node.parts[0], &[]),
            Op::Item(level) => self.places_of(&items[*level]),
            Op::Select(name) | Op::OptionalSelect(name) => {
                below(name.strip_prefix("__").map_or(name, |word| word.trim_end_matches('_')))
            }
            Op::Index | Op::OptionalIndex => match self.json(&node.parts[1], items) {
                Some(Value::String(key)) => below(&key),
                Some(index) if self.places(&node.parts[0], items).is_empty() => {
                    let all = self.items_of(&node.parts[0], items);
                    index
                        .as_u64()
                        .and_then(|at| all.get(at as usize))
                        .map(|item| self.places_of(item))
                        .unwrap_or_default()
                }
                Some(index) => below(&index.to_string()),
                None => below("sample"),
            },
            Op::If => self.branches(node, items).into_iter().flat_map(|branch| self.places(branch, items)).collect(),
            _ if passes_on(node) => node.parts.iter().flat_map(|part| self.places(part, items)).collect(),
            _ => Vec::new(),
        }
    }

    fn places_of(&self, item: &Item<'w>) -> Vec<Place> {
        match &item.origin {
            Origin::At(place) => vec![place.clone()],
            Origin::Made(tree, items) => self.places(tree, items),
            _ => Vec::new(),
        }
    }

    pub(super) fn value_at(&self, place: &Place) -> Option<&'w Value> {
        self.proposal.seen(place.input).pointer(&place.pointer)
    }

    pub(super) fn holds(&self, place: &Place) -> Option<Holds> {
        self.proposal.schema(place.input, self.surroundings)?.holds_at(&tokens(&place.pointer))
    }

    /// Values that the server is likely to take there.
    pub(super) fn examples(&self, place: &Place) -> Vec<Value> {
        let schema = self.proposal.schema(place.input, self.surroundings);
        schema.map(|schema| schema.examples_at(&tokens(&place.pointer))).unwrap_or_default()
    }

    /// The items of a list or the keys of a map, and after them a spare one for each way in which it could grow.
    pub(super) fn items_of(&self, list: &Tree, items: &[Item<'w>]) -> Vec<Item<'w>> {
        let mut all = self.unsorted_items(list, items);
        all.sort_by_key(|item| item.is_spare);
        all
    }

    fn unsorted_items(&self, list: &Tree, items: &[Item<'w>]) -> Vec<Item<'w>> {
        let of_each = |parts: &[Tree]| parts.iter().flat_map(|part| self.unsorted_items(part, items)).collect_vec();
        let spares_of = |part: &Tree| self.unsorted_items(part, items).into_iter().filter(|item| item.is_spare);
        match &list.op {
            Op::Variable(_) => self.unsorted_items(&list.parts[0], &[]),
            Op::Item(level) if let Origin::Made(tree, items) = &items[*level].origin => {
                self.unsorted_items(tree, items)
            }
            Op::Binary(Binary::Add) => of_each(&list.parts),
            Op::List => list.parts.iter().map(|part| self.made_by(part, items)).collect(),
            Op::If => {
                let branches = self.branches(list, items);
                self.unsorted_items(branches[0], items)
                    .into_iter()
                    .chain(branches.get(1).into_iter().flat_map(|other| spares_of(other)))
                    .collect()
            }
            Op::Loop { kind: kind @ (Macro::Filter | Macro::Map), .. } => self
                .unsorted_items(&list.parts[0], items)
                .iter()
                .map(|item| self.through(*kind, list, items, item))
                .collect(),
            _ if passes_on(list) && matches!(self.guess(&list.parts[0], items).data, Data::Absent) => {
                of_each(&list.parts)
            }
            _ if passes_on(list) => of_each(&list.parts[..1]),
            _ => self.own_items(list, items),
        }
    }

    fn made_by(&self, node: &Tree, items: &[Item<'w>]) -> Item<'w> {
        let guess = self.guess(node, items);
        Item { origin: Origin::Made(node.clone(), items.into()), ..Item::new(guess.data, guess.grip) }
    }

    /// What a `filter` or a `map` makes of one item.
    fn through(&self, kind: Macro, node: &Expr, items: &[Item<'w>], item: &Item<'w>) -> Item<'w> {
        let inner = bound_to(items, node, item);
        let mut result =
            if kind == Macro::Map { self.made_by(&node.parts[node.parts.len() - 1], &inner) } else { item.clone() };
        (result.is_spare, result.filtered_by) = (item.is_spare, item.filtered_by.clone());
        let has_a_test = kind == Macro::Filter || node.parts.len() == 3;
        if has_a_test && self.mark(&node.parts[1], &inner) != Mark::Is(true) {
            result.is_spare = true;
            result.filtered_by.get_or_insert_with(|| (node.parts[1].clone(), inner.into()));
        }
        result
    }

    fn own_items(&self, list: &Tree, items: &[Item<'w>]) -> Vec<Item<'w>> {
        let (guess, places) = (self.guess(list, items), self.places(list, items));
        let (mut all, around) = (guess.entries().unwrap_or_default(), Rc::<[Item<'w>]>::from(items));
        let piece = |at: usize| Origin::Piece(list.clone(), Rc::clone(&around), at);
        for (at, item) in all.iter_mut().enumerate().filter(|_| guess.grip != Grip::Fixed) {
            item.origin = match places.first() {
                Some(map) if item.is_a_key => Origin::Key(map.clone()),
                Some(place) => Origin::At(place.child(&at.to_string())),
                None => piece(at),
            };
        }
        let count = all.len();
        let spare = |place: &Place| match (self.holds(place)?, self.value_at(place)) {
            (Holds::Map, _) | (Holds::Anything | Holds::Fields, Some(Value::Object(_))) => {
                Some(Origin::Key(place.clone()))
            }
            (Holds::List | Holds::Anything, _) => Some(Origin::At(place.child(&count.to_string()))),
            _ => None,
        };
        all.extend(places.iter().filter_map(spare).map(Item::spare));
        all.extend((places.is_empty() && guess.grip != Grip::Fixed).then(|| Item::spare(piece(count))));
        all
    }
}
