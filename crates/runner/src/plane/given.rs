//! Stores an object just as it is written, past every enforcer.

use anyhow::Result;
use fencecheck_api::{Api, Object, PatchType, Poll, Request, Resource, Response};
use serde_json::{Value, json};

use super::Plane;
use super::switches::Switches;
use crate::helper::DEADLINE;

impl Plane {
    pub(crate) fn admin_past_the_enforcers(&self) -> Api {
        self.admin().impersonating(Switches::past(&self.admin_user, &self.installed.enforcers()))
    }

    /// A validating policy that has no switch yet gets one once it is in the way.
    pub(crate) async fn send_past_the_enforcers(&mut self, request: &Request) -> Result<Response> {
        let response = self.send_past_lingering(&self.admin_past_the_enforcers(), request).await?;
        if self.reader().outcome(request, &response).policy().is_none() {
            return Ok(response);
        }
        self.switch_validating_policies(false).await?;
        self.await_reload().await?;
        self.send(&self.admin_past_the_enforcers(), request).await
    }

    /// An object of the same name is replaced, or where that cannot be, deleted first. Returns the last response.
    pub(crate) async fn give(&mut self, kind: &Resource, object: &Value) -> Result<Response> {
        let (create, read) = (
            kind.create(object.clone()).with_query("fieldValidation", "Strict"),
            kind.get(object.namespace(), object.name()),
        );
        let poll = Poll::new(format!("{} to be replaced", kind.describe(&read.namespace, &read.name)), DEADLINE);
        let stored = loop {
            let created = self.send_past_the_enforcers(&create).await?;
            if created.code != 409 {
                break created;
            }
            if let Some(live) = self.admin().find(&read).await?
                && let Some(replaced) = self.replace_or_remove(kind, object, &live).await?
            {
                break replaced;
            }
            if self.admin().find(&read).await?.is_some() {
                poll.again().await?;
            }
        };
        let has_own_status = kind.subresources.iter().any(|served| served.name == "status");
        if !stored.is_success() || !has_own_status || !object["status"].is_object() {
            return Ok(stored);
        }
        let patch = json!([{"op": "add", "path": "/status", "value": object["status"]}]);
        self.send_past_the_enforcers(
            &kind.patch(&read.namespace, &read.name, PatchType::Json, patch).with_subresource("status"),
        )
        .await
    }

    /// `None` when the object has to be created anew, or was changed in between.
    async fn replace_or_remove(&mut self, kind: &Resource, object: &Value, live: &Value) -> Result<Option<Response>> {
        let (namespace, name, is_a_namespace) = (live.namespace(), live.name(), kind.is(&Resource::namespaces()));
        // A replacement would keep the earlier object's status, and no namespace goes quickly.
        let keeps_a_status = self.kinds.is_custom(kind) && live["status"].is_object() && !object["status"].is_object();
        if is_a_namespace || !keeps_a_status && !live.is_terminating() {
            let mut replacement = object.clone();
            replacement["metadata"]["resourceVersion"] = live.version().into();
            let replaced = self.send_past_the_enforcers(&kind.replace(replacement)).await?;
            if replaced.code != 422 || is_a_namespace {
                return Ok(Some(replaced).filter(|replaced| replaced.code != 409));
            }
        }
        let deleted = self.remove_at_once(kind, namespace, name).await?;
        Ok(Some(deleted).filter(|deleted| !deleted.is_success() && deleted.code != 404))
    }

    /// Deletes an object with no grace period, and takes its finalizers off. Returns the response to the delete.
    pub(crate) async fn remove_at_once(&mut self, kind: &Resource, namespace: &str, name: &str) -> Result<Response> {
        let deleted = self
            .send_past_the_enforcers(&kind.delete(namespace, name).with_option("gracePeriodSeconds", json!(0)))
            .await?;
        // The server's own finalizer on a CRD is what removes the stored objects.
        if !deleted.body.list("/metadata/finalizers").is_empty() && !kind.is(&Resource::crds()) {
            let release = kind.patch(namespace, name, PatchType::Merge, json!({"metadata": {"finalizers": null}}));
            self.send_past_the_enforcers(&release).await?;
        }
        Ok(deleted)
    }
}
