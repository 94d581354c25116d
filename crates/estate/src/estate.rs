//! A root whose objects have each been given their kind and namespace on one cluster.

use std::collections::BTreeMap;

use anyhow::Result;
use fencecheck_api::{Api, Discovery, Object, Resource};
use fencecheck_manifest::{Position, Problems};
use itertools::Itertools;
use serde_json::Value;

use crate::root::{Declared, Root};
use crate::sweep::estate_of;
use crate::{LABEL, SCOPE};

/// What names an object, at any version of its kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key {
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub(crate) fn of(kind: &Resource, object: &Value) -> Self {
        Self { kind: kind.full_name(), namespace: object.namespace().into(), name: object.name().into() }
    }
}

pub(crate) struct Estate {
    pub name: String,
    /// The namespaces that it may touch. Empty for the whole cluster.
    pub namespaces: Vec<String>,
    pub default_namespace: String,
    pub empty_files: Vec<String>,
    pub discovery: Discovery,
    pub declared: BTreeMap<Key, (Resource, Declared)>,
}

impl Estate {
    /// With `skip_unserved`, an object whose kind does not exist is left out: it cannot be live.
    pub(crate) async fn bind(root: Root, api: &Api, namespace_flag: Option<&str>, skip_unserved: bool) -> Result<Self> {
        let discovery = Discovery::read(api).await?;
        let default_namespace =
            namespace_flag.or(root.namespace.as_deref()).unwrap_or(api.default_namespace()).to_owned();
        let crds = root.objects.iter().filter(|it| Resource::crds().is_kind_of(&it.object));
        let own = Discovery {
            resources: crds.flat_map(|it| Resource::defined_by(&it.object)).collect(),
            ..Discovery::default()
        };
        let mut declared: BTreeMap<Key, (Resource, Declared)> = BTreeMap::new();
        let mut problems = Problems::default();
        for mut it in root.objects {
            let mut fail = |at: &Position, cause: String| problems.add(at.problem(cause).unquoted());
            let api_version = it.object.text("/apiVersion");
            let Some(kind) = discovery.of(&it.object).or(own.of(&it.object)) else {
                let why = match discovery.unavailable.iter().any(|group| group == api_version) {
                    true => "that API is not answering",
                    false if skip_unserved => continue,
                    false => "the server has no such kind, and no CRD in this root defines it",
                };
                fail(&it.at, format!("cannot list {} in {api_version}: {why}", it.object.kind()));
                continue;
            };
            if !kind.namespaced {
                it.object["metadata"].as_object_mut().map(|metadata| metadata.remove("namespace"));
                if !root.namespaces.is_empty() {
                    it.object["metadata"]["annotations"][SCOPE] = root.namespaces.iter().sorted().join(",").into();
                }
            } else if !it.names_its_namespace {
                it.object["metadata"]["namespace"] = default_namespace.as_str().into();
            }
            let key = Key::of(kind, &it.object);
            let name = kind.describe(&key.namespace, &key.name);
            if kind.namespaced && !root.namespaces.is_empty() && !root.namespaces.contains(&key.namespace) {
                fail(
                    &it.at,
                    format!("{name} is outside the `namespaces` of estate.yaml, where the sweep would never find it"),
                );
            } else if let Some((_, first)) = declared.get(&key) {
                fail(&it.at, format!("{name} is declared twice; the first is at {}", first.at));
            } else {
                declared.insert(key, (kind.clone(), it));
            }
        }
        let Root { estate: name, namespaces, empty_files, .. } = root;
        Ok(problems.or(Some(Self { name, namespaces, default_namespace, empty_files, discovery, declared }))?)
    }

    pub(crate) fn covers(&self, namespace: &str) -> bool {
        self.namespaces.is_empty() || self.namespaces.iter().any(|own| own == namespace)
    }

    /// Whether `namespaces` lets it destroy an object. Roots may share an estate, so a cluster-scoped object must be
    /// known to be this root's.
    pub(crate) fn may_destroy(&self, kind: &Resource, live: &Value) -> bool {
        if kind.is(&Resource::namespaces()) {
            return self.covers(live.name());
        }
        let scope = live["metadata"]["annotations"][SCOPE].text("");
        kind.namespaced
            || self.declared.contains_key(&Key::of(kind, live))
            || scope.split(',').all(|it| self.covers(it))
    }

    /// Why a live object must not be made to match its block.
    pub(crate) fn may_write(&self, live: &Value, declared: &Declared, adopt: bool) -> Result<(), String> {
        match (live.label(LABEL), estate_of(live)) {
            (Some(own), _) if own == self.name => Ok(()),
            (_, Some(other)) => Err(format!(
                "belongs to estate {other}. To move it here: estate live-mv -from-estate={other} {}",
                declared.block
            )),
            _ if live.is_owned() => Err("exists and has an owner, so it cannot belong to an estate".into()),
            _ if adopt => Ok(()),
            _ => Err("exists and belongs to no estate. -adopt takes it in".into()),
        }
    }

    /// The kind, the namespace and the name in `KIND/NAME` or `KIND/NAMESPACE/NAME`.
    pub(crate) fn locate<'a>(&self, address: &'a str) -> Option<(&Resource, Option<&'a str>, &'a str)> {
        let (kind, rest) = address.split_once('/')?;
        let (namespace, name) = rest.split_once('/').map_or((None, rest), |(namespace, name)| (Some(namespace), name));
        Some((self.discovery.named(kind)?, namespace, name)).filter(|_| !name.is_empty())
    }

    /// The declared objects that an address names.
    pub(crate) fn declared_at(&self, address: &str) -> Vec<&Key> {
        let Some((kind, namespace, name)) = self.locate(address) else { return Vec::new() };
        let kind = kind.full_name();
        self.declared
            .keys()
            .filter(|key| key.kind == kind && key.name == name && namespace.is_none_or(|it| it == key.namespace))
            .collect()
    }

    /// The shortest address that names one declared object and no other.
    pub(crate) fn address_of(&self, kind: &Resource, key: &Key) -> String {
        let (short, Key { kind: full, namespace, name }) = (kind.kind.to_lowercase(), key);
        let addresses = [format!("{short}/{name}"), format!("{short}/{namespace}/{name}"), format!("{full}/{name}")];
        addresses
            .into_iter()
            .find(|it| self.declared_at(it) == [key])
            .unwrap_or_else(|| format!("{full}/{namespace}/{name}"))
    }
}
