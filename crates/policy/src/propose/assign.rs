//! The edits that should give an expression a value.

use std::time::{Duration, UNIX_EPOCH};

use fencecheck_kinds::{Edit, Holds};
use itertools::Itertools;
use serde_json::{Value, json};

use super::functions::{quantity_text, url_part};
use super::items::passes_on;
use super::model::Model;
use super::proposal::{Change, Plan};
use super::texts::{meeting, of_length};
use super::value::{Data, Grip, Item, Origin, Place, number};
use crate::cel::{Binary, Expr, Op, Tree};

/// The budget of items in a list that is made long, and of characters in a text.
const LONGEST_LIST: usize = 300;
const LONGEST_TEXT: usize = 5_000;

pub(super) fn set(place: &Place, value: Option<Value>) -> Plan {
    vec![Change { input: place.input, edit: Edit { pointer: place.pointer.clone(), value } }]
}

impl<'w> Model<'w> {
    pub(super) fn text(&self, node: &Expr, items: &[Item<'w>]) -> String {
        let current =
            self.json(node, items).or_else(|| self.examples(self.places(node, items).first()?).into_iter().next());
        current.as_ref().and_then(Value::as_str).unwrap_or("sample").into()
    }

    pub(super) fn assign_each(
        &self,
        node: &Expr,
        items: &[Item<'w>],
        values: impl IntoIterator<Item = impl Into<Value>>,
    ) -> Vec<Plan> {
        values.into_iter().flat_map(|value| self.assign(node, items, &value.into())).collect()
    }

    /// None of them is sure to work.
    pub(super) fn assign(&self, node: &Expr, items: &[Item<'w>], value: &Value) -> Vec<Plan> {
        if self.guess(node, items).grip == Grip::Fixed {
            return Vec::new();
        }
        let places = self.places(node, items).into_iter().filter(|place| !place.pointer.is_empty());
        let direct = places.map(|place| set(&place, Some(value.clone()).filter(|value| !value.is_null())));
        direct.chain(self.assign_inside(node, items, value).unwrap_or_default()).unique().collect()
    }

    fn assign_inside(&self, node: &Expr, items: &[Item<'w>], value: &Value) -> Option<Vec<Plan>> {
        let parts = &node.parts[..];
        Some(match &node.op {
            Op::Input(_) | Op::Select(_) | Op::OptionalSelect(_) => Vec::new(),
            Op::Variable(_) => self.assign(&parts[0], &[], value),
            Op::Item(level) => self.assign_item(&items[*level], value),
            Op::Not | Op::And | Op::Or | Op::Term(_) => self.toward(node, items, value.as_bool()?),
            Op::Negate => self.assign(&parts[0], items, &number(-value.as_f64()?)),
            Op::If => {
                let branches =
                    self.branches(node, items).into_iter().flat_map(|branch| self.assign(branch, items, value));
                branches.chain(self.flip(&parts[0], items)).collect()
            }
            Op::Index | Op::OptionalIndex => self.assign_at_index(parts, items, value),
            Op::Binary(Binary::Add | Binary::Subtract | Binary::Multiply | Binary::Divide | Binary::Remainder) => {
                [0, 1].into_iter().flat_map(|at| self.assign_operand(node, at, items, value)).flatten().collect()
            }
            _ if passes_on(node) => {
                let default = parts.get(1).is_some_and(|default| self.json(default, items).as_ref() == Some(value));
                let removals = if default { self.assign(&parts[0], items, &Value::Null) } else { Vec::new() };
                [removals, self.assign(&parts[0], items, value)].concat()
            }
            Op::List | Op::Loop { .. } if value.is_array() => {
                self.resize(&node.with(node.op.clone(), parts.to_vec()), items, value.as_array()?.len())
            }
            Op::Call(name) | Op::Method(name) if !value.is_boolean() || name == "bool" => {
                self.assign_argument(name, parts, items, value)?
            }
            _ => self.toward(node, items, value.as_bool()?),
        })
    }

    pub(super) fn assign_item(&self, item: &Item<'w>, value: &Value) -> Vec<Plan> {
        match &item.origin {
            Origin::Unknown => Vec::new(),
            Origin::At(place) => vec![set(place, Some(value.clone()))],
            Origin::Made(tree, items) => self.assign(tree, items, value),
            Origin::Key(map) => {
                let Some(new) = value.as_str().map(|key| map.child(key)) else { return Vec::new() };
                let old = item.guess.data.json().and_then(Value::as_str).map(|key| set(&map.child(key), None));
                let held = item
                    .partner
                    .as_ref()
                    .and_then(Data::json)
                    .cloned()
                    .or_else(|| self.examples(&new).into_iter().next());
                vec![[old.unwrap_or_default(), set(&new, held)].concat()]
            }
            Origin::Piece(list, items, at) => self.assign_piece(list, items, *at, Some(value)),
        }
    }

    fn assign_piece(&self, list: &Expr, items: &[Item<'w>], at: usize, value: Option<&Value>) -> Vec<Plan> {
        let mut pieces = self.json(list, items).and_then(|list| list.as_array().cloned()).unwrap_or_default();
        pieces.resize(pieces.len().max(at.min(LONGEST_LIST) + 1), "sample".into());
        pieces.splice(at.min(LONGEST_LIST)..=at.min(LONGEST_LIST), value.cloned());
        self.assign(list, items, &pieces.into())
    }

    pub(super) fn remove_item(&self, item: &Item<'w>) -> Vec<Plan> {
        match &item.origin {
            Origin::Unknown => Vec::new(),
            Origin::At(place) => vec![set(place, None)],
            Origin::Key(map) => {
                Vec::from_iter(item.guess.data.json().and_then(Value::as_str).map(|key| set(&map.child(key), None)))
            }
            Origin::Made(_, items) => items.last().map(|source| self.remove_item(source)).unwrap_or_default(),
            Origin::Piece(list, items, at) => self.assign_piece(list, items, *at, None),
        }
    }

    /// Puts a spare item into its list.
    pub(super) fn add_item(&self, item: &Item<'w>) -> Vec<Plan> {
        let passing = item.filtered_by.iter().flat_map(|(test, items)| self.toward(test, items, true));
        let own = match &item.origin {
            Origin::At(place) if self.value_at(place).is_none() => self.fill(place),
            Origin::Made(_, items) => {
                items.last().filter(|source| source.is_spare).map(|source| self.add_item(source)).unwrap_or_default()
            }
            Origin::Key(_) | Origin::Piece(..) => {
                ["sample", "other"].iter().flat_map(|text| self.assign_item(item, &(*text).into())).collect()
            }
            _ => Vec::new(),
        };
        passing.chain(own).collect()
    }

    pub(super) fn fill(&self, place: &Place) -> Vec<Plan> {
        self.examples(place).into_iter().map(|value| set(place, Some(value))).collect()
    }

    fn assign_at_index(&self, parts: &[Tree], items: &[Item<'w>], value: &Value) -> Vec<Plan> {
        let (list, index) = (&parts[0], &parts[1]);
        let entries = self.guess(list, items).entries().unwrap_or_default();
        let holding =
            entries.iter().filter(|entry| entry.is_a_key && entry.partner.as_ref().and_then(Data::json) == Some(value));
        let by_key = self.assign_each(index, items, holding.filter_map(|entry| entry.guess.data.json().cloned()));
        let at = self.json(index, items).and_then(|at| at.as_u64()).filter(|_| self.places(list, items).is_empty());
        [by_key, at.map(|at| self.assign_piece(list, items, at as usize, Some(value))).unwrap_or_default()].concat()
    }

    fn assign_operand(&self, node: &Expr, at: usize, items: &[Item<'w>], value: &Value) -> Option<Vec<Plan>> {
        let other = self.json(&node.parts[1 - at], items);
        let own = match (&node.op, value, other.as_ref()?) {
            (_, Value::String(whole), Value::String(other)) if at == 0 => whole.strip_suffix(other.as_str())?.into(),
            (_, Value::String(whole), Value::String(other)) => whole.strip_prefix(other.as_str())?.into(),
            (Op::Binary(operator), result, other) => {
                let (result, other) = (result.as_f64()?, other.as_f64()?);
                number(match (operator, at) {
                    (Binary::Add, _) => result - other,
                    (Binary::Subtract, 0) => result + other,
                    (Binary::Subtract, _) => other - result,
                    (Binary::Multiply, _) => result / other,
                    (Binary::Divide, 0) => result * other,
                    (Binary::Divide, _) => other / result,
                    _ => result + other,
                })
            }
            _ => return None,
        };
        let rounded = own
            .as_f64()
            .filter(|own| own.fract() != 0.0)
            .into_iter()
            .flat_map(|own| [own.floor(), own.ceil()])
            .map(number);
        Some(self.assign_each(&node.parts[at], items, rounded.collect_vec().into_iter().chain([own])))
    }

    /// Undoes a function.
    fn assign_argument(&self, name: &str, parts: &[Tree], items: &[Item<'w>], value: &Value) -> Option<Vec<Plan>> {
        let (first, second) = (parts.first()?, || self.json(parts.get(1)?, items));
        let (current, sign) =
            (self.text(first, items), || second().and_then(|sign| sign.as_str().map(String::from)).unwrap_or_default());
        let values: Vec<Value> = match (name, value) {
            ("size", _) => return Some(self.resize(first, items, value.as_u64()? as usize)),
            ("compareTo", _) => return Some(self.around(parts, items)),
            ("sum" | "min" | "max", _) => {
                return Some(
                    self.items_of(first, items).iter().flat_map(|item| self.assign_item(item, value)).collect(),
                );
            }
            ("lowerAscii", Value::String(text)) => vec![value.clone(), text.to_uppercase().into()],
            ("upperAscii", Value::String(text)) => vec![text.to_lowercase().into(), value.clone()],
            ("trim", Value::String(text)) => vec![value.clone(), format!(" {text}").into()],
            ("string", Value::String(text)) => {
                vec![value.clone(), serde_json::from_str(text).unwrap_or_else(|_| value.clone())]
            }
            ("int" | "uint" | "double" | "bool", _) => vec![value.clone(), value.to_string().into()],
            ("quantity", _) => vec![quantity_text(value.as_f64()?).into()],
            ("duration", _) => vec![format!("{}s", value.as_f64()?).into()],
            ("timestamp", _) => vec![
                humantime::format_rfc3339(UNIX_EPOCH + Duration::from_secs(value.as_u64()?.min(1 << 36)))
                    .to_string()
                    .into(),
            ],
            ("add", _) => vec![number(value.as_f64()? - second()?.as_f64()?)],
            ("sub", _) => vec![number(value.as_f64()? + second()?.as_f64()?)],
            ("family", _) => vec!["192.0.2.1".into(), "2001:db8::1".into()],
            ("prefixLength", _) => vec![format!("0.0.0.0/{value}").into()],
            ("split", Value::Array(pieces)) => vec![pieces.iter().filter_map(Value::as_str).join(&sign()).into()],
            ("join", Value::String(text)) => vec![text.split(&sign()).collect(), json!([text])],
            ("find" | "findAll", _) => meeting("matches", &sign(), &current)
                .into_iter()
                .map_into()
                .chain([value.clone(), "other".into()])
                .collect(),
            ("indexOf" | "lastIndexOf", _) => meeting("contains", &sign(), &current)
                .into_iter()
                .chain([current.replace(&sign(), "")])
                .map_into()
                .collect(),
            ("replace", Value::String(text)) => {
                vec![format!("{}{text}", sign()).into(), format!("{text}{}", sign()).into(), value.clone()]
            }
            ("substring" | "charAt", Value::String(text)) => {
                vec![(of_length(&current, (second()?.as_u64()? as usize).min(LONGEST_TEXT)) + text).into()]
            }
            (_, Value::String(text)) => {
                let mut url =
                    Some(current).filter(|url| url.contains("://")).unwrap_or_else(|| "https://app.example.com".into());
                let part = url_part(&url, name).map(|range| {
                    url.replace_range(range, &if name == "getPort" { format!(":{text}") } else { text.clone() })
                });
                vec![part.map_or_else(|| value.clone(), |()| url.replace("::", ":").into())]
            }
            _ => vec![value.clone()],
        };
        Some(self.assign_each(first, items, values))
    }

    /// Puts each side of a comparison at the other, just below it and just above it.
    pub(super) fn around(&self, sides: &[Tree], items: &[Item<'w>]) -> Vec<Plan> {
        let near = |own: &Tree, other: &Tree| {
            let values = match self.json(other, items) {
                Some(Value::String(text)) => vec![text.as_str().into(), format!("{text}a").into(), "0".into()],
                limit => {
                    let Some(limit) = limit.and_then(|limit| limit.as_f64()) else { return Vec::new() };
                    let step = if limit.fract() == 0.0 { 1.0 } else { 0.001 };
                    [limit, limit + step, limit - step, limit * 2.0].map(number).to_vec()
                }
            };
            self.assign_each(own, items, values)
        };
        let [one, other] = sides else { return Vec::new() };
        [near(one, other), near(other, one)].concat()
    }

    fn resize(&self, list: &Tree, items: &[Item<'w>], size: usize) -> Vec<Plan> {
        let whole = self
            .places(list, items)
            .into_iter()
            .flat_map(|place| self.resized(&place, size).into_iter().map(move |value| set(&place, Some(value))));
        let mut plans = whole.collect_vec();
        match self.json(list, items) {
            Some(Value::String(text)) if size <= LONGEST_TEXT => {
                plans.extend(self.assign(list, items, &of_length(&text, size).into()))
            }
            Some(Value::Array(mut pieces)) if list.defined().function() == Some("split") && size <= LONGEST_LIST => {
                pieces.resize(size, "sample".into());
                plans.extend(self.assign(list, items, &pieces.into()));
            }
            _ => {
                let (spare, present): (Vec<_>, Vec<_>) =
                    self.items_of(list, items).into_iter().partition(|item| item.is_spare);
                plans.extend(
                    present.iter().rev().filter(|_| present.len() > size).flat_map(|item| self.remove_item(item)),
                );
                for item in spare.iter().filter(|_| present.len() < size) {
                    plans.extend(self.grown_by(item, size - present.len()).into_iter().chain(self.add_item(item)));
                }
            }
        }
        plans
    }

    /// One of the lists that a sum is made of, with more items.
    fn grown_by(&self, spare: &Item<'w>, more: usize) -> Option<Plan> {
        let Origin::At(Place { input, pointer }) = &spare.origin else { return None };
        let (list, count) = pointer.rsplit_once('/')?;
        let list = Place { input: *input, pointer: list.into() };
        Some(set(&list, Some(self.resized(&list, count.parse::<usize>().ok()? + more)?)))
    }

    fn resized(&self, place: &Place, size: usize) -> Option<Value> {
        let (holds, current) =
            (self.holds(place)?, self.proposal.written(place.input).pointer(&place.pointer).or(self.value_at(place)));
        let example = self.examples(&place.child("0")).into_iter().next().unwrap_or_default();
        match (holds, current) {
            (Holds::Text, _) | (_, Some(Value::String(_))) => {
                (size <= LONGEST_TEXT).then(|| of_length(current.and_then(Value::as_str).unwrap_or("a"), size).into())
            }
            _ if size > LONGEST_LIST => None,
            (Holds::Map, _) => {
                let present = current
                    .and_then(Value::as_object)
                    .into_iter()
                    .flatten()
                    .map(|(key, value)| (key.clone(), value.clone()));
                Some(present.chain((0..size).map(|at| (format!("sample-{at}"), example.clone()))).take(size).collect())
            }
            _ => {
                let present = current.and_then(Value::as_array).cloned().unwrap_or_default();
                let like = present.first().cloned().unwrap_or(example);
                let distinct = |at: usize| {
                    like.as_str().filter(|_| at > 0).map_or_else(|| like.clone(), |text| format!("{text}{at}").into())
                };
                Some((0..size).map(|at| present.get(at).cloned().unwrap_or_else(|| distinct(at))).collect())
            }
        }
    }
}
