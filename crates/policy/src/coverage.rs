//! Which validations and conditions of a policy have been seen to decide an answer.

use std::collections::HashSet;

use fencecheck_kinds::Schema;

use crate::bound::{BoundPolicy, Condition, Location};
use crate::cel::{Binary, Expr, Input, Op};
use crate::flow::paths_of;
use crate::logic::Site;
use crate::trace::{Decider, Mark, Trace};

/// What has been seen of one [`BoundPolicy`].
#[derive(Clone, Debug)]
pub struct Coverage {
    decider: Decider,
    decided: HashSet<(u64, bool)>,
    refused: HashSet<usize>,
    false_ones: HashSet<usize>,
    /// Whether an expression has been seen to fail.
    pub has_failed: bool,
}

/// One condition, and what a test still owes it.
#[derive(Clone, Debug)]
pub struct Covered {
    /// Which.
    pub condition: Condition,
    /// The values with which it has not been seen to decide.
    pub unseen: Vec<bool>,
    /// Whether the schema of each kind makes it constant, so that no request could show more.
    pub is_constant: bool,
    /// Whether it reads nothing but params.
    pub is_about_params: bool,
    /// Whether an engine adds it to each of its policies, so that no test owes it anything.
    pub is_the_engines_own: bool,
}

/// The annotation of a translated policy that has the JSON Pointers of the parts which its engine adds.
pub const NOT_THE_AUTHORS: &str = "fencecheck.invalid/engines-own";

impl Covered {
    /// Whether a request could still show more of it.
    pub fn is_owed(&self) -> bool {
        !self.unseen.is_empty() && !self.is_constant && !self.is_the_engines_own
    }
}

fn is_the_engines_own(policy: &BoundPolicy, location: &Location) -> bool {
    let mut pointers =
        policy.policy["metadata"]["annotations"][NOT_THE_AUTHORS].as_str().unwrap_or_default().split_whitespace();
    !location.is_in_binding && pointers.any(|own| format!("{}/", location.pointer).starts_with(&format!("{own}/")))
}

/// A validation, and whether it has been the reason for a refusal.
#[derive(Clone, Debug)]
pub struct Validation {
    /// Such as `validations[0]`.
    pub name: String,
    /// Where it is written.
    pub location: Location,
    /// Whether it was the first to fail for some request.
    pub has_refused: bool,
    /// Whether it has failed beside others too.
    pub has_been_false: bool,
}

impl Coverage {
    /// For a test, where the first validation to fail decides, since the message is its own.
    pub fn of_a_test() -> Self {
        Self {
            decider: Decider::First,
            decided: HashSet::new(),
            refused: HashSet::new(),
            false_ones: HashSet::new(),
            has_failed: false,
        }
    }

    /// For a comparison, where a validation decides only when no other fails.
    pub fn of_verdicts() -> Self {
        Self { decider: Decider::Alone, ..Self::of_a_test() }
    }

    /// Returns whether the trace shows anything new.
    pub fn add(&mut self, trace: &Trace) -> bool {
        let before = self.decided.len() + self.refused.len();
        self.has_failed |= trace.lets_by() == Mark::Error;
        self.decided.extend(trace.deciding(self.decider));
        self.refused.extend(trace.refusing(self.decider));
        self.false_ones.extend(trace.false_validations().unwrap_or_default());
        self.decided.len() + self.refused.len() > before
    }

    /// Adds what was seen of the same policy elsewhere.
    pub fn absorb(&mut self, other: &Self) {
        self.has_failed |= other.has_failed;
        self.decided.extend(&other.decided);
        self.refused.extend(&other.refused);
        self.false_ones.extend(&other.false_ones);
    }

    pub(crate) fn has_seen(&self, place: u64, value: bool) -> bool {
        self.decided.contains(&(place, value))
    }

    /// Whether the condition at a place has decided a request, either way.
    pub fn has_decided(&self, place: u64) -> bool {
        self.has_seen(place, true) || self.has_seen(place, false)
    }

    /// Each validation.
    pub fn validations(&self, policy: &BoundPolicy) -> Vec<Validation> {
        let all = policy.validations.iter().enumerate();
        all.map(|(at, clause)| Validation {
            name: clause.name.clone(),
            location: clause.location(),
            has_refused: self.refused.contains(&at),
            has_been_false: self.false_ones.contains(&at),
        })
        .collect()
    }

