//! A suite of 60 scenarios, each with a policy of its own. Every fourth has params of a custom kind of its own.
//!
//! They all use the same namespace, object name and rule, so any leak from one into the next changes a verdict.

use std::fs;
use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

pub const SCENARIOS: usize = 60;
pub const CASES: usize = 10;

pub fn suite(folder: &Path, cases: usize) -> Result<()> {
    (0..SCENARIOS).try_for_each(|number| one(&folder.join(format!("s{number:02}")), number, cases))
}

pub fn one(folder: &Path, number: usize, cases: usize) -> Result<()> {
    fs::create_dir_all(folder)?;
    fs::write(
        folder.join("policy.json"),
        format!("{:#}", json!({"apiVersion": "v1", "kind": "List", "items": objects(number)})),
    )?;
    fs::write(folder.join("object.json"), object().to_string())?;
    Ok(fs::write(folder.join("scenario.yaml"), format!("{:#}", scenario(number, cases)))?)
}

fn limit(number: usize) -> usize {
    number % 7 + 1
}

fn object() -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "sample", "namespace": "team"}, "data": {"size": "0"}})
}

fn objects(number: usize) -> Vec<Value> {
    let (name, group) = (format!("size-limit-{number}"), format!("s{number}.example.com"));
    let has_params: bool = number.is_multiple_of(4);
    let bound: String = if has_params { "params.spec.most".into() } else { limit(number).to_string() };
    let part = |kind: &str, spec: Value| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    let mut policy: Value = json!({
        "matchConstraints": {"resourceRules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]}]},
        "validations": [{"expression": format!("!('size' in object.data) || int(object.data.size) <= {bound}"), "message": "too large"}],
    });
    let mut binding: Value = json!({"policyName": name, "validationActions": ["Deny"]});
    let mut all: Vec<Value> = vec![json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "team"}})];
    if has_params {
        policy["paramKind"] = json!({"apiVersion": format!("{group}/v1"), "kind": "Limit"});
        binding["paramRef"] = json!({"name": "limit", "parameterNotFoundAction": "Deny"});
        let schema: Value = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": {"most": {"type": "integer"}}}}});
        all.push(json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("limits.{group}")},
            "spec": {
                "group": group, "scope": "Cluster", "names": {"kind": "Limit", "plural": "limits"},
                "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
            },
        }));
        all.push(json!({"apiVersion": format!("{group}/v1"), "kind": "Limit", "metadata": {"name": "limit"}, "spec": {"most": limit(number)}}));
    }
    all.extend([part("ValidatingAdmissionPolicy", policy), part("ValidatingAdmissionPolicyBinding", binding)]);
    all
}

fn scenario(number: usize, cases: usize) -> Value {
    let case = |at: usize| {
        let size: usize = at % CASES;
        let refused: Value = json!({"refused": {"policy": format!("size-limit-{number}"), "message": "too large"}});
        json!({"set": {"/data/size": size.to_string()}, "expect": if size > limit(number) { refused } else { json!("allowed") }})
    };
    json!({
        "version": 1,
        "setup": [{"apply": "policy.json"}],
        "steps": [{"name": "sizes over the limit are refused", "do": [{"create": "object.json", "cases": (0..cases).map(case).collect::<Vec<Value>>()}]}],
    })
}
