//! A kind's OpenAPI schema, read by JSON Pointer.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::LazyLock;

use anyhow::Result;
use fencecheck_api::{Api, Object, Resource};
use serde_json::{Value, json};

const OPEN: &str = "x-kubernetes-preserve-unknown-fields";
static ANYTHING: LazyLock<Value> = LazyLock::new(|| json!({OPEN: true}));
/// The fields that a client sets. A CRD does not spell them out.
static METADATA: LazyLock<Value> = LazyLock::new(|| {
    let (text, flag) = (json!({"type": "string"}), json!({"type": "boolean"}));
    let texts = json!({"type": "object", "additionalProperties": text});
    // The garbage collector leaves an object alone while it cannot look up the owner's kind.
    let owner = json!({"type": "object", "required": ["apiVersion", "kind", "name", "uid"], "properties": {
        "apiVersion": {"type": "string", "example": "owners.example.com/v1"},
        "kind": {"type": "string", "example": "Owner"},
        "name": text, "uid": text, "controller": flag, "blockOwnerDeletion": flag,
    }});
    json!({"type": "object", "properties": {
        "name": text, "generateName": text, "namespace": text, "labels": texts, "annotations": texts,
        "finalizers": {"type": "array", "items": {"type": "string", "example": "example.com/sample"}},
        "ownerReferences": {"type": "array", "items": owner},
    }})
});

/// The fields of built-in types that the server always fills in, which its schemas do not say.
const UNSTATED_DEFAULTS: [(&str, &[&str]); 7] = [
    ("PodSpec", &["securityContext", "restartPolicy", "dnsPolicy", "schedulerName", "terminationGracePeriodSeconds"]),
    ("Container", &["imagePullPolicy", "terminationMessagePath", "terminationMessagePolicy"]),
    ("ServiceSpec", &["type", "sessionAffinity"]),
    ("DeploymentSpec", &["replicas", "revisionHistoryLimit", "progressDeadlineSeconds"]),
    ("StatefulSetSpec", &["replicas", "revisionHistoryLimit", "podManagementPolicy"]),
    ("ReplicaSetSpec", &["replicas"]),
    ("CronJobSpec", &["concurrencyPolicy", "suspend"]),
];

/// The flags of built-in types that the server leaves out when they are false.
const NEVER_FALSE: [(&str, &[&str]); 5] = [
    ("PodSpec", &["hostNetwork", "hostPID", "hostIPC"]),
    ("Container", &["stdin", "stdinOnce", "tty"]),
    ("EphemeralContainer", &["stdin", "stdinOnce", "tty"]),
    ("VolumeMount", &["readOnly"]),
    ("NodeSpec", &["unschedulable"]),
];

pub(crate) fn is_never_false(type_name: &str, key: &str) -> bool {
    NEVER_FALSE.iter().any(|(name, flags)| *name == type_name && flags.contains(&key))
}

/// The fields of one kind.
#[derive(Clone)]
pub struct Schema {
    pub(crate) root: Value,
    components: Rc<Value>,
}

/// What a field holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is an OpenAPI type")]
pub enum Holds {
    Flag,
    Number,
    Text,
    Quantity,
    NumberOrText,
    Fields,
    List,
    Map,
    Anything,
}

/// Reads schemas from one server, and each API group's document only once.
#[derive(Default)]
pub struct Schemas(RefCell<HashMap<String, Rc<Value>>>);

impl Schemas {
    /// The schema of a kind that the server serves.
    pub async fn of(&self, admin: &Api, kind: &Resource) -> Result<Schema> {
        if let Some(crd) = admin.find(&Resource::crds().get("", &kind.full_name())).await? {
            return Ok(Schema::in_crd(&crd, &kind.version));
        }
        let path = format!("/openapi/v3/{}/{}", if kind.group.is_empty() { "api" } else { "apis" }, kind.api_version());
        if !self.0.borrow().contains_key(&path) {
            // For a group whose last CRD has gone, the answer is no JSON.
            let mut document = admin.get_path(&path).await?.into_body()?;
            let components = document.pointer_mut("/components/schemas").map(Value::take).unwrap_or_default();
            self.0.borrow_mut().insert(path.clone(), components.into());
        }
        let components = Rc::clone(&self.0.borrow()[&path]);
        let is_the_kind = |named: &Value| named["kind"] == kind.kind.as_str() && named["group"] == kind.group.as_str();
        let mut all = components.as_object().into_iter().flat_map(|all| all.values());
        let root = all.find(|schema| schema.list("/x-kubernetes-group-version-kind").iter().any(is_the_kind));
        Ok(Schema { root: root.cloned().unwrap_or_default(), components })
    }
}

fn graft(schema: &mut Value, guessed: &Value) {
    if schema["items"].is_object() {
        graft(&mut schema["items"], &guessed["items"]);
    }
    for (key, below) in guessed["properties"].as_object().into_iter().flatten() {
        match schema["properties"].get(key) {
            Some(_) => graft(&mut schema["properties"][key], below),
            None if schema[OPEN] == true => schema["properties"][key] = below.clone(),
            None => {}
        }
    }
}

