//! The kinds that a server serves, and the wait for a CRD: established, in discovery, and with its current schema.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use fencecheck_api::{Api, Discovery, Object, PatchType, Poll, Resource};
use fencecheck_case::Mechanism;
use fencecheck_kinds::stub_crd;
use fencecheck_manifest::{Problem, did_you_mean};
use serde_json::{Value, json};

use super::name_clash::is_blocked;
use crate::helper::{DEADLINE, Helper, unique_name};

const LONG_AGO: &str = "2000-01-01T00:00:00Z";

pub(crate) struct Kinds {
    pub served: Discovery,
    /// The full name of each kind that a CRD has defined here, with the uid of its last CRD.
    custom: BTreeMap<String, String>,
    /// The CRDs that wait for names which another holds.
    blocked: BTreeSet<String>,
}

impl Kinds {
    pub(super) async fn read(admin: &Api) -> Result<Self> {
        Ok(Self { served: Discovery::read(admin).await?, custom: BTreeMap::new(), blocked: BTreeSet::new() })
    }

    pub(crate) fn is_custom(&self, kind: &Resource) -> bool {
        self.crd_uid(kind).is_some()
    }

    pub(super) fn crd_uid(&self, kind: &Resource) -> Option<&str> {
        self.custom.get(&kind.full_name()).map(String::as_str)
    }

    /// The kinds of a mechanism, which are none where it is turned off.
    pub(crate) fn of_mechanism(&self, mechanism: &dyn Mechanism) -> Vec<Resource> {
        let served = |plural: &&str| self.served.resources.iter().find(|it| it.is_enforcer() && it.plural == *plural);
        mechanism.resources().iter().filter_map(served).cloned().collect()
    }

    /// Looks again before it gives up. `what` is how the error calls the kind, and `word` what a hint starts from.
    pub(super) async fn find(
        &mut self,
        admin: &Api,
        what: &str,
        word: &str,
        find: impl Fn(&Discovery) -> Option<&Resource>,
    ) -> Result<Resource> {
        if let Some(kind) = find(&self.served) {
            return Ok(kind.clone());
        }
        self.served = Discovery::read(admin).await?;
        let unknown = || {
            let kinds = || self.served.resources.iter();
            let hint = match kinds().find(|it| it.kind == word) {
                Some(served) => format!("; it serves {word} in {}", served.api_version()),
                None => did_you_mean(word, kinds().map(|it| it.kind.as_str())),
            };
            Problem::new(format!("the server has no kind {what}{hint}"))
        };
        Ok(find(&self.served).cloned().ok_or_else(unknown)?)
    }

    /// Whether a CRD that waited for its names has got them, or is about to.
    pub(super) async fn has_unblocked_crd(&self, admin: &Api) -> Result<bool> {
        if self.blocked.is_empty() {
            return Ok(false);
        }
        let crds = admin.list(&Resource::crds().list("")).await?;
        Ok(blocked_among(admin, &crds, |crd| self.blocked.contains(crd.name())).await? != self.blocked)
    }

    /// Waits for the CRDs that `is_ours` picks, and returns them.
    pub(super) async fn await_crds(
        &mut self,
        admin: &Api,
        has_new_schema: bool,
        is_ours: impl Fn(&Value) -> bool,
    ) -> Result<Vec<Value>> {
        // A changed schema shows nowhere, but it has arrived once a CRD made after it is established.
        let mut marker = None;
        if has_new_schema {
            let group = format!("{}.invalid", unique_name("schema"));
            let kind = Resource {
                group,
                version: "v1".into(),
                kind: "Marker".into(),
                plural: "markers".into(),
                ..Resource::default()
            };
            // The policy under test may forbid new CRDs.
            marker = Helper::install(admin, kind.full_name(), vec![(Resource::crds(), stub_crd(&kind))]).await.ok();
        }
        let poll = Poll::new("CustomResourceDefinitions to be established", DEADLINE);
        let mut crds = loop {
            let mut crds = admin.list(&Resource::crds().list("")).await?;
            self.blocked = blocked_among(admin, &crds, &is_ours).await?;
            crds.retain(|crd| is_ours(crd) && !crd.is_terminating() && !self.blocked.contains(crd.name()));
            if crds.iter().all(|crd| crd.has_condition("Established")) {
                self.served = Discovery::read(admin).await?;
                let is_served =
                    |kind: Resource| self.served.resources.iter().any(|it| it.is(&kind) && it.version == kind.version);
                if crds.iter().flat_map(Resource::defined_by).all(is_served) {
                    break crds;
                }
            }
            poll.again().await?;
        };
        self.custom.extend(crds.iter().map(|crd| (crd.name().to_owned(), crd.uid().to_owned())));
        if let Some(marker) = marker {
            admin.send(&Resource::crds().delete("", &marker.name)).await?;
            crds.retain(|crd| crd.name() != marker.name);
        }
        Ok(crds)
    }
}

async fn blocked_among(admin: &Api, all: &[Value], is_ours: impl Fn(&Value) -> bool) -> Result<BTreeSet<String>> {
    let mut blocked = BTreeSet::new();
    for crd in all.iter().filter(|crd| is_ours(crd) && !crd.is_terminating()) {
        if is_blocked(admin, crd, all).await? {
            blocked.insert(crd.name().to_owned());
        }
    }
    Ok(blocked)
}

/// For five seconds after a CRD is established, the server holds each create for two, so that other API servers can
/// catch up. Ours is the only one.
pub(super) async fn backdate(admin: &Api, crd: &Value) -> Result<()> {
    let is_fresh = |it: &Value| it["type"] == "Established" && it["lastTransitionTime"] != LONG_AGO;
    if let Some(at) = crd.list("/status/conditions").iter().position(is_fresh) {
        let patch = json!([{"op": "replace", "path": format!("/status/conditions/{at}/lastTransitionTime"), "value": LONG_AGO}]);
        admin.send(&Resource::crds().patch("", crd.name(), PatchType::Json, patch).with_subresource("status")).await?;
    }
    Ok(())
}

/// The messages that authors gave the validation rules anywhere in a CRD.
pub(super) fn rule_messages(schema: &Value) -> Vec<String> {
    let own = schema.list("/x-kubernetes-validations").iter().filter_map(|rule| rule["message"].as_str());
    let below = schema.as_object().into_iter().flat_map(|fields| fields.values()).chain(schema.list(""));
    own.map(|message| message.trim().into()).chain(below.flat_map(rule_messages)).collect()
}
