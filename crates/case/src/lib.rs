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
mod case;
pub mod cel;
mod claim;
mod claims;
mod enforcer;
mod expectation;
mod installed;
mod mechanism;
mod mechanisms;
mod reach;
mod words;

pub use answer::{Answer, Caveat, Failure, Layer, Outcome, Refusal, Stored, Warning};
pub use case::Case;
pub use claim::{ActionKind, Claim, Expected, Finding, Topic};
pub use enforcer::Enforcer;
pub use expectation::Expectation;
pub use installed::{BindingAction, Installed};
pub use mechanism::{Marker, Mechanism};
pub use mechanisms::validating_policy::lease_rule;
pub use mechanisms::{MECHANISMS, VALIDATING_POLICY};
pub use reach::{Part, Reach};
pub use words::{Reader, default_message, is_droppable, split_warning};

#[cfg(test)]
mod tests;
