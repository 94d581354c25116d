//! Reads steps and their actions, with each table and each replay opened up.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::rc::Rc;

use fencecheck_api::{Object, Resource};
use fencecheck_engines::Store;
use fencecheck_manifest::{Allowance, Entry, Node, Problem, Problems, Shape, decode, did_you_mean};
use itertools::Itertools;
use serde_json::json;

use crate::action::{Action, Written};
use crate::file::{BreakSpec, StepSpec};
use crate::folder::{Folder, Found};
use crate::manifests::{Manifests, Origin};
use crate::model::{Control, Step};
use crate::operation::Operation;
use crate::principal::ADMIN;

/// The part of a scenario that an action is in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Section {
    Setup,
    Steps,
    Break,
}

/// What is learnt of a scenario's manifests without running it.
#[derive(Default)]
pub(crate) struct Survey {
    pub definitions: Vec<Node>,
    pub engines: Store,
    /// The constraints so far whose templates are in Rego.
    in_rego: Vec<String>,
    pub inputs: Vec<PathBuf>,
    /// Whether some manifests can be known only by running.
    pub is_partial: bool,
    /// Once an action may have changed the scratch copy, only the run can tell what a file holds.
    files_may_change: bool,
    files: HashMap<(String, bool), Result<Vec<Found>, Problem>>,
}

impl Survey {
    /// An engine's objects are left alone once the scenario has installed their CRDs.
    fn translated(&mut self, manifests: &Manifests, nodes: Vec<Node>) -> Result<Vec<Node>, Problem> {
        let known = self
            .definitions
            .iter()
            .chain(&nodes)
            .filter(|node| node.mentions(&Resource::crds().kind))
            .map(Node::json)
            .collect_vec();
        let served = Store::kinds_served(&[], &known);
        let change =
            self.engines.apply(manifests.overridden(nodes)?, manifests.options(), &|it| Store::is_served(it, &served));
        self.in_rego = self.engines.in_rego();
        Ok(change?.stored)
    }
}

/// A claim may call a constraint a policy, whichever language its template is in.
fn naming_webhooks(mut action: Node, in_rego: &[String]) -> Node {
    let Shape::Map(entries) = &mut action.shape else { return action };
    for expect in entries.iter_mut().filter(|entry| entry.name() == "expect") {
        let Shape::Map(claims) = &mut expect.value.shape else { continue };
        for claim in claims
            .iter_mut()
            .filter(|claim| ["refused", "warned", "audited", "errored", "failedOpen"].contains(&claim.name()))
        {
            let named =
                claim.value.entry("policy").filter(|it| in_rego.iter().any(|name| it.value.text() == Some(name)));
            if let Some(entry) = named.cloned() {
                claim.value.remove("policy");
                claim.value.put(Entry { key: Node::from_json(&"webhook".into(), &entry.key.at), ..entry });
            }
        }
    }
    action
}

pub(crate) struct StepReader<'a> {
    folder: &'a Folder,
    problems: &'a mut Problems,
    actors: Vec<&'a str>,
    by_id: HashMap<String, Vec<Action>>,
    step_ids: HashMap<String, usize>,
    /// The names of the webhooks so far.
    started: HashSet<String>,
    /// For the manifests, and for the actions with each case and replay written out.
    allowance: Allowance,
    pub survey: Survey,
}

impl<'a> StepReader<'a> {
    pub(crate) fn new(folder: &'a Folder, principals: Vec<&'a str>, problems: &'a mut Problems) -> Self {
        let actors = [vec![ADMIN], principals].concat();
        Self {
            folder,
            problems,
            actors,
            by_id: HashMap::new(),
            step_ids: HashMap::new(),
            started: HashSet::new(),
            allowance: Allowance::default(),
            survey: Survey::default(),
        }
    }

    pub(crate) fn steps(&mut self, nodes: &[Node], section: Section) -> Vec<Step> {
        let mut steps = Vec::new();
        for (node, number) in nodes.iter().zip(1..) {
            let Some(spec) = decode::<StepSpec>(node, self.problems) else { continue };
            if spec.actions.is_empty() {
                self.problems.add(node.at.problem("this step has no action under `do`, so it proves nothing"));
            }
            node.blank_entries()
                .filter(|blank| blank.name() == "as")
                .for_each(|blank| self.problems.add(blank.no_value()));
            if let Some(id) = spec.id.clone().filter(|_| section == Section::Steps)
                && self.step_ids.insert(id.clone(), number).is_some()
            {
                self.problems.add(node.at_key("id").problem(format!("another step has the id `{id}`")));
            }
            self.check_actor(spec.actor.as_deref(), node);
            let actions = self.actions(&spec.actions, spec.actor.as_deref(), section);
            steps.push(Step { number, id: spec.id, name: one_line(&spec.name), at: node.at.clone(), actions });
        }
        steps
    }

