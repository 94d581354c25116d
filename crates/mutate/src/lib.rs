//! Finds what a scenario forgot: mutants show which parts of a policy are untested.

mod accepted;
mod answers;
mod append;
mod baseline;
mod bundle;
mod campaign;
mod fast;
mod mutant;
mod offers;
mod operators;
mod outcome;
mod plain;
mod settings;
mod unchanged;

pub use baseline::BASELINE;
pub use campaign::Campaign;
pub use offers::{mutated, variants};
pub use settings::Settings;
