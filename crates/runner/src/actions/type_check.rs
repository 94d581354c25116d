//! `typeCheck`: the server's own type check, with proof that it really looked.
//!
//! The checker passes over wildcard rules and kinds that it does not know, and says nothing. So a copy of the policy is
//! checked against each real kind, with one extra expression that must draw a warning.

use anyhow::{Result, bail};
use fencecheck_api::{Object, Poll, Resource};
use fencecheck_manifest::Problem;
use fencecheck_scenario::{Scenario, TypeCheck};
use itertools::Itertools;
use serde_json::{Value, json};

use super::Doing;
use crate::policy_notes::{has_wildcard, lacks_params_schema, type_warnings};
use crate::{Answer, Observation, Session, Sort, copy_of};

/// The checker takes no more kinds than this from one policy.
const KINDS_PER_COPY: usize = 10;
const NEW_SCHEMA: std::time::Duration = std::time::Duration::from_secs(10);
const CANARY: &str = "object.fencecheckCanary == 1";
const USUAL_KINDS: [&str; 2] = ["configmaps", "deployments.apps"];

impl Session<'_> {
    pub(super) async fn type_check(&mut self, doing: Doing<'_>, check: &TypeCheck) -> Result<Observation> {
        let installed: Vec<String> = self.installed_policies().await?;
        if !installed.contains(&check.policy) {
            bail!(Scenario::not_installed(&check.policy, installed.iter().map(String::as_str)));
        }
        let policy: Value = self.policies[&check.policy].clone();
        let kinds: Vec<Resource> = self.kinds_to_check(&policy, check).await?;
        let mut warnings: Vec<String> = Vec::new();
        let mut unchecked: Vec<&str> = Vec::new();
        for chunk in kinds.chunks(KINDS_PER_COPY) {
            // The checker learns a new CRD's schema a moment after the kind is served.
            let poll: Poll = Poll::new("", NEW_SCHEMA);
            loop {
                let (canary, others): (Vec<String>, Vec<String>) = self
                    .check_copy(&policy, chunk)
                    .await?
                    .into_iter()
                    .partition(|warning| warning.contains("fencecheckCanary"));
                let was_checked =
                    |kind: &&Resource| canary.iter().any(|warning| warning.contains(&format!("Kind={}:", kind.kind)));
                let mut passed_over: Vec<&str> =
                    chunk.iter().filter(|kind| !was_checked(kind)).map(|kind| kind.kind.as_str()).collect();
                passed_over.extend(others.iter().any(|it| lacks_params_schema(&policy, it)).then_some("its params"));
                if passed_over.is_empty() || poll.again().await.is_err() {
                    unchecked.extend(passed_over);
                    warnings.extend(others);
                    break;
                }
            }
        }
        warnings.extend(
            type_warnings(self.admin(), &check.policy)
                .await?
                .into_iter()
                .filter(|it| !lacks_params_schema(&policy, it)),
        );
        let warnings: Vec<String> = warnings.into_iter().unique().collect();

        let against: String = kinds.iter().map(|kind| &kind.kind).join(", ");
        let wanted: Option<&str> = doing.spec.expect.warned.as_ref().map(|named| named.message.as_str());
        let (held, actual) = match (unchecked.as_slice(), warnings.len(), wanted) {
            ([_, ..], ..) => (false, format!("not type-checked against {}", unchecked.join(", "))),
            (_, 0, wanted) => (wanted.is_none(), format!("no warning against {against}")),
            (_, count, wanted) => (
                wanted.is_some_and(|text| warnings.iter().any(|it| it.contains(text))),
                format!("{count} warning(s) against {against}"),
            ),
        };
        self.type_checks.insert(check.policy.clone(), (actual.clone(), warnings.clone()));
        let command: String = format!("kubectl get validatingadmissionpolicy {} -o yaml", check.policy);
        let observation: Observation =
            self.observe(doing, Sort::Question, format!("type check of {}", check.policy), command, &Answer::default());
        let expected: String = wanted.map_or("no warning".into(), |text| format!("a warning that says \"{text}\""));
        Ok(Observation { held, expected, actual, answer: warnings.join("\n"), ..observation })
    }

    async fn kinds_to_check(&mut self, policy: &Value, check: &TypeCheck) -> Result<Vec<Resource>> {
        let mut words: Vec<String> = check.kinds.clone();
        if words.is_empty() {
            for rule in policy.list("/spec/matchConstraints/resourceRules") {
                let is_named = |kind: &&Resource| {
                    let allows = |key: &str, value: &str| rule.texts(key).iter().any(|it| *it == "*" || *it == value);
                    allows("/apiGroups", &kind.group)
                        && allows("/apiVersions", &kind.version)
                        && rule.texts("/resources").contains(&kind.plural.as_str())
                };
                words.extend(self.plane.discovery.resources.iter().filter(is_named).map(Resource::full_name));
            }
        }
        if words.is_empty() && has_wildcard(policy) {
            words.extend(USUAL_KINDS.map(String::from));
        }
        if words.is_empty() {
            bail!(Problem::new("this policy's rules name no kind that the server can type-check; give `kinds`"));
        }
        let mut kinds: Vec<Resource> = Vec::new();
        for word in words.iter().unique() {
            kinds.push(self.plane.kind_named(word).await?);
        }
        Ok(kinds)
    }

    /// The copy has no binding, so it never takes force.
    async fn check_copy(&mut self, policy: &Value, kinds: &[Resource]) -> Result<Vec<String>> {
        let name: String = format!("fencecheck-types-{}", fencecheck_cluster::unique_suffix());
        let mut copy: Value = copy_of(&Resource::policies(), policy, &name);
        let rule = |kind: &Resource| json!({"apiGroups": [kind.group], "apiVersions": [kind.version], "resources": [kind.plural], "operations": ["*"]});
        copy["spec"]["matchConstraints"] = json!({"resourceRules": kinds.iter().map(rule).collect::<Vec<Value>>()});
        // The checker reads only validations, so the expressions that they build on become validations too.
        let extra = ["variables", "matchConditions"].into_iter().flat_map(|list| {
            policy["spec"][list]
                .as_array()
                .into_iter()
                .flatten()
                .enumerate()
                .map(move |(at, it)| (format!("spec.{list}[{at}]"), it.text("/expression")))
        });
        let (fields, expressions): (Vec<String>, Vec<&str>) = extra.unzip();
        let own: &[Value] = policy.list("/spec/validations");
        let added = expressions.iter().map(|it| format!("[({it}\n)].size() == 1")).chain([CANARY.into()]);
        copy["spec"]["validations"] =
            own.iter().cloned().chain(added.map(|expression| json!({"expression": expression}))).collect();
        self.admin().fetch(&Resource::policies().create(copy)).await?;
        let warnings: Result<Vec<String>> = type_warnings(self.admin(), &name).await;
        self.admin().fetch(&Resource::policies().delete("", &name)).await?;
        let restore = |warning: String| {
            fields.iter().enumerate().fold(warning, |text, (at, field)| {
                text.replace(&format!("spec.validations[{}]", own.len() + at), field)
            })
        };
        Ok(warnings?.into_iter().map(restore).collect())
    }
}
