//! The enforcers under survey, with what comes with them.

use std::path::Path;

use anyhow::{Result, bail};
use fencecheck_api::{Object, Resource};
use fencecheck_case::{Gap, Installed, is_enforcer};
use fencecheck_cluster::Tools;
use fencecheck_engines::Options;
use fencecheck_kinds::binding_for;
use fencecheck_manifest::{Node, Problem, Source, documents};
use fencecheck_runner::{PolicySet, declared_objects, require_unique_names};
use fencecheck_scenario::{Folder, Scenario, applying, load};
use itertools::Itertools;
use serde_json::{Value, json};

/// Manifests, or a scenario whose setup installs them and may start a webhook.
#[derive(Default)]
pub struct Policies {
    name: String,
    scenario: Option<Scenario>,
    pub(crate) nodes: Vec<Node>,
    pub(crate) objects: Vec<Value>,
    /// What each report of their verdicts must say.
    pub(crate) notes: Vec<String>,
    /// The same with the CEL of each template in place of its Rego, which gives the search something to aim at.
    pub(crate) in_cel: Option<Box<Self>>,
}

/// A scenario that installs some policies.
pub(crate) struct Staging {
    pub scenario: Scenario,
    /// How many actions of its setup come before the first enforcer.
    pub preamble: usize,
    /// The namespaces that its manifests are in, and do not declare.
    pub namespaces: Vec<String>,
    pub declared_namespaces: Vec<String>,
    /// An apply drops their status.
    pub params_with_status: Vec<Value>,
}

fn is_a_scenario(file: &Path) -> bool {
    let first =
        Source::read(file, "").and_then(|source| documents(&source)).ok().and_then(|all| all.into_iter().next());
    first.is_some_and(|it| it.get("version").is_some() && it.get("apiVersion").is_none())
}

/// The sentence for an idle binding.
pub(crate) fn lacks_its_policy(binding: &Value) -> String {
    format!("binding {} names policy {}, which was not supplied", binding.name(), binding.text("/spec/policyName"))
}

/// The manifests at a path, or those that the setup of the scenario there applies.
pub async fn manifests_of_policies(
    folder: &Folder,
    path: &Path,
    options: Options,
    tools: &Tools,
) -> Result<(PolicySet, Option<Scenario>)> {
    let (file, mut scenario) = (folder.path.join(path), None);
    let set = if file.is_file() && is_a_scenario(&file) {
        if options.enforces || options.prefers_rego {
            let cause = "is a scenario, so `enforce` and `rego` on its `apply` take the place of --enforce and rego:";
            bail!(Problem::new(format!("{} {cause}", folder.name_of(path))));
        }
        let scenario = scenario.insert(load(&file, folder.name_of(path).as_ref())?);
        (scenario.steps, scenario.control) = (Vec::new(), None);
        declared_objects(scenario, tools).await?
    } else {
        PolicySet::read(folder, path, options, tools).await?
    };
    for (node, object) in set.manifests.iter().map(|node| (node, node.json())) {
        if is_enforcer(&object) && !object["spec"].is_object() && object["webhooks"].is_null() {
            bail!(node.at.problem(format!("this {} has no `spec`", object.kind())));
        }
    }
    Ok((set, scenario))
}

impl Policies {
    /// Reads what `apply` takes, or a scenario file.
    pub async fn read(folder: &Folder, path: &Path, options: Options, tools: &Tools) -> Result<Self> {
        let (name, (set, scenario)) =
            (folder.name_of(path), manifests_of_policies(folder, path, options, tools).await?);
        if scenario.is_none() {
            require_unique_names(&set.manifests)?;
        }
        let in_cel = set.in_cel()?.filter(|_| scenario.is_none()).map(|nodes| Box::new(Self::of(&name, nodes)));
        Ok(Self { scenario, notes: set.notes(), in_cel, ..Self::of(&name, set.manifests) })
    }

    fn of(name: &str, nodes: Vec<Node>) -> Self {
        let objects = nodes.iter().map(Node::json).filter(|object| object["metadata"].is_object()).collect();
        Self { name: name.into(), nodes, objects, ..Self::default() }
    }

    /// The form that the search looks into.
    pub(crate) fn searched(&self) -> &Self {
        self.in_cel.as_deref().unwrap_or(self)
    }

    /// Leaves out each untranslated validation that both sides have, since it changes no answer.
    pub fn forget_shared_gaps(sides: &mut [Self; 2]) {
        let original = |object: &Value| Gap::of(object).filter(|gap| !gap.mutates).map(|gap| gap.original);
        let [old, new] = sides.each_ref().map(|side| side.objects.iter().filter_map(original).collect_vec());
        let is_kept = |object: &Value| original(object).is_none_or(|it| !old.contains(&it) || !new.contains(&it));
        let has_more = |side: &Self| side.objects.iter().any(|it| is_enforcer(it) && is_kept(it));
        if sides.iter().any(has_more) && sides.iter().all(|side| side.scenario.is_none()) {
            for side in sides {
                side.objects.retain(is_kept);
                side.nodes.retain(|node| is_kept(&node.json()));
            }
        }
    }

