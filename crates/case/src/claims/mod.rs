//! The claims, by their keys under `expect`. A type's comment becomes its description in the schema.

mod allowed;
mod audit_annotation;
mod audited;
mod body;
mod contains;
mod equals;
mod exit;
mod failed_open;
mod faults;
mod idempotent;
mod landed;
mod mutated;
mod named;
mod not_matched;
mod refused;
mod statement;
mod text;
mod warned;

use std::rc::Rc;

use fencecheck_manifest::{Node, Problems, decode};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;

pub(crate) use allowed::Allowed;
pub(crate) use mutated::ComesOutOtherwise;
pub(crate) use refused::NotFound;
pub(crate) use warned::NoWarnings;

use crate::claim::Claim;

/// In the order in which they are judged.
pub(crate) const KEYS: &[Key] = &[
    switch::<allowed::Allowed>("allowed"),
    key::<refused::Refused>("refused"),
    key::<faults::Errored>("errored"),
    key::<faults::Misconfigured>("misconfigured"),
    switch::<refused::NotFound>("notFound"),
    key::<exit::Exit>("exit"),
    key::<exit::Exit>("exitCode"),
    key::<not_matched::NotMatched>("notMatched"),
    key::<failed_open::FailedOpen>("failedOpen"),
    key::<mutated::Mutated>("mutated"),
    key::<mutated::NotMutated>("notMutated"),
    key::<warned::Warned>("warned"),
    key::<audited::Audited>("audited"),
    key::<audit_annotation::AuditAnnotation>("auditAnnotation"),
    switch::<warned::NoWarnings>("noWarnings"),
    key::<landed::Landed>("landed"),
    key::<body::Count>("count"),
    key::<body::Fields>("fields"),
    key::<contains::Contains>("contains"),
    key::<body::Absent>("absent"),
    key::<equals::Equals>("equals"),
    switch::<idempotent::Idempotent>("idempotent"),
    key::<text::Output>("output"),
    key::<text::Matches>("matches"),
    key::<text::NotMatches>("notMatches"),
];

pub(crate) struct Key {
    pub name: &'static str,
    pub read: fn(&Node, &mut Problems) -> Option<Rc<dyn Claim>>,
    pub schema: fn(&mut SchemaGenerator) -> Schema,
}

const fn key<C: Claim + DeserializeOwned + JsonSchema + 'static>(name: &'static str) -> Key {
    Key { name, read: |node, problems| Some(Rc::new(decode::<C>(node, problems)?)), schema: C::json_schema }
}

/// A claim that `true` makes and `false` does not.
const fn switch<C: Claim + Default + JsonSchema + 'static>(name: &'static str) -> Key {
    Key {
        name,
        read: |node, problems| if decode(node, problems)? { Some(Rc::new(C::default())) } else { None },
        schema: |generator| {
            let mut schema = C::json_schema(generator);
            schema.insert("type".into(), "boolean".into());
            schema
        },
    }
}
