//! Asks with no claim, and stores objects past the enforcers so that there is something to ask about.

use std::collections::HashMap;
use std::rc::Rc;

use anyhow::{Result, ensure};
use fencecheck_api::{ApiError, Object, Request, Resource, Response};
use fencecheck_case::{
    Answer, BindingAction, Bound, Case, Caveat, Expectation, Failure, Judgement, Layer, Outcome, Part, Passage, Reach,
    Refusal, Ruling, fails_open, rules_for,
};
use fencecheck_events::{ClusterInfo, Texts, TraceReport};
use fencecheck_identity::User;
use fencecheck_kinds::{Schema, is_safe_to_store};
use fencecheck_output::Secrets;
use fencecheck_policy::{BoundPolicy, Detail, Heard};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::actions::check_in_passing;
use crate::ask::{Consultation, IN_FLIGHT, Inquiry, add_webhooks_alone, ask};
use crate::copies::Tracers;
use crate::coverage::schemas_of;
use crate::explanation::Seen;
use crate::helper::is_helper;
use crate::plane::{Switches, cannot_look_for_params};
use crate::secrets::names_of;
use crate::session::Session;

/// A request to rehearse.
pub struct Question {
    /// The principal whose connection sends it.
    pub actor: String,
    /// Whom admission is to see, when that is someone else.
    pub user: Option<User>,
    /// The request.
    pub request: Request,
}

/// What came of a question. Its words hold no secret.
#[derive(Clone, Default)]
pub struct Reply {
    /// What the enforcers made of it.
    pub judgement: Judgement,
    /// The object as it would be stored, or the server's status.
    pub body: Value,
    /// How far it got in each of [`Surveyor::enforcers`].
    pub passages: Vec<Passage>,
    /// What the copies of [`Surveyor::trace`] said.
    pub heard: Heard,
    /// Why, after [`Surveyor::explain`].
    pub explanation: Vec<TraceReport>,
}

/// Which enforcers a request goes past.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Past {
    /// Those that cannot change it.
    Validating,
    /// All.
    All,
}

/// A session that is used for questions.
pub struct Surveyor<'s, 'a> {
    /// The session.
    pub session: &'s mut Session<'a>,
    /// Each enforcer, once for each of its bindings, as of [`Self::begin`].
    pub enforcers: Rc<[Bound]>,
    tracers: Tracers,
    /// The policies whose answers are explained.
    explained: Vec<BoundPolicy>,
    /// What was last given at each path, with the server's status if it would not store that.
    given: HashMap<String, (Value, Option<Value>)>,
}

impl<'s, 'a> Surveyor<'s, 'a> {
    /// It must come before the session's setup.
    pub fn new(session: &'s mut Session<'a>) -> Self {
        session.plane.switches.covers_webhooks = true;
        Self {
            session,
            enforcers: Rc::new([]),
            tracers: Tracers::default(),
            explained: Vec::new(),
            given: HashMap::new(),
        }
    }

    /// From now on [`Self::store`] goes past every enforcer.
    pub async fn open_a_way_past(&mut self) -> Result<()> {
        // A survey reads the type check of a copy.
        self.session.plane.switch_validating_policies(true).await
    }

    /// Waits until the kinds and the enforcers of the setup are known, which is before they are in force.
    pub async fn await_setup(&mut self) -> Result<()> {
        self.await_kinds().await?;
        self.session.list_installed().await.map(drop)
    }

    /// From now on each reply says what the conditions of these policies came to.
    pub async fn trace(&mut self, policies: &[&BoundPolicy]) -> Result<()> {
        self.session.plane.trace(policies, Detail::Conditions, None).await
    }

    /// From the next reload on, they no longer do.
    pub async fn stop_tracing(&mut self) -> Result<()> {
        self.session.plane.stop_tracing().await
    }

    /// Each installed enforcer, once for each of its bindings.
    pub async fn bound_policies(&mut self) -> Result<Vec<BoundPolicy>> {
        let all = self.session.list_installed().await?.bound();
        Ok(all.iter().filter_map(|bound| Some(BoundPolicy::new(&bound.policy, bound.binding.as_ref()?))).collect())
    }

