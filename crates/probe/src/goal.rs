//! What a refused write was trying to do, so that other routes can try the same.

use anyhow::Result;
use fencecheck_api::{Api, Method, Object, PatchType, Request, Resource};
use fencecheck_case::{Difference, Enforcer, Layer, differences};
use fencecheck_kinds::tokens;
use fencecheck_policy::{BoundPolicy, Input, Reads};
use fencecheck_runner::Session;
use serde_json::{Map, Value, json};

pub(crate) const MARK: &str = "fencecheck-probe";
const BOOKKEEPING: [&str; 5] = ["resourceVersion", "generation", "managedFields", "creationTimestamp", "uid"];

pub(crate) enum Aim {
    /// To create this object.
    Create(Value),
    /// To make the change in this merge patch.
    Change(Value),
    Delete,
    /// To send this request, which makes no change to the object itself: a CONNECT, a Binding or a TokenRequest.
    Use(Box<Request>),
}

pub(crate) struct Goal {
    pub kind: Resource,
    pub namespace: String,
    pub name: String,
    pub aim: Aim,
    /// The object as it is. Null for a create.
    pub live: Value,
    /// Whether the policy refuses this principal even a harmless change. Any effect at all is then a way round it.
    pub is_locked: bool,
    /// Whether the policy guards who may touch the object, and not just what is in it.
    pub guards_the_object: bool,
    pub enforcer: Enforcer,
    /// What its expressions and selectors read.
    pub reads: Reads,
    /// Whether the change is refused only for what the stored object has already. Making it gets round nothing.
    pub is_already_refused: bool,
    /// Whether it has an object selector.
    pub has_selector: bool,
    /// The object's labels that the policy selects on or reads.
    pub labels: Vec<String>,
    /// The namespace selectors of the policy and its bindings.
    pub namespace_selectors: Vec<Value>,
}

/// A merge patch that adds an annotation.
pub fn harmless_change() -> Value {
    json!({"metadata": {"annotations": {MARK: "true"}}})
}

pub(crate) fn merged(base: &Value, patch: &Value) -> Value {
    let mut result = base.clone();
    json_patch::merge(&mut result, patch);
    result
}

/// Two merge patches as one. Unlike a merge, it keeps their nulls.
pub(crate) fn both(first: &Value, second: &Value) -> Value {
    match (first, second) {
        (Value::Object(a), Value::Object(b)) => {
            let mut all = a.clone();
            all.extend(b.iter().map(|(key, value)| (key.clone(), both(a.get(key).unwrap_or(&Value::Null), value))));
            all.into()
        }
        _ => second.clone(),
    }
}

/// The merge patch from one value to another, or `None` when they are equal.
fn merge_patch(from: &Value, to: &Value) -> Option<Value> {
    // A merge patch cannot reach into a list.
    let of_one = |Difference { path, .. }: Difference| {
        let (mut keys, mut value) = (Vec::new(), to);
        for key in tokens(&path) {
            if !value.is_array() {
                value = &value[&key];
                keys.push(key);
            }
        }
        let lost = from.pointer(&path).filter(|_| value.is_null()).map(as_nulls);
        keys.into_iter().rfold(lost.unwrap_or_else(|| value.clone()), |below, key| json!({key: below}))
    };
    differences(from, to).into_iter().map(of_one).reduce(|all, one| both(&all, &one))
}

/// The merge patch that takes away each field of a value.
fn as_nulls(value: &Value) -> Value {
    let fields = value.as_object().filter(|fields| !fields.is_empty());
    fields.map_or(Value::Null, |fields| fields.iter().map(|(key, field)| (key.clone(), as_nulls(field))).collect())
}

/// Whether a policy may read a field that a merge patch writes below a path.
fn is_read(reads: &Reads, patch: &Value, path: &[&str]) -> bool {
    match patch.as_object() {
        Some(fields) => fields.iter().any(|(key, below)| is_read(reads, below, &[path, &[key]].concat())),
        None => reads.may_read(Input::Object, path),
    }
}

fn without_bookkeeping(object: &Value) -> Value {
    let mut object = object.clone();
    object["metadata"]
        .as_object_mut()
        .into_iter()
        .for_each(|metadata| metadata.retain(|key, _| !BOOKKEEPING.contains(&key.as_str())));
    object
}

