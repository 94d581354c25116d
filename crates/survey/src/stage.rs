//! Puts policies on a control plane, with the objects that requests need around them.

use std::collections::HashSet;

use anyhow::Result;
use fencecheck_api::{Method, Object, PatchType, Request, Resource};
use fencecheck_events::Remarks;
use fencecheck_kinds::{is_safe_to_store, namespace};
use fencecheck_runner::{Session, Surveyor, set_up_with};
use indexmap::IndexSet;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::policies::Staging;

const BUILT_IN_NAMESPACES: [&str; 4] = ["default", "kube-system", "kube-public", "kube-node-lease"];

pub(crate) struct Stage<'s, 'a> {
    pub surveyor: Surveyor<'s, 'a>,
    /// The objects that are known to be there.
    present: HashSet<String>,
    /// Those that nobody supplied.
    made: IndexSet<String>,
    /// The namespaces that every server has, while nobody has given them their labels.
    bare: HashSet<String>,
    unstored: IndexSet<String>,
    has_new_priority: bool,
}

impl<'s, 'a> Stage<'s, 'a> {
    /// Where the policies' own files and the scenery have the same object, the files' counts.
    pub(crate) async fn set(session: &'s mut Session<'a>, staging: &Staging, scenery: &[Value]) -> Result<Self> {
        let (present, made, bare, unstored) = Default::default();
        let mut stage =
            Self { surveyor: Surveyor::new(session), present, made, bare, unstored, has_new_priority: false };
        let (crds, others): (Vec<_>, Vec<_>) = scenery.iter().partition(|it| Resource::crds().is_kind_of(it));
        let (preamble, enforcers) = staging.scenario.setup.split_at(staging.preamble);
        for crd in crds {
            stage.put(crd, false).await?;
        }
        stage.bare.extend(BUILT_IN_NAMESPACES.map(|name| Resource::namespaces().describe("", name)));
        for name in &staging.namespaces {
            stage.supply(&namespace(name)).await?;
        }
        set_up_with(stage.surveyor.session, preamble).await?;
        let mut later = Vec::new();
        for object in others {
            if !stage.put(object, false).await? {
                later.push(object);
            }
        }
        set_up_with(stage.surveyor.session, enforcers).await?;
        stage.surveyor.open_a_way_past().await?;
        // A webhook gets its way past only as it comes into force.
        if stage.surveyor.session.installed().has_webhooks() {
            stage.surveyor.session.settle().await?;
        }
        for params in &staging.params_with_status {
            stage.surveyor.give(params).await?;
        }
        // A scenario's setup may have labelled one.
        for live in stage.surveyor.session.admin().list(&Resource::namespaces().list("")).await? {
            let has_labels = live["metadata"]["labels"].as_object().is_some_and(|labels| labels.len() > 1);
            if has_labels || staging.declared_namespaces.iter().any(|name| name == live.name()) {
                stage.note_supplied(Resource::namespaces().describe("", live.name()));
            }
        }
        for object in later {
            if !stage.put(object, false).await? {
                stage.unstored.insert(format!("{} {}", object.kind(), object.name()));
            }
        }
        Ok(stage)
    }

    /// The served kind that a write or an object means.
    pub(crate) async fn kind(&mut self, wanted: &Resource) -> Result<Option<Resource>> {
        self.surveyor.await_kinds().await?;
        let is_it = |it: &&Resource| {
            let is_named = if wanted.plural.is_empty() { it.kind == wanted.kind } else { it.plural == wanted.plural };
            is_named && it.group == wanted.group && it.version == wanted.version
        };
        Ok(self.surveyor.session.discovery().resources.iter().find(is_it).cloned())
    }

    async fn kind_of(&mut self, object: &Value) -> Result<Option<Resource>> {
        if self.surveyor.session.discovery().of(object).is_none() {
            self.surveyor.await_kinds().await?;
        }
        Ok(self.surveyor.session.discovery().of(object).cloned())
    }

    /// Makes a namespace unless it is there.
    pub(crate) async fn supply_namespace(&mut self, name: &str) -> Result<()> {
        if !name.is_empty() { self.supply(&namespace(name)).await } else { Ok(()) }
    }

    /// Stores a stand-in, unless the real object is there.
    pub(crate) async fn supply(&mut self, object: &Value) -> Result<()> {
        let Some(kind) = self.kind_of(object).await? else { return Ok(()) };
        let words = kind.describe(object.namespace(), object.name());
        if self.present.insert(words.clone())
            && (self.bare.contains(&words) || self.surveyor.store(&kind.create(object.clone())).await?.is_success())
        {
            self.has_new_priority |= kind.plural == "priorityclasses";
            // Every namespace has this one.
            self.made.extend((kind.plural != "serviceaccounts" || object.name() != "default").then_some(words));
        }
        Ok(())
    }

    fn note_supplied(&mut self, words: String) {
        self.made.shift_remove(&words);
        self.bare.remove(&words);
        self.present.insert(words);
    }

    /// Whether what is stored under a name is not the user's own object.
    pub(crate) fn is_stand_in(&self, kind: &Resource, namespace: &str, name: &str) -> bool {
        let words = kind.describe(namespace, name);
        self.made.contains(&words) || self.bare.contains(&words)
    }

