//! The subjects of an RBAC binding.

use std::fmt;

use crate::{ServiceAccount, User, kcp};

/// Whom a binding names.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    /// One username.
    User(String),
    /// Everyone in a group.
    Group(String),
    /// One ServiceAccount.
    ServiceAccount(ServiceAccount),
}

impl Subject {
    /// Reads the three fields of an RBAC subject.
    pub fn from_parts(kind: &str, namespace: &str, name: &str) -> Option<Self> {
        match kind {
            "User" => Some(Self::User(name.into())),
            "Group" => Some(Self::Group(name.into())),
            "ServiceAccount" => ServiceAccount::new(namespace, name).map(Self::ServiceAccount),
            _ => None,
        }
    }

    /// The names under which kcp may present `account` of the workspace `home`, the qualified one first.
    pub fn in_workspace(account: &ServiceAccount, home: &str, qualified_only: bool) -> Option<Vec<Self>> {
        let qualified: Self = Self::User(kcp::qualify(&account.username(), home)?);
        Some(if qualified_only { vec![qualified] } else { vec![qualified, Self::ServiceAccount(account.clone())] })
    }

    /// Whether a binding with this subject applies to `user`.
    pub fn names(&self, user: &User) -> bool {
        match self {
            Self::User(name) => *name == user.username,
            Self::Group(name) => user.groups.contains(name),
            Self::ServiceAccount(account) => account.username() == user.username,
        }
    }

    /// A caller that this subject names and no other does, for an access review.
    pub fn alone(&self) -> User {
        match self {
            Self::User(name) => User { username: name.clone(), ..User::default() },
            Self::Group(name) => User::new("", [name]),
            Self::ServiceAccount(account) => User { username: account.username(), ..User::default() },
        }
    }

    /// The caller with every group that it is sure to have.
    pub fn caller(&self) -> User {
        let account: Option<ServiceAccount> = ServiceAccount::from_username(&self.alone().username);
        account.map_or_else(|| self.alone(), |account| account.user()).authenticated()
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::User(name) => write!(f, "User {name}"),
            Self::Group(name) => write!(f, "Group {name}"),
            Self::ServiceAccount(account) => write!(f, "ServiceAccount {account}"),
        }
    }
}
