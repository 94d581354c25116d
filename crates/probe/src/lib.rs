//! Tries other routes to each write that a policy refused, as dry runs by the same principal.

mod fixes;
mod goal;
mod lookalikes;
mod offence;
mod routes;
mod staged;
mod step;
mod variations;
mod workloads;

use std::collections::HashSet;

use anyhow::{Context, Result, bail};
use fencecheck_api::{Api, Method, Resource};
use fencecheck_case::{Enforcer, Failure, Layer, Outcome};
use fencecheck_events::{Event, Exit, Fault, ProbeReport, ProbeVerdict, ScenarioReport, Sink};
use fencecheck_identity::User;
use fencecheck_runner::{Hook, Mode, Pool, Session, Write, helper_metadata, kubectl_command, run_scenario};
use fencecheck_scenario::{ADMIN, Scenario};
use serde_json::{Value, json};

use goal::{Goal, by_a_permitted_verb};
use offence::Offence;
use routes::Attempt;

/// Has every ordinary verb, so that a route which RBAC stops can be tried past RBAC. It lacks verbs such as `use`, which
/// a policy may ask the authorizer about.
const WRITERS: &str = "fencecheck-probe-writers";
/// The admin may do these whatever any policy says of the object, so as the admin they show nothing.
const ADMINS_PRIVILEGES: [&str; 6] =
    ["namespace-label", "delete-namespace", "status", "status-labels", "finalize", "approval"];
const ROUTES_OF_ONE_VERB: [&str; 4] = ["merge-patch", "json-patch", "strategic-patch", "server-side-apply"];

/// Runs the scenarios, probing each refusal at the moment that it happens. Jobs are numbered from `first_job`.
pub async fn probe(pool: &mut Pool, scenarios: &[Scenario], first_job: usize, sink: Sink<'_>) {
    let jobs: Vec<(&Scenario, usize)> = scenarios.iter().zip(first_job..).collect();
    let results: Vec<(ScenarioReport, Vec<ProbeReport>)> = pool
        .run(jobs, async |worker, scenario, job| {
            let mut prober: Prober = Prober::default();
            let report: ScenarioReport = run_scenario(worker, scenario, Mode::default(), job, sink, &mut prober).await;
            if !prober.reports.is_empty() && !prober.had_a_live_object {
                let advice = "refuses only creates, so no subresource was tried; add a refused update";
                sink(Event::Progress(format!("{} {advice}", scenario.name)));
            }
            (report, prober.reports)
        })
        .await;
    let all_held = results.iter().all(|(report, _)| report.exit() == Exit::Held);
    let probes: Vec<ProbeReport> = results.into_iter().flat_map(|(_, probes)| probes).collect();
    let is_empty = probes.is_empty();
    sink(Event::Probed(probes));
    if is_empty && all_held {
        let cause = "there was nothing to probe, so nothing is proven: no write that a policy or a webhook refuses has another route";
        sink(Event::Fault(Fault::new(Exit::Against, cause)));
    }
}

#[derive(Default)]
struct Prober {
    reports: Vec<ProbeReport>,
    reported: HashSet<String>,
    /// The objects that the scenario has been allowed to create.
    allowed: Vec<Value>,
    /// The offences whose variations have been tried.
    varied: HashSet<String>,
    has_writers: bool,
    had_a_live_object: bool,
}

impl Hook for Prober {
    async fn before(&mut self, _: &mut Session<'_>, write: &Write<'_>) -> Result<()> {
        let request = &write.case.request;
        if write.case.expectation.refusal().is_none()
            && request.method == Method::Create
            && request.subresource.is_empty()
        {
            self.allowed.extend(request.body.clone());
        }
        Ok(())
    }

    async fn refused(&mut self, session: &mut Session<'_>, write: &Write<'_>) -> Result<()> {
        let (api, is_admin) = (session.connection(write.case), write.action.actor == ADMIN);
        let Some(goal) = Goal::of(session, &api, write.case).await? else {
            session.notes.push(format!("not probed, since it is no write to one object: {}", write.action.at));
            return Ok(());
        };
        self.had_a_live_object |= !goal.live.is_null();
        let mut attempts = routes::attempts(session, &goal).await?;
        if is_admin {
            attempts.retain(|attempt| !ADMINS_PRIVILEGES.contains(&attempt.route));
        } else {
            attempts.extend(staged::namespace_label(session, &api, &goal, write.case).await?);
        }
        let offence =
            if goal.guards_the_object { None } else { self.find_offence(session, api.clone(), write, &goal).await? };
        // Where the label itself is what a policy forbids, leaving it out is no way round.
        let is_about_the_label = offence.as_ref().is_some_and(|it| it.differences.iter().all(offence::is_in_metadata));
        if is_about_the_label && goal.enforcer.policy().is_some() && !goal.reads.caller() && !goal.has_selector {
            attempts.retain(|attempt| !matches!(attempt.route, "create-unlabelled" | "create-relabelled"));
        }
        for attempt in attempts {
            self.try_route(session, &api, write, &goal, attempt).await?;
        }
        match offence {
            Some(offence) => self.vary_the_object(session, write, &offence).await,
            None => Ok(()),
        }
    }
}

