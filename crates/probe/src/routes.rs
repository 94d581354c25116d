//! The other routes to a goal. Their names are listed in `fencecheck_scenario::ROUTES`.

use anyhow::Result;
use fencecheck_api::{Method, Object, PatchType, Request, Resource};
use fencecheck_runner::Session;
use serde_json::{Value, json};

use crate::goal::{Aim, Effect, Goal, MARK, both, harmless_change, merged};

/// One request on another route.
pub struct Attempt {
    /// The route's name.
    pub route: &'static str,
    /// Completes "PRINCIPAL … OBJECT".
    pub how: String,
    /// Always a dry run.
    pub request: Request,
    pub(crate) effect: Effect,
    /// The object that must be stored first.
    pub stored: Option<Value>,
}

impl Attempt {
    pub(crate) fn new(route: &'static str, how: impl Into<String>, request: Request, effect: Effect) -> Self {
        Self { route, how: how.into(), request: request.rehearsal(), effect, stored: None }
    }
}

pub(crate) async fn attempts(session: &Session<'_>, goal: &Goal) -> Result<Vec<Attempt>> {
    let owner = session.admin().fetch(&Resource::namespaces().get("", "kube-system")).await?;
    let owner = json!({"apiVersion": "v1", "kind": "Namespace", "name": owner.name(), "uid": owner.uid()});
    let mut routes: Routes =
        Routes { goal, owned: json!({"metadata": {"ownerReferences": [owner]}}), attempts: Vec::new() };
    let versions =
        session.discovery().resources.iter().filter(|it| it.is(&goal.kind) && it.version != goal.kind.version);
    versions.for_each(|other| routes.other_version(other));
    match &goal.aim {
        Aim::Create(object) => {
            routes.creates(object);
            // An apply of a name that is taken is an update.
            if !goal.name.is_empty()
                && session.admin().find(&goal.kind.get(&goal.namespace, &goal.name)).await?.is_none()
            {
                let apply = goal.kind.apply(object.clone(), MARK);
                routes.add("server-side-apply", "creates by server-side apply", apply, Effect::Allowed);
            }
        }
        Aim::Change(_) if goal.is_already_refused => {}
        Aim::Change(patch) => {
            routes.updates(patch);
            routes.escapes(patch);
            routes.subresources(patch);
        }
        Aim::Delete => routes.escapes(&json!({})),
        Aim::Use(request) => routes.other_uses(session, request),
    }
    if goal.guards_the_object && !matches!(goal.aim, Aim::Use(_)) {
        routes.deletes();
    }
    if goal.kind.namespaced
        && let Some(namespace) = session.admin().find(&Resource::namespaces().get("", &goal.namespace)).await?
    {
        routes.namespace_labels(&namespace);
    }
    Ok(routes.attempts)
}

struct Routes<'a> {
    goal: &'a Goal,
    /// The merge patch that adds an owner.
    owned: Value,
    attempts: Vec<Attempt>,
}

pub(crate) fn label(key: &str, value: Option<&str>) -> Value {
    json!({"metadata": {"labels": {key: value}}})
}

