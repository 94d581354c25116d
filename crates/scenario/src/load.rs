//! Turns a scenario file into the checked model, gathering every problem on the way.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use fencecheck_identity::token_file::{self, Row};
use fencecheck_manifest::{Node, Problem, Problems, Source, decode, did_you_mean, documents};
use secrecy::ExposeSecret;
use serde_json::json;

use crate::file::{BreakSpec, ClusterSpec, ProbeSpec, ScenarioFile, StepSpec};
use crate::principal::PrincipalSpec;
use crate::{
    ADMIN, AcceptedRoute, Action, ActionSpec, Control, Credential, Folder, Origin, Principal, ROUTES, Scenario,
    ServerNeeds, Step, check, origins, substituted,
};

/// Flags that keep a server private, and that the harness needs in order to reach and observe it.
const RESERVED_FLAGS: [&str; 7] =
    ["bind-address", "secure-port", "etcd-", "audit-", "tls-cert-file", "client-ca-file", "token-auth-file"];
const DEFINITIONS: [&str; 3] =
    ["ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding", "CustomResourceDefinition"];

/// Reads and checks the scenario at `path`, which messages call `shown`.
pub fn load(path: &Path, shown: &Path) -> Result<Scenario, Problems> {
    let name: String = shown.display().to_string();
    let root: Node = match &documents(&Source::read(path, &name)?)?[..] {
        [only] => only.clone(),
        [] => return Err(Problem::new(format!("{name} is empty")).into()),
        [_, second, ..] => return Err(second.at.problem("a scenario file holds one document").into()),
    };
    if root.get("apiVersion").is_some() {
        let cause: String =
            format!("this is a manifest, not a scenario; `fencecheck init {name}` writes a scenario for a policy");
        return Err(root.at.problem(cause).into());
    }
    let path: PathBuf = path.canonicalize().map_err(|error| Problem::new(format!("cannot read {name}: {error}")))?;
    let parent = |file: &Path| file.parent().map(Path::to_path_buf).unwrap_or_default();
    let mut loader: Loader = Loader {
        folder: Folder { path: parent(&path), shown: parent(shown) },
        problems: Problems::default(),
        actors: vec![ADMIN.into()],
        by_id: HashMap::new(),
        step_ids: HashMap::new(),
        files_may_change: false,
        definitions: Vec::new(),
        inputs: vec![path],
    };
    let scenario: Option<Scenario> = loader.scenario(&root);
    loader.problems.or(scenario)
}

struct Loader {
    folder: Folder,
    problems: Problems,
    actors: Vec<String>,
    by_id: HashMap<String, Vec<Action>>,
    step_ids: HashMap<String, usize>,
    /// Once an action may have changed the scratch copy, only the run can tell what a file holds.
    files_may_change: bool,
    definitions: Vec<Node>,
    inputs: Vec<PathBuf>,
}

impl Loader {
    fn scenario(&mut self, root: &Node) -> Option<Scenario> {
        let file: ScenarioFile = decode(root, &mut self.problems)?;
        if !matches!(file.version.text(), Some("1" | "1.0")) {
            self.problems.add(file.version.at.problem("this fencecheck reads scenario format `version: 1`"));
            return None;
        }
        if file.steps.is_empty() {
            self.problems.add(root.at_key("steps").problem("a scenario with no steps proves nothing"));
        }
        let mut server: ServerNeeds = file.cluster.as_ref().and_then(|node| self.server(node)).unwrap_or_default();
        self.actors.extend(file.principals.keys().cloned());
        let principals: Vec<Principal> =
            file.principals.iter().filter_map(|(name, node)| self.principal(name, node, &mut server.tokens)).collect();
        let setup: Vec<Action> = self.actions(&file.setup, None, false);
        let steps: Vec<Step> = self.steps(&file.steps, false);
        let control: Option<Control> = file.control.as_ref().and_then(|node| self.control(node));
        let probe: Option<ProbeSpec> = file.probe.as_ref().and_then(|node| decode(node, &mut self.problems));
        let folder_name = || self.folder.path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Some(Scenario {
            name: file.name.map_or_else(folder_name, |name| one_line(&name)),
            claim: one_line(&file.claim.unwrap_or_default()),
            at: root.at.clone(),
            folder: self.folder.clone(),
            server,
            tools: file.tools.iter().filter_map(|node| decode(node, &mut self.problems)).collect(),
            principals,
            setup,
            steps,
            control,
            accepted_routes: probe
                .iter()
                .flat_map(|it| &it.accept)
                .filter_map(|node| self.accepted_route(node))
                .collect(),
            definitions: std::mem::take(&mut self.definitions),
            inputs: std::mem::take(&mut self.inputs),
        })
    }

