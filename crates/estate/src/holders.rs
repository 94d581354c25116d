//! Who holds which estate. RBAC objects only suggest whom to ask about; the authorizer gives every answer.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use fencecheck_api::{Access, Api, Binding, Discovery, Object, Request, Resource};
use fencecheck_identity::{Subject, User};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use serde_json::{Value, json};

use crate::sweep::{estate_of, may_be_a_copy, sweep, unseen};
use crate::terminal::{complain, say};
use crate::{IN_FLIGHT, LABEL};

pub(crate) const GROUP: &str = "choudoufu.intentius.io";
/// No estate can have this name, so only a rule for every estate allows it.
const ANY: &str = "*any*";

/// The question that the fence asks.
pub(crate) fn use_of(estate: &str) -> Access {
    Access {
        verb: "use".into(),
        group: GROUP.into(),
        resource: "estates".into(),
        name: estate.into(),
        ..Access::default()
    }
}

/// The ClusterRoles that speak of estates, and the bindings of those.
pub(crate) struct Grants {
    roles: Vec<Value>,
    pub bindings: Vec<Value>,
}

fn estate_rules(role: &Value) -> impl Iterator<Item = &Value> {
    let has = |rule: &Value, key: &str, word: &str| rule.texts(key).iter().any(|it| *it == word || *it == "*");
    role.list("/rules").iter().filter(move |rule| {
        has(rule, "/apiGroups", GROUP) && has(rule, "/resources", "estates") && has(rule, "/verbs", "use")
    })
}

impl Grants {
    pub(crate) async fn read(api: &Api) -> Result<Self> {
        let mut roles: Vec<Value> = api.list(&Resource::cluster_roles().list("")).await?;
        roles.retain(|role| estate_rules(role).next().is_some());
        let mut bindings: Vec<Value> = api.list(&Resource::cluster_role_bindings().list("")).await?;
        bindings.retain(|binding| roles.iter().any(|role| role.name() == binding.text("/roleRef/name")));
        Ok(Self { roles, bindings })
    }

    fn role_of(&self, binding: &Value) -> &Value {
        self.roles
            .iter()
            .find(|role| role.name() == binding.text("/roleRef/name"))
            .expect("other bindings were dropped")
    }

    /// The estates that a binding names, with [`ANY`] for a rule that names none.
    fn estates_of<'a>(&'a self, binding: &Value) -> BTreeSet<&'a str> {
        let names =
            |rule: &'a Value| Some(rule.texts("/resourceNames")).filter(|names| !names.is_empty()).unwrap_or(vec![ANY]);
        estate_rules(self.role_of(binding)).flat_map(names).collect()
    }

    /// Whether a binding gives this estate and nothing else, so that revoking it takes nothing else away.
    pub(crate) fn gives_only(&self, binding: &Value, estate: &str) -> bool {
        let rules: &[Value] = self.role_of(binding).list("/rules");
        rules.iter().all(|rule| rule.texts("/apiGroups") == [GROUP] && rule.texts("/resourceNames") == [estate])
    }

    /// The names of the bindings through which a caller may hold an estate.
    pub(crate) fn routes(&self, user: &User, estate: &str) -> Vec<&str> {
        let gives = |binding: &&Value| self.estates_of(binding).iter().any(|it| *it == estate || *it == ANY);
        self.bindings
            .iter()
            .filter(gives)
            .filter(|it| Binding(it).subjects().any(|subject| subject.names(user)))
            .map(Object::name)
            .collect()
    }

    /// Each estate's holders, as the authorizer confirms them. Holders of every estate are under [`ANY`].
    async fn holders(&self, api: &Api) -> Result<BTreeMap<String, BTreeSet<Subject>>> {
        let pairs = self
            .bindings
            .iter()
            .flat_map(|it| self.estates_of(it).into_iter().cartesian_product(Binding(it).subjects().collect_vec()));
        let confirm = async |(estate, subject): (&str, Subject)| {
            anyhow::Ok(api.may(Some(&subject.alone()), &use_of(estate)).await?.then(|| (estate.to_owned(), subject)))
        };
        let confirmed: Vec<Option<(String, Subject)>> =
            stream::iter(pairs).map(confirm).buffer_unordered(IN_FLIGHT).try_collect().await?;
        let named = self.roles.iter().flat_map(estate_rules).flat_map(|rule| rule.texts("/resourceNames"));
        let mut holders: BTreeMap<String, BTreeSet<Subject>> =
            named.map(|estate| (estate.into(), BTreeSet::new())).collect();
        confirmed
            .into_iter()
            .flatten()
            .for_each(|(estate, subject)| holders.entry(estate).or_default().extend([subject]));
        Ok(holders)
    }
}

/// The estates that a caller holds, or only `*` when it holds every one.
pub async fn estates_held_by(api: &Api, user: &User) -> Result<Vec<String>> {
    if api.may(Some(user), &use_of(ANY)).await? {
        return Ok(vec!["*".into()]);
    }
    let grants: Grants = Grants::read(api).await?;
    let mut held: Vec<String> = Vec::new();
    for estate in
        grants.bindings.iter().flat_map(|binding| grants.estates_of(binding)).filter(|it| *it != ANY).sorted().dedup()
    {
        held.extend(api.may(Some(user), &use_of(estate)).await?.then(|| estate.to_owned()));
    }
    Ok(held)
}

/// `estate list`.
pub(crate) async fn list(api: &Api, as_json: bool) -> Result<()> {
    let discovery: Discovery = Discovery::read(api).await?;
    let lists: Vec<Request> =
        discovery.stored().iter().map(|kind| kind.list("").metadata().with_query("labelSelector", LABEL)).collect();
    let mut counts: BTreeMap<String, usize> = BTreeMap::new();
    let refused = sweep(api, lists, |list, object| {
        if let Some(estate) = estate_of(&object).filter(|_| !may_be_a_copy(&list.resource, &object)) {
            *counts.entry(estate.into()).or_default() += 1;
        }
    })
    .await?;
    let unseen: Vec<String> = unseen(&refused, &discovery.unavailable);
    let mut holders: BTreeMap<String, BTreeSet<Subject>> = Grants::read(api).await?.holders(api).await?;
    let names = |subjects: Option<&BTreeSet<Subject>>| {
        subjects.into_iter().flatten().map(Subject::to_string).collect::<Vec<String>>()
    };
    let everywhere: Vec<String> = names(holders.remove(ANY).as_ref());
    let rows = counts
        .keys()
        .chain(holders.keys())
        .sorted()
        .dedup()
        .map(|it| (it, counts.get(it).copied().unwrap_or(0), names(holders.get(it))));
    if as_json {
        let estates: Vec<Value> = rows
            .map(|(name, objects, holders)| json!({"name": name, "objects": objects, "holders": holders}))
            .collect();
        say(format!(
            "{:#}",
            json!({"version": 1, "estates": estates, "wildcardHolders": everywhere, "partial": !unseen.is_empty(), "unlisted": unseen})
        ));
        return Ok(());
    }
    let width: usize = counts.keys().chain(holders.keys()).map(String::len).chain([6]).max().unwrap_or_default();
    say(format!("{:width$}  OBJECTS  HOLDERS", "ESTATE"));
    for (name, objects, holders) in rows {
        say(format!(
            "{name:width$}  {objects:>7}  {}",
            if holders.is_empty() { "(none)".into() } else { holders.join(", ") }
        ));
    }
    say(format!("\nHolding every estate: {}", everywhere.join(", ")));
    if !unseen.is_empty() {
        complain(format!("Warning: the counts are partial; could not list {}.", unseen.join(", ")));
    }
    Ok(())
}
