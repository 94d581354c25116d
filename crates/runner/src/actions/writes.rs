//! The actions that admission judges: `apply`, `create`, `replace`, `patch`, `label`, the deletes and `connect`.

use std::time::Duration;

use anyhow::{Result, bail};
use fencecheck_api::{Method, Object, PatchType, Poll, Request, Resource, Response};
use fencecheck_manifest::{Node, Problem, Problems, decode};
use fencecheck_scenario::{Connect, Expected, Layer, Patch, Target, Verb, apply_overrides};
use serde_json::{Value, json};

use super::{Doing, manifests};
use crate::in_force::Need;
use crate::judge::{audits_in, is_expected};
use crate::{Answer, Hook, Observation, Outcome, Refusal, Session, Sort, Write, kubectl_command, repeat};

const MANAGER: &str = "fencecheck";

impl Session<'_> {
    pub(super) async fn write(&mut self, doing: Doing<'_>, hook: &mut impl Hook) -> Result<Vec<Observation>> {
        let Some(node) = doing.spec.verb().manifests() else {
            let request: Request = self.request_for_live_object(doing).await?;
            return Ok(vec![self.judge_write(doing, request, hook).await?]);
        };
        let mut objects: Vec<Node> = manifests::read(&self.scratch, node, doing.spec).await?;
        // kubectl sends a file faster than a policy in it takes force. Sending policies last gives that result always.
        objects.sort_by_key(|it| {
            it.get("kind").and_then(Node::text).is_some_and(|kind| kind.starts_with("ValidatingAdmissionPolicy"))
        });
        let mut observations: Vec<Observation> = Vec::new();
        for node in objects {
            let mut object: Value = node.json();
            hook.rewrite(&mut object, doing.spec);
            apply_overrides(&mut object, doing.spec)?;
            self.plane.await_controllers_for(&object).await?;
            let request: Request =
                self.request_for_manifest(doing, object).await.map_err(|error| match error.downcast::<Problem>() {
                    Ok(problem) => problem.or_at(&node.at).into(),
                    Err(other) => other,
                })?;
            observations.push(self.judge_write(doing, request, hook).await?);
            if observations.iter().any(|it| !it.held) {
                break;
            }
        }
        Ok(observations)
    }

    async fn request_for_manifest(&mut self, doing: Doing<'_>, mut object: Value) -> Result<Request> {
        let subresource: &str = doing.subresource(&None);
        // The body of a subresource is of a kind of its own.
        let kind: Resource = match (subresource, object.kind()) {
            ("eviction", "Eviction") | ("binding", "Binding") => self.plane.kind_named("pods").await?,
            ("token", "TokenRequest") => Resource::service_accounts(),
            _ => self.plane.kind_of(&object).await?,
        };
        let creates: bool = matches!(doing.spec.verb(), Verb::Create(_));
        if !object["metadata"].is_object() && !kind.is_review() || object.name().is_empty() && !creates {
            bail!(Problem::new("this object has no `metadata.name` that is text"));
        }
        if kind.namespaced && object.namespace().is_empty() {
            object["metadata"]["namespace"] = doing.namespace(&None).into();
        }
        let (namespace, name) = (object.namespace().to_owned(), object.name().to_owned());
        let request: Request = match doing.spec.verb() {
            Verb::Delete(_) => {
                return Ok(kind
                    .delete(&namespace, &name)
                    .with_option("propagationPolicy", json!(doing.spec.propagation())));
            }
            Verb::Replace(_) => self.replacement(&kind, object).await?,
            Verb::Create(_) if !subresource.is_empty() => {
                kind.request(Method::Create, &namespace, &name).with_body(object)
            }
            Verb::Create(_) => creation(&kind, object),
            _ if doing.spec.server_side => kind.apply(object, MANAGER),
            _ => self.client_side_apply(&kind, object, doing).await?,
        };
        Ok(request.with_subresource(subresource).with_query("fieldValidation", "Strict"))
    }

    /// As kubectl does, gives a replacement the live object's version when it has none.
    async fn replacement(&mut self, kind: &Resource, mut object: Value) -> Result<Request> {
        if object.version().is_empty()
            && let Some(live) = self.admin().find(&kind.get(object.namespace(), object.name())).await?
        {
            object["metadata"]["resourceVersion"] = live.version().into();
        }
        Ok(kind.replace(object))
    }

    /// What `kubectl apply` sends, with the last applied manifest kept here and not in an annotation.
    async fn client_side_apply(&mut self, kind: &Resource, object: Value, doing: Doing<'_>) -> Result<Request> {
        let read: Request = kind.get(object.namespace(), object.name());
        let previous: Option<Value> = self.applied.get(&read.path()).cloned();
        if !doing.spec.dry_run && doing.spec.expect.refusal().is_none() {
            self.applied.insert(read.path(), object.clone());
        }
        if self.admin().find(&read).await?.is_none() {
            return Ok(creation(kind, object));
        }
        let previous: Value = previous.unwrap_or_default();
        // A strategic merge keeps what the server added to list items, but it would also keep items that were removed.
        let is_built_in: bool = !self.plane.custom_kinds.contains(&kind.full_name()) && kind.has_built_in_group();
        let strategy: PatchType =
            if is_built_in && keeps_list_items(&previous, &object) { PatchType::Strategic } else { PatchType::Merge };
        Ok(kind.patch(&read.namespace, &read.name, strategy, with_removals(&previous, object)))
    }

    async fn request_for_live_object(&mut self, doing: Doing<'_>) -> Result<Request> {
        let propagation: Value = json!(doing.spec.propagation());
        Ok(match doing.spec.verb() {
            Verb::Patch(patch) => self.patch(doing, patch).await?,
            Verb::Connect(connect) => self.connect(doing, connect).await?,
            Verb::Label(label) => {
                let (kind, name) = self.locate(&label.object).await?;
                let patch: Value = json!({"metadata": {"labels": label.labels}});
                kind.patch(doing.namespace(&label.namespace), name, PatchType::Merge, patch)
                    .with_subresource(doing.subresource(&label.subresource))
            }
            Verb::DeleteCollection(collection) => {
                Request { method: Method::Delete, ..self.collection(doing, collection).await? }
                    .with_option("propagationPolicy", propagation)
            }
            verb @ (Verb::Delete(node) | Verb::Replace(node)) => {
                let mut problems: Problems = Problems::default();
                let target: Option<Target> = decode(node, &mut problems);
                let target: Target = problems.or(target)?;
                let (kind, name) = self.locate(&target.object).await?;
                let read: Request = kind
                    .get(doing.namespace(&target.namespace), name)
                    .with_subresource(doing.subresource(&target.subresource));
                if matches!(verb, Verb::Delete(_)) {
                    return Ok(Request { method: Method::Delete, ..read }.with_option("propagationPolicy", propagation));
                }
                let live: Option<Value> = self.admin().find(&read).await?;
                let mut object: Value =
                    live.ok_or_else(|| Problem::new(format!("there is no {} to replace", target.object)))?;
                // A controller may write in between, and a conflict would say nothing about admission.
                if !self.plane.custom_kinds.contains(&kind.full_name())
                    && !kind.is_policy_part()
                    && !kind.is(&Resource::crds())
                {
                    object["metadata"]["resourceVersion"] = "".into();
                }
                apply_overrides(&mut object, doing.spec)?;
                Request { method: Method::Replace, ..read }.with_body(object).with_query("fieldValidation", "Strict")
            }
            _ => unreachable!("only writes to a live object come here"),
        })
    }

    async fn patch(&mut self, doing: Doing<'_>, patch: &Patch) -> Result<Request> {
        let (kind, name) = self.locate(&patch.object).await?;
        let (strategy, mut body) = match (&patch.json, &patch.strategic, &patch.merge) {
            (Some(json), ..) => (PatchType::Json, json.json()),
            (_, Some(strategic), _) => (PatchType::Strategic, strategic.json()),
            (.., merge) => (PatchType::Merge, merge.as_ref().map_or_else(|| json!({}), Node::json)),
        };
        apply_overrides(&mut body, doing.spec)?;
        let request: Request = kind.patch(doing.namespace(&patch.namespace), name, strategy, body);
        Ok(request.with_subresource(doing.subresource(&patch.subresource)).with_query("fieldValidation", "Strict"))
    }

    async fn connect(&mut self, doing: Doing<'_>, connect: &Connect) -> Result<Request> {
        let (kind, name) = self.locate(&connect.object).await?;
        let subresource: &str =
            Some(doing.subresource(&connect.subresource)).filter(|it| !it.is_empty()).unwrap_or("exec");
        // A proxy passes the request on, so it gets the one method that changes nothing.
        let method: Method = if subresource == "proxy" { Method::Get } else { Method::Create };
        let mut request: Request =
            kind.request(method, doing.namespace(&connect.namespace), name).with_subresource(subresource);
        if matches!(subresource, "exec" | "attach") {
            request = request.with_query("stdout", "true").with_query("container", &connect.container);
        }
        Ok(connect.command.iter().fold(request, |request, word| request.with_query("command", word)))
    }

    /// Waits for what the write depends on, sends it once, and judges the answer.
    async fn judge_write(
        &mut self,
        doing: Doing<'_>,
        mut request: Request,
        hook: &mut impl Hook,
    ) -> Result<Observation> {
        let expect = &doing.spec.expect;
        request.dry_run = doing.spec.dry_run;
        let is_unjudged: bool = self.in_setup && expect.refusal().is_none() && expect.policies().is_empty();
        let need: Need = match () {
            () if request.resource.is_policy_part() => Need::Access,
            () if is_unjudged => Need::Setup,
            () => Need::All,
        };
        if request.resource.is_policy_part() && request.method != Method::Create {
            self.installed_policies().await?;
        }
        self.plane.settle(need, doing.is_admin()).await?;
        self.await_default_account(&request).await?;
        let write: Write = Write { action: doing.action, spec: doing.spec, request: &request, user: &doing.actor.user };
        hook.before(self, &write).await?;

        // The log names only one of the policies that audit a request, so the one expected is asked beforehand.
        let mut audits: Vec<Refusal> = Vec::new();
        if let Some(policy) = expect.audited.as_ref().and_then(|named| named.policy.as_deref())
            && self.plane.in_force.installed.bindings_with("Audit").count() > 1
        {
            audits = self.plane.opinion_of(policy, "Audit", &request, write.user).await?;
        }
        let api = &doing.actor.api;
        let response: Response = if is_unjudged {
            self.plane.send_past_lingering(api, &request).await?
        } else {
            self.plane.send(api, &request).await?
        };
        ensure_server_is_well(&request, &response)?;
        let audit_id: String = response.audit_id.clone();
        let mut answer: Answer = Answer::of(&request, response);
        if expect.audited.is_some() {
            let entries = self.read_log().await?.unwrap_or_default();
            answer.audits = entries.iter().filter(|entry| entry.id == audit_id).flat_map(audits_in).collect();
            audits.retain(|_| !answer.audits.is_empty());
            self.exercised.extend(audits.iter().filter_map(|it| it.layer.policy()).map(String::from));
            answer.audits.extend(audits);
        }
        self.resolve_overlap(&mut answer, &write).await?;

        if request.resource.full_name() == "secrets" {
            request.body.iter().chain([&answer.body]).for_each(|body| self.secrets.add_values_of(body));
        }
        let command: String = kubectl_command(&request, doing.impersonated());
        let observation: Observation = self.observe(doing, Sort::Write, repeat::describe(&request), command, &answer);
        if observation.held && expect.refusing_policy().is_some() {
            hook.refused(self, &write).await?;
        }
        Ok(observation)
    }

    /// When several bindings fail a write, the server names one at random. Finds out if the one expected is among them.
    pub(super) async fn resolve_overlap(&mut self, answer: &mut Answer, write: &Write<'_>) -> Result<()> {
        let Some(expected @ Expected { layer: Layer::Policy(_) | Layer::Errored(_), .. }) = write.spec.expect.refusal()
        else {
            return Ok(());
        };
        let Outcome::Refused(named) = &answer.outcome else { return Ok(()) };
        let may_overlap: bool =
            named.layer.policy().is_some() && self.plane.in_force.installed.bindings_with("Deny").count() > 1;
        if !may_overlap || is_expected(&expected, named) {
            return Ok(());
        }
        self.exercised.extend(named.layer.policy().map(String::from));
        let policy: &str = expected.layer.policy().unwrap_or_default();
        let opinions: Vec<Refusal> = self.plane.opinion_of(policy, "Deny", write.request, write.user).await?;
        if let Some(refusal) = opinions.into_iter().find(|opinion| is_expected(&expected, opinion)) {
            answer.text += &format!("\nAsked alone, policy {policy} fails it too: {}", refusal.message);
            answer.outcome = Outcome::Refused(refusal);
        }
        Ok(())
    }

    /// A Pod is refused until a controller has given its namespace the `default` ServiceAccount.
    async fn await_default_account(&mut self, request: &Request) -> Result<()> {
        let names_none = |pod: &Value| matches!(pod.text("/spec/serviceAccountName"), "" | "default");
        if request.resource.full_name() != "pods"
            || !request.body.as_ref().is_some_and(|pod| pod.kind() == "Pod" && names_none(pod))
        {
            return Ok(());
        }
        let poll: Poll = Poll::new(
            format!("the default ServiceAccount in namespace {}", request.namespace),
            Duration::from_secs(10),
        );
        while self.admin().find(&Resource::service_accounts().get(&request.namespace, "default")).await?.is_none() {
            let namespace: Option<Value> =
                self.admin().find(&Resource::namespaces().get("", &request.namespace)).await?;
            if namespace.is_none_or(|namespace| namespace.is_terminating()) {
                break;
            }
            poll.again().await?;
        }
        Ok(())
    }
}

