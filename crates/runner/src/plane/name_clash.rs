//! A CRD that waits for names which another holds. Once they are free, it is established with no write to it.

use anyhow::Result;
use fencecheck_api::{Api, Object, Resource};
use itertools::Itertools;
use serde_json::Value;

/// The server's own finalizer, which deletes a CRD's objects.
const CLEANUP: &str = "customresourcecleanup.apiextensions.k8s.io";

/// Whether a CRD was refused its names, and one among `all` is going to keep one of them.
pub(super) async fn is_blocked(admin: &Api, crd: &Value, all: &[Value]) -> Result<bool> {
    if !crd.list("/status/conditions").iter().any(|it| it["type"] == "NamesAccepted" && it["status"] == "False") {
        return Ok(false);
    }
    for holder in all.iter().filter(|other| holds_a_name_of(other, crd)) {
        if !is_about_to_go(admin, holder).await? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn holds_a_name_of(holder: &Value, crd: &Value) -> bool {
    let (held, wanted) = (names(&holder["status"]["acceptedNames"]), names(&crd["spec"]["names"]));
    holder.name() != crd.name()
        && holder["spec"]["group"] == crd["spec"]["group"]
        && held.iter().zip(&wanted).any(|(held, wanted)| held.iter().any(|name| wanted.contains(name)))
}

/// The names of the resource, and those of its kinds. A name clashes only with one of its own sort.
fn names(names: &Value) -> [Vec<&str>; 2] {
    let of = |keys: [&str; 2]| keys.map(|key| &names[key]).into_iter().filter_map(Value::as_str);
    let short = names.list("/shortNames").iter().filter_map(Value::as_str);
    [of(["plural", "singular"]).chain(short).collect_vec(), of(["kind", "listKind"]).collect_vec()]
}

/// Whether a CRD is deleted, and no finalizer on it or on its objects can keep it.
async fn is_about_to_go(admin: &Api, crd: &Value) -> Result<bool> {
    if !crd.is_terminating() || crd.list("/metadata/finalizers").iter().any(|it| it != CLEANUP) {
        return Ok(false);
    }
    let Some(kind) = Resource::defined_by(crd).pop() else { return Ok(false) };
    let objects = admin.list_if_served(&kind.list("").metadata()).await?;
    Ok(objects.iter().all(|object| object.list("/metadata/finalizers").is_empty()))
}
