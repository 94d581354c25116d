//! On an existing cluster: an object that is there already, just as a scenario would apply it.

use anyhow::Result;
use fencecheck_api::{Api, Method, Object, PatchType, Request, Response};
use fencecheck_case::comparable;
use serde_json::Value;

/// The answer to an `apply` that would change nothing, from a dry run of it. `None` for any other write.
pub(super) async fn rehearse(admin: &Api, caller: &Api, request: &Request) -> Result<Option<Response>> {
    let is_an_apply =
        matches!(request.method, Method::Patch(kind) if kind != PatchType::Json) && request.subresource.is_empty();
    let Some(manifest) = request.body.as_ref().filter(|it| is_an_apply && request.resource.is_kind_of(it)) else {
        return Ok(None);
    };
    let Some(live) = admin.find(&request.resource.get(&request.namespace, &request.name)).await? else {
        return Ok(None);
    };
    let seen = |object: &Value| comparable(object, &Value::Null);
    let applied = caller.send(&request.rehearsal()).await?;
    if !applied.is_success() || seen(&applied.body) != seen(&live) {
        return Ok(None);
    }
    // An apply leaves alone what only the live object has, such as one more selector. Its deployer's labels may stay.
    let mut whole = manifest.clone();
    whole["metadata"] = live["metadata"].clone();
    if request.resource.takes_unconditional_updates() {
        whole["metadata"]["resourceVersion"] = Value::Null;
    }
    if live["aggregationRule"].is_object() {
        whole["rules"] = live["rules"].clone();
    }
    let mut replaced = admin.send(&request.resource.replace(whole.clone()).dry()).await?;
    // The type checker may have written a policy's status in between.
    if replaced.code == 409
        && let Some(now) = admin.find(&request.resource.get(&request.namespace, &request.name)).await?
    {
        whole["metadata"]["resourceVersion"] = now.version().into();
        replaced = admin.send(&request.resource.replace(whole).dry()).await?;
    }
    Ok((replaced.is_success() && seen(&replaced.body) == seen(&live)).then_some(applied))
}
