//! The errors that callers tell apart.

use std::fmt;

/// The user asked for a cluster that cannot be had, and no retry would help.
#[derive(Debug)]
pub struct BadSetting(pub String);

impl BadSetting {
    pub(crate) fn new(cause: impl Into<String>) -> Self {
        Self(cause.into())
    }
}

impl fmt::Display for BadSetting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for BadSetting {}

/// One of our servers has died.
#[derive(Debug)]
pub(crate) struct Died {
    pub program: String,
    pub status: std::process::ExitStatus,
    pub log_tail: String,
}

impl fmt::Display for Died {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} died ({}); its log ends:\n{}", self.program, self.status, self.log_tail)
    }
}

impl std::error::Error for Died {}
