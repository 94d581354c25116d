//! Where mutation and probing join a run.

use anyhow::Result;
use fencecheck_case::Case;
use fencecheck_scenario::Action;
use serde_json::Value;

use crate::session::Session;

/// A write that a scenario makes.
pub struct Write<'a> {
    /// The action that makes it, with its saved values filled in.
    pub action: &'a Action,
    /// The write. A program's is rebuilt from the audit log.
    pub case: &'a Case,
}

/// Watches a run, and may change the objects that it installs.
#[expect(async_fn_in_trait, reason = "a run stays on one thread")]
#[expect(unused_variables, reason = "the defaults do nothing")]
pub trait Hook {
    /// May change an object that was read from a manifest, as if its file had been edited.
    fn rewrite(&mut self, object: &mut Value, action: &Action) {}

    /// Runs when everything is in force and the write is about to be sent.
    async fn before(&mut self, session: &mut Session<'_>, write: &Write<'_>) -> Result<()> {
        Ok(())
    }

    /// Runs for each write that has had its answer.
    fn sent(&mut self, write: &Write<'_>, is_setup: bool, is_stored: bool) {}

    /// Runs when an enforcer has refused a write, as the scenario expected.
    async fn refused(&mut self, session: &mut Session<'_>, write: &Write<'_>) -> Result<()> {
        Ok(())
    }
}

impl Hook for () {}
