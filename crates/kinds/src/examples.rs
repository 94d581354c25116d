//! Values that the server is likely to take in a field.

use fencecheck_api::Object;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::patterns::matching_texts;
use crate::samples::IMAGE;
use crate::schema::{Holds, Schema};

/// By the name or the format of a field whose rules no schema states.
fn texts_for(name: &str, format: &str) -> &'static [&'static str] {
    match (name, format) {
        (_, "date-time") => &["2030-01-01T00:00:00Z", "2001-01-01T00:00:00Z"],
        (_, "byte") => &["c2FtcGxl", "b3RoZXI="],
        (_, "duration") => &["1h", "1s"],
        (_, "number") => &["1", "2"],
        (_, "uri") => &["https://app.example.com", "https://other.example"],
        (_, "ipv4") | ("externalIPs" | "loadBalancerIP" | "ip" | "addresses", _) => &["192.0.2.1", "192.0.2.2"],
        (_, "cidr") | ("cidr" | "loadBalancerSourceRanges" | "podCIDR", _) => &["192.0.2.0/24", "198.51.100.0/24"],
        ("image", _) => &[IMAGE, "other.example/app:1.0", "app"],
        ("host" | "hosts" | "hostnames" | "group" | "driver" | "provisioner", _) => {
            &["app.example.com", "other.example"]
        }
        ("signerName" | "controller" | "controllerName", _) => &["example.com/sample", "example.com/other"],
        ("verbs", _) => &["get", "list"],
        ("schedule", _) => &["0 0 1 1 *", "0 0 2 1 *"],
        _ if name.to_lowercase().ends_with("path") => &["/sample", "/other"],
        _ => &["sample", "other", "third"],
    }
}

impl Schema {
    /// Different values for the field at a path, the plainest first.
    pub fn examples_at(&self, keys: &[String]) -> Vec<Value> {
        let name = keys.iter().rfind(|key| key.parse::<usize>().is_err()).map_or("", String::as_str);
        self.at(keys).map(|schema| self.examples(name, schema)).unwrap_or_default()
    }

    pub(crate) fn examples(&self, name: &str, schema: &Value) -> Vec<Value> {
        let (resolved, type_name) = self.resolve(schema);
        let stated = self.default_of(schema).into_iter().chain(schema.get("example")).cloned();
        let choices = schema.get("enum").or(resolved.get("enum")).map(|choices| choices.list("").to_vec());
        let texts = |texts: &[&str]| texts.iter().copied().map(Value::from).collect();
        let others = choices.unwrap_or_else(|| match self.holds(schema) {
            Holds::Flag => vec![false.into(), true.into()],
            Holds::Number | Holds::NumberOrText => numbers(name, resolved),
            Holds::Quantity if name == "cpu" => texts(&["100m", "200m"]),
            Holds::Quantity => texts(&["1Mi", "2Mi"]),
            Holds::Text if type_name.ends_with("Time") => texts(texts_for(name, "date-time")),
            Holds::Text => match resolved["pattern"].as_str() {
                Some(pattern) => {
                    matching_texts(pattern).into_iter().sorted_by_key(String::is_empty).map_into().collect()
                }
                None => texts(texts_for(name, resolved.text("/format"))),
            },
            Holds::Fields if type_name == "Volume" => vec![json!({}), json!({"hostPath": {}}), json!({"nfs": {}})],
            Holds::Fields => vec![json!({})],
            Holds::Map if self.holds(&resolved["additionalProperties"]) == Holds::Quantity => {
                vec![json!({"memory": "1Mi"}), json!({"cpu": "100m"})]
            }
            Holds::Map => self.collections("", &resolved["additionalProperties"], |value| json!({"sample": value})),
            Holds::List => self.collections(name, &resolved["items"], |item| json!([item])),
            Holds::Anything => vec!["sample".into(), "other".into(), json!({}), json!([{}]), true.into(), 1.into()],
        });
        stated.chain(others).unique().collect()
    }

    fn collections(&self, name: &str, of_items: &Value, holding: impl Fn(Value) -> Value) -> Vec<Value> {
        self.examples(name, of_items).into_iter().map(holding).collect()
    }
}

fn numbers(name: &str, schema: &Value) -> Vec<Value> {
    let usual = if name.to_lowercase().ends_with("port") { 80 } else { 1 };
    let first = schema["minimum"]
        .as_i64()
        .unwrap_or(usual)
        .max(usual)
        .min(schema["maximum"].as_i64().unwrap_or(usual.max(1 << 40)));
    vec![first.into(), first.saturating_add(1).into(), 0.into()]
}
