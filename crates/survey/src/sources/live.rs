//! A cluster that is only read, with `get` and `list`.

use std::collections::{BTreeSet, HashSet};

use anyhow::{Context, Result};
use fencecheck_api::{Api, Connection, Discovery, Object, Request, Resource, Response};
use fencecheck_case::Installed;
use fencecheck_cluster::BadSetting;
use fencecheck_events::{Event, Remarks, Sink};
use fencecheck_identity::User;
use fencecheck_kinds::{WORKLOADS, controller_of};
use itertools::Itertools;
use serde_json::Value;

use crate::policies::Policies;
use crate::timeline::{READ_BY_ADMISSION, Surroundings, Timeline, Write, portable};

/// A connection to the cluster that objects are copied from.
pub struct Live {
    api: Api,
    served: Discovery,
    /// Such as `1.34.3`.
    pub version: String,
    /// The namespaces to look at. All of them when there is none.
    only: Vec<String>,
}

fn typed(kind: &Resource, mut item: Value) -> Value {
    (item["apiVersion"], item["kind"]) = (kind.api_version().into(), kind.kind.as_str().into());
    portable(&item)
}

impl Live {
    /// `only` are the namespaces to look at, or none for all of them.
    pub async fn connect(connection: &Connection, only: &[String]) -> Result<Self> {
        let api = Api::connect(&connection.resolve().map_err(|error| BadSetting(format!("{error:#}")))?).await?;
        let about = api.get_path("/version").await?.into_body().context("cannot read the cluster's version")?;
        let version = about.text("/gitVersion").trim_start_matches('v').into();
        Ok(Self { served: Discovery::read(&api).await?, api, version, only: only.to_vec() })
    }

    /// `None` when it is not there, or may not be read.
    pub(crate) async fn get(&self, wanted: &Request) -> Result<Option<Value>> {
        let is_it = |it: &&Resource| it.is(&wanted.resource) && it.version == wanted.resource.version;
        let Some(kind) = self.served.resources.iter().find(is_it) else { return Ok(None) };
        let response = self.api.send_patiently(&kind.get(&wanted.namespace, &wanted.name)).await?;
        Ok(response.is_success().then(|| typed(kind, response.body)))
    }

    /// Lists a kind everywhere, or else namespace by namespace. Returns each namespace that it could not list, with why.
    async fn list(
        &self,
        kind: &Resource,
        scopes: &[String],
        fallback: &[String],
        mut visit: impl FnMut(Value),
    ) -> Result<Vec<(String, String)>> {
        let (mut scopes, mut failures) = (scopes.to_vec(), Vec::new());
        if scopes.is_empty() || !kind.namespaced {
            scopes = vec![String::new()];
        }
        let (mut has_fallen_back, mut has_listed) = (None, false);
        while let Some(scope) = scopes.pop() {
            match self
                .api
                .for_each(&kind.list(&scope), |item| visit(typed(kind, item)))
                .await
                .map_err(|it| it.downcast::<Response>())
            {
                Ok(()) => has_listed = true,
                Err(Ok(answer))
                    if scope.is_empty() && kind.namespaced && answer.code == 403 && !fallback.is_empty() =>
                {
                    (scopes, has_fallen_back) = (fallback.iter().rev().cloned().collect(), Some(answer.to_string()));
                }
                Err(Ok(answer)) => failures.push((scope, answer.to_string())),
                Err(Err(error)) => return Err(error),
            }
        }
        Ok(has_fallen_back.filter(|_| !has_listed).map_or(failures, |why| vec![(String::new(), why)]))
    }

    /// The kinds whose objects an enforcer may judge, by themselves or by what their controllers make.
    fn matched(&self, declared: &Installed) -> Vec<&Resource> {
        let matches = |name: &str| self.served.named(name).is_some_and(|kind| declared.may_match(kind));
        let makes_a_match = |kind: &Resource| {
            let line = std::iter::successors(controller_of(&kind.kind), |(_, child)| {
                controller_of(&self.served.named(child)?.kind)
            });
            WORKLOADS.iter().any(|(name, _)| *name == kind.full_name())
                && (line.into_iter().any(|(_, child)| matches(child)) || matches("persistentvolumeclaims"))
        };
        let is_matched = |kind: &&Resource| {
            let is_exempt = kind.is_enforcer() || kind.plural == "events" || !kind.serves("create");
            !is_exempt && (declared.may_match(kind) || makes_a_match(kind))
        };
        self.served.stored().into_iter().filter(is_matched).collect()
    }

