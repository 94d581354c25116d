//! A constraint's `match`, and what Gatekeeper's stock webhook never sees.

use fencecheck_case::Obstacle;
use fencecheck_kinds::is_custom_group;
use fencecheck_manifest::{Node, Position, Problem};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::cel::{Test, all, any, compared, fits_any, is_among, quoted, selects};
use crate::document::{Document, Sort};
use crate::native::Native;
use crate::rules::{NAMESPACE, Rules, terms_of};
use crate::store::Store;
use crate::written::{Fields, Hindrance, Translated, derived, set};

pub(super) const WRITES: [&str; 2] = ["CREATE", "UPDATE"];
const OWN_NAMESPACE: &str = "gatekeeper-system";
const OWN_ACCOUNT: &str = "system:serviceaccount:gatekeeper-system:gatekeeper-admin";
const IGNORE_LABEL: &str = "admission.gatekeeper.sh/ignore";
/// The subresources whose writes the stock webhook is sent: each with its group, and the group and kind of its object.
const SUBRESOURCES: [[&str; 4]; 9] = [
    ["", "pods/ephemeralcontainers", "", "Pod"],
    ["", "pods/resize", "", "Pod"],
    ["", "pods/binding", "", "Binding"],
    ["", "pods/eviction", "policy", "Eviction"],
    ["", "services/status", "", "Service"],
    ["", "replicationcontrollers/scale", "autoscaling", "Scale"],
    ["apps", "deployments/scale", "autoscaling", "Scale"],
    ["apps", "replicasets/scale", "autoscaling", "Scale"],
    ["apps", "statefulsets/scale", "autoscaling", "Scale"],
];

/// One entry of `kinds`. `*` stands for an empty list too.
struct KindEntry<'a> {
    groups: Vec<&'a str>,
    kinds: Vec<&'a str>,
}

impl<'a> KindEntry<'a> {
    fn read(entry: &'a Node, groups: &str) -> Result<Self, Problem> {
        let listed =
            |key: &str| entry.words(key).map(|all| if all.is_empty() || all.contains(&"*") { vec!["*"] } else { all });
        Ok(Self { groups: listed(groups)?, kinds: listed("kinds")? })
    }

    fn test(&self) -> Test {
        all([fits_any("request.kind.group", &self.groups), fits_any("request.kind.kind", &self.kinds)])
    }
}

pub(super) struct Match<'a> {
    store: &'a Store,
    node: Node,
    entries: Vec<KindEntry<'a>>,
    conditions: Vec<(&'static str, Test, Position)>,
    excluded_everywhere: Vec<&'a str>,
}

/// Only a `*` at either end is a wildcard, and names have no other sign that is one.
fn in_namespaces(patterns: &[&str]) -> Test {
    fits_any(NAMESPACE, patterns)
}

impl<'a> Match<'a> {
    pub(super) fn of_everything(spec: &Node, store: &'a Store) -> Result<Self, Problem> {
        let mut excluded_everywhere = Vec::new();
        for config in store.of_sort(Sort::GatekeeperSettings).filter(|it| it.name() == "config") {
            for entry in config.spec()?.mappings("match")? {
                if entry.words("processes")?.iter().any(|process| ["webhook", "*"].contains(process)) {
                    excluded_everywhere.extend(entry.words("excludedNamespaces")?);
                }
            }
        }
        let (node, entries) = (derived(json!({}), &spec.at), vec![KindEntry { groups: vec!["*"], kinds: vec!["*"] }]);
        Ok(Self { store, node, entries, conditions: Vec::new(), excluded_everywhere })
    }

