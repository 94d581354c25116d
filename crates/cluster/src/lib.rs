//! The local, kind and existing clusters behind one interface, with the pinned tools and credentials that they need.

mod audit;
mod authorship;
mod cache;
mod cluster;
mod credentials;
mod disk;
mod download;
mod engine;
mod error;
mod index;
mod kind;
mod kind_proxy;
mod leftovers;
mod local;
mod lock_file;
mod pins;
mod pki;
mod process;
mod provider;
mod proxy;
mod run_folder;
mod seal;
mod server_files;
mod spec;
mod tools;
mod webhooks;

pub use audit::{Annotations, AuditEntry, AuditLog, ObjectRef};
pub use authorship::Authorship;
pub use cluster::Cluster;
pub use credentials::{Kubeconfig, write_private};
pub use error::BadSetting;
pub use kind::kind_readiness;
pub use leftovers::Leftover;
pub use pins::{DEFAULT_VERSION, Program, VERSIONS};
pub use process::{Finished, run_to_end};
pub use provider::{Provider, Want};
pub use run_folder::RunFolder;
pub use spec::{Features, ServerSpec};
pub use tools::{Presence, Tools};
pub use webhooks::{Placement, Webhooks};

/// The admin's username on every cluster that fencecheck creates.
pub const ADMIN_USER: &str = "fencecheck-admin";

/// A random suffix that keeps the names of concurrent runs apart.
pub fn unique_suffix() -> String {
    let mut bytes: [u8; 5] = [0; 5];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    hex::encode(bytes)
}
