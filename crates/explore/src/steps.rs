//! Cases as the steps of a scenario.

use std::collections::HashMap;

use fencecheck_api::Object;
use fencecheck_case::differences_in_turn;
use fencecheck_identity::User;
use fencecheck_kinds::{Operation, Target};
use itertools::Itertools;
use serde_json::{Map, Value, json};

use crate::case::{Found, identity};

/// The parts of a scenario that some cases come to.
#[derive(Default)]
pub struct Written {
    /// Each user that a case names, by the name that `as` uses.
    principals: Vec<(String, User)>,
    /// What was last given under each name.
    given: HashMap<String, Value>,
    /// The words that stand for cases in several namespaces.
    namesakes: Vec<String>,
    /// The objects that have to be there for any step.
    pub needs: Vec<Value>,
    /// The steps.
    pub steps: Vec<Value>,
}

/// A user as a scenario declares one.
pub fn principal(user: &User) -> Value {
    let implied = User::named(&user.username).groups;
    let mut principal = json!({"user": user.username});
    let groups = user.groups.iter().filter(|group| !implied.contains(group)).collect_vec();
    for (key, value, is_empty) in [
        ("groups", json!(groups), groups.is_empty()),
        ("uid", json!(user.uid), user.uid.is_empty()),
        ("extra", json!(user.extra), user.extra.is_empty()),
    ] {
        if !is_empty {
            principal[key] = value;
        }
    }
    principal
}

fn without_namespace(object: &Value) -> Value {
    let mut object = object.clone();
    object["metadata"].as_object_mut().map(|metadata| metadata.shift_remove("namespace"));
    object
}

fn title(Target { kind, subresource, operation }: &Target) -> String {
    match (operation, subresource.as_str()) {
        (Operation::Create, "") => format!("Which {} objects may be created", kind.kind),
        (Operation::Update, "") => format!("Which {} objects may be updated", kind.kind),
        (Operation::Delete, _) => format!("Which {} objects may be deleted", kind.kind),
        (_, name) => format!("Which requests to {}/{name} are allowed", kind.plural),
    }
}

/// Steps to add to the scenario whose principals sent the cases. The first gives all that they need.
pub fn steps_for<'a>(cases: impl IntoIterator<Item = &'a Found>) -> Vec<Value> {
    let Written { mut steps, needs, .. } = Written::new(cases, &[]);
    let first = steps.first_mut().and_then(|step| step["do"].as_array_mut()).filter(|_| !needs.is_empty());
    first.into_iter().for_each(|actions| actions.insert(0, json!({"given": needs})));
    steps
}

