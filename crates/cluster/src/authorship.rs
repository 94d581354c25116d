//! Tells the control plane's own requests from a scenario's, in the audit log.

use std::collections::BTreeSet;

use crate::AuditEntry;

const COMPONENT_USERS: [&str; 5] = [
    "system:kube-controller-manager",
    "system:kube-scheduler",
    "system:node:",
    "system:serviceaccount:kube-system:",
    "system:serviceaccount:local-path-storage:",
];
const COMPONENT_PROGRAMS: [&str; 5] = ["kube-", "kubelet", "kindnetd", "coredns", "local-path"];

/// A client chooses its `userAgent`, so the authenticated user decides. A scenario may hold a component's credential
/// too, and from then on all that is sent under that name counts as the scenario's.
#[derive(Debug, Default)]
pub struct Authorship {
    borrowed: BTreeSet<String>,
}

impl Authorship {
    /// Notes that a scenario can authenticate under this name.
    pub fn borrow(&mut self, username: &str) {
        self.borrowed.insert(username.into());
    }

    /// Whether one of the cluster's own components sent the request. Entries must come in order.
    pub fn is_control_plane(&mut self, entry: &AuditEntry) -> bool {
        let (username, target) = (&entry.user.username, &entry.object_ref);
        let is_component = entry.impersonated_user.is_none()
            && COMPONENT_USERS.iter().any(|prefix| username.starts_with(prefix))
            && COMPONENT_PROGRAMS.iter().any(|prefix| entry.user_agent.starts_with(prefix))
            && !self.borrowed.contains(username);
        if !is_component && target.subresource == "token" && entry.code() < 300 && !entry.is_dry_run() {
            self.borrow(&format!("system:serviceaccount:{}:{}", target.namespace, target.name));
        }
        is_component
    }
}
