//! Asks a real API server, and runs scenarios on it. It emits events and prints nothing.

mod actions;
mod actors;
mod agenda;
mod ask;
mod control;
mod copies;
mod fault;
mod helper;
mod hook;
mod observe;
mod param_kinds;
mod plane;
mod policy_log;
mod pool;
mod recorder;
mod repeat;
mod reset;
mod run;
mod scratch;
mod secrets;
mod session;
mod steps;
mod summary;
mod worker;

pub use actions::{declared_objects, objects_at, perform};
pub use copies::{Gate, may_drop_warnings};
pub use fault::{fault_of, faults_in};
pub use helper::{copy_of, helper_metadata};
pub use hook::{Hook, Write};
pub use pool::Pool;
pub use repeat::kubectl_command;
pub use run::{Mode, run_scenario};
pub use session::Session;
pub use steps::{set_up, try_setup};
pub use worker::{Environment, Worker, unfit_for_existing};
