//! Where mutation and probing join a run.

use anyhow::Result;
use fencecheck_api::Request;
use fencecheck_identity::User;
use fencecheck_scenario::{Action, ActionSpec};
use serde_json::Value;

use crate::Session;

/// A write that a scenario makes.
pub struct Write<'a> {
    /// The action that makes it.
    pub action: &'a Action,
    /// That action with its saved values filled in.
    pub spec: &'a ActionSpec,
    /// The request. A program's is rebuilt from the audit log.
    pub request: &'a Request,
    /// Whom admission sees.
    pub user: &'a User,
}

/// Watches a run, and may change the objects that it installs.
#[expect(async_fn_in_trait, reason = "a run stays on one thread")]
#[expect(unused_variables, reason = "the defaults do nothing")]
pub trait Hook {
    /// May change an object that was read from a manifest, as if its file had been edited.
    fn rewrite(&mut self, object: &mut Value, spec: &ActionSpec) {}

    /// Runs when everything is in force and the write is about to be sent.
    async fn before(&mut self, session: &mut Session<'_>, write: &Write<'_>) -> Result<()> {
        Ok(())
    }

    /// Runs when a policy has refused a write, as the scenario expected.
    async fn refused(&mut self, session: &mut Session<'_>, write: &Write<'_>) -> Result<()> {
        Ok(())
    }
}

impl Hook for () {}
