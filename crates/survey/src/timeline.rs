//! Writes that can be replayed on any control plane.

use std::collections::{HashMap, HashSet};

use fencecheck_api::{Method, Object, PatchType, Request, Resource};
use fencecheck_case::{Installed, as_new};
use fencecheck_events::Place;
use fencecheck_identity::User;
use serde_json::Value;

pub(crate) const ORDINARY_USER: &str = "fencecheck-user";

/// Built-in admission reads these when it takes another object.
pub(crate) const READ_BY_ADMISSION: [&str; 6] = [
    "serviceaccounts",
    "limitranges",
    "priorityclasses.scheduling.k8s.io",
    "runtimeclasses.node.k8s.io",
    "storageclasses.storage.k8s.io",
    "ingressclasses.networking.k8s.io",
];
/// What admission gives a Pod from its PriorityClass and its RuntimeClass.
pub(crate) const FROM_A_CLASS: [&str; 3] = ["priority", "preemptionPolicy", "overhead"];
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

/// How a write gets past RBAC.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    /// RBAC's no stands.
    AsItIs,
    /// Its user is ours, and is given the right first.
    Granted,
    /// Its user is given the right if RBAC says no.
    OnDemand,
    /// The same, since a log shows that something authorized it.
    Logged,
}

/// How much is known of the namespaces and params around a timeline's writes.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Surroundings {
    /// Only what someone supplied.
    #[default]
    Partial,
    /// A live cluster's. A namespace that it lacks is still made up.
    Copied,
    /// All of it: what is missing here is missing where the writes come from.
    Whole,
}

#[derive(Clone)]
pub(crate) struct Write {
    /// It has no body, and its resource has only a group, a version, and a kind or a plural name.
    pub request: Request,
    /// For a JSON patch, an object stands for a patch that replaces everything.
    pub body: Option<Packed>,
    pub old: Old,
    /// What has to be stored just so before it, whatever is there.
    pub given: Vec<Packed>,
    /// The status that its object had, where that is known.
    pub old_status: Option<Packed>,
    /// The paths of the fields that it sets, when it leaves all others alone.
    pub touched: Option<Vec<Vec<String>>>,
    /// The admin when there is none.
    pub user: Option<User>,
    pub access: Access,
    /// Its source does not give the user's groups.
    pub lacks_groups: bool,
    /// What else a patch could have been.
    pub other_patch_types: Vec<PatchType>,
    /// It is an apply that may have met no object.
    pub may_create: bool,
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
        let may_create = request.method == Method::Patch(PatchType::Apply);
        Self {
            request: Request { name, dry_run: false, ..request },
            body,
            old: Old::Unknown,
            given: Vec::new(),
            old_status: None,
            touched: None,
            user,
            access: Access::AsItIs,
            lacks_groups: false,
            other_patch_types: Vec::new(),
            may_create,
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
            Some(object) if !object.kind().is_empty() => {
                let spec = object["spec"].clone();
                *object = portable(object);
                // At a create, these are the writer's own choice, or show what its classes were.
                let kept = FROM_A_CLASS.into_iter().chain(["clusterIP"]).filter(|_| request.method == Method::Create);
                kept.filter(|key| !spec[key].is_null()).for_each(|key| object["spec"][key] = spec[key].clone());
            }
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

    /// With no `user`, an ordinary one who may write such objects creates it.
    pub(crate) fn creating(object: Value, user: Option<User>) -> Self {
        let access = if user.is_some() { Access::AsItIs } else { Access::Granted };
        let user = user.or_else(|| Some(User::new(ORDINARY_USER, [""; 0]).authenticated()));
        let (group, kind) = (object.group().into(), object.kind().into());
        let version = object.text("/apiVersion").rsplit('/').next().unwrap_or_default().into();
        let resource = Resource { group, version, kind, namespaced: true, ..Resource::default() };
        Self { is_object: true, access, ..Self::new(resource.create(object), user) }
    }

    /// The same for each write to one object.
    pub(crate) fn key(&self) -> String {
        let Request { resource, namespace, name, .. } = &self.request;
        // A manifest has only a kind, and a log only a plural name.
        let kind = if resource.plural.is_empty() {
            format!("{}.{}", resource.kind, resource.group)
        } else {
            resource.full_name()
        };
        format!("{kind} {namespace} {name}")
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
    pub surroundings: Surroundings,
    /// How many objects have each key.
    pub namesakes: HashMap<String, usize>,
}

impl Timeline {
    pub(crate) fn writes(&self) -> impl Iterator<Item = &Write> {
        self.waves.iter().flatten()
    }

    /// Adds an object that is to live beside the others. Those that others need come first.
    pub(crate) fn add_object(&mut self, object: Value, make: impl FnOnce(Value) -> Write) {
        let wave = match () {
            () if Resource::namespaces().is_kind_of(&object) => 0,
            () if THEIR_KINDS.contains(&object.kind())
                && (object.group().is_empty() || object.group().ends_with(".k8s.io")) =>
            {
                1
            }
            () => 2,
        };
        let write = Write { is_stored: wave < 2, ..make(object) };
        // Two objects of one name cannot be stored at once, so each further one waits for a later wave.
        let earlier = self.namesakes.entry(write.key()).or_default();
        let wave = if wave == 2 && !write.request.name.is_empty() { wave + *earlier } else { wave };
        *earlier += 1;
        self.waves.resize_with(self.waves.len().max(wave + 1), Vec::new);
        self.waves[wave].push(write);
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
    if Resource::secrets().is_kind_of(object) {
        without(&mut written, "/metadata/annotations", &["kubectl.kubernetes.io/last-applied-configuration"]);
    }
    let mut object = as_new(object, &written);
    without(&mut object, "/metadata", &["deletionTimestamp", "deletionGracePeriodSeconds"]);
    if Resource::pods().is_kind_of(&object) {
        without(&mut object, "/spec", &FROM_A_CLASS);
    }
    object
}
