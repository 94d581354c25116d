//! Every kind of enforcer in one shape, so that the same copies can show how far a request gets in each.

use fencecheck_api::{Object, Resource};
use serde_json::{Value, json};

use crate::enforcer::Enforcer;
use crate::installed::Installed;
use crate::translation::Translation;

/// An enforcer with one of its bindings, both as a validating policy would have them.
#[derive(Clone, Debug)]
pub struct Bound {
    /// Which.
    pub enforcer: Enforcer,
    /// Whether it can change an object.
    pub mutates: bool,
    /// Its rules, selectors and expressions.
    pub policy: Value,
    /// The binding. A webhook has an empty one, and a policy that none names has `None`.
    pub binding: Option<Value>,
}

impl Bound {
    /// Whether it is a webhook, which can read anything in a request.
    pub fn is_webhook(&self) -> bool {
        self.enforcer.policy().is_none()
    }
}

impl Installed {
    /// Each enforcer, once for each of its bindings.
    pub fn bound(&self) -> Vec<Bound> {
        let mut all = Vec::new();
        for (mechanism, holder) in self.holders() {
            let bindings = match mechanism.resources().get(1) {
                Some(plural) => {
                    self.of(plural).iter().filter(|it| it["spec"]["policyName"] == holder.name()).cloned().collect()
                }
                None => vec![json!({"spec": {}})],
            };
            let policies = if holder["spec"].is_object() { vec![holder.clone()] } else { webhooks_as_policies(holder) };
            for (enforcer, policy) in mechanism.enforcers_in(holder).into_iter().zip(policies) {
                let unbound = Bound { enforcer, mutates: mechanism.mutates(), policy, binding: None };
                all.extend(bindings.iter().map(|it| Bound { binding: Some(it.clone()), ..unbound.clone() }));
                all.extend(bindings.is_empty().then_some(unbound));
            }
        }
        all
    }
}

/// Whether an object is a policy, a binding or a webhook configuration.
pub fn is_enforcer(object: &Value) -> bool {
    object.group() == Resource::policies().group
}

fn part(kind: Resource, name: &str, spec: Value) -> Value {
    json!({"apiVersion": kind.api_version(), "kind": kind.kind, "metadata": {"name": name}, "spec": spec})
}

fn webhooks_as_policies(configuration: &Value) -> Vec<Value> {
    let as_policy = |webhook: &Value| {
        let matching = json!({
            "resourceRules": webhook["rules"],
            "matchPolicy": webhook["matchPolicy"],
            "namespaceSelector": webhook["namespaceSelector"],
            "objectSelector": webhook["objectSelector"],
        });
        let (conditions, on_failure) = (&webhook["matchConditions"], &webhook["failurePolicy"]);
        let spec = json!({"matchConstraints": matching, "matchConditions": conditions, "failurePolicy": on_failure});
        let mut policy = part(Resource::policies(), Enforcer::webhook(webhook.text("/name")).name(), spec);
        if let Some(translation) = configuration["metadata"]["annotations"].get(Translation::KEY) {
            policy["metadata"]["annotations"][Translation::KEY] = translation.clone();
        }
        policy
    };
    configuration.list("/webhooks").iter().map(as_policy).collect()
}
