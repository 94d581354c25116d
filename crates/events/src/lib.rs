//! What a run tells its reporters. The serialized forms are the JSON report.

mod coverage;
mod event;
mod fault;
mod findings;
mod migration;
mod place;
mod reports;
mod review;
mod surveys;
mod texts;
mod traces;

pub use coverage::*;
pub use event::{Event, Sink};
pub use fault::{Exit, Fault};
pub use fencecheck_case::{ActionKind, Judgement, Layer, Objection, Outcome, Refusal, Ruling};
pub use findings::*;
pub use migration::*;
pub use place::Place;
pub use reports::*;
pub use review::*;
pub use surveys::*;
pub use texts::Texts;
pub use traces::*;
