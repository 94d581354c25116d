//! The negative control: without the policy, the writes that it refused must go through.

mod derived;
mod written;

use anyhow::{Result, bail};
use fencecheck_api::{Object, Resource};
use fencecheck_manifest::Position;
use fencecheck_scenario::Scenario;
use serde_json::Value;

use crate::run::Recorder;
use crate::{Fault, Session, Sink, Worker};

const UNCONFIRMED: &str =
    "a program's writes cannot be undone here, so only the main run shows that the policy refuses them";

pub(crate) async fn run(
    worker: &mut Worker,
    scenario: &Scenario,
    recorder: &mut Recorder<'_>,
    sink: Sink<'_>,
) -> Result<(), Fault> {
    recorder.report.notes.extend((!worker.can_repeat(scenario)).then(|| UNCONFIRMED.into()));
    match &scenario.control {
        Some(control) => written::run(worker, scenario, control, recorder, sink).await,
        None => derived::run(worker, scenario, recorder, sink).await,
    }
}

impl Session<'_> {
    /// Deletes policies and leaves their bindings, which do nothing alone.
    async fn remove_policies(&mut self, names: &[String], at: &Position, all_must_exist: bool) -> Result<Vec<Value>> {
        let installed: Vec<String> = self.installed_policies().await?;
        let mut removed: Vec<Value> = Vec::new();
        for name in names {
            if !installed.contains(name) {
                if all_must_exist {
                    bail!(Scenario::not_installed(name, installed.iter().map(String::as_str)).or_at(at));
                }
                continue;
            }
            let policy: Value = self.policies[name].clone();
            if self.plane.was_there_before(&policy) {
                bail!(at.problem(format!(
                    "will not remove policy {name}: the run did not create it, and this is an existing cluster"
                )));
            }
            self.write_as_admin(&Resource::policies().delete("", name)).await?.into_body()?;
            removed.push(policy);
        }
        Ok(removed)
    }

    async fn restore_policies(&mut self, removed: Vec<Value>) -> Result<()> {
        for policy in removed {
            let (labels, annotations) = (&policy["metadata"]["labels"], &policy["metadata"]["annotations"]);
            let metadata: Value =
                serde_json::json!({"name": policy.name(), "labels": labels, "annotations": annotations});
            let create = Resource::policies().create(serde_json::json!({"metadata": metadata, "spec": policy["spec"]}));
            self.write_as_admin(&create).await?.into_body()?;
        }
        Ok(())
    }
}
