//! Gives each principal its credential, and has the server confirm who that makes it.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use fencecheck_api::{Api, Connection, Object, Poll, Request, Resource, Response};
use fencecheck_cluster::Kubeconfig;
use fencecheck_identity::{ServiceAccount, User};
use fencecheck_manifest::Problem;
use fencecheck_scenario::{ADMIN, Credential, Principal};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use crate::{Environment, PrincipalReport, Session};

/// A principal that is ready to act.
#[derive(Clone)]
pub(crate) struct Actor {
    pub api: Api,
    /// Whom the server sees.
    pub user: User,
    pub kubeconfig: PathBuf,
    pub credential: &'static str,
}

impl Session<'_> {
    pub(crate) async fn enrol(&mut self, environment: &Environment) -> Result<()> {
        let admin: Kubeconfig = self.plane.cluster.kubeconfig.clone();
        self.add_actor(ADMIN, &admin, self.plane.cluster.admin.clone(), self.plane.admin_user.clone(), "kubeconfig")?;
        self.scenario.server.tokens.iter().for_each(|row| self.secrets.add(row.token.expose_secret()));
        for principal in &self.scenario.principals {
            let credential: &Credential = match &principal.credential {
                Credential::Impersonate if environment.real_tokens && principal.can_use_token() => &Credential::Token,
                declared => declared,
            };
            if let Some(account) =
                principal.account.as_ref().filter(|_| !matches!(credential, Credential::Kubeconfig(..)))
            {
                self.create_account(account)
                    .await
                    .map_err(|error| principal.at.problem(format!("cannot create {account}: {error:#}")))?;
            }
            let kubeconfig: Kubeconfig = self.kubeconfig_for(principal, credential).await?;
            let api: Api = match credential {
                Credential::Impersonate => self.plane.cluster.admin.impersonating(principal.user.clone()),
                _ => kubeconfig.connect().await?,
            };
            let user: User = confirm(&api, principal, credential).await?;
            self.save(&format!("{}.user", principal.name), &json!(user.username));
            if let Credential::StaticToken(token) = credential {
                self.save(&format!("{}.token", principal.name), &json!(token.expose_secret()));
            }
            self.add_actor(&principal.name, &kubeconfig, api, user, credential.name())?;
        }
        Ok(())
    }

    fn add_actor(
        &mut self,
        name: &str,
        config: &Kubeconfig,
        api: Api,
        user: User,
        credential: &'static str,
    ) -> Result<()> {
        let safe: String = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        let kubeconfig: PathBuf = self.scratch.root.join(format!("{}-{safe}.kubeconfig", self.actors.len()));
        config.write(&kubeconfig)?;
        config.secrets().iter().for_each(|secret| self.secrets.add(secret));
        self.actors.insert(name.into(), Actor { api, user, kubeconfig, credential });
        Ok(())
    }

    async fn create_account(&mut self, account: &ServiceAccount) -> Result<()> {
        let admin: Api = self.plane.cluster.admin.clone();
        let creates: [Request; 2] = [
            Resource::namespaces().create(json!({"metadata": {"name": account.namespace}})),
            Resource::service_accounts()
                .create(json!({"metadata": {"name": account.name, "namespace": account.namespace}})),
        ];
        for create in &creates {
            if admin.find(&create.resource.get(&create.namespace, create.object_name())).await?.is_none() {
                let answer: Response = self.plane.send_past_lingering(&admin, create).await?;
                // A controller makes the account called `default`, and may get there first.
                if !answer.is_success() && answer.code != 409 {
                    bail!(answer);
                }
            }
        }
        Ok(())
    }

    async fn kubeconfig_for(&self, principal: &Principal, credential: &Credential) -> Result<Kubeconfig> {
        let cluster = &self.plane.cluster;
        match (credential, &principal.account) {
            (Credential::Token, Some(account)) => cluster.token_for(account).await,
            (Credential::Impersonate | Credential::Token, _) => Ok(cluster.kubeconfig.impersonating(&principal.user)),
            (Credential::Certificate, _) => cluster.certificate_for(&principal.user).await,
            (Credential::StaticToken(token), _) => Ok(cluster.kubeconfig.with_token(token.expose_secret())),
            (Credential::Kubeconfig(path, context), _) => {
                let own = Connection { kubeconfig: Some(path.clone()), context: context.clone() }.resolve();
                let own: Value = own.map_err(|error| principal.at.problem(format!("{error:#}")))?;
                // Only the credential is taken. Requests go to the scenario's cluster, whichever server the file names.
                if !cluster.is_ours() && own.text("/clusters/0/cluster/server") != cluster.kubeconfig.server() {
                    bail!(principal.at.problem("this kubeconfig is for another server than the one under test"));
                }
                Ok(cluster.kubeconfig.with_user(own["users"][0]["user"].clone()))
            }
        }
    }

    pub(crate) fn principal_reports(&self) -> Vec<PrincipalReport> {
        let report = |(name, actor): (&String, &Actor)| PrincipalReport {
            name: name.clone(),
            user: actor.user.username.clone(),
            groups: actor.user.groups.clone(),
            credential: actor.credential.into(),
        };
        self.actors.iter().map(report).collect()
    }
}

/// Asks the server who the principal is, and fails unless that is who was declared.
async fn confirm(api: &Api, principal: &Principal, credential: &Credential) -> Result<User> {
    let declared: User = principal.user.clone().authenticated();
    // The server does not tell callers whom it has not authenticated who they are.
    if declared.groups.iter().any(|group| group == "system:unauthenticated") {
        return Ok(declared);
    }
    let poll: Poll = Poll::new("the server to accept a new token", Duration::from_secs(15));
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
    let is_own_file: bool = matches!(credential, Credential::Kubeconfig(..));
    let as_declared: bool = (declared.username.is_empty() || declared.username == seen.username)
        && (declared.uid.is_empty() || declared.uid == seen.uid)
        && declared.extra.iter().all(|(key, values)| seen.extra.get(key) == Some(values))
        && within(&declared, &seen)
        && (is_own_file || within(&seen, &declared));
    if !as_declared {
        let show = |user: &User| format!("{} in [{}]", user.username, user.groups.join(", "));
        let cause: String =
            format!("`{}` is declared as {}, but the server sees {}", principal.name, show(&declared), show(&seen));
        bail!(Problem::new(cause).or_at(&principal.at));
    }
    Ok(seen)
}
