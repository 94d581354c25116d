//! A caller as the API server sees it.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

const SERVICE_ACCOUNT_PREFIX: &str = "system:serviceaccount:";

/// An authenticated caller. The fields are those of Kubernetes' `UserInfo`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct User {
    /// The name that RBAC matches.
    pub username: String,
    /// Empty when the authenticator gives none.
    pub uid: String,
    /// The groups that RBAC matches.
    pub groups: Vec<String>,
    /// Whatever else the authenticator adds.
    pub extra: BTreeMap<String, Vec<String>>,
}

impl User {
    /// Whoever has authenticated under a name, with a ServiceAccount's groups if it is one's.
    pub fn named(username: &str) -> Self {
        ServiceAccount::from_username(username)
            .map_or_else(|| Self::new(username, [""; 0]), |account| account.user())
            .authenticated()
    }

    /// A user with a name and groups.
    pub fn new(username: impl Into<String>, groups: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { username: username.into(), groups: groups.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// The same user with the group that the server adds to every authenticated caller.
    pub fn authenticated(mut self) -> Self {
        let has = |name: &str| self.groups.iter().any(|group| group == name);
        if self.username == "system:anonymous" {
            if !has("system:unauthenticated") {
                self.groups.push("system:unauthenticated".into());
            }
        } else if !has("system:authenticated") && !has("system:unauthenticated") {
            self.groups.push("system:authenticated".into());
        }
        self
    }
}

/// A ServiceAccount, written `NAMESPACE/NAME`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ServiceAccount {
    /// Where it lives.
    pub namespace: String,
    /// Its name there.
    pub name: String,
}

impl ServiceAccount {
    /// `None` when a part is empty or holds a colon, since the username could then be read two ways.
    pub fn new(namespace: &str, name: &str) -> Option<Self> {
        (is_name_part(namespace) && is_name_part(name)).then(|| Self { namespace: namespace.into(), name: name.into() })
    }

    /// Reads `system:serviceaccount:NAMESPACE:NAME`.
    pub fn from_username(username: &str) -> Option<Self> {
        let (namespace, name) = username.strip_prefix(SERVICE_ACCOUNT_PREFIX)?.split_once(':')?;
        Self::new(namespace, name)
    }

    /// `system:serviceaccount:NAMESPACE:NAME`.
    pub fn username(&self) -> String {
        format!("{SERVICE_ACCOUNT_PREFIX}{}:{}", self.namespace, self.name)
    }

    /// The account with the groups that its token carries. Impersonation drops them as soon as any group is named.
    pub fn user(&self) -> User {
        let in_namespace: String = format!("system:serviceaccounts:{}", self.namespace);
        User::new(self.username(), ["system:serviceaccounts", &in_namespace])
    }
}

pub(crate) fn is_name_part(part: &str) -> bool {
    !part.is_empty() && !part.contains(':')
}

impl FromStr for ServiceAccount {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_dns = |part: &str| part.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '.'));
        Self::from_username(text)
            .or_else(|| text.split_once(['/', ':']).and_then(|(namespace, name)| Self::new(namespace, name)))
            .filter(|account| is_dns(&account.namespace) && is_dns(&account.name))
            .ok_or_else(|| format!("`{text}` is not a ServiceAccount: write NAMESPACE/NAME, in lower case"))
    }
}

impl fmt::Display for ServiceAccount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}
