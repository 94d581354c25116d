//! What a replay's requests show of the conditions of the enforcers that a comparison is about.

use anyhow::Result;
use fencecheck_policy::{BoundPolicy, Coverage, Trace};
use fencecheck_runner::{Reply, Surveyor};
use itertools::Itertools;

/// Each enforcer, once for each of its bindings.
#[derive(Default)]
pub(crate) struct Traced(pub Vec<(BoundPolicy, Coverage)>);

impl Traced {
    /// Traces the enforcers of these names from now on.
    pub(super) async fn begin(surveyor: &mut Surveyor<'_, '_>, names: &[String]) -> Result<Self> {
        if names.is_empty() {
            return Ok(Self::default());
        }
        surveyor.await_setup().await?;
        let mut policies = surveyor.bound_policies().await?;
        policies.retain(|policy| names.iter().any(|name| name == policy.name()));
        surveyor.trace(&policies.iter().collect_vec()).await?;
        Ok(Self(policies.into_iter().map(|policy| (policy, Coverage::of_verdicts())).collect()))
    }

    /// A condition has not decided a request that another enforcer objects to anyway.
    pub(super) fn add(&mut self, reply: &Reply) {
        let is_traced = |name: &str| name.is_empty() || self.0.iter().any(|(policy, _)| policy.name() == name);
        if !reply.judgement.objections().all(|objection| is_traced(&objection.policy)) {
            return;
        }
        // These traces are of the object after its mutations.
        for (policy, coverage) in self.0.iter_mut().filter(|(policy, _)| !policy.mutates()) {
            for trace in Trace::read(policy, &reply.heard) {
                coverage.add(&trace);
            }
        }
    }
}
