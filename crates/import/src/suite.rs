//! A suite of another tool, in terms that all of them share.

use std::path::PathBuf;

use fencecheck_api::{Access, Object, Resource};
use fencecheck_events::{Carrying, ImportReport, Place};
use fencecheck_identity::User;
use serde_json::Value;

/// One policy with its tests.
pub struct Suite {
    pub(crate) tool: &'static str,
    /// Null when the tests name one that is not there.
    pub(crate) policy: Value,
    pub(crate) bindings: Vec<Value>,
    /// The files that hold the policy and its bindings, while they hold nothing else and need no repair.
    pub(crate) files: Option<Vec<PathBuf>>,
    /// CRDs, and params that every test has.
    pub(crate) around: Vec<Value>,
    pub(crate) tests: Vec<Test>,
    pub(crate) repairs: Vec<String>,
}

#[derive(Clone, Default)]
pub(crate) struct Test {
    pub name: String,
    pub place: Place,
    pub object: Option<Value>,
    pub old: Option<Value>,
    /// The kind of the two, once a server has been asked.
    pub kind: Resource,
    pub subresource: String,
    /// The options of a CONNECT.
    pub connect: Option<Value>,
    pub user: Option<User>,
    pub params: Option<Value>,
    pub namespace: Option<Value>,
    /// The tool matches the request whatever its namespace's labels are.
    pub ignores_namespace_selectors: bool,
    /// What the tool's mock authorizer allows.
    pub grants: Vec<Access>,
    pub expected: Expected,
    pub repairs: Vec<String>,
    /// Why it cannot be carried over.
    pub flaw: Option<String>,
}

#[derive(Clone, Default)]
pub(crate) struct Expected {
    pub verdict: Verdict,
    pub message: String,
    /// `Some` of none says that there is no warning.
    pub warnings: Option<Vec<String>>,
    pub annotations: Vec<(String, String)>,
    /// The object after mutation.
    pub result: Option<Value>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Verdict {
    #[default]
    Allowed,
    /// A validation is false, with whatever the binding makes of that.
    Fails,
    Refused,
    /// Refused, by a no or by an error. kat does not tell them apart.
    Stopped,
    Errored,
    Misconfigured,
    Skipped,
}

impl Suite {
    pub(crate) fn is_mutating(&self) -> bool {
        self.policy.kind() == "MutatingAdmissionPolicy"
    }
}

impl Test {
    /// The update as a JSON patch, for the kinds to which the server adds what no `replace` may then leave out.
    pub(crate) fn as_patch(&self) -> Option<Value> {
        let is_filled_in =
            matches!(self.kind.full_name().as_str(), "pods" | "jobs.batch") && self.subresource.is_empty();
        let written = |object: &Value| {
            let mut object = object.clone();
            object.as_object_mut().map(|it| it.shift_remove("status"));
            object
        };
        let (old, new) =
            self.old.as_ref().zip(self.object.as_ref()).filter(|_| is_filled_in && self.connect.is_none())?;
        serde_json::to_value(json_patch::diff(&written(old), &written(new))).ok()
    }

    /// The object that the request is about.
    pub(crate) fn subject(&self) -> &Value {
        self.object.as_ref().or(self.old.as_ref()).unwrap_or(&Value::Null)
    }

    pub(crate) fn operation(&self) -> &'static str {
        match (&self.object, &self.old) {
            _ if self.connect.is_some() => "CONNECT",
            (Some(_), Some(_)) => "UPDATE",
            (Some(_), None) => "CREATE",
            (None, _) => "DELETE",
        }
    }

    pub(crate) fn report(&self, verdict: Carrying, scenario: &str, detail: &str) -> ImportReport {
        let (case, place, repairs) = (self.name.clone(), self.place.clone(), self.repairs.clone());
        ImportReport { case, place, verdict, scenario: scenario.into(), detail: detail.into(), repairs }
    }
}
