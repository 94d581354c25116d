//! Works out what to add, change and destroy, with get and list alone.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::{Result, bail};
use fencecheck_api::{Api, Discovery, Object, Request, Resource};
use fencecheck_manifest::{Problem, Problems};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use serde_json::Value;

use crate::containers::ensure_holds_nothing_else;
use crate::drift::Drift;
use crate::root::{Declared, Root};
use crate::sweep::{estate_of, may_be_a_copy, sweep, unseen};
use crate::{IN_FLIGHT, LABEL};

/// With more objects than this to look for in one place, a list is cheaper than a get for each.
const MOST_GETS: usize = 10;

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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Add,
    Change,
    Adopt,
    Destroy,
}

/// One planned write.
pub(crate) struct Step<'a> {
    pub action: Action,
    pub kind: &'a Resource,
    pub key: Key,
    /// `None` for a destroy.
    pub declared: Option<&'a Declared>,
    /// The live object that the plan saw. Null for an add, and only metadata for a destroy.
    pub live: Value,
    pub drift: Drift,
}

impl Step<'_> {
    pub(crate) fn describe(&self) -> String {
        self.kind.describe(&self.key.namespace, &self.key.name)
    }

    /// Writes go in this order: what others live in, what they refer to, the rest, and last what could block them.
    pub(crate) fn tier(&self) -> (bool, i8) {
        let tier: i8 = match (self.kind.group.as_str(), self.kind.kind.as_str()) {
            ("", "Namespace") | ("apiextensions.k8s.io", _) => 0,
            ("", "ServiceAccount" | "ConfigMap" | "Secret" | "LimitRange" | "ResourceQuota" | "PersistentVolume") => 1,
            ("rbac.authorization.k8s.io", "Role" | "ClusterRole")
            | ("scheduling.k8s.io" | "storage.k8s.io" | "node.k8s.io", _) => 1,
            ("rbac.authorization.k8s.io", _) | ("", "PersistentVolumeClaim" | "Service") => 2,
            ("admissionregistration.k8s.io" | "apiregistration.k8s.io", _) => 5,
            ("" | "apps" | "batch", _) => 3,
            _ => 4,
        };
        if self.action == Action::Destroy { (true, -tier) } else { (false, tier) }
    }
}

pub(crate) struct Plan<'a> {
    pub estate: &'a str,
    /// In the order to carry them out.
    pub steps: Vec<Step<'a>>,
    /// The kinds and groups that the sweep could not see.
    pub unseen: Vec<String>,
    pub notes: Vec<String>,
}

impl Plan<'_> {
    /// How many to add, change and destroy.
    pub(crate) fn counts(&self) -> [usize; 3] {
        count(self.steps.iter().map(|step| step.action))
    }
}

pub(crate) fn count(actions: impl Iterator<Item = Action>) -> [usize; 3] {
    actions.fold([0; 3], |mut counts, action| {
        counts[match action {
            Action::Add => 0,
            Action::Change | Action::Adopt => 1,
            Action::Destroy => 2,
        }] += 1;
        counts
    })
}

/// A root whose objects have each been given their kind and namespace on one cluster.
pub(crate) struct Estate {
    pub name: String,
    namespaces: Vec<String>,
    pub discovery: Discovery,
    pub declared: BTreeMap<Key, (Resource, Declared)>,
}

impl Estate {
    /// With `skip_unserved`, an object whose kind does not exist is left out: it cannot be live.
    pub(crate) async fn bind(root: Root, api: &Api, default_namespace: &str, skip_unserved: bool) -> Result<Self> {
        let discovery: Discovery = Discovery::read(api).await?;
        let crds = root.objects.iter().filter(|it| Resource::crds().is_kind_of(&it.object));
        let own: Discovery = Discovery {
            resources: crds.flat_map(|it| Resource::defined_by(&it.object)).collect(),
            ..Discovery::default()
        };
        let mut declared: BTreeMap<Key, (Resource, Declared)> = BTreeMap::new();
        let mut problems: Problems = Problems::default();
        for mut it in root.objects {
            let api_version: &str = it.object.text("/apiVersion");
            let is_down: bool = discovery.unavailable.iter().any(|group| group == api_version);
            let Some(kind) = discovery.of(&it.object).or(own.of(&it.object)) else {
                if is_down || !skip_unserved {
                    let why: &str = if is_down {
                        "that API is not answering"
                    } else {
                        "the server has no such kind, and no CRD in this root defines it"
                    };
                    problems.add(it.at.problem(format!("cannot list {} in {api_version}: {why}", it.object.kind())));
                }
                continue;
            };
            if !kind.namespaced {
                it.object["metadata"].as_object_mut().map(|metadata| metadata.remove("namespace"));
            } else if it.object.namespace().is_empty() {
                it.object["metadata"]["namespace"] = default_namespace.into();
            }
            let key: Key = Key::of(kind, &it.object);
            let name: String = kind.describe(&key.namespace, &key.name);
            if kind.namespaced && !root.namespaces.is_empty() && !root.namespaces.contains(&key.namespace) {
                problems.add(it.at.problem(format!(
                    "{name} is outside the `namespaces` of estate.yaml, where the sweep would never find it"
                )));
            } else if let Some((_, first)) = declared.get(&key) {
                problems.add(it.at.problem(format!("{name} is declared twice; the first is at {}", first.at)));
            } else {
                declared.insert(key, (kind.clone(), it));
            }
        }
        Ok(problems.or(Some(Self { name: root.estate, namespaces: root.namespaces, discovery, declared }))?)
    }