    fn read_input(&mut self, relative: &str, named_at: &Node) -> Option<std::sync::Arc<Source>> {
        let path: PathBuf = self.folder.path.join(relative);
        let source = Source::read(&path, &self.folder.name_of(relative.as_ref()));
        self.inputs.push(path);
        self.problems.keep(source.map_err(|problem| problem.or_at(&named_at.at)))
    }

    fn server(&mut self, node: &Node) -> Option<ServerNeeds> {
        let spec: ClusterSpec = decode(node, &mut self.problems)?;
        let mut needs: ServerNeeds =
            ServerNeeds { gates: spec.feature_gates.into_iter().collect(), ..ServerNeeds::default() };
        for (written, value) in spec.api_server_flags {
            let at: &Node = node.get("apiServerFlags").and_then(|flags| flags.get(&written)).unwrap_or(node);
            let flag: String = written.trim_start_matches('-').replace('_', "-");
            if RESERVED_FLAGS.iter().any(|reserved| flag.starts_with(reserved)) || flag.contains(['/', '=']) {
                self.problems.add(at.at.problem(format!("a scenario cannot set `{flag}`")));
            } else if flag.ends_with("-file") || flag.ends_with("-config") && flag != "runtime-config" {
                needs.files.extend(self.read_input(&value, at).map(|source| (flag, source.text.clone())));
            } else {
                needs.flags.insert(flag, value);
            }
        }
        if let Some(path) = spec.token_file {
            let source = self.read_input(&path, node.get("tokenFile")?)?;
            let parsed =
                token_file::parse(&source.text).map_err(|error| Problem::new(format!("{}: {error}", source.name)));
            needs.tokens = self.problems.keep(parsed)?.rows;
        }
        Some(needs)
    }

    fn principal(&mut self, name: &str, node: &Node, rows: &mut Vec<Row>) -> Option<Principal> {
        if name == ADMIN {
            self.problems.add(node.at.problem("`admin` is built in; give this principal another name"));
        }
        let spec: PrincipalSpec = decode(node, &mut self.problems)?;
        let principal: Principal = self.problems.keep(spec.check(name, node, &self.folder, rows))?;
        if let Credential::StaticToken(token) = &principal.credential {
            match rows.iter().find(|row| row.token.expose_secret() == token.expose_secret()) {
                Some(row) if row.user.username == principal.user.username => {}
                Some(row) => {
                    self.problems.add(node.at.problem(format!("this token is already {}'s", row.user.username)))
                }
                None => rows.push(Row { token: token.clone(), user: principal.user.clone() }),
            }
        }
        Some(principal)
    }

    fn steps(&mut self, nodes: &[Node], in_break: bool) -> Vec<Step> {
        let mut steps: Vec<Step> = Vec::new();
        for (index, node) in nodes.iter().enumerate() {
            let Some(spec) = decode::<StepSpec>(node, &mut self.problems) else { continue };
            if spec.actions.is_empty() {
                self.problems.add(node.at.problem("this step has no action under `do`, so it proves nothing"));
            }
            if let Some(id) = spec.id.filter(|_| !in_break)
                && self.step_ids.insert(id.clone(), index + 1).is_some()
            {
                self.problems.add(node.at_key("id").problem(format!("another step has the id `{id}`")));
            }
            self.check_actor(spec.actor.as_deref(), node);
            let actions: Vec<Action> = self.actions(&spec.actions, spec.actor.as_deref(), in_break);
            steps.push(Step { number: index + 1, name: one_line(&spec.name), at: node.at.clone(), actions });
        }
        steps
    }

