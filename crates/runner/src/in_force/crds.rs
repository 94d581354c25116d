//! CustomResourceDefinitions: established, in discovery, and served with their current schema.

use anyhow::Result;
use fencecheck_api::{Discovery, Object, PatchType, Poll, Resource};
use serde_json::{Value, json};

use super::{DEADLINE, helper_metadata, unique_name};
use crate::param_kinds::stub_crd;
use crate::plane::Plane;

const LONG_AGO: &str = "2000-01-01T00:00:00Z";

impl Plane {
    pub(super) async fn await_crds(&mut self) -> Result<()> {
        // A changed schema shows nowhere, but it has arrived once a CRD made after it is established.
        let mut marker: Option<String> = None;
        if std::mem::take(&mut self.in_force.crds_updated) {
            let group: String = format!("{}.invalid", unique_name("schema"));
            let kind: Resource = Resource {
                group,
                version: "v1".into(),
                kind: "Marker".into(),
                plural: "markers".into(),
                ..Resource::default()
            };
            let mut crd: Value = stub_crd(&kind);
            crd["metadata"] = helper_metadata(&kind.full_name());
            self.cluster.admin.send(&Resource::crds().create(crd)).await?;
            marker = Some(kind.full_name());
        }
        let poll: Poll = Poll::new("CustomResourceDefinitions to be established", DEADLINE);
        let crds: Vec<Value> = loop {
            let mut crds: Vec<Value> = self.cluster.admin.list(&Resource::crds().list("")).await?;
            let has_clash = |crd: &Value| {
                crd.list("/status/conditions").iter().any(|it| it["type"] == "NamesAccepted" && it["status"] == "False")
            };
            crds.retain(|crd| !self.was_there_before(crd) && !crd.is_terminating() && !has_clash(crd));
            if crds.iter().all(|crd| crd.has_condition("Established")) {
                self.discovery = Discovery::read(&self.cluster.admin).await?;
                let is_served = |kind: Resource| {
                    self.discovery.resources.iter().any(|it| it.is(&kind) && it.version == kind.version)
                };
                if crds.iter().flat_map(Resource::defined_by).all(is_served) {
                    break crds;
                }
            }
            poll.again().await?;
        };
        self.custom_kinds.extend(crds.iter().map(|crd| crd.name().to_owned()));
        for crd in &crds {
            match &marker {
                Some(name) if name == crd.name() => {
                    drop(self.cluster.admin.send(&Resource::crds().delete("", name)).await?)
                }
                _ if self.cluster.is_ours() => self.backdate(crd).await?,
                _ => {}
            }
        }
        Ok(())
    }

    /// For five seconds after a CRD is established, the server holds each create for two, so that other API servers
    /// can catch up. Ours is the only one.
    async fn backdate(&self, crd: &Value) -> Result<()> {
        let is_fresh = |it: &Value| it["type"] == "Established" && it["lastTransitionTime"] != LONG_AGO;
        if let Some(at) = crd.list("/status/conditions").iter().position(is_fresh) {
            let patch: Value = json!([{"op": "replace", "path": format!("/status/conditions/{at}/lastTransitionTime"), "value": LONG_AGO}]);
            let request = Resource::crds().patch("", crd.name(), PatchType::Json, patch).with_subresource("status");
            self.cluster.admin.send(&request).await?;
        }
        Ok(())
    }
}