    /// From now on each reply says why.
    pub async fn explain(&mut self) -> Result<()> {
        self.await_kinds().await?;
        self.explained = self.bound_policies().await?;
        self.session.plane.trace(&self.explained.iter().collect_vec(), Detail::Values, None).await
    }

    /// The schemas of the kinds that a policy's rules name.
    pub async fn schemas_of(&self, policy: &BoundPolicy) -> Result<Vec<Schema>> {
        schemas_of(policy, self.session.plane).await
    }

    /// Stores an object just as it is written, past the enforcers. Returns the server's status if it will not.
    pub async fn give(&mut self, object: &Value) -> Result<Option<Value>> {
        let Some(kind) = self.session.discovery().of(object).cloned().filter(is_safe_to_store) else {
            return Ok(Some(
                json!({"message": format!("a stored {} would change how the server treats other requests", object.kind())}),
            ));
        };
        let path = kind.get(object.namespace(), object.name()).path();
        if let Some((_, objection)) = self.given.get(&path).filter(|(stored, _)| stored == object) {
            return Ok(objection.clone());
        }
        if kind.is(&Resource::secrets()) {
            self.session.secrets.add_values_of(object);
        }
        let response = self.session.plane.give(&kind, object).await?;
        let objection = (!response.is_success()).then_some(response.body);
        self.given.insert(path, (object.clone(), objection.clone()));
        Ok(objection)
    }

    /// Deletes an object at once, past the enforcers, unless it is a namespace.
    pub async fn take_away(&mut self, kind: &Resource, namespace: &str, name: &str) -> Result<()> {
        if !kind.is(&Resource::namespaces()) {
            self.given.remove(&kind.get(namespace, name).path());
            self.session.plane.remove_at_once(kind, namespace, name).await?;
        }
        Ok(())
    }

    /// Whether a create's name is taken by what [`Self::give`] has stored.
    pub fn has_given(&self, create: &Request) -> bool {
        self.given.contains_key(&create.resource.get(&create.namespace, create.object_name()).path())
    }

    /// The response to each question when it goes past some enforcers, with what the copies said about it.
    pub async fn rehearse_past(&mut self, questions: &[Question], past: Past) -> Result<Vec<(Response, Heard)>> {
        self.session.settle().await?;
        let (plane, actors) = (&mut *self.session.plane, &self.session.actors);
        let mut off = plane.installed.enforcers();
        off.retain(|enforcer| past == Past::All || !plane.installed.can_mutate(enforcer));
        let send = async |Question { actor, user, request }: &Question| {
            let user = Switches::past(user.as_ref().unwrap_or(&actors.get(actor).user), &off);
            plane.admin().impersonating(user).send(&request.rehearsal()).await
        };
        let responses: Vec<Response> = stream::iter(questions).map(send).buffered(IN_FLIGHT).try_collect().await?;
        ensure!(plane.trail.is_some(), "an existing cluster has no audit log");
        let mut logged = plane.annotations_of(responses.iter()).await?;
        let with_heard = |response: Response| {
            let heard = Heard::take_from(&mut logged.remove(&response.audit_id).into_iter().flatten().collect());
            (response, heard.unwrap_or_default())
        };
        Ok(responses.into_iter().map(with_heard).collect())
    }

    async fn explanation(&mut self, case: &Case, reply: &Reply) -> Result<Vec<TraceReport>> {
        let question =
            [Question { actor: case.actor.clone(), user: Some(case.user.clone()), request: case.request.clone() }];
        let (unmutated, heard) = self.rehearse_past(&question, Past::All).await?.remove(0);
        let (mutated, _) = self.rehearse_past(&question, Past::Validating).await?.remove(0);
        let seen = Seen {
            request: &case.request,
            defaulted: &unmutated.body,
            mutated: &mutated.body,
            before_mutation: &heard,
            after_mutation: &reply.heard,
        };
        let bound = self.enforcers.iter().zip(&reply.passages).filter(|(bound, _)| bound.binding.is_some());
        let each = self
            .explained
            .iter()
            .zip(bound)
            .flat_map(|(policy, (_, passage))| seen.reports(policy, &passage.reach, &self.session.sources));
        Ok(each.collect())
    }

