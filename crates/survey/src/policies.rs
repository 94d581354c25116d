//! The enforcers under survey, with what comes with them.

use std::path::Path;

use anyhow::{Result, bail};
use fencecheck_api::{Object, Resource};
use fencecheck_case::Installed;
use fencecheck_cluster::Tools;
use fencecheck_manifest::{Node, Problem, Source, documents};
use fencecheck_runner::{declared_objects, objects_at};
use fencecheck_scenario::{Folder, Scenario, applying, load};
use itertools::Itertools;
use serde_json::{Map, Value, json};

/// Manifests, or a scenario whose setup installs them and may start a webhook.
#[derive(Default)]
pub struct Policies {
    name: String,
    scenario: Option<Scenario>,
    nodes: Vec<Node>,
    pub(crate) objects: Vec<Value>,
}

/// A scenario that installs some policies.
pub(crate) struct Staging {
    pub scenario: Scenario,
    /// How many actions of its setup come before the first enforcer.
    pub preamble: usize,
    /// The namespaces that its manifests are in.
    pub namespaces: Vec<String>,
}

pub(crate) fn is_enforcer(object: &Value) -> bool {
    object.group() == Resource::policies().group
}

fn is_a_scenario(file: &Path) -> bool {
    let first =
        Source::read(file, "").and_then(|source| documents(&source)).ok().and_then(|all| all.into_iter().next());
    first.is_some_and(|it| it.get("version").is_some() && it.get("apiVersion").is_none())
}

impl Policies {
    /// Reads what `apply` takes, or a scenario file.
    pub async fn read(folder: &Folder, path: &Path, tools: &Tools) -> Result<Self> {
        let (file, name) = (folder.path.join(path), folder.name_of(path));
        let mut scenario = None;
        let nodes = if file.is_file() && is_a_scenario(&file) {
            let scenario = scenario.insert(load(&file, name.as_ref())?);
            (scenario.steps, scenario.control) = (Vec::new(), None);
            declared_objects(scenario, tools).await?
        } else {
            objects_at(folder, &path.to_string_lossy(), tools).await?
        };
        let mut objects = nodes.iter().map(Node::json).collect_vec();
        if let Some(at) =
            objects.iter().position(|it| is_enforcer(it) && !it["spec"].is_object() && it["webhooks"].is_null())
        {
            bail!(nodes[at].at.problem(format!("this {} has no `spec`", objects[at].kind())));
        }
        objects.retain(|it| it["metadata"].is_object());
        Ok(Self { name, scenario, nodes, objects })
    }

    /// What they would install.
    pub(crate) fn declared(&self) -> Installed {
        Installed::declared_in(self.objects.iter().filter(|it| is_enforcer(it)).cloned())
    }

    /// Fails when neither these nor `others` can judge anything.
    pub(crate) fn require_an_enforcer(&self, others: &Self) -> Result<(), Problem> {
        let may_have_one = |it: &Self| it.scenario.is_some() || it.declared().holders().next().is_some();
        let cause = format!("{} holds no admission policy or webhook configuration", self.name);
        if may_have_one(self) || may_have_one(others) { Ok(()) } else { Err(Problem::new(cause)) }
    }

    /// Whether an object is of the kind of some policy's params.
    pub(crate) fn takes_as_param(&self, object: &Value) -> bool {
        let mut kinds = self.objects.iter().filter(|it| is_enforcer(it)).map(|it| &it["spec"]["paramKind"]);
        kinds.any(|kind| kind.is_object() && kind.kind() == object.kind() && kind.group() == object.group())
    }

    /// A binding for each policy that has none on either side: one of `spare`, or else a new one that denies.
    pub(crate) fn missing_bindings(
        &self,
        other: &Self,
        spare: &[Value],
        notes: &mut Vec<String>,
    ) -> Result<Vec<Value>> {
        let (all, mut bindings) = (self.objects.iter().chain(&other.objects), Vec::new());
        let is_policy = |it: &&Value| is_enforcer(it) && it.kind().ends_with("Policy") && self.scenario.is_none();
        for policy in self.objects.iter().filter(is_policy) {
            let (name, kind, params) =
                (policy.name(), format!("{}Binding", policy.kind()), &policy["spec"]["paramKind"]);
            let binds = |it: &&Value| it.kind() == kind && it.text("/spec/policyName") == name;
            if all.clone().any(|it| binds(&it)) {
                continue;
            } else if spare.iter().any(|it| binds(&it)) {
                bindings.extend(spare.iter().filter(binds).cloned());
                continue;
            }
            let mut spec = json!({"policyName": name});
            if Resource::policies().is_kind_of(policy) {
                spec["validationActions"] = json!(["Deny"]);
            }
            if params.is_object() {
                let given =
                    all.clone().filter(|it| it.kind() == params.kind()).unique_by(|it| (it.namespace(), it.name()));
                let Ok(given) = given.exactly_one() else {
                    bail!(Problem::new(format!(
                        "policy {name} takes params and has no binding; put its binding and its {} in {}",
                        params.kind(),
                        self.name
                    )));
                };
                let home =
                    given["metadata"]["namespace"].as_str().or((!params.group().contains('.')).then_some("default"));
                spec["paramRef"] = json!({"name": given.name(), "namespace": home, "parameterNotFoundAction": "Deny"});
            }
            notes.push(format!("policy {name} has no binding, so it was judged with one that enforces it everywhere"));
            bindings.push(
                json!({"apiVersion": policy["apiVersion"], "kind": kind, "metadata": {"name": name}, "spec": spec}),
            );
        }
        Ok(bindings)
    }

    /// `scenery` is what will be stored beside them.
    pub(crate) fn staging(
        &self,
        bindings: &[Value],
        principals: &Map<String, Value>,
        scenery: &[Value],
    ) -> Result<Staging> {
        let nowhere = Source::new(format!("(made for {})", self.name), "").at(0..0);
        let node = |object: &Value| Node::from_json(object, &nowhere);
        let own = self.nodes.iter().filter(|_| self.scenario.is_none()).cloned();
        let (mut enforcers, others): (Vec<_>, Vec<_>) = own.partition(|it| is_enforcer(&it.json()));
        enforcers.extend(bindings.iter().map(node));
        let preamble = usize::from(!others.is_empty());
        let mut scenario = applying(&self.name, principals, vec![others, enforcers])?;
        if let Some(mut own) = self.scenario.clone() {
            scenario.principals.retain(|it| own.principals.iter().all(|other| other.name != it.name));
            own.principals.extend(scenario.principals);
            scenario = own;
        }
        scenario.server.only_judges = true;
        scenario.definitions.extend(scenery.iter().filter(|it| Resource::crds().is_kind_of(it)).map(node));
        let declared =
            self.objects.iter().filter(|it| Resource::namespaces().is_kind_of(it)).map(Object::name).collect_vec();
        let homes = self.objects.iter().map(Object::namespace).filter(|it| !it.is_empty() && !declared.contains(it));
        Ok(Staging { scenario, preamble, namespaces: homes.unique().map(String::from).collect() })
    }
}
