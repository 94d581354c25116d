//! Makes requests of an action's operation, with what only the server knows: its kinds, and the live objects.

use anyhow::{Result, bail};
use fencecheck_api::{Method, Object, PatchType, Request, Resource};
use fencecheck_case::Caveat;
use fencecheck_manifest::{Problem, did_you_mean};
use fencecheck_scenario::{Action, Body, Call, Manifests, Scope, Sending};
use serde_json::{Value, json};

use crate::session::Session;

const MANAGER: &str = "fencecheck";

pub(super) struct Prepared {
    pub request: Request,
    /// It carries a `resourceVersion` that the scenario did not write, so a conflict says nothing.
    pub borrows_version: bool,
    pub caveat: Option<Caveat>,
}

/// RBAC says no to a misspelt subresource, and the server says "not found".
fn require_subresource(kind: &Resource, subresource: &str) -> Result<(), Problem> {
    let served = || kind.subresources.iter().map(|it| it.name.as_str());
    if subresource.is_empty() || served().any(|name| name == subresource) {
        return Ok(());
    }
    Err(Problem::new(format!(
        "the server has no `{}/{subresource}`{}",
        kind.plural,
        did_you_mean(subresource, served())
    )))
}

pub(super) async fn for_call(session: &mut Session<'_>, call: &Call) -> Result<Prepared> {
    let kind = session.plane.kind_named(&call.kind).await?;
    require_subresource(&kind, &call.subresource)?;
    let bare = kind.request(call.method, call.scope.namespace(), &call.name).with_subresource(&call.subresource);
    let mut request = call.query.iter().fold(bare.clone(), |request, (key, value)| request.with_query(key, value));
    let mut borrows_version = false;
    match &call.body {
        Body::Empty => {}
        Body::Value(body) => request.body = Some(body.clone()),
        Body::Live(overrides) => {
            let live = session.live(&Request { method: Method::Get, ..bare }).await?;
            let mut object =
                live.ok_or_else(|| Problem::new(format!("there is no {}/{} to replace", call.kind, call.name)))?;
            // A controller may write in between, and a conflict would say nothing about admission.
            if kind.takes_unconditional_updates() {
                object["metadata"]["resourceVersion"] = "".into();
            }
            borrows_version = !overrides.sets("/metadata/resourceVersion") && !overrides.sets("/metadata/uid");
            overrides.apply(&mut object)?;
            request.body = Some(object);
        }
    }
    let caveat = match &call.scope {
        Scope::Namespace(name) if !kind.namespaced => Some(Caveat::UnusedNamespace(name.clone())),
        _ => None,
    };
    Ok(Prepared { request, borrows_version, caveat })
}

pub(super) async fn for_manifest(
    session: &mut Session<'_>,
    action: &Action,
    manifests: &Manifests,
    sending: Sending,
    mut object: Value,
) -> Result<Prepared> {
    let subresource = manifests.subresource.as_str();
    if object.group() == Resource::policies().group && object.kind().starts_with("MutatingAdmissionPolicy") {
        prepare_mutating_policy(session, &mut object).await?;
    }
    session.plane.trust.supply(&mut object);
    let is_unread = action.save.is_empty() && action.expectation().is_only_allowed();
    if session.inquiry.is_setup && is_unread && matches!(sending, Sending::Apply | Sending::Create) {
        session.plane.switches.fit_manifest(&mut object);
    }
    // The body of a subresource is of a kind of its own.
    let kind = match (subresource, object.kind()) {
        ("eviction", "Eviction") | ("binding", "Binding") => session.plane.kind_named("pods").await?,
        ("token", "TokenRequest") => session.plane.kind_named("serviceaccounts").await?,
        _ => session.plane.kind_of(&object).await?,
    };
    require_subresource(&kind, subresource)?;
    if !object["metadata"].is_object() && !kind.is_review() || object.name().is_empty() && sending != Sending::Create {
        bail!(Problem::new("this object has no `metadata.name` that is text"));
    }
    if let Some(cause) = manifests.namespace_conflict(&object).filter(|_| kind.namespaced) {
        if !session.inquiry.is_setup {
            bail!(action.at.problem(cause));
        }
        session.notes.push(format!("{}: {cause}, so it went there", action.at));
    }
    if kind.namespaced && object.namespace().is_empty() {
        object["metadata"]["namespace"] = manifests.namespace.as_deref().unwrap_or("default").into();
    }
    let read = kind.get(object.namespace(), object.name());
    let mut borrows_version = false;
    let request = match sending {
        Sending::Delete(propagation) => {
            kind.delete(&read.namespace, &read.name).with_option("propagationPolicy", json!(propagation))
        }
        Sending::Create if !subresource.is_empty() => Request { method: Method::Create, ..read }.with_body(object),
        Sending::Create | Sending::Given => creation(&kind, object),
        Sending::ServerSideApply => kind.apply(object, MANAGER),
        Sending::Apply => client_side_apply(session, action, &read, object).await?,
        Sending::Replace => {
            if object.version().is_empty()
                && !kind.takes_unconditional_updates()
                && let Some(live) = session.live(&read).await?
            {
                object["metadata"]["resourceVersion"] = live.version().into();
                borrows_version = true;
            }
            kind.replace(object)
        }
    };
    let request =
        if request.method != Method::Delete { request.with_query("fieldValidation", "Strict") } else { request };
    Ok(Prepared { request: request.with_subresource(subresource), borrows_version, caveat: None })
}

