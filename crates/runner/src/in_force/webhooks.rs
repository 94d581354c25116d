//! Webhook configurations.

use anyhow::Result;
use fencecheck_api::{Api, Poll, Request, Resource};
use serde_json::{Value, json};

use super::{DEADLINE, helper_metadata, unique_name};
use crate::plane::Plane;

impl Plane {
    /// Installs a webhook whose match condition fails on one labelled review. The server rejects that review without
    /// calling anything, and no policy ever sees a review, so none can get in the way.
    pub(super) async fn await_webhooks(&mut self) -> Result<()> {
        let admin: &Api = &self.cluster.admin;
        for configurations in [Resource::mutating_webhooks(), Resource::validating_webhooks()] {
            let name: String = unique_name("webhook");
            let webhook: Value = json!({
                "name": "helper.fencecheck.invalid",
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "clientConfig": {"service": {"namespace": "default", "name": name}},
                "rules": [{
                    "apiGroups": ["authentication.k8s.io"], "apiVersions": ["v1"],
                    "resources": ["selfsubjectreviews"], "operations": ["CREATE"],
                }],
                "objectSelector": {"matchLabels": {&name: "asks"}},
                "matchConditions": [{"name": "fails", "expression": format!("object.metadata.annotations['{name}'] == ''")}],
            });
            admin
                .fetch(&configurations.create(json!({"metadata": helper_metadata(&name), "webhooks": [webhook]})))
                .await?;
            let review: Request = Resource::self_reviews().create(json!({"metadata": {"labels": {&name: "asks"}}}));
            let poll: Poll = Poll::new("the API server to load its webhooks", DEADLINE);
            while admin.send(&review).await?.is_success() {
                poll.again().await?;
            }
            admin.fetch(&configurations.delete("", &name)).await?;
        }
        Ok(())
    }
}
