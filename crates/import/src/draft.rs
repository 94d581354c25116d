//! A scenario before it is written: tests that can share one cluster, with all that they need on it.

use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::rc::Rc;

use fencecheck_api::{Access, Object, Resource};
use fencecheck_events::{Carrying, ImportReport};
use fencecheck_identity::User;
use fencecheck_kinds::{binding_for, prerequisites};
use fencecheck_manifest::{Problem, to_yaml};
use fencecheck_policy::Reads;
use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::{Map, Value, json};

use crate::step::{slug, step};
use crate::suite::{Suite, Test};

const BUILT_IN_NAMESPACES: [&str; 4] = ["default", "kube-system", "kube-public", "kube-node-lease"];

/// What must be true of the cluster, by what it is about. Null is an object that must not be there.
type World = IndexMap<String, Value>;

pub(crate) struct Draft {
    pub name: String,
    pub suite: Rc<Suite>,
    pub tests: Vec<Test>,
    /// What a reader of the file must know.
    pub remarks: Vec<String>,
}

fn home(object: &Value) -> &str {
    if object.namespace().is_empty() { "default" } else { object.namespace() }
}

fn bare_namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

/// The admin is in `system:masters`, which a policy that looks at the caller could notice.
fn user_of(suite: &Suite, test: &Test) -> Option<User> {
    let asks_who = suite
        .original
        .as_ref()
        .map_or_else(|| Reads::of(&suite.policy).caller(), |it| it.mentions("userInfo") || it.mentions("subjects"));
    let user = test.user.clone().or(asks_who.then(User::default))?;
    Some(if user.username.is_empty() { User { username: "someone".into(), ..user } } else { user })
}

fn world_of(suite: &Suite, test: &Test) -> World {
    let (mut world, subject) = (World::new(), test.subject());
    let key =
        |it: &Value| format!("{} {} {}", it.kind(), if it.kind() == "Namespace" { "" } else { home(it) }, it.name());
    if test.kind.namespaced {
        let mut namespace = test.namespace.clone().unwrap_or_else(|| bare_namespace(""));
        namespace["metadata"]["name"] = home(subject).into();
        world.insert(key(&namespace), namespace);
    }
    // The step that adds ephemeral containers stores its own Pod, which no other test may meet.
    let own = test.ephemeral.as_ref().map(|ephemeral| ephemeral.pair.into());
    world.insert(key(subject), test.old.clone().or(own).unwrap_or_default());
    world.extend(test.inventory.iter().map(|object| (key(object), object.clone())));
    world.insert("=inventory".into(), test.inventory.iter().map(key).collect());
    world.extend(test.params.iter().map(|it| (key(it), it.clone())));
    world.insert("=params".into(), test.params.as_ref().map(key).into());
    world.extend(user_of(suite, test).map(|user| (format!("=grants {}", user.username), json!(test.grants))));
    world
}

/// The roles that let a user send its tests' requests, and that stand in for the mock authorizer.
fn roles(actor: &str, user: &User, tests: &[&Test]) -> Vec<Value> {
    let own = tests.iter().map(|test| Access {
        verb: if test.connect.is_some() {
            "create".into()
        } else if test.as_patch().is_some() || test.added_containers().is_some() {
            "patch".into()
        } else {
            test.operation().to_lowercase()
        },
        group: test.kind.group.clone(),
        resource: test.kind.plural.clone(),
        subresource: if test.connect.is_some() && test.subresource.is_empty() {
            "exec".into()
        } else if test.added_containers().is_some() {
            "ephemeralcontainers".into()
        } else {
            test.subresource.clone()
        },
        namespace: if test.kind.namespaced { home(test.subject()).into() } else { String::new() },
        name: String::new(),
    });
    // Without these, RBAC refuses a role or a binding that grants more than its author has.
    let escalating = tests.iter().filter(|it| it.kind.group == Resource::roles().group).flat_map(|it| {
        ["bind", "escalate"].map(|verb| Access {
            verb: verb.into(),
            group: it.kind.group.clone(),
            resource: "*".into(),
            ..Access::default()
        })
    });
    let all = own.chain(escalating).chain(tests.iter().flat_map(|it| it.grants.iter().cloned()));
    let rule = |it: Access| {
        let resource = format!("{}/{}", it.resource, it.subresource).trim_end_matches('/').to_owned();
        let mut rule = json!({"apiGroups": [it.group], "resources": [resource], "verbs": [it.verb]});
        if !it.name.is_empty() {
            rule["resourceNames"] = json!([it.name]);
        }
        (it.namespace, rule)
    };
    let in_namespace = |(namespace, rules): (String, Vec<Value>)| {
        let (version, name) = (Resource::roles().api_version(), format!("imported-{actor}"));
        let (kind, metadata) = match namespace.as_str() {
            "" => ("ClusterRole", json!({"name": name})),
            _ => ("Role", json!({"name": name, "namespace": namespace})),
        };
        let (role, subjects) = (json!({"kind": kind, "name": name}), json!([{"kind": "User", "name": user.username}]));
        [
            json!({"apiVersion": version, "kind": kind, "metadata": metadata, "rules": rules}),
            json!({"apiVersion": version, "kind": format!("{kind}Binding"), "metadata": metadata, "roleRef": role, "subjects": subjects}),
        ]
    };
    all.map(rule).unique().into_group_map().into_iter().sorted_by(|a, b| a.0.cmp(&b.0)).flat_map(in_namespace).collect()
}