    /// The lists of one sweep. Kinds that the root declares are listed whole, at the declared version.
    fn lists(&self, destroy: bool) -> Vec<Request> {
        let declared: BTreeSet<&Resource> =
            self.declared.values().map(|(kind, _)| kind).filter(|kind| kind.serves("list")).collect();
        let others = self.discovery.stored().into_iter().filter(|kind| !declared.iter().any(|it| it.is(kind)));
        let others = others.filter(|kind| kind.namespaced || self.namespaces.is_empty());
        let everywhere: [String; 1] = [String::new()];
        let lists_of = |(kind, metadata_only): (&Resource, bool)| {
            let places: &[String] =
                if kind.namespaced && !self.namespaces.is_empty() { &self.namespaces } else { &everywhere };
            let list = |namespace: &String| {
                Request { metadata_only, ..kind.list(namespace) }
                    .with_query("labelSelector", &format!("{LABEL}={}", self.name))
            };
            places.iter().map(list).collect::<Vec<Request>>()
        };
        declared.iter().map(|kind| (*kind, destroy)).chain(others.map(|kind| (kind, true))).flat_map(lists_of).collect()
    }

    pub(crate) async fn plan(&self, api: &Api, destroy: bool, adopt: bool) -> Result<Plan<'_>> {
        let mut plan: Plan = Plan { estate: &self.name, steps: Vec::new(), unseen: Vec::new(), notes: Vec::new() };
        let (mut found, mut claims): (HashSet<Key>, Vec<Key>) = Default::default();
        let refused = sweep(api, self.lists(destroy), |list, live| {
            let key: Key = Key::of(&list.resource, &live);
            match self.declared.get(&key).filter(|_| !destroy) {
                Some((kind, _)) if kind.version != list.resource.version => {}
                Some((kind, declared)) => {
                    plan.compare(Action::Change, kind, declared, live);
                    found.insert(key);
                }
                None if live.is_owned() || !found.insert(key.clone()) => {}
                None if may_be_a_copy(&list.resource, &live) => {
                    claims.extend((list.resource.plural != "endpoints").then_some(key));
                }
                None => {
                    let kind: &Resource = self
                        .discovery
                        .resources
                        .iter()
                        .find(|it| **it == list.resource)
                        .expect("lists come from discovery");
                    plan.steps.push(Step {
                        action: Action::Destroy,
                        kind,
                        key,
                        declared: None,
                        live,
                        drift: Drift::default(),
                    });
                }
            }
        })
        .await?;
        if let Some((list, answer)) =
            refused.iter().find(|(list, _)| self.declared.values().any(|(kind, _)| kind.is(&list.resource)))
        {
            let hint: &str = if self.namespaces.is_empty() && list.resource.namespaced {
                "\n`namespaces:` in estate.yaml narrows the sweep"
            } else {
                ""
            };
            bail!("cannot list {}, which this root declares: {answer}{hint}", list.resource.full_name());
        }
        plan.unseen = unseen(&refused, &self.discovery.unavailable);
        if !destroy {
            self.plan_missing(api, &mut plan, &found, adopt).await?;
        }
        plan.steps.sort_by(|a, b| (a.tier(), &a.key).cmp(&(b.tier(), &b.key)));
        claims.iter().for_each(|claim| plan.note_spared(claim));
        plan.notes.sort();
        for step in plan.steps.iter().filter(|step| step.action == Action::Destroy) {
            self.ensure_safe_to_delete(api, step, destroy).await?;
        }
        Ok(plan)
    }

    pub(crate) async fn ensure_safe_to_delete(&self, api: &Api, step: &Step<'_>, destroy: bool) -> Result<()> {
        if !step.kind.is(&Resource::namespaces()) && !step.kind.is(&Resource::crds()) {
            return Ok(());
        }
        ensure_holds_nothing_else(api, &self.discovery, &self.name, &step.key, |key| {
            !destroy && self.declared.contains_key(key)
        })
        .await
    }

    /// Plans the declared objects that are not in the estate: each is new, or something is in its way.
    async fn plan_missing<'a>(
        &'a self,
        api: &Api,
        plan: &mut Plan<'a>,
        found: &HashSet<Key>,
        adopt: bool,
    ) -> Result<()> {
        let missing: Vec<(&Key, &(Resource, Declared))> =
            self.declared.iter().filter(|(key, _)| !found.contains(key)).collect();
        let mut suspects: Vec<(&Key, &Resource)> = Vec::new();
        for (_, group) in &missing.iter().chunk_by(|(key, _)| (&key.kind, &key.namespace)) {
            let mut group: Vec<(&Key, &Resource)> =
                group.filter_map(|(key, (kind, _))| Some((*key, self.readable(kind)?))).collect();
            if group.len() > MOST_GETS {
                let mut names: HashSet<String> = HashSet::new();
                api.for_each(&group[0].1.list(&group[0].0.namespace).metadata(), |it| {
                    names.extend([it.name().to_owned()])
                })
                .await?;
                group.retain(|(key, _)| names.contains(&key.name));
            }
            suspects.extend(group);
        }
        let read = async |(key, kind): (&'a Key, &Resource)| {
            anyhow::Ok((key, api.find(&kind.get(&key.namespace, &key.name)).await?))
        };
        let mut live: BTreeMap<&Key, Option<Value>> =
            stream::iter(suspects).map(read).buffer_unordered(IN_FLIGHT).try_collect().await?;

        let mut problems: Problems = Problems::default();
        for (key, (kind, declared)) in missing {
            let Some(live) = live.remove(key).flatten() else {
                plan.steps.push(Step {
                    action: Action::Add,
                    kind,
                    key: key.clone(),
                    declared: Some(declared),
                    live: Value::Null,
                    drift: Drift::default(),
                });
                continue;
            };
            match self.may_write(&live, declared, adopt) {
                Ok(()) => plan.compare(
                    if live.label(LABEL).is_some() { Action::Change } else { Action::Adopt },
                    kind,
                    declared,
                    live,
                ),
                Err(why) => problems.add(
                    Problem::new(format!("{} {why}", kind.describe(&key.namespace, &key.name)))
                        .or_at(&declared.at)
                        .unquoted(),
                ),
            }
        }
        Ok(problems.or(Some(()))?)
    }

    /// A version that this apply adds to a CRD is not served yet, but its objects may exist at another.
    fn readable<'a>(&'a self, kind: &'a Resource) -> Option<&'a Resource> {
        [kind].into_iter().chain(&self.discovery.resources).find(|it| it.is(kind) && it.serves("get"))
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
}

