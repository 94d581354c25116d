//! Builds the requests that should meet a goal.
//!
//! It works on a rough model of CEL, which only chooses what to send. The server's trace says whether the goal was met.

mod assign;
mod distance;
mod forced;
mod functions;
mod goals;
mod items;
mod model;
mod need;
mod proposal;
mod solve;
mod start;
mod steer;
mod texts;
mod valid;
mod value;

pub use goals::{Goal, Purpose};
pub use proposal::{Change, Proposal};
pub use solve::Solver;
pub use start::{Params, Start, Surroundings};
