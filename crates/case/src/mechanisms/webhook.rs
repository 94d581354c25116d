//! Validating and mutating admission webhooks.

use fencecheck_api::{Object, Request, Resource};
use regex::Captures;
use serde_json::{Value, json};

use super::validating_policy::{lease_question, lease_rule};
use crate::answer::Layer;
use crate::enforcer::Enforcer;
use crate::mechanism::{Marker, Mechanism};
use crate::service::Service;

/// The webhooks of one kind of configuration.
pub(crate) struct Webhooks {
    pub resources: &'static [&'static str],
    pub mutates: bool,
}

/// A webhook that is called only for the Lease of this name.
fn on_a_lease(name: &str, client_config: Value) -> Value {
    let mut rule = lease_rule(name)["resourceRules"][0].take();
    rule.as_object_mut().map(|rule| rule.shift_remove("resourceNames"));
    json!({
        "name": "helper.fencecheck.invalid",
        "admissionReviewVersions": ["v1", "v1beta1"],
        "sideEffects": "None",
        "timeoutSeconds": 3,
        "clientConfig": client_config,
        "rules": [rule],
        "objectSelector": {"matchLabels": {name: "asks"}},
    })
}

fn labelled(name: &str, mut question: Request) -> Request {
    question.body.get_or_insert_default()["metadata"]["labels"] = json!({name: "asks"});
    question
}

/// A webhook that has the API server call a Service, on a path that the process need not know.
pub fn call_marker(name: &str, kinds: &[Resource], service: &Service, ca_bundle: &str) -> Marker {
    let Service { namespace, name: service, port } = service;
    let service = json!({"namespace": namespace, "name": service, "port": port, "path": "/fencecheck-ready"});
    let webhook = on_a_lease(name, json!({"service": service, "caBundle": ca_bundle}));
    Marker {
        objects: kinds.iter().cloned().zip([json!({"webhooks": [webhook]})]).collect(),
        questions: vec![labelled(name, lease_question(name))],
    }
}

impl Mechanism for Webhooks {
    fn resources(&self) -> &'static [&'static str] {
        self.resources
    }

    fn enforcers_in(&self, object: &Value) -> Vec<Enforcer> {
        object.list("/webhooks").iter().map(|webhook| Enforcer::webhook(webhook.text("/name"))).collect()
    }

    fn spec_pointer(&self, at: usize) -> String {
        format!("/webhooks/{at}")
    }

    fn mutates(&self) -> bool {
        self.mutates
    }

    fn without(&self, object: &Value, enforcer: &Enforcer) -> Option<Value> {
        let mut rest = object.clone();
        rest["webhooks"].as_array_mut()?.retain(|webhook| Enforcer::webhook(webhook.text("/name")) != *enforcer);
        Some(rest)
    }

    /// Its match condition fails on one labelled Lease, which the server then rejects without calling anything.
    /// An earlier enforcer may refuse that Lease first. No policy sees a review, but from 1.37 no webhook does either.
    fn marker(&self, name: &str, kinds: &[Resource]) -> Marker {
        let mut webhook = on_a_lease(name, json!({"service": {"namespace": "default", "name": name}}));
        let reviews = json!({
            "apiGroups": ["authentication.k8s.io"], "apiVersions": ["v1"],
            "resources": ["selfsubjectreviews"], "operations": ["CREATE"],
        });
        webhook["rules"] = json!([webhook["rules"][0], reviews]);
        webhook["matchConditions"] =
            json!([{"name": "fails", "expression": format!("object.metadata.annotations['{name}'] == ''")}]);
        Marker {
            objects: kinds.iter().cloned().zip([json!({"webhooks": [webhook]})]).collect(),
            questions: [lease_question(name), Resource::self_reviews().create(json!({}))]
                .map(|it| labelled(name, it))
                .into(),
        }
    }

    fn opening(&self) -> &'static str {
        r#"admission webhook "(?<name>[^"]+)" denied the request|failed calling webhook "(?<unreached>[^"]+)""#
    }

    fn recognise<'a>(&self, opening: &Captures, _: &str, _: &dyn Fn(&Enforcer) -> Option<&'a Value>) -> Layer {
        match opening.name("name") {
            Some(name) => Layer::Denied(Enforcer::webhook(name.as_str())),
            None => Layer::Errored(Enforcer::webhook(&opening["unreached"])),
        }
    }
}
