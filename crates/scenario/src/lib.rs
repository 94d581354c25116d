//! The scenario format: parsing, checking and the JSON Schema. Nothing here needs a cluster.

mod action;
mod check;
mod expect;
mod file;
mod load;
mod manifests;
mod model;
mod principal;
mod routes;

pub use action::{
    ActionSpec, Can, Collection, Connect, Edit, Label, Move, Patch, Span, Target, TypeCheck, Verb, Write,
};
pub use expect::{Expect, Expected, Layer, Named};
pub use file::{AcceptedRoute, Tool};
pub use load::load;
pub use manifests::{Folder, Origin, apply_overrides, origins, substituted};
pub use model::{Action, Control, Scenario, ServerNeeds, Step};
pub use principal::{ADMIN, Credential, Principal};
pub use routes::ROUTES;

/// The JSON Schema of a scenario file, for editors.
pub fn schema() -> serde_json::Value {
    schemars::generate::SchemaSettings::draft07().into_generator().into_root_schema_for::<file::ScenarioFile>().into()
}
