//! Says what is wrong with a policy. The search finds its cases, and each check shows one sort of flaw on the server.

mod baseline;
mod check;
mod checks;
mod companions;
mod controllers;
mod errors;
mod finding;
mod holes;
mod probes;
mod repair;
mod review;
mod run;
mod submission;
mod trial;
mod unit;

pub use baseline::{BASELINE, Baseline};
pub use check::{Check, Example};
pub use checks::CHECKS;
pub use run::{Reviewed, review};
pub use submission::Submission;
