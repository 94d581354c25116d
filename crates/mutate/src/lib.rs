//! Finds what a scenario forgot: mutants show which parts of a policy are untested, and probes look for ways round it.

mod accepted;
mod campaign;
mod cel;
mod fast;
mod mutant;
mod operators;
mod plain;
mod probe;
mod tokens;

pub use campaign::{Campaign, Settings};
pub use probe::probe;