    fn control(&mut self, node: &Node) -> Option<Control> {
        let spec: BreakSpec = decode(node, &mut self.problems)?;
        let after: usize = spec.after.map_or(0, |id| {
            self.step_ids.get(&id).copied().unwrap_or_else(|| {
                let hint: String = did_you_mean(&id, self.step_ids.keys().map(String::as_str));
                self.problems.add(node.at_key("after").problem(format!("no step has the id `{id}`{hint}")));
                0
            })
        });
        let steps: Vec<Step> = self.steps(&spec.steps, true);
        let mut remove: Vec<String> = spec.remove;
        if remove.is_empty() {
            let controls: Vec<&Action> =
                steps.iter().flat_map(|step| &step.actions).filter(|it| it.is_control).collect();
            let replayed =
                self.by_id.values().flatten().filter(|it| controls.iter().any(|control| control.at == it.at));
            remove = replayed.filter_map(|it| it.spec.expect.refusing_policy()).map(String::from).collect();
        }
        remove.sort();
        remove.dedup();
        Some(Control { at: node.at_key("remove").clone(), after, remove, steps })
    }

    fn accepted_route(&mut self, node: &Node) -> Option<AcceptedRoute> {
        let accepted: AcceptedRoute = decode(node, &mut self.problems)?;
        if !ROUTES.contains(&accepted.route.as_str()) {
            let hint: String = did_you_mean(&accepted.route, ROUTES);
            self.problems.add(node.at_key("route").problem(format!("unknown route `{}`{hint}", accepted.route)));
        }
        if accepted.reason.trim().is_empty() {
            self.problems.add(node.at_key("reason").problem("an accepted route needs a reason"));
        }
        Some(AcceptedRoute { reason: one_line(&accepted.reason), ..accepted })
    }

    fn check_actor(&mut self, actor: Option<&str>, node: &Node) {
        if let Some(actor) = actor.filter(|actor| !self.actors.iter().any(|known| known == actor)) {
            let hint: String = did_you_mean(actor, self.actors.iter().map(String::as_str));
            self.problems.add(node.at_key("as").problem(format!("`{actor}` is not among the principals{hint}")));
        }
    }

