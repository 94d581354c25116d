//! What every verb can do, and the operands that several share.

use fencecheck_api::Method;
use fencecheck_case::ActionKind;
use fencecheck_manifest::{Node, Problem, Problems, decode};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::beside::{Beside, agreed};
use crate::manifests::{Manifests, Origin, Sending};
use crate::operation::{Body, Call, Operation, Scope};

/// The value of an action's one verb. The type's comment becomes its description in the schema.
pub(crate) trait Verb: DeserializeOwned + JsonSchema {
    /// The keys that go beside it, other than the common ones. Any other is an error.
    const TAKES: &[&str];

    /// What it comes down to. It must use every key that is given, or fail.
    fn operation(self, beside: &Beside) -> Result<Operation, Problems>;
}

/// A mapping, or the text of its main key.
#[derive(Deserialize, JsonSchema)]
#[schemars(untagged, inline)]
pub(crate) enum Short<T> {
    Scalar(String),
    Map(T),
}

/// One live object.
#[derive(Default, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(crate) struct Target {
    /// `KIND/NAME`, as kubectl takes it.
    pub object: String,
    /// Its namespace.
    pub namespace: Option<String>,
    /// A subresource of it.
    pub subresource: Option<String>,
}

impl Target {
    /// The live object that a node names, or `None` when the node gives manifests.
    pub(crate) fn in_place_of_manifests(node: &Node, beside: &Beside) -> Result<Option<Self>, Problems> {
        if node.get("object").is_none() || node.get("kind").is_some() {
            return Ok(None);
        }
        beside.forbid_launch()?;
        if !beside.substitute.is_empty() {
            return Err(Problem::new("`substitute` is for manifests, and this action names a live object").into());
        }
        let mut problems = Problems::default();
        let target = decode(node, &mut problems);
        problems.or(target).map(Some)
    }

    /// A request about it, with no body.
    pub(crate) fn call(self, action: ActionKind, method: Method, beside: &Beside) -> Result<Call, Problem> {
        let parts = self.object.split_once('/');
        let Some((kind, name)) =
            parts.filter(|(kind, name)| !kind.is_empty() && !name.is_empty() && !name.contains('/'))
        else {
            let advice = "write KIND/NAME, such as configmap/settings";
            return Err(Problem::new(format!("`{}` does not name an object; {advice}", self.object)));
        };
        Ok(Call {
            action,
            method,
            kind: kind.into(),
            name: name.into(),
            scope: agreed("namespace", self.namespace, &beside.namespace)?.map_or(Scope::Unnamed, Scope::Namespace),
            subresource: agreed("subresource", self.subresource, &beside.subresource)?.unwrap_or_default(),
            query: Vec::new(),
            body: Body::Empty,
        })
    }
}

/// The objects of one kind.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub(crate) struct Collection {
    /// The kind, as kubectl takes it.
    #[serde(alias = "resource")]
    kind: String,
    /// The namespace.
    namespace: Option<String>,
    /// Lists every namespace.
    #[serde(default)]
    pub all_namespaces: bool,
    /// A label selector, such as `team=shop`.
    #[serde(default)]
    selector: String,
    /// A field selector, such as `metadata.name=settings`.
    #[serde(default)]
    field_selector: String,
}

impl Collection {
    /// A request about them, with no body.
    pub(crate) fn call(self, action: ActionKind, method: Method, beside: &Beside) -> Result<Call, Problem> {
        let scope = match (agreed("namespace", self.namespace, &beside.namespace)?, self.all_namespaces) {
            (Some(_), true) => return Err(Problem::new("`namespace` and `allNamespaces` contradict each other")),
            (Some(namespace), false) => Scope::Namespace(namespace),
            (None, true) => Scope::Everywhere,
            (None, false) => Scope::Unnamed,
        };
        let query = vec![("labelSelector", self.selector), ("fieldSelector", self.field_selector)];
        Ok(Call {
            action,
            method,
            kind: self.kind,
            name: String::new(),
            scope,
            subresource: String::new(),
            query,
            body: Body::Empty,
        })
    }
}

/// Sends each object that a node gives.
pub(crate) fn send(node: &Node, sending: Sending, beside: &Beside) -> Result<Operation, Problems> {
    let manifests = Manifests {
        origins: Origin::all_in(node)?,
        sending,
        substitute: beside.substitute.clone().into_iter().collect(),
        overrides: beside.overrides(),
        namespace: beside.namespace.clone(),
        subresource: beside.subresource.clone().unwrap_or_default(),
        launch: beside.launch(),
        enforces: beside.enforce,
        prefers_rego: beside.rego,
    };
    if !manifests.has_command() {
        beside.forbid_launch()?;
    }
    Ok(Operation::Send(manifests))
}

/// Has the server refuse a field that it does not know, as kubectl does.
pub(crate) fn strict_fields() -> Vec<(&'static str, String)> {
    vec![("fieldValidation", "Strict".into())]
}
