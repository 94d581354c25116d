//! Exit codes, and the errors that are not verdicts.

use fencecheck_manifest::{Problem, Problems};
use serde::Serialize;

use crate::Place;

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

    /// Bad input is a [`Problem`]. Every other error means that the test could not be run.
    pub fn all_in(error: &anyhow::Error) -> Vec<Self> {
        let bad = |problem: &Problem| Self {
            place: problem.at.as_ref().map(|at| Place { excerpt: String::new(), ..at.into() }),
            ..Self::new(Exit::BadInput, problem.to_string())
        };
        match (error.downcast_ref::<Problem>(), error.downcast_ref::<Problems>()) {
            (Some(problem), _) => vec![bad(problem)],
            (_, Some(problems)) => problems.0.iter().map(bad).collect(),
            _ => vec![Self::new(Exit::CouldNotTest, format!("{error:#}"))],
        }
    }
}

impl From<&anyhow::Error> for Fault {
    fn from(error: &anyhow::Error) -> Self {
        let joined = Self::all_in(error)
            .into_iter()
            .reduce(|all, next| Self { message: all.message + "\n" + &next.message, ..all });
        joined.unwrap_or_else(|| Self::new(Exit::BadInput, "bad input"))
    }
}
