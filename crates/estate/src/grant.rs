//! `grant`, `revoke`, `handover` and `can-use`. Every grant is rendered from `estate-grant.yaml`.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use fencecheck_api::{Api, Binding, Object, Poll, Resource};
use fencecheck_identity::{Subject, kcp};
use fencecheck_manifest::{Node, Source, read_objects, to_yaml};
use itertools::Itertools;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::MANAGER;
use crate::holders::{Grants, use_of};
use crate::terminal::{complain, say};

const TEMPLATE: &str = include_str!("../estate-grant.yaml");
const AUTHORIZER: Duration = Duration::from_secs(15);

/// One principal, under each name that it may be seen by. There is always at least one.
pub(crate) struct Holder(pub Vec<Subject>);

impl Holder {
    fn describe(&self) -> String {
        self.0.iter().join(" and ")
    }

    fn has(&self, subject: &Subject) -> bool {
        self.0.iter().any(|own| own.alone() == subject.alone())
    }

    /// Takes in the plain name that `--qualified-only` leaves out.
    fn may_be_seen_as(&self, subject: &Subject) -> bool {
        self.has(subject) || kcp::plain(&self.0[0].alone().username) == Some(subject.alone().username)
    }

    /// The ClusterRole and the ClusterRoleBinding.
    fn render(&self, estate: &str) -> [Value; 2] {
        // A kind has a capital, which no namespace has, so the names of two holders never meet.
        let (namespace, account) = match &self.0[0] {
            Subject::ServiceAccount(account) => (account.namespace.as_str(), account.name.clone()),
            Subject::User(name) => ("User", path_safe(name)),
            Subject::Group(name) => ("Group", path_safe(name)),
        };
        let mut objects: Vec<Node> =
            read_objects(&Source::new("estate-grant.yaml", TEMPLATE)).expect("the template parses");
        let words = [("ESTATE", estate), ("NAMESPACE", namespace), ("ACCOUNT", &account)];
        let words = words.map(|(word, text)| (word.to_owned(), Node::from_json(&text.into(), &objects[0].at)));
        objects.iter_mut().for_each(|object| object.substitute(&words));
        let mut binding: Value = objects[1].json();
        binding["subjects"] = self.0.iter().map(subject_entry).collect();
        [objects[0].json(), binding]
    }

    fn caution(&self) {
        if let [_, Subject::ServiceAccount(account)] = &self.0[..] {
            complain(format!(
                "Note: the plain name {} also matches a local ServiceAccount {account}, and one from any workspace that kcp does not qualify. --qualified-only leaves it out.",
                account.username()
            ));
        }
    }
}

/// An object's name cannot hold `/` or `%`, which OIDC usernames do.
fn path_safe(name: &str) -> String {
    if !name.contains(['/', '%']) && name.len() <= 150 {
        return name.into();
    }
    format!("{:.100}:{}", name.replace(['/', '%'], "-"), hex::encode(&Sha256::digest(name)[..8]))
}

fn subject_entry(subject: &Subject) -> Value {
    let group: String = Resource::cluster_roles().group;
    match subject {
        Subject::ServiceAccount(account) => {
            json!({"kind": "ServiceAccount", "namespace": account.namespace, "name": account.name})
        }
        Subject::User(name) => json!({"apiGroup": group, "kind": "User", "name": name}),
        Subject::Group(name) => json!({"apiGroup": group, "kind": "Group", "name": name}),
    }
}

pub(crate) fn print_grant(estate: &str, to: &Holder) {
    to.caution();
    say(to.render(estate).iter().map(to_yaml).join("---\n").trim_end());
}

pub(crate) fn print_revocation(estate: &str, from: &Holder) {
    let [_, binding] = from.render(estate);
    say(format!(
        "# Remove this binding from Git, or give it to `kubectl delete -f -`.\n{}",
        to_yaml(&binding).trim_end()
    ));
}

pub(crate) fn print_handover(estate: &str, from: &Holder, to: &Holder) {
    say(format!("# Add this, and remove the ClusterRoleBinding {}.", from.render(estate)[1]["metadata"]["name"]));
    print_grant(estate, to);
}

