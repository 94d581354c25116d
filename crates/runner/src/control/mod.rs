//! The negative control: without the enforcer, the writes that it refused must go through.

mod derived;
mod removal;
mod written;

use fencecheck_events::Fault;
use fencecheck_scenario::Scenario;

use crate::recorder::Recorder;
use crate::worker::Worker;

const UNCONFIRMED: &str =
    "a program's writes cannot be undone here, so only the main run shows that the policy refuses them";

pub(crate) async fn run(worker: &mut Worker, scenario: &Scenario, recorder: &mut Recorder<'_>) -> Result<(), Fault> {
    recorder.report.notes.extend((!worker.can_repeat(scenario)).then(|| UNCONFIRMED.into()));
    match &scenario.control {
        Some(control) => written::run(worker, scenario, control, recorder).await,
        None => derived::run(worker, scenario, recorder).await,
    }
}
