//! Turns a scenario file into the checked model, gathering every problem on the way.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use fencecheck_identity::token_file::{self, Row};
use fencecheck_manifest::{Entry, Node, Problem, Problems, Shape, Source, decode, did_you_mean, documents};
use secrecy::ExposeSecret;
use serde_json::json;

use crate::extends::Extension;
use crate::file::{AcceptedRoute, ClusterSpec, ProbeSpec, ScenarioFile};
use crate::folder::Folder;
use crate::model::{Scenario, ServerNeeds};
use crate::principal::{ADMIN, Credential, Principal, PrincipalSpec};
use crate::routes::ROUTES;
use crate::steps::{Section, StepReader, one_line};

/// Flags that keep a server private, and that the harness needs in order to reach and observe it.
const RESERVED_FLAGS: [&str; 7] =
    ["bind-address", "secure-port", "etcd-", "audit-", "tls-cert-file", "client-ca-file", "token-auth-file"];

fn read_root(path: &Path, shown: &Path) -> Result<Node, Problems> {
    let name = shown.display().to_string();
    let mut documents = documents(&Source::read(path, &name)?)?.into_iter();
    let root = documents.next().ok_or_else(|| Problem::new(format!("{name} is empty")))?;
    if let Some(second) = documents.next() {
        return Err(second.at.problem("a scenario file holds one document").into());
    }
    if root.get("apiVersion").is_some() {
        let cause =
            format!("this is a manifest, not a scenario; `fencecheck init {name}` writes a scenario for a policy");
        return Err(root.at.problem(cause).into());
    }
    Ok(root)
}

fn folder_of(path: &Path, shown: &Path) -> Result<Folder, Problem> {
    let path =
        path.canonicalize().map_err(|error| Problem::new(format!("cannot read {}: {error}", shown.display())))?;
    let parent = |file: &Path| file.parent().map(Path::to_path_buf).unwrap_or_default();
    Ok(Folder { path: parent(&path), shown: parent(shown) })
}

/// Reads and checks the scenario at `path`, which messages call `shown`.
pub fn load(path: &Path, shown: &Path) -> Result<Scenario, Problems> {
    let (root, folder) = (read_root(path, shown)?, folder_of(path, shown)?);
    let default_name = folder.path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let mut loader =
        Loader { folder, problems: Problems::default(), inputs: path.canonicalize().into_iter().collect() };
    let scenario = loader.extended(root).and_then(|root| loader.scenario(&root, default_name));
    scenario.iter().flat_map(Scenario::misused_names).for_each(|problem| loader.problems.add(problem));
    loader.problems.or(scenario)
}

/// A scenario with no steps, whose setup applies each group of objects in turn.
pub fn applying(name: &str, groups: Vec<Vec<Node>>) -> Result<Scenario, Problems> {
    let nowhere = Source::new(name, "").at(0..0);
    let with = |mut map: Node, key: &str, items: Vec<Node>| {
        let value = Node { at: map.at.clone(), shape: Shape::List(items) };
        map.put(Entry { key: Node::from_json(&key.into(), &map.at), value, merged: false });
        map
    };
    let groups = groups.into_iter().filter(|objects| !objects.is_empty());
    let setup = groups.map(|objects| with(Node::from_json(&json!({}), &objects[0].at), "apply", objects)).collect();
    let head = json!({"version": 1, "steps": [{"name": name, "do": [{"get": "ns/default"}]}]});
    let mut loader = Loader { folder: Folder::default(), problems: Problems::default(), inputs: Vec::new() };
    let scenario = loader.scenario(&with(Node::from_json(&head, &nowhere), "setup", setup), name.into());
    loader.problems.or(scenario.map(|it| Scenario { steps: Vec::new(), ..it }))
}

struct Loader {
    folder: Folder,
    problems: Problems,
    inputs: Vec<PathBuf>,
}

