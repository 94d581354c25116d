//! What a search is asked for, and what it comes to.

use std::collections::BTreeMap;

use fencecheck_case::Judgement;
use fencecheck_identity::User;
use fencecheck_kinds::{Schema, Target};
use fencecheck_policy::{BoundPolicy, Coverage, Trace};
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
    /// The conditions' cases, a refusal of each target, and an error of each expression for each operation. Every answer is kept.
    Review,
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

/// A request with the server's answer.
#[derive(Clone)]
pub struct Judged {
    /// The request.
    pub case: Found,
    /// The answer.
    pub judgement: Judgement,
    /// The policy under the binding that looked at the request, and what it made of it.
    pub trace: Option<(BoundPolicy, Trace)>,
}

/// What a search came to.
#[derive(Default)]
pub struct Findings {
    /// The cases. Each target's plainest comes first.
    pub cases: Vec<Found>,
    /// In a review, each request that the policies judged.
    pub judged: Vec<Judged>,
    /// What the requests were aimed at, each with the schema of what admission sees.
    pub targets: Vec<(Target, Schema)>,
    /// What no case was found for. A review works out for itself which conditions and rules that leaves.
    pub unreached: Vec<String>,
    /// Requests that show what is likely a fault of a policy.
    pub faults: Vec<String>,
    /// The RBAC that was made up.
    pub made_up: Vec<String>,
    /// What the cases showed of each policy, by its name.
    pub coverage: BTreeMap<String, Coverage>,
}
