//! Installs the copies that say what each condition of a policy came to.

use anyhow::Result;
use fencecheck_api::{Api, Response};
use fencecheck_cluster::unique_suffix;
use fencecheck_policy::TracingCopy;

use crate::helper::Helper;

/// A reload is due afterwards. A condition whose copy the server rejects stays unknown.
pub(crate) async fn install_tracing(admin: &Api, mut copies: Vec<TracingCopy>) -> Result<()> {
    while let Some(copy) = copies.pop() {
        let name = format!("{}-{}", TracingCopy::PREFIX, unique_suffix());
        match Helper::warner(admin, name, copy.policy(), copy.binding.clone()).await {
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
