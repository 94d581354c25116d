//! A suite of another tool, in terms that all of them share.

use std::path::PathBuf;

use fencecheck_api::{Access, Object, Resource};
use fencecheck_events::{Carrying, Cause, ImportReport, Language, Place};
use fencecheck_identity::User;
use serde_json::Value;

use crate::ephemeral::Ephemeral;
use crate::original::Original;

/// One policy with its tests.
#[derive(Default)]
pub struct Suite {
    pub(crate) tool: &'static str,
    /// Null when the tests name one that is not there. For an engine's policy it is the translation.
    pub(crate) policy: Value,
    pub(crate) bindings: Vec<Value>,
    /// The files that hold the policy and its bindings, while they hold nothing else and need no repair.
    pub(crate) files: Option<Vec<PathBuf>>,
    /// CRDs, and params that every test has.
    pub(crate) around: Vec<Value>,
    pub(crate) tests: Vec<Test>,
    pub(crate) repairs: Vec<String>,
    pub(crate) original: Option<Original>,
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
    /// The sort of that flaw, or of the server's disagreement.
    pub cause: Option<Cause>,
    pub language: Option<Language>,
    /// The objects that Rego finds on the cluster.
    pub inventory: Vec<Value>,
    pub ephemeral: Option<Ephemeral>,
    /// The fields of its object that the server fills in, and those that it requires and the test lacked.
    pub defaulted: Vec<String>,
    pub added: Vec<String>,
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
    /// The first flaw counts, unless this one is the policy's.
    pub(crate) fn leave_out(&mut self, cause: Cause, why: &str) {
        if self.flaw.is_none() || cause != Cause::Test {
            (self.flaw, self.cause) = (Some(why.into()), Some(cause));
        }
    }

    /// Gives it the objects that an operation has.
    pub(crate) fn make_it(&mut self, operation: &str) {
        match operation {
            "UPDATE" if self.old.is_none() => {
                self.repairs.push("stored the object itself as the old one, as an update needs one".into());
                self.old = self.object.clone();
            }
            "DELETE" => self.old = self.old.take().or(self.object.take()),
            "CONNECT" => self.leave_out(Cause::Test, "it is a CONNECT, with no options"),
            _ => {}
        }
        self.object.take_if(|_| operation == "DELETE");
    }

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

    /// The ephemeral containers that its request adds to a stored Pod.
    pub(crate) fn added_containers(&self) -> Option<&Value> {
        self.ephemeral.as_ref()?.containers.as_ref()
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
        let cause = self
            .cause
            .or((verdict == Carrying::NotCarried).then_some(Cause::Test))
            .filter(|_| verdict != Carrying::Carried);
        ImportReport {
            case,
            place,
            verdict,
            cause,
            language: self.language,
            scenario: scenario.into(),
            detail: detail.into(),
            repairs,
        }
    }
}
