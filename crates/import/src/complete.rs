//! Adds to a test's objects what a real server requires and the old tool did not.

use anyhow::Result;
use fencecheck_api::{Object, Resource};
use fencecheck_case::{Answer, Layer, as_new, comparable, differences};
use fencecheck_events::Cause;
use fencecheck_kinds::{pod_spec_pointer, sample, stub_crd};
use fencecheck_runner::Session;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::suite::{Suite, Test};
use crate::{ephemeral, policy};

/// Built-in admission looks these up before the object is validated.
const LOOKED_UP: [&str; 4] = ["serviceAccountName", "serviceAccount", "priorityClassName", "runtimeClassName"];

pub(crate) struct Completer<'s, 'a> {
    session: &'s mut Session<'a>,
}

/// Gives `object` each field of `sample` that it lacks.
fn fill(object: &mut Value, sample: &Value) {
    match (&mut *object, sample) {
        (Value::Object(fields), Value::Object(more)) => {
            more.iter().for_each(|(key, value)| fill(fields.entry(key).or_insert(Value::Null), value));
        }
        (Value::Null, _) => *object = sample.clone(),
        _ => {}
    }
}

impl<'s, 'a> Completer<'s, 'a> {
    pub(crate) fn new(session: &'s mut Session<'a>) -> Self {
        Self { session }
    }

    pub(crate) async fn complete_all(&mut self, suites: &mut [Suite]) -> Result<()> {
        for suite in suites.iter_mut().filter(|it| it.policy.is_object()) {
            let mut tests = std::mem::take(&mut suite.tests);
            for (at, test) in tests.iter_mut().enumerate().filter(|(_, it)| it.flaw.is_none()) {
                ephemeral::set_aside(test, at);
                if let Err((cause, why)) = self.complete_test(suite, test).await? {
                    test.leave_out(cause, &why);
                }
            }
            suite.tests = tests.into_iter().flat_map(ephemeral::requests_of).collect();
            let mut param_kind = suite.policy["spec"]["paramKind"].clone();
            let params =
                param_kind.is_object().then(|| self.kind_of(suite, &mut param_kind, &mut Vec::new()).ok()).flatten();
            if suite.original.is_some() {
                policy::place_objects(suite);
            } else {
                policy::complete(suite, params.as_ref());
            }
        }
        Ok(())
    }

    /// The kind of an object. A custom one with no CRD gets a CRD that takes any field.
    fn kind_of(&self, suite: &mut Suite, object: &mut Value, repairs: &mut Vec<String>) -> Result<Resource, String> {
        let (served, written) = (self.session.discovery(), object.text("/apiVersion").to_owned());
        let mut defined = suite.around.iter().flat_map(Resource::defined_by);
        if let Some(kind) = served.of(object).cloned().or_else(|| defined.find(|it| it.is_kind_of(object))) {
            return Ok(kind);
        }
        let has_group = !object.group().contains('.') || served.resources.iter().any(|it| it.group == object.group());
        if has_group {
            let kind = served.resources.iter().find(|it| it.kind == object.kind()).cloned();
            let kind = kind.ok_or_else(|| format!("the server has no {} in {written}", object.kind()))?;
            repairs.push(format!(
                "the server has {} in {}, so the object says that in place of {written}",
                kind.kind,
                kind.api_version()
            ));
            object["apiVersion"] = kind.api_version().into();
            return Ok(kind);
        }
        let (lower, (group, version)) = (object.kind().to_lowercase(), written.split_once('/').unwrap_or_default());
        let rules = suite.policy.list("/spec/matchConstraints/resourceRules");
        let plurals =
            [format!("{lower}s"), format!("{lower}es"), format!("{}ies", lower.trim_end_matches('y')), lower.clone()];
        let named = rules
            .iter()
            .find_map(|rule| Some((plurals.iter().find(|it| rule.texts("/resources").contains(&it.as_str()))?, rule)));
        let guessed = &plurals[usize::from(lower.ends_with('s')) + 2 * usize::from(lower.ends_with('y'))];
        let is_param = suite.policy["spec"]["paramKind"].kind() == object.kind();
        let has_no_home = is_param && suite.bindings.iter().any(|it| it["spec"]["paramRef"]["namespace"].is_null());
        let is_namespaced =
            !object.namespace().is_empty() || !has_no_home && named.is_none_or(|(_, rule)| rule["scope"] != "Cluster");
        let (group, version, plural) = (group.into(), version.into(), named.map_or(guessed, |it| it.0).clone());
        let crd = stub_crd(&Resource {
            group,
            version,
            kind: object.kind().into(),
            plural,
            namespaced: is_namespaced,
            ..Resource::default()
        });
        suite.repairs.push(format!("added a CRD for {}, with no schema", object.kind()));
        suite.around.push(crd.clone());
        Ok(Resource::defined_by(&crd).remove(0))
    }

