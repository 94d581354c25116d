//! `typeCheck`: the server's own type check, with proof that it really looked.
//!
//! The checker passes over wildcard rules and kinds that it does not know, and says nothing. So a copy of the policy is
//! checked against each real kind, with one extra expression that must draw a warning.

use std::time::Duration;

use anyhow::{Result, bail};
use fencecheck_api::{Object, Poll, Resource};
use fencecheck_case::{Answer, Enforcer, Failure, Layer, Outcome, Refusal, Warning};
use fencecheck_events::Observation;
use fencecheck_manifest::Problem;
use fencecheck_scenario::{Action, TypeCheck};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::helper::{Helper, unique_name};
use crate::observe::{Asked, observe};
use crate::plane::Plane;
use crate::policy_log::{CHECKER_IS_DOWN, has_wildcard, lacks_params_schema, type_warnings};
use crate::session::Session;

/// The checker takes no more kinds than this from one policy.
const KINDS_PER_COPY: usize = 10;
const NEW_SCHEMA: Duration = Duration::from_secs(10);
const CANARY: &str = "fencecheckCanary";
const USUAL_KINDS: [&str; 2] = ["configmaps", "deployments.apps"];

pub(super) async fn run(session: &mut Session<'_>, action: &Action, check: &TypeCheck) -> Result<Observation> {
    let (enforcer, installed) = (Enforcer::Policy(check.policy.clone()), session.list_installed().await?);
    enforcer.require_among(&installed.enforcers())?;
    let Some(policy) = installed.policy(&check.policy).cloned() else {
        bail!(Problem::new("the server type-checks only validating policies"));
    };
    let kinds = kinds_to_check(session.plane, &policy, check).await?;
    let (mut warnings, mut unchecked) = (Vec::new(), Vec::new());
    for chunk in kinds.chunks(KINDS_PER_COPY) {
        let (found, passed_over) = check_against(session.plane, &policy, chunk).await?;
        warnings.extend(found);
        unchecked.extend(passed_over);
    }
    let own = type_warnings(session.plane, &check.policy).await?.unwrap_or_default();
    let warnings =
        warnings.into_iter().chain(own).filter(|it| !lacks_params_schema(&policy, it)).unique().collect_vec();

    let by_policy = |text: &String| Warning {
        text: text.clone(),
        policy: Some(Refusal::by(Layer::Denied(enforcer.clone()), text)),
    };
    let mut answer = Answer { warnings: warnings.iter().map(by_policy).collect(), ..Answer::default() };
    let against = kinds.iter().map(|kind| &kind.kind).join(", ");
    let mut actual = if warnings.is_empty() {
        format!("no warning against {against}")
    } else {
        format!("{} warning(s) against {against}", warnings.len())
    };
    if !unchecked.is_empty() {
        answer.outcome = Outcome::Failed(Failure::NotTypeChecked(unchecked));
        let why = if session.plane.has_lost_type_checker() { format!(": {CHECKER_IS_DOWN}") } else { String::new() };
        actual = format!("{}{why}", answer.outcome);
    }
    answer.text = warnings.join("\n");
    let asked = Asked {
        words: format!("type check of {}", check.policy),
        command: format!("kubectl get validatingadmissionpolicy {} -o yaml", check.policy),
        ..Asked::default()
    };
    // A type warning is not the policy at work.
    let exercised = session.policies.exercised.clone();
    let observation = observe(session, action, asked, &answer);
    session.policies.exercised = exercised;
    session.policies.type_checks.insert(check.policy.clone(), (actual.clone(), warnings));
    let expected = if answer.outcome == Outcome::Allowed { observation.expected } else { "a type check".into() };
    Ok(Observation { expected, actual, answer: answer.text, warnings: Vec::new(), ..observation })
}

async fn kinds_to_check(plane: &mut Plane, policy: &Value, check: &TypeCheck) -> Result<Vec<Resource>> {
    let mut words = check.kinds.clone();
    for rule in policy.list("/spec/matchConstraints/resourceRules").iter().filter(|_| check.kinds.is_empty()) {
        let allows = |key: &str, value: &str| rule.texts(key).iter().any(|it| *it == "*" || *it == value);
        let is_named = |kind: &&Resource| {
            allows("/apiGroups", &kind.group)
                && allows("/apiVersions", &kind.version)
                && rule.texts("/resources").contains(&kind.plural.as_str())
        };
        words.extend(plane.kinds.served.resources.iter().filter(is_named).map(Resource::full_name));
    }
    if words.is_empty() && has_wildcard(policy) {
        words.extend(USUAL_KINDS.map(String::from));
    }
    if words.is_empty() {
        bail!(Problem::new("this policy's rules name no kind that the server can type-check; give `kinds`"));
    }
    let mut kinds = Vec::new();
    for word in words.iter().unique() {
        kinds.push(plane.kind_named(word).await?);
    }
    Ok(kinds)
}

/// The warnings, and what the checker passed over.
async fn check_against(plane: &mut Plane, policy: &Value, kinds: &[Resource]) -> Result<(Vec<String>, Vec<String>)> {
    let poll = Poll::new("the type checker to learn a new schema", NEW_SCHEMA);
    loop {
        let (canary, others): (Vec<_>, Vec<_>) =
            check_copy(plane, policy, kinds).await?.into_iter().partition(|it| it.contains(CANARY));
        let was_checked =
            |kind: &&Resource| canary.iter().any(|warning| warning.contains(&format!("Kind={}:", kind.kind)));
        let mut passed_over =
            kinds.iter().filter(|kind| !was_checked(kind)).map(|kind| kind.kind.clone()).collect_vec();
        passed_over.extend(others.iter().any(|it| lacks_params_schema(policy, it)).then(|| "its params".into()));
        if passed_over.is_empty() || plane.has_lost_type_checker() || poll.again().await.is_err() {
            return Ok((others, passed_over));
        }
    }
}

/// The copy has no binding, so it never takes force.
async fn check_copy(plane: &mut Plane, policy: &Value, kinds: &[Resource]) -> Result<Vec<String>> {
    let mut spec = policy["spec"].clone();
    let rule = |kind: &Resource| json!({"apiGroups": [kind.group], "apiVersions": [kind.version], "resources": [kind.plural], "operations": ["*"]});
    spec["matchConstraints"] = json!({"resourceRules": kinds.iter().map(rule).collect_vec()});
    // The checker reads only validations, so the expressions that they build on become validations too.
    let extra = ["variables", "matchConditions"].into_iter().flat_map(|list| {
        let items = policy["spec"][list].list("").iter().enumerate();
        items.map(move |(at, it)| (format!("spec.{list}[{at}]"), it.text("/expression")))
    });
    let (fields, expressions): (Vec<_>, Vec<_>) = extra.unzip();
    let own = policy.list("/spec/validations");
    let added = expressions.iter().map(|it| format!("[({it}\n)].size() == 1")).chain([format!("object.{CANARY} == 1")]);
    spec["validations"] =
        own.iter().cloned().chain(added.map(|expression| json!({"expression": expression}))).collect();

    let copy =
        Helper::install(plane.admin(), unique_name("types"), vec![(Resource::policies(), json!({"spec": spec}))])
            .await?;
    let warnings = type_warnings(plane, &copy.name).await;
    copy.remove(plane.admin()).await?;
    let restore = |warning: String| {
        fields
            .iter()
            .enumerate()
            .fold(warning, |text, (at, field)| text.replace(&format!("spec.validations[{}]", own.len() + at), field))
    };
    Ok(warnings?.into_iter().flatten().map(restore).collect())
}
