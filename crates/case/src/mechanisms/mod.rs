//! The kinds of enforcer.

mod mutating_policy;
pub(crate) mod validating_policy;
mod webhook;

use crate::mechanism::Mechanism;

/// ValidatingAdmissionPolicy, which the harness also uses for its own questions.
pub const VALIDATING_POLICY: &dyn Mechanism = &validating_policy::ValidatingPolicy;

/// Every mechanism, in the order of the admission chain.
pub const MECHANISMS: &[&dyn Mechanism] = &[
    &mutating_policy::MutatingPolicy,
    &webhook::Webhooks(&["mutatingwebhookconfigurations"]),
    VALIDATING_POLICY,
    &webhook::Webhooks(&["validatingwebhookconfigurations"]),
];
