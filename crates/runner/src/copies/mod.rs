//! Copies of a validating policy that only warn.
//!
//! The server names one failed policy at random, drops some warnings, and never says why a policy was silent. A copy
//! answers each of those questions, with the server still the only judge.

mod conditions;
mod first_failure;
mod gate;
pub(crate) mod opinion;
mod registry;
pub(crate) mod trace;
mod tracers;

pub(crate) use conditions::install_tracing;
pub use gate::Gate;
pub(crate) use gate::{add_condition, remove_condition};
pub use opinion::may_drop_warnings;
pub(crate) use registry::{Audience, Copies, Heard, Purpose};
pub(crate) use tracers::Tracers;
