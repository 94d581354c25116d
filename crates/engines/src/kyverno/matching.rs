//! The `match` and the `exclude` of a ClusterPolicy's rule or of its exception.

use fencecheck_api::Object;
use fencecheck_case::Obstacle;
use fencecheck_manifest::{Node, Problem};
use itertools::Itertools;

use super::controllers::Controllers;
use super::kind_selector::{EPHEMERAL, KindSelector};
use crate::cel::{Test, all, any, compared, either, fits, fits_any, has_entry, is_among, selects};
use crate::rules::{Kinds, NAMESPACE, OPERATIONS, Rules};
use crate::written::{Fields, Obstacled, Translated};

const DESCRIPTION: &str = "kinds name names namespaces annotations selector namespaceSelector operations";
/// Who Kyverno takes to have written the old object.
const NOBODY: (&str, &str) = ("kyverno:kyverno-invalid-controller", "kyverno:invalidgroup");

/// One item of `any` or `all`, or the block itself.
#[derive(Clone)]
pub(super) struct Entry<'a> {
    node: &'a Node,
    resources: Option<&'a Node>,
    pub kinds: Vec<KindSelector>,
    operations: Vec<&'a str>,
    is_of_an_exception: bool,
}

#[derive(Clone, Default)]
pub(super) struct Block<'a> {
    pub entries: Vec<Entry<'a>>,
    is_all: bool,
}

/// What is to be matched.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    /// All that the policy is sent.
    pub sent: &'a Rules,
    /// Whether it is the old object of an update, as if that were being created.
    pub is_old: bool,
}

impl Subject<'_> {
    fn object(self) -> &'static str {
        match (self.is_old, self.sent.has("DELETE")) {
            (true, _) => "oldObject",
            (_, true) => "(object != null ? object : oldObject)",
            _ => "object",
        }
    }
}

/// Whether a selector selects the namespace. What has none is selected as if by no labels, but a Namespace never is.
pub(super) fn selects_the_namespace(selector: &Node) -> Result<Test, Problem> {
    let written = selector.json();
    let is_negative = |term: &serde_json::Value| matches!(term.text("/operator"), "NotIn" | "DoesNotExist");
    let takes_no_labels = !selector.has("matchLabels") && written.list("/matchExpressions").iter().all(is_negative);
    let without = all([Test::Is(takes_no_labels), !is_among("request.kind.kind", &["Namespace"])]);
    Ok(either(compared("dyn(namespaceObject)", "!=", "null"), selects(selector, "namespaceObject")?, without))
}

impl<'a> Entry<'a> {
    fn read(node: &'a Node, known: &Kinds) -> Result<Self, Problem> {
        let Some(resources) = node.mapping("resources")? else {
            return Ok(Self {
                node,
                resources: None,
                kinds: Vec::new(),
                operations: Vec::new(),
                is_of_an_exception: false,
            });
        };
        let kind = |text: &str| {
            KindSelector::read(text, known)
                .ok_or_else(|| resources.at_key("kinds").problem(format!("`{text}` is no kind")))
        };
        let kinds = resources.words("kinds")?.into_iter().map(kind).try_collect()?;
        Ok(Self {
            node,
            resources: Some(resources),
            kinds,
            operations: resources.words_among("operations", &OPERATIONS)?,
            is_of_an_exception: false,
        })
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.resources.is_some_and(|resources| resources.has(key))
    }

    fn is_empty(&self) -> bool {
        !["subjects", "roles", "clusterRoles"].iter().any(|key| self.node.has(key))
            && !DESCRIPTION.split(' ').any(|key| self.has(key))
    }

    fn rules(&self, possible: &[&str]) -> Rules {
        let operations = possible
            .iter()
            .copied()
            .filter(|it| self.operations.is_empty() || self.operations.contains(it))
            .collect_vec();
        self.kinds.iter().map(|kind| kind.rules(&operations)).collect()
    }

