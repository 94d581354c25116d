//! What a run can say about each policy apart from the verdicts: its hash, its type check, and whether it ever spoke.

use std::collections::HashMap;

use anyhow::Result;
use fencecheck_api::{Api, Object, Poll, Resource};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::in_force::DEADLINE;
use crate::{PolicyReport, ScenarioReport, Session};

/// What a `typeCheck` action found for each policy: a summary and the warnings.
pub(crate) type TypeChecks = HashMap<String, (String, Vec<String>)>;

pub(crate) fn has_wildcard(policy: &Value) -> bool {
    let rules: &[Value] = policy.list("/spec/matchConstraints/resourceRules");
    rules.iter().any(|rule| {
        ["/apiGroups", "/apiVersions", "/resources"].iter().any(|key| rule.texts(key).iter().any(|it| it.contains('*')))
    })
}

/// Whether a warning only says that the checker had no schema for the params, as when their CRD is new.
pub(crate) fn lacks_params_schema(policy: &Value, warning: &str) -> bool {
    policy["spec"]["paramKind"].is_object() && warning.contains("undeclared reference to 'params'")
}

/// The controller manager's warnings on a policy, each after its field.
pub(crate) async fn type_warnings(admin: &Api, name: &str) -> Result<Vec<String>> {
    let poll: Poll = Poll::new(format!("the type check of policy {name}"), DEADLINE);
    loop {
        let policy: Value = admin.fetch(&Resource::policies().get("", name)).await?;
        if policy["status"]["observedGeneration"] == policy["metadata"]["generation"] {
            let warnings: &[Value] = policy.list("/status/typeChecking/expressionWarnings");
            return Ok(warnings
                .iter()
                .map(|it| format!("{}: {}", it.text("/fieldRef"), it.text("/warning").trim_end()))
                .collect());
        }
        poll.again().await?;
    }
}

impl Session<'_> {
    /// Adds the policies to a report. `is_whole` says that every step of the main run was taken.
    pub(crate) async fn report_policies(&mut self, report: &mut ScenarioReport, is_whole: bool) -> Result<()> {
        let installed: Vec<String> = self.installed_policies().await?;
        if self.policies.keys().any(|name| !self.exercised.contains(name)) {
            self.read_log().await?;
        }
        for (name, policy) in &self.policies {
            let exercised: bool = self.exercised.contains(name);
            if !exercised && self.plane.was_there_before(policy) {
                continue;
            }
            let (type_check, type_warnings) = match self.type_checks.get(name) {
                Some(checked) => checked.clone(),
                None if !is_whole || !installed.contains(name) => ("not type-checked".into(), Vec::new()),
                None => {
                    let (blind, warnings): (Vec<String>, Vec<String>) = type_warnings(self.admin(), name)
                        .await?
                        .into_iter()
                        .partition(|it| lacks_params_schema(policy, it));
                    report.notes.extend(
                        warnings.iter().map(|warning| format!("policy {name} has a type warning at {warning}")),
                    );
                    let wildcard: Option<&str> = has_wildcard(policy).then_some("the server skips wildcard rules");
                    match wildcard.or(blind.first().map(|_| "the server had no schema for its params")) {
                        Some(why) => {
                            report
                                .notes
                                .push(format!("policy {name} is not type-checked: {why}. `typeCheck` checks a copy"));
                            (format!("not type-checked: {why}"), warnings)
                        }
                        None => (format!("{} warning(s) from the server", warnings.len()), warnings),
                    }
                }
            };
            if !exercised && self.policy_parts(name).len() == 1 && installed.contains(name) {
                report.notes.push(format!("no binding names policy {name}, so it judges nothing"));
            }
            if is_whole && !exercised {
                report.notes.push(format!("policy {name} was never seen to refuse, warn or audit"));
            }
            let mut spec: Value = policy["spec"].clone();
            spec.sort_all_objects();
            let sha256: String = hex::encode(Sha256::digest(spec.to_string()));
            report.policies.push(PolicyReport { name: name.clone(), sha256, exercised, type_check, type_warnings });
        }
        Ok(())
    }
}
