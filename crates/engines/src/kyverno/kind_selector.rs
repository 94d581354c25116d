//! A kind as Kyverno writes it: `[[GROUP/]VERSION/]Kind[/subresource]`, with wildcards.

use std::sync::LazyLock;

use fencecheck_api::Resource;
use itertools::Itertools;
use regex::Regex;

use crate::cel::{Test, all, any, fits, fits_any, has_wildcard, is_among};
use crate::rules::{Kinds, Rules};

const SUBRESOURCE: &str = "request.?subResource.orValue('')";
const CONNECTS: [&str; 4] = ["exec", "attach", "portforward", "proxy"];
pub(super) const EPHEMERAL: &str = "pods/ephemeralcontainers";

static VERSION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^(v\d+((alpha|beta)\d+)?|\*)$").expect("the pattern is fixed"));

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct KindSelector {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub subresource: String,
    /// The kinds that it is known to name.
    pub known: Vec<Resource>,
}

impl KindSelector {
    pub(super) fn read(text: &str, kinds: &Kinds) -> Option<Self> {
        let mut parts = text.split('/').collect_vec();
        let last = parts.pop()?;
        parts.extend(last.split('.'));
        let [group, version, kind, subresource] = match parts[..] {
            [kind] => ["*", "*", kind, ""],
            ["*", below] if below.to_lowercase() == below => ["*", "*", "*", below],
            [version, kind] if VERSION.is_match(version) => ["*", version, kind, ""],
            [kind, below] => ["*", "*", kind, below],
            [version, kind, below] if VERSION.is_match(version) => ["*", version, kind, below],
            [group, version, kind] => [group, version, kind, ""],
            [group, version, kind, below] => [group, version, kind, below],
            _ => return None,
        };
        let known = kinds.named(kind).into_iter().filter(|known| fits(&known.group, group)).collect();
        Some(Self {
            group: group.into(),
            version: version.into(),
            kind: kind.into(),
            subresource: subresource.into(),
            known,
        })
    }

    pub(super) fn of(kind: &Resource) -> Self {
        let (group, version, known) = (kind.group.clone(), "v1".into(), vec![kind.clone()]);
        Self { group, version, kind: kind.kind.clone(), subresource: String::new(), known }
    }

    pub(super) fn is_for_pods(&self) -> bool {
        self.kind == "Pod" && self.subresource.is_empty() && !self.known.is_empty() && fits("v1", &self.version)
    }

    /// Whether its rules take in no other kind.
    pub(super) fn is_exact(&self) -> bool {
        let is_plain = |word: &String| word == "*" || !has_wildcard(word);
        (self.kind == "*" || !self.known.is_empty())
            && [&self.group, &self.version, &self.subresource].into_iter().all(is_plain)
    }

    /// Any group may have a kind of a built-in kind's name, and Kyverno matches that too.
    pub(super) fn rules(&self, operations: &[&str]) -> Rules {
        let widened = |word: &str| if has_wildcard(word) { "*".into() } else { word.to_owned() };
        let (group, version) = if self.kind == "Pod" && !self.known.is_empty() {
            (String::new(), "v1".into())
        } else {
            (widened(&self.group), widened(&self.version))
        };
        let is_sent = |operation: &&str| {
            has_wildcard(&self.subresource)
                || (*operation == "CONNECT") == CONNECTS.contains(&self.subresource.as_str())
        };
        let operations = operations.iter().copied().filter(is_sent).collect_vec();
        let plurals = self.known.iter().map(|known| known.plural.as_str()).chain(self.known.is_empty().then_some("*"));
        let resource =
            |plural: &str| format!("{plural}/{}", widened(&self.subresource)).trim_end_matches('/').to_owned();
        let debugs = self.is_for_pods() && operations.contains(&"UPDATE");
        let own = plurals.map(|plural| Rules::of(&group, &version, &resource(plural), &operations));
        own.chain(debugs.then(|| Rules::of("", "v1", EPHEMERAL, &["UPDATE"]))).collect()
    }

    /// Whether a request is of this kind. `subresources` are those that count as the kind itself, where any can come.
    pub(super) fn test(&self, subresources: Option<&[&str]>) -> Test {
        let plurals = self.known.iter().map(|known| known.plural.as_str()).collect_vec();
        // The object of a subresource can be of another kind.
        let (subject, kind) = if self.subresource.is_empty() || plurals.is_empty() {
            ("request.kind", fits_any("request.kind.kind", &[&self.kind]))
        } else {
            ("request.resource", is_among("request.resource.resource", &plurals))
        };
        let below =
            subresources.map(|more| any([fits_any(SUBRESOURCE, &[&self.subresource]), is_among(SUBRESOURCE, more)]));
        let never_comes = subresources.is_none() && !fits("", &self.subresource);
        let rest = [
            fits_any(&format!("{subject}.group"), &[&self.group]),
            fits_any(&format!("{subject}.version"), &[&self.version]),
        ];
        all([Test::Is(!never_comes), kind].into_iter().chain(rest).chain(below))
    }
}
