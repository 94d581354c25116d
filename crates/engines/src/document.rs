//! One object of an engine, and what sort it is.

use std::fmt;
use std::path::Path;

use fencecheck_api::Object;
use fencecheck_manifest::{Node, Position, Problem};
use serde_json::Value;

use crate::written::Fields;

/// An engine whose policies are translated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Engine {
    Kyverno,
    Gatekeeper,
}

impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// The engine that an API group belongs to.
pub fn engine_of(group: &str) -> Option<Engine> {
    let engines = [(".kyverno.io", Engine::Kyverno), (".gatekeeper.sh", Engine::Gatekeeper)];
    engines.into_iter().find(|(domain, _)| format!(".{group}").ends_with(domain)).map(|(_, engine)| engine)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sort {
    /// One of `policies.kyverno.io`, in CEL.
    CelPolicy,
    CelException,
    /// A ClusterPolicy or a Policy.
    RulePolicy,
    RuleException,
    /// It acts after admission.
    Background,
    /// The ConfigMap with Kyverno's filters.
    KyvernoSettings,
    Template,
    Constraint,
    /// A Config or a SyncSet.
    GatekeeperSettings,
    /// A mutator or an ExpansionTemplate.
    GatekeeperRewriter,
    Suite,
    /// It has no say in any verdict that is translated.
    Inert,
}

impl Sort {
    pub(crate) fn of(object: &Value) -> Option<Self> {
        Some(match (object.group(), object.kind().trim_start_matches("Namespaced")) {
            ("policies.kyverno.io", "ValidatingPolicy" | "MutatingPolicy" | "ImageValidatingPolicy") => Self::CelPolicy,
            ("policies.kyverno.io", "PolicyException") => Self::CelException,
            ("policies.kyverno.io", "GeneratingPolicy" | "DeletingPolicy") => Self::Background,
            ("kyverno.io", "ClusterPolicy" | "Policy") => Self::RulePolicy,
            ("kyverno.io", "PolicyException") => Self::RuleException,
            ("kyverno.io", "CleanupPolicy" | "ClusterCleanupPolicy") => Self::Background,
            ("", "ConfigMap") if object["data"]["resourceFilters"].is_string() => Self::KyvernoSettings,
            ("templates.gatekeeper.sh", "ConstraintTemplate") => Self::Template,
            ("constraints.gatekeeper.sh", _) => Self::Constraint,
            ("config.gatekeeper.sh", "Config") | ("syncset.gatekeeper.sh", "SyncSet") => Self::GatekeeperSettings,
            ("mutations.gatekeeper.sh" | "expansion.gatekeeper.sh", _) => Self::GatekeeperRewriter,
            ("test.gatekeeper.sh", "Suite") | ("cli.kyverno.io" | "chainsaw.kyverno.io", "Test") => Self::Suite,
            ("kyverno.io", "GlobalContextEntry")
            | (
                "cli.kyverno.io" | "chainsaw.kyverno.io" | "externaldata.gatekeeper.sh" | "connection.gatekeeper.sh",
                _,
            ) => Self::Inert,
            _ => return None,
        })
    }
}

/// Whether an object is a suite of gator, `kyverno test` or Chainsaw.
pub fn is_a_test_suite(object: &Value) -> bool {
    Sort::of(object) == Some(Sort::Suite)
}

/// Such as `Kyverno ClusterPolicy off-the-host`, when an object is a policy, a template or a constraint.
pub fn policy_words(object: &Value) -> Option<String> {
    use Sort::*;
    let is_a_policy =
        matches!(Sort::of(object)?, CelPolicy | RulePolicy | Background | Template | Constraint | GatekeeperRewriter);
    engine_of(object.group())
        .filter(|_| is_a_policy)
        .map(|engine| format!("{engine} {} {}", object.kind(), object.name()))
}

#[derive(Clone, Debug)]
pub(crate) struct Document {
    pub node: Node,
    pub object: Value,
    pub sort: Sort,
    /// Whether what only audits or warns is to deny.
    pub is_enforced: bool,
}

impl Document {
    pub(crate) fn name(&self) -> &str {
        self.object.name()
    }

    pub(crate) fn spec(&self) -> Result<&Node, Problem> {
        self.node.required("spec")
    }

    pub(crate) fn kind_words(&self) -> String {
        let engine = engine_of(self.object.group()).map(|engine| format!("{engine} "));
        engine.unwrap_or_default() + self.object.kind()
    }

    pub(crate) fn words(&self) -> String {
        format!("{} {}", self.kind_words(), self.name())
    }

    /// The one namespace that it applies in, if its kind has one.
    pub(crate) fn home(&self) -> Option<&str> {
        let is_namespaced = self.object.kind() == "Policy" || self.object.kind().starts_with("Namespaced");
        is_namespaced.then(|| Some(self.object.namespace()).filter(|it| !it.is_empty()).unwrap_or("default"))
    }

    /// The file of a constraint that is below `samples`, as in Gatekeeper's library. Several of those may share a name.
    pub(crate) fn sample(&self) -> Option<&str> {
        let file = self.node.at.source.name.as_str();
        (self.sort == Sort::Constraint && Path::new(file).iter().any(|folder| folder == "samples")).then_some(file)
    }

    /// What the server would know it by.
    pub(crate) fn identity(&self) -> [&str; 4] {
        let is_an_exception = matches!(self.sort, Sort::CelException | Sort::RuleException);
        let namespace = self.home().unwrap_or(if is_an_exception { self.object.namespace() } else { "" });
        [self.object.group(), self.object.kind(), namespace, self.name()]
    }

    /// Where the parts stand that the engine adds to every policy.
    pub(crate) fn at_its_kind(&self) -> &Position {
        &self.node.get("kind").unwrap_or(&self.node).at
    }

    pub(crate) fn at_its_name(&self) -> &Position {
        &self.node.pointer("/metadata/name").unwrap_or(&self.node).at
    }
}