    /// Whether a schema could set any open condition aside.
    pub fn may_have_constants(&self, policy: &BoundPolicy) -> bool {
        policy
            .conditions()
            .iter()
            .any(|(tree, _)| tree.ways().into_iter().any(|value| !self.has_seen(tree.place(), value)))
    }

    /// Each condition. `schemas` are those of the kinds that the policy's rules name.
    pub fn conditions(&self, policy: &BoundPolicy, schemas: &[Schema]) -> Vec<Covered> {
        let (sites, mut all) = (policy.sites(), Vec::new());
        for (tree, condition) in policy.conditions() {
            let unseen: Vec<bool> =
                tree.ways().into_iter().filter(|value| !self.has_seen(tree.place(), *value)).collect();
            let mut uses = sites.iter().filter(|site| site.condition.place() == tree.place());
            // A flag that is left out is an error, so a test still owes it the value that it can have.
            let owes_nothing = |value: bool| tree.function() == Some("has") || !unseen.contains(&value);
            let is_set_aside = |value: bool| unseen.contains(&!value) && owes_nothing(value);
            let is_constant = uses.all(|site| constant_value(site, schemas).is_some_and(is_set_aside));
            let (is_about_params, is_the_engines_own) =
                (is_about_params(&tree), is_the_engines_own(policy, &condition.location));
            all.push(Covered { condition, unseen, is_constant, is_about_params, is_the_engines_own });
        }
        all
    }
}

fn is_about_params(condition: &Expr) -> bool {
    let is_params = |node: &Expr| matches!(node.op, Op::Input(Input::Params(_)));
    condition.any(&is_params)
        && !condition.any(&|node| matches!(node.op, Op::Input(_) | Op::Item(_)) && !is_params(node))
}

/// The value of `has(field)` where the field is required or has a default, and of a flag that is left out when false.
pub(crate) fn constant_value(site: &Site, schemas: &[Schema]) -> Option<bool> {
    let condition = &site.condition;
    let (field, value) = match (&condition.op, &condition.parts[..]) {
        (_, [field]) if condition.function() == Some("has") => {
            return holds_of(field, site, &|input, keys| is_always_there(input, keys, schemas)).then_some(true);
        }
        (Op::Binary(Binary::Equal), [field, flag]) => (field, flag.literal()?.as_bool()?),
        (Op::Binary(Binary::NotEqual), [field, flag]) => (field, !flag.literal()?.as_bool()?),
        _ => (condition, true),
    };
    let is_never_false = |input: Input, keys: &[String]| {
        let mut having = schemas.iter().filter(|schema| schema.holds_at(keys).is_some()).peekable();
        matches!(input, Input::Object | Input::OldObject)
            && having.peek().is_some()
            && having.all(|it| it.is_never_false(keys))
    };
    (matches!(field.op, Op::Select(_)) && holds_of(field, site, &is_never_false)).then_some(value)
}

/// Whether something holds of each path that a field may be at.
pub(crate) fn holds_of(field: &Expr, site: &Site, holds: &dyn Fn(Input, &[String]) -> bool) -> bool {
    let paths = paths_of(field, &site.loops());
    !paths.is_empty() && paths.iter().all(|path| !path.steps.is_empty() && holds(path.input, &path.keys()))
}

/// In each kind that has the field's parent, of which there must be one.
fn in_each(schemas: &[Schema], keys: &[String], holds: fn(&Schema, &[String]) -> bool) -> bool {
    let mut having = schemas.iter().filter(|schema| schema.holds_at(&keys[..keys.len() - 1]).is_some()).peekable();
    having.peek().is_some() && having.all(|schema| holds(schema, keys))
}

fn is_always_there(input: Input, keys: &[String], schemas: &[Schema]) -> bool {
    match input {
        Input::Request => {
            matches!(keys.join(".").as_str(), "operation" | "userInfo" | "userInfo.username" | "userInfo.groups")
        }
        Input::Namespace => matches!(keys.join(".").as_str(), "metadata" | "metadata.labels" | "metadata.name"),
        Input::Object | Input::OldObject => in_each(schemas, keys, Schema::is_always_there),
        _ => false,
    }
}
