//! The custom params of mutating policies, whose CRD can go or be made again.
//!
//! The server keeps the cache of such a kind for as long as a bound policy takes it. No echo reads that cache.

use std::collections::HashMap;

use anyhow::Result;
use fencecheck_api::{Api, Discovery, Object, Resource};
use fencecheck_case::{Installed, MUTATING_POLICY};
use serde_json::{Value, json};

use super::kinds::Kinds;
use super::sentinel::{Rhythm, Sentinel};

/// For each custom kind that the scenario has had, as a `paramKind`, the uid of the CRD that such a cache would follow.
#[derive(Default)]
pub(crate) struct MutatorParams(HashMap<Value, String>);

impl MutatorParams {
    /// Every kind counts, since one program can both bind a policy and delete the CRD of its params.
    pub(super) fn note_crds(&mut self, crds: &[Value]) {
        for crd in crds {
            for kind in Resource::defined_by(crd) {
                let param_kind = json!({"apiVersion": kind.api_version(), "kind": kind.kind});
                self.0.entry(param_kind).or_insert_with(|| crd.uid().into());
            }
        }
    }

    /// Waits for each cache whose CRD was made again. After a 404 it lists again only seconds later.
    pub(super) async fn await_caches(&mut self, admin: &Api, installed: &Installed, kinds: &Kinds) -> Result<()> {
        let is_bound = |policy: &&Value| installed.mutating_bindings_of(policy.name()).next().is_some();
        for param_kind in installed.mutating_policies().iter().filter(is_bound).map(|it| &it["spec"]["paramKind"]) {
            let Some((followed, kind)) = self.0.get_mut(param_kind).zip(kinds.served.of(param_kind)) else { continue };
            let Some(crd) = kinds.crd_uid(kind) else { continue };
            // Until there is a param, an empty cache is right.
            if followed != crd
                && let Some(param) = admin.list_if_served(&kind.list("").metadata()).await?.first()
            {
                let mechanism = kinds.of_mechanism(MUTATING_POLICY);
                let sentinel = Sentinel::plant_for_param(admin, &mechanism, param_kind, param).await?;
                sentinel.await_answer(admin, &mut Rhythm::default()).await?;
                sentinel.helper.remove(admin).await?;
                *followed = crd.into();
            }
        }
        Ok(())
    }

    /// Whether the CRD of a policy's params has gone. The server may then find none, or fail to look for them.
    pub(crate) fn has_lost_its_crd(&self, policy: &Value, served: &Discovery) -> bool {
        let param_kind = &policy["spec"]["paramKind"];
        self.0.contains_key(param_kind) && served.of(param_kind).is_none()
    }
}
