//! One policy with all that its review needs.

use std::rc::Rc;

use fencecheck_api::Object;
use fencecheck_case::{BindingAction, Enforcer, Installed, Rego, Translation};
use fencecheck_engines::is_the_engines_own;
use fencecheck_manifest::{Node, Position, Source, read_objects};
use fencecheck_policy::{BoundPolicy, Location};
use fencecheck_runner::position_in;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::repair::Repair;

/// An object, and where it is written.
pub(crate) struct Manifest {
    pub node: Node,
    pub object: Value,
}

impl Manifest {
    pub(crate) fn new(node: &Node) -> Rc<Self> {
        let object = node.json();
        // The webhook of a constraint in Rego is reviewed as the policy that matches as it does.
        let as_a_policy = Rego::of(&object).and_then(|_| Installed::declared_in([object.clone()]).bound().pop());
        Rc::new(Self { node: node.clone(), object: as_a_policy.map_or(object, |bound| bound.policy) })
    }

    /// Where a field is, or failing that the object's name.
    pub(crate) fn at(&self, pointer: &str) -> Position {
        self.node.pointer(pointer).map_or_else(|| self.at_its_name(), |field| field.at.clone())
    }

    pub(crate) fn at_its_name(&self) -> Position {
        self.node.pointer("/metadata/name").unwrap_or(&self.node).at.clone()
    }

    fn with(&self, field: &str, value: Value) -> Node {
        let mut object = self.object.clone();
        object["spec"][field] = value;
        Node::from_json(&object, &self.node.at)
    }
}

#[derive(Clone)]
pub(crate) struct Unit {
    pub policy: Rc<Manifest>,
    pub bindings: Vec<Rc<Manifest>>,
    /// Bindings that name no policy, and were meant for this one. They stand in for its own.
    pub misnamed: Vec<Rc<Manifest>>,
    /// Those that were meant for none.
    pub strays: Vec<Rc<Manifest>>,
    /// Its CRDs and params, and the namespaces, accounts and RBAC of its folder.
    pub beside: Vec<Rc<Manifest>>,
    /// Objects for its search alone to start from.
    pub seeds: Vec<Value>,
    /// The other policies of its folder, which may close its holes.
    pub companions: Vec<Rc<Unit>>,
}

impl Unit {
    pub(crate) fn name(&self) -> &str {
        self.policy.object.name()
    }

    pub(crate) fn mutates(&self) -> bool {
        self.policy.object.kind() == "MutatingAdmissionPolicy"
    }

    pub(crate) fn enforcer(&self) -> Enforcer {
        if self.is_in_rego() { Enforcer::Webhook(self.name().into()) } else { Enforcer::Policy(self.name().into()) }
    }

    pub(crate) fn is_translated(&self) -> bool {
        Translation::of(&self.policy.object).is_some()
    }

    pub(crate) fn is_in_rego(&self) -> bool {
        Rego::of(&self.policy.object).is_some()
    }

    /// Whether a place holds what the policy's engine adds to every policy.
    pub(crate) fn is_the_engines_own(&self, place: &Position) -> bool {
        is_the_engines_own(&self.policy.node, place)
    }

    pub(crate) fn params_kind(&self) -> &str {
        self.policy.object["spec"]["paramKind"].kind()
    }

    pub(crate) fn all_bindings(&self) -> impl Iterator<Item = &Rc<Manifest>> {
        self.bindings.iter().chain(&self.misnamed)
    }

    /// Whether its bindings only warn or audit. It is then reviewed as it will be once they deny.
    pub(crate) fn is_not_yet_enforced(&self) -> bool {
        let denies = |binding: &Rc<Manifest>| BindingAction::Deny.is_in(&binding.object);
        !self.mutates() && self.all_bindings().next().is_some() && !self.all_bindings().any(denies)
    }

    /// What is installed for its review.
    pub(crate) fn manifests(&self) -> Vec<Node> {
        let enforced = |binding: &Rc<Manifest>| {
            let is_misnamed = binding.object["spec"]["policyName"] != self.name();
            let named = if is_misnamed {
                Manifest::new(&binding.with("policyName", self.name().into()))
            } else {
                Rc::clone(binding)
            };
            let is_valid = !named.object.list("/spec/validationActions").is_empty();
            if self.is_not_yet_enforced() && is_valid {
                named.with("validationActions", json!(["Deny"]))
            } else {
                named.node.clone()
            }
        };
        let own = self.beside.iter().chain([&self.policy]).map(|manifest| manifest.node.clone());
        own.chain(self.all_bindings().map(enforced)).collect()
    }

    /// A location in a binding that was made up stands at the policy's name.
    pub(crate) fn position(&self, bound: &BoundPolicy, location: &Location) -> Position {
        let binding = self.all_bindings().find(|binding| binding.object.name() == bound.binding.name());
        let manifest = if location.is_in_binding { binding } else { Some(&self.policy) };
        manifest.and_then(|manifest| position_in(&manifest.node, location)).unwrap_or_else(|| self.policy.at_its_name())
    }

    pub(crate) fn object_selector(&self) -> Option<Position> {
        let of_bindings = self.all_bindings().filter_map(|binding| binding.node.pointer("/spec/matchResources"));
        let mut matchings = of_bindings.chain(self.policy.node.pointer("/spec/matchConstraints"));
        matchings.find_map(|matching| Some(matching.entry("objectSelector")?.key.at.clone()))
    }

    /// `None` when the file no longer reads, or the edit was made for a translation and not for what the file holds.
    pub(crate) fn after(&self, repair: &Repair) -> Option<Self> {
        if self.is_translated() {
            return None;
        }
        let edited =
            read_objects(&Source::new(&repair.source.name, &repair.text)).ok()?.iter().map(Manifest::new).collect_vec();
        let anew = |old: &Rc<Manifest>| {
            let is_it =
                |new: &&Rc<Manifest>| (new.object.kind(), new.object.name()) == (old.object.kind(), old.object.name());
            Rc::clone(edited.iter().find(is_it).filter(|_| old.node.at.source == repair.source).unwrap_or(old))
        };
        let (bindings, misnamed) =
            self.all_bindings().map(anew).partition(|binding| binding.object["spec"]["policyName"] == self.name());
        Some(Self { policy: anew(&self.policy), bindings, misnamed, ..self.clone() })
    }
}