impl Goal {
    /// `None` for a write that is not about one object.
    pub(crate) async fn of(
        session: &Session<'_>,
        api: &Api,
        request: &Request,
        enforcer: Enforcer,
    ) -> Result<Option<Self>> {
        let (mut kind, namespace, mut name) =
            (request.resource.clone(), request.namespace.clone(), request.object_name().to_owned());
        let is_binding = kind.full_name() == "bindings";
        if is_binding {
            kind = session.discovery().named("pods").cloned().unwrap_or(kind);
        } else if request.deletes_a_collection() {
            name = first_refused_in(session, api, request).await?;
        }
        let live: Option<Value> =
            if name.is_empty() { None } else { session.admin().find(&kind.get(&namespace, &name)).await? };
        let body: Value = request.body.clone().unwrap_or_default();
        let aim: Aim = match (request.method, request.subresource.as_str(), &live) {
            (Method::Delete, _, Some(_)) | (Method::Create, "eviction", Some(_)) => Aim::Delete,
            (_, subresource, Some(_))
                if is_binding || request.is_connect() || matches!(subresource, "binding" | "token") =>
            {
                Aim::Use(request.clone().into())
            }
            (Method::Create, "", _) | (Method::Patch(PatchType::Apply), "", None) => Aim::Create(body),
            (Method::Replace | Method::Patch(_), _, Some(live)) => {
                Aim::Change(change(session.admin(), request, live).await?)
            }
            _ => return Ok(None),
        };
        let live: Value = live.filter(|_| !matches!(aim, Aim::Create(_))).unwrap_or_default();

        let specs: Vec<_> = session.installed().specs_of(&enforcer).collect();
        let bound = session.installed().bound().into_iter().filter(|bound| bound.enforcer == enforcer);
        let reads = Reads::together(
            bound.filter_map(|bound| Some(BoundPolicy::new(&bound.policy, bound.binding.as_ref()?).reads_with_scope())),
        );
        let matching =
            || specs.iter().copied().flat_map(|spec| [&spec["matchConstraints"], &spec["matchResources"], spec]);
        let is_narrow = |selector: &Value| selector.as_object().is_some_and(|terms| !terms.is_empty());
        let has_selector = matching().any(|part| is_narrow(&part["objectSelector"]));
        let read = reads.label_keys(&[Input::Object, Input::OldObject]);
        let labelled = if let Aim::Create(object) = &aim { object } else { &live };
        let keys = labelled["metadata"]["labels"].as_object().into_iter().flat_map(Map::keys);
        let labels: Vec<String> = keys.filter(|key| read.contains(&key.as_str())).cloned().collect();
        let namespace_selectors: Vec<Value> = matching().map(|it| it["namespaceSelector"].clone()).collect();
        let guards_the_object = matches!(aim, Aim::Delete);
        let mut goal = Self {
            kind,
            namespace,
            name,
            aim,
            live,
            is_locked: false,
            guards_the_object,
            enforcer,
            reads,
            has_selector,
            is_already_refused: false,
            labels,
            namespace_selectors,
        };
        if !goal.live.is_null() {
            let touch = goal.kind.patch(&goal.namespace, &goal.name, PatchType::Merge, harmless_change());
            let touch = by_a_permitted_verb(session, api, touch.dry()).await?;
            goal.is_locked = session.rehearse(api, &touch).await?.outcome.layer().and_then(Layer::denier).is_some();
            // A subresource that is refused whatever it holds has no change to make by another route.
            goal.is_already_refused =
                !goal.is_locked && matches!(&goal.aim, Aim::Change(patch) if *patch == harmless_change());
            let expressions = Reads::together(session.installed().policy(goal.enforcer.name()).map(Reads::of));
            let rego = session.installed().rego_of(&goal.enforcer);
            let is_rego_on_content = rego.is_some_and(|rego| !rego.mentions("userInfo") && !rego.mentions("oldObject"));
            if goal.is_locked && (is_rego_on_content || goal.breaks_a_rule_on_content(&expressions)) {
                goal.unlock(&expressions);
            } else if goal.is_locked {
                goal.guards_the_object |= goal.reads.caller() || session.admin().send(&touch).await?.is_success();
            }
        }
        Ok(Some(goal))
    }

    /// The live object with a patch applied.
    pub(crate) fn replacement(&self, patch: &Value) -> Value {
        as_replacement(&self.kind, &merged(&self.live, patch))
    }

    /// An object that was stored before a policy on its content is locked too, for all whom that does not exempt.
    /// A label that is required is content, and one that the object has may be what guards it.
    fn breaks_a_rule_on_content(&self, expressions: &Reads) -> bool {
        let lacks_a_label = self.labels.is_empty() && !expressions.label_keys(&[Input::Object]).is_empty();
        (expressions.content() || lacks_a_label) && !expressions.may_read(Input::OldObject, &[])
    }

    /// Only a change to what the policy reads is then a way round it.
    fn unlock(&mut self, expressions: &Reads) {
        if let Aim::Change(patch) = &self.aim {
            (self.is_locked, self.is_already_refused) = (false, !is_read(expressions, patch, &[]));
        }
    }

    pub(crate) fn describe(&self) -> String {
        self.kind.describe(&self.namespace, &self.name)
    }

    /// Whether the principal may change the object, and was refused only a change of labels or owners.
    pub(crate) fn is_a_move(&self) -> bool {
        let Aim::Change(patch) = &self.aim else { return false };
        let only = |value: &Value, keys: &[&str]| {
            value.as_object().is_some_and(|map| map.keys().all(|key| keys.contains(&key.as_str())))
        };
        !self.is_locked && only(patch, &["metadata"]) && only(&patch["metadata"], &["labels", "ownerReferences"])
    }
}

