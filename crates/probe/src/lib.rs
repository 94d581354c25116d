//! Tries other routes to a write that a policy refused, as dry runs by the same principal.

mod fixes;
mod goal;
mod lookalikes;
mod offence;
mod prober;
mod routes;
mod scenarios;
mod siblings;
mod spellings;
mod staged;
mod step;
mod stored;
mod variations;
mod workloads;
mod writers;

pub use fixes::usual_fix;
pub use goal::harmless_change;
pub use offence::{parts, patch_between, with};
pub use prober::{ADMINS_PRIVILEGES, Contrast, Probed, Prober, Refused, Tried};
pub use routes::Attempt;
pub use scenarios::probe;
pub use siblings::twin_of;
pub use step::action_for;
pub use writers::{as_a_writer, writers};