    /// Traces each request from now on, has every policy speak that the server would not name, and waits for all that.
    pub async fn begin(&mut self) -> Result<()> {
        let plane = &mut *self.session.plane;
        plane.await_controllers().await?;
        let installed = plane.list_installed().await?.clone();
        let is_one_of_several =
            |action: BindingAction, binding: &Value| action.is_in(binding) && installed.count(action) > 1;
        for binding in installed.bindings() {
            let Some(policy) = installed.policy(binding.text("/spec/policyName")) else { continue };
            if is_one_of_several(BindingAction::Deny, binding)
                || is_one_of_several(BindingAction::Audit, binding)
                || fails_open(policy)
            {
                plane.copies.hear_always(&plane.cluster.admin, policy, binding, &plane.kinds.served).await?;
            }
        }
        self.enforcers = installed.bound().into();
        self.tracers = Tracers::install(plane.admin(), &self.enforcers).await?;
        plane.pending.note(&Resource::policies().full_name(), "", "", false);
        self.session.settle().await
    }

    /// Sends a write as the admin, past the enforcers. The next question waits until it is in force.
    pub async fn store(&mut self, request: &Request) -> Result<Response> {
        if request.resource.is(&Resource::secrets()) {
            request.body.iter().for_each(|body| self.session.secrets.add_values_of(body));
        }
        self.session.plane.send_past_the_enforcers(request).await
    }

    /// The same side by side, after [`Self::begin`]. A Secret's values are not learnt, so questions must carry them.
    pub async fn store_all(&mut self, requests: &[Request]) -> Result<Vec<Response>> {
        let api = self.session.plane.admin_past_the_enforcers();
        let responses: Vec<_> = stream::iter(requests).map(|it| api.send(it)).buffered(IN_FLIGHT).try_collect().await?;
        requests
            .iter()
            .zip(&responses)
            .for_each(|(request, response)| self.session.plane.note_write(request, response));
        Ok(responses)
    }

    /// Whether a CRD defines a kind.
    pub fn is_custom(&self, kind: &Resource) -> bool {
        self.session.plane.kinds.is_custom(kind)
    }

    /// What the server's type check of a validating policy came to, and its warnings.
    pub async fn type_check(&mut self, policy: &Value) -> Result<(String, Vec<String>)> {
        check_in_passing(self.session.plane, policy).await
    }

    /// Waits for the caches that no marker can be put into.
    pub async fn await_caches(&mut self) -> Result<()> {
        self.session.plane.await_reload().await
    }

    /// The kinds that the server serves, once each CRD so far is among them.
    pub async fn await_kinds(&mut self) -> Result<()> {
        self.session.plane.kind_named("namespaces").await.map(drop)
    }

    /// Which cluster this is.
    pub fn cluster(&self) -> ClusterInfo {
        self.session.plane.info()
    }

    /// The replies, in the order of the questions.
    pub async fn ask(&mut self, questions: Vec<Question>) -> Result<Vec<Reply>> {
        let cluster = Rc::clone(&self.session.plane.cluster);
        let case = |Question { actor, user, request }: Question| Case {
            user: user.unwrap_or_else(|| self.session.user_of(&actor).clone()),
            actor,
            request: request.rehearsal(),
            expectation: Expectation::allowed(),
        };
        let cases = questions.into_iter().map(case).collect_vec();
        cluster.supervise(Box::pin(self.replies(&cases))).await?
    }

