//! What every claim can do.

use std::fmt::Debug;

use itertools::Itertools;
use serde_json::Value;

use crate::answer::{Answer, Caveat, Layer, Refusal};
use crate::compare::Difference;
use crate::enforcer::Enforcer;

/// The kinds of action, which differ in what their answers hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ActionKind {
    /// A request that stores an object, or would.
    #[default]
    Write,
    /// A CONNECT request.
    Connect,
    /// A program.
    Program,
    /// A read of one object.
    Get,
    /// A read of a collection.
    List,
    /// An access review.
    Review,
    /// A type check.
    TypeCheck,
    /// A write that goes past every enforcer.
    Given,
    /// A change to the scratch copy.
    File,
    /// The start or the end of a webhook's process.
    Process,
}

impl ActionKind {
    /// Whether admission judges it.
    pub fn meets_admission(self) -> bool {
        matches!(self, Self::Write | Self::Connect | Self::Program)
    }

    /// Whether it only prepares something, and so has no answer.
    pub fn is_local(self) -> bool {
        matches!(self, Self::Given | Self::File | Self::Process)
    }

    /// Whether it only looks at the server.
    pub fn is_read(self) -> bool {
        matches!(self, Self::Get | Self::List | Self::Review | Self::TypeCheck)
    }
}

/// The part of an answer that a claim reads. The runner gathers the costly ones only for a claim that reads them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    /// Whether it was allowed, and if not, by what.
    Outcome,
    /// A program's exit code.
    Exit,
    /// The warnings.
    Warnings,
    /// The audit log.
    AuditLog,
    /// How far it got in a policy.
    Reach,
    /// Who changed the object.
    Mutation,
    /// The errors of mutating policies that ignore them.
    IgnoredError,
    /// What sending the result again comes to.
    SecondPass,
    /// The object or list.
    Body,
    /// The text.
    Text,
}

/// One thing that must be true of an answer.
pub trait Claim: Debug {
    /// What it reads.
    fn topic(&self) -> Topic;

    /// Why an action of this kind could never meet it, or would always meet it.
    fn flaw(&self, kind: ActionKind) -> Option<String>;

    /// Holds it against an answer.
    fn judge(&self, answer: &Answer) -> Vec<Finding>;

    /// How the request must be turned away, for a claim that it is.
    fn refusal(&self) -> Option<Expected> {
        None
    }

    /// The enforcer that it names.
    fn enforcer(&self) -> Option<Enforcer> {
        self.refusal()?.layer.enforcer().cloned()
    }

    /// Its negative control: the enforcer without which the request must be allowed. An error has none.
    fn control(&self) -> Option<Enforcer> {
        self.refusal()?.layer.denier().cloned()
    }

    /// Its other kind of control: the enforcer without which the request must come out otherwise.
    fn mutator(&self) -> Option<Enforcer> {
        None
    }

    /// The file that holds the answer's reference.
    fn file(&self) -> Option<&str> {
        None
    }

    /// The fields that it expects of the answer's object, as an object.
    fn fields(&self) -> Value {
        Value::Null
    }

    /// Whether the claim expects what a caveat reports.
    fn accounts_for(&self, _caveat: &Caveat) -> bool {
        false
    }
}

/// What had to happen beside what did.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// Whether the claim is true.
    pub held: bool,
    /// What had to happen.
    pub expected: String,
    /// What happened.
    pub actual: String,
    /// The lines that differ between two objects.
    pub diff: String,
}

impl Finding {
    /// A finding with both sides.
    pub fn new(held: bool, expected: impl Into<String>, actual: impl Into<String>) -> Self {
        Self { held, expected: expected.into(), actual: actual.into(), diff: String::new() }
    }

    /// `expected` happened, unless something else is given.
    pub(crate) fn unless(expected: impl Into<String>, instead: Option<String>) -> Self {
        let expected = expected.into();
        Self::new(instead.is_none(), expected.clone(), instead.unwrap_or(expected))
    }

    /// `expected` happened, unless there are differences. `lead` goes before the first of them.
    pub(crate) fn unless_different(expected: &str, lead: &str, differences: &[Difference]) -> Self {
        let more = if differences.len() > 1 { format!(" and {} more", differences.len() - 1) } else { String::new() };
        let instead = differences.first().map(|first| format!("{lead} {}{more}", first.path));
        Self { diff: differences.iter().join("\n"), ..Self::unless(expected, instead) }
    }
}

/// A refusal that must come.
#[derive(Clone, Debug)]
pub struct Expected {
    /// By what.
    pub layer: Layer,
    /// Text that the message must hold.
    pub message: String,
    /// The binding that must be named, for a policy.
    pub binding: Option<String>,
}

impl Expected {
    /// Whether this is the refusal.
    pub fn is(&self, refusal: &Refusal) -> bool {
        let is_the_layer = match (&refusal.layer, &self.layer) {
            (Layer::MadeInvalid(mutator), Layer::Errored(expected)) => mutator == expected,
            (Layer::MadeInvalid(_), Layer::Schema) => true,
            (actual, expected) => actual == expected,
        };
        is_the_layer
            && self.binding.as_ref().is_none_or(|binding| *binding == refusal.binding)
            && says(&refusal.message, &self.message)
    }

    pub(crate) fn judge(&self, answer: &Answer) -> Vec<Finding> {
        let instead = match answer.outcome.refusal() {
            Some(refusal) if self.is(refusal) => None,
            Some(refusal) if refusal.layer == self.layer => {
                let binding = self.binding.as_ref().map(|_| refusal.binding.as_str());
                Some(qualified(&refusal.layer, binding, &refusal.message))
            }
            _ => Some(answer.outcome.to_string()),
        };
        vec![Finding::unless(qualified(&self.layer, self.binding.as_deref(), &self.message), instead)]
    }

    pub(crate) fn flaw(&self, kind: ActionKind) -> Option<String> {
        match (kind, &self.layer) {
            _ if self.binding.is_some() && self.layer.policy().is_none() => Some("`binding` goes with `policy`".into()),
            _ if kind.meets_admission() => None,
            (ActionKind::Get | ActionKind::List, Layer::Rbac | Layer::NotFound) | (ActionKind::Review, Layer::Rbac) => {
                None
            }
            (_, layer) if layer.enforcer().is_some() => needs_admission(kind),
            (_, layer) => Some(format!("this action is never {layer}")),
        }
    }
}

pub(crate) fn needs_admission(kind: ActionKind) -> Option<String> {
    (!kind.meets_admission()).then(|| "admission never sees a read, so no policy can answer this".into())
}

pub(crate) fn needs_one_write(kind: ActionKind) -> Option<String> {
    match kind {
        ActionKind::Program | ActionKind::Connect => {
            Some("this is about the object of one write, such as `create`".into())
        }
        _ => needs_admission(kind),
    }
}

pub(crate) fn needs_a_body(kind: ActionKind) -> Option<String> {
    matches!(kind, ActionKind::Connect | ActionKind::TypeCheck).then(|| "this action has no answer to look into".into())
}

/// Programs wrap long lines, and YAML folds them.
pub(crate) fn says(message: &str, part: &str) -> bool {
    message.split_whitespace().join(" ").contains(&part.split_whitespace().join(" "))
}

pub(crate) fn qualified(what: &impl ToString, binding: Option<&str>, message: &str) -> String {
    let binding = binding.map(|name| format!(" through binding {name}")).unwrap_or_default();
    let message = if message.is_empty() { String::new() } else { format!(", saying \"{message}\"") };
    format!("{}{binding}{message}", what.to_string())
}
