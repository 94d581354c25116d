//! Lets the real controllers work under the policy, and reads from the audit log which of them it stopped.

use std::time::Duration;

use anyhow::Result;
use fencecheck_api::{Api, Method, Object, Poll, Resource};
use fencecheck_case::{Layer, as_new};
use fencecheck_explore::Found;
use fencecheck_identity::User;
use fencecheck_kinds::{Operation, namespace};
use fencecheck_probe::with;
use fencecheck_runner::{StoppedWrite, describe};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::finding::Finding;
use crate::review::{Review, is_a, is_allowed, is_in_scope};
use crate::trial::{Trial, Wanted};

const DEADLINE: Duration = Duration::from_secs(30);

/// Some work of the controllers', and how to tell its writes from the others.
pub(crate) struct Work<'a> {
    /// Such as `a rollout`.
    pub words: &'a str,
    pub namespace: &'a str,
    /// How the names of its objects begin.
    pub names: &'a [&'a str],
    /// The one controller that matters, if there is such.
    pub controller: Option<User>,
}

impl Work<'_> {
    /// A lost Event stops nothing, and missing params are a finding of their own.
    fn has(&self, write: &StoppedWrite) -> bool {
        let target = &write.entry.object_ref;
        let is_there =
            target.namespace == self.namespace || target.resource == "namespaces" && target.name == self.namespace;
        let is_its_own = self.names.iter().any(|name| write.name().starts_with(name))
            && self.controller.as_ref().is_none_or(|controller| controller.username == write.entry.user.username);
        is_there && is_its_own && target.resource != "events" && !matches!(write.refusal.layer, Layer::Misconfigured(_))
    }
}

pub(crate) async fn exists(admin: &Api, kind: &Resource, namespace: &str, name: &str) -> Result<bool> {
    Ok(admin.find(&kind.get(namespace, name)).await?.is_some())
}

impl Review<'_, '_> {
    /// Waits until the work is done, or one of its writes is stopped.
    pub(crate) async fn watch(
        &mut self,
        work: &Work<'_>,
        is_done: impl AsyncFn(&Api) -> Result<bool>,
    ) -> Result<Option<StoppedWrite>> {
        let poll = Poll::new(work.words, DEADLINE);
        loop {
            let has_ended = is_done(self.surveyor.session.admin()).await?;
            let stopped =
                self.surveyor.session.stopped_controllers().await?.iter().find(|write| work.has(write)).cloned();
            if has_ended || stopped.is_some() {
                return Ok(stopped.filter(|write| !self.is_an_error_for_anyone(write)));
            } else if poll.again().await.is_err() {
                self.leave_unjudged(format!(
                    "{} did not finish in {DEADLINE:?}, and no write of it was refused",
                    work.words
                ));
                return Ok(None);
            }
        }
    }

    /// A delete that errs whoever sends it is a finding of its own.
    fn is_an_error_for_anyone(&self, StoppedWrite { entry, refusal }: &StoppedWrite) -> bool {
        refusal.layer.is_fault() && entry.verb.starts_with("delete") && !self.reads.extra()
    }

    /// `so` says what follows from it, and `around` has what the write needs.
    pub(crate) async fn lockout(&self, write: &StoppedWrite, around: &Trial, so: &str) -> Result<Finding> {
        let StoppedWrite { entry, refusal } = write;
        let (kind, target) = (self.kind(&entry.kind()).unwrap_or_else(|| entry.resource()), &entry.object_ref);
        let request = entry.request_for(&kind).filter(|request| request.method != Method::Delete);
        let request = request.unwrap_or_else(|| kind.delete(&target.namespace, &target.name));
        let mut trial = Trial { user: Some(User::named(&entry.user.username)), ..around.sending(request) };
        if trial.request.method != Method::Create && !target.name.is_empty() {
            let live = self.surveyor.session.admin().find(&kind.get(&target.namespace, &target.name)).await?;
            trial.given =
                Vec::from_iter(live.map(|live| with(&as_new(&live, &Value::Null), "/metadata/ownerReferences", None)));
        }
        Ok(self.refusal_of_a_controller(trial, &refusal.message, so))
    }

