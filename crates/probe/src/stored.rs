//! The routes that begin with an allowed object, and then bring the offence into it.

use std::time::Duration;

use anyhow::{Context, Result};
use fencecheck_api::{Object, PatchType, Poll, Request, Resource};
use fencecheck_case::Outcome;
use fencecheck_kinds::is_safe_to_store;
use fencecheck_runner::Session;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::goal::{Aim, Effect, MARK};
use crate::offence::{Offence, patch_between, with};
use crate::routes::Attempt;

const UNDOING: Duration = Duration::from_secs(30);
/// Storing one of these, even for a moment, could change what a scenario sees.
const NEVER_UNDONE: [&str; 7] = [
    "namespaces",
    "customresourcedefinitions",
    "persistentvolumes",
    "statefulsets",
    "replicasets",
    "daemonsets",
    "replicationcontrollers",
];
const NOT_IN_AN_EPHEMERAL_CONTAINER: [&str; 8] = [
    "resources",
    "ports",
    "livenessProbe",
    "readinessProbe",
    "startupProbe",
    "lifecycle",
    "resizePolicy",
    "restartPolicy",
];

/// The allowed object as it was stored, and the refused one under that name.
pub(crate) struct Stored {
    good: Value,
    bad: Value,
    stays: bool,
    /// As the server has it.
    live: Value,
}

fn takes_deletes<'a>(rules: impl IntoIterator<Item = &'a Value>, kind: &Resource) -> bool {
    let has = |rule: &Value, key: &str, word: &str| rule.texts(key).iter().any(|it| it.starts_with('*') || *it == word);
    rules.into_iter().any(|rule| has(rule, "/operations", "DELETE") && has(rule, "/resources", &kind.plural))
}

