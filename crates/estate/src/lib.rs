//! `estate`: a stateless reconciler whose only record of ownership is the `tofu-estate` label on the live object.
//!
//! It knows nothing of the test harness, and never refuses on the fence's behalf: each write goes out under the caller's
//! credential, and the server's answer is shown whole.

mod apply;
mod arguments;
mod commands;
mod containers;
mod drift;
mod fields;
mod grant;
mod holders;
mod live_mv;
mod name;
mod plan;
mod quantity;
mod render;
mod root;
mod sweep;
mod terminal;

pub use commands::main;
pub use holders::estates_held_by;

/// The label that puts an object into an estate.
const LABEL: &str = "tofu-estate";
/// The annotation that holds the hash of what was last applied.
const APPLIED_HASH: &str = "choudoufu.intentius.io/applied-hash";
/// Our field manager.
const MANAGER: &str = "estate";
/// How many requests are on their way at once.
const IN_FLIGHT: usize = 12;
/// How often a write is tried when others keep changing its object.
const TRIES_ON_CONFLICT: usize = 10;
