//! What the runner must know about one kind of enforcer.

use fencecheck_api::{Request, Resource, Response};
use regex::Captures;
use serde_json::Value;

use crate::answer::Layer;
use crate::enforcer::Enforcer;

/// One way in which Kubernetes lets users enforce rules. With it an enforcer is awaited, removed and recognised.
pub trait Mechanism: Sync {
    /// The plural names of its kinds in `admissionregistration.k8s.io`. The first holds the enforcers.
    fn resources(&self) -> &'static [&'static str];

    /// The enforcers in an object of the first kind.
    fn enforcers_in(&self, object: &Value) -> Vec<Enforcer>;

    /// The JSON Pointer to the settings of one of them, by its place among them.
    fn spec_pointer(&self, _at: usize) -> String {
        "/spec".into()
    }

    /// Whether its enforcers can change an object.
    fn mutates(&self) -> bool;

    /// That object without one enforcer, or `None` when it must go whole.
    fn without(&self, object: &Value, enforcer: &Enforcer) -> Option<Value>;

    /// A new enforcer of this name that answers one question and touches nothing else. `kinds` are those served of
    /// [`Self::resources`].
    fn marker(&self, name: &str, kinds: &[Resource]) -> Marker;

    /// A regular expression for the words with which the server opens its refusals. The group `binding` is optional.
    fn opening(&self) -> &'static str;

    /// Who refused and how, from the opening and the message after it. `object` finds an installed enforcer's object.
    fn recognise<'a>(
        &self,
        opening: &Captures,
        message: &str,
        object: &dyn Fn(&Enforcer) -> Option<&'a Value>,
    ) -> Layer;
}

/// The server loads enforcers in the order in which they were stored. Once a new marker answers, every earlier change
/// of its mechanism is in force.
pub struct Marker {
    /// What to create, each with its kind and with no metadata.
    pub objects: Vec<(Resource, Value)>,
    /// The requests that it answers, by a warning or a refusal that holds its name. One answer is enough.
    pub questions: Vec<Request>,
}

impl Marker {
    /// Whether the marker of this name has answered.
    pub fn is_heard(name: &str, response: &Response) -> bool {
        // The question's object has the name too, but the server puts that in double quotes.
        let quoted = format!("'{name}'");
        response.message().contains(&quoted) || response.warnings.iter().any(|warning| warning.contains(&quoted))
    }
}
