//! On an existing cluster: changes nothing that the run did not create, and undoes what it did.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Result, bail};
use fencecheck_api::{Api, Discovery, Method, Object, Poll, Request, Resource, Response, selects};
use fencecheck_manifest::Problem;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::helper::own_helpers;
use crate::repeat;

const REMOVAL: Duration = Duration::from_secs(60);

struct Created {
    resource: Resource,
    namespace: String,
    name: String,
    /// Empty while the request is on its way. The object was seen not to exist just before.
    uid: String,
}

pub(crate) struct Ledger {
    created: Vec<Created>,
    /// The uids of the enforcers and CRDs that were there before the run.
    found: HashSet<String>,
}

fn enforcer_kinds(served: &Discovery) -> impl Iterator<Item = Resource> {
    served.resources.iter().filter(|kind| kind.is_enforcer()).unique_by(|kind| &kind.plural).cloned()
}

/// Whether an enforcer or a CRD was there before the run.
pub(super) fn found(ledger: &Option<Ledger>, object: &Value) -> bool {
    ledger.as_ref().is_some_and(|ledger| ledger.found.contains(object.uid()))
}

/// An existing cluster's admin need not be allowed to see enforcers other than validating policies.
pub(super) async fn list_visible(admin: &Api, request: Request) -> Result<Vec<Value>> {
    let is_optional = request.resource.is_enforcer() && !request.resource.is_policy_part();
    let is_hidden =
        |error: &anyhow::Error| is_optional && error.downcast_ref::<Response>().is_some_and(|it| it.code == 403);
    admin.list(&request).await.or_else(|error| if is_hidden(&error) { Ok(Vec::new()) } else { Err(error) })
}

impl Ledger {
    pub(super) async fn open(admin: &Api, served: &Discovery) -> Result<Self> {
        let mut found = HashSet::new();
        for kind in enforcer_kinds(served).chain([Resource::crds()]) {
            found.extend(list_visible(admin, kind.list("").metadata()).await?.iter().map(|it| it.uid().to_owned()));
        }
        Ok(Self { created: Vec::new(), found })
    }

    pub(super) fn has_entries(&self) -> bool {
        !self.created.is_empty()
    }

    /// Fails unless the write leaves everyone else's objects as they are.
    pub(crate) async fn admit(&mut self, admin: &Api, request: &Request) -> Result<()> {
        let (name, namespace) = (request.object_name(), &request.namespace);
        let in_own_namespace =
            self.created.iter().any(|it| it.resource.is(&Resource::namespaces()) && it.name == *namespace);
        // A Binding is never stored. It changes the Pod of its name.
        let binds = request.resource.full_name() == "bindings";
        let target = if binds { Resource::pods() } else { request.resource.clone() };
        let only_creates =
            request.method == Method::Create && !binds && matches!(request.subresource.as_str(), "" | "token");
        let live: Option<Value> = if name.is_empty() { None } else { admin.find(&target.get(namespace, name)).await? };
        let is_ours: bool = match &live {
            Some(live) => self.created.iter().any(|it| it.uid == live.uid()),
            None => !name.is_empty(),
        };
        if !(only_creates || in_own_namespace || is_ours) {
            let advice = "the run did not create it, and this is an existing cluster. Use another name, `dryRun: true`, or a manifest that is identical to it";
            bail!(Problem::new(format!("will not {}: {advice}", repeat::describe(request))));
        }
        if !in_own_namespace {
            self.ensure_adopts_nothing(admin, request).await?;
        }
        if live.is_none() && !name.is_empty() && !binds && request.method != Method::Delete {
            let (resource, namespace) = (request.resource.clone(), namespace.clone());
            self.created.push(Created { resource, namespace, name: name.into(), uid: String::new() });
        }
        Ok(())
    }

