//! `typeCheck`.

use fencecheck_manifest::Problems;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::beside::Beside;
use crate::operation::{self, Operation};
use crate::verb::{Short, Verb};

/// Reads the server's type check of a policy.
#[derive(Deserialize, JsonSchema)]
pub(super) struct TypeCheck(Short<Written>);

#[derive(Deserialize, JsonSchema)]
#[schemars(inline, deny_unknown_fields)]
struct Written {
    /// The policy's name.
    policy: String,
    /// Real kinds to check a copy against. A policy with wildcard rules needs them.
    #[serde(default)]
    kinds: Vec<String>,
}

impl Verb for TypeCheck {
    const TAKES: &[&str] = &[];

    fn operation(self, _: &Beside) -> Result<Operation, Problems> {
        Ok(Operation::TypeCheck(match self.0 {
            Short::Scalar(policy) => operation::TypeCheck { policy, kinds: Vec::new() },
            Short::Map(Written { policy, kinds }) => operation::TypeCheck { policy, kinds },
        }))
    }
}
