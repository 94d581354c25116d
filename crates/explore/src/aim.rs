//! What a search is asked for, and what it comes to.

use std::collections::BTreeMap;

use fencecheck_identity::User;
use fencecheck_policy::Coverage;
use serde_json::Value;

use crate::case::Found;
use crate::subjects::Variant;

/// What a search is for.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Aim {
    /// A case for each way in which each condition decides, and for each variant.
    #[default]
    NewTest,
    /// For each variant, a case that the server shows to catch it. Only the scenario's own principals act.
    Catching,
    /// Requests that decide what differs from the variants, or all of a policy that has none.
    Comparison,
}

/// What to look for.
#[derive(Default)]
pub struct Search {
    /// Why.
    pub aim: Aim,
    /// The names of installed policies and webhooks.
    pub policies: Vec<String>,
    /// Other forms of them.
    pub variants: Vec<Variant>,
    /// Objects to start from, in place of the smallest of their kinds.
    pub seeds: Vec<Value>,
    /// The params that were made up, which a case may change.
    pub made_up: Vec<Value>,
    /// Namespaces to repeat each request in.
    pub namespaces: Vec<String>,
    /// Users to repeat it as.
    pub users: Vec<User>,
}

/// What a search came to.
#[derive(Default)]
pub struct Findings {
    /// The cases. Each target's plainest comes first.
    pub cases: Vec<Found>,
    /// What no case was found for.
    pub unreached: Vec<String>,
    /// Requests that show what is likely a fault of a policy.
    pub faults: Vec<String>,
    /// The RBAC that was made up.
    pub made_up: Vec<String>,
    /// What the cases showed of each policy, by its name.
    pub coverage: BTreeMap<String, Coverage>,
}
