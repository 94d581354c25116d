//! The old tools take a Pod that has ephemeral containers. A server takes them only through their subresource.

use fencecheck_api::{Object, Resource};
use fencecheck_events::{Carrying, Cause};
use serde_json::Value;

use crate::suite::{Test, Verdict};

/// One of the two requests that such a test becomes.
#[derive(Clone)]
pub(crate) struct Ephemeral {
    /// The same in both, and in no other test of their suite.
    pub pair: usize,
    /// Those that this request adds. It is the create of the Pod when there are none.
    pub containers: Option<Value>,
    /// Whether the Pod had no other container, so that one was made up.
    pub is_alone: bool,
}

/// Takes the ephemeral containers out of a create.
pub(crate) fn set_aside(test: &mut Test, pair: usize) {
    let is_a_create = test.operation() == "CREATE" && test.subresource.is_empty();
    let Some(pod) = test.object.as_mut().filter(|object| is_a_create && Resource::pods().is_kind_of(object)) else {
        return;
    };
    if !pod.list("/spec/ephemeralContainers").is_empty() && !pod.name().is_empty() {
        let is_alone = pod.list("/spec/containers").is_empty();
        let containers = pod["spec"].as_object_mut().and_then(|spec| spec.shift_remove("ephemeralContainers"));
        test.ephemeral = Some(Ephemeral { pair, containers, is_alone });
        test.repairs.push("sent the ephemeral containers through their subresource".into());
    }
}

/// The create of the Pod, and then the update that adds its ephemeral containers.
pub(crate) fn requests_of(test: Test) -> Vec<Test> {
    let Some(ephemeral) = test.ephemeral.clone().filter(|_| test.flaw.is_none()) else { return vec![test] };
    let mut create = Test { ephemeral: Some(Ephemeral { containers: None, ..ephemeral }), ..test.clone() };
    create.expected.message.clear();
    if create.expected.result.is_some() {
        create.leave_out(Cause::Test, "it expects one result of what takes two requests");
        return vec![create];
    }
    vec![create, test]
}

/// A test with what became of it.
pub(crate) struct Tried {
    pub test: Test,
    pub verdict: Carrying,
    pub detail: String,
}

/// The requests that stay as steps. The last speaks for the test.
pub(crate) fn chosen(create: Tried, mut update: Tried) -> Vec<Tried> {
    let is_alone = update.test.ephemeral.as_ref().is_some_and(|it| it.is_alone);
    let [is_create_carried, is_update_carried] = [&create, &update].map(|it| it.verdict == Carrying::Carried);
    match (update.test.expected.verdict == Verdict::Fails, is_alone) {
        (true, true) if is_create_carried && is_update_carried => {
            (update.verdict, update.test.cause) = (Carrying::NotCarried, Some(Cause::Repair));
            update.detail = "the Pod has no other container, and the policy refuses the one that was made up".into();
            vec![update]
        }
        (true, false) if is_create_carried && !is_update_carried => vec![create],
        (true, _) | (false, true) => vec![update],
        (false, false) if is_create_carried => vec![create, update],
        (false, false) => vec![create],
    }
}