impl Schema {
    /// One that refers to no other.
    pub fn new(root: Value) -> Self {
        Self { root, components: Rc::default() }
    }

    /// One version of a CRD.
    pub fn in_crd(crd: &Value, version: &str) -> Self {
        let version = crd.list("/spec/versions").iter().find(|served| served["name"] == version);
        let mut root = version.map_or_else(|| ANYTHING.clone(), |version| version["schema"]["openAPIV3Schema"].clone());
        root["properties"]["metadata"] = json!({});
        Self::new(root)
    }

    /// The same, where each part that takes any field has those of `guessed`.
    pub fn with_guesses(mut self, guessed: &Value) -> Self {
        graft(&mut self.root, guessed);
        self
    }

    /// As OpenAPI has it.
    pub fn root(&self) -> &Value {
        &self.root
    }

    pub(crate) fn is_built_in(&self) -> bool {
        !self.components.is_null()
    }

    /// What a schema refers to, and the short name of that type.
    pub(crate) fn resolve<'a>(&'a self, schema: &'a Value) -> (&'a Value, &'a str) {
        let reference = schema.get("$ref").or_else(|| schema["allOf"][0].get("$ref")).and_then(Value::as_str);
        match reference.and_then(|reference| reference.rsplit('/').next()) {
            Some(name) => (&self.components[name], name.rsplit('.').next().unwrap_or(name)),
            None => (schema, ""),
        }
    }

    /// The schema of one field, key or item of a value.
    pub(crate) fn below<'a>(&'a self, schema: &'a Value, key: &str) -> Option<&'a Value> {
        let (resolved, _) = self.resolve(schema);
        match resolved["properties"].get(key) {
            _ if resolved["type"] == "array" => key.parse::<usize>().ok().map(|_| &resolved["items"]),
            Some(_) if key == "metadata" => Some(&METADATA),
            Some(property) => Some(property),
            None if resolved["additionalProperties"].is_object() => Some(&resolved["additionalProperties"]),
            None => (resolved[OPEN] == true || self.holds(schema) == Holds::Anything).then_some(&*ANYTHING),
        }
    }

    pub(crate) fn at(&self, keys: &[String]) -> Option<&Value> {
        keys.iter().try_fold(&self.root, |schema, key| self.below(schema, key))
    }

    pub(crate) fn holds(&self, schema: &Value) -> Holds {
        let (resolved, name) = self.resolve(schema);
        match resolved["type"].as_str() {
            _ if name == "Quantity" || resolved["format"] == "quantity" => Holds::Quantity,
            _ if name == "IntOrString" || resolved["x-kubernetes-int-or-string"] == true => Holds::NumberOrText,
            Some("boolean") => Holds::Flag,
            Some("integer" | "number") => Holds::Number,
            Some("array") => Holds::List,
            Some("string") => Holds::Text,
            _ if resolved["additionalProperties"].is_object() => Holds::Map,
            Some(_) => Holds::Fields,
            None => Holds::Anything,
        }
    }

    /// What the field at a path holds. `None` when there can be no such field.
    pub fn holds_at(&self, keys: &[String]) -> Option<Holds> {
        self.at(keys).map(|schema| self.holds(schema))
    }

    /// The names of the fields of the value at a path.
    pub fn fields_at(&self, keys: &[String]) -> Vec<&str> {
        let properties = self.at(keys).and_then(|schema| self.resolve(schema).0["properties"].as_object());
        properties.into_iter().flat_map(|all| all.keys()).map(String::as_str).collect()
    }

    /// The default that the server fills in. Built-in kinds also state Go's zero values, which it leaves out.
    pub(crate) fn default_of<'a>(&self, property: &'a Value) -> Option<&'a Value> {
        let is_left_out = |default: &Value| self.is_built_in() && (*default == "" || *default == 0);
        property.get("default").filter(|default| !is_left_out(default))
    }

    /// Whether a flag is true whenever it is there.
    pub fn is_never_false(&self, keys: &[String]) -> bool {
        keys.split_last()
            .is_some_and(|(key, rest)| self.at(rest).is_some_and(|parent| is_never_false(self.resolve(parent).1, key)))
    }

    /// Whether a field is there whenever its parent is, since it is required or has a default.
    pub fn is_always_there(&self, keys: &[String]) -> bool {
        let Some((key, parent)) = keys.split_last().and_then(|(key, rest)| Some((key, self.at(rest)?))) else {
            return false;
        };
        let (parent, type_name) = self.resolve(parent);
        keys == ["metadata"]
            || UNSTATED_DEFAULTS.iter().any(|(name, fields)| *name == type_name && fields.contains(&key.as_str()))
            || parent.texts("/required").contains(&key.as_str())
            || self.default_of(&parent["properties"][key]).is_some()
    }
}
