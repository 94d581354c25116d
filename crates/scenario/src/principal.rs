//! Principals: who acts, and with which credential.

use std::collections::BTreeMap;
use std::path::PathBuf;

use fencecheck_identity::token_file::Row;
use fencecheck_identity::{ServiceAccount, User, kcp, static_token};
use fencecheck_manifest::{Node, Position, Problem};
use schemars::JsonSchema;
use secrecy::SecretString;
use serde::Deserialize;

use crate::folder::Folder;

/// The actor that every scenario has.
pub const ADMIN: &str = "admin";

/// Someone who acts.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(rename = "Principal", deny_unknown_fields)]
pub(crate) struct PrincipalSpec {
    /// `NAMESPACE/NAME`. It is created, with its namespace, when missing.
    service_account: Option<String>,
    /// A username.
    user: Option<String>,
    /// Groups. A ServiceAccount keeps its own as well.
    groups: Vec<String>,
    /// A uid, for `impersonate` and `static-token`.
    uid: Option<String>,
    /// Extra fields, for `impersonate`.
    extra: BTreeMap<String, Vec<String>>,
    /// The kcp logical cluster that the ServiceAccount comes from. It then acts under its qualified name.
    home_cluster: Option<String>,
    /// How it proves who it is. The default is `impersonate`.
    credential: Option<CredentialName>,
    /// The static token. The default is a new random one.
    token: Option<String>,
    /// The environment variable that holds the static token.
    token_env: Option<String>,
    /// A kubeconfig of its own, relative to the scenario.
    kubeconfig: Option<String>,
    /// The context in that kubeconfig.
    context: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(inline)]
enum CredentialName {
    Impersonate,
    Token,
    Certificate,
    StaticToken,
}

/// How a principal proves who it is.
#[derive(Clone, Debug)]
pub enum Credential {
    /// The admin's credential with impersonation headers.
    Impersonate,
    /// A ServiceAccount token from TokenRequest.
    Token,
    /// An X.509 client certificate.
    Certificate,
    /// A row of the API server's token file.
    StaticToken(SecretString),
    /// The user's own kubeconfig, and a context in it.
    Kubeconfig(PathBuf, Option<String>),
}

impl Credential {
    /// The word for it in a scenario.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Impersonate => "impersonate",
            Self::Token => "token",
            Self::Certificate => "certificate",
            Self::StaticToken(_) => "static-token",
            Self::Kubeconfig(..) => "kubeconfig",
        }
    }
}

/// A checked principal.
#[derive(Clone, Debug)]
pub struct Principal {
    /// The name that `as` uses.
    pub name: String,
    /// Where it is declared.
    pub at: Position,
    /// Who the server must see. The username is empty when only the principal's kubeconfig knows.
    pub user: User,
    /// The ServiceAccount to create for it.
    pub account: Option<ServiceAccount>,
    /// How it proves that.
    pub credential: Credential,
}

impl Principal {
    /// Whether a real token would make it the same caller as impersonation does.
    pub fn can_use_token(&self) -> bool {
        self.account.as_ref().is_some_and(|account| account.user() == self.user)
    }
}