/// `name`, or the first of `name-2` and so on that is free.
fn unique(name: String, taken: &mut HashSet<String>) -> String {
    let numbered = (2..).map(|number| format!("{name}-{number}"));
    [name.clone()].into_iter().chain(numbered).find(|it| taken.insert(it.clone())).unwrap_or_default()
}

fn documents<'a>(objects: impl IntoIterator<Item = &'a Value>) -> String {
    objects.into_iter().map(to_yaml).join("---\n")
}

/// A line of comment for each remark, which may have line breaks of its own.
pub(crate) fn comments(remarks: impl IntoIterator<Item = String>) -> String {
    let words = |remark: &str| {
        remark.split(|c: char| c.is_whitespace() || c.is_control()).filter(|it| !it.is_empty()).join(" ")
    };
    remarks.into_iter().map(|remark| format!("# {}\n", words(&remark))).collect()
}

/// `around` is the file of what comes before the policy.
fn setup(suite: &Suite, around: Option<String>, policy: Vec<String>) -> Value {
    let mut apply = json!({"apply": around.into_iter().chain(policy).collect_vec()});
    if suite.original.as_ref().is_some_and(|original| original.only_audits) {
        apply["enforce"] = true.into();
    }
    json!([apply])
}

impl Draft {
    /// Tests that need different params, namespace labels or old objects go into different scenarios.
    pub(crate) fn all_of(mut suite: Suite, names: &mut HashSet<String>) -> (Vec<Self>, Vec<ImportReport>) {
        let (tests, suite) = (std::mem::take(&mut suite.tests), Rc::new(suite));
        let (mut groups, mut left_out): (Vec<(World, Vec<Test>)>, _) = (Vec::new(), Vec::new());
        for test in tests {
            if let Some(flaw) = &test.flaw {
                left_out.push(test.report(Carrying::NotCarried, "", flaw));
                continue;
            }
            let needs = world_of(&suite, &test);
            let fits = |(world, _): &&mut (World, _)| {
                needs.iter().all(|(key, it)| world.get(key).is_none_or(|other| other == it))
            };
            match groups.iter_mut().find(fits) {
                Some((world, tests)) => {
                    world.extend(needs);
                    tests.push(test);
                }
                None => groups.push((needs, vec![test])),
            }
        }
        let remarks =
            left_out.iter().map(|it| format!("TODO: `{}` was not carried over: {}", it.case, it.detail)).collect_vec();
        let draft = |((_, tests), at): ((World, Vec<Test>), usize)| Self {
            name: unique(slug(suite.policy.name()), names),
            suite: Rc::clone(&suite),
            tests,
            remarks: if at == 0 { remarks.clone() } else { Vec::new() },
        };
        (groups.into_iter().zip(0..).map(draft).collect(), left_out)
    }

    /// What is added for all of its tests, and for this one.
    pub(crate) fn repairs_of(&self, test: &Test) -> Vec<String> {
        let role =
            user_of(&self.suite, test).map(|user| format!("gave {} the RBAC to send the request", user.username));
        let mock = (!test.grants.is_empty()).then(|| "made RBAC of the mock authorizer's answers".into());
        let is_missing =
            test.kind.namespaced && test.namespace.is_none() && !BUILT_IN_NAMESPACES.contains(&home(test.subject()));
        let namespace = is_missing.then(|| format!("made namespace {}", home(test.subject())));
        self.suite
            .repairs
            .iter()
            .chain(&test.repairs)
            .cloned()
            .chain(role)
            .chain(mock)
            .chain(namespace)
            .unique()
            .collect()
    }

    /// Everything that is on the cluster before the policy is.
    fn surroundings(&self, actors: &IndexMap<String, User>) -> Vec<Value> {
        let (suite, tests) = (&*self.suite, &self.tests);
        let world: World = tests.iter().flat_map(|test| world_of(suite, test)).collect();
        let stored = world.iter().filter(|(key, it)| !key.starts_with('=') && it.is_object()).map(|(_, it)| it.clone());
        let pods = tests
            .iter()
            .flat_map(|it| it.object.iter().chain(&it.old).chain(&it.inventory).chain(&it.expected.result))
            .map(|pod| {
                let mut pod = pod.clone();
                pod["metadata"]["namespace"] = home(&pod).to_owned().into();
                pod
            });
        let of_actor = |(actor, user): (&String, &User)| {
            roles(actor, user, &tests.iter().filter(|it| user_of(suite, it).as_ref() == Some(user)).collect_vec())
        };
        let needed = pods.flat_map(|pod| prerequisites(&pod)).chain(actors.iter().flat_map(of_actor));
        let mut all = suite.around.iter().cloned().chain(needed).chain(stored).unique().collect_vec();
        let has = |name: &str| all.iter().any(|it| it.kind() == "Namespace" && it.name() == name);
        let missing = all
            .iter()
            .map(Object::namespace)
            .filter(|it| !it.is_empty() && !has(it))
            .unique()
            .map(bare_namespace)
            .collect_vec();
        all.extend(missing);
        all.retain(|it| !BUILT_IN_NAMESPACES.iter().any(|name| *it == bare_namespace(name)));
        all.sort_by_key(|it| !matches!(it.kind(), "Namespace" | "CustomResourceDefinition"));
        all
    }

