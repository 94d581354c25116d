//! Finds what a scenario forgot: mutants show which parts of a policy are untested.

mod accepted;
mod append;
mod baseline;
mod campaign;
mod fast;
mod mutant;
mod offers;
mod operators;
mod outcome;
mod plain;
mod unchanged;

pub use baseline::BASELINE;
pub use campaign::{Campaign, Settings};
pub use offers::{mutated, variants};
