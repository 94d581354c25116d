//! Kyverno's and Gatekeeper's policies, translated into Kubernetes' own kinds. Nothing here does I/O.
//!
//! A policy or a constraint becomes one enforcer of the same name, which does what the engine's webhook does. What
//! cannot be translated becomes a stand-in, so that the server says which requests it could match.

mod cel;
mod document;
mod gatekeeper;
mod kyverno;
mod misnamed;
mod native;
mod rules;
mod store;
mod written;

pub use document::{Engine, engine_of, is_a_test_suite, policy_words};
pub use kyverno::with_one_rule;
pub use native::is_the_engines_own;
pub use store::{Change, Loss, Options, Store};