    /// Stores an object. One that is there stays as it is unless `overwrites`, but gains labels and subjects.
    pub(crate) async fn put(&mut self, object: &Value, overwrites: bool) -> Result<bool> {
        self.put_as("", object, overwrites).await
    }

    /// The same, as a field manager.
    async fn put_as(&mut self, manager: &str, object: &Value, overwrites: bool) -> Result<bool> {
        let Some(kind) = self.kind_of(object).await?.filter(is_safe_to_store) else { return Ok(false) };
        let mut object = object.clone();
        if let Some(spec) = object.get_mut("spec").and_then(Value::as_object_mut) {
            // A conversion webhook's URL would be dialled, and no Pod is created with ephemeral containers.
            let unwanted = if kind.is(&Resource::crds()) { "conversion" } else { "ephemeralContainers" };
            spec.shift_remove(unwanted);
        }
        let create = kind.create(object.clone()).with_query("fieldManager", manager);
        self.supply_namespace(&create.namespace).await?;
        let (response, words) = (self.surveyor.store(&create).await?, kind.describe(&create.namespace, object.name()));
        if !response.is_success() && response.code != 409 {
            return Ok(false);
        }
        self.has_new_priority |= kind.plural == "priorityclasses";
        self.note_supplied(words);
        if response.is_success() && object["status"].is_object() {
            self.put_status(&kind, &response.body, &object["status"]).await?;
        }
        let read = kind.get(&create.namespace, object.name());
        if response.code == 409
            && let Some(live) = self.surveyor.session.admin().find(&read).await?
        {
            let (mut patch, is_namespace) = (json!({}), kind.is(&Resource::namespaces()));
            for map in ["labels", "annotations"].into_iter().filter(|_| is_namespace) {
                let new = object["metadata"][map].as_object().into_iter().flatten();
                let new = new.filter(|(key, _)| overwrites || live["metadata"][map].get(key).is_none());
                new.for_each(|(key, value)| patch["metadata"][map][key] = value.clone());
            }
            if overwrites && !is_namespace {
                object["metadata"]["resourceVersion"] = live.version().into();
                return Ok(self.surveyor.store(&kind.replace(object)).await?.is_success());
            } else if object["roleRef"].is_object() && object["roleRef"] == live["roleRef"] {
                patch["subjects"] =
                    live.list("/subjects").iter().chain(object.list("/subjects")).unique().cloned().collect();
            }
            if patch != json!({}) {
                self.surveyor.store(&kind.patch(&read.namespace, &read.name, PatchType::Merge, patch)).await?;
            }
        }
        Ok(true)
    }

    /// Gives a stored object a status, which a create or an update cannot. Returns the object, if the server took that.
    pub(crate) async fn put_status(&mut self, kind: &Resource, live: &Value, status: &Value) -> Result<Option<Value>> {
        // The server keeps these up itself, and acts on them.
        let is_the_servers = kind.is(&Resource::namespaces()) || kind.is(&Resource::crds());
        if is_the_servers || live["status"] == *status || kind.subresources.iter().all(|it| it.name != "status") {
            return Ok(Some(live.clone()));
        }
        let patch = json!([{"op": "add", "path": "/status", "value": status}]);
        let request = kind.patch(live.namespace(), live.name(), PatchType::Json, patch).with_subresource("status");
        let response = self.surveyor.store(&request).await?;
        Ok(response.is_success().then_some(response.body))
    }

    /// Carries out a write that has happened elsewhere. False when it could not be.
    pub(crate) async fn carry_out(&mut self, request: &Request, overwrites: bool) -> Result<bool> {
        let kind = &request.resource;
        match (request.method, &request.body) {
            (Method::Create, Some(object)) if request.subresource.is_empty() => {
                let manager = request.query.iter().find(|(key, _)| key == "fieldManager");
                self.put_as(manager.map_or("", |(_, name)| name), object, overwrites).await
            }
            // These would take seconds, or could bring a conversion webhook.
            (Method::Delete, _) if kind.is(&Resource::namespaces()) => Ok(true),
            _ if !is_safe_to_store(kind) || kind.is(&Resource::crds()) => Ok(false),
            _ if !request.stores() => Ok(true),
            (Method::Delete, _) => {
                self.present.remove(&kind.describe(&request.namespace, &request.name));
                let at_once = request.clone().with_body(json!({"gracePeriodSeconds": 0}));
                Ok(self.surveyor.store(&at_once).await?.is_success())
            }
            _ => Ok(self.surveyor.store(request).await?.is_success()),
        }
    }

    /// Waits for what admission reads from a cache that nothing else waits for.
    pub(crate) async fn await_caches(&mut self) -> Result<()> {
        if std::mem::take(&mut self.has_new_priority) { self.surveyor.await_caches().await } else { Ok(()) }
    }

    /// Names the stand-ins, and what admission may miss.
    pub(crate) fn remarks(&self) -> Remarks {
        let unseen = |object: &String| format!("the policies did not see {object}, which the server would not store");
        Remarks {
            notes: self.unstored.iter().map(unseen).collect(),
            made_up: self.made.iter().cloned().collect(),
            unjudged: Vec::new(),
        }
    }
}