    /// Copies what admission reads. With `judges`, each object that the policies match is judged too.
    ///
    /// `custom` are more kinds whose CRDs are needed.
    pub(crate) async fn copy(
        &self,
        policies: &Policies,
        judges: bool,
        user: Option<&User>,
        custom: &BTreeSet<Resource>,
        remarks: &mut Remarks,
        sink: Sink<'_>,
    ) -> Result<Timeline> {
        let (declared, mut timeline) = (policies.declared(), Timeline::default());
        timeline.surroundings = Surroundings::Copied;
        let matched = if judges { self.matched(&declared) } else { Vec::new() };
        let params = declared.holders().filter_map(|(_, it)| self.served.of(&it["spec"]["paramKind"])).collect_vec();
        let asks_rbac = !judges || user.is_some() || declared.reads().authorizer();
        let roles = [
            Resource::cluster_roles(),
            Resource::cluster_role_bindings(),
            Resource::roles(),
            Resource::role_bindings(),
        ];
        let around = READ_BY_ADMISSION.iter().filter_map(|name| self.served.named(name));
        let (namespaces, crds) = (Resource::namespaces(), Resource::crds());
        let kinds = [&namespaces, &crds].into_iter().chain(around).chain(roles.iter().filter(|_| asks_rbac));
        let kinds = kinds.chain(params.iter().copied()).chain(matched.iter().copied()).unique_by(|it| it.full_name());
        let is_used =
            |it: &&Resource| custom.iter().any(|used| used.is(it) || used.group == it.group && used.kind == it.kind);
        let used = self.served.resources.iter().filter(is_used);
        let needed: HashSet<_> = params.iter().chain(&matched).copied().chain(used).map(Resource::full_name).collect();
        let mut seen = Vec::new();
        for kind in kinds {
            sink(Event::Progress(format!("reading {}", kind.full_name())));
            let (is_param, is_namespace) = (params.iter().any(|it| it.is(kind)), kind.is(&namespaces));
            let is_judged =
                matched.iter().any(|it| it.is(kind)) && (self.only.is_empty() || kind.namespaced || is_namespace);
            let is_role = asks_rbac && kind.group == Resource::roles().group;
            let known = if self.only.is_empty() { seen.clone() } else { self.only.clone() };
            let mut add = |mut object: Value| {
                let home = if is_namespace { object.name() } else { object.namespace() }.to_owned();
                let is_in_scope = self.only.is_empty() || self.only.contains(&home);
                seen.extend(is_namespace.then(|| home.clone()));
                let is_debugged = !object.list("/spec/ephemeralContainers").is_empty()
                    && declared.reads().names("ephemeralContainers");
                let flaw =
                    is_debugged.then(|| "it has ephemeral containers, and no Pod can be created with those".into());
                object
                    .pointer_mut("/spec")
                    .and_then(Value::as_object_mut)
                    .map(|spec| spec.shift_remove("ephemeralContainers"));
                let is_scenery = is_param || is_role || kind.is(&crds) && needed.contains(object.name());
                if is_scenery {
                    timeline.scenery.push(object.clone());
                }
                if is_judged && is_in_scope || is_namespace || READ_BY_ADMISSION.contains(&kind.full_name().as_str()) {
                    let owner = object.list("/metadata/ownerReferences").iter().find(|it| it["controller"] == true);
                    let creator =
                        owner.and_then(|it| controller_of(it.kind())).filter(|(_, made)| *made == kind.full_name());
                    let user = creator.map(|it| it.0).or(user.cloned());
                    timeline.add_object(object, |it| Write {
                        is_judged: is_judged && is_in_scope,
                        flaw,
                        ..Write::creating(it, user)
                    });
                }
            };
            let scopes = if is_param { &[] } else { &self.only[..] };
            let mut failures = self.list(kind, scopes, &known, &mut add).await?;
            if is_namespace && !failures.is_empty() && !self.only.is_empty() {
                let mut found = Vec::new();
                for name in &self.only {
                    found.extend(self.get(&kind.get("", name)).await?);
                }
                failures.retain(|_| found.len() < self.only.len());
                found.into_iter().for_each(&mut add);
            }
            for (scope, why) in failures {
                let within = if scope.is_empty() { String::new() } else { format!(" in {scope}") };
                let flaw = format!("could not list {}{within}: {why}", kind.full_name());
                let has_own = policies.objects.iter().any(|it| kind.is_kind_of(it));
                if is_param
                    && !has_own
                    && (scope.is_empty()
                        || policies.objects.iter().any(|it| it.text("/spec/paramRef/namespace") == scope))
                {
                    timeline
                        .doubt
                        .get_or_insert(format!("the policies read {}, which could not be listed", kind.full_name()));
                }
                if is_judged {
                    let write = Write::new(kind.get(&scope, "*"), None);
                    timeline.waves.resize_with(timeline.waves.len().max(3), Vec::new);
                    timeline.waves[2].push(Write { flaw: Some(flaw), is_object: true, ..write });
                } else {
                    remarks.notes.push(flaw);
                }
            }
        }
        if let Some(missing) = self.only.iter().find(|name| !seen.is_empty() && !seen.contains(name)) {
            return Err(BadSetting(format!("the cluster has no namespace {missing}")).into());
        }
        for version in &self.served.unavailable {
            let rules = declared
                .bound()
                .into_iter()
                .flat_map(|it| it.policy.list("/spec/matchConstraints/resourceRules").to_vec());
            let group = version.split('/').next().unwrap_or_default();
            let could_match =
                rules.into_iter().any(|rule| rule.texts("/apiGroups").iter().any(|it| ["*", group].contains(it)));
            let list = if judges && could_match { &mut remarks.unjudged } else { &mut remarks.notes };
            list.push(format!("could not list the kinds of {version}, which does not answer"));
        }
        Ok(timeline)
    }
}
