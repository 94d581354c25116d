//! The writes that a scenario makes when it runs as it is written.

use fencecheck_api::Object;
use fencecheck_events::{Event, Exit, Fault, Place, Sink};
use fencecheck_runner::{Hook, Job, Mode, Worker, Write as Sent, run_scenario};
use fencecheck_scenario::{ADMIN, Scenario};
use serde_json::Value;

use crate::timeline::Write;

#[derive(Default)]
pub(crate) struct Recording {
    /// Each with the name of its action, where it has one.
    pub writes: Vec<(Write, Option<String>)>,
    /// The bindings that it installs.
    pub bindings: Vec<Value>,
    /// The CRDs that it installs.
    pub crds: Vec<Value>,
}

impl Hook for Recording {
    fn sent(&mut self, Sent { action, case }: &Sent<'_>, is_setup: bool, is_stored: bool) {
        let (request, body) = (&case.request, case.request.body.as_ref().unwrap_or(&Value::Null));
        if request.resource.is_enforcer() {
            self.bindings.extend((is_stored && body.kind().ends_with("Binding")).then(|| body.clone()));
        } else if !request.resource.is_review() && request.subresource != "proxy" {
            self.crds.extend((is_stored && body.kind() == "CustomResourceDefinition").then(|| body.clone()));
            let mut write =
                Write { is_judged: !is_setup, is_stored, ..Write::elsewhere(request.clone(), case.user.clone()) };
            write.user.take_if(|user| action.actor == ADMIN && user.username == fencecheck_cluster::ADMIN_USER);
            write.place = Some(Place { excerpt: String::new(), ..(&action.at).into() });
            self.writes.push((write, action.name.clone()));
        }
    }
}

/// A step that fails does not matter, as only its requests are wanted.
pub(crate) async fn record(worker: &mut Worker, scenario: &Scenario, sink: Sink<'_>) -> Result<Recording, Fault> {
    let mut recording = Recording::default();
    let only_progress = |event: Event| {
        if matches!(event, Event::Progress(_)) {
            sink(event);
        }
    };
    let mode = Mode { keep_going: true, ..Mode::default() };
    let report = run_scenario(worker, &Job { scenario, mode, number: 0 }, &only_progress, &mut recording).await;
    let of_steps = report.steps.into_iter().filter_map(|step| step.error).filter(|it| it.kind == Exit::CouldNotTest);
    report.error.into_iter().chain(of_steps).next().map_or(Ok(recording), Err)
}
