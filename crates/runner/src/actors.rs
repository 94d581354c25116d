//! Gives each principal its credential, and has the server confirm who that makes it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use fencecheck_api::{Api, Connection, Object, Poll, Resource, Response};
use fencecheck_case::Case;
use fencecheck_cluster::{Cluster, Kubeconfig};
use fencecheck_events::PrincipalReport;
use fencecheck_identity::{ServiceAccount, User};
use fencecheck_manifest::Problem;
use fencecheck_output::Secrets;
use fencecheck_scenario::{ADMIN, Credential, Principal, Scenario};
use indexmap::IndexMap;
use secrecy::ExposeSecret;
use serde_json::json;

use crate::copies::Gate;
use crate::plane::Plane;

/// A principal that is ready to act.
pub(crate) struct Actor {
    pub api: Api,
    /// Whom the server sees.
    pub user: User,
    pub kubeconfig: PathBuf,
    /// Whether it has a credential other than the admin's.
    pub has_real_credential: bool,
    credential: &'static str,
}

/// A scenario's actors, by the names that `as` uses.
pub(crate) struct Actors(IndexMap<String, Actor>);

impl Actors {
    /// Their kubeconfigs go into `folder`. `real_tokens` gives impersonated ServiceAccounts real ones.
    pub(crate) async fn enrol(
        plane: &mut Plane,
        scenario: &Scenario,
        real_tokens: bool,
        folder: &Path,
        secrets: &mut Secrets,
    ) -> Result<Self> {
        scenario.server.tokens.iter().for_each(|row| secrets.add_credential(row.token.expose_secret()));
        let mut store = |number: usize, name: &str, config: &Kubeconfig| {
            let safe = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
            let path = folder.join(format!("{number}-{safe}.kubeconfig"));
            config.secrets().iter().for_each(|secret| secrets.add_credential(secret));
            config.write(&path).map(|()| path)
        };
        let admin = Actor {
            api: plane.admin().clone(),
            user: plane.admin_user.clone(),
            kubeconfig: store(0, ADMIN, &plane.cluster.kubeconfig)?,
            has_real_credential: false,
            credential: "kubeconfig",
        };
        let mut actors = IndexMap::from([(ADMIN.into(), admin)]);
        for principal in &scenario.principals {
            let credential = match &principal.credential {
                Credential::Impersonate if real_tokens && principal.can_use_token() => &Credential::Token,
                declared => declared,
            };
            if let Some(account) =
                principal.account.as_ref().filter(|_| !matches!(credential, Credential::Kubeconfig(..)))
            {
                let created = create_account(plane, account).await;
                created.map_err(|error| principal.at.problem(format!("cannot create {account}: {error:#}")))?;
            }
            let config = kubeconfig_for(&plane.cluster, principal, credential).await?;
            let has_real_credential = !matches!(credential, Credential::Impersonate);
            let api = if has_real_credential {
                config.connect().await?
            } else {
                plane.admin().impersonating(principal.user.clone())
            };
            let user = confirm(&api, principal, credential).await?;
            let kubeconfig = store(actors.len(), &principal.name, &config)?;
            actors.insert(
                principal.name.clone(),
                Actor { api, user, kubeconfig, has_real_credential, credential: credential.name() },
            );
        }
        if let Some(trail) = &mut plane.trail {
            let own = actors.values().filter(|actor| actor.has_real_credential).map(|actor| &actor.user);
            own.chain(scenario.server.tokens.iter().map(|row| &row.user))
                .for_each(|user| trail.authorship.borrow(&user.username));
        }
        Ok(Self(actors))
    }

    /// From now on each actor's requests ask a gate for `mark`. None may have a credential of its own.
    pub(crate) fn mark(&mut self, admin: &Api, gate: &Gate, mark: &str) {
        for actor in self.0.values_mut() {
            actor.user = gate.ask(&actor.user, mark);
            actor.api = admin.impersonating(actor.user.clone());
        }
    }

    pub(crate) fn get(&self, name: &str) -> &Actor {
        &self.0[name]
    }

    /// The actor's own connection, unless its program acted as someone else.
    pub(crate) fn connection(&self, case: &Case) -> Api {
        let actor = self.get(&case.actor);
        if actor.user.username == case.user.username {
            actor.api.clone()
        } else {
            self.get(ADMIN).api.impersonating(case.user.clone())
        }
    }

