//! The changes that are not yet known to be in force.

use std::collections::BTreeSet;

use fencecheck_api::Resource;
use fencecheck_case::MECHANISMS;

/// What a request depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Need {
    /// Only that its kind is served.
    Kinds,
    /// The authorizer too.
    Access,
    /// Admission too, except that an earlier scenario's policies may linger. The caller resends if one refuses.
    Setup,
    /// Everything.
    All,
}

/// Where the server's reload of validating policies stands.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Reload {
    #[default]
    Seen,
    Due,
    /// A sentinel was made after the last change, and has not been heard from yet.
    Awaited,
}

#[derive(Default)]
pub(crate) struct Pending {
    /// The list of installed enforcers is out of date.
    pub listing: bool,
    pub reload: Reload,
    /// An earlier scenario's policies are deleted, and may still be in force.
    pub lingering: bool,
    /// The other mechanisms that have changed, by their place in [`MECHANISMS`].
    pub mechanisms: BTreeSet<usize>,
    pub rbac: bool,
    pub aggregation: bool,
    pub crds: bool,
    pub crd_schemas: bool,
    pub namespaces: BTreeSet<String>,
    /// Pod Security has been set up, and reads namespaces as policies do.
    pub has_pod_security: bool,
    /// Each kind that was written, by full name, with the namespace.
    pub written: BTreeSet<(String, String)>,
    /// The namespaces that were last seen with their `default` ServiceAccount.
    pub with_account: BTreeSet<String>,
    /// The custom kinds whose schema mutating policies have.
    pub known_to_mutators: BTreeSet<Resource>,
}

impl Pending {
    pub(crate) fn at_start() -> Self {
        Self { listing: true, ..Self::default() }
    }

    /// Notes a change to a kind of enforcer, other than validating policies.
    pub(crate) fn note_mechanism(&mut self, plural: &str) {
        self.mechanisms.extend(MECHANISMS.iter().position(|it| it.resources().contains(&plural)));
    }

    /// Notes a write. `kind` is a full name such as `roles.rbac.authorization.k8s.io`.
    pub(crate) fn note(&mut self, kind: &str, namespace: &str, name: &str, is_update: bool) {
        match kind.split_once('.').unwrap_or((kind, "")) {
            (plural, "admissionregistration.k8s.io") => {
                self.listing = true;
                if [Resource::policies(), Resource::policy_bindings()].iter().any(|it| it.plural == plural) {
                    self.reload = Reload::Due;
                } else {
                    self.note_mechanism(plural);
                }
            }
            (plural, "rbac.authorization.k8s.io") => {
                self.rbac = true;
                self.aggregation |= plural == "clusterroles";
            }
            ("customresourcedefinitions", "apiextensions.k8s.io") => {
                self.crds = true;
                self.crd_schemas |= is_update;
            }
            ("namespaces", "") => {
                self.namespaces.insert(name.into());
                self.with_account.clear();
            }
            ("serviceaccounts", "") => self.with_account.clear(),
            _ => {}
        }
        self.written.insert((kind.into(), if kind == "namespaces" { String::new() } else { namespace.into() }));
    }

    /// Notes that a program ran where no audit log tells what it wrote.
    pub(crate) fn note_anything<'a>(&mut self, namespaces: &[&str], param_kinds: impl Iterator<Item = &'a Resource>) {
        let known = [Resource::policies(), Resource::cluster_roles(), Resource::crds()];
        known.iter().for_each(|kind| self.note(&kind.full_name(), "", "", false));
        namespaces.iter().for_each(|name| self.note("namespaces", "", name, true));
        for kind in param_kinds {
            self.written.extend(namespaces.iter().chain(&[""]).map(|name| (kind.full_name(), name.to_string())));
        }
    }
}