/// Each Kubernetes has mutating policies at another version, with the same fields.
async fn prepare_mutating_policy(session: &mut Session<'_>, object: &mut Value) -> Result<()> {
    let served = session.discovery().resources.iter().filter(|kind| kind.is_kind_of(object));
    let versions: Vec<_> = served.map(Resource::api_version).collect();
    let (written, release) = (object.text("/apiVersion").to_owned(), &session.plane.cluster.version);
    let Some(first) = versions.first() else {
        bail!(Problem::new(format!(
            "this server (Kubernetes {release}) has no MutatingAdmissionPolicy. That needs 1.32 or later, and before 1.36 a feature gate"
        )));
    };
    if !versions.contains(&written) && ["/v1", "/v1beta1", "/v1alpha1"].iter().any(|known| written.ends_with(known)) {
        session.notes.push(format!("Kubernetes {release} has mutating policies in {first}, so they were sent as that"));
        object["apiVersion"] = first.as_str().into();
    }
    if object["spec"]["paramKind"].is_object() {
        session.plane.prepare_params(&object["spec"]["paramKind"]).await?;
    }
    Ok(())
}

/// What `kubectl apply` sends, with the last applied manifest kept here and not in an annotation.
async fn client_side_apply(
    session: &mut Session<'_>,
    action: &Action,
    read: &Request,
    object: Value,
) -> Result<Request> {
    let kind = &read.resource;
    let previous = session.applied.get(&read.path()).cloned().unwrap_or_default();
    if !action.dry_run && action.expectation().refusal().is_none() {
        session.applied.insert(read.path(), object.clone());
    }
    if session.live(read).await?.is_none() {
        return Ok(creation(kind, object));
    }
    // A strategic merge keeps what the server added to list items, but it would also keep items that were removed.
    let is_built_in = !session.plane.kinds.is_custom(kind) && kind.has_built_in_group();
    let strategy =
        if is_built_in && keeps_list_items(&previous, &object) { PatchType::Strategic } else { PatchType::Merge };
    Ok(kind.patch(&read.namespace, &read.name, strategy, with_removals(&previous, object)))
}

/// As kubectl does, drops the version that an exported manifest carries.
fn creation(kind: &Resource, mut object: Value) -> Request {
    object.get_mut("metadata").and_then(Value::as_object_mut).map(|metadata| metadata.remove("resourceVersion"));
    kind.create(object)
}

/// The new manifest, with a null for each key that only the previous one has.
fn with_removals(previous: &Value, mut new: Value) -> Value {
    if let (Value::Object(previous), Value::Object(new)) = (previous, &mut new) {
        for (key, before) in previous {
            let after = new.entry(key).or_insert(Value::Null);
            *after = with_removals(before, after.take());
        }
    }
    new
}

fn keeps_list_items(previous: &Value, new: &Value) -> bool {
    const MERGE_KEYS: [&str; 7] = ["name", "port", "containerPort", "mountPath", "uid", "ip", "topologyKey"];
    let keeps_item = |before: &Value, after: &Value| match before.as_object() {
        Some(fields) => {
            fields.keys().all(|key| after.get(key).is_some())
                && MERGE_KEYS.iter().all(|key| before.get(key) == after.get(key))
                && keeps_list_items(before, after)
        }
        None => before == after,
    };
    match (previous, new) {
        (Value::Array(before), Value::Array(after)) => {
            before.iter().all(|item| after.iter().any(|it| keeps_item(item, it)))
        }
        (Value::Object(before), _) => {
            before.iter().all(|(key, value)| new.get(key).is_none_or(|it| keeps_list_items(value, it)))
        }
        _ => true,
    }
}

/// RBAC says no in a misspelt namespace too.
pub(super) async fn missing_namespace(session: &mut Session<'_>, namespace: &str) -> Result<Option<Caveat>> {
    let is_missing = !namespace.is_empty() && session.live(&Resource::namespaces().get("", namespace)).await?.is_none();
    Ok(is_missing.then(|| Caveat::MissingNamespace(namespace.into())))
}
