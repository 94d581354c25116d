//! Both engines match kinds, and a native policy matches resources.

use std::collections::BTreeSet;

use fencecheck_api::Resource;
use fencecheck_kinds::built_in_kinds;
use itertools::Itertools;
use serde_json::{Value, json};

pub(crate) const OPERATIONS: [&str; 4] = ["CREATE", "UPDATE", "DELETE", "CONNECT"];
/// The namespace of a request. That of a Namespace is its own name.
pub(crate) const NAMESPACE: &str = "request.?namespace.orValue('')";

/// One operation on one resource or subresource. Any part may be `*`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rule {
    pub group: String,
    pub version: String,
    pub resource: String,
    pub operation: &'static str,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Rules(pub BTreeSet<Rule>);

impl Rules {
    pub(crate) fn of(group: &str, version: &str, resource: &str, operations: &[&str]) -> Self {
        let (group, version, resource) = (group.to_owned(), version.to_owned(), resource.to_owned());
        let rule =
            |operation| Rule { group: group.clone(), version: version.clone(), resource: resource.clone(), operation };
        Self(OPERATIONS.into_iter().filter(|it| operations.contains(it)).map(rule).collect())
    }

    pub(crate) fn everything() -> Self {
        Self::of("*", "*", "*/*", &OPERATIONS)
    }

    pub(crate) fn has(&self, operation: &str) -> bool {
        self.0.iter().any(|rule| rule.operation == operation)
    }

    /// `resourceRules`. The server takes a wildcard only in a rule of its own.
    pub(crate) fn json(&self) -> Value {
        let by_resource = self.0.iter().chunk_by(|rule| (&rule.group, &rule.version, &rule.resource));
        let listed = by_resource.into_iter().map(|((group, version, resource), same)| {
            let operations = same.map(|rule| rule.operation).collect_vec();
            let operations = OPERATIONS.into_iter().filter(|it| operations.contains(it)).collect_vec();
            ((group, version, operations, resource.contains('*').then_some(resource)), resource)
        });
        let rules = listed.into_group_map().into_iter().sorted().map(|((group, version, operations, _), resources)| {
            json!({"apiGroups": [group], "apiVersions": [version], "operations": operations, "resources": resources})
        });
        rules.collect()
    }
}

impl FromIterator<Self> for Rules {
    fn from_iter<T: IntoIterator<Item = Self>>(all: T) -> Self {
        Self(all.into_iter().flat_map(|rules| rules.0).collect())
    }
}

/// The kinds whose resources are known: those built in, and those of the CRDs that came with the policies.
#[derive(Clone, Debug, Default)]
pub(crate) struct Kinds(pub Vec<Resource>);

impl Kinds {
    pub(crate) fn named(&self, kind: &str) -> Vec<Resource> {
        let custom = self.0.iter().filter(|known| known.kind == kind).cloned();
        built_in_kinds(kind).into_iter().chain(custom).unique_by(Resource::full_name).collect()
    }
}

/// A selector as a list of `matchExpressions`.
pub(crate) fn terms_of(selector: &Value) -> Vec<Value> {
    let labels = selector["matchLabels"].as_object().into_iter().flatten();
    let labels = labels.map(|(key, value)| json!({"key": key, "operator": "In", "values": [value]}));
    labels.chain(selector["matchExpressions"].as_array().into_iter().flatten().cloned()).collect()
}
