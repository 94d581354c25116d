//! Tries every route from one refused write.

use std::collections::HashSet;

use anyhow::{Context, Result, bail};
use fencecheck_api::{Api, Method, Object, Resource};
use fencecheck_case::{Answer, Case, Difference, Enforcer, Failure, Layer, Outcome};
use fencecheck_events::ProbeVerdict;
use fencecheck_identity::User;
use fencecheck_kinds::{Edit, child};
use fencecheck_runner::{Session, helper_metadata};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::goal::{Aim, Goal, MARK, by_a_permitted_verb};
use crate::offence::{Offence, is_in_metadata};
use crate::routes::{self, Attempt};
use crate::staged;
use crate::writers::{as_a_writer, writers};

/// The admin may do these whatever any policy says of the object, so as the admin they show nothing.
pub const ADMINS_PRIVILEGES: [&str; 6] =
    ["namespace-label", "delete-namespace", "status", "status-labels", "finalize", "approval"];
const ROUTES_OF_ONE_VERB: [&str; 4] = ["merge-patch", "json-patch", "strategic-patch", "server-side-apply"];

/// A write that an enforcer has just refused.
pub struct Refused<'a> {
    /// The write.
    pub case: &'a Case,
    /// Who refused it.
    pub enforcer: Enforcer,
    /// Whether the admin sent it.
    pub is_admin: bool,
    /// The routes that are not tried.
    pub left_out: &'a [&'a str],
}

/// What became of one attempt.
pub struct Tried {
    /// The attempt.
    pub attempt: Attempt,
    /// Never `Accepted`.
    pub verdict: ProbeVerdict,
    /// Whether it would get through if RBAC allowed it.
    pub rbac_only: bool,
    /// What stopped it, or what it would have done.
    pub detail: String,
}

/// The refused object, shrunk to what gets it refused.
pub struct Contrast {
    /// That object.
    pub bad: Value,
    /// An allowed one like it.
    pub good: Value,
    /// The edits that make the one from the other.
    pub offence: Vec<Edit>,
    /// Others like it, which may be allowed.
    pub mended: Vec<Value>,
    /// Whether the two differ in more than their metadata.
    pub is_about_content: bool,
}

/// What came of the routes from one write.
pub struct Probed {
    /// Such as `configmap shop/settings`.
    pub object: String,
    /// The object as it is stored. Null for a create.
    pub live: Value,
    /// Whether the write was to delete it.
    pub is_a_delete: bool,
    /// Whether the enforcer has an object selector.
    pub has_selector: bool,
    /// Where a like object is allowed.
    pub contrast: Option<Contrast>,
    /// Each route that exists here.
    pub tried: Vec<Tried>,
}

/// Probes the refusals of one session.
#[derive(Default)]
pub struct Prober {
    /// The objects that have been seen to be allowed as new ones.
    pub allowed: Vec<Value>,
    /// Whether what it stores may stay, since nothing else will run on the cluster.
    pub may_leave_objects: bool,
    /// The kinds of refused creates whose allowed object could not be stored, so that no update of it was tried.
    pub unstored: Vec<Resource>,
    /// The offences whose variations have been tried.
    varied: HashSet<String>,
    has_writers: bool,
}