impl PrincipalSpec {
    /// `rows` are those of the scenario's own token file.
    pub(crate) fn check(self, name: &str, node: &Node, folder: &Folder, rows: &[Row]) -> Result<Principal, Problem> {
        let at = |key: &str, message: &str| node.at_key(key).problem(message);
        let has_token: bool = self.token.is_some() || self.token_env.is_some();
        let implied: CredentialName = if has_token { CredentialName::StaticToken } else { CredentialName::Impersonate };
        let credential: CredentialName = self.credential.unwrap_or(implied);
        let unusable: &[&str] = match credential {
            _ if self.kubeconfig.is_some() => &["credential", "token", "tokenEnv", "homeCluster", "extra"],
            CredentialName::Impersonate => &["token", "tokenEnv", "context"],
            CredentialName::Token => &["user", "groups", "uid", "extra", "homeCluster", "token", "tokenEnv", "context"],
            CredentialName::Certificate => &["uid", "extra", "token", "tokenEnv", "context"],
            CredentialName::StaticToken => &["extra", "context"],
        };
        if let Some(key) = unusable.iter().find(|key| node.get(key).is_some()) {
            return Err(at(key, &format!("this principal's credential cannot carry `{key}`")));
        }
        if self.token.is_some() && self.token_env.is_some() {
            return Err(at("tokenEnv", "a principal has `token` or `tokenEnv`, not both"));
        }
        let (account, mut user) = self.declared(node)?;
        let credential: Credential = match (&self.kubeconfig, credential) {
            (Some(path), _) => Credential::Kubeconfig(folder.path.join(path), self.context),
            (None, CredentialName::StaticToken) => Credential::StaticToken(self.static_token(node, rows, &mut user)?),
            _ if user.username.is_empty() => {
                return Err(node.at.problem("a principal needs `serviceAccount` or `user`"));
            }
            (None, CredentialName::Impersonate) => Credential::Impersonate,
            (None, CredentialName::Token) => Credential::Token,
            (None, CredentialName::Certificate) => Credential::Certificate,
        };
        Ok(Principal { name: name.into(), at: node.at.clone(), user, account, credential })
    }

    fn declared(&self, node: &Node) -> Result<(Option<ServiceAccount>, User), Problem> {
        let at = |key: &str, message: &str| node.at_key(key).problem(message);
        let account = self.service_account.as_deref().map(str::parse::<ServiceAccount>).transpose();
        let account: Option<ServiceAccount> = account.map_err(|cause| at("serviceAccount", &cause))?;
        let mut user: User = match (&account, &self.user, &self.home_cluster) {
            (Some(_), Some(_), _) => return Err(at("user", "a principal is a `serviceAccount` or a `user`, not both")),
            (None, _, Some(_)) => return Err(at("homeCluster", "`homeCluster` goes with `serviceAccount`")),
            (Some(account), None, Some(home)) => {
                let qualified: Option<String> = kcp::qualify(&account.username(), home);
                let cause: &str = "a home cluster is a logical cluster's name, which has no colon";
                User { username: qualified.ok_or_else(|| at("homeCluster", cause))?, ..User::default() }
            }
            (Some(account), None, None) => account.user(),
            (None, name, None) => {
                let username: String = name.clone().unwrap_or_default();
                ServiceAccount::from_username(&username).map_or(User { username, ..User::default() }, |it| it.user())
            }
        };
        user.groups.extend(self.groups.iter().cloned());
        user.uid = self.uid.clone().unwrap_or_default();
        user.extra = self.extra.iter().map(|(key, values)| (key.to_lowercase(), values.clone())).collect();
        Ok((account.filter(|_| self.home_cluster.is_none()), user))
    }

    fn static_token(&self, node: &Node, rows: &[Row], user: &mut User) -> Result<SecretString, Problem> {
        let from_env = |name: &String| {
            std::env::var(name).map_err(|_| node.at_key("tokenEnv").problem(format!("`{name}` is not set")))
        };
        let given: Option<String> = self.token.clone().or(self.token_env.as_ref().map(from_env).transpose()?);
        if given.as_ref().is_some_and(|token| token.is_empty() || !token.chars().all(|c| c.is_ascii_graphic())) {
            return Err(node.at.problem("a static token is printable ASCII with no spaces"));
        }
        if user.groups.iter().any(|group| group.contains(',')) {
            return Err(node.at_key("groups").problem("a token file cannot hold a group with a comma in its name"));
        }
        if given.is_none()
            && let Some(row) = rows.iter().find(|row| row.user.username == user.username)
        {
            if user.groups.is_empty() {
                user.groups.clone_from(&row.user.groups);
            }
            return Ok(row.token.clone());
        }
        let token: SecretString = given.unwrap_or_else(random_token).into();
        if user.username.is_empty() {
            let derived: static_token::Derived = static_token::derive(&token);
            user.username = derived.rbac_user;
            user.uid = self.uid.clone().unwrap_or(derived.uid);
        }
        Ok(token)
    }
}

fn random_token() -> String {
    let mut bytes: [u8; 24] = [0; 24];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    hex::encode(bytes)
}
