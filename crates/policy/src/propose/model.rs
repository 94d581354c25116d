//! What an expression is expected to come to for a proposal.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::HashMap;

use itertools::Itertools;
use serde_json::{Value, json};

use super::forced::Forced;
use super::functions::{binary, call};
use super::proposal::Proposal;
use super::start::Surroundings;
use super::value::{Data, Grip, Guess, Item, Origin, number};
use crate::cel::{Binary, Expr, Input, Macro, Op, Tree, combined_key};
use crate::trace::Mark;

/// The methods that build an authorizer check. Each is a field of the check here.
const OF_A_CHECK: [&str; 8] =
    ["group", "resource", "subresource", "namespace", "name", "path", "check", "serviceAccount"];

pub(super) struct Model<'w> {
    pub proposal: &'w Proposal,
    pub surroundings: &'w Surroundings,
    /// What the goal in hand forces. No edit is proposed toward anything else.
    pub forced: Option<&'w Forced<'w>>,
    /// By the key of a node, and by that of the items that it was guessed for.
    known: RefCell<HashMap<(u64, u64), Guess<'w>>>,
}

/// The items of the enclosing macros, with those of one more.
pub(super) fn bound_to<'w>(items: &[Item<'w>], enclosing: &Expr, item: &Item<'w>) -> Vec<Item<'w>> {
    let Op::Loop { names, level, .. } = &enclosing.op else { return items.to_vec() };
    let mut inner = items[..*level].to_vec();
    inner.push(item.clone());
    if names.len() == 2 {
        let mut partner = Item::new(item.partner.clone().unwrap_or(Data::Error), item.guess.grip);
        if let Origin::Key(map) = &item.origin {
            partner.origin = Origin::At(map.child(item.guess.data.json().and_then(Value::as_str).unwrap_or("sample")));
        }
        inner.insert(level + usize::from(item.is_a_key), partner);
    }
    inner
}

/// An item of the proposal's own is known by its address. One that an expression has made has no key.
fn key_of(items: &[Item<'_>]) -> Option<u64> {
    items.iter().try_fold(0, |key, Item { guess, .. }| {
        let address = match guess.data {
            Data::Json(Cow::Borrowed(value)) => std::ptr::from_ref(value).addr(),
            Data::Error => 0,
            _ => return None,
        };
        Some(combined_key((key, address, guess.grip)))
    })
}

fn fixed<'w>(data: Data<'w>) -> Guess<'w> {
    Guess { data, grip: Grip::Fixed }
}

