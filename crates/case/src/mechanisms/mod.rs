//! The kinds of enforcer.

pub(crate) mod mutating_policy;
pub(crate) mod validating_policy;
pub(crate) mod webhook;

use crate::mechanism::Mechanism;

/// ValidatingAdmissionPolicy, which the harness also uses for its own questions.
pub const VALIDATING_POLICY: &dyn Mechanism = &validating_policy::ValidatingPolicy;

/// MutatingAdmissionPolicy.
pub const MUTATING_POLICY: &dyn Mechanism = &mutating_policy::MutatingPolicy;

/// Mutating webhooks.
pub const MUTATING_WEBHOOKS: &dyn Mechanism =
    &webhook::Webhooks { resources: &["mutatingwebhookconfigurations"], mutates: true };

/// Every mechanism, in the order of the admission chain.
pub const MECHANISMS: &[&dyn Mechanism] = &[
    MUTATING_POLICY,
    MUTATING_WEBHOOKS,
    VALIDATING_POLICY,
    &webhook::Webhooks { resources: &["validatingwebhookconfigurations"], mutates: false },
];
