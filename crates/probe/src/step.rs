//! Writes a request as an action of a scenario.

use fencecheck_api::{Method, PatchType, Request};
use serde_json::{Value, json};

/// It has no `as` and no `expect` yet.
pub fn action_for(request: &Request) -> Value {
    let resource = &request.resource;
    let kind = if resource.group.is_empty() {
        resource.plural.clone()
    } else {
        format!("{}.{}.{}", resource.plural, resource.version, resource.group)
    };
    let (object, body) = (format!("{kind}/{}", request.name), request.body.clone().unwrap_or_default());
    let mut action = match request.method {
        _ if request.is_connect() => json!({"connect": {"object": object}}),
        Method::Patch(PatchType::Apply) => json!({"apply": body, "serverSide": true}),
        Method::Patch(patch) => json!({"patch": {"object": object, format!("{patch:?}").to_lowercase(): body}}),
        Method::Replace => json!({"replace": body}),
        Method::Delete if request.name.is_empty() => {
            let selectors = request.query.iter().filter(|(key, _)| key == "fieldSelector").cloned();
            let collection: Value = [("kind".into(), kind)].into_iter().chain(selectors).collect();
            json!({"deleteCollection": collection})
        }
        Method::Delete => json!({"delete": {"object": object}}),
        Method::Create | Method::Get => json!({"create": body}),
    };
    // These belong to this run's copy of the object.
    if let Some(Value::Object(metadata)) = action.pointer_mut("/replace/metadata") {
        metadata.retain(|key, _| !["uid", "resourceVersion", "creationTimestamp"].contains(&key.as_str()));
    }
    for (key, value) in [("namespace", &request.namespace), ("subresource", &request.subresource)]
        .into_iter()
        .filter(|(_, it)| !it.is_empty())
    {
        action[key] = json!(value);
    }
    if request.dry_run {
        action["dryRun"] = json!(true);
    }
    action
}
