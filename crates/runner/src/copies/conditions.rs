//! Installs the copies that say what each condition of a policy came to.

use anyhow::Result;
use fencecheck_api::{Api, Response};
use fencecheck_cluster::unique_suffix;
use fencecheck_policy::TracingCopy;

use super::gate::Gate;
use crate::helper::Helper;

/// A reload is due afterwards. A condition whose copy the server rejects stays unknown.
///
/// With a gate, the copies pass over each request that does not ask for them.
pub(crate) async fn install_tracing(admin: &Api, mut copies: Vec<TracingCopy>, gate: Option<&Gate>) -> Result<()> {
    while let Some(copy) = copies.pop() {
        let name = format!("{}-{}", TracingCopy::PREFIX, unique_suffix());
        let mut policy = copy.policy();
        gate.into_iter().for_each(|gate| gate.fit(&mut policy, Some(TracingCopy::PREFIX)));
        match Helper::warner(admin, name, policy, copy.binding.clone()).await {
            Err(error)
                if error.downcast_ref::<Response>().is_some_and(|response| matches!(response.code, 413 | 422)) =>
            {
                tracing::debug!("the server rejects a tracing copy: {error:#}");
                copies.extend(copy.halves());
            }
            installed => drop(installed?),
        }
    }
    Ok(())
}
