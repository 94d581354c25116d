//! MutatingAdmissionPolicy.

use fencecheck_api::{Object, Resource};
use regex::Captures;
use serde_json::{Value, json};

use super::validating_policy::{lease_question, lease_rule};
use crate::answer::Layer;
use crate::enforcer::Enforcer;
use crate::mechanism::{Marker, Mechanism};

pub(crate) struct MutatingPolicy;

/// The spec of a mutating policy that fails on every request which it matches.
pub fn failing_mutator(match_constraints: &Value) -> Value {
    json!({
        "matchConstraints": match_constraints,
        "failurePolicy": "Fail",
        "reinvocationPolicy": "Never",
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": "[JSONPatch{op: 'add', path: '/a', value: 1 / 0}]"}}],
    })
}

impl Mechanism for MutatingPolicy {
    fn resources(&self) -> &'static [&'static str] {
        &["mutatingadmissionpolicies", "mutatingadmissionpolicybindings"]
    }

    fn enforcers_in(&self, object: &Value) -> Vec<Enforcer> {
        vec![Enforcer::Policy(object.name().into())]
    }

    fn mutates(&self) -> bool {
        true
    }

    fn without(&self, _: &Value, _: &Enforcer) -> Option<Value> {
        None
    }

    /// It answers with an error, which no later enforcer can hide.
    fn marker(&self, name: &str, kinds: &[Resource]) -> Marker {
        let policy = json!({"spec": failing_mutator(&lease_rule(name))});
        Marker {
            objects: kinds.iter().cloned().zip([policy, json!({"spec": {"policyName": name}})]).collect(),
            questions: vec![lease_question(name)],
        }
    }

    fn opening(&self) -> &'static str {
        r#"(?:is forbidden: |is invalid: (?:\* )?: )?\bpolicy ['"](?<name>[^'"]+)['"] (?:with binding ['"](?<binding>[^'"]+)['"] )?denied request: "#
    }

    /// A mutating policy has no way to say no, so whatever stops a request is a fault.
    fn recognise<'a>(&self, opening: &Captures, message: &str, _: &dyn Fn(&Enforcer) -> Option<&'a Value>) -> Layer {
        let policy = Enforcer::Policy(opening["name"].into());
        if message.starts_with("failed to configure ") { Layer::Misconfigured(policy) } else { Layer::Errored(policy) }
    }
}