    fn is_exact(&self) -> bool {
        self.kinds.iter().all(KindSelector::is_exact)
    }

    /// What the policy's rules have settled is not tested again.
    fn of_the_request(&self, Subject { sent, is_old }: Subject<'_>) -> Translated<Test> {
        let own: Rules = self.kinds.iter().map(|kind| kind.rules(&OPERATIONS)).collect();
        let has_subresources = sent.0.iter().any(|rule| rule.resource.contains('/') && rule.resource != EPHEMERAL);
        let of_kind = |kind: &KindSelector| {
            let debugging = if kind.is_for_pods() { &["ephemeralcontainers"][..] } else { &[] };
            kind.test((has_subresources || !kind.subresource.is_empty()).then_some(debugging))
        };
        let is_unsure = |kind: &&KindSelector| {
            kind.known.is_empty() && kind.kind != "*" && !["", "status"].contains(&kind.subresource.as_str())
        };
        if let Some(kind) = self.kinds.iter().find(is_unsure) {
            return Err(Obstacle::Other
                .at(&self.node.at, format!("it names a subresource of {}, whose CRD was not supplied", kind.kind)));
        }
        let is_of_a_kind = self.kinds.is_empty() || self.is_exact() && sent.0.is_subset(&own.0);
        let operation = match &self.operations {
            named if named.is_empty() => Test::Is(true),
            named if is_old => Test::Is(named.contains(&"CREATE")),
            named if sent.0.iter().all(|rule| named.contains(&rule.operation)) => Test::Is(true),
            named => is_among("request.operation", &named.iter().copied().filter(|it| sent.has(it)).collect_vec()),
        };
        Ok(all([if is_of_a_kind { Test::Is(true) } else { any(self.kinds.iter().map(of_kind)) }, operation]))
    }

    fn of_the_object(&self, subject: Subject<'_>) -> Translated<Test> {
        let Some(resources) = self.resources else { return Ok(Test::Is(true)) };
        resources.has_only(DESCRIPTION)?;
        let (object, mut tests) = (subject.object(), Vec::new());
        if let Some(key) =
            ["name", "names", "annotations", "selector"].iter().find(|key| self.has(key) && subject.sent.has("CONNECT"))
        {
            return Err(Obstacle::Other
                .at(resources.at_key(key), format!("it has `{key}` for a CONNECT, which has no such object")));
        }
        let name = format!("{object}.metadata.?name.orValue('')");
        tests.extend(self.has("name").then(|| resources.word("name").map(|one| fits_any(&name, &[one]))).transpose()?);
        tests.extend(self.has("names").then(|| resources.words("names").map(|all| fits_any(&name, &all))).transpose()?);
        tests.extend(
            self.has("namespaces")
                .then(|| resources.words("namespaces").map(|all| fits_any(NAMESPACE, &all)))
                .transpose()?,
        );
        for annotations in resources.mapping("annotations")?.into_iter() {
            for entry in annotations.entries() {
                tests.push(has_entry(object, "annotations", entry.name(), &[annotations.word(entry.name())?]));
            }
        }
        tests.extend(resources.mapping("selector")?.map(|selector| selects(selector, object)).transpose()?);
        let is_spared = all([Test::Is(self.is_of_an_exception), is_among("request.kind.kind", &["Namespace"])]);
        let selected = resources.mapping("namespaceSelector")?.map(selects_the_namespace).transpose()?;
        tests.extend(selected.map(|test| any([is_spared, test])));
        Ok(all(tests))
    }