    /// A workload's controller adopts the ownerless objects that its selector matches, and they would go with it.
    async fn ensure_adopts_nothing(&self, admin: &Api, request: &Request) -> Result<()> {
        let spec = &request.body.as_ref().unwrap_or(&Value::Null)["spec"];
        let (adopted, selector): (Resource, Value) = match request.resource.full_name().as_str() {
            "deployments.apps" => (Resource::replica_sets(), spec["selector"].clone()),
            "replicasets.apps" | "statefulsets.apps" | "daemonsets.apps" | "jobs.batch" => {
                (Resource::pods(), spec["selector"].clone())
            }
            // Its selector defaults to its template's labels.
            "replicationcontrollers" => match spec.get("selector").or(spec.pointer("/template/metadata/labels")) {
                Some(labels) => (Resource::pods(), json!({"matchLabels": labels})),
                None => return Ok(()),
            },
            _ => return Ok(()),
        };
        if !selector.is_object() {
            return Ok(());
        }
        let is_at_risk = |it: &&Value| {
            selects(&selector, it)
                && !it.list("/metadata/ownerReferences").iter().any(|owner| owner["controller"] == true)
                && !self.created.iter().any(|own| own.uid == it.uid())
        };
        if let Some(theirs) = admin.list(&adopted.list(&request.namespace).metadata()).await?.iter().find(is_at_risk) {
            bail!(Problem::new(format!(
                "will not {}: it would adopt {}, and the run did not create it",
                repeat::describe(request),
                adopted.describe(theirs.namespace(), theirs.name())
            )));
        }
        Ok(())
    }

    pub(crate) fn record(&mut self, request: &Request, response: &Response) {
        // After a server error nobody knows whether the object was stored.
        if response.code < 500 {
            self.created.pop_if(|last| last.uid.is_empty() && last.name == request.object_name());
        }
        if response.code == 201 && request.subresource.is_empty() && !response.body.uid().is_empty() {
            let (resource, namespace) = (request.resource.clone(), request.namespace.clone());
            self.created.push(Created {
                resource,
                namespace,
                name: response.body.name().into(),
                uid: response.body.uid().into(),
            });
        }
    }

    /// Deletes what the run created, newest first, and returns what is still there.
    pub(super) async fn undo(&mut self, admin: &Api) -> Result<Vec<String>> {
        let poll = Poll::new("the run's objects to go", REMOVAL);
        // A delete that the run's own policy refuses succeeds in a later round, when that policy has lost force.
        loop {
            let mut left = Vec::new();
            for created in self.created.iter().rev() {
                // One object that the server will not show must not keep the rest there.
                let why = remove(admin, created)
                    .await
                    .or_else(|error| error.downcast::<Response>().map(|it| Some(it.to_string())))?;
                left.extend(
                    why.map(|why| format!("{}: {why}", created.resource.describe(&created.namespace, &created.name))),
                );
            }
            if left.is_empty() || poll.again().await.is_err() {
                self.created.clear();
                return Ok(left);
            }
        }
    }
}

pub(super) async fn remove_helpers(admin: &Api, served: &Discovery) -> Result<()> {
    let others = [
        Resource::cluster_role_bindings(),
        Resource::cluster_roles(),
        Resource::role_bindings(),
        Resource::roles(),
        Resource::crds(),
    ];
    for kind in enforcer_kinds(served).chain(others) {
        for helper in list_visible(admin, kind.list("default").with_query("labelSelector", &own_helpers())).await? {
            admin.find(&kind.delete("default", helper.name())).await?;
        }
    }
    Ok(())
}

/// Asks for an object to go. Returns why it has not, when it is still there.
async fn remove(admin: &Api, created: &Created) -> Result<Option<String>> {
    let Created { resource, namespace, name, uid } = created;
    let live = admin.find(&resource.get(namespace, name)).await?;
    let Some(live) = live.filter(|live| uid.is_empty() || live.uid() == uid) else { return Ok(None) };
    let why = if live.is_terminating() {
        format!(
            "its deletion is held by {}",
            [live.texts("/metadata/finalizers"), live.texts("/spec/finalizers")].concat().join(", ")
        )
    } else {
        let delete: Request = resource.delete(namespace, name).with_option("preconditions", json!({"uid": live.uid()}));
        let answer = admin.send(&delete).await?;
        if answer.is_success() { "it is being deleted".into() } else { answer.to_string() }
    };
    Ok(Some(why))
}
