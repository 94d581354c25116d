//! ValidatingAdmissionPolicy.

use std::sync::LazyLock;

use fencecheck_api::{Object, Request, Resource};
use regex::{Captures, Regex};
use serde_json::{Value, json};

use crate::answer::Layer;
use crate::claim::says;
use crate::enforcer::Enforcer;
use crate::mechanism::{Marker, Mechanism};

pub(crate) struct ValidatingPolicy;

const FAILED_MESSAGES: &str = "failed messageExpression: ";

static MISCONFIGURED: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("^failed to configure (policy|binding): ").expect("the pattern is fixed"));

static ERRORED: LazyLock<Regex> = LazyLock::new(|| {
    let openings = [
        "expression '.*' resulted in error: ",
        "valueExpression '.*' resulted in unsupported return type",
        FAILED_MESSAGES,
        "compilation (error|failed)",
        "composited variable ",
        "validation failed due to running out of cost budget",
        "unexpected internal error",
        "runtime cost could not be calculated",
        "failed to (evaluate|prepare) ",
        "failed to convert object version",
    ];
    Regex::new(&format!(r"(?s)^\[?({})", openings.join("|"))).expect("the pattern is fixed")
});

/// What the server says of a validation that has no message of its own.
pub fn default_message(expression: &str) -> String {
    format!("failed expression: {}", expression.trim())
}

/// What the server says of a validation that it cannot evaluate.
pub fn error_message(expression: &str, cause: &str) -> String {
    format!("expression '{expression}' resulted in error: {cause}")
}

/// The variables that an error came through, outermost first, each with the cause that it gives.
pub fn failed_variables(error: &str) -> impl Iterator<Item = (&str, &str)> {
    let rests = error.match_indices("composited variable \"").map(|(start, opening)| &error[start + opening.len()..]);
    rests.filter_map(|rest| rest.split_once("\" fails to evaluate: "))
}

/// Whether an error is that of a policy's `messageExpression`s as a whole, which ran out of the cost budget.
pub fn is_about_message_expressions(error: &str) -> bool {
    error.starts_with(FAILED_MESSAGES)
}

fn looks_like_a_fault(message: &str) -> Option<fn(Enforcer) -> Layer> {
    if MISCONFIGURED.is_match(message) {
        return Some(Layer::Misconfigured);
    }
    ERRORED.is_match(message).then_some(Layer::Errored)
}

/// The server opens a refusal, a CEL error and a broken configuration with the same words. What follows is the
/// author's when the policy has that message.
pub(crate) fn layer(policy: &str, object: Option<&Value>, message: &str) -> Layer {
    let validations = object.map_or(&[][..], |object| object.list("/spec/validations"));
    let is_authored = validations
        .iter()
        .map(|validation| validation.text("/message").trim())
        .any(|own| looks_like_a_fault(own).is_some() && says(message, own));
    let layer = looks_like_a_fault(message).filter(|_| !is_authored).unwrap_or(Layer::Denied);
    layer(Enforcer::Policy(policy.into()))
}

/// Whether a message that reads like an error could have come from one of the policy's `messageExpression`s.
pub(crate) fn could_be_computed(policy: &Value, message: &str) -> bool {
    let quotes = |item: &Value| message.starts_with(&format!("expression '{}' resulted", item.text("/expression")));
    let validations = policy.list("/spec/validations");
    validations.iter().any(|validation| !validation.text("/messageExpression").is_empty())
        && !validations.iter().chain(policy.list("/spec/matchConditions")).any(quotes)
}

/// Matches only a Lease of this name. Leases are the kind that users' admission is least likely to block, and the
/// wildcard version spares the controller manager a type check.
pub fn lease_rule(name: &str) -> Value {
    json!({"resourceRules": [{
        "apiGroups": ["coordination.k8s.io"], "apiVersions": ["*"], "resources": ["leases"],
        "operations": ["CREATE"], "resourceNames": [name],
    }]})
}

pub(super) fn lease_question(name: &str) -> Request {
    Resource::leases().create(json!({"metadata": {"name": name, "namespace": "default"}})).dry()
}

impl Mechanism for ValidatingPolicy {
    fn resources(&self) -> &'static [&'static str] {
        &["validatingadmissionpolicies", "validatingadmissionpolicybindings"]
    }

    fn enforcers_in(&self, object: &Value) -> Vec<Enforcer> {
        vec![Enforcer::Policy(object.name().into())]
    }

    fn mutates(&self) -> bool {
        false
    }

    fn without(&self, _: &Value, _: &Enforcer) -> Option<Value> {
        None
    }

    /// Its warning is the version of the request's namespace, as admission sees it.
    fn marker(&self, name: &str, _: &[Resource]) -> Marker {
        let echo = json!({"expression": "false", "messageExpression": "namespaceObject.metadata.resourceVersion"});
        let policy = json!({"spec": {"matchConstraints": lease_rule(name), "validations": [echo]}});
        let binding = json!({"spec": {"policyName": name, "validationActions": ["Warn"]}});
        Marker {
            objects: vec![(Resource::policies(), policy), (Resource::policy_bindings(), binding)],
            questions: vec![lease_question(name)],
        }
    }

    fn opening(&self) -> &'static str {
        r"(?:is forbidden: |is invalid: (?:\* )?: )?ValidatingAdmissionPolicy '(?<name>[^']+)' (?:with binding '(?<binding>[^']+)' )?denied request: "
    }

    fn recognise<'a>(
        &self,
        opening: &Captures,
        message: &str,
        object: &dyn Fn(&Enforcer) -> Option<&'a Value>,
    ) -> Layer {
        layer(&opening["name"], object(&Enforcer::Policy(opening["name"].into())), message)
    }
}