    pub(crate) fn refusal_of_a_controller(&self, trial: Trial, said: &str, so: &str) -> Finding {
        let who = trial.user.as_ref().and_then(|user| user.username.rsplit(':').next()).unwrap_or_default();
        let cause = said.rsplit("resulted in error: ").next().unwrap_or_default();
        let message = format!("The {who} may not {}, so {so}. It is told: {cause:.200}", describe(&trial.request));
        Finding::at(self.speaker_of(said), message).shown_by(trial.should_be(Wanted::Allowed))
    }

    /// A request in a namespace that the policy looks at, if there is one.
    pub(crate) fn case_in_a_namespace(&self) -> Option<Found> {
        let judged = self.judged.iter().filter(|judged| is_in_scope(judged));
        judged.min_by_key(|judged| !judged.case.target.kind.namespaced).map(|judged| judged.case.clone())
    }

    /// A new namespace with the labels of a case's own, and with those that the policy wants of a namespace.
    pub(crate) async fn namespace_like_that_of(&self, case: &Found, name: &str) -> Result<Value> {
        let (kind, mut new) = (Resource::namespaces(), namespace(name));
        let own = self.surveyor.session.admin().find(&kind.get("", &case.request.namespace)).await?;
        let allowed = self
            .judged
            .iter()
            .find(|it| is_allowed(it) && it.case.target.kind.is(&kind) && !is_a(Operation::Update, it));
        let allowed = allowed.and_then(|it| it.case.stored.as_ref().or(it.case.request.body.as_ref()));
        for (model, map) in allowed.into_iter().chain(&own).cartesian_product(["labels", "annotations"]) {
            let entries = model["metadata"][map].as_object().into_iter().flatten();
            entries
                .filter(|(key, _)| *key != "kubernetes.io/metadata.name")
                .for_each(|(key, value)| new["metadata"][map][key] = value.clone());
        }
        Ok(new)
    }

    /// Makes one like that, with the params that a binding would look for there. Returns a trial that needs it.
    pub(crate) async fn move_in(&mut self, case: &Found, name: &str) -> Result<Trial> {
        let (home, mut trial) = (self.namespace_like_that_of(case, name).await?, Trial::from(case));
        trial.given.clone_from(&case.params);
        self.stage(&trial).await?;
        self.surveyor.give(&home).await?;
        trial.needs.push(home);
        let is_local = self.bound.iter().any(|bound| bound.binding.text("/spec/paramRef/namespace").is_empty());
        let shipped = self.unit.beside.iter().map(|manifest| &manifest.object).chain(&case.params);
        let local = shipped.filter(|it| is_local && it.kind() == self.unit.params_kind() && !it.namespace().is_empty());
        for copy in local.map(|params| with(params, "/metadata/namespace", Some(json!(name)))).collect_vec() {
            self.surveyor.give(&copy).await?;
            trial.needs.push(copy);
        }
        Ok(trial)
    }

    /// A case's own namespace, where the policy is about that one by name.
    pub(crate) fn named_namespace<'c>(&self, case: &'c Found) -> Option<&'c str> {
        let name = case.request.namespace.as_str();
        let is_named = self.reads.texts().iter().any(|text| text.len() > 1 && name.contains(text));
        (is_named && !matches!(name, "" | "default")).then_some(name)
    }

    /// One delete for each kind that somebody may delete from a namespace.
    pub(crate) fn allowed_deletes(&self) -> Vec<Found> {
        let deletes = self
            .judged
            .iter()
            .filter(|it| is_a(Operation::Delete, it) && is_allowed(it) && it.case.target.kind.namespaced);
        deletes.unique_by(|it| it.case.target.kind.full_name()).map(|it| it.case.clone()).collect()
    }
}
