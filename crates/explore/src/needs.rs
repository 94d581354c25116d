//! What some policies need before they can judge anything, and did not come with.

use fencecheck_api::{Object, Resource, Subresource};
use fencecheck_case::{Bound, Installed};
use fencecheck_kinds::{binding_for, is_a_dns_label, is_custom_group, namespace, stub_crd};
use fencecheck_policy::{Input, Reads};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::params;

const BUILT_IN_NAMESPACES: [&str; 4] = ["default", "kube-system", "kube-public", "kube-node-lease"];

/// The objects that go around the policies' own file.
#[derive(Default)]
pub struct Needs {
    /// The CRDs and namespaces, which come before that file.
    pub before: Vec<Value>,
    /// The bindings, which come after it.
    pub bindings: Vec<Value>,
    /// The params. The policies may judge these too, so they have to be stored past them.
    pub params: Vec<Value>,
    /// The params that came with a status, which `apply` drops.
    pub with_status: Vec<Value>,
    /// What was made up and deserves a look.
    pub guesses: Vec<Guess>,
}

/// Something that was made up.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Guess {
    /// A binding for the policy of this name.
    Binding(String),
    /// Params for it.
    Params(String),
    /// A CRD for this kind.
    Crd(String),
}

impl std::fmt::Display for Guess {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Binding(policy) => write!(f, "a binding for {policy}"),
            Self::Params(policy) => write!(f, "the params of {policy}"),
            Self::Crd(kind) => write!(f, "a CRD for {kind}, with no schema"),
        }
    }
}

fn plural_of(kind: &str) -> String {
    match kind.to_lowercase() {
        lower if lower.ends_with(['s', 'x']) || lower.ends_with("ch") => lower + "es",
        lower if lower.ends_with('y') && !lower.ends_with("ay") && !lower.ends_with("ey") => {
            format!("{}ies", &lower[..lower.len() - 1])
        }
        lower => lower + "s",
    }
}

fn is_a_kind(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_uppercase())
        && text.len() < 60
        && text.chars().all(|c| c.is_ascii_alphanumeric())
}

/// `named` are the kinds that the policy spells out.
fn kind_of(plural: &str, named: &[&str]) -> String {
    let endings = [("ies", "y"), ("sses", "ss"), ("xes", "x"), ("ches", "ch"), ("s", ""), ("", "")];
    let singular =
        endings.iter().find_map(|(many, one)| Some(format!("{}{one}", plural.strip_suffix(many)?))).unwrap_or_default();
    let guessed = || singular.chars().take(1).flat_map(char::to_uppercase).chain(singular.chars().skip(1)).collect();
    named.iter().find(|kind| plural_of(kind) == plural).map_or_else(guessed, |kind| (*kind).to_owned())
}

fn kinds_named(reads: &Reads) -> Vec<&str> {
    let paths = [(Input::Object, &["kind"][..]), (Input::OldObject, &["kind"]), (Input::Request, &["kind", "kind"])];
    paths.iter().flat_map(|(input, path)| reads.compared_with(*input, path)).filter(|text| is_a_kind(text)).collect()
}

/// The version, the scope and the subresources that a policy's rules give a kind.
fn as_ruled(plural: String, rule: &Value, rules: &[Value]) -> Resource {
    let version = Some(rule.text("/apiVersions/0")).filter(|version| *version != "*").unwrap_or("v1").into();
    let has_status = rules.iter().any(|rule| rule.texts("/resources").contains(&format!("{plural}/status").as_str()));
    let subresources = Vec::from_iter(has_status.then(|| Subresource { name: "status".into(), verbs: Vec::new() }));
    Resource { version, plural, namespaced: rule["scope"] != "Cluster", subresources, ..Resource::default() }
}

impl Needs {
    /// `objects` are all that came with the policies.
    pub fn of(objects: &[Value]) -> Self {
        let mut needs = Self::default();
        for Bound { policy, .. } in
            Installed::declared_in(objects.iter().cloned()).bound().iter().filter(|bound| bound.binding.is_none())
        {
            needs.add_binding(policy, objects);
        }
        let all = Installed::declared_in(objects.iter().chain(&needs.bindings).cloned()).bound();
        all.iter().for_each(|bound| needs.add_matched_kinds(bound, objects));
        for bound in &all {
            let readers =
                all.iter().filter(|other| other.policy["spec"]["paramKind"] == bound.policy["spec"]["paramKind"]);
            needs.add_params(bound, &Reads::together(readers.map(|reader| Reads::of(&reader.policy))), objects);
        }
        let is_params =
            |object: &&Value| all.iter().any(|bound| bound.policy["spec"]["paramKind"].kind() == object.kind());
        needs.with_status =
            objects.iter().filter(is_params).filter(|params| params["status"].is_object()).cloned().collect();
        needs.add_namespaces(objects);
        needs.guesses = std::mem::take(&mut needs.guesses).into_iter().unique().collect();
        needs
    }

    fn crd<'a>(&'a self, objects: &'a [Value], is_wanted: impl Fn(&Value) -> bool) -> Option<&'a Value> {
        objects.iter().chain(&self.before).find(|object| Resource::crds().is_kind_of(object) && is_wanted(object))
    }

