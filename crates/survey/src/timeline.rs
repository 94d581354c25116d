//! Writes that can be replayed on any control plane.

use std::collections::HashSet;

use fencecheck_api::{Method, Object, Request, Resource};
use fencecheck_case::{Installed, as_new};
use fencecheck_events::Place;
use fencecheck_identity::User;
use serde_json::Value;

/// Built-in admission reads these when it takes another object.
pub(crate) const READ_BY_ADMISSION: [&str; 6] = [
    "serviceaccounts",
    "limitranges",
    "priorityclasses.scheduling.k8s.io",
    "runtimeclasses.node.k8s.io",
    "storageclasses.storage.k8s.io",
    "ingressclasses.networking.k8s.io",
];
const THEIR_KINDS: [&str; 6] =
    ["ServiceAccount", "LimitRange", "PriorityClass", "RuntimeClass", "StorageClass", "IngressClass"];

/// An object as compact JSON, which takes a tenth of the memory.
#[derive(Clone)]
pub(crate) struct Packed(Box<str>);

impl Packed {
    pub(crate) fn new(value: &Value) -> Self {
        Self(value.to_string().into())
    }

    pub(crate) fn value(&self) -> Value {
        serde_json::from_str(&self.0).unwrap_or_default()
    }
}

/// What is known of an object before a write to it, where the replay has not stored it yet.
#[derive(Clone, Default)]
pub(crate) enum Old {
    #[default]
    Unknown,
    Known(Packed),
    /// Only how the write left it.
    Guessed(Packed),
}

#[derive(Clone)]
pub(crate) struct Write {
    /// It has no body, and its resource has only a group, a version, and a kind or a plural name.
    pub request: Request,
    /// For a JSON patch, an object stands for a patch that replaces everything.
    pub body: Option<Packed>,
    pub old: Old,
    /// The names of the fields that it sets, when it leaves all others alone.
    pub touched: Option<Vec<String>>,
    /// The admin when there is none.
    pub user: Option<User>,
    pub place: Option<Place>,
    /// Why it cannot be sent.
    pub flaw: Option<String>,
    pub is_judged: bool,
    pub is_stored: bool,
    /// It stands for an object that has to live, and not for one request.
    pub is_object: bool,
}

impl Write {
    pub(crate) fn new(mut request: Request, user: Option<User>) -> Self {
        let name = request.object_name().to_owned();
        let body = request.body.take().as_ref().map(Packed::new);
        Self {
            request: Request { name, dry_run: false, ..request },
            body,
            old: Old::Unknown,
            touched: None,
            user,
            place: None,
            flaw: None,
            is_judged: true,
            is_stored: false,
            is_object: false,
        }
    }

    /// A write that was made on another cluster, without the versions and uids of that one.
    pub(crate) fn elsewhere(mut request: Request, user: User) -> Self {
        let is_local = |path: &str| ["/metadata/resourceVersion", "/metadata/uid"].contains(&path);
        match &mut request.body {
            Some(Value::Array(patch)) => patch.retain(|operation| !is_local(operation.text("/path"))),
            Some(Value::Object(options)) if request.method == Method::Delete => {
                drop(options.shift_remove("preconditions"))
            }
            Some(object) if !object.kind().is_empty() => *object = portable(object),
            Some(patch) => {
                let metadata = patch.get_mut("metadata").and_then(Value::as_object_mut);
                metadata.into_iter().for_each(|it| it.retain(|key, _| !is_local(&format!("/metadata/{key}"))));
            }
            None => {}
        }
        if let Some(body) = request.body.as_mut().filter(|it| !it.kind().is_empty() && it["metadata"].is_object())
            && !request.namespace.is_empty()
        {
            body["metadata"]["namespace"] = request.namespace.as_str().into();
        }
        Self::new(request, Some(user))
    }

    pub(crate) fn creating(object: Value, user: Option<User>) -> Self {
        let (group, kind) = (object.group().into(), object.kind().into());
        let version = object.text("/apiVersion").rsplit('/').next().unwrap_or_default().into();
        let resource = Resource { group, version, kind, namespaced: true, ..Resource::default() };
        Self { is_object: true, ..Self::new(resource.create(object), user) }
    }