impl Written {
    /// `stored` is what the scenario has already.
    pub fn new<'a>(cases: impl IntoIterator<Item = &'a Found>, stored: &[Value]) -> Self {
        let cases = cases.into_iter().collect_vec();
        let given = stored.iter().map(|object| (identity(object), object.clone())).collect();
        let needs = cases.iter().flat_map(|case| case.needs.iter().cloned()).unique().collect();
        let placed = cases.iter().map(|case| (case.words(), &case.request.namespace)).unique();
        let namesakes = placed.map(|(words, _)| words).duplicates().collect();
        let mut written = Self { principals: Vec::new(), namesakes, given, needs, steps: Vec::new() };
        // The user's own params are tested before any case replaces them, and a create before its name is taken.
        let step_of =
            |case: &&Found| (!case.params.is_empty(), case.target.needs_a_stored_object(), case.target.clone());
        for step in cases
            .iter()
            .map(step_of)
            .dedup()
            .sorted_by_key(|(replaces, stores, _)| (*replaces, *stores))
            .unique_by(|(replaces, _, target)| (*replaces, target.to_string()))
        {
            let own = cases.iter().copied().filter(|case| step_of(case) == step).collect_vec();
            let under =
                if step.0 && cases.iter().any(|case| case.params.is_empty()) { ", under other params" } else { "" };
            let params = own.iter().map(|case| &case.params).unique();
            let actions = params
                .flat_map(|params| {
                    written.actions(&own.iter().copied().filter(|case| case.params == *params).collect_vec())
                })
                .collect_vec();
            written.steps.push(json!({"name": title(&step.2) + under, "do": actions}));
        }
        written
    }

    /// The scenario's `principals`.
    pub fn principals(&self) -> Map<String, Value> {
        self.principals.iter().map(|(name, user)| (name.clone(), principal(user))).collect()
    }

    fn actor(&mut self, user: &User) -> String {
        if let Some((name, _)) = self.principals.iter().find(|(_, known)| known == user) {
            return name.clone();
        }
        let last = user.username.rsplit(':').next().unwrap_or_default().to_lowercase();
        let stem = last.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).join("-");
        let stem = Some(stem)
            .filter(|stem| stem.starts_with(char::is_alphabetic) && stem != fencecheck_scenario::ADMIN)
            .unwrap_or_else(|| "user".into());
        let mut names = [stem.clone()].into_iter().chain((2..).map(|number| format!("{stem}-{number}")));
        let name = names.find(|name| self.principals.iter().all(|(known, _)| known != name)).unwrap_or_default();
        self.principals.push((name.clone(), user.clone()));
        name
    }

    fn giving<'a>(&mut self, objects: impl IntoIterator<Item = &'a Value>) -> Option<Value> {
        let changed = objects
            .into_iter()
            .filter(|object| self.given.insert(identity(object), (*object).clone()).as_ref() != Some(object));
        match &changed.collect_vec()[..] {
            [] => None,
            [one] => Some(json!({"given": one})),
            several => Some(json!({"given": several})),
        }
    }

    /// The cases have one target and the same params.
    fn actions(&mut self, cases: &[&Found]) -> Vec<Value> {
        let mut actions = Vec::from_iter(self.giving(&cases[0].params));
        if !cases[0].target.needs_a_stored_object() {
            let body = |case: &Found| without_namespace(case.request.body.as_ref().unwrap_or(&Value::Null));
            let rows = cases.iter().map(|case| self.row(case, &body(cases[0]), &body(case))).collect_vec();
            actions.push(json!({"create": body(cases[0]), "cases": rows}));
            return actions;
        }
        for case in cases.iter().sorted_by_cached_key(|case| cases.iter().position(|first| first.stored == case.stored))
        {
            actions.extend(self.giving(&case.stored));
            actions.push(self.on_a_stored_object(case));
        }
        actions
    }

    fn row(&mut self, case: &Found, base: &Value, object: &Value) -> Value {
        let (set, unset): (Vec<_>, Vec<_>) =
            differences_in_turn(base, object).into_iter().partition(|difference| difference.second.is_some());
        let mut row = json!({"name": case.words()});
        if !set.is_empty() {
            row["set"] = set.into_iter().map(|difference| (difference.path, difference.second)).collect();
        }
        if !unset.is_empty() {
            row["unset"] = unset.into_iter().map(|difference| difference.path).collect();
        }
        self.with_the_rest(case, row)
    }

    fn on_a_stored_object(&mut self, case: &Found) -> Value {
        let (request, mut action) = (&case.request, json!({"name": case.words()}));
        let object = format!("{}/{}", case.target.kind.full_name(), request.name);
        match case.target.operation {
            Operation::Create => action["create"] = without_namespace(request.body.as_ref().unwrap_or(&Value::Null)),
            Operation::Update => action["patch"] = json!({"object": object, "json": request.body}),
            Operation::Delete => action["delete"] = json!({"object": object}),
            Operation::Connect => action["connect"] = json!({"object": object}),
        }
        for (key, value) in request.query.iter().filter(|_| request.is_connect()) {
            match key.as_str() {
                "command" => {
                    action["connect"][key] =
                        action["connect"].texts("/command").into_iter().chain([value.as_str()]).collect()
                }
                "stdin" | "tty" => action["connect"][key] = true.into(),
                "container" => action["connect"][key] = value.as_str().into(),
                _ => {}
            }
        }
        if !request.subresource.is_empty() {
            action["subresource"] = request.subresource.as_str().into();
        }
        if !request.is_connect() {
            action["dryRun"] = true.into();
        }
        self.with_the_rest(case, action)
    }

    fn with_the_rest(&mut self, case: &Found, mut action: Value) -> Value {
        if self.namesakes.contains(&case.words()) && !case.request.namespace.is_empty() {
            action["name"] = format!("{}, in {}", case.words(), case.request.namespace).into();
        }
        if let Some(user) = &case.user {
            action["as"] = case.principal.clone().unwrap_or_else(|| self.actor(user)).into();
        }
        if !matches!(case.request.namespace.as_str(), "" | "default") {
            action["namespace"] = case.request.namespace.as_str().into();
        }
        if case.expect != "allowed" {
            action["expect"] = case.expect.clone();
        }
        action
    }
}
