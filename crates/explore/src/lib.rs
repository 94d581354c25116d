//! Finds cases that nobody wrote. A policy's tree proposes requests, and the API server's traces say what they showed.
//!
//! It uses no randomness and no clock, so the same policy always gives the same cases.

mod access;
mod aim;
mod case;
mod conclusion;
mod expectation;
mod nearby;
mod needs;
mod params;
mod rounds;
mod search;
mod searcher;
mod setup;
mod stage;
mod steps;
mod subjects;
mod unreached;

pub use aim::{Aim, Findings, Judged, Search};
pub use case::Found;
pub use nearby::Nearby;
pub use needs::{Guess, Needs};
pub use search::explore;
pub use stage::waves;
pub use steps::{Written, principal, steps_for};
pub use subjects::Variant;
pub use unreached::{Excused, owed, unreached_in};