    fn crd_of<'a>(&'a self, objects: &'a [Value], kind: &Value) -> Option<&'a Value> {
        self.crd(objects, |crd| crd.text("/spec/names/kind") == kind.kind() && crd.text("/spec/group") == kind.group())
    }

    fn add_crd(&mut self, kind: &Resource) {
        self.before.push(stub_crd(kind));
        self.guesses.push(Guess::Crd(kind.full_name()));
    }

    fn add_binding(&mut self, policy: &Value, objects: &[Value]) {
        let kind = &policy["spec"]["paramKind"];
        let given = objects.iter().find(|object| object.kind() == kind.kind());
        let mut params = given.cloned().unwrap_or_else(|| json!({"metadata": {"name": "params"}}));
        let is_built_in = !is_custom_group(kind.group()) && !matches!(kind.kind(), "Namespace" | "Node");
        if self.crd_of(objects, kind).map_or(is_built_in, |crd| crd["spec"]["scope"] == "Namespaced")
            && params.namespace().is_empty()
        {
            params["metadata"]["namespace"] = "default".into();
        }
        self.bindings.push(binding_for(policy, kind.is_object().then_some(&params)));
        self.guesses.push(Guess::Binding(policy.name().into()));
    }

    fn add_matched_kinds(&mut self, Bound { policy, .. }: &Bound, objects: &[Value]) {
        let (reads, rules) = (Reads::of(policy), policy.list("/spec/matchConstraints/resourceRules"));
        let named = kinds_named(&reads);
        for rule in rules {
            let groups = rule.texts("/apiGroups").into_iter().filter(|group| is_custom_group(group));
            for (group, resource) in groups.cartesian_product(rule.texts("/resources")) {
                for plural in self.plurals_for(group, resource, &named, objects) {
                    let kind = Resource {
                        group: group.into(),
                        kind: kind_of(&plural, &named),
                        ..as_ruled(plural, rule, rules)
                    };
                    if self.crd(objects, |crd| crd.name() == kind.full_name()).is_none() {
                        self.add_crd(&kind);
                    }
                }
            }
        }
    }

    /// A wildcard stands for the kinds that are `named`, and for any one where its group has none.
    fn plurals_for(&self, group: &str, resource: &str, named: &[&str], objects: &[Value]) -> Vec<String> {
        let lacks = |pointer: &str, text: &str| self.crd(objects, |crd| crd.text(pointer) == text).is_none();
        let missing = named.iter().copied().filter(|kind| lacks("/spec/names/kind", kind));
        match resource.split('/').next().unwrap_or_default() {
            "*" => lacks("/spec/group", group).then_some("Sample").into_iter().chain(missing).map(plural_of).collect(),
            plural => Vec::from_iter(is_a_dns_label(plural).then(|| plural.to_owned())),
        }
    }

    fn add_params(&mut self, Bound { policy, binding, .. }: &Bound, reads: &Reads, objects: &[Value]) {
        let (kind, reference) = (
            &policy["spec"]["paramKind"],
            binding.as_ref().map_or(&Value::Null, |binding| &binding["spec"]["paramRef"]),
        );
        let given = objects
            .iter()
            .chain(&self.params)
            .filter(|object| kind.is_object() && object.kind() == kind.kind())
            .cloned()
            .collect_vec();
        if is_custom_group(kind.group()) && self.crd_of(objects, kind).is_none() {
            let namespaced =
                reference["namespace"].is_string() || given.iter().any(|params| !params.namespace().is_empty());
            let (group, version) = kind.text("/apiVersion").split_once('/').unwrap_or_default();
            let (name, plural) = (kind.kind().into(), plural_of(kind.kind()));
            // A stand-in that was made for a rule had to guess the kind's name.
            match self.before.iter_mut().find(|crd| crd.name() == format!("{plural}.{group}")) {
                Some(crd) => crd["spec"]["names"]["kind"] = kind.kind().into(),
                None => self.add_crd(&Resource {
                    group: group.into(),
                    version: version.into(),
                    kind: name,
                    plural,
                    namespaced,
                    ..Resource::default()
                }),
            }
        }
        if !kind.is_object()
            || !reference.is_object()
            || given.iter().any(|params| reference["name"].as_str().is_none_or(|name| name == params.name()))
        {
            return;
        }
        let crd = self.crd_of(objects, kind);
        let mut params = params::made_up(kind, reference, &reads.schema_of(&[Input::Params(0)]), crd);
        if crd.map_or(!matches!(kind.kind(), "Namespace" | "Node"), |crd| crd["spec"]["scope"] == "Namespaced") {
            params["metadata"]["namespace"] = reference["namespace"].as_str().unwrap_or("default").into();
        }
        self.params.push(params);
        self.guesses.push(Guess::Params(policy.name().into()));
    }

    fn add_namespaces(&mut self, objects: &[Value]) {
        let is_declared = |name: &str| {
            objects.iter().any(|object| Resource::namespaces().is_kind_of(object) && object.name() == name)
        };
        let homes = objects.iter().chain(&self.params).map(Object::namespace).unique();
        let missing =
            homes.filter(|name| !name.is_empty() && !BUILT_IN_NAMESPACES.contains(name) && !is_declared(name));
        self.before.extend(missing.map(namespace).collect_vec());
    }
}