    /// Each name with its kubeconfig's path.
    pub(crate) fn kubeconfigs(&self) -> Vec<(String, String)> {
        self.0.iter().map(|(name, actor)| (name.clone(), actor.kubeconfig.display().to_string())).collect()
    }

    pub(crate) fn reports(&self) -> Vec<PrincipalReport> {
        let report = |(name, actor): (&String, &Actor)| PrincipalReport {
            name: name.clone(),
            user: actor.user.username.clone(),
            groups: actor.user.groups.clone(),
            credential: actor.credential.into(),
        };
        self.0.iter().map(report).collect()
    }
}

async fn create_account(plane: &mut Plane, account: &ServiceAccount) -> Result<()> {
    let admin = plane.admin().clone();
    let creates = [
        Resource::namespaces().create(json!({"metadata": {"name": account.namespace}})),
        Resource::service_accounts()
            .create(json!({"metadata": {"name": account.name, "namespace": account.namespace}})),
    ];
    for create in &creates {
        if admin.find(&create.resource.get(&create.namespace, create.object_name())).await?.is_none() {
            let response = plane.send_past_lingering(&admin, create).await?;
            // A controller makes the account called `default`, and may get there first.
            if !response.is_success() && response.code != 409 {
                bail!(response);
            }
        }
    }
    Ok(())
}

async fn kubeconfig_for(cluster: &Cluster, principal: &Principal, credential: &Credential) -> Result<Kubeconfig> {
    match (credential, &principal.account) {
        (Credential::Token, Some(account)) => cluster.token_for(account).await,
        (Credential::Impersonate | Credential::Token, _) => Ok(cluster.kubeconfig.impersonating(&principal.user)),
        (Credential::Certificate, _) => cluster.certificate_for(&principal.user).await,
        (Credential::StaticToken(token), _) => Ok(cluster.kubeconfig.with_token(token.expose_secret())),
        (Credential::Kubeconfig(path, context), _) => {
            let own = Connection { kubeconfig: Some(path.clone()), context: context.clone() }.resolve();
            let own = own.map_err(|error| principal.at.problem(format!("{error:#}")))?;
            // Only the credential is taken. Requests go to the scenario's cluster, whichever server the file names.
            if !cluster.is_ours() && own.text("/clusters/0/cluster/server") != cluster.kubeconfig.server() {
                bail!(principal.at.problem("this kubeconfig is for another server than the one under test"));
            }
            Ok(cluster.kubeconfig.with_user(own["users"][0]["user"].clone()))
        }
    }
}

/// Asks the server who the principal is, and fails unless that is who was declared.
async fn confirm(api: &Api, principal: &Principal, credential: &Credential) -> Result<User> {
    let declared = principal.user.clone().authenticated();
    // The server does not tell callers whom it has not authenticated who they are.
    if declared.groups.iter().any(|group| group == "system:unauthenticated") {
        return Ok(declared);
    }
    let poll = Poll::new("the server to accept a new token", Duration::from_secs(15));
    let seen: User = loop {
        match api.who_am_i().await {
            Ok(seen) => break seen,
            Err(error) => match error.downcast_ref::<Response>() {
                Some(answer) if answer.code == 401 && matches!(credential, Credential::Token) => poll.again().await?,
                Some(answer) => bail!(
                    principal.at.problem(format!("the server does not accept this principal's credential: {answer}"))
                ),
                None => return Err(error),
            },
        }
    };
    let within = |these: &User, those: &User| these.groups.iter().all(|group| those.groups.contains(group));
    let is_own_file = matches!(credential, Credential::Kubeconfig(..));
    let as_declared = (declared.username.is_empty() || declared.username == seen.username)
        && (declared.uid.is_empty() || declared.uid == seen.uid)
        && declared.extra.iter().all(|(key, values)| seen.extra.get(key) == Some(values))
        && within(&declared, &seen)
        && (is_own_file || within(&seen, &declared));
    if !as_declared {
        let show = |user: &User| format!("{} in [{}]", user.username, user.groups.join(", "));
        let cause =
            format!("`{}` is declared as {}, but the server sees {}", principal.name, show(&declared), show(&seen));
        bail!(Problem::new(cause).or_at(&principal.at));
    }
    Ok(seen)
}
