//! Names in an engine's objects that name nothing. The engine takes them without a word, and they then do nothing.

use fencecheck_api::Object;
use fencecheck_kinds::{built_in_kind_names, built_in_kinds, is_custom_group};
use fencecheck_manifest::{Node, nearest};

use crate::cel::fits;
use crate::document::{Document, Sort};
use crate::kyverno::{names_with_autogen, shortened};
use crate::store::Store;
use crate::written::Fields;

fn items<'a>(node: &'a Node, key: &str) -> &'a [Node] {
    node.sequence(key).unwrap_or_default()
}

/// Each mapping that has a list of `kinds`, at any depth.
fn with_kinds(node: &Node) -> Vec<&Node> {
    let below = node
        .entries()
        .iter()
        .filter(|entry| entry.name() != "parameters")
        .map(|entry| &entry.value)
        .chain(node.items());
    let own = items(node, "kinds").iter().any(|kind| kind.text().is_some()).then_some(node);
    own.into_iter().chain(below.flat_map(with_kinds)).collect()
}

fn of_a_kind(kind: &Node, groups: &[&str], store: &Store) -> Option<String> {
    let name = kind.text().filter(|name| name.chars().all(|c| c.is_ascii_alphanumeric()))?;
    if groups.iter().any(|group| is_custom_group(group)) {
        return None;
    }
    let known = store.kinds.named(name);
    let Some(first) = known.first() else {
        let is_alike =
            |other: &&str| [name, name.trim_end_matches('s')].iter().any(|it| other.eq_ignore_ascii_case(it));
        let meant = built_in_kind_names()
            .find(is_alike)
            .or_else(|| nearest(name, built_in_kind_names()).filter(|it| it.len() == name.len()))?;
        return Some(format!("{}: no built-in kind is called `{name}`; did you mean `{meant}`?", kind.at));
    };
    let is_named = groups.is_empty()
        || groups.contains(&"*")
        || built_in_kinds(name).iter().any(|it| groups.contains(&it.group.as_str()));
    (!is_named).then(|| format!("{}: {name} is in the group `{}`, which `apiGroups` leaves out", kind.at, first.group))
}

fn of_an_exception(entry: &Node, store: &Store) -> Option<String> {
    let name = entry.field("policyName").or(entry.field("name"))?.text()?.rsplit('/').next()?;
    let is_it = |it: &&Document| matches!(it.sort, Sort::RulePolicy | Sort::CelPolicy) && it.name() == name;
    let Some(policy) = store.documents.iter().find(is_it) else {
        return Some(format!("{}: this exception is for policy {name}, which was not supplied", entry.at));
    };
    let names_a_rule = |pattern: &&Node| {
        let own = policy.object.list("/spec/rules").iter().map(|rule| rule.text("/name"));
        let mut all = own.flat_map(names_with_autogen);
        all.any(|rule| fits(&shortened(&rule), pattern.text().unwrap_or_default()))
    };
    let stray = items(entry, "ruleNames").iter().find(|pattern| !names_a_rule(pattern))?;
    Some(format!("{}: policy {name} has no rule `{}`", stray.at, stray.text()?))
}

pub(crate) fn notes_on(document: &Document, store: &Store) -> Vec<String> {
    let Some(spec) = document.node.get("spec") else { return Vec::new() };
    let of_list = |parent: &Node| {
        let groups = parent.words("apiGroups").unwrap_or_default();
        items(parent, "kinds").iter().filter_map(|kind| of_a_kind(kind, &groups, store)).collect::<Vec<_>>()
    };
    let exceptions = [items(spec, "exceptions"), items(spec, "policyRefs")].into_iter().flatten();
    let home = document.home().filter(|_| document.object.namespace().is_empty());
    let homeless = home.map(|home| {
        format!("{}: {} names no namespace, and applies in {home}", document.at_its_name(), document.words())
    });
    let kinds = with_kinds(spec).into_iter().filter(|_| document.sort != Sort::Template).flat_map(of_list);
    kinds.chain(exceptions.filter_map(|entry| of_an_exception(entry, store))).chain(homeless).collect()
}