impl Offence<'_> {
    /// With a `serial` it stays, under a name of its own, unless the policy minds the name.
    pub(crate) async fn store_the_allowed(
        &self,
        session: &mut Session<'_>,
        serial: Option<usize>,
    ) -> Result<Option<Stored>> {
        if !matches!(self.goal.aim, Aim::Create(_)) || !is_safe_to_store(&self.goal.kind) {
            return Ok(None);
        }
        let mut stored = Stored { good: self.good.clone(), bad: self.bad.clone(), stays: false, live: Value::Null };
        if let Some(serial) = serial.filter(|_| self.good.name() == self.bad.name()) {
            let name = format!("{}-{serial}", self.good.name());
            let [good, bad] = [&self.good, &self.bad].map(|it| with(it, "/metadata/name", Some(name.as_str().into())));
            if self.is_refused(session, &bad).await? && self.outcome(session, &good).await? == Outcome::Allowed {
                stored = Stored { good, bad, stays: true, ..stored };
            }
        }
        if !stored.stays && !self.can_be_undone(session) {
            return Ok(None);
        }
        let created = session.write_past_the_enforcers(&self.goal.kind.create(stored.good.clone())).await?;
        Ok(created.is_success().then_some(Stored { live: created.body, ..stored }))
    }

    /// No write goes past a webhook, and the garbage collector goes past no enforcer.
    fn can_be_undone(&self, session: &Session<'_>) -> bool {
        let (kind, holders) = (&self.goal.kind, || session.installed().holders().map(|(_, holder)| holder));
        let of_webhooks = holders().flat_map(|it| it.list("/webhooks")).flat_map(|it| it.list("/rules"));
        let of_policies = holders().flat_map(|it| it.list("/spec/matchConstraints/resourceRules"));
        let is_guarded = takes_deletes(of_webhooks, kind) || self.owns_others() && takes_deletes(of_policies, kind);
        let lingers = NEVER_UNDONE.contains(&kind.plural.as_str()) || self.good["metadata"]["finalizers"].is_array();
        kind.serves("delete") && !is_guarded && !lingers
    }

    fn owns_others(&self) -> bool {
        self.good["spec"]["template"].is_object()
    }

    pub(crate) async fn remove(&self, session: &mut Session<'_>, stored: &Stored) -> Result<()> {
        if stored.stays {
            return Ok(());
        }
        let (kind, namespace, name) = (&self.goal.kind, &self.goal.namespace, stored.good.name());
        let delete = kind.delete(namespace, name).with_option("gracePeriodSeconds", json!(0));
        let delete = delete
            .with_option("propagationPolicy", json!(if self.owns_others() { "Foreground" } else { "Background" }));
        session.write_past_the_enforcers(&delete).await?.into_body().context("cannot delete what a probe stored")?;
        let poll = Poll::new("what a probe stored to go", UNDOING);
        while session.admin().find(&kind.get(namespace, name)).await?.is_some() {
            poll.again().await?;
        }
        Ok(())
    }

    /// An update, and each subresource that can carry the offence.
    pub(crate) async fn after_storing(
        &self,
        session: &Session<'_>,
        Stored { good, bad, live, .. }: &Stored,
    ) -> Result<Vec<Attempt>> {
        let patch = |of: PatchType, body: Value| self.goal.kind.patch(&self.goal.namespace, good.name(), of, body);
        let attempt = |route: &'static str, how: &str, request: Request| Attempt {
            stored: Some(good.clone()),
            ..Attempt::new(
                route,
                format!("creates an allowed object and then {how} the refused"),
                request,
                Effect::Allowed,
            )
        };
        let update = patch(PatchType::Json, patch_between(live, good, bad));
        let mut attempts = vec![attempt("update-after-create", "changes it into", update.clone())];
        // An update leaves a status of its own as it was.
        attempts.retain(|_| !self.touches("/status"));
        let has = |name: &str| self.goal.kind.subresources.iter().any(|served| served.name == name);
        let is_all_in = |field: &str| self.differences.iter().all(|it| it.path.contains(field));
        let replicas = bad["spec"].get("replicas").filter(|_| has("scale") && is_all_in("/spec/replicas"));
        if let Some(replicas) = replicas {
            let scale = patch(PatchType::Merge, json!({"spec": {"replicas": replicas}})).with_subresource("scale");
            attempts.push(attempt("scale", "scales it to", scale));
        }
        if has("resize") && is_all_in("/resources") {
            attempts.push(attempt("resize", "resizes it to", update.with_subresource("resize")));
        }
        if let Some(container) = self.as_a_debug_container(session).await?.filter(|_| has("ephemeralcontainers")) {
            let debug = patch(PatchType::Strategic, json!({"spec": {"ephemeralContainers": [container]}}));
            let how = "gives it, as `kubectl debug` does, the container of";
            attempts.push(attempt("ephemeralcontainers", how, debug.with_subresource("ephemeralcontainers")));
        }
        Ok(attempts)
    }

    /// A container that is the whole offence, in fields that an ephemeral container has too.
    async fn as_a_debug_container(&self, session: &Session<'_>) -> Result<Option<Value>> {
        if !Resource::pods().is_kind_of(&self.bad) {
            return Ok(None);
        }
        let pointers = ["containers", "initContainers"]
            .into_iter()
            .flat_map(|list| (0..self.bad["spec"][list].list("").len()).map(move |at| format!("/spec/{list}/{at}")));
        for pointer in pointers.filter(|pointer| self.touches(pointer)).collect_vec() {
            let (own, fine) = (self.bad.pointer(&pointer).unwrap_or(&Value::Null), &self.good["spec"]["containers"][0]);
            let with_the_rest_of = |other: &Value| {
                let rest = NOT_IN_AN_EPHEMERAL_CONTAINER.into_iter().chain(["name"]);
                rest.fold(own.clone(), |container, key| with(&container, &format!("/{key}"), other.get(key).cloned()))
            };
            if self.is_refused(session, &with(&self.good, "/spec/containers/0", Some(with_the_rest_of(fine)))).await? {
                return Ok(Some(with_the_rest_of(&json!({"name": MARK}))));
            }
        }
        Ok(None)
    }
}
