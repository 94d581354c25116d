//! `probe`: runs scenarios, and probes each refusal at the moment that it happens.

use std::collections::HashSet;

use anyhow::Result;
use fencecheck_api::Method;
use fencecheck_case::Enforcer;
use fencecheck_events::{Event, Exit, Fault, ProbeReport, ProbeVerdict, ScenarioReport, Sink};
use fencecheck_manifest::to_yaml;
use fencecheck_runner::{Hook, Job, Mode, Pool, Session, Write, kubectl_command, run_scenario};
use fencecheck_scenario::{ADMIN, Scenario};
use serde_json::json;

use crate::fixes::usual_fix;
use crate::prober::{ADMINS_PRIVILEGES, Prober, Refused, Tried};
use crate::routes::Attempt;
use crate::step::action_for;

/// Jobs are numbered from `first_job`.
pub async fn probe(pool: &mut Pool, scenarios: &[Scenario], first_job: usize, sink: Sink<'_>) {
    let jobs: Vec<(&Scenario, usize)> = scenarios.iter().zip(first_job..).collect();
    let results: Vec<(ScenarioReport, Vec<ProbeReport>)> = pool
        .run(jobs, async |worker, scenario, number| {
            let mut watcher: Watcher = Watcher::default();
            let job = Job { scenario, mode: Mode::default(), number };
            let report: ScenarioReport = run_scenario(worker, &job, sink, &mut watcher).await;
            if !watcher.reports.is_empty() && !watcher.had_a_live_object {
                let advice = "refuses only creates, so few subresources were tried; add a refused update";
                sink(Event::Progress(format!("{} {advice}", scenario.name)));
            }
            (report, watcher.reports)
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
struct Watcher {
    prober: Prober,
    reports: Vec<ProbeReport>,
    reported: HashSet<String>,
    had_a_live_object: bool,
}

impl Hook for Watcher {
    async fn before(&mut self, _: &mut Session<'_>, write: &Write<'_>) -> Result<()> {
        let request = &write.case.request;
        if write.case.expectation.refusal().is_none()
            && request.method == Method::Create
            && request.subresource.is_empty()
        {
            self.prober.allowed.extend(request.body.clone());
        }
        Ok(())
    }

    async fn refused(&mut self, session: &mut Session<'_>, write: &Write<'_>) -> Result<()> {
        let Some(enforcer) = write.case.expectation.control() else { return Ok(()) };
        let is_admin = write.action.actor == ADMIN;
        let left_out = if is_admin { &ADMINS_PRIVILEGES[..] } else { &[] };
        let refused = Refused { case: write.case, enforcer: enforcer.clone(), is_admin, left_out };
        let Some(probed) = self.prober.probe(session, &refused).await? else {
            session.notes.push(format!("not probed, since it is no write to one object: {}", write.action.at));
            return Ok(());
        };
        self.had_a_live_object |= !probed.live.is_null();
        for tried in &probed.tried {
            let report = report(session, write, &enforcer, &probed.object, tried);
            let ProbeReport { route, policy, description, verdict, rbac_only, .. } = &report;
            if self.reported.insert(format!("{route} {policy} {description} {verdict:?} {rbac_only}")) {
                self.reports.push(report);
            }
        }
        Ok(())
    }
}

fn report(session: &Session<'_>, write: &Write<'_>, enforcer: &Enforcer, object: &str, tried: &Tried) -> ProbeReport {
    let (Tried { attempt, verdict, rbac_only, detail }, actor) = (tried, &write.action.actor);
    let accepted = session.scenario.accepted_routes.iter().find(|it| it.route == attempt.route && verdict.is_against());
    let impersonated = Some(&write.case.user).filter(|_| actor != ADMIN);
    let hidden = |text: &str| session.hide_secrets(text, &attempt.request);
    let description = format!("{actor} {} {object}", attempt.how);
    ProbeReport {
        route: attempt.route,
        verdict: if accepted.is_some() { ProbeVerdict::Accepted } else { *verdict },
        policy: enforcer.name().into(),
        fix: match verdict {
            ProbeVerdict::Errored => "Read only what such a request has, or test for it with `has`.",
            _ => usual_fix(attempt.route),
        },
        scenario: session.scenario.name.clone(),
        place: (&write.action.at).into(),
        rbac_only: *rbac_only,
        detail: hidden(accepted.map_or(detail, |it| &it.reason)),
        command: hidden(&kubectl_command(&attempt.request, impersonated)),
        step: hidden(&step(attempt, &description, actor, enforcer)),
        description: hidden(&description),
    }
}

/// A step that expects the attempt to be refused.
fn step(attempt: &Attempt, description: &str, actor: &str, enforcer: &Enforcer) -> String {
    let mut action = action_for(&attempt.request);
    action["expect"] = json!({"refused": enforcer});
    let actions: Vec<_> = attempt.stored.iter().map(|object| json!({"create": object})).chain([action]).collect();
    to_yaml(&json!([{"name": format!("{description}, and is refused"), "as": actor, "do": actions}]))
}