    fn of_the_user(&self, is_old: bool) -> Translated<Test> {
        if let Some(key) = ["roles", "clusterRoles"].into_iter().find(|key| self.node.has(key)) {
            return Err(Obstacle::Other
                .at(self.node.at_key(key), format!("it matches by `{key}`, which only Kyverno looks up")));
        }
        let mut tests = Vec::new();
        for subject in self.node.mappings("subjects")? {
            let (kind, name) = (subject.one_of("kind", &["User", "Group", "ServiceAccount"])?, subject.word("name")?);
            let account = format!("system:serviceaccount:{}:{name}", subject.word("namespace")?);
            let name = if kind == "ServiceAccount" { &account } else { name };
            tests.push(match (kind, is_old) {
                ("Group", true) => Test::Is(fits(NOBODY.1, name)),
                (_, true) => Test::Is(fits(NOBODY.0, name)),
                ("Group", _) => fits_any("group", &[name]).for_some("request.userInfo.groups", "group"),
                _ => fits_any("request.userInfo.username", &[name]),
            });
        }
        Ok(if tests.is_empty() { Test::Is(true) } else { any(tests) })
    }

    fn test(&self, subject: Subject<'_>) -> Translated<Test> {
        self.node.has_only("resources subjects roles clusterRoles any all")?;
        Ok(all([
            Test::Is(!self.is_empty()),
            self.of_the_request(subject)?,
            self.of_the_object(subject)?,
            self.of_the_user(subject.is_old)?,
        ]))
    }
}

impl<'a> Block<'a> {
    pub(super) fn read(parent: &'a Node, key: &str, known: &Kinds) -> Result<Self, Problem> {
        let Some(block) = parent.mapping(key)? else { return Ok(Self::default()) };
        let nodes = match (block.mappings("any")?, block.mappings("all")?) {
            ([], []) => std::slice::from_ref(block),
            ([], nodes) | (nodes, _) => nodes,
        };
        let entries = nodes.iter().map(|node| Entry::read(node, known)).try_collect()?;
        Ok(Self { entries, is_all: !block.has("any") })
    }

    /// An exception's own matcher ignores `operations`, and needs `any` or `all`.
    pub(super) fn of_an_exception(mut self, spec: &Node) -> Self {
        self.entries.retain(|_| spec.get("match").is_some_and(|block| block.has("any") || block.has("all")));
        self.entries.iter_mut().for_each(|entry| (entry.operations, entry.is_of_an_exception) = (Vec::new(), true));
        self
    }

    pub(super) fn kinds(&self) -> impl Iterator<Item = &KindSelector> + Clone {
        self.entries.iter().flat_map(|entry| &entry.kinds)
    }

    /// Whether an entry can hold for a request of a kind that it does not name.
    pub(super) fn is_for_any_kind(&self) -> bool {
        let mut has_no_kinds = self.entries.iter().map(|entry| entry.kinds.is_empty());
        if self.is_all { has_no_kinds.all(|it| it) } else { has_no_kinds.any(|it| it) }
    }

    /// What Kyverno has the server send it, of the `possible` operations.
    pub(super) fn rules(&self, possible: &[&str]) -> Rules {
        self.entries.iter().map(|entry| entry.rules(possible)).collect()
    }

    pub(super) fn with_controllers(mut self, controllers: &Controllers) -> Self {
        for entry in self.entries.iter_mut().filter(|entry| entry.kinds.iter().any(KindSelector::is_for_pods)) {
            entry.kinds.extend(controllers.0.iter().map(KindSelector::of));
        }
        self
    }

    pub(super) fn test(&self, subject: Subject<'_>) -> Translated<Test> {
        let tests: Vec<Test> = self.entries.iter().map(|entry| entry.test(subject)).try_collect()?;
        let is_only_rules = |(entry, test): (&Entry<'_>, &Test)| {
            entry.is_exact() && entry.of_the_request(subject).is_ok_and(|own| own == *test)
        };
        let is_settled = !self.is_all
            && !subject.is_old
            && self.entries.iter().zip(&tests).all(is_only_rules)
            && subject.sent.0.is_subset(&self.rules(&OPERATIONS).0);
        Ok(if is_settled {
            Test::Is(true)
        } else if self.is_all && !tests.is_empty() {
            all(tests)
        } else {
            any(tests)
        })
    }
}
