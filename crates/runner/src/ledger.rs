//! On an existing cluster: changes nothing that the run did not create, and undoes what it did.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Result, bail};
use fencecheck_api::{Api, Method, Object, Poll, Request, Resource, Response, selects};
use fencecheck_manifest::{Problem, Problems};
use fencecheck_scenario::{Credential, Scenario, Verb};
use serde_json::{Value, json};

use crate::in_force::own_helpers;
use crate::plane::Plane;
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
    /// The uids of the policies and CRDs that were there before the run.
    pub found: HashSet<String>,
}

impl Ledger {
    pub(crate) async fn open(admin: &Api) -> Result<Self> {
        let mut found: HashSet<String> = HashSet::new();
        for kind in [Resource::policies(), Resource::crds()] {
            admin.for_each(&kind.list("").metadata(), |object| found.extend([object.uid().to_owned()])).await?;
        }
        Ok(Self { created: Vec::new(), found })
    }

    /// Fails unless the write leaves everyone else's objects as they are.
    pub(crate) async fn admit(&mut self, admin: &Api, request: &Request) -> Result<()> {
        let (name, namespace) = (request.object_name(), &request.namespace);
        let in_own_namespace: bool =
            self.created.iter().any(|it| it.resource.is(&Resource::namespaces()) && it.name == *namespace);
        // A Binding is never stored. It changes the Pod of its name.
        let binds: bool = request.resource.full_name() == "bindings";
        let target: Resource = if binds { Resource::pods() } else { request.resource.clone() };
        let only_creates: bool =
            request.method == Method::Create && !binds && matches!(request.subresource.as_str(), "" | "token");
        let live: Option<Value> = if name.is_empty() { None } else { admin.find(&target.get(namespace, name)).await? };
        let is_ours: bool = match &live {
            Some(live) => self.created.iter().any(|it| it.uid == live.uid()),
            None => !name.is_empty(),
        };
        if !(only_creates || in_own_namespace || is_ours) {
            let advice: &str =
                "the run did not create it, and this is an existing cluster. Use another name, or `dryRun: true`";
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
        let spec: &Value = &request.body.as_ref().unwrap_or(&Value::Null)["spec"];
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
}

/// What a scenario asks for that an existing cluster cannot give. Checked before anything starts.
pub fn unfit_for_existing(scenario: &Scenario, allow_run: bool) -> Problems {
    let mut problems: Problems = Problems::default();
    let server = &scenario.server;
    if !server.flags.is_empty() || !server.files.is_empty() || !server.gates.is_empty() {
        problems.add(
            scenario.at.problem("an existing cluster cannot be given this scenario's `cluster` settings").unquoted(),
        );
    }
    for principal in &scenario.principals {
        let cause: &str = match principal.credential {
            Credential::StaticToken(_) => {
                "an existing cluster cannot offer a static token: a server reads its token file only at start"
            }
            Credential::Certificate if principal.user.groups.iter().any(|group| group == "system:masters") => {
                "an existing cluster cannot offer this certificate: its signing API refuses the group system:masters"
            }
            _ => continue,
        };
        problems.add(principal.at.problem(cause));
    }
    if let Some(action) = scenario.actions().find(|it| matches!(it.spec.verb(), Verb::Run(_))).filter(|_| !allow_run) {
        let cause: &str = "fencecheck can neither guard nor undo what a program writes to an existing cluster; --allow-run accepts that";
        problems.add(action.at.problem(cause));
    }
    for action in scenario.actions().filter(|action| action.spec.expect.audited.is_some()) {
        problems.add(action.at_expectation().problem("the audit log of an existing cluster cannot be read"));
    }
    problems
}

impl Plane {
    /// Deletes what the run created, newest first, and returns what is still there.
    pub(crate) async fn undo(&mut self) -> Result<Vec<String>> {
        let Some(ledger) = &self.ledger else { return Ok(Vec::new()) };
        let admin: &Api = &self.cluster.admin;
        let poll: Poll = Poll::new("the run's objects to go", REMOVAL);
        // A delete that the run's own policy refuses succeeds in a later round, when that policy has lost force.
        let left: Vec<String> = loop {
            let mut left: Vec<String> = Vec::new();
            for created in ledger.created.iter().rev() {
                let Created { resource, namespace, name, .. } = created;
                // One object that the server will not show must not keep the rest there.
                let why: Option<String> = remove(admin, created)
                    .await
                    .or_else(|error| error.downcast::<Response>().map(|it| Some(it.to_string())))?;
                left.extend(why.map(|why| format!("{}: {why}", resource.describe(namespace, name))));
            }
            if left.is_empty() || poll.again().await.is_err() {
                break left;
            }
        };
        if !ledger.created.is_empty() {
            self.await_reload().await?;
        }
        self.remove_helpers().await?;
        self.ledger.iter_mut().for_each(|ledger| ledger.created.clear());
        self.in_force = Default::default();
        self.in_force.unlisted = true;
        Ok(left)
    }

    async fn remove_helpers(&self) -> Result<()> {
        let kinds = [
            Resource::policy_bindings(),
            Resource::policies(),
            Resource::validating_webhooks(),
            Resource::mutating_webhooks(),
            Resource::cluster_role_bindings(),
            Resource::cluster_roles(),
            Resource::role_bindings(),
            Resource::roles(),
            Resource::crds(),
        ];
        for kind in kinds {
            for helper in
                self.cluster.admin.list(&kind.list("default").with_query("labelSelector", &own_helpers())).await?
            {
                self.cluster.admin.find(&kind.delete("default", helper.name())).await?;
            }
        }
        Ok(())
    }
}

/// Asks for an object to go. Returns why it has not, when it is still there.
async fn remove(admin: &Api, created: &Created) -> Result<Option<String>> {
    let Created { resource, namespace, name, uid } = created;
    let live: Option<Value> = admin.find(&resource.get(namespace, name)).await?;
    let Some(live) = live.filter(|live| uid.is_empty() || live.uid() == uid) else { return Ok(None) };
    let why: String = if live.is_terminating() {
        format!(
            "its deletion is held by {}",
            [live.texts("/metadata/finalizers"), live.texts("/spec/finalizers")].concat().join(", ")
        )
    } else {
        let delete: Request = resource.delete(namespace, name).with_option("preconditions", json!({"uid": live.uid()}));
        let answer: Response = admin.send(&delete).await?;
        if answer.is_success() { "it is being deleted".into() } else { answer.to_string() }
    };
    Ok(Some(why))
}