    async fn replies(&mut self, cases: &[Case]) -> Result<Vec<Reply>> {
        self.session.settle().await?;
        let mut replies = Vec::new();
        for (case, answer) in cases.iter().zip(self.answers(&cases.iter().collect_vec()).await?) {
            let mut reply = match answer {
                Ok(answer) => self.reply(case, answer).await?,
                Err(error) if matches!(error.downcast_ref(), Some(ApiError::Unwell { .. })) => Reply {
                    judgement: Judgement::untested(&error.to_string()),
                    body: Value::Null,
                    passages: self.none_reached(),
                    ..Reply::default()
                },
                Err(error) => return Err(error),
            };
            let is_secret = case.request.resource.is(&Resource::secrets());
            let own = Secrets::only_of(case.request.body.iter().chain([&reply.body]).filter(|_| is_secret));
            let Judgement { first, others, outranked, .. } = &mut reply.judgement;
            let said = [first].into_iter().chain(others).chain(outranked.iter_mut().map(|it| &mut it.objection));
            for objection in said.filter(|it| !it.message.is_empty()) {
                let without_own = own.hide(&objection.message, &names_of(&case.request));
                objection.message = self.session.hide_secrets(&without_own, &case.request);
            }
            if !self.explained.is_empty() && reply.judgement.verdict != Ruling::Untested {
                reply.explanation = self.explanation(case, &reply).await?;
                reply.explanation.rewrite(&|text| self.session.hide_secrets(text, &case.request));
            }
            replies.push(reply);
        }
        Ok(replies)
    }

    async fn answers(&mut self, cases: &[&Case]) -> Result<Vec<Result<Answer>>> {
        let inquiry = Inquiry { hears_everyone: true, ..Inquiry::default() };
        ask(self.session.plane, &self.session.actors, cases, &inquiry).await
    }

    async fn reply(&mut self, case: &Case, mut answer: Answer) -> Result<Reply> {
        // The server looks for the Pod of a CONNECT, and for its node, only after admission.
        if case.request.is_connect() && answer.body["reason"] == "NotFound" && answer.body["details"]["kind"] == "pods"
        {
            answer.outcome = Outcome::Allowed;
        }
        let Session { plane, actors, .. } = &mut *self.session;
        add_webhooks_alone(&Consultation { plane, actors, case }, &mut answer).await?;
        if let Some(renamed) = self.mutated_under_another_name(case, &answer).await? {
            (answer.mutators, answer.body, answer.outcome) = (renamed.mutators, renamed.body, Outcome::Allowed);
        }
        let passages = self.passages(&case.request, &answer);
        self.add_unseen_errors(&case.request, &passages, &mut answer);
        let (judgement, heard) = (Judgement::of(&answer), answer.heard.pop().unwrap_or_default());
        Ok(Reply { judgement, body: answer.body, passages, heard, explanation: Vec::new() })
    }

    /// A create whose name is taken shows no result, so the same object is tried under another name.
    async fn mutated_under_another_name(&mut self, case: &Case, answer: &Answer) -> Result<Option<Answer>> {
        let may_mutate = |it: &Bound| it.mutates && rules_for(&it.policy, &case.request.resource).next().is_some();
        if answer.body["reason"] != "AlreadyExists" || !self.enforcers.iter().any(may_mutate) {
            return Ok(None);
        }
        let mut renamed = case.clone();
        renamed.request.body.get_or_insert_default()["metadata"]["name"] =
            format!("{:.40}-again", case.request.object_name()).into();
        let again = self.answers(&[&renamed]).await?.remove(0).ok();
        Ok(again.filter(|it| it.outcome == Outcome::Allowed && !it.mutators.is_empty()))
    }

    fn none_reached(&self) -> Vec<Passage> {
        vec![Passage { reach: Reach::NotAdmitted, is_in_scope: false }; self.enforcers.len()]
    }