fn grip_of(parts: &[Guess<'_>]) -> Grip {
    let is_a_fixed_error = |part: &Guess<'_>| matches!(part.data, Data::Error) && part.grip == Grip::Fixed;
    if parts.iter().any(is_a_fixed_error) {
        Grip::Fixed
    } else {
        parts.iter().fold(Grip::Fixed, |grip, part| grip.and(part.grip))
    }
}

fn listed(items: Vec<Guess<'_>>) -> Guess<'_> {
    Guess { grip: grip_of(&items), data: Data::list(items.into_iter().map(|item| item.data).collect()) }
}

fn together<'w>(parts: &[Guess<'w>], result: impl FnOnce(&[&Value]) -> Data<'w>) -> Guess<'w> {
    let grip = grip_of(parts);
    let data = match parts.iter().map(|part| part.data.json()).collect::<Option<Vec<_>>>() {
        Some(values) => result(&values),
        None if parts.iter().any(|part| matches!(part.data, Data::Error)) => Data::Error,
        None => Data::Unknown,
    };
    Guess { data, grip }
}

impl<'w> Model<'w> {
    pub(super) fn new(proposal: &'w Proposal, surroundings: &'w Surroundings) -> Self {
        Self { proposal, surroundings, forced: None, known: RefCell::default() }
    }

    pub(super) fn under(self, forced: &'w Forced<'w>) -> Self {
        Self { forced: Some(forced), ..self }
    }

    pub(super) fn is_ruled_out(&self, node: &Expr, value: bool) -> bool {
        self.forced.is_some_and(|forced| forced.rules_out(node, Mark::Is(value)))
    }

    pub(super) fn mark(&self, node: &Expr, items: &[Item<'w>]) -> Mark {
        self.guess(node, items).data.mark()
    }

    pub(super) fn json(&self, node: &Expr, items: &[Item<'w>]) -> Option<Value> {
        self.guess(node, items).data.json().cloned()
    }

    pub(super) fn guess(&self, node: &Expr, items: &[Item<'w>]) -> Guess<'w> {
        let Some(key) = (node.size > 2).then(|| key_of(items)).flatten().map(|items| (node.key, items)) else {
            return self.anew(node, items);
        };
        if let Some(known) = self.known.borrow().get(&key) {
            return known.clone();
        }
        let guess = self.anew(node, items);
        self.known.borrow_mut().insert(key, guess.clone());
        guess
    }

    fn each(&self, parts: &[Tree], items: &[Item<'w>]) -> Vec<Guess<'w>> {
        parts.iter().map(|part| self.guess(part, items)).collect()
    }

    fn anew(&self, node: &Expr, items: &[Item<'w>]) -> Guess<'w> {
        let (parts, first) = (&node.parts[..], || self.guess(&node.parts[0], items));
        match &node.op {
            Op::Literal(value) => fixed(Data::of(value.clone())),
            Op::Name(name) => fixed(Data::of(name.as_str())),
            Op::Verbatim(text) => fixed(text.trim_end_matches('u').parse::<i64>().map_or(Data::Unknown, Data::of)),
            Op::Input(input) => self.input(*input),
            Op::Item(level) => items[*level].guess.clone(),
            Op::Variable(_) => self.guess(&parts[0], &[]),
            Op::Term(_) | Op::IfPresent => first(),
            Op::Select(name) | Op::OptionalSelect(name) => self.field(first(), name, node.is_optional()),
            Op::Index | Op::OptionalIndex => self.indexed(first(), &self.guess(&parts[1], items), node.is_optional()),
            Op::List => {
                let is_left_out =
                    |(part, item): &(&Tree, Guess<'w>)| part.op == Op::IfPresent && matches!(item.data, Data::Absent);
                listed(
                    parts
                        .iter()
                        .zip(self.each(parts, items))
                        .filter(|entry| !is_left_out(entry))
                        .map(|(_, item)| item)
                        .collect(),
                )
            }
            Op::Map => together(&self.each(parts, items), |values| {
                Data::of(
                    values
                        .iter()
                        .tuples()
                        .map(|(key, value)| (key.as_str().unwrap_or_default(), (*value).clone()))
                        .collect::<Value>(),
                )
            }),
            Op::Not => Guess { data: Data::of_mark(first().data.mark().negated()), grip: first().grip },
            Op::Negate => {
                together(&[first()], |values| values[0].as_f64().map_or(Data::Error, |value| Data::of(number(-value))))
            }
            Op::And | Op::Or => self.junction(node.op == Op::Or, parts, items),
            Op::If => self.choice(parts, items),
            Op::Binary(operator) => self.binary(*operator, self.each(parts, items)),
            Op::Loop { kind, .. } => self.each_item(*kind, node, items),
            Op::Call(name) | Op::Method(name) => self.call(name, parts, items),
            Op::Struct(..) => together(&self.each(parts, items), |_| Data::Unknown),
        }
    }

    fn input(&self, input: Input) -> Guess<'w> {
        if input == Input::Authorizer {
            return fixed(Data::of(json!({"requestResource": {"requestResource": true}})));
        }
        let can_change = self.proposal.schema(input, self.surroundings).is_some();
        Guess {
            data: Data::Json(Cow::Borrowed(self.proposal.seen(input))),
            grip: if can_change { Grip::Whole(input) } else { Grip::Fixed },
        }
    }

    /// `name` is that of the field, if the key is a text.
    fn grip_below(&self, parent: &Guess<'w>, name: Option<&str>, key: Grip) -> Grip {
        match (parent.grip, name) {
            (Grip::Whole(_), Some("kind" | "apiVersion")) => Grip::Fixed,
            (Grip::Whole(Input::Request), Some("userInfo")) if self.proposal.start.is_user_fixed => Grip::Fixed,
            (Grip::Whole(Input::Request), Some(name)) if !matches!(name, "userInfo" | "name" | "namespace") => {
                Grip::Fixed
            }
            (Grip::Fixed, _) if parent.data.json().is_none_or(Value::is_null) => Grip::Fixed,
            (grip, _) => grip.and(key),
        }
    }

    fn field(&self, parent: Guess<'w>, name: &str, is_optional: bool) -> Guess<'w> {
        let data = match &parent.data {
            data @ (Data::Json(_) | Data::Made(_)) => data.field(name).unwrap_or_else(|| missing(is_optional)),
            unusable => unusable.clone(),
        };
        Guess { data, grip: self.grip_below(&parent, Some(name), Grip::Fixed) }
    }

    fn indexed(&self, parent: Guess<'w>, key: &Guess<'w>, is_optional: bool) -> Guess<'w> {
        let name = key.data.json().and_then(Value::as_str);
        let found = || match name {
            Some(name) => parent.data.field(name),
            None => parent.data.item(key.data.json()?.as_u64()? as usize),
        };
        let data = match (&parent.data, &key.data) {
            (Data::Json(_) | Data::Made(_), Data::Json(_)) => found().unwrap_or_else(|| missing(is_optional)),
            (Data::Json(_) | Data::Made(_), unusable) | (unusable, _) => unusable.clone(),
        };
        Guess { data, grip: self.grip_below(&parent, name, key.grip) }
    }

    fn junction(&self, settled_by: bool, parts: &[Tree], items: &[Item<'w>]) -> Guess<'w> {
        let mut all = Vec::new();
        for part in parts {
            let guess = self.guess(part, items);
            if guess.grip == Grip::Fixed && guess.data.mark() == Mark::Is(settled_by) {
                return guess;
            }
            all.push(guess);
        }
        let mark = Mark::of_junction(settled_by, all.iter().map(|part| part.data.mark()));
        Guess { data: Data::of_mark(mark), grip: all.iter().fold(Grip::Fixed, |grip, part| grip.and(part.grip)) }
    }

    fn choice(&self, parts: &[Tree], items: &[Item<'w>]) -> Guess<'w> {
        let test = self.guess(&parts[0], items);
        let Mark::Is(value) = test.data.mark() else { return Guess { data: Data::of_mark(test.data.mark()), ..test } };
        let taken = self.guess(&parts[if value { 1 } else { 2 }], items);
        if test.grip == Grip::Fixed { taken } else { Guess { grip: Grip::Open, ..taken } }
    }

    fn binary(&self, operator: Binary, mut sides: Vec<Guess<'w>>) -> Guess<'w> {
        if operator == Binary::Add
            && let Some((first, second)) = sides[0].data.items().zip(sides[1].data.items())
        {
            return Guess { data: Data::list([first, second].concat()), grip: grip_of(&sides) };
        }
        if matches!(operator, Binary::Equal | Binary::NotEqual) {
            let has_null = sides.iter().any(|side| side.data.json() == Some(&Value::Null));
            for side in &mut sides {
                match (&side.data, side.grip) {
                    (Data::Absent, _) => side.data = Data::of(json!({"optional": "none"})),
                    (_, Grip::Whole(_)) if has_null => side.grip = Grip::Fixed,
                    _ => {}
                }
            }
        }
        together(&sides, |values| binary(operator, values[0], values[1]).map_or(Data::Error, Data::of))
    }

    fn each_item(&self, kind: Macro, node: &Expr, items: &[Item<'w>]) -> Guess<'w> {
        let list = self.guess(&node.parts[0], items);
        if let (Macro::Other("optMap" | "optFlatMap"), Data::Json(_) | Data::Made(_)) = (kind, &list.data) {
            let result = self.guess(&node.parts[1], &bound_to(items, node, &Item::new(list.data, list.grip)));
            return Guess { grip: result.grip.and(list.grip), ..result };
        }
        let Some(entries) = list.entries() else {
            return Guess { data: if list.data.json().is_some() { Data::Error } else { list.data }, grip: list.grip };
        };
        let rows = entries.iter().map(|entry| self.each(&node.parts[1..], &bound_to(items, node, entry))).collect_vec();
        let grip = rows.iter().flatten().fold(list.grip, |grip, part| grip.and(part.grip));
        let is_kept = |row: &[Guess<'w>]| kind == Macro::Map && row.len() == 1 || row[0].data.mark() != Mark::Is(false);
        let kept = entries.iter().zip(&rows).filter(|(_, row)| is_kept(row));
        let result = |(entry, row): (&Item<'w>, &Vec<Guess<'w>>)| match kind {
            Macro::Filter if row[0].data.mark() == Mark::Is(true) => entry.guess.clone(),
            _ => row[row.len() - 1].clone(),
        };
        let data = match kind {
            Macro::Filter | Macro::Map => listed(kept.map(result).collect()).data,
            Macro::Other(_) => Data::Unknown,
            _ => Data::of_mark(Mark::of_quantifier(kind, rows.iter().map(|row| row[0].data.mark()))),
        };
        Guess { data, grip }
    }

    fn call(&self, name: &str, parts: &[Tree], items: &[Item<'w>]) -> Guess<'w> {
        if let ("has", [field]) = (name, parts)
            && let Op::Select(key) = &field.op
        {
            let parent = self.guess(&field.parts[0], items);
            let is_null = parent.data.json() == Some(&Value::Null);
            let found = self.field(parent, key, !is_null);
            return Guess { data: presence(found.data), grip: found.grip };
        }
        let arguments = self.each(parts, items);
        match (name, &arguments[..]) {
            ("dyn" | "optional.of", [value]) => value.clone(),
            ("optional.none", []) => fixed(Data::Absent),
            ("hasValue", [value]) => Guess { data: presence(value.data.clone()), grip: value.grip.and(Grip::Fixed) },
            ("value", [Guess { data: Data::Absent, grip }]) => Guess { data: Data::Error, grip: *grip },
            ("or" | "orValue", [Guess { data: Data::Absent, grip }, default]) => {
                Guess { data: default.data.clone(), grip: grip.and(default.grip) }
            }
            ("value" | "or" | "orValue", [value, ..]) => value.clone(),
            ("allowed" | "errored", [check]) => self.answer(name, check),
            (_, [_, ..]) if OF_A_CHECK.contains(&name) && parts[0].uses(Input::Authorizer) => {
                together(&arguments, |values| {
                    let mut check = values[0].as_object().cloned().unwrap_or_default();
                    check.retain(|key, value| key != "requestResource" || *value == true);
                    check.insert(name.into(), values[values.len() - 1].clone());
                    Data::of(check)
                })
            }
            _ => together(&arguments, |values| call(name, values)),
        }
    }

    /// What a user whom the search has not made up may do, only the server knows.
    fn answer(&self, method: &str, check: &Guess<'w>) -> Guess<'w> {
        let data = match check.data.json() {
            None => check.data.clone(),
            Some(_) if method == "errored" => return fixed(Data::of(false)),
            Some(check) if self.proposal.start.is_user_fixed || check.get("serviceAccount").is_some() => Data::Unknown,
            Some(check) => Data::of(
                self.proposal.grants.contains(check)
                    || self.proposal.user.groups.iter().any(|group| group == "system:masters"),
            ),
        };
        Guess { data, grip: Grip::Open }
    }
}

fn missing<'w>(is_optional: bool) -> Data<'w> {
    if is_optional { Data::Absent } else { Data::Error }
}

fn presence(data: Data<'_>) -> Data<'_> {
    match data {
        Data::Json(_) | Data::Made(_) => Data::of(true),
        Data::Absent => Data::of(false),
        unusable => unusable,
    }
}
