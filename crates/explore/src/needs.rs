//! What some policies need before they can judge anything, and did not come with.

use fencecheck_api::{Object, Resource};
use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::{Map, Value, json};

use crate::reads::guessed_schema;
use crate::repair::repair;
use crate::schema::Schema;
use crate::words::{Words, matching, selector_labels};

const NAME_LABEL: &str = "kubernetes.io/metadata.name";
const CUSTOM_GROUPS_OF_KUBERNETES: [&str; 3] =
    ["gateway.networking.k8s.io", "snapshot.storage.k8s.io", "autoscaling.k8s.io"];
const MOST_CONTEXTS: usize = 4;

/// The parts of a scenario that go around the policies' own file.
#[derive(Default)]
pub struct Needs {
    /// The scenario's `principals`.
    pub principals: Map<String, Value>,
    /// The objects to apply before that file.
    pub before: Vec<Value>,
    /// Those to apply after it.
    pub after: Vec<Value>,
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

fn is_custom(group: &str) -> bool {
    group.contains('.') && (!group.ends_with(".k8s.io") || CUSTOM_GROUPS_OF_KUBERNETES.contains(&group))
}

fn is_a_name(text: &str) -> bool {
    (1..=63).contains(&text.len())
        && text.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'))
        && !text.starts_with('-')
}

/// A CRD that takes any fields.
pub fn stub_crd(group: &str, version: &str, kind: &str, plural: &str, is_namespaced: bool) -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let mut crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group, "scope": if is_namespaced { "Namespaced" } else { "Cluster" }, "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
        },
    });
    if group.ends_with(".k8s.io") || group.ends_with(".kubernetes.io") {
        crd["metadata"]["annotations"] = json!({"api-approved.kubernetes.io": "unapproved, a stand-in"});
    }
    crd
}

/// The labels that satisfy a selector.
pub fn wanted_labels(selector: &Value) -> Vec<(String, String)> {
    let is_forbidden = |key: &str| {
        selector
            .list("/matchExpressions")
            .iter()
            .any(|it| it["key"] == key && matches!(it.text("/operator"), "NotIn" | "DoesNotExist"))
    };
    selector_labels(selector).into_iter().filter(|(key, _)| !is_forbidden(key)).collect()
}

/// A value for a param's field, from its name and from how it is read. `declared` is its schema in a CRD, if any.
fn param_value(name: &str, read: &Value, declared: &Value, is_text: bool) -> Value {
    let lower = name.to_lowercase();
    let has = |words: &[&str]| words.iter().any(|word| lower.contains(word));
    let number = if has(&["min"]) { 2 } else { 5 };
    match (declared["type"].as_str().unwrap_or(read.text("/type")), read.text("/format")) {
        ("object", _) => {
            let fields = read["properties"].as_object().into_iter().flatten();
            let fields = fields
                .filter(|(key, _)| !declared["properties"].is_object() || declared["properties"].get(key).is_some());
            let fields = fields.map(|(key, below)| {
                (
                    key.clone(),
                    param_value(
                        &format!("{key} {}", if below["type"] == "object" { "" } else { name }),
                        below,
                        &declared["properties"][key],
                        is_text,
                    ),
                )
            });
            fields.collect()
        }
        _ if declared["enum"].is_array() => declared["enum"][0].clone(),
        ("array", _) if !is_text => json!([param_value(name, &read["items"], &declared["items"], is_text)]),
        ("integer" | "number", _) if !is_text => number.into(),
        ("boolean", _) if !is_text => (!has(&["allow", "skip", "exempt", "disable"])).into(),
        (_, "number") => number.to_string().into(),
        (_, "regex") => "^[a-z]+$".into(),
        _ if has(&["memory", "storage"]) && !has(&["class"]) => format!("{number}00Mi").into(),
        (_, format) if format == "quantity" || has(&["cpu"]) => format!("{number}00m").into(),
        _ if has(&["regist", "repo", "image", "host", "domain"]) => {
            if has(&["exempt", "exclu"]) { "exempt.example" } else { "trusted.example" }.into()
        }
        _ if has(&["path"]) => "/chosen".into(),
        _ => "chosen".into(),
    }
}