    /// Writes the scenario's folder anew.
    pub(crate) fn write(&self, folder: &Path) -> Result<(), Problem> {
        let cannot = |error: std::io::Error| Problem::new(format!("cannot write {}: {error}", folder.display()));
        fs::remove_dir_all(folder).ok();
        fs::create_dir_all(folder.join("objects")).map_err(cannot)?;
        let (suite, mut taken) = (&*self.suite, HashSet::from(["admin".to_owned()]));
        let users = self.tests.iter().filter_map(|it| user_of(suite, it)).unique_by(|it| json!(it));
        let actors: IndexMap<_, _> = users
            .map(|it| (unique(slug(it.username.rsplit(':').next().unwrap_or_default()), &mut taken), it))
            .collect();
        let (mut files, mut steps, mut taken) = (Vec::new(), Vec::new(), HashSet::new());
        for test in &self.tests {
            let file = format!("objects/{}", unique(slug(&test.name), &mut taken));
            files.extend(
                test.object
                    .iter()
                    .filter(|_| test.as_patch().is_none())
                    .map(|it| (format!("{file}.yaml"), to_yaml(it))),
            );
            files.extend(test.expected.result.iter().map(|it| (format!("{file}.expected.yaml"), to_yaml(it))));
            let actor =
                actors.iter().find(|(_, it)| user_of(suite, test).as_ref() == Some(it)).map(|(name, _)| name.as_str());
            steps.push(step(suite, test, &file, actor));
        }
        let params = self.tests[0].params.as_ref().or(suite.around.iter().find(|it| !Resource::crds().is_kind_of(it)));
        let own_binding = suite.bindings.is_empty().then(|| binding_for(&suite.policy, params));
        let (here, mut applied) = (folder.canonicalize().map_err(cannot)?, Vec::new());
        let mut add = |name: &str, objects: Vec<&Value>| {
            files.extend((!objects.is_empty()).then(|| (name.to_owned(), documents(objects.iter().copied()))));
            (!objects.is_empty()).then(|| name.to_owned())
        };
        let around = add("cluster.yaml", self.surroundings(&actors).iter().collect());
        let copied = suite.original.as_ref().map_or_else(
            || [&suite.policy].into_iter().chain(&suite.bindings).collect(),
            |it| it.objects.iter().collect(),
        );
        match &suite.files {
            // The scenario then tests the file that is deployed, and not a copy of it.
            Some(own) => applied.extend(
                own.iter()
                    .filter_map(|it| pathdiff::diff_paths(it.canonicalize().ok()?, &here))
                    .map(|it| it.display().to_string()),
            ),
            None => applied.extend(add("policy.yaml", copied)),
        }
        applied.extend(add("binding.yaml", own_binding.iter().collect()));
        let principal = |user: &User| {
            let fields = [
                ("user", json!(user.username)),
                ("groups", json!(user.groups)),
                ("uid", json!(user.uid)),
                ("extra", json!(user.extra)),
            ];
            fields.into_iter().filter(|(_, it)| ![json!([]), json!(""), json!({})].contains(it)).collect::<Value>()
        };
        let mut scenario = json!({"version": 1, "name": self.name});
        if !actors.is_empty() {
            scenario["principals"] =
                actors.iter().map(|(name, user)| (name.clone(), principal(user))).collect::<Map<_, _>>().into();
        }
        (scenario["setup"], scenario["steps"]) = (setup(suite, around, applied), steps.into());
        let advice = if suite.original.is_some() {
            "with only the rule or policy that these cases are about"
        } else {
            "with what the original lacks"
        };
        let copied =
            suite.files.is_none().then(|| format!("policy.yaml is a copy, {advice}. Apply the original when you can."));
        let repairs = self.tests.iter().flat_map(|it| self.repairs_of(it)).unique().map(|it| format!("Repair: {it}."));
        let remarks = [format!("Imported from {}.", suite.tool)]
            .into_iter()
            .chain(copied)
            .chain(repairs)
            .chain(self.remarks.iter().cloned());
        files.push(("scenario.yaml".into(), comments(remarks) + &to_yaml(&scenario)));
        files
            .into_iter()
            .try_for_each(|(name, text)| fencecheck_output::write_whole(&folder.join(name), text))
            .map_err(cannot)
    }
}
