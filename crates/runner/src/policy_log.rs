//! What a run can say about each policy apart from the verdicts: its hash, its type check, and whether it ever spoke.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use fencecheck_api::{Object, Poll, Resource};
use fencecheck_case::{Enforcer, Installed, Translation};
use fencecheck_events::{PolicyReport, ScenarioReport};
use indexmap::IndexMap;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::helper::DEADLINE;
use crate::plane::Plane;

pub(crate) const CHECKER_IS_DOWN: &str = "the controller manager's type checker has crashed or does not answer";
const UNCHECKED: &str = "not type-checked";

#[derive(Default)]
pub(crate) struct PolicyLog {
    /// Each policy that has been installed, as it last was.
    seen: IndexMap<String, Value>,
    /// The same of the mutating policies.
    seen_mutating: IndexMap<String, Value>,
    /// The enforcers that were seen to change an object.
    pub mutators: BTreeSet<Enforcer>,
    /// The enforcers that were seen to say no.
    pub exercised: BTreeSet<Enforcer>,
    /// What a `typeCheck` action found for each policy: a summary and the warnings.
    pub type_checks: HashMap<String, (String, Vec<String>)>,
}

pub(crate) fn has_wildcard(policy: &Value) -> bool {
    policy.list("/spec/matchConstraints/resourceRules").iter().any(|rule| {
        ["/apiGroups", "/apiVersions", "/resources"].iter().any(|key| rule.texts(key).iter().any(|it| it.contains('*')))
    })
}

/// Whether a warning only says that the checker had no schema for the params, as when their CRD is new.
pub(crate) fn lacks_params_schema(policy: &Value, warning: &str) -> bool {
    policy["spec"]["paramKind"].is_object() && warning.contains("undeclared reference to 'params'")
}

/// The controller manager's warnings on a policy, each after its field. `None` when its type checker is down.
pub(crate) async fn type_warnings(plane: &mut Plane, name: &str) -> Result<Option<Vec<String>>> {
    let poll = Poll::new(format!("the type check of policy {name}"), DEADLINE);
    loop {
        let policy = plane.admin().fetch(&Resource::policies().get("", name)).await?;
        if policy["status"]["observedGeneration"] == policy["metadata"]["generation"] {
            let warnings = policy.list("/status/typeChecking/expressionWarnings").iter();
            return Ok(Some(
                warnings.map(|it| format!("{}: {}", it.text("/fieldRef"), it.text("/warning").trim_end())).collect(),
            ));
        }
        plane.cluster.check()?;
        if plane.has_lost_type_checker() {
            return Ok(None);
        }
        plane.is_type_checker_silent = poll.again().await.is_err();
    }
}

impl PolicyLog {
    pub(crate) fn see(&mut self, installed: &Installed) {
        for (seen, policies) in
            [(&mut self.seen, installed.policies()), (&mut self.seen_mutating, installed.mutating_policies())]
        {
            for policy in policies {
                if seen.get(policy.name()).is_none_or(|seen| seen.version() != policy.version()) {
                    seen.insert(policy.name().into(), policy.clone());
                }
            }
        }
    }

    fn report_mutating(&self, plane: &Plane, report: &mut ScenarioReport, is_whole: bool) {
        for (name, policy) in self.seen_mutating.iter().filter(|(_, policy)| !plane.is_not_the_scenarios(policy)) {
            let enforcer = Enforcer::Policy(name.clone());
            let exercised = self.mutators.contains(&enforcer);
            if plane.installed.mutating_policy(&enforcer).is_some()
                && plane.installed.mutating_bindings_of(name).next().is_none()
            {
                report.notes.push(format!("no binding names policy {name}, so it changes nothing"));
            }
            report
                .notes
                .extend((is_whole && !exercised).then(|| format!("policy {name} was never seen to change an object")));
            report.policies.push(PolicyReport {
                name: name.clone(),
                mutating: true,
                sha256: hash(&policy["spec"]),
                exercised,
                type_check: format!("{UNCHECKED}: the server has no check for mutating policies"),
                type_warnings: Vec::new(),
                coverage: Vec::new(),
            });
        }
    }

    /// Adds the policies to a report. `is_whole` says that every step of the main run was taken.
    pub(crate) async fn report(
        &mut self,
        plane: &mut Plane,
        report: &mut ScenarioReport,
        is_whole: bool,
    ) -> Result<()> {
        self.see(plane.list_installed().await?);
        if self.seen.keys().any(|name| !self.exercised.contains(&Enforcer::Policy(name.clone()))) {
            plane.read_log(drop).await?;
            self.exercised.extend(plane.trail.iter().flat_map(|trail| trail.auditors.clone()));
        }
        let mut unshown_warnings = 0;
        for (name, policy) in &self.seen {
            let exercised = self.exercised.contains(&Enforcer::Policy(name.clone()));
            if !exercised && plane.is_not_the_scenarios(policy) {
                continue;
            }
            let is_installed = plane.installed.policy(name).is_some();
            let (type_check, type_warnings) = match self.type_checks.get(name) {
                Some(checked) => checked.clone(),
                None if !is_whole || !is_installed => (UNCHECKED.into(), Vec::new()),
                None => {
                    let checked = servers_own_check(plane, policy, &mut report.notes).await?;
                    unshown_warnings += checked.1.len();
                    checked
                }
            };
            if !exercised && is_installed && plane.installed.bindings_of(name).next().is_none() {
                report.notes.push(format!("no binding names policy {name}, so it judges nothing"));
            }
            if is_whole && !exercised {
                report.notes.push(format!("policy {name} was never seen to refuse, warn or audit"));
            }
            report.policies.push(PolicyReport {
                name: name.clone(),
                mutating: false,
                sha256: hash(&policy["spec"]),
                exercised,
                type_check,
                type_warnings,
                coverage: Vec::new(),
            });
        }
        self.report_mutating(plane, report, is_whole);
        if unshown_warnings > 0 {
            report.notes.push(format!(
                "the server has {unshown_warnings} type warning(s); --verbose or `typeCheck` shows them"
            ));
        }
        Ok(())
    }
}

/// The SHA-256 of a spec as the server stored it, in compact JSON with sorted keys.
pub fn hash(spec: &Value) -> String {
    let mut spec = spec.clone();
    spec.sort_all_objects();
    hex::encode(Sha256::digest(spec.to_string()))
}

/// A summary of the check that the server makes by itself, and its warnings.
async fn servers_own_check(
    plane: &mut Plane,
    policy: &Value,
    notes: &mut Vec<String>,
) -> Result<(String, Vec<String>)> {
    let name = policy.name();
    let Some(warnings) = type_warnings(plane, name).await? else {
        notes.push(format!("policy {name} is {UNCHECKED}: {CHECKER_IS_DOWN}"));
        return Ok((format!("{UNCHECKED}: {CHECKER_IS_DOWN}"), Vec::new()));
    };
    let (blind, warnings): (Vec<_>, Vec<_>) = warnings.into_iter().partition(|it| lacks_params_schema(policy, it));
    let why = match () {
        () if has_wildcard(policy) => "the server skips wildcard rules",
        () if !blind.is_empty() => "the server had no schema for its params",
        () => return Ok((format!("{} warning(s) from the server", warnings.len()), warnings)),
    };
    // The wildcards of a translation are not its author's.
    notes.extend(
        Translation::of(policy)
            .is_none()
            .then(|| format!("policy {name} is {UNCHECKED}: {why}. `typeCheck` checks a copy")),
    );
    Ok((format!("{UNCHECKED}: {why}"), warnings))
}
