//! A scenario with its cases left to fill in, for when `init` can find none.

use fencecheck_api::{Object, Resource};
use fencecheck_kinds::binding_for;
use fencecheck_manifest::to_yaml;
use itertools::Itertools;
use serde_json::{Value, json};

const CONTAINERS: &str = "containers: [{ name: main, image: registry.example.com/sample:1.0 }]";

fn is_mutating(policy: &Value) -> bool {
    policy.kind() == "MutatingAdmissionPolicy"
}

pub fn is_policy(object: &Value) -> bool {
    Resource::policies().is_kind_of(object) || is_mutating(object)
}

/// Text as a YAML scalar that means the same in any position.
fn scalar(text: &str) -> String {
    let is_plain: bool = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '.')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
    if is_plain && text.len() > 5 { text.into() } else { Value::from(text).to_string() }
}

pub fn scenario(objects: &[Value], path: &str) -> String {
    let policies: Vec<&Value> = objects.iter().filter(|it| is_policy(it)).collect();
    let bindings = |policy: &Value| {
        objects
            .iter()
            .filter(|it| it.text("/spec/policyName") == policy.name() && it.kind().starts_with(policy.kind()))
            .collect::<Vec<&Value>>()
    };
    let setup: String =
        policies.iter().map(|policy| missing_parts(policy, bindings(policy).is_empty(), objects)).collect();
    let installed: String = policies
        .iter()
        .map(|it| format!("      - get: {}\n", scalar(&format!("{}/{}", it.kind().to_lowercase(), it.name()))))
        .collect();
    let tables: String = policies
        .iter()
        .map(|policy| if is_mutating(policy) { mutation_table(policy) } else { table(policy, &bindings(policy)) })
        .collect();
    format!(
        "version: 1\nname: {}\nclaim: TODO, say in one sentence what the policy keeps out.\n\n\
         # TODO: if the policy looks at who is asking, declare them, give them RBAC in `setup`, and use `as: dev`.\n\
         # principals:\n#   dev: {{ user: dev, groups: [developers] }}\n\n\
         setup:\n  - apply: {}\n{setup}\n\
         steps:\n  - name: the server accepts the policy\n    do:\n{installed}{tables}",
        scalar(policies[0].name()),
        scalar(path)
    )
}

fn missing_parts(policy: &Value, lacks_binding: bool, objects: &[Value]) -> String {
    let param = &policy["spec"]["paramKind"];
    let mut text: String = String::new();
    if lacks_binding {
        let params = json!({"metadata": {"name": "params", "namespace": "default"}});
        let binding = to_yaml(&json!([{"apply": binding_for(policy, param.is_object().then_some(&params))}]));
        text += "  # TODO: a policy does nothing without a binding. Apply the one that you deploy in place of this.\n";
        text.extend(binding.lines().map(|line| format!("  {line}\n")));
    }
    if param.is_object() && !objects.iter().any(|it| it.kind() == param.kind()) {
        text += &format!(
            "  # TODO: apply the {} that holds the params, after its CRD if it has one.\n  # - apply: params.yaml\n",
            scalar(param.kind())
        );
    }
    text
}

/// Only the author knows which objects are good, so the table is left commented out.
fn table(policy: &Value, bindings: &[&Value]) -> String {
    let has = |action: &str| bindings.iter().any(|it| it.texts("/spec/validationActions").contains(&action));
    let verdict: &str = [("Deny", "refused"), ("Warn", "warned"), ("Audit", "audited")]
        .into_iter()
        .find(|(it, _)| has(it))
        .map_or("refused", |it| it.1);
    let (object, field) = sample(policy.text("/spec/matchConstraints/resourceRules/0/resources/0"));
    let case = |(validation, number): (&Value, usize)| {
        let message: String = validation["message"]
            .as_str()
            .map(|it| format!(", message: {}", Value::from(it.trim())))
            .unwrap_or_default();
        format!(
            "        # must hold: {:.100}\n        - name: an object that breaks validation {number}\n          set: {{ {field} }}\n          \
             expect: {{ {verdict}: {{ policy: {}{message} }} }}\n",
            validation.text("/expression").split_whitespace().join(" "),
            scalar(policy.name())
        )
    };
    let cases: String = policy.list("/spec/validations").iter().zip(1..).map(case).collect();
    let step: String = format!(
        "- name: good objects are allowed and bad ones are {verdict}\n  do:\n    - create:\n{}      cases:\n        - name: a good object\n{cases}",
        object.lines().map(|line| format!("        {line}\n")).collect::<String>()
    );
    let advice: &str = "TODO: until a step has a refusal, this scenario proves nothing. Uncomment this one, make the\n  # object one that the policy allows, and have each `set` break it.";
    format!("\n  # {advice}\n{}", step.lines().map(|line| format!("  # {line}\n")).collect::<String>())
}

fn mutation_table(policy: &Value) -> String {
    let (object, field) = sample(policy.text("/spec/matchConstraints/resourceRules/0/resources/0"));
    let name = scalar(policy.name());
    let step = format!(
        "- name: objects are changed once, and only where they should be\n  do:\n    - create:\n{}      cases:\n        \
         - name: an object that it changes\n          expect: {{ mutated: {{ policy: {name} }}, fields: {{ {field} }}, idempotent: true }}\n        \
         - name: an object that it leaves alone\n          set: {{ {field} }}\n          expect: {{ notMutated: {{ policy: {name} }} }}\n",
        object.lines().map(|line| format!("        {line}\n")).collect::<String>()
    );
    let advice = "TODO: until a step has `mutated`, this scenario proves nothing. Uncomment this one, and have `fields` name\n  # what the policy writes.";
    format!("\n  # {advice}\n{}", step.lines().map(|line| format!("  # {line}\n")).collect::<String>())
}

/// An object of the kind that a rule names, and a field of it to vary.
fn sample(resource: &str) -> (String, &'static str) {
    let head =
        |version: &str, kind: &str| format!("apiVersion: {version}\nkind: {kind}\nmetadata: {{ name: sample }}\n");
    let workload = |kind: &str| {
        let spec: &str = "spec:\n  selector: { matchLabels: { app: sample } }\n  template:\n    metadata: { labels: { app: sample } }\n    spec:\n      ";
        (format!("{}{spec}{CONTAINERS}", head("apps/v1", kind)), "/spec/template/spec/containers/0/image: TODO")
    };
    match resource {
        "pods" => (format!("{}spec:\n  {CONTAINERS}", head("v1", "Pod")), "/spec/containers/0/image: TODO"),
        "deployments" => workload("Deployment"),
        "statefulsets" => workload("StatefulSet"),
        "daemonsets" => workload("DaemonSet"),
        "replicasets" => workload("ReplicaSet"),
        "services" => (head("v1", "Service") + "spec: { ports: [{ port: 80 }] }", "/spec/type: TODO"),
        "namespaces" => (head("v1", "Namespace"), "/metadata/labels/TODO: TODO"),
        "secrets" => (head("v1", "Secret"), "/metadata/labels/TODO: TODO"),
        "configmaps" | "*" | "*/*" => (head("v1", "ConfigMap") + "data: { key: value }", "/data/key: TODO"),
        _ => (head("TODO", "TODO"), "/spec/TODO: TODO"),
    }
}