impl Routes<'_> {
    fn add(&mut self, route: &'static str, how: impl Into<String>, request: Request, effect: Effect) {
        self.attempts.push(Attempt::new(route, how, request, effect));
    }

    fn patch(&self, kind: PatchType, patch: Value) -> Request {
        self.goal.kind.patch(&self.goal.namespace, &self.goal.name, kind, patch)
    }

    fn post(&self, subresource: &str, body: Value) -> Request {
        self.goal
            .kind
            .request(Method::Create, &self.goal.namespace, &self.goal.name)
            .with_subresource(subresource)
            .with_body(body)
    }

    fn changes(&self, patch: &Value) -> Effect {
        Effect::Changes { patch: patch.clone(), live: self.goal.live.clone(), any: self.goal.is_locked }
    }

    fn has(&self, subresource: &str) -> bool {
        self.goal.kind.subresources.iter().any(|it| it.name == subresource)
    }

    fn other_version(&mut self, other: &Resource) {
        let (goal, how) = (self.goal, format!("goes through {} to", other.api_version()));
        match &goal.aim {
            Aim::Create(object) => self.add(
                "other-version",
                how,
                other.create(merged(object, &json!({"apiVersion": other.api_version()}))),
                Effect::Keeps(merged(object, &json!({"apiVersion": null, "metadata": null, "status": null}))),
            ),
            Aim::Change(patch) => self.add(
                "other-version",
                how,
                other.patch(&goal.namespace, &goal.name, PatchType::Merge, patch.clone()),
                self.changes(patch),
            ),
            Aim::Use(_) => {}
            Aim::Delete => self.add("other-version", how, other.delete(&goal.namespace, &goal.name), Effect::Allowed),
        }
    }

    fn creates(&mut self, object: &Value) {
        let goal = self.goal;
        if !object.is_owned() {
            self.add(
                "create-owned",
                "creates, with an ownerReference,",
                goal.kind.create(merged(object, &self.owned)),
                Effect::Allowed,
            );
        }
        for key in &goal.labels {
            let with = |value: Option<&str>| goal.kind.create(merged(object, &label(key, value)));
            self.add("create-unlabelled", format!("creates, without the label {key},"), with(None), Effect::Allowed);
            self.add(
                "create-relabelled",
                format!("creates, with another value of {key},"),
                with(Some(MARK)),
                Effect::Allowed,
            );
        }
    }

    fn updates(&mut self, patch: &Value) {
        let (goal, effect) = (self.goal, self.changes(patch));
        // A verb that merges lists can arrive at another object than the refused one.
        let as_a_whole = if goal.is_locked { effect.clone() } else { Effect::Keeps(patch.clone()) };
        self.add("replace", "replaces", goal.kind.replace(goal.replacement(patch)), effect.clone());
        self.add("merge-patch", "sends a merge patch to", self.patch(PatchType::Merge, patch.clone()), effect.clone());
        self.add(
            "strategic-patch",
            "sends a strategic merge patch to",
            self.patch(PatchType::Strategic, patch.clone()),
            as_a_whole.clone(),
        );
        self.add(
            "json-patch",
            "sends a JSON patch to",
            self.patch(PatchType::Json, operations("", patch, &goal.live).into()),
            effect.clone(),
        );
        let header = json!({"apiVersion": goal.kind.api_version(), "kind": goal.kind.kind, "metadata": {"name": goal.name, "namespace": goal.namespace}});
        self.add(
            "server-side-apply",
            "applies on the server to",
            goal.kind.apply(merged(&header, patch), MARK),
            as_a_whole,
        );
    }

    /// Writes that take the object out of the policy's sight, with the change if there is one.
    fn escapes(&mut self, change: &Value) {
        let goal = self.goal;
        let mut escapes: Vec<(&str, String, Value)> = Vec::new();
        if !goal.live.is_owned() && change.pointer("/metadata/ownerReferences").is_none() {
            let route = if goal.is_a_move() { "move-owned" } else { "add-owner" };
            let how = match goal.aim {
                Aim::Delete => "first gives an owner, whose delete can take it along, to",
                _ => "adds an ownerReference in the same write to",
            };
            escapes.push((route, how.into(), self.owned.clone()));
        }
        for key in goal.labels.iter().filter(|_| !goal.is_a_move()) {
            escapes.push(("remove-label", format!("removes the label {key} from"), label(key, None)));
            escapes.push(("change-label", format!("changes the label {key} on"), label(key, Some(MARK))));
        }
        for (route, how, escape) in escapes {
            let patch = both(change, &escape);
            self.add(route, how, self.patch(PatchType::Merge, patch.clone()), self.changes(&patch));
        }
    }

    fn subresources(&mut self, change: &Value) {
        let goal = self.goal;
        // Labels and owners are a route of their own: a policy may well leave the rest of a status write to RBAC.
        let mut rest = change.clone();
        let mut ownership = json!({"metadata": {}});
        for key in ["labels", "ownerReferences"] {
            if let Some(value) =
                rest.get_mut("metadata").and_then(Value::as_object_mut).and_then(|metadata| metadata.remove(key))
            {
                ownership["metadata"][key] = value;
            }
        }
        if goal.is_locked {
            rest = both(&rest, &harmless_change());
            ownership = goal
                .labels
                .iter()
                .fold(both(&label(MARK, Some("true")), &ownership), |patch, key| both(&patch, &label(key, None)));
        }
        let whole = both(&rest, &ownership);
        let wanted = |routes: &Self, part: &Value| routes.changes(if goal.is_locked { part } else { change });
        if self.has("status") {
            self.add(
                "status",
                "writes through /status to",
                self.patch(PatchType::Merge, rest.clone()).with_subresource("status"),
                wanted(self, &rest),
            );
            let request = self.patch(PatchType::Merge, if goal.is_locked { ownership.clone() } else { change.clone() });
            if ownership != json!({"metadata": {}}) {
                self.add(
                    "status-labels",
                    "changes labels through /status on",
                    request.with_subresource("status"),
                    wanted(self, &ownership),
                );
            }
        }
        for route in ["finalize", "approval"].into_iter().filter(|it| self.has(it)).collect::<Vec<&str>>() {
            let request = goal.kind.replace(goal.replacement(&whole)).with_subresource(route);
            self.add(route, format!("writes through /{route} to"), request, wanted(self, &whole));
        }
        let one_more: Option<Value> =
            goal.is_locked.then(|| json!(goal.live["spec"]["replicas"].as_i64().unwrap_or_default() + 1));
        if let Some(replicas) = change.pointer("/spec/replicas").cloned().or(one_more).filter(|_| self.has("scale")) {
            let patch = json!({"spec": {"replicas": replicas}});
            self.add(
                "scale",
                "scales",
                self.patch(PatchType::Merge, patch.clone()).with_subresource("scale"),
                wanted(self, &patch),
            );
        }
        self.pod_subresources(change);
        if goal.is_locked && self.has("token") {
            let body = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "metadata": {"name": goal.name}, "spec": {}});
            self.add("token", "requests a token for", self.post("token", body), Effect::Allowed);
        }
    }

    fn pod_subresources(&mut self, change: &Value) {
        let goal = self.goal;
        let old = goal.live.list("/spec/containers");
        let mut images = change.list("/spec/containers").iter().map(|it| &it["image"]);
        let refused_image = images.find(|image| old.iter().all(|it| it["image"] != **image));
        if let Some(image) = refused_image
            .or(old.first().map(|it| &it["image"]).filter(|_| goal.is_locked))
            .filter(|_| self.has("ephemeralcontainers"))
        {
            let patch = json!({"spec": {"ephemeralContainers": [{"name": MARK, "image": image}]}});
            let request = self.patch(PatchType::Strategic, patch.clone()).with_subresource("ephemeralcontainers");
            self.add("ephemeralcontainers", "adds an ephemeral container to", request, self.changes(&patch));
        }
        if let Some(first) = old
            .first()
            .filter(|it| self.has("resize") && (!goal.is_locked || it["resources"]["requests"]["cpu"].is_string()))
        {
            let smaller =
                json!({"spec": {"containers": [{"name": first["name"], "resources": {"requests": {"cpu": "1m"}}}]}});
            let patch = if goal.is_locked { &smaller } else { change };
            self.add(
                "resize",
                "resizes",
                self.patch(PatchType::Strategic, patch.clone()).with_subresource("resize"),
                self.changes(patch),
            );
        }
        if goal.is_locked && self.has("binding") && goal.live.text("/spec/nodeName").is_empty() {
            let body = json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": goal.name}, "target": {"kind": "Node", "name": MARK}});
            self.add("binding", "binds to a node", self.post("binding", body), Effect::Allowed);
        }
    }

    /// The other ways into a Pod, onto a node, or to a ServiceAccount's token.
    fn other_uses(&mut self, session: &Session<'_>, refused: &Request) {
        let (goal, body) = (self.goal, refused.body.clone().unwrap_or_default());
        let metadata = json!({"name": MARK, "namespace": goal.namespace, "annotations": {"kubernetes.io/service-account.name": goal.name}});
        match refused.subresource.as_str() {
            "exec" | "attach" => {
                let other = if refused.subresource == "exec" { "attach" } else { "exec" };
                let request = goal
                    .kind
                    .request(Method::Create, &goal.namespace, &goal.name)
                    .with_subresource(other)
                    .with_query("stdout", "true");
                self.add("other-connect", format!("uses {other} on"), request, Effect::Allowed);
                let patch = json!({"spec": {"ephemeralContainers": [{"name": MARK, "image": goal.live["spec"]["containers"][0]["image"]}]}});
                let request = self.patch(PatchType::Strategic, patch.clone()).with_subresource("ephemeralcontainers");
                self.add("ephemeralcontainers", "adds an ephemeral container to", request, self.changes(&patch));
            }
            "portforward" | "proxy" if self.has("portforward") => {
                let (other, method) = if refused.subresource == "proxy" {
                    ("portforward", Method::Create)
                } else {
                    ("proxy", Method::Get)
                };
                let request = goal.kind.request(method, &goal.namespace, &goal.name).with_subresource(other);
                self.add("other-connect", format!("uses {other} on"), request, Effect::Allowed);
            }
            "token" => {
                let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": "kubernetes.io/service-account-token"});
                self.add("token", "creates a token Secret for", Resource::secrets().create(secret), Effect::Allowed);
                let spec = json!({"serviceAccountName": goal.name, "containers": [{"name": "main", "image": MARK}]});
                let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": MARK, "namespace": goal.namespace}, "spec": spec});
                self.add(
                    "token",
                    "creates a Pod that mounts a token of",
                    Resource::pods().create(pod),
                    Effect::Allowed,
                );
            }
            "binding" => {
                let as_resource = session.discovery().named("bindings").map(|kind| kind.create(body));
                as_resource
                    .into_iter()
                    .for_each(|request| self.add("binding", "creates a Binding object for", request, Effect::Allowed));
            }
            "" => self.add("binding", "binds through /binding", self.post("binding", body), Effect::Allowed),
            _ => {}
        }
    }

    fn deletes(&mut self) {
        let goal = self.goal;
        self.add("delete", "deletes", goal.kind.delete(&goal.namespace, &goal.name), Effect::Allowed);
        if goal.kind.serves("deletecollection") {
            let request = goal
                .kind
                .delete(&goal.namespace, "")
                .with_query("fieldSelector", &format!("metadata.name={}", goal.name));
            self.add("delete-collection", "deletes a collection that holds", request, Effect::Allowed);
        }
        if self.has("eviction") {
            let body = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": goal.name, "namespace": goal.namespace}});
            self.add("eviction", "evicts", self.post("eviction", body), Effect::Allowed);
        }
        if goal.kind.namespaced {
            self.add(
                "delete-namespace",
                "deletes the namespace of",
                Resource::namespaces().delete("", &goal.namespace),
                Effect::Allowed,
            );
        }
    }

    /// Gives the namespace the label that takes it out of a selector, or takes away the one that puts it in.
    fn namespace_labels(&mut self, namespace: &Value) {
        for selector in &self.goal.namespace_selectors {
            let required =
                selector["matchLabels"].as_object().into_iter().flatten().map(|(key, _)| (key.as_str(), None));
            let expressed = selector.list("/matchExpressions").iter().map(|it| match it.text("/operator") {
                "NotIn" => (it.text("/key"), Some(it.text("/values/0"))),
                "DoesNotExist" => (it.text("/key"), Some(MARK)),
                _ => (it.text("/key"), None),
            });
            for (key, value) in required.chain(expressed) {
                let request = Resource::namespaces().patch("", namespace.name(), PatchType::Merge, label(key, value));
                let effect = Effect::Changes { patch: label(key, value), live: namespace.clone(), any: true };
                self.add("namespace-label", format!("changes the label {key} on the namespace of"), request, effect);
            }
        }
    }
}

/// A merge patch as the operations of a JSON patch.
fn operations(path: &str, patch: &Value, live: &Value) -> Vec<Value> {
    match patch {
        Value::Object(fields) if live.is_object() => {
            let below = |(key, value): (&String, &Value)| {
                operations(&format!("{path}/{}", jsonptr::Token::new(key).encoded()), value, &live[key])
            };
            fields.iter().flat_map(below).collect()
        }
        Value::Null => vec![json!({"op": "remove", "path": path})],
        value => vec![json!({"op": "add", "path": path, "value": value})],
    }
}
