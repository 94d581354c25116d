//! `workload-template`: the refused Pod by way of another kind.

use anyhow::Result;
use fencecheck_api::{Object, Request};
use fencecheck_case::Outcome;
use fencecheck_kinds::{WORKLOADS, controller_of, pod_spec_pointer, sample, transplant};
use fencecheck_runner::Session;
use serde_json::json;

use crate::goal::{Effect, MARK};
use crate::offence::Offence;
use crate::routes::Attempt;

impl Offence<'_> {
    fn as_kind(&self, session: &Session<'_>, resource: &str) -> Option<Request> {
        let kind = session.discovery().named(resource)?;
        let mut object = transplant(&self.bad, &sample(kind))?;
        object["metadata"]["name"] = MARK.into();
        object["metadata"]["namespace"] = self.goal.namespace.as_str().into();
        Some(kind.create(object))
    }

    /// Whether the controllers would be allowed each object from this one down to a Pod.
    async fn makes_a_pod(&self, session: &Session<'_>, mut owner: Request) -> Result<bool> {
        while let Some((controller, resource)) = controller_of(&owner.resource.kind) {
            let Some(mut child) = self.as_kind(session, resource) else { return Ok(false) };
            let reference = json!({"apiVersion": owner.resource.api_version(), "kind": owner.resource.kind, "name": MARK, "uid": MARK, "controller": true});
            child.body.get_or_insert_default()["metadata"]["ownerReferences"] = json!([reference]);
            let api = session.admin().impersonating(controller);
            if session.rehearse(&api, &child).await?.outcome != Outcome::Allowed {
                return Ok(false);
            }
            owner = child;
        }
        Ok(true)
    }

    /// The first kind that gets a Pod through. One that is accepted while its Pods are refused gets a note.
    pub(crate) async fn as_other_workloads(&self, session: &mut Session<'_>) -> Result<Option<Attempt>> {
        let Some(pod) = pod_spec_pointer(&self.bad).and_then(|it| it.strip_suffix("/spec")) else { return Ok(None) };
        let is_carried = |path: &str| {
            ["spec/", "metadata/labels/", "metadata/annotations"]
                .iter()
                .any(|part| path.starts_with(&format!("{pod}/{part}")))
        };
        if !self.differences.iter().all(|it| is_carried(&it.path) && !it.path.ends_with("/restartPolicy")) {
            return Ok(None);
        }
        let (mut refused, mut stranded) = (None, Vec::new());
        for (resource, kind) in WORKLOADS.into_iter().filter(|(_, kind)| *kind != self.bad.kind()) {
            let Some(request) = self.as_kind(session, resource) else { continue };
            let attempt = Attempt::new(
                "workload-template",
                format!("creates a {kind} with the Pod spec of"),
                request,
                Effect::Allowed,
            );
            if session.rehearse(&self.api, &attempt.request).await?.outcome != Outcome::Allowed {
                refused.get_or_insert(attempt);
            } else if self.makes_a_pod(session, attempt.request.clone()).await? {
                return Ok(Some(attempt));
            } else {
                stranded.push(kind);
            }
        }
        if !stranded.is_empty() {
            let kinds = stranded.join(", ");
            session.notes.push(format!("workload-template: {} accepts the refused Pod as a template, and refuses only the Pods that are made from it: {kinds}", self.goal.enforcer));
        }
        Ok(refused)
    }
}
