//! One request by one actor.

use fencecheck_api::Request;
use fencecheck_identity::User;

use crate::expectation::Expectation;

/// An actor, a request, and what is claimed of the answer.
#[derive(Clone, Debug)]
pub struct Case {
    /// The principal's name.
    pub actor: String,
    /// Whom admission sees.
    pub user: User,
    /// What is sent.
    pub request: Request,
    /// The claims, which also say what evidence the answer needs.
    pub expectation: Expectation,
}
