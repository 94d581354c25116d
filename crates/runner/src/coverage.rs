//! What a scenario's steps show of each validating policy's conditions.

use anyhow::Result;
use fencecheck_api::Object;
use fencecheck_case::{Answer, Gap, Installed};
use fencecheck_events::{ConditionReport, CoverageReport, ScenarioReport, TraceReport, ValidationReport};
use fencecheck_kinds::{Schema, Target};
use fencecheck_policy::{BoundPolicy, Coverage, Covered, Trace, Validation};
use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::Value;

use crate::plane::Plane;
use crate::policy_log::hash;
use crate::sources::Sources;

/// Each form that a policy and one of its bindings have had, by their specs.
#[derive(Default)]
pub(crate) struct CoverageLog(IndexMap<[Value; 2], (BoundPolicy, Coverage)>);

impl CoverageLog {
    /// The places of those that are installed now.
    fn in_force(&mut self, installed: &Installed) -> Vec<usize> {
        let bound = installed
            .bindings()
            .iter()
            .filter_map(|binding| Some((installed.policy(binding.text("/spec/policyName"))?, binding)));
        let place = |(policy, binding): (&Value, &Value)| {
            let entry = self.0.entry([policy["spec"].clone(), binding["spec"].clone()]);
            let at = entry.index();
            entry.or_insert_with(|| (BoundPolicy::new(policy, binding), Coverage::of_a_test()));
            at
        };
        bound.map(place).collect()
    }

    pub(crate) fn add(&mut self, installed: &Installed, answer: &Answer) {
        for (at, heard) in self.in_force(installed).into_iter().cartesian_product(&answer.heard) {
            let (policy, coverage) = &mut self.0[at];
            for trace in Trace::read(policy, heard) {
                coverage.add(&trace);
            }
        }
    }

    /// What decided a request in the policies of these names.
    pub(crate) fn why(
        &mut self,
        installed: &Installed,
        sources: &Sources,
        answer: &Answer,
        names: &[&str],
    ) -> Vec<TraceReport> {
        let [heard] = &answer.heard[..] else { return Vec::new() };
        let policies = self
            .in_force(installed)
            .into_iter()
            .map(|at| &self.0[at].0)
            .filter(|policy| names.contains(&policy.name()));
        let of_policy = |policy: &BoundPolicy| {
            Trace::read(policy, heard).iter().flat_map(|trace| sources.reports(policy, trace, true)).collect_vec()
        };
        policies
            .flat_map(of_policy)
            .filter(|report| !report.clauses.is_empty())
            .unique_by(ToString::to_string)
            .collect()
    }

    /// Adds to each policy of the report what was seen of its last form.
    pub(crate) async fn report(&mut self, plane: &Plane, sources: &Sources, report: &mut ScenarioReport) -> Result<()> {
        self.in_force(&plane.installed);
        for (policy, coverage) in self.0.values().filter(|(bound, _)| Gap::of(&bound.policy).is_none()) {
            let sha256 = hash(&policy.policy["spec"]);
            let Some(reported) =
                report.policies.iter_mut().find(|known| known.name == policy.name() && known.sha256 == sha256)
            else {
                continue;
            };
            let schemas =
                if coverage.may_have_constants(policy) { schemas_of(policy, plane).await? } else { Vec::new() };
            let validation = |Validation { name, location, has_refused, .. }: Validation| ValidationReport {
                part: name,
                has_decided: has_refused,
                place: sources.place(policy, &location),
            };
            let condition = |Covered { condition, unseen, is_constant, .. }: Covered| ConditionReport {
                place: sources.place(policy, &condition.location),
                set_aside: is_constant
                    .then_some("the server always gives this field a value, or never stores it as false"),
                part: condition.part,
                text: condition.words,
                id: condition.place,
                unseen,
            };
            reported.coverage.push(CoverageReport {
                policy: policy.name().into(),
                sha256,
                percent: 0,
                validations: coverage.validations(policy).into_iter().map(validation).collect(),
                conditions: coverage
                    .conditions(policy, &schemas)
                    .into_iter()
                    .filter(|it| !it.is_the_engines_own)
                    .map(condition)
                    .collect(),
                listings: sources.listings(policy),
            });
        }
        Ok(())
    }
}

/// Those of the kinds that a policy's rules name. With a wildcard no schema says anything for sure, so there are none.
pub(crate) async fn schemas_of(policy: &BoundPolicy, plane: &Plane) -> Result<Vec<Schema>> {
    let named = policy
        .rules()
        .flat_map(|rule| rule.texts("/resources").into_iter().map(move |resource| (rule, resource)))
        .collect_vec();
    let is_wild = named.iter().any(|(_, resource)| resource.starts_with('*'));
    let targets = named
        .iter()
        .filter(|_| !is_wild)
        .flat_map(|(rule, resource)| Target::all_of(rule, resource, &plane.kinds.served, &[]));
    let mut all = Vec::new();
    for target in targets.unique_by(|target| (target.kind.full_name(), target.subresource.clone())).collect_vec() {
        all.push(match target.own_kind() {
            Some((_, schema)) => schema,
            None => plane.schemas.of(plane.admin(), &target.kind).await?,
        });
    }
    Ok(all)
}
