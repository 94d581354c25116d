//! The part of a refused object that got it refused, found by comparing it with an allowed one.

use anyhow::Result;
use fencecheck_api::{Api, Object};
use fencecheck_case::{Difference, Layer, Outcome, as_new, differences, differences_in_turn, json_patch_between};
use fencecheck_explore::Nearby;
use fencecheck_identity::User;
use fencecheck_kinds::child;
use fencecheck_runner::Session;
use itertools::Itertools;
use jsonptr::Pointer;
use serde_json::{Value, json};

use crate::goal::{Aim, Goal, MARK, merged};

/// The budget for finding an allowed object: among those of the scenario, and among edits of the refused one.
const MOST_KNOWN: usize = 8;
const MOST_TRIES: usize = 150;

/// A refused object and an allowed one that differ in nothing more than they must.
pub(crate) struct Offence<'g> {
    pub goal: &'g Goal,
    pub api: Api,
    pub nearby: Nearby,
    pub bad: Value,
    pub good: Value,
    pub differences: Vec<Difference>,
}

/// The object with a value at a pointer, or without one.
pub fn with(object: &Value, pointer: &str, value: Option<Value>) -> Value {
    let mut object = object.clone();
    match (Pointer::parse(pointer), value) {
        (Ok(pointer), Some(value)) => drop(pointer.assign(&mut object, value)),
        (Ok(pointer), None) => drop(pointer.delete(&mut object)),
        (Err(_), _) => {}
    }
    object
}

pub(crate) fn is_in_metadata(difference: &Difference) -> bool {
    difference.path.contains("/metadata/")
}

/// The JSON patch that does to a stored object what makes one form of it another. The server drops empty maps.
pub fn patch_between(stored: &Value, from: &Value, to: &Value) -> Value {
    let edits = differences_in_turn(from, to).into_iter();
    json_patch_between(stored, &edits.fold(stored.clone(), |object, it| with(&object, &it.path, it.second)))
}

/// Each value within another, with its pointer, the outermost first.
pub fn parts(value: &Value) -> Vec<(String, &Value)> {
    let mut all = vec![(String::new(), value)];
    let mut at = 0;
    while let Some((pointer, value)) = all.get(at).cloned() {
        let fields = value.as_object().into_iter().flatten().map(|(key, field)| (child(&pointer, key), field));
        let items = value.list("").iter().enumerate().map(|(index, item)| (format!("{pointer}/{index}"), item));
        all.extend(fields.chain(items));
        at += 1;
    }
    all
}

/// A whole list that only one of them has counts for more than one value.
fn distance(one: &Value, other: &Value) -> usize {
    let sides = differences(one, other).into_iter().flat_map(|difference| [difference.first, difference.second]);
    sides.flatten().map(|value| parts(&value).len()).sum()
}

impl<'g> Offence<'g> {
    /// `None` unless the enforcer refuses the object as a new one, and allows one like it. `allowed` are the objects
    /// that the scenario has been allowed to create.
    pub(crate) async fn find(
        session: &Session<'_>,
        api: Api,
        user: &User,
        goal: &'g Goal,
        allowed: &[Value],
    ) -> Result<Option<Self>> {
        let mut bad = match &goal.aim {
            Aim::Create(object) => object.clone(),
            Aim::Change(patch) => as_new(&merged(&goal.live, patch), &Value::Null),
            _ => return Ok(None),
        };
        if goal.name.is_empty() || session.admin().find(&goal.kind.get(&goal.namespace, &goal.name)).await?.is_some() {
            bad["metadata"]["name"] = MARK.into();
        }
        let nearby = Nearby::new(session, &goal.enforcer, &goal.kind, &goal.namespace, user).await?;
        let mut offence = Self { goal, api, nearby, good: Value::Null, bad, differences: Vec::new() };
        if !offence.is_refused(session, &offence.bad).await? {
            return Ok(None);
        }
        let Some(good) = offence.nearest_allowed(session, allowed).await? else { return Ok(None) };
        for Difference { path, first, .. } in differences(&good, &offence.bad).into_iter().rev().take(MOST_TRIES) {
            let milder = with(&offence.bad, &path, first);
            if offence.is_refused(session, &milder).await? {
                offence.bad = milder;
            }
        }
        Ok(Some(Self { differences: differences(&good, &offence.bad), good, ..offence }))
    }

    async fn nearest_allowed(&self, session: &Session<'_>, allowed: &[Value]) -> Result<Option<Value>> {
        let identity =
            json!({"metadata": {"name": self.bad["metadata"]["name"], "namespace": self.bad["metadata"]["namespace"]}});
        let live = Some(as_new(&self.goal.live, &Value::Null)).filter(|_| !self.goal.live.is_null());
        let known = live
            .iter()
            .chain(allowed)
            .filter(|it| it["apiVersion"] == self.bad["apiVersion"] && it.kind() == self.bad.kind());
        let known = known.map(|it| merged(it, &identity)).sorted_by_cached_key(|it| distance(it, &self.bad));
        let edits = self.nearby.edits(&self.bad).into_iter().sorted_by_key(|(edit, _)| edit.value.is_none());
        let edited = self.nearby.passing(&self.bad).into_iter().chain(edits.map(|(_, object)| object));
        let all = known.take(MOST_KNOWN).chain(edited.take(MOST_TRIES));
        // Another label or annotation may only take the object out of the policy's sight.
        for object in all.sorted_by_cached_key(|it| differences(it, &self.bad).iter().any(is_in_metadata)) {
            if self.outcome(session, &object).await? == Outcome::Allowed {
                return Ok(Some(object));
            }
        }
        Ok(None)
    }

    /// Whether the offence is at a pointer, above it or below it.
    pub(crate) fn touches(&self, pointer: &str) -> bool {
        let is_within = |inner: &str, outer: &str| format!("{inner}/").starts_with(&format!("{outer}/"));
        self.differences.iter().any(|it| is_within(&it.path, pointer) || is_within(pointer, &it.path))
    }

    /// The objects that someone might change the refused one into, to have it allowed.
    pub(crate) fn mended_forms(&self) -> Vec<Value> {
        let edited = self.nearby.edits(&self.bad).into_iter().map(|(_, object)| object);
        [self.good.clone()].into_iter().chain(self.nearby.passing(&self.bad)).chain(edited).unique().collect()
    }

    /// What a create of an object of the goal's kind comes to.
    pub(crate) async fn outcome(&self, session: &Session<'_>, object: &Value) -> Result<Outcome> {
        Ok(session.rehearse(&self.api, &self.goal.kind.create(object.clone())).await?.outcome)
    }

    pub(crate) async fn is_refused(&self, session: &Session<'_>, object: &Value) -> Result<bool> {
        Ok(self.outcome(session, object).await?.layer().and_then(Layer::denier) == Some(&self.goal.enforcer))
    }
}
