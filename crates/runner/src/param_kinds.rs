//! Avoids the 30 s for which a server cannot find a `paramKind` whose CRD is new.
//!
//! The server lists its kinds when it first looks up a `paramKind`, and forgets the list every 30 s. So a server that
//! will run several scenarios is first shown a stand-in for each of their kinds. This only saves time: a scenario whose
//! kind the server does not know waits until it does.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use fencecheck_api::{Object, Resource};
use fencecheck_kinds::stub_crd;
use fencecheck_manifest::Node;
use fencecheck_scenario::Scenario;
use itertools::Itertools;

use crate::plane::{Need, Plane, install_echo};
use crate::reset::Baseline;

const REMEMBERED_FOR: Duration = Duration::from_secs(27);
/// More param kinds than a server could get through before it forgets them.
pub(crate) const SHOWN_AT_ONCE: usize = 20;

/// The custom kinds that a scenario both defines and uses as params.
pub(crate) fn of(scenario: &Scenario) -> BTreeSet<Resource> {
    let definitions = scenario.definitions.iter().map(Node::json).collect_vec();
    let is_param = |kind: &Resource| {
        let mut used = definitions.iter().map(|it| &it["spec"]["paramKind"]);
        used.any(|param| kind.is_kind_of(param) && kind.api_version() == param.text("/apiVersion"))
    };
    definitions.iter().flat_map(Resource::defined_by).filter(is_param).collect()
}

/// Whether a server that knows one of these kinds would look for the other in the wrong place.
fn clash(a: &Resource, b: &Resource) -> bool {
    a != b && a.group == b.group && (a.kind == b.kind || a.plural == b.plural)
}

/// The param kinds that one server knows.
pub(crate) struct ParamKinds {
    shown: BTreeSet<Resource>,
    /// Those of the last scenario that had any.
    last: BTreeSet<Resource>,
    started: Instant,
}

impl ParamKinds {
    pub(crate) fn new() -> Self {
        Self { shown: BTreeSet::new(), last: BTreeSet::new(), started: Instant::now() }
    }

    pub(crate) fn were_used(&self) -> bool {
        !self.last.is_empty()
    }

    /// Whether a scenario with these param kinds can start here without the wait.
    pub(crate) fn can_resolve(&self, plane: &Plane, kinds: &BTreeSet<Resource>) -> bool {
        kinds.is_empty()
            || !plane.echoes.has_resolved_a_kind
            || *kinds == self.last
            || kinds.is_subset(&self.shown) && self.started.elapsed() < REMEMBERED_FOR
    }

    /// Makes ready for a scenario with `kinds`, and for those that follow it where there is a baseline to return to.
    pub(crate) async fn prepare(
        &mut self,
        plane: &mut Plane,
        baseline: Option<&Baseline>,
        kinds: BTreeSet<Resource>,
        upcoming: &[Resource],
    ) -> Result<()> {
        if kinds.is_empty() {
            return Ok(());
        }
        let later = upcoming.iter().filter(|kind| !kinds.contains(kind)).take(SHOWN_AT_ONCE).collect_vec();
        // A scenario's own kinds are all served before its first policy looks one up.
        if let Some(baseline) = baseline.filter(|_| !later.is_empty() && !plane.echoes.has_resolved_a_kind) {
            self.show(plane, later.into_iter().rev().chain(&kinds)).await?;
            baseline.restore(plane).await?;
        }
        // The server must drop its cache of a kind whose CRD is about to be made anew.
        if !kinds.is_disjoint(&self.last) {
            plane.settle(Need::All, true).await?;
        }
        self.last = kinds;
        Ok(())
    }

    /// A server that looks up one `paramKind` remembers every kind that it serves at that moment.
    async fn show(&mut self, plane: &mut Plane, kinds: impl Iterator<Item = &Resource>) -> Result<()> {
        let admin = plane.admin().clone();
        for kind in kinds {
            if !self.shown.iter().any(|shown| clash(shown, kind))
                && plane.send(&admin, &Resource::crds().create(stub_crd(kind))).await?.is_success()
            {
                self.shown.insert(kind.clone());
            }
        }
        plane.settle(Need::Kinds, true).await?;
        self.last = self.shown.iter().take(1).cloned().collect();
        for kind in &self.last {
            let echo = install_echo(&admin, kind).await?;
            plane.await_reload().await?;
            echo.remove(&admin).await?;
            plane.echoes.has_resolved_a_kind = true;
            plane.pending.lingering = true;
        }
        Ok(())
    }
}
