//! What each condition came to for one request. The server computes it, in the audit annotations of copies.

mod copies;
mod guards;
mod heard;
mod marked;
mod why;

pub use copies::{Detail, Tracer, TracingCopy};
pub(crate) use guards::operands;
pub use heard::{Heard, Mark};
pub(crate) use marked::Decider;
pub use marked::Trace;
pub use why::{Reason, Verdict};
