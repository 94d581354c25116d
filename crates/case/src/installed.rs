//! The enforcers that are on a server.

use std::collections::{BTreeMap, BTreeSet};

use fencecheck_api::{Object, Resource};
use fencecheck_policy::{BoundPolicy, Reads};
use serde_json::Value;

use crate::enforcer::Enforcer;
use crate::mechanism::Mechanism;
use crate::mechanisms::MECHANISMS;
use crate::service::Service;
use crate::translation::Rego;

/// What a validating policy's binding does with a request that fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BindingAction {
    /// Refuses it.
    Deny,
    /// Adds a warning.
    Warn,
    /// Records it in the audit log.
    Audit,
}

impl BindingAction {
    /// Whether a binding has this action.
    pub fn is_in(self, binding: &Value) -> bool {
        let word = match self {
            Self::Deny => "Deny",
            Self::Warn => "Warn",
            Self::Audit => "Audit",
        };
        binding.texts("/spec/validationActions").contains(&word)
    }
}

/// Whether `failurePolicy: Ignore` hides a policy's errors.
pub fn fails_open(policy: &Value) -> bool {
    policy["spec"]["failurePolicy"] == "Ignore"
}

/// Whether a binding can have several objects as params. Its policy then runs once for each, in no fixed order.
pub fn selects_params(binding: &Value) -> bool {
    binding["spec"]["paramRef"]["selector"].is_object()
}

/// Whether a policy has a rule for this resource, in whatever group and for whatever operation.
pub fn names_resource(policy: &Value, resource: &Resource) -> bool {
    let named = policy.list("/spec/matchConstraints/resourceRules").iter().flat_map(|rule| rule.texts("/resources"));
    named.filter_map(|it| it.split('/').next()).any(|plural| plural == "*" || plural == resource.plural)
}

/// The rules of a policy or of a webhook configuration that name a kind, for itself or for a subresource.
pub fn rules_for<'a>(holder: &'a Value, kind: &'a Resource) -> impl Iterator<Item = &'a Value> {
    let of_webhooks = holder.list("/webhooks").iter().flat_map(|webhook| webhook.list("/rules"));
    holder.list("/spec/matchConstraints/resourceRules").iter().chain(of_webhooks).filter(|rule| {
        let mut resources = rule.texts("/resources").into_iter().filter_map(|it| it.split('/').next());
        lists(rule, "/apiGroups", &kind.group) && resources.any(|it| it == "*" || it == kind.plural)
    })
}

/// Whether a rule names a kind, or one subresource of it, with an operation. Versions, names and scope are not looked at.
pub fn takes(rule: &Value, kind: &Resource, subresource: &str, operation: &str) -> bool {
    let names_it = |resource: &&str| {
        let (plural, below) = resource.split_once('/').unwrap_or((resource, ""));
        (plural == "*" || plural == kind.plural) && (below == "*" || below == subresource)
    };
    lists(rule, "/apiGroups", &kind.group)
        && lists(rule, "/operations", operation)
        && rule.texts("/resources").iter().any(names_it)
}

fn plural_of(kind: &str) -> String {
    format!("{}s", kind.to_lowercase()).replace("policys", "policies")
}

fn lists(rule: &Value, key: &str, word: &str) -> bool {
    rule.texts(key).iter().any(|it| *it == "*" || *it == word)
}

/// The stored objects of every mechanism.
#[derive(Clone, Debug, Default)]
pub struct Installed {
    /// By the plural name of their kind.
    objects: BTreeMap<String, Vec<Value>>,
    /// The messages that authors gave the validation rules of CRDs.
    pub rule_messages: BTreeSet<String>,
}

impl Installed {
    /// What some manifests would install.
    pub fn declared_in(manifests: impl IntoIterator<Item = Value>) -> Self {
        let mut installed = Self::default();
        for object in manifests {
            let plural = plural_of(object.kind());
            installed.objects.entry(plural).or_default().push(object);
        }
        installed
    }

    /// Replaces what is known of one kind.
    pub fn set(&mut self, kind: &Resource, objects: Vec<Value>) {
        self.objects.insert(kind.plural.clone(), objects);
    }

    /// The objects of the kind with this plural name.
    pub fn of(&self, plural: &str) -> &[Value] {
        self.objects.get(plural).map_or(&[], Vec::as_slice)
    }

    /// The declared objects of a kind, such as `ConfigMap`.
    pub fn of_kind(&self, kind: &str) -> &[Value] {
        self.of(&plural_of(kind))
    }

    /// Each object that holds enforcers, with its mechanism.
    pub fn holders(&self) -> impl Iterator<Item = (&'static dyn Mechanism, &Value)> {
        MECHANISMS
            .iter()
            .flat_map(|mechanism| self.of(mechanism.resources()[0]).iter().map(|object| (*mechanism, object)))
    }

    /// Whether some enforcer has a rule for this kind or one of its subresources.
    pub fn may_match(&self, kind: &Resource) -> bool {
        self.holders().any(|(_, holder)| rules_for(holder, kind).next().is_some())
    }

    /// What the policies and the webhooks' match conditions read between them.
    pub fn reads(&self) -> Reads {
        Reads::together(self.bound().iter().map(|bound| Reads::of(&bound.policy)))
    }

