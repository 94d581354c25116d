//! What each condition came to for one request. The server computes it, in the audit annotations of copies.

mod copies;
mod failure;
mod guards;
mod heard;
mod marked;
mod why;

pub use copies::{Detail, Tracer, TracingCopy};
pub use failure::Failure;
pub(crate) use guards::operands;
pub use heard::{Heard, Mark};
pub use marked::Trace;
pub(crate) use marked::{Decider, Marked};
pub use why::{Reason, Verdict};
