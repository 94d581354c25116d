//! A scenario that has passed its checks.

use std::collections::BTreeMap;
use std::path::PathBuf;

use fencecheck_case::{ActionKind, Enforcer, Installed, Rego, Topic};
use fencecheck_engines::Store;
use fencecheck_identity::token_file::Row;
use fencecheck_manifest::{Node, Position, Problem, Problems};

use crate::action::Action;
use crate::file::{AcceptedRoute, Tool};
use crate::folder::Folder;
use crate::operation::{Operation, Webhook};
use crate::principal::{Credential, Principal};
use crate::saved::{misused_names, names_in};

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
    /// The policies, bindings, webhook configurations and CRDs that it installs from files and inline objects.
    pub definitions: Vec<Node>,
    /// Kyverno's and Gatekeeper's objects, which some of those stand for.
    pub engines: Store,
    /// Whether it has manifests that only a run can read, such as a command's output.
    pub has_unread_manifests: bool,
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
    /// Whether it is only to judge copies of objects, which no controller may act on.
    pub only_judges: bool,
}

/// One step.
#[derive(Clone, Debug)]
pub struct Step {
    /// Its place in its list, from 1.
    pub number: usize,
    /// What `break.after` and `matrix --after` call it.
    pub id: Option<String>,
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
    /// The names of the enforcers to remove then.
    pub remove: Vec<String>,
    /// The steps to run without them.
    pub steps: Vec<Step>,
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

    /// The webhooks that it starts.
    pub fn webhooks(&self) -> impl Iterator<Item = &Webhook> {
        self.actions().filter_map(|action| action.operation.webhook())
    }

    /// Whether the API server has to reach a process on this machine.
    pub fn needs_a_process(&self) -> bool {
        self.webhooks().next().is_some() || self.definitions.iter().any(|node| Rego::of(&node.json()).is_some())
    }

    /// Whether it installs a mutating policy, or may in a way that only a run can tell.
    pub fn may_install_mutating_policy(&self) -> bool {
        let is_one = |node: &Node| {
            node.get("kind").and_then(Node::text).is_some_and(|it| it.starts_with("MutatingAdmissionPolicy"))
        };
        let names_one = |action: &Action| {
            action
                .expectation()
                .about(Topic::Mutation)
                .filter_map(|claim| claim.enforcer())
                .any(|it| it.policy().is_some())
        };
        self.has_unread_manifests || self.definitions.iter().any(is_one) || self.actions().any(names_one)
    }

    /// Claims about a policy that the scenario never installs, as far as that can be told without running.
    pub fn uninstalled_policies(&self) -> Problems {
        let renames = |action: &Action| {
            !action.dry_run && action.operation.manifests().is_some_and(|it| it.overrides.sets("/metadata/name"))
        };
        let mut problems = Problems::default();
        if self.has_unread_manifests || self.actions().any(|action| action.may_change_files() || renames(action)) {
            return problems;
        }
        let installed = Installed::declared_in(self.definitions.iter().map(Node::json)).enforcers();
        let claimed = self.actions().flat_map(|action| {
            action.expectation().enforcers().map(|enforcer| (enforcer, action.at_expectation())).collect::<Vec<_>>()
        });
        let removed = self
            .control
            .iter()
            .flat_map(|control| control.remove.iter().map(|name| (Enforcer::called(name, &installed), &control.at)));
        for (enforcer, at) in claimed.chain(removed) {
            if enforcer.policy().is_some_and(|name| !name.contains("${")) {
                problems.keep(enforcer.require_among(&installed).map_err(|problem| problem.or_at(at)));
            }
        }
        problems
    }

    /// Each `${name}` that nearly matches a saved one, or comes before its value is saved.
    pub(crate) fn misused_names(&self) -> Vec<Problem> {
        let of_principals = self.principals.iter().flat_map(|principal| {
            let token = matches!(principal.credential, Credential::StaticToken(_)).then_some("token");
            ["user"].into_iter().chain(token).map(|part| format!("{}.{part}", principal.name))
        });
        let of_principals: Vec<_> = of_principals.collect();
        let mut saved: Vec<_> = of_principals.iter().map(String::as_str).collect();
        let anywhere: Vec<_> =
            saved.iter().copied().chain(self.actions().flat_map(|it| it.save.keys().map(String::as_str))).collect();
        let mut problems = Vec::new();
        for action in self.actions() {
            if action.node.mentions("${") {
                let [known, all] = [&saved, &anywhere].map(|names| [names, action.given_names()].concat());
                problems.extend(misused_names(&action.node, &known, &all, |name| is_shell_variable(action, name)));
                if let Operation::Call(call) = &action.operation
                    && let Some(name) = names_in(&call.name).find(|name| !anywhere.contains(name))
                    && problems.is_empty()
                {
                    problems.push(
                        action.at.problem(format!("`${{{name}}}` is not a saved name, and no object has such a name")),
                    );
                }
            }
            saved.extend(action.save.keys().map(String::as_str));
        }
        problems
    }
}

/// Whether a program that the action starts or writes could expand `${name}` by itself.
fn is_shell_variable(action: &Action, name: &str) -> bool {
    let is_set = action.node.mentions(&format!("{name}=")) || action.node.mentions(&format!("for {name} in"));
    let is_in_env = action.node.get("env").is_some_and(|env| env.get(name).is_some());
    (action.starts_a_program() || action.kind() == ActionKind::File)
        && (is_set || is_in_env || name == name.to_uppercase())
}
