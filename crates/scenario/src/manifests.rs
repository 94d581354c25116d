//! Where an action's manifests come from, and the changes that it asks for in them.

use std::time::Duration;

use fencecheck_api::Object;
use fencecheck_engines::{Options, engine_of};
use fencecheck_manifest::{Allowance, FieldPath, Node, Problem, Shape, objects};
use indexmap::IndexMap;
use serde_json::Value;

use crate::folder::{Folder, Found};

/// Objects, and what to do with each.
#[derive(Clone, Debug)]
pub struct Manifests {
    /// Where they come from.
    pub origins: Vec<Origin>,
    /// The request that each becomes.
    pub sending: Sending,
    /// Words to replace in them.
    pub substitute: Vec<(String, Node)>,
    /// Changes to each.
    pub overrides: Overrides,
    /// The namespace of those that name none.
    pub namespace: Option<String>,
    /// Empty for the objects themselves.
    pub subresource: String,
    /// How a command that prints them is started.
    pub launch: Launch,
    /// Whether policies that only audit or warn are to deny.
    pub enforces: bool,
    /// Whether a template with both forms is judged by its Rego.
    pub prefers_rego: bool,
}

/// The request that an object becomes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sending {
    /// What `kubectl apply` sends.
    Apply,
    /// A forced server-side apply.
    ServerSideApply,
    /// A create.
    Create,
    /// A replace.
    Replace,
    /// Whatever stores it, past the enforcers.
    Given,
    /// A delete with this `propagationPolicy`.
    Delete(&'static str),
}

/// How a program is started.
#[derive(Clone, Debug, Default)]
pub struct Launch {
    /// Environment variables.
    pub env: IndexMap<String, String>,
    /// Its standard input.
    pub stdin: String,
    /// How long it may take.
    pub timeout: Option<Duration>,
}

/// One source of manifests.
#[derive(Clone, Debug)]
pub enum Origin {
    /// A file, folder or glob, relative to the scenario.
    Path(String),
    /// Objects written in the scenario.
    Inline(Vec<Node>),
    /// What a program prints.
    Command(Vec<String>),
}

impl Origin {
    /// The sources that the value of `apply`, `create`, `replace` or `delete` names.
    pub(crate) fn all_in(node: &Node) -> Result<Vec<Self>, Problem> {
        match &node.shape {
            Shape::Scalar { text, .. } => Ok(vec![Self::Path(text.clone())]),
            Shape::List(items) => Ok(items.iter().map(Self::all_in).collect::<Result<Vec<_>, _>>()?.concat()),
            Shape::Map(entries) => match node.get("command").filter(|_| entries.len() == 1) {
                Some(command) => {
                    let words: Option<Vec<_>> =
                        command.items().iter().map(|word| word.text().map(String::from)).collect();
                    let cause = "`command` is a list of arguments, such as [helm, template, chart]";
                    Ok(vec![Self::Command(
                        words.filter(|words| !words.is_empty()).ok_or_else(|| command.at.problem(cause))?,
                    )])
                }
                None => Ok(vec![Self::Inline(objects(vec![node.clone()])?)]),
            },
        }
    }
}

impl Manifests {
    /// Whether a program prints some of them.
    pub fn has_command(&self) -> bool {
        self.origins.iter().any(|origin| matches!(origin, Origin::Command(_)))
    }

    /// Whether they are put on the server, and not taken off it.
    pub fn installs(&self) -> bool {
        !matches!(self.sending, Sending::Delete(_))
    }

    /// What a path holds. Only a library that is installed or removed is read without its tests.
    pub fn found_at(&self, folder: &Folder, path: &str, allowance: &mut Allowance) -> Result<Vec<Found>, Problem> {
        if self.reads_policies() { folder.read_policies(path, allowance) } else { folder.read(path, allowance) }
    }

    /// Whether they are read as policies are.
    pub fn reads_policies(&self) -> bool {
        matches!(self.sending, Sending::Apply | Sending::ServerSideApply | Sending::Delete(_))
    }

    /// How the policies among them are read.
    pub fn options(&self) -> Options {
        Options { enforces: self.enforces, prefers_rego: self.prefers_rego }
    }

    /// The objects with `set` and `unset` carried out on those of an engine, which must come before their translation.
    pub fn overridden(&self, nodes: Vec<Node>) -> Result<Vec<Node>, Problem> {
        let of = |node: Node| {
            let mut object = node.json();
            if self.overrides.is_empty() || engine_of(object.group()).is_none() {
                return Ok(node);
            }
            self.overrides.apply(&mut object)?;
            Ok(Node::from_json(&object, &node.at.source.at(node.at.range.start..node.at.range.start)))
        };
        nodes.into_iter().map(of).collect()
    }

    /// The objects with `substitute` carried out. There must be some, and each word must be used.
    pub fn substituted(&self, mut objects: Vec<Node>) -> Result<Vec<Node>, Problem> {
        if objects.is_empty() {
            return Err(Problem::new("there is no Kubernetes object in these manifests"));
        }
        if let Some((word, with)) = self.substitute.iter().find(|(word, _)| !objects.iter().any(|it| it.mentions(word)))
        {
            return Err(with.at.problem(format!("`{word}` is nowhere in these manifests")));
        }
        objects.iter_mut().for_each(|object| object.substitute(&self.substitute));
        Ok(objects)
    }

    /// What is wrong when an object names another namespace than the action does.
    pub fn namespace_conflict(&self, object: &Value) -> Option<String> {
        let (named, own) = (self.namespace.as_deref()?, object.namespace());
        (!own.is_empty() && own != named)
            .then(|| format!("`namespace` is {named}, but {} {} names namespace {own}", object.kind(), object.name()))
    }
}

/// An action's `set` and `unset`.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub(crate) set: IndexMap<FieldPath, Node>,
    pub(crate) unset: Vec<FieldPath>,
}

impl Overrides {
    /// Whether they change nothing.
    pub fn is_empty(&self) -> bool {
        self.set.is_empty() && self.unset.is_empty()
    }

    /// Whether they set this very field.
    pub fn sets(&self, pointer: &str) -> bool {
        self.set.keys().any(|path| path.as_str() == pointer)
    }

    /// Carries them out on an object or patch.
    pub fn apply(&self, object: &mut Value) -> Result<(), Problem> {
        for (path, value) in &self.set {
            path.set(object, value.json()).map_err(|cause| value.at.problem(format!("cannot set {path}: {cause}")))?;
        }
        for path in &self.unset {
            path.remove(object)
                .ok_or_else(|| Problem::new(format!("cannot unset {path}: the object has no such field")))?;
        }
        Ok(())
    }
}
