//! Params for a policy that came with none, from how it reads them.

use fencecheck_api::Object;
use fencecheck_kinds::{Schema, wanted_labels};
use fencecheck_policy::{Input, Proposal, Solver, Start, Surroundings};
use serde_json::{Value, json};

/// A value for a field, from its name and from how it is read. `declared` is its schema in a CRD, if any.
fn guess(name: &str, read: &Value, declared: &Value, is_text: bool) -> Value {
    let lower = name.to_lowercase();
    let has = |words: &[&str]| words.iter().any(|word| lower.contains(word));
    let number = if has(&["min"]) { 2 } else { 5 };
    match (declared["type"].as_str().unwrap_or(read.text("/type")), read.text("/format")) {
        ("object", _) => guess_fields(name, read, declared, is_text),
        _ if declared["enum"].is_array() => declared["enum"][0].clone(),
        ("array", _) if !is_text => json!([guess(name, &read["items"], &declared["items"], is_text)]),
        ("integer" | "number", _) if !is_text => number.into(),
        ("boolean", _) if !is_text => (!has(&["allow", "skip", "exempt", "disable"])).into(),
        (_, "number") => number.to_string().into(),
        (_, "regex") => "^[a-z]+$".into(),
        _ if has(&["memory", "storage"]) && !has(&["class"]) => format!("{number}00Mi").into(),
        (_, format) if format == "quantity" || has(&["cpu"]) => format!("{number}00m").into(),
        _ if has(&["exempt", "exclu"]) && has(&["regist", "repo", "image", "host", "domain"]) => {
            "exempt.example".into()
        }
        _ if has(&["regist", "repo", "image", "host", "domain"]) => "trusted.example".into(),
        _ if has(&["path"]) => "/chosen".into(),
        _ => "chosen".into(),
    }
}

fn guess_fields(name: &str, read: &Value, declared: &Value, is_text: bool) -> Value {
    let is_declared = |key: &str| !declared["properties"].is_object() || declared["properties"].get(key).is_some();
    let field = |(key, below): (&String, &Value)| {
        let name = if below["type"] == "object" { key.clone() } else { format!("{key} {name}") };
        (key.clone(), guess(&name, below, &declared["properties"][key], is_text))
    };
    read["properties"].as_object().into_iter().flatten().filter(|(key, _)| is_declared(key)).map(field).collect()
}

/// The object that a `paramRef` asks for, without its namespace. `read` is the schema of what policies read of it.
pub(crate) fn made_up(kind: &Value, reference: &Value, read: &Value, crd: Option<&Value>) -> Value {
    let version = kind.text("/apiVersion").rsplit('/').next().unwrap_or_default();
    let served = crd.and_then(|crd| crd.list("/spec/versions").iter().find(|served| served["name"] == version));
    let declared = served.map_or(&Value::Null, |served| &served["schema"]["openAPIV3Schema"]);
    let content = guess("", read, declared, kind.kind() == "ConfigMap");
    let name = reference["name"].as_str().unwrap_or("params");
    let mut params = json!({"apiVersion": kind["apiVersion"], "kind": kind.kind(), "metadata": {"name": name}});
    for (key, value) in content
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, _)| !matches!(key.as_str(), "apiVersion" | "kind" | "metadata"))
    {
        params[key] = value.clone();
    }
    for (key, value) in wanted_labels(&reference["selector"]) {
        params["metadata"]["labels"][key] = value.into();
    }
    let Some(crd) = crd else { return params };
    let start =
        Proposal::new(Start::of_an_object(Schema::in_crd(crd, version), params).into(), &Surroundings::default());
    Solver::new(Surroundings::default()).made_valid(&start).unwrap_or(start).written(Input::Object).clone()
}
