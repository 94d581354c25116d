//! The verbs, by their keys.

mod apply;
mod can;
mod connect;
mod create;
mod delete;
mod files;
mod get;
mod given;
mod label;
mod patch;
mod replace;
mod run;
mod start;
mod type_check;

use fencecheck_manifest::{Entry, Problems, decode};
use schemars::{Schema, SchemaGenerator};

use crate::beside::Beside;
use crate::operation::Operation;
use crate::verb::Verb;

pub(crate) const VERBS: &[Key] = &[
    key::<apply::Apply>("apply"),
    key::<create::Create>("create"),
    key::<replace::Replace>("replace"),
    key::<patch::Patch>("patch"),
    key::<label::Label>("label"),
    key::<delete::Delete>("delete"),
    key::<delete::DeleteCollection>("deleteCollection"),
    key::<given::Given>("given"),
    key::<get::Get>("get"),
    key::<get::List>("list"),
    key::<can::Can>("can"),
    key::<connect::Connect>("connect"),
    key::<type_check::TypeCheck>("typeCheck"),
    key::<run::Run>("run"),
    key::<start::Start>("start"),
    key::<start::Stop>("stop"),
    key::<files::Write>("write"),
    key::<files::Edit>("edit"),
    key::<files::Move>("move"),
    key::<files::Remove>("remove"),
];

pub(crate) struct Key {
    pub name: &'static str,
    pub takes: &'static [&'static str],
    pub read: fn(&Entry, &Beside, &mut Problems) -> Option<Operation>,
    pub schema: fn(&mut SchemaGenerator) -> Schema,
}

const fn key<V: Verb>(name: &'static str) -> Key {
    Key { name, takes: V::TAKES, read: read::<V>, schema: V::json_schema }
}

fn read<V: Verb>(entry: &Entry, beside: &Beside, problems: &mut Problems) -> Option<Operation> {
    let found = decode::<V>(&entry.value, problems)?.operation(beside);
    found.map_err(|found| problems.absorb(found, |problem| problem.or_at(&entry.key.at))).ok()
}
