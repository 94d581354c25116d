//! What is wanted of an answer beyond the claims of its case.

use fencecheck_case::Case;

#[derive(Clone, Debug, Default)]
pub(crate) struct Inquiry {
    /// The cases only prepare the cluster.
    pub is_setup: bool,
    /// Finds out why a policy that had to speak did not.
    pub explains: bool,
    /// Policies to ask whether they, too, refuse what another has refused.
    pub rivals: Vec<String>,
    /// Gathers what every enforcer says, whether or not a claim names it.
    pub hears_everyone: bool,
}

impl Inquiry {
    /// Whether the answer to a case says nothing about any enforcer.
    pub(super) fn is_unjudged(&self, case: &Case) -> bool {
        self.is_setup && case.expectation.refusal().is_none() && case.expectation.enforcers().next().is_none()
    }
}
