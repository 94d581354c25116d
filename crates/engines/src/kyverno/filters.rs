//! What keeps a request from a policy, whatever its rules say: its own namespace, and Kyverno's ConfigMap.

use fencecheck_api::Object;
use fencecheck_manifest::{Node, Problem};
use itertools::Itertools;
use serde_json::{Value, json};

use super::kind_selector::KindSelector;
use crate::cel::{Test, all, any, fits_any, has_wildcard, is_among};
use crate::document::{Document, Sort};
use crate::native::Native;
use crate::rules::{NAMESPACE, terms_of};
use crate::store::Store;
use crate::written::{Fields, derived, list, set};

pub(super) fn add(native: &mut Native<'_>, store: &Store) -> Result<(), Problem> {
    let (source, constraints) = (native.source, native.constraints.json());
    let resources = constraints.list("/resourceRules").iter().flat_map(|rule| rule.texts("/resources")).collect_vec();
    if let Some(home) = source.home() {
        let may_be_one = resources.iter().any(|it| it.starts_with('*') || it.starts_with("namespaces"));
        let is_a_namespace = all([Test::Is(may_be_one), is_among("request.resource.resource", &["namespaces"])]);
        native.require("in-its-namespace", &all([is_among(NAMESPACE, &[home]), !is_a_namespace]), source.at_its_kind());
    }
    for settings in store.of_sort(Sort::KyvernoSettings) {
        narrow_as_the_webhook_is(native, settings)?;
        native.require("not-filtered-by-kyverno", &!is_filtered(settings, &resources, store)?, source.at_its_kind());
    }
    Ok(())
}

/// What a reader must know of a ConfigMap.
pub(super) fn notes_on(settings: &Document) -> Vec<String> {
    let by_role = ["excludeRoles", "excludeClusterRoles"]
        .into_iter()
        .filter(|key| !settings.object["data"][key].text("").is_empty());
    by_role
        .map(|key| {
            format!("{}: `{key}` was not translated, so those whom it exempts are judged too", settings.at_its_name())
        })
        .collect()
}

/// Kyverno puts these selectors and conditions on its webhook.
fn narrow_as_the_webhook_is(native: &mut Native<'_>, settings: &Document) -> Result<(), Problem> {
    let (data, origin) = (settings.node.required("data")?, native.source.at_its_kind());
    let read = |key: &str| match data.word(key)? {
        "" => Ok(Value::Null),
        text => {
            serde_json::from_str(text).map_err(|error| data.at_key(key).problem(format!("`{key}` is no JSON: {error}")))
        }
    };
    let webhooks = read("webhooks")?;
    for key in ["namespaceSelector", "objectSelector"] {
        let more = terms_of(&webhooks.get(0).unwrap_or(&webhooks)[key]);
        if !more.is_empty() {
            let mut selector = native.constraints.field(key).cloned().unwrap_or_else(|| derived(json!({}), origin));
            let terms = [selector.sequence("matchExpressions")?, derived(more, origin).items()].concat();
            set(&mut selector, "matchExpressions", list(terms, origin));
            set(&mut native.constraints, key, selector);
        }
    }
    native.conditions.extend_from_slice(derived(read("matchConditions")?, origin).items());
    Ok(())
}

fn is_filtered(settings: &Document, resources: &[&str], store: &Store) -> Result<Test, Problem> {
    let data = settings.node.required("data")?;
    let filters = data.word("resourceFilters")?.split('[').filter_map(|rest| Some(rest.split_once(']')?.0));
    let by_resource = filters
        .filter_map(|filter| of_resource(filter, resources, store))
        .into_group_map()
        .into_iter()
        .sorted_by_key(|it| it.0.text());
    let by_resource =
        by_resource.map(|(kind_and_name, namespaces)| all([kind_and_name, fits_any(NAMESPACE, &namespaces)]));
    let (users, groups) = (patterns(data, "excludeUsernames")?, patterns(data, "excludeGroups")?);
    let by_user = |at: usize| {
        any([
            fits_any("request.userInfo.username", &users[at]),
            fits_any("group", &groups[at]).for_some("request.userInfo.groups", "group"),
        ])
    };
    Ok(any(by_resource.chain([all([by_user(0), !by_user(1)])])))
}

/// Those that are excluded, and those that a `!` takes in again.
fn patterns<'a>(data: &'a Node, key: &str) -> Result<[Vec<&'a str>; 2], Problem> {
    let words = data.word(key)?.split(',').map(str::trim).filter(|word| !word.is_empty());
    Ok([
        words.clone().filter(|word| !word.starts_with('!')).collect(),
        words.filter_map(|it| it.strip_prefix('!')).map(str::trim).collect(),
    ])
}

/// The test of the kind and the name in `KIND,NAMESPACE,NAME`, and its namespace. `None` when no rule has that kind.
fn of_resource<'a>(filter: &'a str, resources: &[&str], store: &Store) -> Option<(Test, &'a str)> {
    let [kind, namespace, name] = filter.split(',').pad_using(3, |_| "").collect_array()?;
    let selector = KindSelector::read(kind, &store.kinds)?;
    let stem = selector.kind.to_lowercase().trim_end_matches('y').to_owned();
    let may_be_it = |resource: &&str| {
        let plural = resource.split('/').next().unwrap_or_default();
        let is_named = if selector.known.is_empty() {
            plural.starts_with(&stem)
        } else {
            selector.known.iter().any(|it| it.plural == plural)
        };
        plural == "*" || has_wildcard(&stem) || is_named
    };
    let subresources = resources.iter().any(|resource| resource.contains('/')).then_some(&[][..]);
    // A Namespace is filtered by its name alone.
    let is_named = any([fits_any("request.?name.orValue('')", &[name]), Test::Is(selector.kind == "Namespace")]);
    resources.iter().any(may_be_it).then(|| (all([selector.test(subresources), is_named]), namespace))
}
