//! Where an expression failed on a request.

use super::heard::Mark;
use super::marked::{Marked, Trace};
use crate::bound::{BoundPolicy, Location};
use crate::cel::Input;

/// The innermost part of the logic that came to an error.
#[derive(Clone, Debug)]
pub struct Failure {
    /// Where it is written.
    pub location: Location,
    /// Which of `object`, `oldObject` and `params` it reads.
    pub inputs: Vec<Input>,
}

fn innermost(marked: &Marked) -> &Marked {
    marked.parts.iter().find(|part| part.mark == Mark::Error).map_or(marked, innermost)
}

impl Trace {
    /// The first, if anything failed.
    pub fn failure(&self, policy: &BoundPolicy) -> Option<Failure> {
        let mut clauses = self.scope.iter().chain(&self.validations).chain(&self.branches);
        let node = &innermost(clauses.find(|clause| clause.mark == Mark::Error)?).node;
        let inputs = [Input::Object, Input::OldObject, Input::Params(policy.params)];
        Some(Failure {
            location: node.location(),
            inputs: inputs.into_iter().filter(|input| node.uses(*input)).collect(),
        })
    }
}
