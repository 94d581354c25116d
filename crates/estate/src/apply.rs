//! Carries a plan out, tier by tier, and says what landed as it lands.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use fencecheck_api::{Api, Object, PatchType, Poll, Request, Resource, Response};
use futures::{StreamExt, stream};
use indicatif::ProgressBar;
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};

use crate::drift::{Drift, pending_hash};
use crate::fields::with_hand_edits_taken_over;
use crate::plan::{Action, Estate, Plan, Step, count};
use crate::render::partial;
use crate::root::Declared;
use crate::sweep::estate_of;
use crate::terminal::{complain, progress, say};
use crate::{APPLIED_HASH, IN_FLIGHT, MANAGER, TRIES_ON_CONFLICT};

/// No stored object has this version, so an apply that carries it can create an object but never take one over.
const NO_SUCH_VERSION: &str = "1";

pub(crate) struct Applier<'a> {
    pub api: &'a Api,
    pub estate: &'a Estate,
    pub destroy: bool,
    /// How long to wait for a deletion, or for a CRD to be served.
    pub patience: Duration,
    pub warned: RefCell<BTreeSet<String>>,
}

impl Applier<'_> {
    /// True when everything landed.
    pub(crate) async fn carry_out(&self, plan: &Plan<'_>) -> Result<bool> {
        let bar: ProgressBar = progress("writing", plan.steps.len());
        let (landed, failed): (RefCell<Vec<Action>>, Cell<usize>) = Default::default();
        let record = |step: &Step<'_>, result: Result<()>| {
            bar.inc(1);
            bar.suspend(|| match result {
                Ok(()) => {
                    let done: &str = ["added", "changed", "adopted", "destroyed"][step.action as usize];
                    say(format!("{}: {done}", step.describe()));
                    landed.borrow_mut().push(step.action);
                }
                Err(error) => {
                    complain(format!("Error: {}: {error:#}", step.describe()));
                    failed.set(failed.get() + 1);
                }
            });
        };
        let work = async {
            for tier in plan.steps.chunk_by(|a, b| a.tier() == b.tier()) {
                // What is to go may still be needed by what failed to arrive, or to go before it.
                if tier[0].action == Action::Destroy && failed.get() > 0 {
                    break;
                }
                let deleted: RefCell<Vec<&Step>> = RefCell::default();
                let write = async |step| match self.write(step).await {
                    Ok(true) => record(step, Ok(())),
                    Ok(false) => deleted.borrow_mut().push(step),
                    Err(error) => record(step, Err(error)),
                };
                stream::iter(tier).for_each_concurrent(IN_FLIGHT, write).await;
                let poll: Poll = Poll::new("it to go", self.patience);
                let await_gone = async |step| record(step, self.await_gone(step, &poll).await);
                stream::iter(deleted.take()).for_each_concurrent(IN_FLIGHT, await_gone).await;
            }
        };
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let interrupted: bool = tokio::select! {
            () = work => false,
            _ = interrupt.recv() => true,
            _ = terminate.recv() => true,
        };
        bar.finish_and_clear();

        let landed: Vec<Action> = landed.take();
        let [added, changed, destroyed] = count(landed.iter().copied());
        let (command, totals) = match self.destroy {
            true => ("Destroy", format!("{destroyed} destroyed")),
            false => ("Apply", format!("{added} added, {changed} changed, {destroyed} destroyed")),
        };
        if landed.len() == plan.steps.len() {
            say(format!("\n{command} complete: {totals}.{}", partial(plan)));
            return Ok(true);
        }
        let rest: usize = plan.steps.len() - landed.len() - failed.get();
        let (how, unsure) = if interrupted { ("interrupted", "not confirmed") } else { ("incomplete", "not tried") };
        say(format!(
            "\n{command} {how}: {totals}; {} failed, {rest} {unsure}. Running it again finishes the job.",
            failed.get()
        ));
        Ok(false)
    }

    /// False when a deletion has begun and not ended.
    async fn write(&self, step: &Step<'_>) -> Result<bool> {
        let Some(declared) = step.declared else { return self.delete(step).await };
        if step.action == Action::Add {
            self.add(step, declared).await?;
        } else {
            self.change(step, declared).await?;
        }
        if step.kind.is(&Resource::crds()) {
            let poll: Poll = Poll::new("it to be established", self.patience);
            while !self.read(step).await?.is_some_and(|crd| crd.has_condition("Established")) {
                poll.again().await?;
            }
        }
        Ok(true)
    }

    async fn read(&self, step: &Step<'_>) -> Result<Option<Value>> {
        self.api.find(&step.kind.get(&step.key.namespace, &step.key.name)).await
    }

    async fn send(&self, request: &Request) -> Result<Response> {
        let poll: Poll = Poll::new("the server", self.patience);
        let mut response: Response = self.api.send_patiently(request).await?;
        while is_early(request, &response) && poll.again().await.is_ok() {
            response = self.api.send_patiently(request).await?;
        }
        for warning in response.warnings.iter().filter(|warning| self.warned.borrow_mut().insert((*warning).clone())) {
            complain(format!("Warning: {warning}"));
        }
        Ok(response)
    }

    async fn add(&self, step: &Step<'_>, declared: &Declared) -> Result<()> {
        if !step.live.is_null() {
            self.await_gone(step, &Poll::new("it to go", self.patience)).await?;
        }
        let mut object: Value = declared.object.clone();
        object["metadata"]["resourceVersion"] = NO_SUCH_VERSION.into();
        let response: Response = self.send(&step.kind.apply(object, MANAGER)).await?;
        if response.code == 409 {
            bail!("it has been created by someone else since the plan, and was left as it is");
        }
        response.into_body().map(drop)
    }

    async fn change(&self, step: &Step<'_>, declared: &Declared) -> Result<()> {
        let mut live: Value = step.live.clone();
        for _ in 0..TRIES_ON_CONFLICT {
            let response: Response = self.change_once(step, declared, &live).await?;
            if response.code != 409 {
                return response.into_body().map(drop);
            }
            live = self
                .read(step)
                .await?
                .filter(|now| now.uid() == live.uid())
                .context("it has been deleted since the plan")?;
            self.estate
                .may_write(&live, declared, step.action == Action::Adopt)
                .map_err(|why| anyhow!("it has changed since the plan, and now {why}"))?;
        }
        bail!("it keeps changing")
    }

    async fn change_once(&self, step: &Step<'_>, declared: &Declared, live: &Value) -> Result<Response> {
        let (_, mut object) = Drift::between(&declared.object, live);
        object["metadata"]["uid"] = live.uid().into();
        object["metadata"]["resourceVersion"] = live.version().into();
        if let Some(managers) = with_hand_edits_taken_over(live, &step.kind.api_version()) {
            let patch: Value = json!({"metadata": {
                "uid": live.uid(), "resourceVersion": live.version(), "managedFields": managers,
                "annotations": {APPLIED_HASH: pending_hash(live)},
            }});
            let response: Response =
                self.send(&step.kind.patch(&step.key.namespace, &step.key.name, PatchType::Merge, patch)).await?;
            if !response.is_success() {
                return Ok(response);
            }
            object["metadata"]["resourceVersion"] = response.body.version().into();
        }
        self.send(&step.kind.apply(object, MANAGER)).await
    }

    async fn delete(&self, step: &Step<'_>) -> Result<bool> {
        self.estate.ensure_safe_to_delete(self.api, step, self.destroy).await?;
        let mut live: Value = step.live.clone();
        for _ in 0..TRIES_ON_CONFLICT {
            if live.is_terminating() {
                return Ok(false);
            }
            let preconditions: Value = json!({"uid": live.uid(), "resourceVersion": live.version()});
            let response: Response = self
                .send(
                    &step.kind.delete(&step.key.namespace, &step.key.name).with_option("preconditions", preconditions),
                )
                .await?;
            match response.code {
                404 => return Ok(true),
                409 => {}
                _ => return Ok(response.into_body()?.kind() == "Status"),
            }
            let Some(now) = self.read(step).await? else { return Ok(true) };
            if now.uid() != live.uid() || estate_of(&now) != Some(&self.estate.name) {
                bail!("it has been replaced or has left the estate since the plan, and was not deleted");
            }
            live = now;
        }
        bail!("it keeps changing")
    }

    async fn await_gone(&self, step: &Step<'_>, poll: &Poll) -> Result<()> {
        while let Some(live) = self.read(step).await?.filter(|live| live.uid() == step.live.uid()) {
            if poll.again().await.is_err() {
                let finalizers: Vec<&str> =
                    [live.texts("/metadata/finalizers"), live.texts("/spec/finalizers")].concat();
                let by: String = if finalizers.is_empty() {
                    "its grace period".into()
                } else {
                    format!("the finalizer {}", finalizers.join(", "))
                };
                bail!("its deletion is held by {by}, after {:?}", self.patience);
            }
        }
        Ok(())
    }
}

/// A new version of a kind is served a moment after its CRD is stored, and a new namespace's default ServiceAccount is
/// made by a controller.
fn is_early(request: &Request, response: &Response) -> bool {
    response.code == 404 && !request.resource.serves("list") && response.body["details"]["kind"] != "namespaces"
        || response.message().ends_with("serviceaccount \"default\" not found")
}