    fn actions(&mut self, nodes: &[Node], actor: Option<&str>, in_break: bool) -> Vec<Action> {
        let mut all: Vec<Action> = Vec::new();
        for node in nodes {
            let Some(spec) = decode::<ActionSpec>(node, &mut self.problems) else { continue };
            let id: Option<String> = spec.id.clone();
            let actions: Vec<Action> = if let Some(id) = &spec.replay {
                self.replay(id, node, actor, in_break)
            } else if node.get("cases").is_some() {
                self.cases(&spec, node, actor)
            } else {
                self.action(spec, node.clone(), actor).into_iter().collect()
            };
            self.remember(id, &actions, node);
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

    fn replay(&mut self, id: &str, node: &Node, steps_actor: Option<&str>, in_break: bool) -> Vec<Action> {
        for entry in
            node.entries().iter().filter(|entry| !matches!(entry.name(), "replay" | "id" | "as" | "expect" | "name"))
        {
            self.problems.add(
                entry.key.at.problem(format!("`replay` repeats an action as it is, so it takes no `{}`", entry.name())),
            );
        }
        if in_break && let Some(entry) = node.entry("as").or(node.entry("expect")) {
            self.problems
                .add(entry.key.at.problem("a control replays the very same write, and expects it to be allowed"));
        }
        let Some(originals) = self.by_id.get(id).cloned() else {
            let hint: String = did_you_mean(id, self.by_id.keys().map(String::as_str));
            self.problems.add(node.at_key("replay").problem(format!("no earlier action has the id `{id}`{hint}")));
            return Vec::new();
        };
        if let Some(actor) = steps_actor.filter(|_| node.get("as").is_none())
            && let Some(other) = originals.iter().find(|it| it.actor != actor && !it.spec.verb().is_file_edit())
        {
            let fix: &str = if in_break { "take `as` off the step" } else { "say who replays it with `as`" };
            self.problems
                .add(node.at.problem(format!("this step is {actor}'s, but `{id}` is {}'s; {fix}", other.actor)));
        }
        let repeat = |original: Action| {
            if in_break {
                return Some(if original.spec.expect.refusing_policy().is_some() {
                    original.as_control()
                } else {
                    original
                });
            }
            let mut changed: Node = Node { at: node.at.clone(), ..original.node };
            ["as", "expect", "name"]
                .iter()
                .filter_map(|key| node.entry(key))
                .for_each(|entry| changed.put(entry.clone()));
            let spec: ActionSpec = decode(&changed, &mut self.problems)?;
            Some(Action { is_case: original.is_case, ..self.action(spec, changed, Some(&original.actor))? })
        };
        originals.into_iter().filter_map(repeat).collect()
    }

    /// Each case is the base action with the case's keys laid over it.
    fn cases(&mut self, table: &ActionSpec, node: &Node, actor: Option<&str>) -> Vec<Action> {
        if table.cases.is_empty() {
            self.problems.add(node.at_key("cases").problem("`cases` is empty, so this proves nothing"));
        }
        let mut base: Node = node.clone();
        ["cases", "id"].iter().for_each(|key| base.remove(key));
        if base.get("dryRun").is_none() && table.verbs().first().is_some_and(|(verb, _)| check::has_dry_run(verb)) {
            base.put(Node::from_json(&json!({"dryRun": true}), &node.at).entries()[0].clone());
        }
        let mut actions: Vec<Action> = Vec::new();
        for case in &table.cases {
            let Some(alone) = decode::<ActionSpec>(case, &mut self.problems) else { continue };
            if let Some(entry) = case.entry("cases").or(case.entry("replay")) {
                self.problems.add(entry.key.at.problem(format!("a case cannot have `{}`", entry.name())));
            }
            let mut merged: Node = Node { at: case.at.clone(), ..base.clone() };
            for mut entry in case.entries().iter().cloned() {
                if let Some(shared) =
                    base.get(entry.name()).filter(|_| matches!(entry.name(), "set" | "substitute" | "env"))
                {
                    let own: Node = std::mem::replace(&mut entry.value, shared.clone());
                    own.entries().iter().for_each(|it| entry.value.put(it.clone()));
                }
                merged.put(entry);
            }
            let action = decode(&merged, &mut self.problems).and_then(|spec| self.action(spec, merged, actor));
            let action: Option<Action> = action.map(|action| Action { is_case: true, ..action });
            self.remember(alone.id, action.as_slice(), case);
            actions.extend(action);
        }
        actions
    }

    fn action(&mut self, spec: ActionSpec, node: Node, actor: Option<&str>) -> Option<Action> {
        self.check_actor(spec.actor.as_deref(), &node);
        if !check::action(&spec, &node, &mut self.problems) {
            return None;
        }
        if let Some(manifests) = spec.verb().manifests()
            && let Err(problem) = self.check_manifests(manifests, &spec)
        {
            self.problems.add(problem.or_at(&manifests.at));
        }
        let actor: String = spec.actor.as_deref().or(actor).unwrap_or(ADMIN).into();
        let action: Action = Action { at: node.at.clone(), actor, spec, is_case: false, is_control: false, node };
        self.files_may_change |= action.starts_a_program() || action.spec.verb().is_file_edit();
        Some(action)
    }

    fn check_manifests(&mut self, node: &Node, spec: &ActionSpec) -> Result<(), Problem> {
        let mut objects: Vec<Node> = Vec::new();
        for origin in origins(node)? {
            match origin {
                Origin::Inline(inline) => objects.extend(inline),
                Origin::Path(path) if !path.contains("${") => {
                    self.inputs.push(self.folder.path.join(&path));
                    match self.folder.read(&path) {
                        Ok(read) => objects.extend(read),
                        Err(_) if self.files_may_change => return Ok(()),
                        Err(problem) => return Err(problem),
                    }
                }
                Origin::Path(_) | Origin::Command(_) => return Ok(()),
            }
        }
        let objects: Vec<Node> = match substituted(objects, spec) {
            Err(_) if self.files_may_change => return Ok(()),
            objects => objects?,
        };
        let defines = |it: &Node| it.get("kind").and_then(Node::text).is_some_and(|kind| DEFINITIONS.contains(&kind));
        if !spec.dry_run && !matches!(spec.verb(), crate::Verb::Delete(_)) {
            self.definitions.extend(objects.into_iter().filter(defines));
        }
        Ok(())
    }
}

/// Names go on verdict lines, where a line break could pass for another verdict.
fn one_line(text: &str) -> String {
    text.split(|c: char| c.is_whitespace() || c.is_control())
        .filter(|word| !word.is_empty())
        .collect::<Vec<&str>>()
        .join(" ")
}
