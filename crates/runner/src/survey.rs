//! Asks with no claim, and stores objects past the enforcers so that there is something to ask about.

use std::rc::Rc;

use anyhow::Result;
use fencecheck_api::{ApiError, Object, Request, Resource, Response};
use fencecheck_case::{Answer, BindingAction, Case, Expectation, Judgement, Ruling, rules_for};
use fencecheck_events::ClusterInfo;
use fencecheck_identity::User;
use itertools::Itertools;
use serde_json::Value;

use crate::ask::{Consultation, Inquiry, add_webhooks_alone, ask};
use crate::copies::{Audience, Purpose};
use crate::helper::is_helper;
use crate::plane::Switches;
use crate::secrets::Secrets;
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
pub struct Reply {
    /// What the enforcers made of it.
    pub judgement: Judgement,
    /// The object as it would be stored, or the server's status.
    pub body: Value,
}

/// A session that is used for questions.
pub struct Surveyor<'s, 'a> {
    /// The session.
    pub session: &'s mut Session<'a>,
}

impl<'s, 'a> Surveyor<'s, 'a> {
    /// It must come before the session's setup.
    pub fn new(session: &'s mut Session<'a>) -> Self {
        session.plane.switches.covers_webhooks = true;
        Self { session }
    }

    /// From now on [`Self::store`] goes past every enforcer.
    pub async fn open_a_way_past(&mut self) -> Result<()> {
        self.session.plane.switch_validating_policies().await
    }

    /// Has every policy speak on each request, where the server would name only one, and waits for all to be in force.
    pub async fn begin(&mut self) -> Result<()> {
        let plane = &mut *self.session.plane;
        let installed = plane.list_installed().await?.clone();
        if installed.count(BindingAction::Deny) > 1 {
            for binding in installed.bindings().iter().filter(|it| BindingAction::Deny.is_in(it)) {
                if let Some(policy) = installed.policy(binding.text("/spec/policyName")) {
                    plane
                        .copies
                        .ensure(&plane.cluster.admin, policy, binding, Purpose::Opinion, &Audience::Everyone)
                        .await?;
                }
            }
            plane.await_reload().await?;
        }
        self.session.settle().await
    }

    /// Sends a write as the admin, past the enforcers. The next question waits until it is in force.
    pub async fn store(&mut self, request: &Request) -> Result<Response> {
        if request.resource.is(&Resource::secrets()) {
            request.body.iter().for_each(|body| self.session.secrets.add_values_of(body));
        }
        let plane = &mut *self.session.plane;
        let api = plane.admin().impersonating(Switches::past(&plane.admin_user, &plane.installed.enforcers()));
        plane.send_past_lingering(&api, request).await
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
        let Session { plane, actors, secrets, .. } = &mut *self.session;
        let inquiry = Inquiry { hears_everyone: true, ..Inquiry::default() };
        let mut replies = Vec::new();
        for (case, answer) in cases.iter().zip(ask(plane, actors, &cases.iter().collect_vec(), &inquiry).await?) {
            let (mut judgement, mut body) = match answer {
                Ok(mut answer) => {
                    add_webhooks_alone(&Consultation { plane, actors, case }, &mut answer).await?;
                    let (judgement, Answer { body, .. }) = (Judgement::of(&answer), answer);
                    (judgement, body)
                }
                Err(error) if matches!(error.downcast_ref(), Some(ApiError::Unwell { .. })) => {
                    (Judgement::untested(&error.to_string()), Value::Null)
                }
                Err(error) => return Err(error),
            };
            // A create whose name is taken shows no result, so the same object is tried under another name.
            let mut mutators = plane.installed.holders().filter(|(mechanism, _)| mechanism.mutates());
            let may_be_mutated = mutators.any(|(_, it)| rules_for(it, &case.request.resource).next().is_some());
            drop(mutators);
            if judgement.verdict == Ruling::Allowed && body["reason"] == "AlreadyExists" && may_be_mutated {
                let mut renamed = case.clone();
                renamed.request.body.get_or_insert_default()["metadata"]["name"] =
                    format!("{:.40}-again", case.request.object_name()).into();
                let again = ask(plane, actors, &[&renamed], &inquiry)
                    .await?
                    .remove(0)
                    .ok()
                    .filter(|it| !it.mutators.is_empty());
                (judgement, body) = again
                    .map(|it| (Judgement::of(&it), it.body))
                    .filter(|(it, _)| it.verdict == Ruling::Mutated)
                    .unwrap_or((judgement, body));
            }
            // Each Secret's values are kept only for its own reply, as a cluster can have thousands.
            let (mut own, names) = (Secrets::default(), [(&case.request).into()]);
            if case.request.resource.is(&Resource::secrets()) {
                case.request.body.iter().chain([&body]).for_each(|it| own.add_values_of(it));
            }
            let said = [&mut judgement.first].into_iter().chain(&mut judgement.others);
            for objection in said.filter(|it| !it.message.is_empty()) {
                objection.message = secrets.hide(&own.hide(&objection.message, &names), &names);
            }
            replies.push(Reply { judgement, body });
        }
        Ok(replies)
    }

    /// What the scenario has written so far and is still there, by kind and name.
    pub async fn made(&mut self) -> Result<Vec<(Resource, Value)>> {
        self.session.plane.read_log(drop).await?;
        let (session, mut made) = (&*self.session, Vec::new());
        let writes = session.plane.trail.iter().flat_map(|trail| &trail.writes).filter(|it| !it.is_by_control_plane);
        for write in writes.filter(|it| !it.name.is_empty()) {
            if let Some(kind) = session.discovery().resources.iter().find(|it| it.full_name() == write.kind)
                && let Some(object) = session.admin().find(&kind.get(&write.namespace, &write.name)).await?
                && !is_helper(&object)
            {
                made.push((kind.clone(), object));
            }
        }
        made.iter_mut().for_each(|(_, object)| crate::plane::hide_switches(object));
        Ok(made.into_iter().unique_by(|(_, object)| object.uid().to_owned()).collect())
    }
}
