//! Exit codes, and the errors that are not verdicts.

use serde::Serialize;

use crate::place::Place;

/// How a run ends. A later variant outranks an earlier one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Exit {
    /// Everything held.
    #[default]
    Held,
    /// Nothing could be proven, and a retry may help.
    CouldNotTest,
    /// A verdict went against the claim.
    Against,
    /// Bad usage or input.
    BadInput,
}

impl Exit {
    /// The process's exit code.
    pub fn code(self) -> u8 {
        match self {
            Self::Held => 0,
            Self::Against => 1,
            Self::BadInput => 2,
            Self::CouldNotTest => 3,
        }
    }
}

/// Why something could not be judged.
#[derive(Clone, Debug, Serialize)]
pub struct Fault {
    /// Whose fault it is.
    pub kind: Exit,
    /// The whole message.
    pub message: String,
    /// The input that it points at.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub place: Option<Place>,
}

impl Fault {
    /// A fault with no place.
    pub fn new(kind: Exit, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), place: None }
    }
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Fault {}
