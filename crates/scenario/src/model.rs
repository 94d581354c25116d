//! A scenario that has passed its checks.

use std::collections::BTreeMap;
use std::path::PathBuf;

use fencecheck_identity::token_file::Row;
use fencecheck_manifest::{Node, Position, Problem, Problems, decode};

use crate::{AcceptedRoute, ActionSpec, Expect, Folder, Origin, Principal, Tool, Verb, origins};

/// A checked scenario.
#[derive(Clone, Debug)]
pub struct Scenario {
    /// Its name.
    pub name: String,
    /// What it proves.
    pub claim: String,
    /// Where it starts.
    pub at: Position,
    /// The folder that its paths are relative to.
    pub folder: Folder,
    /// What its API server must be started with.
    pub server: ServerNeeds,
    /// The programs that it asks for.
    pub tools: Vec<Tool>,
    /// Who acts, other than the admin.
    pub principals: Vec<Principal>,
    /// Actions with no verdict line.
    pub setup: Vec<Action>,
    /// The steps.
    pub steps: Vec<Step>,
    /// Its own negative control.
    pub control: Option<Control>,
    /// Routes that a probe may find open.
    pub accepted_routes: Vec<AcceptedRoute>,
    /// The policies, bindings and CRDs that it installs from files and inline objects.
    pub definitions: Vec<Node>,
    /// The files and folders that it reads.
    pub inputs: Vec<PathBuf>,
}

/// What an API server must be started with.
#[derive(Clone, Debug, Default)]
pub struct ServerNeeds {
    /// Flags, without their dashes.
    pub flags: BTreeMap<String, String>,
    /// Flags whose value is a file, with that file's text.
    pub files: BTreeMap<String, String>,
    /// Feature gates.
    pub gates: BTreeMap<String, bool>,
    /// The token file's rows.
    pub tokens: Vec<Row>,
}

/// One step.
#[derive(Clone, Debug)]
pub struct Step {
    /// Its place in its list, from 1.
    pub number: usize,
    /// What it shows.
    pub name: String,
    /// Where it is written.
    pub at: Position,
    /// Its actions, with each case as one.
    pub actions: Vec<Action>,
}

/// A `break:` section.
#[derive(Clone, Debug)]
pub struct Control {
    /// Where it is written.
    pub at: Position,
    /// How many steps of the main run come first.
    pub after: usize,
    /// The policies to remove then.
    pub remove: Vec<String>,
    /// The steps to run without them.
    pub steps: Vec<Step>,
}

/// One action.
#[derive(Clone, Debug)]
pub struct Action {
    /// Where it is written.
    pub at: Position,
    /// Who acts.
    pub actor: String,
    /// What it does, before saved values are filled in.
    pub spec: ActionSpec,
    /// Whether it is one row of a table, whose other rows run even when it fails.
    pub is_case: bool,
    /// Whether the main run expects a refusal here, and this copy expects none.
    pub is_control: bool,
    pub(crate) node: Node,
}

impl Action {
    /// What it does, with each `${name}` that has a value filled in.
    pub fn resolve(&self, saved: &[(String, Node)]) -> Result<ActionSpec, Problems> {
        if !saved.iter().any(|(word, _)| self.node.mentions(word)) {
            return Ok(self.spec.clone());
        }
        let mut node: Node = self.node.clone();
        node.substitute_typed(saved);
        let mut problems: Problems = Problems::default();
        let spec: Option<ActionSpec> = decode(&node, &mut problems);
        problems.or(spec)
    }

    /// The same action for when the policy is gone: it must be allowed.
    pub fn as_control(&self) -> Self {
        let mut control: Self = Self { is_control: true, ..self.clone() };
        control.node.remove("expect");
        control.spec.expect = Expect::default();
        control
    }

    /// The same action, storing nothing if it is a request.
    pub fn as_dry_run(&self) -> Self {
        let mut dry: Self = self.clone();
        if !matches!(self.spec.verb(), Verb::Run(_) | Verb::Connect(_)) {
            dry.node.put(Node::from_json(&serde_json::json!({"dryRun": true}), &self.at).entries()[0].clone());
            dry.spec.dry_run = true;
        }
        dry
    }

    /// Where its expectation is written.
    pub fn at_expectation(&self) -> &Position {
        self.node.entry("expect").map_or(&self.at, |entry| &entry.key.at)
    }

    /// Whether it starts a program, for its own sake or for manifests.
    pub fn starts_a_program(&self) -> bool {
        let origins: Vec<Origin> = self.spec.verb().manifests().and_then(|node| origins(node).ok()).unwrap_or_default();
        matches!(self.spec.verb(), Verb::Run(_)) || origins.iter().any(|origin| matches!(origin, Origin::Command(_)))
    }
}

impl Scenario {
    /// The actions of the main run, setup first.
    pub fn main_actions(&self) -> impl Iterator<Item = &Action> {
        self.setup.iter().chain(self.steps.iter().flat_map(|step| &step.actions))
    }

    /// Every action, those of the `break:` section last.
    pub fn actions(&self) -> impl Iterator<Item = &Action> {
        self.main_actions().chain(self.control.iter().flat_map(|it| &it.steps).flat_map(|step| &step.actions))
    }

    /// Expectations that name a policy which the scenario never installs, as far as that can be told without running.
    pub fn uninstalled_policies(&self) -> Problems {
        let renames = |action: &Action| action.spec.set.contains_key("/metadata/name") && !action.spec.dry_run;
        let mut problems: Problems = Problems::default();
        if self.actions().any(|it| it.starts_a_program() || it.spec.verb().is_file_edit() || renames(it)) {
            return problems;
        }
        let policies = self
            .definitions
            .iter()
            .filter(|it| it.get("kind").and_then(Node::text) == Some("ValidatingAdmissionPolicy"));
        let installed: Vec<&str> = policies.filter_map(|it| it.pointer("/metadata/name")?.text()).collect();
        let expected =
            self.actions().flat_map(|it| it.spec.expect.policies().into_iter().map(|name| (name, it.at_expectation())));
        let removed = self.control.iter().flat_map(|it| it.remove.iter().map(|name| (name.as_str(), &it.at)));
        for (name, at) in expected.chain(removed).filter(|(name, _)| !installed.contains(name) && !name.contains("${"))
        {
            problems.add(Self::not_installed(name, installed.iter().copied()).or_at(at));
        }
        problems
    }

    /// The problem with naming a policy that is not among `installed`.
    pub fn not_installed<'a>(name: &str, installed: impl IntoIterator<Item = &'a str>) -> Problem {
        Problem::new(format!("policy `{name}` is not installed{}", fencecheck_manifest::did_you_mean(name, installed)))
    }
}
