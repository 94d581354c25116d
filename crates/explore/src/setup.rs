//! Installs policies together with what was made up for them.

use anyhow::{Result, bail};
use fencecheck_api::Object;
use fencecheck_manifest::{Node, Problem, Problems, Source};
use fencecheck_runner::{Surveyor, failure_as_problem, try_setup};
use fencecheck_scenario::{Scenario, applying};
use serde_json::Value;

use crate::needs::Needs;

impl Needs {
    /// A scenario with no steps, whose setup applies the manifests that these are the needs of.
    pub fn scenario(&self, name: &str, manifests: &[Node]) -> Result<Scenario, Problems> {
        let nowhere = Source::new(name, "").at(0..0);
        let as_nodes = |objects: &[Value]| objects.iter().map(|object| Node::from_json(object, &nowhere)).collect();
        applying(name, vec![as_nodes(&self.before), manifests.to_vec(), as_nodes(&self.bindings)])
    }

    /// Runs that setup, and stores the params. The inner error is one of the manifests that the server rejects.
    /// Whatever else fails may be a fault in what was made up.
    pub async fn set_up(&self, surveyor: &mut Surveyor<'_, '_>, manifests: &[Node]) -> Result<Result<(), Problem>> {
        if let Some((action, failed)) = try_setup(surveyor.session, &mut ()).await? {
            let is_the_users =
                failed.invalid_field.as_ref().is_some_and(|at| manifests.iter().any(|it| it.at.source == at.source));
            let problem = failure_as_problem(action, &failed, "setup");
            return if is_the_users { Ok(Err(problem)) } else { Err(problem.into()) };
        }
        surveyor.await_setup().await?;
        surveyor.open_a_way_past().await?;
        for params in self.with_status.iter().chain(&self.params) {
            if let Some(status) = surveyor.give(params).await? {
                bail!(
                    "the server will not store the {} that holds the params: {}",
                    params.kind(),
                    status.text("/message")
                );
            }
        }
        Ok(Ok(()))
    }
}