    pub(super) fn read(spec: &'a Node, store: &'a Store) -> Translated<Self> {
        let mut read = Self::of_everything(spec, store)?;
        let Some(node) = spec.mapping("match")? else { return Ok(read) };
        node.has_only("kinds scope namespaces excludedNamespaces labelSelector namespaceSelector name source")?;
        node.mappings("kinds")?.iter().try_for_each(|entry| entry.has_only("apiGroups kinds"))?;
        if node.has("kinds") {
            read.entries =
                node.mappings("kinds")?.iter().map(|entry| KindEntry::read(entry, "apiGroups")).try_collect()?;
        }
        for selector in [node.mapping("labelSelector")?, node.mapping("namespaceSelector")?].into_iter().flatten() {
            selects(selector, "object")?;
        }
        node.word("scope")?;
        let has_none = compared(NAMESPACE, "==", "''");
        let (namespaces, excluded, name) =
            (node.words("namespaces")?, node.words("excludedNamespaces")?, node.word("name")?);
        let generated = name.ends_with('*').then(|| fits_any("object.metadata.?generateName.orValue('')", &[name]));
        let tests = [
            ("namespaces", any([Test::Is(namespaces.is_empty()), has_none.clone(), in_namespaces(&namespaces)])),
            (
                "excludedNamespaces",
                any([!in_namespaces(&excluded), if excluded.contains(&"*") { has_none } else { Test::Is(false) }]),
            ),
            (
                "name",
                any([Test::Is(name.is_empty()), fits_any("object.metadata.?name.orValue('')", &[name])]
                    .into_iter()
                    .chain(generated)),
            ),
            // Only an expansion makes a generated object, and that has a stand-in of its own.
            ("source", Test::Is(node.one_of("source", &["All", "Original", "Generated"])? != "Generated")),
        ];
        read.conditions = tests.into_iter().map(|(key, test)| (key, test, node.at_key(key).clone())).collect();
        Ok(Self { node: node.clone(), ..read })
    }

    /// With the kinds of an `applyTo` in place of its own, where there is one.
    pub(super) fn applied_to(mut self, entries: &'a [Node]) -> Result<Self, Problem> {
        if !entries.is_empty() {
            self.entries = entries.iter().map(|entry| KindEntry::read(entry, "groups")).try_collect()?;
        }
        Ok(self)
    }

    /// The group and the resource of each kind, and whether those take in no other kind.
    fn resources(&self) -> (Vec<(&str, String)>, bool) {
        let (mut resources, mut is_exact) = (Vec::new(), true);
        for entry in &self.entries {
            for (&group, &kind) in entry.groups.iter().cartesian_product(&entry.kinds) {
                let is_it = |own: &&[&str; 4]| ["*", own[2]].contains(&group) && ["*", own[3]].contains(&kind);
                resources.extend(SUBRESOURCES.iter().filter(is_it).map(|own| (own[0], own[1].to_owned())));
                let known = self.store.kinds.named(kind);
                let own = known.iter().filter(|known| ["*", &known.group].contains(&group)).collect_vec();
                resources.extend(own.iter().map(|known| (group, known.plural.clone())));
                // A list of groups and one of kinds also pair up in ways that name nothing.
                let is_another_groups = group != "*" && !is_custom_group(group) && !known.is_empty();
                if own.is_empty() && !is_another_groups && !SUBRESOURCES.iter().any(|own| own[3] == kind) {
                    resources.push((group, "*".into()));
                    is_exact &= kind == "*";
                }
            }
        }
        if resources.is_empty() {
            return (self.entries.iter().flat_map(|it| &it.groups).map(|group| (*group, "*".into())).collect(), false);
        }
        (resources, is_exact)
    }

    fn is_only_for_namespaces(&self) -> bool {
        self.resources().0.iter().all(|(_, resource)| resource == "namespaces")
    }

    /// The terms of some of its selectors as one selector. Either the old or the new object has to meet them all.
    fn selector(&self, keys: &[&str]) -> Value {
        let terms = keys.iter().filter_map(|key| self.node.get(key)).flat_map(|selector| terms_of(&selector.json()));
        json!({"matchExpressions": terms.collect_vec()})
    }

