//! Finds what a scenario forgot: mutants show which parts of a policy are untested.

mod accepted;
mod campaign;
mod cel;
mod fast;
mod mutant;
mod operators;
mod plain;

pub use campaign::{Campaign, Settings};