impl Needs {
    /// `objects` are all that came with the policies.
    pub fn of(objects: &[Value]) -> Self {
        let policies = objects.iter().filter(|it| Resource::policies().is_kind_of(it)).collect_vec();
        let mut needs = Self::default();
        let mut bindings =
            objects.iter().filter(|it| Resource::policy_bindings().is_kind_of(it)).cloned().collect_vec();
        for policy in &policies {
            if bindings.iter().all(|it| it.text("/spec/policyName") != policy.name()) {
                bindings.push(needs.add_binding(policy, objects));
            }
        }
        let parts = policies.iter().copied().chain(&bindings).collect_vec();
        let words = Words::of(parts.iter().copied(), &[]);
        let namespaces = needs.add_namespaces(objects, &parts, &words);
        for policy in &policies {
            needs.add_matched_kinds(policy, objects, &words);
            for binding in bindings.iter().filter(|it| it.text("/spec/policyName") == policy.name()) {
                needs.add_params(policy, &policies, &binding["spec"]["paramRef"], objects, &namespaces);
            }
        }
        needs.add_principals(&words);
        needs
    }

    fn crd<'a>(&'a self, objects: &'a [Value], is_wanted: impl Fn(&Value) -> bool) -> Option<&'a Value> {
        objects.iter().chain(&self.before).find(|it| Resource::crds().is_kind_of(it) && is_wanted(it))
    }

    fn add_binding(&mut self, policy: &Value, objects: &[Value]) -> Value {
        let (kind, param_kind) = (Resource::policy_bindings(), &policy["spec"]["paramKind"]);
        let spec = json!({"policyName": policy.name(), "validationActions": ["Deny"]});
        let mut binding = json!({"apiVersion": kind.api_version(), "kind": kind.kind, "metadata": {"name": policy.name()}, "spec": spec});
        if param_kind.is_object() {
            let given = objects.iter().find(|it| it.kind() == param_kind.kind());
            let crd = self.crd(objects, |it| it.text("/spec/names/kind") == param_kind.kind());
            let mut reference =
                json!({"name": given.map_or("params", Object::name), "parameterNotFoundAction": "Deny"});
            let namespace = given.and_then(|it| it["metadata"]["namespace"].as_str());
            if crd
                .map_or(namespace.is_some() || !is_custom(param_kind.group()), |it| it["spec"]["scope"] == "Namespaced")
            {
                reference["namespace"] = namespace.unwrap_or("default").into();
            }
            binding["spec"]["paramRef"] = reference;
        }
        self.guesses.push(Guess::Binding(policy.name().into()));
        self.after.push(binding.clone());
        binding
    }

