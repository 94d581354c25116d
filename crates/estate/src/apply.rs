//! Carries a plan out, stage by stage, and says what landed as it lands.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;

use anyhow::Result;
use fencecheck_api::{Object, Poll, Resource};
use futures::{StreamExt, stream};
use indicatif::ProgressBar;
use tokio::signal::unix::{SignalKind, signal};

use crate::plan::{Action, Plan, Stage, Step, count};
use crate::render::partial;
use crate::terminal::{complain, progress, say};
use crate::write::{Progress, Writer, without_secrets};
use crate::{IN_FLIGHT, access, containers};

const MOST_ERRORS: usize = 20;

struct Applier<'a> {
    writer: &'a Writer<'a>,
    /// The uid of each object that has a step which deletes it.
    planned: HashSet<&'a str>,
    bar: ProgressBar,
    landed: RefCell<Vec<Action>>,
    failed: Cell<usize>,
}

/// True when everything landed.
pub(crate) async fn carry_out(writer: &Writer<'_>, plan: &Plan<'_>) -> Result<bool> {
    let applier = Applier {
        writer,
        planned: plan.steps.iter().filter(|step| step.action.deletes()).map(|step| step.live.uid()).collect(),
        bar: progress("writing", plan.steps.len()),
        landed: RefCell::default(),
        failed: Cell::default(),
    };
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let is_interrupted = tokio::select! {
        () = applier.stages(plan) => false,
        _ = interrupt.recv() => true,
        _ = terminate.recv() => true,
    };
    applier.bar.finish_and_clear();

    let (landed, failed) = (applier.landed.take(), applier.failed.get());
    let [added, changed, destroyed] = count(landed.iter().copied());
    let (command, totals) = match writer.destroy {
        true => ("Destroy", format!("{destroyed} destroyed")),
        false => ("Apply", format!("{added} added, {changed} changed, {destroyed} destroyed")),
    };
    if landed.len() == plan.steps.len() {
        say(format!("\n{command} complete: {totals}.{}", partial(plan)));
        return Ok(true);
    }
    if failed > MOST_ERRORS {
        complain(format!("Error: and {} more; {failed} errors in all", failed - MOST_ERRORS));
    }
    let rest = plan.steps.len() - landed.len() - failed;
    let (how, unsure) = if is_interrupted { ("interrupted", "not confirmed") } else { ("incomplete", "not tried") };
    let advice =
        if failed == 0 { "Running it again finishes the job." } else { "Deal with each error, and then run it again." };
    say(format!("\n{command} {how}: {totals}; {failed} failed, {rest} {unsure}. {advice}"));
    Ok(false)
}

impl Applier<'_> {
    async fn stages(&self, plan: &Plan<'_>) {
        for steps in plan.steps.chunk_by(|a, b| a.stage() == b.stage()) {
            match steps[0].stage() {
                Stage::Write(_) => self.side_by_side(steps).await,
                // What is to go may still be needed by what failed to arrive, or to go before it.
                _ if self.failed.get() > 0 => break,
                Stage::Destroy(_) => self.side_by_side(steps).await,
                Stage::DestroyOwnAccess => self.own_access(steps).await,
            }
        }
    }

    async fn ensure_as_planned(&self, step: &Step<'_>) -> Result<()> {
        let Writer { api, estate, destroy, .. } = self.writer;
        if step.action.deletes() {
            containers::ensure_as_planned(api, estate, step, &self.planned, *destroy).await
        } else {
            Ok(())
        }
    }

    async fn side_by_side(&self, steps: &[Step<'_>]) {
        let deleting = RefCell::new(Vec::new());
        let checked_write = async |step| {
            self.ensure_as_planned(step).await?;
            self.writer.write(step).await
        };
        let write = async |step| match checked_write(step).await {
            Ok(Progress::Deleting) => deleting.borrow_mut().push(step),
            written => self.record(step, written.map(drop)),
        };
        stream::iter(steps).for_each_concurrent(IN_FLIGHT, write).await;
        self.await_gone(deleting.take()).await;
    }

    async fn own_access(&self, steps: &[Step<'_>]) {
        let mut deleting = Vec::new();
        for (carrier, others) in access::in_groups(steps) {
            let delete = async {
                for step in others.iter().chain([&carrier]) {
                    self.ensure_as_planned(step).await?;
                }
                for step in others.iter().filter(|_| !carrier.kind.is(&Resource::namespaces())) {
                    // A caller that may not patch it can only try to delete it first.
                    if self.writer.tie(step, carrier).await.is_err() {
                        self.writer.write(step).await?;
                    }
                }
                self.writer.write(carrier).await
            };
            if let Err(error) = delete.await {
                self.record(carrier, Err(error));
                break;
            }
            deleting.extend(others.into_iter().chain([carrier]));
        }
        self.await_gone(deleting).await;
    }

    async fn await_gone(&self, steps: Vec<&Step<'_>>) {
        if !steps.is_empty() {
            let poll = Poll::new("the deleted objects to go", self.writer.patience);
            let await_one = async |step| self.record(step, self.writer.await_gone(step, &poll).await);
            stream::iter(steps).for_each_concurrent(IN_FLIGHT, await_one).await;
        }
    }

    fn record(&self, step: &Step<'_>, result: Result<()>) {
        self.bar.inc(1);
        self.bar.suspend(|| match result {
            Ok(()) => {
                let done = match step.action {
                    Action::Add => "added",
                    Action::Change => "changed",
                    Action::Adopt => "adopted",
                    Action::Replace => "replaced",
                    Action::Destroy => "destroyed",
                };
                say(format!("{}: {done}", step.describe()));
                self.landed.borrow_mut().push(step.action);
            }
            Err(error) => {
                if self.failed.replace(self.failed.get() + 1) < MOST_ERRORS {
                    complain(format!("Error: {}: {}", step.describe(), without_secrets(step, &format!("{error:#}"))));
                }
            }
        });
    }
}
