//! The edits that should bring a condition, or the logic around it, closer to true or to false.

use fencecheck_kinds::Edit;
use ipnet::IpNet;
use itertools::Itertools;
use serde_json::{Value, json};

use super::assign::set;
use super::items::passes_on;
use super::model::{Model, bound_to};
use super::proposal::{Change, Plan};
use super::texts::{meeting, missing};
use super::value::{Data, Grip, Item, Origin, Place, are_equal};
use crate::cel::{Binary, Expr, Input, Macro, Op, Tree};
use crate::trace::Mark;

impl<'w> Model<'w> {
    pub(super) fn flip(&self, node: &Expr, items: &[Item<'w>]) -> Vec<Plan> {
        [true, false].into_iter().flat_map(|value| self.toward(node, items, value)).collect()
    }

    pub(super) fn toward(&self, node: &Expr, items: &[Item<'w>], wanted: bool) -> Vec<Plan> {
        let (guess, parts) = (self.guess(node, items), &node.parts[..]);
        if guess.grip == Grip::Fixed || guess.data.mark() == Mark::Is(wanted) || self.is_ruled_out(node, wanted) {
            return Vec::new();
        }
        match &node.op {
            Op::Not => self.toward(&parts[0], items, !wanted),
            Op::Variable(_) | Op::Term(_) => self.toward(&parts[0], &[], wanted),
            Op::And | Op::Or => {
                let mut each = parts.iter().map(|part| self.toward(part, items, wanted));
                if wanted == (node.op == Op::Or) {
                    each.flatten().collect()
                } else {
                    each.find(|plans| !plans.is_empty()).unwrap_or_default()
                }
            }
            Op::If => [self.toward(self.branches(node, items)[0], items, wanted), self.flip(&parts[0], items)].concat(),
            Op::Loop { kind, .. } if kind.is_a_quantifier() => self.toward_quantifier(*kind, node, items, wanted),
            _ => {
                let own = self.toward_condition(node, items, wanted);
                let general =
                    if matches!(guess.data, Data::Error) { self.mend(node, items) } else { self.vary(node, items) };
                own.into_iter().chain(general).unique().collect()
            }
        }
    }

    fn toward_quantifier(&self, kind: Macro, node: &Expr, items: &[Item<'w>], wanted: bool) -> Vec<Plan> {
        let (list, body, (settling, result)) = (&node.parts[0], &node.parts[1], kind.settled_by());
        let all = self.items_of(list, items);
        let of_item = |item: &Item<'w>, value: bool| self.toward(body, &bound_to(items, node, item), value);
        let mark = |item: &Item<'w>| self.mark(body, &bound_to(items, node, item));
        let has_too_many = kind == Macro::ExistsOne
            && all.iter().filter(|item| !item.is_spare && mark(item) == Mark::Is(true)).count() > 1;
        let mut plans = self.mend(list, items);
        if (wanted == result || kind == Macro::ExistsOne) && !has_too_many {
            plans.extend(all.iter().flat_map(|item| of_item(item, settling)));
            plans.extend(all.iter().filter(|item| item.is_spare).flat_map(|item| self.add_item(item)));
        }
        let in_the_way = all.iter().find(|item| !item.is_spare && mark(item) != Mark::Is(!settling));
        if let Some(item) = in_the_way.filter(|_| wanted != result || has_too_many) {
            plans.extend(of_item(item, !settling).into_iter().chain(self.remove_item(item)));
        }
        plans.extend(tests_in(list).into_iter().flat_map(|test| self.flip(test, items)));
        plans
    }

    fn toward_condition(&self, node: &Expr, items: &[Item<'w>], wanted: bool) -> Vec<Plan> {
        let parts = &node.parts[..];
        match (&node.op, node.function().unwrap_or_default(), parts) {
            (Op::Binary(Binary::Equal), ..) => self.toward_equality(parts, items, wanted),
            (Op::Binary(Binary::NotEqual), ..) => self.toward_equality(parts, items, !wanted),
            (Op::Binary(Binary::In), _, [member, list]) => self.toward_membership(member, list, items, wanted),
            (Op::Binary(_), ..) | (_, "isLessThan" | "isGreaterThan", _) => self.around(parts, items),
            (_, "has" | "hasValue", [field]) => {
                let places = self.places(field, items).into_iter();
                places.flat_map(|place| if wanted { self.fill(&place) } else { self.removals(&place) }).collect()
            }
            (_, function @ ("startsWith" | "endsWith" | "contains" | "matches"), [text, part]) => {
                let (current, own) = (self.text(text, items), self.text(part, items));
                let texts = if wanted { meeting(function, &own, &current) } else { missing(&own, &current) };
                [self.assign_each(text, items, texts), self.assign(part, items, &current.into())].concat()
            }
            (_, "allowed", [check]) => {
                let change = |check: Value| {
                    vec![Change { input: Input::Authorizer, edit: Edit { pointer: String::new(), value: Some(check) } }]
                };
                Vec::from_iter(self.json(check, items).map(change))
            }
            (_, "sets.contains" | "sets.intersects" | "sets.equivalent", [one, other]) => [(one, other), (other, one)]
                .into_iter()
                .flat_map(|(own, theirs)| self.toward_sharing(own, theirs, items))
                .collect(),
            (_, "containsIP" | "containsCIDR", [net, inner]) => {
                let net = self.text(net, items);
                let last = net.parse::<IpNet>().map(|net| net.broadcast().to_string()).unwrap_or_default();
                self.assign_each(
                    inner,
                    items,
                    [net.split('/').next().unwrap_or_default(), &last, &net, "203.0.113.1", "203.0.113.0/24"],
                )
            }
            (_, "isQuantity" | "isURL" | "isIP" | "isCIDR" | "isSemver", [text, ..]) => self.assign_each(
                text,
                items,
                ["1", "https://app.example.com", "192.0.2.1", "192.0.2.0/24", "1.0.0", "other"],
            ),
            (Op::Loop { kind: Macro::Other(_), .. }, ..) => {
                let value = self.guess(&parts[0], items);
                let item =
                    Item { origin: Origin::Made(parts[0].clone(), items.into()), ..Item::new(value.data, value.grip) };
                self.toward(&parts[1], &bound_to(items, node, &item), wanted)
            }
            _ if passes_on(node)
                || matches!(node.op, Op::Item(_) | Op::Select(_) | Op::OptionalSelect(_) | Op::Index) =>
            {
                self.assign(node, items, &wanted.into())
            }
            _ => Vec::new(),
        }
    }

    fn toward_equality(&self, sides: &[Tree], items: &[Item<'w>], are_to_be_equal: bool) -> Vec<Plan> {
        let of_side = |own: &Tree, other: &Tree| {
            let others = match self.json(other, items) {
                Some(value) if are_to_be_equal => vec![value],
                Some(Value::Bool(flag)) => vec![(!flag).into()],
                Some(Value::Number(_)) => return self.around(sides, items),
                Some(Value::String(text)) => vec!["other".into(), format!("{text}-other").into()],
                Some(Value::Array(items)) => vec![json!([]), [&items[..], &["other".into()]].concat().into()],
                _ => Vec::new(),
            };
            self.assign_each(own, items, others)
        };
        [of_side(&sides[0], &sides[1]), of_side(&sides[1], &sides[0])].concat()
    }

    fn toward_membership(&self, member: &Tree, list: &Tree, items: &[Item<'w>], wanted: bool) -> Vec<Plan> {
        let (all, value) = (self.items_of(list, items), self.json(member, items));
        let values = all.iter().filter(|item| !item.is_spare).filter_map(|item| item.guess.data.json().cloned());
        let mut plans =
            if wanted { self.assign_each(member, items, values) } else { self.assign(member, items, &"other".into()) };
        let Some(value) = value else { return plans };
        for item in all.iter().rev() {
            let is_it = !item.is_spare && item.guess.data.json().is_some_and(|own| are_equal(own, &value));
            if wanted {
                plans.extend(self.assign_item(item, &value));
            } else if is_it {
                plans.extend(
                    self.assign_item(item, &"other".into())
                        .into_iter()
                        .filter(|_| !item.is_a_key)
                        .chain(self.remove_item(item)),
                );
            }
        }
        // A struct is a map to `in`.
        let fields = self.places(list, items).into_iter().filter_map(|parent| Some(parent.child(value.as_str()?)));
        plans.into_iter().chain(fields.filter(|_| wanted).flat_map(|field| self.fill(&field))).collect()
    }

    fn toward_sharing(&self, own: &Tree, theirs: &Tree, items: &[Item<'w>]) -> Vec<Plan> {
        let (Some(Value::Array(theirs)), all) = (self.json(theirs, items), self.items_of(own, items)) else {
            return Vec::new();
        };
        let each = all.iter().rev().cartesian_product(theirs.iter().cloned().chain(["other".into()]));
        let one_more = each.flat_map(|(item, value)| self.assign_item(item, &value));
        let removals = all.iter().filter(|item| !item.is_spare).flat_map(|item| self.remove_item(item));
        self.assign(own, items, &theirs.clone().into()).into_iter().chain(one_more).chain(removals).collect()
    }

    /// Takes a field away, or else what holds it. A default may give way to another form of that.
    fn removals(&self, place: &Place) -> Vec<Plan> {
        let parent =
            place.pointer.rsplit_once('/').map(|(parent, _)| Place { input: place.input, pointer: parent.into() });
        let is_a_default =
            self.value_at(place).is_some() && self.proposal.written(place.input).pointer(&place.pointer).is_none();
        let others = parent.iter().filter(|_| is_a_default).flat_map(|parent| self.fill(parent)).collect_vec();
        [place.clone()].into_iter().chain(parent).map(|place| set(&place, None)).chain(others).collect()
    }

    /// The fields that an expression reads, for each item of its lists.
    pub(super) fn fields_read(&self, node: &Expr, items: &[Item<'w>]) -> Vec<Place> {
        let of_parts = |parts: &[Tree], items: &[Item<'w>]| {
            parts.iter().flat_map(|part| self.fields_read(part, items)).collect_vec()
        };
        let own = self.places(node, items).into_iter().filter(|place| !place.pointer.is_empty());
        let inner = match &node.op {
            Op::Variable(_) => of_parts(&node.parts, &[]),
            Op::Item(level) => match &items[*level].origin {
                Origin::Made(tree, items) | Origin::Piece(tree, items, _) => self.fields_read(tree, items),
                _ => Vec::new(),
            },
            Op::Select(_) | Op::OptionalSelect(_) => Vec::new(),
            Op::Index | Op::OptionalIndex if !self.places(node, items).is_empty() => of_parts(&node.parts[1..], items),
            Op::Loop { .. } => {
                let each = self.items_of(&node.parts[0], items).into_iter();
                let of_items = each.flat_map(|item| of_parts(&node.parts[1..], &bound_to(items, node, &item)));
                of_items.chain(of_parts(&node.parts[..1], items)).collect()
            }
            _ => of_parts(&node.parts, items),
        };
        own.chain(inner).unique().collect()
    }

    /// Gives an expression what it fails for want of.
    pub(super) fn mend(&self, node: &Expr, items: &[Item<'w>]) -> Vec<Plan> {
        if !matches!(self.guess(node, items).data, Data::Error) {
            return Vec::new();
        }
        let (is_a_presence_test, places) = (node.function() == Some("has"), self.places(node, items));
        let own = match (&node.op, &node.parts[..]) {
            (Op::Variable(_), [definition]) => return self.mend(definition, &[]),
            (Op::Item(level), _) => self.add_item(&items[*level]),
            (_, [field]) if is_a_presence_test => {
                return field.parts.iter().flat_map(|parent| self.mend(parent, items)).collect();
            }
            (Op::Loop { .. }, [list, rest @ ..]) => {
                let present =
                    self.items_of(list, items).into_iter().filter(|item| !item.is_spare || item.filtered_by.is_some());
                let of_items = present
                    .cartesian_product(rest)
                    .flat_map(|(item, part)| self.mend(part, &bound_to(items, node, &item)));
                return self.mend(list, items).into_iter().chain(of_items).collect();
            }
            (Op::Index | Op::Call(_) | Op::Method(_), _) if places.is_empty() => {
                self.assign_each(node, items, [json!("sample"), json!(1)])
            }
            _ => places.iter().flat_map(|place| self.fill(place)).collect(),
        };
        let below = node.parts.iter().filter(|_| !matches!(node.op, Op::Select(_)) || places.is_empty());
        own.into_iter().chain(below.flat_map(|part| self.mend(part, items))).collect()
    }

    /// Other values for each field that an expression reads, and each without its value.
    pub(super) fn vary(&self, node: &Expr, items: &[Item<'w>]) -> Vec<Plan> {
        let fields = self.fields_read(node, items);
        let is_new = |place: &Place, value: &Value| self.value_at(place) != Some(value);
        let others = fields.iter().flat_map(|place| {
            let mut values = self.examples(place);
            // A function that the model does not know may be a check of the text's form.
            if values.first().is_some_and(Value::is_string) && matches!(self.guess(node, items).data, Data::Unknown) {
                values.splice(0..0, ["Not valid!".into(), "a.b".into(), "a".repeat(64).into()]);
            }
            values.into_iter().filter(|value| is_new(place, value)).map(|value| set(place, Some(value))).collect_vec()
        });
        let removals = fields.iter().filter(|place| self.value_at(place).is_some()).map(|place| set(place, None));
        others
            .chain(removals)
            .chain(tests_in(node).into_iter().filter(|_| items.is_empty()).flat_map(|test| self.flip(test, items)))
            .collect()
    }

    /// The edits that might make an expression fail.
    pub(super) fn spoil(&self, node: &Expr, items: &[Item<'w>]) -> Vec<Plan> {
        let fields = self.fields_read(node, items);
        let removals = fields.iter().flat_map(|place| self.removals(place));
        let malformed = fields
            .iter()
            .filter(|place| self.value_at(place).is_some_and(Value::is_string))
            .map(|place| set(place, Some("other".into())));
        let parents = fields
            .iter()
            .filter_map(|place| Some(Place { input: place.input, pointer: place.pointer.rsplit_once('/')?.0.into() }));
        let other_parents = parents.flat_map(|parent| self.fill(&parent));
        removals.chain(malformed).chain(other_parents).unique().collect()
    }
}

/// The tests of each `? :` that a value comes through.
fn tests_in(node: &Expr) -> Vec<&Tree> {
    match &node.op {
        Op::If => vec![&node.parts[0]],
        Op::Loop { .. } => tests_in(&node.parts[0]),
        _ => node.parts.iter().flat_map(|part| tests_in(part)).collect(),
    }
}