    /// The same for each write to one object.
    pub(crate) fn key(&self) -> String {
        let Request { resource, namespace, name, .. } = &self.request;
        format!("{} {namespace} {name}", resource.full_name())
    }

    /// The whole request, for the kind as a server has it.
    pub(crate) fn request_for(&self, kind: &Resource) -> Request {
        let creates = self.request.method == Method::Create && self.request.subresource.is_empty();
        Request {
            resource: kind.clone(),
            namespace: if kind.namespaced { self.request.namespace.clone() } else { String::new() },
            name: if creates { String::new() } else { self.request.name.clone() },
            body: self.body.as_ref().map(Packed::value),
            ..self.request.clone()
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Timeline {
    /// Stored before any enforcer is, and not judged.
    pub scenery: Vec<Value>,
    /// No write of a wave depends on another of the same wave.
    pub waves: Vec<Vec<Write>>,
    /// Why no ruling can be trusted, such as params that could not be read.
    pub doubt: Option<String>,
}

impl Timeline {
    pub(crate) fn writes(&self) -> impl Iterator<Item = &Write> {
        self.waves.iter().flatten()
    }

    /// Adds an object that is to live beside the others. Those that others need come first.
    pub(crate) fn add_object(&mut self, object: Value, make: impl FnOnce(Value) -> Write) {
        self.waves.resize_with(3, Vec::new);
        let wave = match () {
            () if Resource::namespaces().is_kind_of(&object) => 0,
            () if THEIR_KINDS.contains(&object.kind())
                && (object.group().is_empty() || object.group().ends_with(".k8s.io")) =>
            {
                1
            }
            () => 2,
        };
        self.waves[wave].push(Write { is_stored: wave < 2, ..make(object) });
    }

    /// Adds writes that happened one after another.
    pub(crate) fn add_in_turn(&mut self, writes: Vec<Write>, declared: &Installed) {
        let (mut touched, mut has_shifted) = (HashSet::new(), true);
        for write in writes {
            if has_shifted || touched.contains(&write.key()) {
                self.waves.push(Vec::new());
                touched.clear();
            }
            let is_read = is_read_by_admission(&write.request.resource, declared);
            has_shifted = write.is_stored && (is_read || write.request.deletes_a_collection());
            touched.extend(write.is_stored.then(|| write.key()));
            self.waves.last_mut().expect("one was pushed").push(write);
        }
    }
}

/// Whether a write to this kind can change the answer to a write to another.
pub(crate) fn is_read_by_admission(kind: &Resource, declared: &Installed) -> bool {
    // An audit entry has only the plural name, so a kind of params is told by its group and its first letters.
    let may_be = |params: &Value| {
        let stem: String = params.kind().to_lowercase().chars().take(3).collect();
        params.is_object() && params.group() == kind.group && kind.plural.starts_with(&stem)
    };
    kind.group == Resource::roles().group
        || kind.is(&Resource::namespaces())
        || kind.is(&Resource::crds())
        || READ_BY_ADMISSION.contains(&kind.full_name().as_str())
        || declared.holders().any(|(_, it)| may_be(&it["spec"]["paramKind"]))
}

/// An object from one cluster, as another would take it.
pub(crate) fn portable(object: &Value) -> Value {
    let mut written = object.clone();
    let without = |object: &mut Value, parent: &str, keys: &[&str]| {
        if let Some(fields) = object.pointer_mut(parent).and_then(Value::as_object_mut) {
            fields.retain(|key, _| !keys.contains(&key.as_str()));
        }
    };
    // Addresses come from each cluster's own range, and kubectl's annotation repeats a Secret's values.
    if object.kind() == "Service" && object.group().is_empty() {
        without(&mut written, "/spec", &["clusterIP", "clusterIPs"]);
    }
    without(&mut written, "/metadata/annotations", &["kubectl.kubernetes.io/last-applied-configuration"]);
    let mut object = as_new(object, &written);
    without(&mut object, "/metadata", &["deletionTimestamp", "deletionGracePeriodSeconds"]);
    if Resource::pods().is_kind_of(&object) {
        without(&mut object, "/spec", &["priority", "preemptionPolicy", "overhead"]);
    }
    object
}
