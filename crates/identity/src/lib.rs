//! Kubernetes principals and their names. Nothing here does I/O.

pub mod certificate;
pub mod kcp;
pub mod static_token;
pub mod token_file;

mod subject;
mod user;

pub use subject::Subject;
pub use user::{ServiceAccount, User};