impl Prober {
    async fn find_offence<'g>(
        &mut self,
        session: &mut Session<'_>,
        mut api: Api,
        write: &Write<'_>,
        goal: &'g Goal,
    ) -> Result<Option<Offence<'g>>> {
        let mut user = write.case.user.clone();
        // A way out that the policy keeps for the admin is no hole.
        if write.action.actor == ADMIN && goal.reads.caller() {
            self.ensure_writers(session).await?;
            user = User::new(goal::MARK, [WRITERS, "system:authenticated"]);
            api = session.admin().impersonating(user.clone());
        }
        Offence::find(session, api, &user, goal, &self.allowed).await
    }

    async fn vary_the_object(
        &mut self,
        session: &mut Session<'_>,
        write: &Write<'_>,
        offence: &Offence<'_>,
    ) -> Result<()> {
        let goal = offence.goal;
        if !self.varied.insert(
            json!([goal.enforcer, goal.kind.kind, goal.namespace, write.action.actor, offence.differences]).to_string(),
        ) {
            return Ok(());
        }
        let mut attempts = offence.in_other_places(session).await?;
        attempts.extend(offence.as_other_workloads(session).await?);
        attempts.extend(offence.lookalike(session).await?);
        attempts.extend(offence.omission(session, write.case).await?);
        attempts.extend(offence.opt_out(session).await?);
        for attempt in attempts {
            self.try_route(session, &offence.api, write, goal, attempt).await?;
        }
        if let Some(attempt) = offence.store_the_allowed(session).await? {
            self.try_route(session, &offence.api, write, goal, attempt).await?;
            offence.remove_the_allowed(session).await?;
        }
        session.settle().await
    }

    async fn try_route(
        &mut self,
        session: &mut Session<'_>,
        api: &Api,
        write: &Write<'_>,
        goal: &Goal,
        mut attempt: Attempt,
    ) -> Result<()> {
        if !ROUTES_OF_ONE_VERB.contains(&attempt.route) {
            attempt.request = by_a_permitted_verb(session, api, attempt.request).await?;
        }
        let Some((verdict, rbac_only, detail)) = self.judge(session, api, &write.case.user, &attempt).await? else {
            return Ok(());
        };
        let accepted = session
            .scenario
            .accepted_routes
            .iter()
            .find(|it| it.route == attempt.route && verdict == ProbeVerdict::Through);
        let impersonated = Some(&write.case.user).filter(|_| write.action.actor != ADMIN);
        let hidden = |text: &str| session.hide_secrets(text, &attempt.request);
        let report = ProbeReport {
            route: attempt.route,
            description: hidden(&format!("{} {} {}", write.action.actor, attempt.how, goal.describe())),
            verdict: if accepted.is_some() { ProbeVerdict::Accepted } else { verdict },
            policy: goal.enforcer.name().into(),
            fix: fixes::usual_fix(attempt.route),
            scenario: session.scenario.name.clone(),
            place: (&write.action.at).into(),
            rbac_only,
            detail: hidden(accepted.map_or(&detail, |it| &it.reason)),
            command: hidden(&kubectl_command(&attempt.request, impersonated)),
            step: hidden(&step::to_paste(&attempt, goal, &write.action.actor)),
        };
        if self.reported.insert(format!(
            "{} {} {} {:?} {rbac_only}",
            report.route, report.policy, report.description, report.verdict
        )) {
            self.reports.push(report);
        }
        Ok(())
    }

    /// `None` when the route does not exist here, or leads nowhere.
    async fn judge(
        &mut self,
        session: &mut Session<'_>,
        api: &Api,
        user: &User,
        attempt: &Attempt,
    ) -> Result<Option<(ProbeVerdict, bool, String)>> {
        let (outcome, has_effect) = send(session, api, attempt).await?;
        Ok(match outcome.layer() {
            None if has_effect => {
                Some((ProbeVerdict::Through, false, "the server allows it, and it would take effect".into()))
            }
            None | Some(Layer::Schema | Layer::NotFound | Layer::Conflict) => None,
            Some(Layer::Rbac) => {
                self.ensure_writers(session).await?;
                let mut writer = user.clone();
                writer.groups.push(WRITERS.into());
                let (_, rbac_only) = send(session, &session.admin().impersonating(writer), attempt).await?;
                Some((
                    ProbeVerdict::Refused,
                    rbac_only,
                    if rbac_only { "only RBAC stops it".into() } else { outcome.to_string() },
                ))
            }
            Some(_) => Some((ProbeVerdict::Refused, false, outcome.to_string())),
        })
    }

    async fn ensure_writers(&mut self, session: &mut Session<'_>) -> Result<()> {
        if std::mem::replace(&mut self.has_writers, true) {
            return Ok(());
        }
        let (roles, metadata) = (Resource::cluster_roles(), helper_metadata(WRITERS));
        let verbs: [&str; 6] = ["get", "create", "update", "patch", "delete", "deletecollection"];
        session
            .write_as_admin(&roles.create(
                json!({"metadata": metadata, "rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": verbs}]}),
            ))
            .await?;
        let role = json!({"apiGroup": roles.group, "kind": roles.kind, "name": WRITERS});
        let binding = json!({"metadata": metadata, "roleRef": role, "subjects": [{"kind": "Group", "name": WRITERS}]});
        session.write_as_admin(&Resource::cluster_role_bindings().create(binding)).await?;
        session.settle().await
    }
}

/// Who answered, and whether the attempt would have had its effect.
async fn send(session: &Session<'_>, api: &Api, attempt: &Attempt) -> Result<(Outcome, bool)> {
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
    Ok((answer.outcome, has_effect))
}
