//! Tells `kubectl scale` from an autoscaler, on a workload whose manifest has no `replicas`.
//!
//! The server records who scaled a workload only when `replicas` had an owner, and never records a scale to zero.

use anyhow::Result;
use fencecheck_api::{Api, Discovery, Object, Request, Resource};
use serde_json::{Value, json};

use crate::fields::default_at;

pub(crate) const PATH: &str = "spec.replicas";
const SCALABLE: [&str; 4] = ["deployments.apps", "statefulsets.apps", "replicasets.apps", "replicationcontrollers"];

fn is_unowned(kind: &Resource, live: &Value) -> bool {
    SCALABLE.contains(&kind.full_name().as_str()) && default_at(PATH, live).is_some()
}

/// The write that gives `replicas` an owner and changes nothing, when it has none.
pub(crate) fn claim(kind: &Resource, live: &Value) -> Option<Request> {
    let metadata = json!({"name": live.name(), "namespace": live.namespace(), "uid": live.uid(), "resourceVersion": live.version()});
    let spec = json!({"replicas": live["spec"]["replicas"]});
    let claim = json!({"apiVersion": kind.api_version(), "kind": kind.kind, "metadata": metadata, "spec": spec});
    (is_unowned(kind, live) && live["spec"]["replicas"] != 0).then(|| kind.apply(claim, "estate-default"))
}

pub(crate) fn was_scaled_to_zero(kind: &Resource, declared: &Value, live: &Value) -> bool {
    live["spec"]["replicas"] == 0 && declared["spec"]["replicas"].is_null() && is_unowned(kind, live)
}

/// KEDA scales to zero too, and keeps a HorizontalPodAutoscaler on its target.
pub(crate) async fn may_be_autoscaled(api: &Api, discovery: &Discovery, kind: &Resource, live: &Value) -> Result<bool> {
    let Some(autoscalers) = discovery.named("horizontalpodautoscalers") else { return Ok(false) };
    let listed = api.send_patiently(&autoscalers.list(live.namespace())).await?;
    let mut targets = listed.body.list("/items").iter().map(|it| &it["spec"]["scaleTargetRef"]);
    Ok(!listed.is_success()
        || targets.any(|it| it["name"] == live.name() && it.kind().eq_ignore_ascii_case(&kind.kind)))
}
