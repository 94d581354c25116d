//! The question that every command asks: what does the server answer to this case, under these enforcers?
//!
//! Everything here is plain data and pure functions. Sending is the runner's job.
//!
//! ```
//! use fencecheck_case::{Answer, Expectation};
//!
//! assert!(Expectation::allowed().judge(&Answer::default()).held);
//! ```

mod answer;
mod bound;
mod case;
mod claim;
mod claims;
mod compare;
mod enforcer;
mod expectation;
mod installed;
mod judgement;
mod mechanism;
mod mechanisms;
mod reach;
mod service;
mod translation;
mod words;

pub use answer::{Answer, Caveat, Failure, Layer, Outcome, Refusal, SecondPass, Stored, Warning};
pub use bound::{Bound, is_enforcer};
pub use case::Case;
pub use claim::{ActionKind, Claim, Expected, Finding, Topic};
pub use compare::{
    Difference, as_new, comparable, comparable_result, differences, differences_in_turn, json_patch_between,
    replace_texts,
};
pub use enforcer::Enforcer;
pub use expectation::Expectation;
pub use installed::{BindingAction, Installed, fails_open, names_resource, rules_for, selects_params, takes};
pub use judgement::{Judgement, Objection, Outranked, Ruling};
pub use mechanism::{Marker, Mechanism};
pub use mechanisms::mutating_policy::failing_mutator;
pub use mechanisms::validating_policy::lease_rule;
pub use mechanisms::webhook::call_marker;
pub use mechanisms::{MECHANISMS, MUTATING_POLICY, MUTATING_WEBHOOKS, VALIDATING_POLICY};
pub use reach::{Part, Passage, Reach};
pub use service::{Service, client_configs};
pub use translation::{Gap, Judge, Obstacle, Rego, Translation};
pub use words::{
    Reader, default_message, error_message, failed_variables, is_about_message_expressions, is_droppable,
    is_kind_unready, never_reached, split_warning, webhook_with_a_bad_patch,
};

#[cfg(test)]
mod tests;