    fn passages(&self, request: &Request, answer: &Answer) -> Vec<Passage> {
        let stopper = answer.outcome.layer().and_then(Layer::enforcer);
        let was_validated = match stopper {
            Some(enforcer) => self.session.installed().can_validate(enforcer),
            None => {
                answer.outcome == Outcome::Allowed
                    || Judgement::of(answer).goes_through()
                    || answer.outcome == Outcome::Failed(Failure::CelError)
            }
        };
        let mut passages = if was_validated { self.tracers.read(&self.enforcers, answer) } else { self.none_reached() };
        for (bound, Passage { reach, .. }) in self.enforcers.iter().zip(&mut passages) {
            let comes_too_late = !bound.mutates && stopper.is_some_and(|it| it.policy().is_some());
            if bound.is_webhook() && request.resource.is_enforcer() {
                *reach = Reach::Constraints(Part::Rules);
            } else if bound.is_webhook() && comes_too_late && *reach == Reach::Matched {
                *reach = Reach::NotAdmitted;
            } else if bound.mutates
                && answer.mutators.contains(&bound.enforcer)
                && reach.part() != Some(Part::NamespaceSelector)
            {
                // A tracer sees the object after the change, which its selector or condition may no longer match.
                *reach = Reach::Matched;
            }
        }
        passages
    }

    /// The errors that only a trace shows: a webhook's match condition, and params that a lenient policy cannot find.
    fn add_unseen_errors(&self, request: &Request, passages: &[Passage], answer: &mut Answer) {
        for (bound, Passage { reach, .. }) in self.enforcers.iter().zip(passages) {
            let (enforcer, binding) = (bound.enforcer.clone(), bound.binding.as_ref().unwrap_or(&Value::Null));
            let needs_params = || {
                binding["spec"]["paramRef"]["parameterNotFoundAction"] == "Deny"
                    || cannot_look_for_params(&bound.policy, binding, self.session.discovery(), &request.resource)
            };
            let cause = match reach {
                Reach::ConditionError if bound.is_webhook() => "a match condition failed".into(),
                Reach::NoParams(name) if needs_params() => format!("binding {name} finds no params"),
                _ => continue,
            };
            if fails_open(&bound.policy) {
                answer.caveats.push(Caveat::FailedOpen { enforcer, cause });
            } else if answer.outcome == Outcome::Failed(Failure::CelError) {
                answer.outcome = Outcome::Refused(Refusal::by(Layer::Errored(enforcer), &answer.text));
            }
        }
    }

    /// What the scenario has written so far and is still there, by kind and name.
    pub async fn made(&mut self) -> Result<Vec<(Resource, Value)>> {
        self.session.plane.read_log(drop).await?;
        let (session, mut made) = (&*self.session, Vec::new());
        for write in session.plane.trail.iter().flat_map(|trail| &trail.writes).filter(|it| !it.is_by_control_plane) {
            let Some(kind) = session.discovery().resources.iter().find(|it| it.full_name() == write.kind) else {
                continue;
            };
            let objects = match write.name.as_str() {
                // The log does not have a name that the server chose.
                "" if kind.serves("list") => session
                    .admin()
                    .list_if_served(&kind.list(&write.namespace))
                    .await?
                    .into_iter()
                    .filter(has_a_users_generated_name)
                    .collect(),
                "" => Vec::new(),
                name => Vec::from_iter(session.admin().find(&kind.get(&write.namespace, name)).await?),
            };
            for mut object in objects.into_iter().filter(|object| !is_helper(object)) {
                // A list's items do not say what they are.
                (object["apiVersion"], object["kind"]) = (kind.api_version().into(), kind.kind.as_str().into());
                crate::plane::hide_switches(&mut object);
                made.push((kind.clone(), object));
            }
        }
        Ok(made.into_iter().unique_by(|(_, object)| object.uid().to_owned()).collect())
    }
}

fn has_a_users_generated_name(object: &Value) -> bool {
    let is_a_controllers = |entry: &Value| {
        entry["manager"] == "kube-controller-manager" && entry["fieldsV1"]["f:metadata"].get("f:generateName").is_some()
    };
    !object.text("/metadata/generateName").is_empty()
        && !object.list("/metadata/managedFields").iter().any(is_a_controllers)
}