    pub(crate) fn control(&mut self, node: &Node) -> Option<Control> {
        let spec: BreakSpec = decode(node, self.problems)?;
        let after = spec.after.map_or(0, |id| {
            self.step_ids.get(&id).copied().unwrap_or_else(|| {
                let hint = did_you_mean(&id, self.step_ids.keys().map(String::as_str).sorted());
                self.problems.add(node.at_key("after").problem(format!("no step has the id `{id}`{hint}")));
                0
            })
        });
        let steps = self.steps(&spec.steps, Section::Break);
        let mut remove = spec.remove;
        if remove.is_empty() {
            let controls = steps.iter().flat_map(|step| &step.actions).filter(|action| action.is_control);
            remove = controls.filter_map(Action::controlled_by).map(|enforcer| enforcer.name().into()).collect();
        }
        remove.sort();
        remove.dedup();
        Some(Control { at: node.at_key("remove").clone(), after, remove, steps })
    }

    fn hint<'k>(&self, word: &str, known: impl Iterator<Item = &'k str>) -> String {
        if self.problems.is_full() { String::new() } else { did_you_mean(word, known.sorted()) }
    }

    fn check_actor(&mut self, actor: Option<&str>, node: &Node) {
        if let Some(actor) = actor.filter(|actor| !self.actors.contains(actor)) {
            let hint = self.hint(actor, self.actors.iter().copied());
            self.problems.add(node.at_key("as").problem(format!("`{actor}` is not among the principals{hint}")));
        }
    }

    pub(crate) fn actions(&mut self, nodes: &[Node], actor: Option<&str>, section: Section) -> Vec<Action> {
        let mut all = Vec::new();
        for node in nodes {
            let Some(written) = Written::read(node, self.problems) else { continue };
            let actions = match &written.beside.replay {
                Some(id) => self.replay(id, node, actor, section),
                None if node.get("cases").is_some() => self.cases(&written, node, actor, section),
                None => self.action(node.clone(), actor, section).into_iter().collect(),
            };
            self.remember(written.beside.id, &actions, node);
            all.extend(actions);
        }
        all
    }

    fn remember(&mut self, id: Option<String>, actions: &[Action], node: &Node) {
        if let Some(id) = id
            && self.by_id.insert(id.clone(), actions.to_vec()).is_some()
        {
            self.problems.add(node.at_key("id").problem(format!("another action has the id `{id}`")));
        }
    }

    fn replay(&mut self, id: &str, node: &Node, steps_actor: Option<&str>, section: Section) -> Vec<Action> {
        for entry in
            node.entries().iter().filter(|entry| !matches!(entry.name(), "replay" | "id" | "as" | "expect" | "name"))
        {
            self.problems.add(
                entry.key.at.problem(format!("`replay` repeats an action as it is, so it takes no `{}`", entry.name())),
            );
        }
        if section == Section::Break
            && let Some(entry) = node.entry("as").or(node.entry("expect"))
        {
            self.problems
                .add(entry.key.at.problem("a control replays the very same write, and expects it to be allowed"));
        }
        if self.allowance.is_spent() {
            return Vec::new();
        }
        let Some(originals) = self.by_id.get(id).cloned() else {
            let hint = self.hint(id, self.by_id.keys().map(String::as_str));
            self.problems.add(node.at_key("replay").problem(format!("no earlier action has the id `{id}`{hint}")));
            return Vec::new();
        };
        if let Some(actor) = steps_actor.filter(|_| node.get("as").is_none())
            && let Some(other) = originals.iter().find(|it| it.actor != actor && !it.kind().is_local())
        {
            let fix = if section == Section::Break { "take `as` off the step" } else { "say who replays it with `as`" };
            self.problems
                .add(node.at.problem(format!("this step is {actor}'s, but `{id}` is {}'s; {fix}", other.actor)));
        }
        let repeat = |original: Action| {
            let mut changed = Rc::unwrap_or_clone(original.node);
            if section != Section::Break {
                changed.at = node.at.clone();
            }
            ["as", "expect", "name"]
                .iter()
                .filter_map(|key| node.entry(key))
                .for_each(|entry| changed.put(entry.clone()));
            let mut action = self.action(changed, Some(&original.actor), section)?;
            action.is_case = original.is_case;
            action.is_control = section == Section::Break && action.controlled_by().is_some();
            Some(action)
        };
        originals.into_iter().filter_map(repeat).collect()
    }

    /// Each case is the base action with the case's keys laid over it.
    fn cases(&mut self, table: &Written<'_>, node: &Node, actor: Option<&str>, section: Section) -> Vec<Action> {
        if table.beside.cases.is_empty() {
            self.problems.add(node.at_key("cases").problem("`cases` is empty, so this proves nothing"));
        }
        let mut base = node.clone();
        ["cases", "id"].iter().for_each(|key| base.remove(key));
        if base.get("dryRun").is_none() && table.verbs.first().is_some_and(|(verb, _)| verb.takes.contains(&"dryRun")) {
            base.put(Node::from_json(&json!({"dryRun": true}), &node.at).entries()[0].clone());
        }
        let mut actions = Vec::new();
        for case in &table.beside.cases {
            if self.allowance.is_spent() {
                break;
            }
            let Some(alone) = Written::read(case, self.problems) else { continue };
            if let Some(entry) = case.entry("cases").or(case.entry("replay")) {
                self.problems.add(entry.key.at.problem(format!("a case cannot have `{}`", entry.name())));
            }
            let mut merged = Node { at: case.at.clone(), ..base.clone() };
            for mut entry in case.entries().iter().cloned() {
                if let Some(shared) =
                    base.get(entry.name()).filter(|_| matches!(entry.name(), "set" | "substitute" | "env"))
                {
                    let own = std::mem::replace(&mut entry.value, shared.clone());
                    own.entries().iter().for_each(|it| entry.value.put(it.clone()));
                }
                merged.put(entry);
            }
            let mut action = self.action(merged, actor, section);
            action.iter_mut().for_each(|action| action.is_case = true);
            self.remember(alone.beside.id, action.as_slice(), case);
            actions.extend(action);
        }
        actions
    }

    fn action(&mut self, node: Node, actor: Option<&str>, section: Section) -> Option<Action> {
        self.check_actor(node.get("as").filter(|name| !name.is_null()).and_then(Node::text), &node);
        if self.allowance.is_spent() {
            return None;
        }
        self.problems.keep(self.allowance.charge(node.weight()).map_err(|problem| problem.or_at(&node.at)))?;
        let node = naming_webhooks(node, &self.survey.in_rego);
        let action = Action::read(node, actor.unwrap_or(ADMIN), self.problems)?;
        if let Some(webhook) = action.operation.webhook() {
            let operand = action.node.get("start").unwrap_or(&action.node);
            self.check_actor(operand.get("as").and_then(Node::text), operand);
            webhook.ready.iter().for_each(|ready| self.check_actor(Some(&ready.actor), &ready.node));
            self.started.insert(webhook.name.clone());
        }
        if let Operation::Stop(name) = &action.operation
            && !self.started.contains(name)
        {
            let hint = self.hint(name, self.started.iter().map(String::as_str));
            self.problems.add(action.at.problem(format!("no earlier `start` has the name `{name}`{hint}")));
        }
        if let Some(file) =
            action.expectation().file().filter(|file| !file.contains("${") && !self.survey.files_may_change)
        {
            self.survey.inputs.push(self.folder.watched_for(file));
            let read = self.folder.read(file, &mut Allowance::default());
            self.problems.keep(read.map_err(|problem| problem.or_at(action.at_expectation())));
        }
        if let Some(manifests) = action.operation.manifests() {
            match self.survey_manifests(&action, manifests, section) {
                Ok(()) => {}
                Err(_) if self.survey.files_may_change && !self.allowance.is_spent() => self.survey.is_partial = true,
                Err(problem) => self.problems.add(problem.or_at(&action.at)),
            }
        }
        self.survey.files_may_change |= action.may_change_files();
        Some(action)
    }

    fn survey_manifests(&mut self, action: &Action, manifests: &Manifests, section: Section) -> Result<(), Problem> {
        let mut objects = Vec::new();
        let mut is_whole = true;
        for origin in &manifests.origins {
            match origin {
                Origin::Inline(inline) => objects.extend(inline.iter().cloned()),
                Origin::Path(path) if !path.contains("${") => {
                    let found =
                        self.survey.files.entry((path.clone(), manifests.reads_policies())).or_insert_with(|| {
                            self.survey.inputs.push(self.folder.watched_for(path));
                            manifests.found_at(self.folder, path, &mut self.allowance)
                        });
                    for found in found.clone()? {
                        match found {
                            Found::Objects(read) => objects.extend(read),
                            Found::Kustomization(_) => is_whole = false,
                            Found::LeftOut(_) => {}
                        }
                    }
                }
                Origin::Path(_) | Origin::Command(_) => is_whole = false,
            }
        }
        if !is_whole {
            self.survey.is_partial = true;
            return Ok(());
        }
        let is_definition = |object: &serde_json::Value| {
            object.group() == Resource::policies().group || Resource::crds().is_kind_of(object)
        };
        let installs = !action.dry_run && manifests.installs();
        let checks_namespace =
            section != Section::Setup && manifests.namespace.is_some() && !action.node.mentions("${");
        let mut objects = manifests.substituted(objects)?;
        if installs && action.installs_policies() {
            objects = self.survey.translated(manifests, objects)?;
        }
        for node in objects.into_iter().filter(|_| installs || checks_namespace) {
            let mut object = node.json();
            if checks_namespace
                && manifests.overrides.apply(&mut object).is_ok()
                && let Some(cause) = manifests.namespace_conflict(&object)
            {
                return Err(action.node.at_key("namespace").problem(cause));
            }
            if installs && is_definition(&object) {
                self.survey.definitions.push(node);
            }
        }
        Ok(())
    }
}

/// Names go on verdict lines, where a line break could pass for another verdict.
pub(crate) fn one_line(text: &str) -> String {
    text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty()).join(" ")
}
