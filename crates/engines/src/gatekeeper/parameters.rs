//! A constraint's parameters as the API server would store them: checked, pruned, and with their defaults.

use fencecheck_api::Object;
use fencecheck_manifest::{Node, Problem, Shape, did_you_mean};
use serde_json::{Map, Value};

use crate::document::Document;

struct Reader<'a> {
    /// An old template keeps the fields that its schema does not have.
    is_legacy: bool,
    notes: &'a mut Vec<String>,
}

/// Null when there are none.
pub(super) fn of(constraint: &Document, template: &Document, notes: &mut Vec<String>) -> Result<Value, Problem> {
    let validation = &template.object["spec"]["crd"]["spec"]["validation"];
    let is_legacy =
        validation["legacySchema"].as_bool().unwrap_or(!template.object.text("/apiVersion").ends_with("/v1"));
    let schema = &validation["openAPIV3Schema"];
    match constraint.node.pointer("/spec/parameters").filter(|node| !node.is_null()) {
        Some(written) if schema.is_null() && !is_legacy => {
            notes.push(format!("{}: the template has no schema, so the server drops these parameters", written.at));
            Ok(Value::Null)
        }
        Some(written) => Reader { is_legacy, notes }.stored(written, schema),
        None if constraint.object["spec"].is_object() && !schema["default"].is_null() => {
            Reader { is_legacy, notes }.stored(&Node::from_json(&schema["default"], constraint.at_its_name()), schema)
        }
        None => Ok(Value::Null),
    }
}

fn check(written: &Node, schema: &Value) -> Result<(), Problem> {
    let (value, wanted) = (written.json(), schema.text("/type"));
    let fits = match wanted {
        _ if value.is_null() && schema["nullable"] == true => true,
        "object" => value.is_object(),
        "array" => value.is_array(),
        "string" => value.is_string(),
        "boolean" => value.is_boolean(),
        "integer" => value.as_f64().is_some_and(|number| number.fract() == 0.0),
        "number" => value.is_number(),
        _ => true,
    };
    if !fits {
        return Err(written.at.problem(format!("the template's schema wants a value of type {wanted} here")));
    } else if schema["enum"].is_array() && !schema.list("/enum").contains(&value) {
        return Err(written.at.problem(format!("the template's schema wants one of {} here", schema["enum"])));
    }
    Ok(())
}

impl Reader<'_> {
    fn stored(&mut self, written: &Node, schema: &Value) -> Result<Value, Problem> {
        check(written, schema)?;
        match &written.shape {
            _ if schema.is_null() => Ok(written.json()),
            Shape::List(items) => items.iter().map(|item| self.stored(item, &schema["items"])).collect(),
            Shape::Map(_) => self.fields(written, schema).map(Value::Object),
            Shape::Scalar { value, .. } => Ok(value.clone()),
        }
    }

    fn fields(&mut self, written: &Node, schema: &Value) -> Result<Map<String, Value>, Problem> {
        let (declared, others) =
            (schema["properties"].as_object().cloned().unwrap_or_default(), &schema["additionalProperties"]);
        let keeps_all = self.is_legacy || schema["x-kubernetes-preserve-unknown-fields"] == true || *others == true;
        let mut fields = Map::new();
        for entry in written.entries() {
            match declared.get(entry.name()).or(others.is_object().then_some(others)) {
                Some(own) if entry.value.is_null() && own["nullable"] != true => {}
                Some(own) => drop(fields.insert(entry.name().into(), self.stored(&entry.value, own)?)),
                None if keeps_all => drop(fields.insert(entry.name().into(), entry.value.json())),
                None => {
                    let hint = did_you_mean(entry.name(), declared.keys().map(String::as_str));
                    self.notes.push(format!(
                        "{}: the template's schema has no `{}`, so the server drops it{hint}",
                        entry.key.at,
                        entry.name()
                    ));
                }
            }
        }
        for (name, own) in declared.iter().filter(|(_, own)| !own["default"].is_null()) {
            if !fields.contains_key(name) {
                fields.insert(name.clone(), self.stored(&Node::from_json(&own["default"], &written.at), own)?);
            }
        }
        match schema.texts("/required").into_iter().find(|name| !fields.contains_key(*name)) {
            Some(name) => Err(written.at.problem(format!("the template's schema requires `{name}` here"))),
            None => Ok(fields),
        }
    }
}
