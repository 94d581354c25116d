//! The scenario format, which is one source of cases: parsing, checking and the JSON Schema. Nothing here needs a cluster.

mod action;
mod beside;
mod extends;
mod file;
mod folder;
mod library;
mod load;
mod manifests;
mod model;
mod operation;
mod principal;
mod routes;
mod saved;
mod steps;
mod verb;
mod verbs;

pub use action::Action;
pub use file::{AcceptedRoute, Tool};
pub use folder::{Folder, Found};
pub use load::{applying, load};
pub use manifests::{Launch, Manifests, Origin, Overrides, Sending};
pub use model::{Control, Scenario, ServerNeeds, Step};
pub use operation::{Body, Call, FileChange, Operation, Program, Review, Scope, SecretCopy, TypeCheck, Webhook};
pub use principal::{ADMIN, Credential, Principal};
pub use routes::ROUTES;
pub use saved::Saved;

/// The JSON Schema of a scenario file, for editors.
pub fn schema() -> serde_json::Value {
    schemars::generate::SchemaSettings::draft07().into_generator().into_root_schema_for::<file::ScenarioFile>().into()
}
