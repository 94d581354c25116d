//! kcp's cross-workspace ServiceAccount names, `system:kcp:serviceaccount:CLUSTER:NAMESPACE:NAME`.
//!
//! CLUSTER is a logical cluster's name, which has no colon. A workspace path such as `root:org` is not one.

use crate::ServiceAccount;
use crate::user::is_name_part;

const PREFIX: &str = "system:kcp:serviceaccount:";

/// Builds the qualified name. `None` when a part is empty or holds a colon.
pub fn qualified_name(cluster: &str, namespace: &str, name: &str) -> Option<String> {
    [cluster, namespace, name].into_iter().all(is_name_part).then(|| format!("{PREFIX}{cluster}:{namespace}:{name}"))
}

/// Qualifies a plain ServiceAccount username with its home cluster. `None` for any other username.
pub fn qualify(username: &str, cluster: &str) -> Option<String> {
    let account: ServiceAccount = ServiceAccount::from_username(username)?;
    qualified_name(cluster, &account.namespace, &account.name)
}

/// Recovers the plain ServiceAccount username from a qualified one. `None` for any other username.
pub fn plain(username: &str) -> Option<String> {
    let (cluster, rest) = username.strip_prefix(PREFIX)?.split_once(':')?;
    let (namespace, name) = rest.split_once(':')?;
    ServiceAccount::new(namespace, name).filter(|_| is_name_part(cluster)).map(|account| account.username())
}