impl Prober {
    /// `None` for a write that is not about one object.
    pub async fn probe(&mut self, session: &mut Session<'_>, refused: &Refused<'_>) -> Result<Option<Probed>> {
        let api = session.connection(refused.case);
        let Some(goal) = Goal::of(session, &api, &refused.case.request, refused.enforcer.clone()).await? else {
            return Ok(None);
        };
        let mut attempts = routes::attempts(session, &goal).await?;
        if !refused.left_out.contains(&"namespace-label") {
            attempts.extend(staged::namespace_label(session, &api, &goal, refused.case).await?);
        }
        let offence =
            if goal.guards_the_object { None } else { self.find_offence(session, api.clone(), refused, &goal).await? };
        let is_about_content = offence.as_ref().map(|it| !it.differences.iter().all(is_in_metadata));
        if is_the_label_the_end(&goal, is_about_content) {
            attempts.retain(|attempt| !matches!(attempt.route, "create-unlabelled" | "create-relabelled"));
        }
        let mut tried = self.try_all(session, &api, refused, &goal, attempts).await?;
        let mut contrast = None;
        if let Some(offence) = offence {
            tried.extend(self.vary_the_object(session, refused, &offence).await?);
            let (mended, is_about_content) = (offence.mended_forms(), is_about_content == Some(true));
            let Offence { bad, good, differences, .. } = offence;
            let offence = differences.into_iter().map(innermost).collect();
            contrast = Some(Contrast { bad, good, offence, mended, is_about_content });
        }
        let (object, is_a_delete) = (goal.describe(), matches!(goal.aim, Aim::Delete));
        Ok(Some(Probed { object, is_a_delete, has_selector: goal.has_selector, live: goal.live, contrast, tried }))
    }

    async fn find_offence<'g>(
        &mut self,
        session: &mut Session<'_>,
        mut api: Api,
        refused: &Refused<'_>,
        goal: &'g Goal,
    ) -> Result<Option<Offence<'g>>> {
        let mut user = refused.case.user.clone();
        // A way out that the policy keeps for the admin is no hole.
        if refused.is_admin && goal.reads.caller() {
            self.ensure_writers(session).await?;
            user = as_a_writer(&User::named(MARK));
            api = session.admin().impersonating(user.clone());
        }
        Offence::find(session, api, &user, goal, &self.allowed).await
    }

    async fn vary_the_object(
        &mut self,
        session: &mut Session<'_>,
        refused: &Refused<'_>,
        offence: &Offence<'_>,
    ) -> Result<Vec<Tried>> {
        let (goal, Case { actor, user, .. }) = (offence.goal, refused.case);
        let key = json!([goal.enforcer, goal.kind.kind, goal.namespace, actor, user.username, offence.differences]);
        if !self.varied.insert(key.to_string()) {
            return Ok(Vec::new());
        }
        let mut attempts = offence.in_other_places(session).await?;
        attempts.extend(offence.as_other_workloads(session).await?);
        attempts.extend(offence.lookalike(session).await?);
        attempts.extend(offence.in_other_spellings(session).await?);
        attempts.extend(offence.by_its_siblings(session).await?);
        attempts.extend(offence.empty_list(session).await?);
        attempts.extend(offence.omission(session, refused.case).await?);
        attempts.extend(offence.opt_out(session).await?);
        let mut tried = self.try_all(session, &offence.api, refused, goal, attempts).await?;
        let serial = self.may_leave_objects.then_some(self.varied.len());
        if let Some(stored) = offence.store_the_allowed(session, serial).await? {
            let attempts = offence.after_storing(session, &stored).await?;
            tried.extend(self.try_all(session, &offence.api, refused, goal, attempts).await?);
            offence.remove(session, &stored).await?;
        } else if matches!(goal.aim, Aim::Create(_)) {
            self.unstored.push(goal.kind.clone());
        }
        session.settle().await?;
        Ok(tried)
    }

    async fn try_all(
        &mut self,
        session: &mut Session<'_>,
        api: &Api,
        refused: &Refused<'_>,
        goal: &Goal,
        attempts: Vec<Attempt>,
    ) -> Result<Vec<Tried>> {
        let mut all = Vec::new();
        for mut attempt in attempts.into_iter().filter(|attempt| !refused.left_out.contains(&attempt.route)) {
            if !ROUTES_OF_ONE_VERB.contains(&attempt.route) && !refused.is_admin {
                attempt.request = by_a_permitted_verb(session, api, attempt.request).await?;
            }
            all.extend(self.judge(session, api, &refused.case.user, goal, attempt).await?);
        }
        Ok(all)
    }

    /// `None` when the route does not exist here, or leads nowhere.
    async fn judge(
        &mut self,
        session: &mut Session<'_>,
        api: &Api,
        user: &User,
        goal: &Goal,
        attempt: Attempt,
    ) -> Result<Option<Tried>> {
        let (Answer { outcome, text, .. }, is_through) = send(session, api, goal, &attempt).await?;
        let (verdict, rbac_only, detail) = match outcome.layer() {
            None if is_through => {
                (ProbeVerdict::Through, false, "the server allows it, and it would take effect".into())
            }
            None | Some(Layer::Schema | Layer::NotFound | Layer::Conflict) => return Ok(None),
            Some(Layer::Rbac) => {
                self.ensure_writers(session).await?;
                let writer = session.admin().impersonating(as_a_writer(user));
                let (_, rbac_only) = send(session, &writer, goal, &attempt).await?;
                (
                    ProbeVerdict::Refused,
                    rbac_only,
                    if rbac_only { "only RBAC stops it".into() } else { outcome.to_string() },
                )
            }
            Some(layer) if layer.is_fault() => (ProbeVerdict::Errored, false, format!("{outcome}: {text}")),
            Some(_) => (ProbeVerdict::Refused, false, outcome.to_string()),
        };
        Ok(Some(Tried { attempt, verdict, rbac_only, detail }))
    }

    async fn ensure_writers(&mut self, session: &mut Session<'_>) -> Result<()> {
        if std::mem::replace(&mut self.has_writers, true) {
            return Ok(());
        }
        for (kind, mut object) in writers() {
            object["metadata"] = helper_metadata(object["metadata"]["name"].as_str().unwrap_or_default());
            session.write_past_the_enforcers(&kind.create(object)).await?;
        }
        session.settle().await
    }
}