    /// Every enforcer.
    pub fn enforcers(&self) -> Vec<Enforcer> {
        self.holders().flat_map(|(mechanism, object)| mechanism.enforcers_in(object)).collect()
    }

    /// The Rego behind a constraint's webhook.
    pub fn rego_of(&self, enforcer: &Enforcer) -> Option<Rego> {
        self.holders()
            .find(|(mechanism, object)| mechanism.enforcers_in(object).contains(enforcer))
            .and_then(|(_, object)| Rego::of(object))
    }

    /// Whether any enforcer is a webhook.
    pub fn has_webhooks(&self) -> bool {
        self.holders().any(|(_, object)| !object.list("/webhooks").is_empty())
    }

    /// The validating policies.
    pub fn policies(&self) -> &[Value] {
        self.of("validatingadmissionpolicies")
    }

    /// The validating policy of this name.
    pub fn policy(&self, name: &str) -> Option<&Value> {
        self.policies().iter().find(|policy| policy.name() == name)
    }

    /// The mutating policies.
    pub fn mutating_policies(&self) -> &[Value] {
        self.of("mutatingadmissionpolicies")
    }

    /// The mutating policy that this is.
    pub fn mutating_policy(&self, enforcer: &Enforcer) -> Option<&Value> {
        self.mutating_policies().iter().find(|policy| enforcer.policy() == Some(policy.name()))
    }

    /// The bindings that name a mutating policy.
    pub fn mutating_bindings_of<'a>(&'a self, policy: &'a str) -> impl Iterator<Item = &'a Value> {
        self.of("mutatingadmissionpolicybindings").iter().filter(move |it| it.text("/spec/policyName") == policy)
    }

    /// Each mutating policy that ignores its errors, with each of its bindings.
    pub fn lenient_mutators(&self) -> impl Iterator<Item = (&Value, &Value)> {
        let lenient = self.mutating_policies().iter().filter(|policy| fails_open(policy));
        lenient.flat_map(|policy| self.mutating_bindings_of(policy.name()).map(move |binding| (policy, binding)))
    }

    /// Whether it is a mutating policy or a mutating webhook.
    pub fn can_mutate(&self, enforcer: &Enforcer) -> bool {
        self.holders()
            .any(|(mechanism, object)| mechanism.mutates() && mechanism.enforcers_in(object).contains(enforcer))
    }

    /// Whether it is a validating policy or a validating webhook.
    pub fn can_validate(&self, enforcer: &Enforcer) -> bool {
        self.holders()
            .any(|(mechanism, object)| !mechanism.mutates() && mechanism.enforcers_in(object).contains(enforcer))
    }

    /// The authority that the webhooks on a Service trust. `None` when there is none on it, and empty when none has one.
    pub fn ca_bundle_for(&self, service: &Service) -> Option<&str> {
        let configs = self.holders().flat_map(|(_, object)| object.list("/webhooks")).map(|it| &it["clientConfig"]);
        configs
            .filter(|config| Service::named_by(config).as_ref() == Some(service))
            .map(|it| it.text("/caBundle"))
            .max()
    }

    /// The bindings of validating policies.
    pub fn bindings(&self) -> &[Value] {
        self.of("validatingadmissionpolicybindings")
    }

    /// Each validating policy, once for each of its bindings.
    pub fn bound_validating_policies(&self) -> Vec<BoundPolicy> {
        let bound = |binding: &Value| Some(BoundPolicy::new(self.policy(binding.text("/spec/policyName"))?, binding));
        self.bindings().iter().filter_map(bound).collect()
    }

    /// The bindings that name a validating policy.
    pub fn bindings_of<'a>(&'a self, policy: &'a str) -> impl Iterator<Item = &'a Value> {
        self.bindings().iter().filter(move |binding| binding.text("/spec/policyName") == policy)
    }

    /// A validating policy and then its bindings.
    pub fn parts_of<'a>(&'a self, policy: &'a str) -> impl Iterator<Item = &'a Value> {
        self.policy(policy).into_iter().chain(self.bindings_of(policy))
    }

    /// What an enforcer is made of: the spec of a policy and of each of its bindings, or a webhook's own entry.
    pub fn specs_of<'a>(&'a self, enforcer: &'a Enforcer) -> impl Iterator<Item = &'a Value> {
        let objects = self.objects.values().flatten();
        let is_part = |it: &&Value| enforcer.policy() == Some(it["spec"]["policyName"].as_str().unwrap_or(it.name()));
        let specs = objects.clone().filter(is_part).filter_map(|object| object.get("spec"));
        let webhooks = objects.flat_map(|object| object.list("/webhooks"));
        specs.chain(webhooks.filter(|webhook| *enforcer == Enforcer::webhook(webhook.text("/name"))))
    }

    /// Whether a request can fail through several bindings or params with an action. The server names one at random.
    pub fn may_overlap(&self, action: BindingAction) -> bool {
        self.count(action) > 1 || self.bindings().iter().any(|binding| action.is_in(binding) && selects_params(binding))
    }

    /// How many bindings have an action.
    pub fn count(&self, action: BindingAction) -> usize {
        self.bindings().iter().filter(|binding| action.is_in(binding)).count()
    }
}
