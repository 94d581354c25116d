//! `get` and `list`.

use fencecheck_api::Method;
use fencecheck_case::ActionKind;
use fencecheck_manifest::Problems;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::beside::Beside;
use crate::operation::Operation;
use crate::verb::{Collection, Short, Target, Verb};

/// Reads one object.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Get(Short<Target>);

impl Verb for Get {
    const TAKES: &[&str] = &["subresource", "namespace", "eventually", "save"];

    fn operation(self, beside: &Beside) -> Result<Operation, Problems> {
        let target = match self.0 {
            Short::Scalar(object) => Target { object, ..Target::default() },
            Short::Map(target) => target,
        };
        Ok(Operation::Call(target.call(ActionKind::Get, Method::Get, beside)?))
    }
}

/// Lists a kind.
#[derive(Deserialize, JsonSchema)]
pub(super) struct List(Collection);

impl Verb for List {
    const TAKES: &[&str] = &["namespace", "eventually", "save"];

    fn operation(self, beside: &Beside) -> Result<Operation, Problems> {
        Ok(Operation::Call(self.0.call(ActionKind::List, Method::Get, beside)?))
    }
}
