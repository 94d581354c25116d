//! An admission policy as parsed CEL. Nothing outside this crate looks inside an expression, and nothing in it does I/O.

mod cel;
mod flow;
mod policy;
mod reads;
mod resolve;
mod shape;

pub use cel::{Edit, Input, Operator, Unreadable, edits, one_line, patch_edits};
pub use policy::{Policy, expressions};
pub use reads::Reads;
