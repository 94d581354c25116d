//! YAML and Kubernetes manifests, read as kubectl reads them, with the source position of every value.

mod allowance;
mod decode;
mod extent;
mod field_path;
mod hint;
mod node;
mod objects;
mod parse;
mod problems;
mod scalar;
mod source;

pub use allowance::Allowance;
pub use decode::{decode, known_entries};
pub use extent::{extent, written_range};
pub use field_path::FieldPath;
pub use hint::{did_you_mean, nearest};
pub use node::{Entry, Node, Shape};
pub use objects::{is_manifest_file, manifest_files, objects, read_objects};
pub use parse::documents;
pub use problems::Problems;
pub use source::{Position, Problem, Source};

/// Writes a value as YAML that both YAML 1.1 and 1.2 read back unchanged.
pub fn to_yaml(value: &serde_json::Value) -> String {
    serde_saphyr::to_string(value).expect("every JSON value can be written as YAML")
}
