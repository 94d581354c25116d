//! `can`.

use fencecheck_manifest::Problems;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::beside::{Beside, agreed};
use crate::operation::{Operation, Review};
use crate::verb::Verb;

/// Asks the authorizer what the actor may do. It may name a resource that only RBAC knows.
#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct Can {
    /// The verb.
    verb: String,
    /// The resource, as kubectl takes it.
    resource: String,
    /// Its API group.
    #[serde(default)]
    group: String,
    /// One object's name.
    #[serde(default)]
    name: String,
    /// The namespace, or `""` for all of them at once.
    namespace: Option<String>,
    /// A subresource.
    subresource: Option<String>,
}

impl Verb for Can {
    const TAKES: &[&str] = &["subresource", "namespace", "eventually"];

    fn operation(self, beside: &Beside) -> Result<Operation, Problems> {
        let (resource, after_slash) = match self.resource.split_once('/') {
            Some((resource, subresource)) => (resource.to_owned(), Some(subresource.to_owned())),
            None => (self.resource, None),
        };
        let subresource = agreed("subresource", self.subresource, &beside.subresource)?;
        Ok(Operation::Review(Review {
            verb: self.verb,
            group: self.group,
            resource,
            subresource: agreed("subresource", after_slash, &subresource)?.unwrap_or_default(),
            name: self.name,
            namespace: agreed("namespace", self.namespace, &beside.namespace)?,
        }))
    }
}
