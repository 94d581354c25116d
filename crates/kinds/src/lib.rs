//! What is known of Kubernetes' kinds, apart from any policy: their smallest objects, their schemas, their
//! subresources and what controllers make of them.

mod built_in;
mod edit;
mod examples;
mod made_up;
mod names;
mod offspring;
mod patterns;
mod repair;
mod samples;
mod schema;
mod target;

pub use built_in::{Field, FieldType, built_in_kind_names, built_in_kinds};
pub use edit::{Edit, child, tokens};
pub use made_up::{binding_for, is_custom_group, is_safe_to_store, namespace, stub_crd, wanted_labels};
pub use names::is_a_dns_label;
pub use offspring::{GARBAGE_COLLECTOR, NAMESPACE_CONTROLLER, controller, controller_of, offspring, prerequisites};
pub use patterns::matching_texts;
pub use samples::{WORKLOADS, pod_spec_pointer, sample, transplant};
pub use schema::{Holds, Schema, Schemas};
pub use target::{Operation, Target};