pub(crate) async fn grant(api: &Api, estate: &str, to: &Holder) -> Result<()> {
    to.caution();
    let (kind, [role, mut binding]) = (Resource::cluster_role_bindings(), to.render(estate));
    // `subjects` is replaced whole, and someone may have added other holders to this binding.
    if let Some(live) = api.find(&kind.get("", binding.name())).await? {
        let is_other = |entry: &&Value| Binding(&live).subject(entry).is_some_and(|it| !to.may_be_seen_as(&it));
        let others = live.list("/subjects").iter().filter(is_other);
        binding["subjects"] = binding.list("/subjects").iter().chain(others).cloned().collect();
        binding["metadata"]["resourceVersion"] = live.version().into();
    }
    api.fetch(&Resource::cluster_roles().apply(role, MANAGER)).await?;
    api.fetch(&kind.apply(binding, MANAGER)).await?;
    for subject in &to.0 {
        await_authorizer(api, estate, subject, true).await?;
    }
    if let [Subject::ServiceAccount(account)] = &to.0[..] {
        // It may be created later, and whoever grants may have no right to look.
        if let Ok(None) = api.find(&Resource::service_accounts().get(&account.namespace, &account.name)).await {
            complain(format!(
                "Warning: the ServiceAccount {account} does not exist. Whoever creates it holds the estate."
            ));
        }
    }
    say(format!("Granted estate {estate} to {}.", to.describe()));
    Ok(())
}

/// The bindings that give the estate, and nothing else, to the holder by name, whoever wrote them.
fn bindings_of<'a>(grants: &'a Grants, estate: &str, holder: &Holder) -> Vec<&'a Value> {
    let names = |binding: &&Value| Binding(binding).subjects().any(|subject| subject.alone() == holder.0[0].alone());
    grants.bindings.iter().filter(|binding| grants.gives_only(binding, estate)).filter(names).collect()
}

/// True when the holder no longer holds the estate by any route that a binding shows.
pub(crate) async fn revoke(api: &Api, estate: &str, from: &Holder, successor: Option<&Holder>) -> Result<bool> {
    let kind: Resource = Resource::cluster_role_bindings();
    let grants: Grants = Grants::read(api).await?;
    let bindings: Vec<&Value> = bindings_of(&grants, estate, from);
    for binding in &bindings {
        let is_theirs = |entry: &&Value| Binding(binding).subject(entry).is_some_and(|it| from.has(&it));
        let others: Vec<&Value> = binding.list("/subjects").iter().filter(|entry| !is_theirs(entry)).collect();
        let mut smaller: Value = (*binding).clone();
        smaller["subjects"] = json!(others);
        let preconditions: Value = json!({"uid": binding.uid(), "resourceVersion": binding.version()});
        let request = if others.is_empty() {
            kind.delete("", binding.name()).with_option("preconditions", preconditions)
        } else {
            kind.replace(smaller)
        };
        api.fetch(&request).await?;
    }
    let remaining: Grants = Grants::read(api).await?;
    // Accounts of one name from two workspaces share their plain name.
    for subject in from.0.iter().filter(|subject| !successor.is_some_and(|it| it.has(subject))) {
        let routes: String = remaining.routes(&subject.caller(), estate).join(", ");
        if !routes.is_empty() {
            complain(format!("Error: {subject} still holds estate {estate}, through the ClusterRoleBinding {routes}."));
            return Ok(false);
        }
        await_authorizer(api, estate, subject, false).await?;
    }
    if bindings.is_empty() {
        bail!("{} has no grant of estate {estate} to revoke; `estate list` shows who has", from.0[0]);
    }
    say(format!("Revoked estate {estate} from {}.", from.describe()));
    Ok(true)
}

/// Grants first, so that the estate is never without a holder.
pub(crate) async fn handover(api: &Api, estate: &str, from: &Holder, to: &Holder) -> Result<bool> {
    if from.0[0].alone() == to.0[0].alone() {
        bail!("the old and the new holder are the same");
    }
    if to.has(&from.0[0]) {
        bail!("the new grant would bind the old holder's name too; use --qualified-only");
    }
    if bindings_of(&Grants::read(api).await?, estate, from).is_empty() {
        bail!("{} has no grant of estate {estate} to hand over; `estate list` shows who has", from.0[0]);
    }
    grant(api, estate, to).await?;
    revoke(api, estate, from, Some(to)).await
}

async fn await_authorizer(api: &Api, estate: &str, subject: &Subject, holds: bool) -> Result<()> {
    let poll: Poll = Poll::new(
        format!(
            "the authorizer to say that {subject} {} estate {estate}",
            if holds { "holds" } else { "no longer holds" }
        ),
        AUTHORIZER,
    );
    while api
        .may(Some(&subject.caller()), &use_of(estate))
        .await
        .context("the RBAC is written, but cannot be confirmed")?
        != holds
    {
        poll.again().await?;
    }
    Ok(())
}

/// Asks about the holder's first name, or about the caller.
pub(crate) async fn can_use(api: &Api, estate: &str, holder: Option<&Holder>, groups: &[String]) -> Result<bool> {
    let mut user = holder.map(|holder| holder.0[0].caller());
    user.iter_mut().for_each(|user| user.groups.extend_from_slice(groups));
    let allowed: bool = api.may(user.as_ref(), &use_of(estate)).await?;
    say(if allowed { "yes" } else { "no" });
    Ok(allowed)
}
