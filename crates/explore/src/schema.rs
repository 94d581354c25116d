//! A kind's schema, and the fields in it that a policy mentions.

use anyhow::Result;
use fencecheck_api::{Api, Object, Resource};
use serde_json::{Value, json};

use crate::edit::Step;
use crate::reads::guessed_schema;
use crate::words::Words;

const DEEPEST: usize = 14;
/// These lead to other fields, and are never changed themselves.
const STRUCTURE: [&str; 4] = ["spec", "template", "jobTemplate", "metadata"];
/// A create cannot set these.
const UNSETTABLE: [&str; 2] = ["ephemeralContainers", "status"];

pub(crate) struct Schema {
    pub root: Value,
    components: Value,
    metadata: Value,
}

/// What a field holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Holds {
    Flag,
    Number,
    Text,
    OneOf(Vec<Value>),
    Quantity,
    NumberOrText,
    Fields,
    List(Box<Holds>),
    Map(Box<Holds>),
}

pub(crate) struct Field {
    pub path: Vec<Step>,
    pub name: String,
    pub holds: Holds,
}

/// Gives each part of a schema that takes any field those that are guessed for it.
fn graft(schema: &mut Value, guessed: &Value) {
    for (key, below) in guessed["properties"].as_object().into_iter().flatten() {
        match schema["properties"].get(key) {
            Some(_) => graft(&mut schema["properties"][key], below),
            None if schema["x-kubernetes-preserve-unknown-fields"] == true => schema["properties"][key] = below.clone(),
            None => {}
        }
    }
}

impl Schema {
    pub(crate) fn new(root: Value, components: Value) -> Self {
        let (text, texts) =
            (json!({"type": "string"}), json!({"type": "object", "additionalProperties": {"type": "string"}}));
        let metadata = json!({"properties": {"name": text, "labels": texts, "annotations": texts, "finalizers": {"type": "array", "items": text}}});
        Self { root, components, metadata }
    }

    /// A custom kind whose CRD takes any field gets those that the policies read.
    pub(crate) async fn read(admin: &Api, kind: &Resource, policies: &[&Value]) -> Result<Self> {
        if let Some(crd) = admin.find(&Resource::crds().get("", &kind.full_name())).await? {
            let version = crd.list("/spec/versions").iter().find(|it| it["name"] == kind.version.as_str());
            let mut root = version.map(|it| it["schema"]["openAPIV3Schema"].clone()).unwrap_or_default();
            graft(&mut root, &guessed_schema(policies.iter().copied(), "object"));
            root["properties"]["metadata"] = json!({});
            return Ok(Self::new(root, Value::Null));
        }
        let path = format!("/openapi/v3/{}/{}", if kind.group.is_empty() { "api" } else { "apis" }, kind.api_version());
        let components = admin.get_path(&path).await?.into_body()?["components"]["schemas"].take();
        let is_this = |it: &&Value| {
            it.list("/x-kubernetes-group-version-kind")
                .iter()
                .any(|it| it["kind"] == kind.kind.as_str() && it["group"] == kind.group.as_str())
        };
        let root = components.as_object().and_then(|all| all.values().find(is_this)).cloned().unwrap_or_default();
        Ok(Self::new(root, components))
    }

    /// What a schema refers to, and the short name of that type.
    pub(crate) fn resolve<'a>(&'a self, schema: &'a Value) -> (&'a Value, &'a str) {
        let reference = schema.get("$ref").or(schema.pointer("/allOf/0/$ref")).and_then(Value::as_str);
        match reference.and_then(|it| it.rsplit('/').next()) {
            Some(name) => (&self.components[name], name.rsplit('.').next().unwrap_or(name)),
            None => (schema, ""),
        }
    }

    pub(crate) fn holds(&self, schema: &Value) -> Holds {
        let (resolved, name) = self.resolve(schema);
        let choices = schema.get("enum").or(resolved.get("enum")).and_then(Value::as_array);
        match (name, resolved.text("/type")) {
            _ if name == "Quantity" || resolved["format"] == "quantity" => Holds::Quantity,
            _ if name == "IntOrString" || resolved["x-kubernetes-int-or-string"] == true => Holds::NumberOrText,
            _ if choices.is_some() => Holds::OneOf(choices.cloned().unwrap_or_default()),
            (_, "boolean") => Holds::Flag,
            (_, "integer" | "number") => Holds::Number,
            (_, "array") => Holds::List(self.holds(&resolved["items"]).into()),
            _ if resolved["additionalProperties"].is_object() => {
                Holds::Map(self.holds(&resolved["additionalProperties"]).into())
            }
            (_, "object") => Holds::Fields,
            _ => Holds::Text,
        }
    }

    /// Each field whose name, and whose parents' names, the policies mention.
    pub(crate) fn fields(&self, words: &Words) -> Vec<Field> {
        let mut fields = Vec::new();
        self.walk(&self.root, &[], words, &mut fields);
        fields
    }

    fn walk(&self, schema: &Value, path: &[Step], words: &Words, fields: &mut Vec<Field>) {
        let schema = self.resolve(schema).0;
        if schema["type"] == "array" {
            return self.walk(&schema["items"], &[path, &[Step::Item(0)]].concat(), words, fields);
        }
        for (name, below) in schema["properties"].as_object().into_iter().flatten().filter(|_| path.len() < DEEPEST) {
            let is_selected = name == "labels" && path.len() == 1 && !words.selected.is_empty();
            let is_identity = path.is_empty() && matches!(name.as_str(), "kind" | "apiVersion");
            let here = [path, &[Step::Key(name.clone())]].concat();
            if STRUCTURE.contains(&name.as_str()) {
                self.walk(if name == "metadata" { &self.metadata } else { below }, &here, words, fields);
            } else if (words.mentions(name) || is_selected) && !is_identity && !UNSETTABLE.contains(&name.as_str()) {
                fields.push(Field { path: here.clone(), name: name.clone(), holds: self.holds(below) });
                self.walk(below, &here, words, fields);
            }
        }
    }
}