/// An overloaded or broken server has not answered the question, and that must not count as a verdict.
pub(super) fn ensure_server_is_well(request: &Request, response: &Response) -> Result<()> {
    let is_unwell: bool = response.code >= 500 || response.code == 429 && request.subresource != "eviction";
    if is_unwell
        && matches!(Outcome::of(request, response), Outcome::Failed(_))
        && !response.message().contains("webhook")
    {
        bail!("the API server did not answer {} properly: {response}", repeat::describe(request));
    }
    Ok(())
}

/// As kubectl does, drops the version that an exported manifest carries.
fn creation(kind: &Resource, mut object: Value) -> Request {
    object.get_mut("metadata").and_then(Value::as_object_mut).map(|metadata| metadata.remove("resourceVersion"));
    kind.create(object)
}

/// The new manifest, with a null for each key that only the previous one has.
fn with_removals(previous: &Value, mut new: Value) -> Value {
    if let (Value::Object(previous), Value::Object(new)) = (previous, &mut new) {
        for (key, before) in previous {
            let after: &mut Value = new.entry(key).or_insert(Value::Null);
            *after = with_removals(before, after.take());
        }
    }
    new
}

fn keeps_list_items(previous: &Value, new: &Value) -> bool {
    const MERGE_KEYS: [&str; 7] = ["name", "port", "containerPort", "mountPath", "uid", "ip", "topologyKey"];
    let keeps_item = |before: &Value, after: &Value| match before.as_object() {
        Some(fields) => {
            fields.keys().all(|key| after.get(key).is_some())
                && MERGE_KEYS.iter().all(|key| before.get(key) == after.get(key))
                && keeps_list_items(before, after)
        }
        None => before == after,
    };
    match (previous, new) {
        (Value::Array(before), Value::Array(after)) => {
            before.iter().all(|item| after.iter().any(|it| keeps_item(item, it)))
        }
        (Value::Object(before), _) => {
            before.iter().all(|(key, value)| new.get(key).is_none_or(|it| keeps_list_items(value, it)))
        }
        _ => true,
    }
}