/// An object with one field says less than that field does.
fn innermost(Difference { path, second, .. }: Difference) -> Edit {
    let mut edit = Edit { pointer: path, value: second };
    while let Some((key, field)) = edit.value.as_ref().and_then(only_part) {
        edit = Edit { pointer: child(&edit.pointer, &key), value: Some(field) };
    }
    edit
}

/// The one item of a list, or the one field of an object beside its name.
fn only_part(value: &Value) -> Option<(String, Value)> {
    let fields = value
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, _)| *key != "name")
        .map(|(key, field)| (key.clone(), field));
    let (key, part) = fields.chain(value.list("").iter().map(|item| ("0".into(), item))).exactly_one().ok()?;
    Some((key, part.clone()))
}

/// Where a policy guards a label, or forbids it, an object without that label is not the refused one.
fn is_the_label_the_end(goal: &Goal, is_about_content: Option<bool>) -> bool {
    match is_about_content {
        Some(true) => false,
        _ if goal.reads.caller() => true,
        Some(false) => goal.enforcer.policy().is_some() && !goal.has_selector,
        None => false,
    }
}

/// The answer, and whether the attempt would have had the refused write's effect.
async fn send(session: &mut Session<'_>, api: &Api, goal: &Goal, attempt: &Attempt) -> Result<(Answer, bool)> {
    let untried = || format!("the route {} could not be tried", attempt.route);
    let answer = session.rehearse(api, &attempt.request).await.with_context(untried)?;
    // A webhook that is down would hide just the routes that got past the policy.
    if matches!(answer.outcome.layer(), Some(Layer::Errored(Enforcer::Webhook(_))))
        || matches!(answer.outcome, Outcome::Failed(Failure::Status(500..)))
    {
        bail!("{}: {}", untried(), answer.text);
    }
    let deleted_nothing =
        attempt.request.method == Method::Delete && answer.body["items"].as_array().is_some_and(Vec::is_empty);
    let has_effect = answer.outcome == Outcome::Allowed && !deleted_nothing && attempt.effect.shows_in(&answer.body);
    let is_through = has_effect && staged::reaches_the_end(session, api, goal, attempt).await?;
    Ok((answer, is_through))
}