    async fn complete_test(&mut self, suite: &mut Suite, test: &mut Test) -> Result<Result<(), (Cause, String)>> {
        let Test { object, old, params, expected, repairs, inventory, added: all_added, .. } = test;
        if let Some((object, old)) = object
            .as_ref()
            .zip(old.as_mut())
            .filter(|(new, old)| new.name() != old.name() && old["metadata"].is_object())
        {
            repairs.push("gave the old object the new one's name, as an update cannot change it".into());
            old["metadata"]["name"] = object.name().into();
        }
        let is_an_update = object.is_some() && old.is_some();
        let mut kinds = Vec::new();
        let own =
            [("object", object), ("old object", old), ("params", params), ("expected object", &mut expected.result)];
        let own = own.into_iter().filter_map(|(role, object)| Some((role, object.as_mut()?)));
        for (role, it) in own.chain(inventory.iter_mut().map(|object| ("inventory", object))) {
            let version = it["apiVersion"].clone();
            let kind = match self.kind_of(suite, it, repairs) {
                Ok(kind) => kind,
                Err(why) => return Ok(Err((Cause::InvalidObject, why))),
            };
            all_added.extend((it["apiVersion"] != version).then(|| "/apiVersion".into()));
            match self.complete(&kind, it, is_an_update).await? {
                Ok(added) if added.is_empty() => {}
                Ok(added) => {
                    repairs.push(format!("added what the server requires to the {role}: {}", added.join(", ")));
                    all_added.extend(added);
                }
                Err(why) => return Ok(Err((Cause::InvalidObject, format!("the server rejects the {role}: {why}")))),
            }
            kinds.push(kind);
        }
        if test.subject().is_null() {
            return Ok(Err((Cause::Test, "it has no object".into())));
        }
        test.kind = kinds.remove(0);
        if suite.original.is_some() && self.session.discovery().of(test.subject()).is_some() {
            self.note_defaults(test).await?;
        }
        Ok(Ok(()))
    }

    /// Learns what the server adds to a test's object before any policy sees it.
    async fn note_defaults(&mut self, test: &mut Test) -> Result<()> {
        let stored = self.rehearse(&test.kind, test.subject()).await?.body;
        let paths = differences(test.subject(), &stored)
            .into_iter()
            .flat_map(|it| leaves(it.path, &it.second.unwrap_or_default()));
        test.defaulted = paths.filter(|path| !path.starts_with("/status")).collect();
        if let Some(result) = test.expected.result.as_ref().filter(|result| *result != test.subject())
            && stored.kind() == result.kind()
            && !differences(test.subject(), result).iter().any(|it| LOOKED_UP.iter().any(|key| it.path.ends_with(key)))
            && comparable(&self.rehearse(&test.kind, result).await?.body, result) == comparable(&stored, result)
        {
            test.repairs.push("expects no change, as the server's own defaults give the expected object".into());
            test.expected.result = test.object.clone();
        }
        Ok(())
    }

    /// Leaves alone an object that is valid. Returns the fields that it added, or the server's words.
    async fn complete(
        &mut self,
        kind: &Resource,
        object: &mut Value,
        is_an_update: bool,
    ) -> Result<Result<Vec<String>, String>> {
        if !object["metadata"].is_object() {
            object["metadata"] = json!({});
        }
        let written = as_new(object, object);
        *object = written.clone();
        if object.name().is_empty() && object.text("/metadata/generateName").is_empty() {
            object["metadata"]["name"] = "sample".into();
        }
        if self.session.discovery().of(object).is_some() && self.rejection(kind, object).await?.is_some() {
            let mut smallest = sample(kind);
            // A selector may not change, so both objects of an update get the same one.
            let own = [
                object.pointer("/spec/selector/matchLabels"),
                object.pointer("/spec/template/metadata/labels").filter(|_| !is_an_update),
            ];
            if let Some(labels) = own.into_iter().flatten().find(|it| it.as_object().is_some_and(|it| !it.is_empty())) {
                for place in ["/spec/selector/matchLabels", "/spec/template/metadata/labels"] {
                    smallest.pointer_mut(place).into_iter().for_each(|it| *it = labels.clone());
                }
            }
            smallest["metadata"] = json!({});
            fill(object, &smallest);
            // The search's repair may also rename, and here only what is missing may be added.
            let mut repaired = object.clone();
            self.session.schema_of(kind).await?.repair(&mut repaired);
            for added in differences(object, &repaired).into_iter().filter(|it| it.first.is_none()) {
                let (parent, key) = added.path.rsplit_once('/').unwrap_or_default();
                match object.pointer_mut(parent).zip(added.second) {
                    Some((Value::Array(items), value)) => items.push(value),
                    Some((Value::Object(fields), value)) => drop(fields.insert(key.replace("~1", "/"), value)),
                    _ => {}
                }
            }
            if let Some(why) = self.rejection(kind, object).await? {
                return Ok(Err(why));
            }
        }
        Ok(Ok(differences(&written, object).into_iter().map(|it| it.path).collect_vec()))
    }

    async fn rehearse(&mut self, kind: &Resource, object: &Value) -> Result<Answer> {
        let mut object = object.clone();
        object["metadata"]["namespace"] = if kind.namespaced { "default".into() } else { Value::Null };
        if let Some(Value::Object(pod)) = pod_spec_pointer(&object).and_then(|it| object.pointer_mut(it)) {
            pod.retain(|key, _| !LOOKED_UP.contains(&key.as_str()));
        }
        self.session.rehearse_as_admin(&kind.create(object).with_query("fieldValidation", "Strict")).await
    }

    async fn rejection(&mut self, kind: &Resource, object: &Value) -> Result<Option<String>> {
        let answer = self.rehearse(kind, object).await?;
        Ok((answer.outcome.layer() == Some(&Layer::Schema))
            .then(|| self.session.hide_secrets(&answer.text, &kind.list(""))))
    }
}

/// A path, and those of all the fields below it.
fn leaves(path: String, value: &Value) -> Vec<String> {
    let fields = value.as_object().into_iter().flatten().map(|(key, field)| (key.clone(), field));
    let items = value.list("").iter().enumerate().map(|(at, item)| (at.to_string(), item));
    let below = fields.chain(items).flat_map(|(key, inner)| leaves(format!("{path}/{key}"), inner)).collect_vec();
    [path].into_iter().chain(below).filter(|path| !path.starts_with("/metadata/managedFields")).collect()
}