    /// What they would install.
    pub(crate) fn declared(&self) -> Installed {
        Installed::declared_in(self.objects.iter().filter(|it| is_enforcer(it)).cloned())
    }

    /// Fails when neither these nor `others` can judge anything.
    pub(crate) fn require_an_enforcer(&self, others: &Self) -> Result<(), Problem> {
        let may_have_one = |it: &Self| it.scenario.is_some() || it.declared().holders().next().is_some();
        let cause = format!("{} holds no admission policy or webhook configuration", self.name);
        let cause = [&cause].into_iter().chain(&self.notes).join("\n");
        if may_have_one(self) || may_have_one(others) { Ok(()) } else { Err(Problem::new(cause)) }
    }

    /// Whether an object is of the kind of some policy's params.
    pub(crate) fn takes_as_param(&self, object: &Value) -> bool {
        let mut kinds = self.objects.iter().filter(|it| is_enforcer(it)).map(|it| &it["spec"]["paramKind"]);
        kinds.any(|kind| kind.is_object() && kind.kind() == object.kind() && kind.group() == object.group())
    }

    /// Fails when a param or a namespace among some manifests contradicts another, or one of these. The server keeps one.
    pub(crate) fn require_agreement(&self, manifests: Vec<Node>) -> Result<(), Problem> {
        let own = self.nodes.iter().filter(|_| self.scenario.is_none()).cloned();
        require_unique_names(&own.chain(manifests).collect_vec())
    }

    /// Each binding whose policy is neither among these nor among `others`.
    pub(crate) fn idle_bindings(&self, others: &Self) -> Vec<&Value> {
        let is_idle = |binding: &&Value| {
            let (kind, policy) = (binding.kind().strip_suffix("Binding"), binding.text("/spec/policyName"));
            let mut all = self.objects.iter().chain(&others.objects);
            kind.is_some_and(|kind| !all.any(|it| it.kind() == kind && it.name() == policy))
        };
        self.objects.iter().filter(|it| is_enforcer(it) && self.scenario.is_none()).filter(is_idle).collect()
    }

    /// A binding for each policy that has none on either side: one of `spare`, or else a new one that denies.
    pub(crate) fn missing_bindings(
        &self,
        other: &Self,
        spare: &[Value],
        made_up: &mut Vec<String>,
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
            let mut wanted = None;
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
                wanted = Some(json!({"metadata": {"name": given.name(), "namespace": home}}));
            }
            made_up.push(format!("a binding that enforces policy {name} everywhere, as it has no binding"));
            let is_taken = all.clone().chain(spare).any(|it| it.kind() == kind && it.name() == name);
            let mut binding = binding_for(policy, wanted.as_ref());
            binding["metadata"]["name"] = if is_taken { format!("{name}-everywhere") } else { name.into() }.into();
            bindings.push(binding);
        }
        Ok(bindings)
    }

    /// `scenery` is what will be stored beside them.
    pub(crate) fn staging(&self, bindings: &[Value], scenery: &[Value]) -> Result<Staging> {
        let nowhere = Source::new(format!("(made for {})", self.name), "").at(0..0);
        let node = |object: &Value| Node::from_json(object, &nowhere);
        let own = self.nodes.iter().filter(|_| self.scenario.is_none()).cloned();
        let (mut enforcers, others): (Vec<_>, Vec<_>) = own.partition(|it| is_enforcer(&it.json()));
        enforcers.extend(bindings.iter().map(node));
        let preamble = usize::from(!others.is_empty());
        let mut scenario = self.scenario.clone().map_or_else(|| applying(&self.name, vec![others, enforcers]), Ok)?;
        scenario.server.only_judges = true;
        scenario.definitions.extend(scenery.iter().filter(|it| Resource::crds().is_kind_of(it)).map(node));
        let declared =
            self.objects.iter().filter(|it| Resource::namespaces().is_kind_of(it)).map(Object::name).collect_vec();
        let homes = self.objects.iter().map(Object::namespace).filter(|it| !it.is_empty() && !declared.contains(it));
        let namespaces = homes.unique().map(String::from).collect();
        let has_status =
            |object: &&Value| self.scenario.is_none() && self.takes_as_param(object) && object["status"].is_object();
        Ok(Staging {
            params_with_status: self.objects.iter().filter(has_status).cloned().collect(),
            scenario,
            preamble,
            namespaces,
            declared_namespaces: declared.into_iter().map(String::from).collect(),
        })
    }
}