impl Loader {
    /// The scenario together with the one that it extends, whose folder it takes.
    fn extended(&mut self, root: Node) -> Option<Node> {
        let Some(written) = root.get("extends") else { return Some(root) };
        let extension: Extension = decode(written, &mut self.problems)?;
        let path = self.folder.path.join(&extension.scenario);
        let shown = PathBuf::from(self.folder.name_of(extension.scenario.as_ref()));
        let base =
            read_root(&path, &shown).map_err(|found| self.problems.absorb(found, |it| it.or_at(&written.at))).ok()?;
        self.folder = self.problems.keep(folder_of(&path, &shown))?;
        self.inputs.extend(path.canonicalize());
        Some(extension.merge(&root, base, &mut self.problems))
    }

    fn scenario(&mut self, root: &Node, default_name: String) -> Option<Scenario> {
        let file: ScenarioFile = decode(root, &mut self.problems)?;
        if let Some(nested) = &file.extends {
            self.problems.add(nested.at.problem("a scenario that is extended cannot itself extend another"));
            return None;
        }
        if !matches!(file.version.text(), Some("1" | "1.0")) {
            self.problems.add(file.version.at.problem("this fencecheck reads scenario format `version: 1`"));
            return None;
        }
        if file.steps.is_empty() {
            self.problems.add(root.at_key("steps").problem("a scenario with no steps proves nothing"));
        }
        let mut server = file.cluster.as_ref().and_then(|node| self.server(node)).unwrap_or_default();
        let principals =
            file.principals.iter().filter_map(|(name, node)| self.principal(name, node, &mut server.tokens)).collect();

        let mut reader =
            StepReader::new(&self.folder, file.principals.keys().map(String::as_str).collect(), &mut self.problems);
        let setup = reader.actions(&file.setup, None, Section::Setup);
        let steps = reader.steps(&file.steps, Section::Steps);
        let control = file.control.as_ref().and_then(|node| reader.control(node));
        let survey = reader.survey;

        let probe: Option<ProbeSpec> = file.probe.as_ref().and_then(|node| decode(node, &mut self.problems));
        Some(Scenario {
            name: file.name.map_or(default_name, |name| one_line(&name)),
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
            definitions: survey.definitions,
            engines: survey.engines,
            has_unread_manifests: survey.is_partial,
            inputs: [std::mem::take(&mut self.inputs), survey.inputs].concat(),
        })
    }

    fn read_input(&mut self, relative: &str, named_at: &Node) -> Option<Arc<Source>> {
        let path = self.folder.path.join(relative);
        let source = Source::read(&path, &self.folder.name_of(relative.as_ref()));
        self.inputs.push(path);
        self.problems.keep(source.map_err(|problem| problem.or_at(&named_at.at)))
    }

    fn server(&mut self, node: &Node) -> Option<ServerNeeds> {
        let spec: ClusterSpec = decode(node, &mut self.problems)?;
        let mut needs: ServerNeeds =
            ServerNeeds { gates: spec.feature_gates.into_iter().collect(), ..ServerNeeds::default() };
        for (written, value) in spec.api_server_flags {
            let at = node.get("apiServerFlags").and_then(|flags| flags.get(&written)).unwrap_or(node);
            let flag = written.trim_start_matches('-').replace('_', "-");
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
        let principal = self.problems.keep(spec.check(name, node, &self.folder, rows))?;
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

    fn accepted_route(&mut self, node: &Node) -> Option<AcceptedRoute> {
        let accepted: AcceptedRoute = decode(node, &mut self.problems)?;
        if !ROUTES.contains(&accepted.route.as_str()) {
            let hint = did_you_mean(&accepted.route, ROUTES);
            self.problems.add(node.at_key("route").problem(format!("unknown route `{}`{hint}", accepted.route)));
        }
        if accepted.reason.trim().is_empty() {
            self.problems.add(node.at_key("reason").problem("an accepted route needs a reason"));
        }
        Some(AcceptedRoute { reason: one_line(&accepted.reason), ..accepted })
    }
}
