//! What a run tells its reporters. The serialized forms are the JSON report.

mod event;
mod fault;
mod findings;
mod place;
mod reports;

pub use event::{Event, Sink};
pub use fault::{Exit, Fault};
pub use fencecheck_case::{ActionKind, Layer, Outcome, Refusal};
pub use findings::*;
pub use place::Place;
pub use reports::*;