impl<'a> Plan<'a> {
    fn note_spared(&mut self, claim: &Key) {
        let Key { namespace, name, .. } = claim;
        let takes_it = |step: &Step<'_>| {
            step.action == Action::Destroy && step.kind.is(&Resource::namespaces()) && step.key.name == *namespace
        };
        let fate: &str = match self.steps.iter().any(takes_it) {
            true => "will be deleted with its namespace, and its data with it",
            false => "has the label but was not applied from a root, so it is left alone",
        };
        self.notes.push(format!("persistentvolumeclaim {namespace}/{name} {fate}"));
    }

    fn compare(&mut self, action: Action, kind: &'a Resource, declared: &'a Declared, live: Value) {
        let (drift, _) = Drift::between(&declared.object, &live);
        let name: String = kind.describe(live.namespace(), live.name());
        self.notes.extend(drift.ceded.iter().map(|(path, manager)| format!("{name}: {path} is left to {manager}")));
        if action == Action::Adopt && drift.changes.iter().any(|change| change.after.is_none()) {
            self.notes
                .push(format!("{name}: kubectl owns the fields marked -, and each goes back to its default, if any"));
        }
        if live.is_terminating() {
            let key: Key = Key::of(kind, &live);
            self.steps.push(Step {
                action: Action::Add,
                kind,
                key,
                declared: Some(declared),
                live,
                drift: Drift::default(),
            });
            self.notes.push(format!("{name} is being deleted, and will be added again once it is gone"));
        } else if !drift.is_empty() {
            self.steps.push(Step { action, kind, key: Key::of(kind, &live), declared: Some(declared), live, drift });
        }
    }
}
