//! Validating and mutating admission webhooks.

use fencecheck_api::{Object, Resource};
use regex::Captures;
use serde_json::{Value, json};

use crate::answer::Layer;
use crate::enforcer::Enforcer;
use crate::mechanism::{Marker, Mechanism};

/// The webhooks of one kind of configuration.
pub(crate) struct Webhooks(pub &'static [&'static str]);

impl Mechanism for Webhooks {
    fn resources(&self) -> &'static [&'static str] {
        self.0
    }

    fn enforcers_in(&self, object: &Value) -> Vec<Enforcer> {
        object.list("/webhooks").iter().map(|webhook| Enforcer::Webhook(webhook.text("/name").into())).collect()
    }

    fn without(&self, object: &Value, enforcer: &Enforcer) -> Option<Value> {
        let mut rest = object.clone();
        rest["webhooks"].as_array_mut()?.retain(|webhook| webhook["name"] != enforcer.name());
        Some(rest)
    }

    /// Its match condition fails on one labelled review, which the server then rejects without calling anything. No
    /// policy ever sees a review, so none can get in the way.
    fn marker(&self, name: &str, kinds: &[Resource]) -> Marker {
        let configuration = json!({"webhooks": [{
            "name": "helper.fencecheck.invalid",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"service": {"namespace": "default", "name": name}},
            "rules": [{
                "apiGroups": ["authentication.k8s.io"], "apiVersions": ["v1"],
                "resources": ["selfsubjectreviews"], "operations": ["CREATE"],
            }],
            "objectSelector": {"matchLabels": {name: "asks"}},
            "matchConditions": [{"name": "fails", "expression": format!("object.metadata.annotations['{name}'] == ''")}],
        }]});
        Marker {
            objects: kinds.iter().cloned().zip([configuration]).collect(),
            question: Resource::self_reviews().create(json!({"metadata": {"labels": {name: "asks"}}})),
        }
    }

    fn opening(&self) -> &'static str {
        r#"admission webhook "(?<name>[^"]+)" denied the request|failed calling webhook "(?<unreached>[^"]+)""#
    }

    fn recognise<'a>(&self, opening: &Captures, _: &str, _: &dyn Fn(&Enforcer) -> Option<&'a Value>) -> Layer {
        match opening.name("name") {
            Some(name) => Layer::Denied(Enforcer::Webhook(name.as_str().into())),
            None => Layer::Errored(Enforcer::Webhook(opening["unreached"].into())),
        }
    }
}
