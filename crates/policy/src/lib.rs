//! An admission policy as parsed CEL: its conditions, their traces, and the requests that should make them decide.
//!
//! Nothing outside this crate looks inside an expression, and nothing in it does I/O.

mod bound;
mod cel;
mod changes;
mod constant;
mod coverage;
mod fields;
mod flow;
mod logic;
mod policy;
mod propose;
mod reads;
mod resolve;
mod sampled;
mod shape;
mod terms;
#[cfg(test)]
mod tests;
mod trace;

pub use bound::{BoundPolicy, Condition, Location};
pub use cel::{Edit, Expression, FieldOf, Input, Operator, Unreadable, edits, one_line, patch_edits};
pub use coverage::{Coverage, Covered, NOT_THE_AUTHORS, Validation};
pub use fields::UnknownField;
pub use policy::{Policy, expressions};
pub use propose::{Change, Goal, Params, Proposal, Purpose, Solver, Start, Surroundings};
pub use reads::Reads;
pub use trace::{Detail, Failure, Heard, Mark, Reason, Trace, Tracer, TracingCopy, Verdict};
