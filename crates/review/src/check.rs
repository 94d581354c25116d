//! What a check is.

use anyhow::Result;
use fencecheck_events::FindingKind;
use futures::future::LocalBoxFuture;

use crate::finding::Finding;
use crate::holes::Routes;
use crate::review::Review;

/// One sort of flaw, and how to show it.
pub struct Check {
    /// Its stable name.
    pub name: &'static str,
    /// The kind of its findings.
    pub kind: FindingKind,
    /// Why it matters.
    pub reason: &'static str,
    /// How it is usually mended, in a sentence.
    pub fix: &'static str,
    /// Its test, and its part of the docs.
    pub example: Example,
    pub(crate) looks: Looks,
}

pub(crate) enum Looks {
    /// Along some of the probe's routes.
    Along(Routes),
    With(for<'r> fn(&'r mut Review<'_, '_>) -> LocalBoxFuture<'r, Result<Vec<Finding>>>),
}

/// A policy with a flaw, and the edit that mends it.
pub struct Example {
    /// Its one rule: the group, the resources and the operations.
    pub(crate) rule: [&'static str; 3],
    /// The rest of its spec.
    pub(crate) spec: &'static str,
    /// The spec of its binding, if it has one.
    pub(crate) binding: &'static str,
    /// Other manifests.
    pub(crate) beside: &'static str,
    /// A text, and what replaces it. With no text, that is added at the end.
    pub(crate) mend: [&'static str; 2],
}

impl Example {
    pub(crate) const ON_PODS: Self = Self {
        rule: ["", "pods", "CREATE"],
        spec: "",
        binding: "{policyName: example, validationActions: [Deny]}",
        beside: "",
        mend: ["", ""],
    };
    pub(crate) const MUTATING: Self = Self { binding: "{policyName: example}", ..Self::ON_PODS };

    /// Its manifests.
    pub fn flawed(&self) -> String {
        let is_mutating = self.binding == Self::MUTATING.binding;
        let (version, family) = if is_mutating { ("v1beta1", "Mutating") } else { ("v1", "Validating") };
        let head = |suffix: &str| {
            format!(
                "apiVersion: admissionregistration.k8s.io/{version}\nkind: {family}AdmissionPolicy{suffix}\nmetadata: {{name: example}}\nspec:"
            )
        };
        let [group, resources, operations] = self.rule;
        let rule = format!(
            "{{apiGroups: ['{group}'], apiVersions: [v1], resources: [{resources}], operations: [{operations}]}}"
        );
        let policy = format!("{}\n  matchConstraints:\n    resourceRules:\n    - {rule}{}\n", head(""), self.spec);
        let binding = (!self.binding.is_empty()).then(|| format!("{} {}\n", head("Binding"), self.binding));
        let beside = (!self.beside.is_empty()).then(|| format!("{}\n", self.beside.trim()));
        [policy].into_iter().chain(binding).chain(beside).collect::<Vec<_>>().join("---\n")
    }

    /// The same without the flaw.
    pub fn mended(&self) -> String {
        match self.mend {
            ["", more] => format!("{}---\n{}\n", self.flawed(), more.trim()),
            [old, new] => self.flawed().replacen(old, new, 1),
        }
    }

    /// The lines that differ between the two.
    pub fn diff(&self) -> String {
        let (flawed, mended) = (self.flawed(), self.mended());
        let diff = similar::TextDiff::from_lines(&flawed, &mended);
        let changed = diff.iter_all_changes().filter(|change| change.tag() != similar::ChangeTag::Equal);
        changed.map(|change| format!("{}{change}", change.tag())).collect()
    }
}
