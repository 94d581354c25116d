//! What a scenario can hold responsible for a verdict.

use std::fmt;

use fencecheck_manifest::{Problem, did_you_mean};
use serde::Serialize;

use crate::translation::Translation;

/// A policy or a webhook, by name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Enforcer {
    /// A validating or mutating admission policy.
    Policy(String),
    /// One webhook of a validating or mutating webhook configuration.
    Webhook(String),
}

impl Enforcer {
    /// The one of this name among `installed`, or else a policy of this name.
    pub fn called(name: &str, installed: &[Self]) -> Self {
        installed.iter().find(|enforcer| enforcer.name() == name).cloned().unwrap_or_else(|| Self::Policy(name.into()))
    }

    /// The webhook that the server knows by this name. That of a Gatekeeper constraint goes by the constraint's.
    pub fn webhook(name: &str) -> Self {
        Self::Webhook(name.strip_suffix(Translation::WEBHOOK_SUFFIX).unwrap_or(name).into())
    }

    /// Its name.
    pub fn name(&self) -> &str {
        match self {
            Self::Policy(name) | Self::Webhook(name) => name,
        }
    }

    /// Its name, when it is a policy.
    pub fn policy(&self) -> Option<&str> {
        match self {
            Self::Policy(name) => Some(name),
            Self::Webhook(_) => None,
        }
    }

    fn noun(&self) -> &'static str {
        match self {
            Self::Policy(_) => "policy",
            Self::Webhook(_) => "webhook",
        }
    }

    /// Fails unless it is among `installed`.
    pub fn require_among(&self, installed: &[Self]) -> Result<(), Problem> {
        if installed.contains(self) {
            return Ok(());
        }
        if self.policy().is_some() && installed.contains(&Self::Webhook(self.name().into())) {
            return Err(Problem::new(format!("`{}` is a webhook here; write `webhook` for `policy`", self.name())));
        }
        let similar = installed.iter().filter(|other| other.noun() == self.noun()).map(Self::name);
        Err(Problem::new(format!(
            "{} `{}` is not installed{}",
            self.noun(),
            self.name(),
            did_you_mean(self.name(), similar)
        )))
    }
}

impl fmt::Display for Enforcer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.noun(), self.name())
    }
}