    /// Returns the names of those that requests may be made in.
    fn add_namespaces(&mut self, objects: &[Value], parts: &[&Value], words: &Words) -> Vec<String> {
        let mut all: IndexMap<String, Map<String, Value>> = IndexMap::new();
        let selectors = parts.iter().map(|part| &matching(part)["namespaceSelector"]).collect_vec();
        let policies_own = parts
            .iter()
            .filter(|it| Resource::policies().is_kind_of(it))
            .flat_map(|it| wanted_labels(&matching(it)["namespaceSelector"]))
            .collect_vec();
        let mut add = |name: &str, labels: Vec<(String, String)>| {
            let name = labels.iter().find(|(key, _)| key == NAME_LABEL).map_or(name, |(_, own)| own).to_owned();
            all.entry(name).or_default().extend(
                labels.into_iter().filter(|(key, _)| key != NAME_LABEL).map(|(key, value)| (key, value.into())),
            );
        };
        let matched =
            selectors.iter().map(|it| [policies_own.clone(), wanted_labels(it)].concat()).filter(|it| !it.is_empty());
        let matched = matched.map(|labels| labels.into_iter().unique().collect_vec()).unique().collect_vec();
        matched.iter().zip(1..).for_each(|(labels, number)| add(&format!("matched-{number}"), labels.clone()));
        let base = matched.last().into_iter().flatten().filter(|(key, _)| key != NAME_LABEL).cloned().collect_vec();
        let exempting = selectors
            .iter()
            .flat_map(|it| selector_labels(it).into_iter().filter(|label| !wanted_labels(it).contains(label)));
        exempting
            .unique()
            .zip(1..)
            .for_each(|(label, number)| add(&format!("exempt-{number}"), [base.clone(), vec![label]].concat()));
        if words.mentions("namespaceObject") {
            let keys = words.keys_of("labels").into_iter().take(2).collect_vec();
            let values = |key: &String| {
                words
                    .texts_near(key)
                    .into_iter()
                    .filter(|it| is_a_name(it) && !it.ends_with('-'))
                    .take(2)
                    .chain(["other"])
                    .map(|it| (key.clone(), it.to_owned()))
                    .collect_vec()
            };
            keys.iter()
                .flat_map(values)
                .zip(1..)
                .for_each(|(label, number)| add(&format!("labelled-{number}"), [base.clone(), vec![label]].concat()));
        }
        let named = words
            .texts_near("namespace")
            .into_iter()
            .filter(|it| words.mentions("namespace") && is_a_name(it))
            .take(MOST_CONTEXTS);
        named.for_each(|name| add(&if name.ends_with('-') { format!("{name}a") } else { name.into() }, base.clone()));
        let homes =
            objects.iter().map(Object::namespace).chain(parts.iter().map(|it| it.text("/spec/paramRef/namespace")));
        homes.filter(|it| !it.is_empty()).for_each(|name| add(name, Vec::new()));

        let names = all.keys().cloned().chain(["default".into()]).unique().collect();
        all.retain(|name, _| !["default", "kube-system", "kube-public", "kube-node-lease"].contains(&name.as_str()));
        all.retain(|name, _| !objects.iter().any(|it| Resource::namespaces().is_kind_of(it) && it.name() == name));
        for (name, labels) in all {
            let metadata =
                if labels.is_empty() { json!({"name": name}) } else { json!({"name": name, "labels": labels}) };
            self.before.push(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
        }
        names
    }

    fn add_matched_kinds(&mut self, policy: &Value, objects: &[Value], words: &Words) {
        for rule in policy.list("/spec/matchConstraints/resourceRules") {
            let (groups, plurals) = (rule.texts("/apiGroups"), rule.texts("/resources"));
            for (group, plural) in
                groups.iter().filter(|it| is_custom(it)).cartesian_product(plurals.iter().filter(|it| is_a_name(it)))
            {
                if self.crd(objects, |it| it.name() == format!("{plural}.{group}")).is_none() {
                    let singular = plural
                        .strip_suffix("ies")
                        .map_or_else(|| plural.trim_end_matches('s').into(), |stem| format!("{stem}y"));
                    let mentioned =
                        words.texts_near("kind").into_iter().find(|it| it.to_lowercase() == singular).map(String::from);
                    let kind = mentioned.unwrap_or_else(|| {
                        singular.chars().take(1).flat_map(char::to_uppercase).chain(singular.chars().skip(1)).collect()
                    });
                    let version = Some(rule.text("/apiVersions/0")).filter(|it| *it != "*").unwrap_or("v1");
                    self.before.push(stub_crd(group, version, &kind, plural, rule["scope"] != "Cluster"));
                    self.guesses.push(Guess::Crd(format!("{plural}.{group}")));
                }
            }
        }
    }

    fn add_params(
        &mut self,
        policy: &Value,
        policies: &[&Value],
        reference: &Value,
        objects: &[Value],
        namespaces: &[String],
    ) {
        let kind = &policy["spec"]["paramKind"];
        if !kind.is_object() || !reference.is_object() {
            return;
        }
        let is_its_crd =
            |it: &Value| it.text("/spec/names/kind") == kind.kind() && it.text("/spec/group") == kind.group();
        let given = objects
            .iter()
            .chain(&self.before)
            .chain(&self.after)
            .filter(|it| it.kind() == kind.kind())
            .cloned()
            .collect_vec();
        if is_custom(kind.group()) && self.crd(objects, is_its_crd).is_none() {
            let is_namespaced = reference["namespace"].is_string() || given.iter().any(|it| !it.namespace().is_empty());
            let version = kind.text("/apiVersion").rsplit('/').next().unwrap_or_default();
            self.before.push(stub_crd(
                kind.group(),
                version,
                kind.kind(),
                &format!("{}s", kind.kind().to_lowercase().trim_end_matches('s')),
                is_namespaced,
            ));
            self.guesses.push(Guess::Crd(kind.kind().into()));
        }
        if given.iter().any(|it| reference["name"].as_str().is_none_or(|name| name == it.name())) {
            return;
        }
        let crd = self.crd(objects, is_its_crd).cloned().unwrap_or_default();
        let declared = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        let readers = policies.iter().copied().filter(|it| it["spec"]["paramKind"] == *kind);
        let mut content = param_value("", &guessed_schema(readers, "params"), declared, kind.kind() == "ConfigMap");
        if kind.kind() == "ConfigMap" && !content["data"].is_object() {
            content["data"] = json!({"chosen": "chosen"});
        }
        repair(&mut content, declared, &Schema::new(Value::Null, Value::Null));
        let mut param = json!({"apiVersion": kind["apiVersion"], "kind": kind.kind(), "metadata": {"name": reference["name"].as_str().unwrap_or("params")}});
        wanted_labels(&reference["selector"])
            .into_iter()
            .for_each(|(key, value)| param["metadata"]["labels"][key] = value.into());
        for (key, value) in content.as_object().into_iter().flatten() {
            param.as_object_mut().map(|fields| fields.entry(key).or_insert(value.clone()));
        }
        if crd["spec"]["scope"] == "Cluster" {
            self.after.push(param);
        } else {
            for home in reference["namespace"].as_str().map_or(namespaces.to_vec(), |only| vec![only.into()]) {
                param["metadata"]["namespace"] = home.into();
                // The policy may judge its own params, and fails while they are missing.
                let needs_their_file = objects
                    .iter()
                    .any(|it| is_its_crd(it) || it.kind() == "Namespace" && it.name() == param.namespace());
                if needs_their_file { &mut self.after } else { &mut self.before }.push(param.clone());
            }
        }
        self.guesses.push(Guess::Params(policy.name().into()));
    }

    fn add_principals(&mut self, words: &Words) {
        if !words.mentions("userInfo") && !words.mentions("authorizer") {
            return;
        }
        let named = |field: &str| {
            let texts = words
                .texts_near(field)
                .into_iter()
                .filter(|it| words.mentions(field) && !it.contains([' ', '^', '$']))
                .take(MOST_CONTEXTS);
            texts.map(|it| if it.ends_with([':', '-']) { format!("{it}sample") } else { it.into() }).collect_vec()
        };
        let is_whole = |name: &String| !name.starts_with("system:serviceaccount:") || name.matches(':').count() == 3;
        let users = named("username")
            .into_iter()
            .map(|name| json!({"user": if is_whole(&name) { name } else { format!("{name}:sample") }}));
        let members = named("groups").into_iter().map(|group| json!({"user": "member", "groups": [group]}));
        self.principals.insert("someone".into(), json!({"user": "someone"}));
        self.principals.extend(users.zip(1..).map(|(it, number)| (format!("user-{number}"), it)));
        self.principals.extend(members.zip(1..).map(|(it, number)| (format!("member-{number}"), it)));
        let (group, metadata) = (Resource::roles().group, json!({"name": "writers"}));
        let verbs = ["get", "create", "update", "patch", "delete", "bind", "escalate"];
        let subjects =
            self.principals.values().map(|it| json!({"kind": "User", "name": it["user"]})).unique().collect_vec();
        self.before.extend([
            json!({"apiVersion": format!("{group}/v1"), "kind": "ClusterRole", "metadata": metadata, "rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": verbs}]}),
            json!({"apiVersion": format!("{group}/v1"), "kind": "ClusterRoleBinding", "metadata": metadata, "roleRef": {"kind": "ClusterRole", "name": "writers"}, "subjects": subjects}),
        ]);
    }
}