    fn add_selectors(&self, constraints: &mut Node, engines_own: &Position) {
        let is_for_namespaces = self.is_only_for_namespaces() && self.node.has("namespaceSelector");
        let of_objects = if is_for_namespaces {
            Some(derived(self.selector(&["labelSelector", "namespaceSelector"]), self.node.at_key("namespaceSelector")))
        } else {
            self.node.field("labelSelector").cloned()
        };
        of_objects.into_iter().for_each(|selector| set(constraints, "objectSelector", selector));
        let own = self.node.field("namespaceSelector").filter(|_| !is_for_namespaces);
        let mut selector = own.cloned().unwrap_or_else(|| derived(json!({}), engines_own));
        let mut terms = selector.get("matchExpressions").map_or(&[][..], Node::items).to_vec();
        terms.push(derived(json!({"key": IGNORE_LABEL, "operator": "DoesNotExist"}), engines_own));
        let terms = crate::written::list(terms, &selector.at);
        set(&mut selector, "matchExpressions", terms);
        set(constraints, "namespaceSelector", selector);
    }

    /// A policy that takes in the same requests, and has no code yet.
    pub(super) fn native<'d>(&self, source: &'d Document, operations: &[&str]) -> Native<'d> {
        let ((resources, is_exact), at) = (self.resources(), self.node.at_key("kinds"));
        let of = |(group, resource): &(&str, String)| {
            let takes = |operation: &&str| match resource.split_once('/') {
                Some((_, "binding" | "eviction")) => *operation == "CREATE",
                Some(_) => *operation == "UPDATE",
                None => true,
            };
            Rules::of(group, "*", resource, &operations.iter().copied().filter(takes).collect_vec())
        };
        let mut rules: Rules = resources.iter().map(of).collect();
        if operations.contains(&"CONNECT") || rules.0.is_empty() {
            rules = Rules::of("*", "*", "*/*", operations);
        }
        let mut rules = rules.json();
        if let Some(scope @ ("Cluster" | "Namespaced")) = self.node.get("scope").and_then(Node::text) {
            rules.as_array_mut().into_iter().flatten().for_each(|rule| rule["scope"] = scope.into());
        }
        let mut native = Native::new(source, derived(json!({"matchPolicy": "Exact", "resourceRules": rules}), at));
        self.add_selectors(&mut native.constraints, source.at_its_kind());
        if !is_exact || native.constraints.mentions("*/*") {
            native.require("kinds", &any(self.entries.iter().map(KindEntry::test)), at);
        }
        self.conditions.iter().for_each(|(name, test, at)| native.require(name, test, at));
        let exempt = [&[OWN_NAMESPACE][..], &self.excluded_everywhere].concat();
        let is_gatekeeper = compared("request.userInfo.username", "==", &quoted(OWN_ACCOUNT));
        native.require(
            "not-exempt-from-gatekeeper",
            &!any([in_namespaces(&exempt), is_gatekeeper]),
            source.at_its_kind(),
        );
        native
    }

    /// Gatekeeper selects a Namespace by its old labels too. One policy cannot do that for it alone among its kinds.
    pub(super) fn unlabelling<'d>(
        &self,
        source: &'d Document,
        original: &Value,
    ) -> Result<Option<Native<'d>>, Problem> {
        let takes_them = self.entries.iter().any(|entry| {
            entry.groups.iter().any(|it| ["", "*"].contains(it))
                && entry.kinds.iter().any(|it| ["Namespace", "*"].contains(it))
        });
        let is_mixed = takes_them && !self.is_only_for_namespaces() && self.node.word("scope")? != "Namespaced";
        let Some(selector) =
            self.node.field("namespaceSelector").filter(|_| is_mixed && self.node.has("namespaceSelector"))
        else {
            return Ok(None);
        };
        let mut native = Native::ruled_by(source, &Rules::of("", "*", "namespaces", &["UPDATE"]), &selector.at);
        let leaves = all([
            is_among("request.kind.kind", &["Namespace"]),
            selects(selector, "oldObject")?,
            !selects(selector, "object")?,
        ]);
        native.require("leaves-the-selector", &leaves, &selector.at);
        let cause = "it selects both Namespaces and what is in them".into();
        let why = Hindrance { at: self.node.at_key("namespaceSelector").clone(), obstacle: Obstacle::Other, cause };
        let part = format!("the update that takes a Namespace out of {}", source.words());
        Ok(Some(native.as_stand_in(part, why, false, original)))
    }
}
