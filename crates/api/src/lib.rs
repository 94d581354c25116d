//! Raw requests to a Kubernetes API server.
//!
//! kube reads kubeconfigs and supplies most credentials. Requests are built here, because its typed calls drop `Warning` headers,
//! retry writes and have no deadline.

mod client;
mod connection;
mod discovery;
mod error;
mod object;
mod oidc;
mod plugin;
mod proxy;
mod request;
mod response;
mod review;
mod settings;
mod trace;
mod transport;
mod wait;

pub use client::Api;
pub use connection::Connection;
pub use discovery::{Discovery, Resource, Subresource};
pub use error::ApiError;
pub use object::{Object, selects};
pub use request::{Method, PatchType, Request};
pub use response::Response;
pub use review::{Access, Binding};
pub use trace::trace_to_stderr;
pub use transport::install_crypto_provider;
pub use wait::{Poll, TimedOut};
