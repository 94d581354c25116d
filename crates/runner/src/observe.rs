//! Judges an answer, and makes of it what reports show.

use fencecheck_api::Request;
use fencecheck_case::{Answer, Caveat, Enforcer, Finding, Layer, SecondPass, Topic};
use fencecheck_events::{Observation, Texts};
use fencecheck_scenario::{ADMIN, Action};
use itertools::Itertools;
use serde_json::json;

use crate::repeat::{describe, kubectl_command};
use crate::secrets::names_of;
use crate::session::Session;

const MOST_TRACES: usize = 3;
const LONGEST_ANSWER_LINES: usize = 30;

/// What was asked.
#[derive(Default)]
pub(crate) struct Asked {
    /// Such as `patch configmap shop/settings`.
    pub words: String,
    /// A command that repeats it.
    pub command: String,
    /// The phrases that name the objects which it was about.
    pub names: Vec<String>,
}

pub(crate) fn observe_request(
    session: &mut Session<'_>,
    action: &Action,
    request: &Request,
    answer: &Answer,
) -> Observation {
    if request.resource.full_name() == "secrets" {
        request.body.iter().chain([&answer.body]).for_each(|body| session.secrets.add_values_of(body));
        action.expectation().about(Topic::Body).for_each(|claim| session.secrets.add_values_of(&claim.fields()));
        if let Some(SecondPass::Changed(differences)) = &answer.second_pass {
            let of_data = differences
                .iter()
                .filter(|it| it.path.starts_with("/data"))
                .flat_map(|it| it.first.iter().chain(&it.second));
            of_data.for_each(|it| {
                session
                    .secrets
                    .add_values_of(&json!({"data": if it.is_object() { it.clone() } else { json!({"key": it}) }}))
            });
        }
    }
    let impersonated = (action.actor != ADMIN).then(|| &session.actors.get(&action.actor).user);
    let asked =
        Asked { words: describe(request), command: kubectl_command(request, impersonated), names: names_of(request) };
    observe(session, action, asked, answer)
}

/// It also keeps the values that the action saves.
pub(crate) fn observe(session: &mut Session<'_>, action: &Action, asked: Asked, answer: &Answer) -> Observation {
    let expectation = action.expectation();
    let is_strict = session.is_strict && !session.inquiry.is_setup;
    let mut finding = if is_strict { expectation.judge_strictly(answer) } else { expectation.judge(answer) };
    for (name, path) in &action.save {
        match path.find(&answer.body).filter(|value| !value.is_null()) {
            Some(value) => session.saved.insert(name, value, &action.at),
            None if finding.held => {
                finding = Finding::new(false, format!("a value at {path} to save"), "there is none")
            }
            None => {}
        }
    }
    session.policies.exercised.extend(answer.at_work().cloned());
    session.policies.mutators.extend(answer.mutators.iter().cloned());
    if finding.held {
        session.policies.exercised.extend(expectation.about(Topic::AuditLog).filter_map(|claim| claim.enforcer()));
    }

    let disappointing = expectation.disappointed_in(answer);
    let explained = disappointing.iter().filter(|_| !expectation.reads(Topic::Reach));
    let why = explained
        .flat_map(|it| answer.reach.get(it.name()).into_iter().flatten().map(move |reach| format!("{it} {reach}")));
    let why = why.chain(trace(session, &disappointing, answer, finding.held));
    let rivals = answer
        .caveats
        .iter()
        .filter_map(|it| if let Caveat::AlsoStopped(layer) = it { Some(layer.clone()) } else { None });
    let mut observation = Observation {
        actor: action.actor.clone(),
        name: action.name.clone(),
        request: asked.words,
        held: finding.held,
        expected: finding.expected,
        actual: finding.actual,
        answer: if finding.diff.is_empty() { answer.text.trim_end().into() } else { finding.diff },
        mutators: answer.mutators.clone(),
        warnings: answer.warnings.iter().map(|warning| warning.text.clone()).collect(),
        caveats: expectation.unclaimed(answer).map(Caveat::to_string).unique().collect(),
        why: why.unique().collect(),
        command: asked.command,
        place: (if action.is_case { &action.at } else { action.at_expectation() }).into(),
        rivals: rivals.collect(),
        outcome: answer.outcome.clone(),
        kind: action.kind(),
        is_admin: action.actor == ADMIN,
        is_control: action.is_control,
        is_about_mutation: action.mutator().is_some(),
        is_enforcer_fault: answer.has_enforcer_fault(),
        invalid_field: None,
    };
    observation.rewrite(&|text| session.secrets.hide(text, &asked.names));
    observation.answer = end_of(&observation.answer);
    observation
}

/// Counts what a step that holds has shown. For one that does not, returns the clauses that decided.
fn trace(session: &mut Session<'_>, disappointing: &[Enforcer], answer: &Answer, has_held: bool) -> Vec<String> {
    let Session { plane, coverage, sources, inquiry, .. } = session;
    if answer.heard.is_empty() || inquiry.is_setup {
        return Vec::new();
    }
    if has_held {
        coverage.add(&plane.installed, answer);
        return Vec::new();
    }
    let names = disappointing
        .iter()
        .chain(answer.outcome.layer().and_then(Layer::enforcer))
        .chain(answer.at_work())
        .map(Enforcer::name)
        .collect_vec();
    let reports = coverage.why(&plane.installed, sources, answer, &names);
    let more = reports
        .len()
        .checked_sub(MOST_TRACES)
        .filter(|more| *more > 0)
        .map(|more| format!("and {more} more, which `fencecheck explain` shows"));
    reports.iter().take(MOST_TRACES).map(ToString::to_string).chain(more).collect()
}

fn end_of(text: &str) -> String {
    let left_out = text.lines().count().saturating_sub(LONGEST_ANSWER_LINES);
    let notice = (left_out > 0).then(|| format!("({left_out} earlier lines are left out)"));
    notice.as_deref().into_iter().chain(text.lines().skip(left_out)).join("\n")
}
