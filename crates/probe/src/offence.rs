//! The part of a refused object that got it refused, found by comparing it with an allowed one.

use std::rc::Rc;

use anyhow::Result;
use fencecheck_api::{Api, Object};
use fencecheck_case::{Difference, Enforcer, Layer, Outcome, as_new, differences};
use fencecheck_explore::{Space, Words};
use fencecheck_runner::Session;
use itertools::Itertools;
use jsonptr::Pointer;
use serde_json::{Value, json};

use crate::goal::{Aim, Goal, MARK, merged};

const MOST_TRIES: usize = 150;

/// A refused object and an allowed one that differ in nothing more than they must.
pub(crate) struct Offence<'g> {
    pub goal: &'g Goal,
    pub api: Api,
    pub space: Space,
    pub bad: Value,
    pub good: Value,
    pub differences: Vec<Difference>,
}

/// The object with a value at a pointer, or without one.
pub(crate) fn with(object: &Value, pointer: &str, value: Option<Value>) -> Value {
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

/// What an enforcer mentions. Of a webhook only its selector and its match conditions can be read.
pub(crate) async fn words_of(session: &Session<'_>, enforcer: &Enforcer) -> Result<Words> {
    if let Some(policy) = enforcer.policy().and_then(|name| session.installed().policy(name)) {
        return Words::installed(session, &[policy]).await;
    }
    let as_policy = |it: &Value| json!({"spec": {"matchConstraints": it, "matchConditions": it["matchConditions"]}});
    Ok(Words::of(&session.installed().specs_of(enforcer).map(as_policy).collect_vec(), &[]))
}

impl<'g> Offence<'g> {
    /// `None` unless the enforcer refuses the object as a new one, and allows one like it. `allowed` are the objects
    /// that the scenario has been allowed to create.
    pub(crate) async fn find(
        session: &Session<'_>,
        api: Api,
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
        let policies =
            goal.enforcer.policy().and_then(|name| session.installed().policy(name)).into_iter().collect_vec();
        let space = Space::of(session, &goal.kind, &policies, Rc::clone(&goal.words)).await?;
        let mut offence = Self { goal, api, space, good: Value::Null, bad, differences: Vec::new() };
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
        let known = known.map(|it| merged(it, &identity)).sorted_by_cached_key(|it| differences(it, &self.bad).len());
        let edits = self.space.edits(&self.bad).into_iter().take(MOST_TRIES).sorted_by_key(|edit| edit.value.is_none());
        let all = known.take(8).chain(edits.map(|edit| self.space.edited(&self.bad, [&edit])));
        // Another label or annotation may only take the object out of the policy's sight.
        for object in all.sorted_by_cached_key(|it| differences(it, &self.bad).iter().any(is_in_metadata)) {
            if self.outcome(session, &object).await? == Outcome::Allowed {
                return Ok(Some(object));
            }
        }
        Ok(None)
    }

    /// What a create of an object of the goal's kind comes to.
    pub(crate) async fn outcome(&self, session: &Session<'_>, object: &Value) -> Result<Outcome> {
        Ok(session.rehearse(&self.api, &self.goal.kind.create(object.clone())).await?.outcome)
    }

    pub(crate) async fn is_refused(&self, session: &Session<'_>, object: &Value) -> Result<bool> {
        Ok(self.outcome(session, object).await?.layer().and_then(Layer::denier) == Some(&self.goal.enforcer))
    }
}
