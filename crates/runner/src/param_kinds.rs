//! Avoids the 30 s for which a server cannot find a `paramKind` whose CRD is new.
//!
//! The server lists its kinds when it first looks up a `paramKind`, and forgets the list every 30 s. So a server that
//! will run several scenarios is first shown a stand-in for each of their kinds. This only saves time: a scenario whose
//! kind the server does not know waits until it does.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use fencecheck_api::{Object, Resource};
use fencecheck_manifest::Node;
use fencecheck_scenario::Scenario;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::in_force::Need;
use crate::plane::Plane;

const REMEMBERED_FOR: Duration = Duration::from_secs(27);

/// The custom kinds that a scenario both defines and uses as params.
pub(crate) fn of(scenario: &Scenario) -> BTreeSet<Resource> {
    let definitions: Vec<Value> = scenario.definitions.iter().map(Node::json).collect();
    let is_param = |kind: &Resource| {
        let mut used = definitions.iter().map(|it| &it["spec"]["paramKind"]);
        used.any(|param| kind.is_kind_of(param) && kind.api_version() == param.text("/apiVersion"))
    };
    definitions.iter().flat_map(Resource::defined_by).filter(is_param).collect()
}

/// The least CRD that serves a kind.
pub(crate) fn stub_crd(kind: &Resource) -> Value {
    json!({"metadata": {"name": kind.full_name()}, "spec": {
        "group": kind.group,
        "scope": if kind.namespaced { "Namespaced" } else { "Cluster" },
        "names": {"kind": kind.kind, "plural": kind.plural},
        "versions": [{"name": kind.version, "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}],
    }})
}

/// Whether a server that knows one of these kinds would look for the other in the wrong place.
pub(crate) fn clash(a: &Resource, b: &Resource) -> bool {
    a != b && a.group == b.group && (a.kind == b.kind || a.plural == b.plural)
}

impl Plane {
    /// Whether a scenario with these param kinds can start here without the wait.
    pub(crate) fn can_resolve(&self, kinds: &BTreeSet<Resource>) -> bool {
        kinds.is_empty()
            || !self.in_force.resolved_a_param_kind
            || *kinds == self.last_param_kinds
            || kinds.is_subset(&self.shown_kinds) && self.started.elapsed() < REMEMBERED_FOR
    }

    /// Shows the server the kinds, and takes them away again.
    pub(crate) async fn show_kinds(&mut self, kinds: Vec<Resource>) -> Result<()> {
        for kind in kinds {
            if !self.shown_kinds.iter().any(|shown| clash(shown, &kind)) {
                let created = self.send(&self.cluster.admin.clone(), &Resource::crds().create(stub_crd(&kind))).await?;
                self.shown_kinds.extend(created.is_success().then_some(kind));
            }
        }
        self.settle(Need::Kinds, true).await?;
        if let Some(kind) = self.shown_kinds.iter().next().cloned() {
            self.resolve_param_kind(&kind).await?;
            self.in_force.lingering = true;
        }
        self.last_param_kinds = self.shown_kinds.iter().take(1).cloned().collect();
        Ok(())
    }
}

/// The kinds of several scenarios, each once, in order.
pub(crate) fn all_of<'a>(scenarios: impl IntoIterator<Item = &'a Scenario>) -> Vec<Resource> {
    scenarios.into_iter().flat_map(of).dedup().collect()
}