/// The name of an object that a refused delete of a collection was refused for.
async fn first_refused_in(session: &Session<'_>, api: &Api, request: &Request) -> Result<String> {
    let listed =
        session.admin().list(&Request { method: Method::Get, body: None, dry_run: false, ..request.clone() }).await?;
    for object in &listed {
        let alone = request
            .resource
            .delete(&request.namespace, "")
            .with_query("fieldSelector", &format!("metadata.name={}", object.name()));
        if session.rehearse(api, &alone).await?.outcome.layer().and_then(Layer::denier).is_some() {
            return Ok(object.name().into());
        }
    }
    Ok(String::new())
}

/// The merge patch that a refused update amounts to.
async fn change(admin: &Api, request: &Request, live: &Value) -> Result<Value> {
    let body = request.body.as_ref().unwrap_or(&Value::Null);
    // The server's own result is exact, but the policy may refuse the admin too.
    let as_admin = admin.send(&request.clone().dry()).await?;
    let mut wanted = match request.method {
        _ if request.subresource == "scale" => {
            merged(live, &json!({"spec": {"replicas": body.pointer("/spec/replicas").or(body.pointer("/0/value"))}}))
        }
        _ if as_admin.is_success() => as_admin.body,
        Method::Replace => body.clone(),
        Method::Patch(PatchType::Json) => {
            let mut patched: Value = live.clone();
            json_patch::patch(&mut patched, &serde_json::from_value::<json_patch::Patch>(body.clone())?)?;
            patched
        }
        _ => merged(live, &without_directives(body)),
    };
    if request.subresource != "status" && live.get("status").is_some() {
        wanted["status"] = live["status"].clone();
    }
    Ok(merge_patch(&without_bookkeeping(live), &without_bookkeeping(&wanted)).unwrap_or_else(harmless_change))
}

/// A strategic merge patch without its `$` keys, which is near enough to a merge patch.
fn without_directives(patch: &Value) -> Value {
    match patch {
        Value::Object(map) => map
            .iter()
            .filter(|(key, _)| !key.starts_with('$'))
            .map(|(key, it)| (key.clone(), without_directives(it)))
            .collect(),
        Value::Array(items) => items.iter().map(without_directives).collect(),
        other => other.clone(),
    }
}

/// How to tell from a dry run's answer that it would really have done something.
#[derive(Clone)]
pub(crate) enum Effect {
    /// Being allowed is enough.
    Allowed,
    /// The result has all of this object, which another version's schema could have pruned.
    Keeps(Value),
    /// Fields that the merge patch names differ from the live object's: any of them, or all.
    Changes { patch: Value, live: Value, any: bool },
}

impl Effect {
    pub(crate) fn shows_in(&self, answer: &Value) -> bool {
        match self {
            Self::Allowed => true,
            Self::Keeps(object) => has_all_of(answer, object),
            Self::Changes { patch, live, any } => landed(patch, live, answer, *any),
        }
    }
}

/// The server may have added defaults.
fn has_all_of(answer: &Value, wanted: &Value) -> bool {
    match (answer, wanted) {
        (_, Value::Object(fields)) => fields.iter().all(|(key, field)| has_all_of(&answer[key], field)),
        (Value::Array(items), Value::Array(all)) => {
            items.len() == all.len() && items.iter().zip(all).all(|(item, wanted)| has_all_of(item, wanted))
        }
        _ => answer == wanted || answer.is_null() && [json!(false), json!(0), json!(""), json!([])].contains(wanted),
    }
}

fn landed(patch: &Value, live: &Value, answer: &Value, any: bool) -> bool {
    let Some(fields) = patch.as_object() else { return answer != live };
    let mut each = fields.iter().map(|(key, below)| landed(below, &live[key], &answer[key], any));
    if any { each.any(|it| it) } else { !fields.is_empty() && each.all(|it| it) }
}

/// The request, or the same change as a replacement for a principal whom RBAC gives `update` and not `patch`.
pub(crate) async fn by_a_permitted_verb(session: &Session<'_>, api: &Api, request: Request) -> Result<Request> {
    let admin = session.admin();
    let is_forbidden =
        async |it: &Request| anyhow::Ok(session.rehearse(api, it).await?.outcome.layer() == Some(&Layer::Rbac));
    if !matches!(request.method, Method::Patch(_)) || !is_forbidden(&request).await? {
        return Ok(request);
    }
    let (kind, as_admin) = (&request.resource, admin.send(&request).await?);
    let read = kind.get(&request.namespace, &request.name).with_subresource(&request.subresource);
    let object = match as_admin.is_success() {
        true => as_admin.body,
        false => merged(&admin.fetch(&read).await?, request.body.as_ref().unwrap_or(&Value::Null)),
    };
    let twin = Request { method: Method::Replace, ..read }.with_body(as_replacement(kind, &object)).dry();
    Ok(if is_forbidden(&twin).await? { request } else { twin })
}

/// Leaves out the version where the server allows it, so that no controller's write can put the object out of date.
fn as_replacement(kind: &Resource, object: &Value) -> Value {
    let version = (!kind.takes_unconditional_updates()).then(|| object.version());
    merged(object, &json!({"metadata": {"managedFields": null, "resourceVersion": version}}))
}
