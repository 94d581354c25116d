//! Runs scenarios against a real API server. It emits events and prints nothing.

mod actions;
mod actors;
mod control;
mod copies;
mod events;
mod fault;
mod hook;
mod in_force;
mod judge;
mod ledger;
mod outcome;
mod param_kinds;
mod plane;
mod policy_notes;
mod pool;
mod repeat;
mod reset;
mod run;
mod scratch;
mod secrets;
mod session;
mod summary;

pub use actions::declared_objects;
pub use copies::{Gate, copy_of};
pub use events::*;
pub use fault::{Exit, Fault};
pub use hook::{Hook, Write};
pub use in_force::helper_metadata;
pub use judge::{Answer, holds};
pub use outcome::{Outcome, Refusal};
pub use pool::{Environment, Pool, Worker};
pub use repeat::kubectl_command;
pub use run::{Mode, run_scenario};
pub use session::Session;
