//! What the runner adds to a scenario's enforcers: a switch, and the authority of the webhooks that it runs.

use anyhow::{Result, bail};
use fencecheck_api::{Api, Object, Resource};
use fencecheck_case::{Mechanism, Service, client_configs};
use serde_json::Value;

use super::switches;

const TRIES_ON_CONFLICT: usize = 8;

/// The Services whose process presents a certificate of ours.
#[derive(Default)]
pub(crate) struct Trust {
    pub services: Vec<Service>,
    /// In base64.
    pub ca_bundle: String,
}

impl Trust {
    /// Gives our authority to each webhook on one of the Services, in a webhook configuration or a CRD.
    pub(crate) fn supply(&self, object: &mut Value) {
        for pointer in client_configs(object) {
            let config = object.pointer_mut(&pointer).expect("it was just found");
            if Service::named_by(config).is_some_and(|service| self.services.contains(&service)) {
                config["caBundle"] = self.ca_bundle.as_str().into();
            }
        }
    }
}

pub(super) fn add_switches(object: &mut Value, mechanism: &dyn Mechanism) {
    for (at, enforcer) in mechanism.enforcers_in(object).iter().enumerate() {
        object.pointer_mut(&mechanism.spec_pointer(at)).into_iter().for_each(|spec| switches::fit(spec, enforcer));
    }
}

/// Stores a change to an object, if it is one. False when the server will not have it.
pub(super) async fn amend(
    admin: &Api,
    kind: &Resource,
    name: &str,
    mut change: impl FnMut(&mut Value),
) -> Result<bool> {
    for _ in 0..TRIES_ON_CONFLICT {
        let Some(live) = admin.find(&kind.get("", name)).await? else { return Ok(false) };
        let mut changed = live.clone();
        change(&mut changed);
        if changed == live {
            return Ok(true);
        }
        let response = admin.send(&kind.replace(changed)).await?;
        if response.code != 409 {
            return Ok(response.is_success());
        }
    }
    bail!("{} keeps changing", kind.describe("", name))
}

/// Whether the server can look for a binding's params at all. `kind` is that of the policy's params, where it is served.
pub(crate) fn can_find_params(policy: &Value, binding: &Value, kind: Option<&Resource>) -> bool {
    !policy["spec"]["paramKind"].is_object()
        || kind.is_some_and(|kind| kind.namespaced || binding.text("/spec/paramRef/namespace").is_empty())
}
