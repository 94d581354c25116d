//! Kyverno's and Gatekeeper's policies that a scenario stores under their CRDs. Without the engine they enforce nothing.

use anyhow::Result;
use fencecheck_api::{Object, Resource};
use fencecheck_case::Enforcer;
use fencecheck_engines::{Engine, engine_of, policy_words};
use fencecheck_events::{EnforcerReport, NotJudged};
use fencecheck_runner::{Session, hash};
use serde_json::Value;

/// The engine that a webhook calls, by the name that each gives its webhooks.
pub(crate) fn engine_behind(enforcer: &Enforcer) -> Option<Engine> {
    let is_named = |engine: &Engine| enforcer.name().contains(&engine.to_string().to_lowercase());
    [Engine::Kyverno, Engine::Gatekeeper].into_iter().find(is_named).filter(|_| enforcer.policy().is_none())
}

/// Those that a scenario has stored, unless it has their engine's webhook.
pub(crate) async fn stored(session: &Session<'_>) -> Result<Vec<Value>> {
    let running: Vec<_> = session
        .installed()
        .enforcers()
        .iter()
        .filter(|it| session.installed().rego_of(it).is_none())
        .filter_map(engine_behind)
        .collect();
    let is_idle = |kind: &&Resource| {
        let is_a_param = session.installed().holders().any(|(_, it)| kind.is_kind_of(&it["spec"]["paramKind"]));
        engine_of(&kind.group).is_some_and(|engine| !running.contains(&engine)) && !is_a_param
    };
    let mut policies = Vec::new();
    for kind in session.discovery().stored().into_iter().filter(is_idle) {
        policies.extend(session.admin().list_if_served(&kind.list("")).await?);
    }
    policies.retain(|object| policy_words(object).is_some());
    Ok(policies)
}

/// The sentence for what was not judged.
pub(crate) fn not_run(policy: &Value) -> String {
    let advice = "start its engine in the setup, or leave out its CRD to have it translated";
    format!("{} was not run; {advice}", policy_words(policy).unwrap_or_default())
}

pub(crate) fn report(policy: &Value, requests: usize) -> EnforcerReport {
    EnforcerReport {
        name: policy.name().into(),
        kind: engine_of(policy.group()).map(|engine| format!("{engine} {}", policy.kind())).unwrap_or_default(),
        sha256: hash(&policy["spec"]),
        not_judged: vec![NotJudged { count: requests, why: "its engine was not run".into() }],
        ..EnforcerReport::default()
    }
}
