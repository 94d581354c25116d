//! Lists every kind by label, and says what it could not list.

use std::cell::RefCell;

use anyhow::Result;
use fencecheck_api::{Api, Object, Request, Resource, Response};
use futures::{StreamExt, stream};
use indicatif::ProgressBar;
use serde_json::Value;

use crate::terminal::progress;
use crate::{APPLIED_HASH, IN_FLIGHT, KEEP, LABEL};

/// The estate that an object belongs to: the one in its label, unless it has an owner.
pub(crate) fn estate_of(object: &Value) -> Option<&str> {
    object.label(LABEL).filter(|_| !object.is_owned())
}

/// Whether its annotation keeps an object from being destroyed. A misspelt value keeps it too.
pub(crate) fn is_kept(object: &Value) -> bool {
    object["metadata"]["annotations"].get(KEEP).is_some_and(|value| value != "false")
}

/// Controllers copy a Service's labels to its Endpoints, and a StatefulSet's to its volume claims, and set no owner.
/// Nothing on such a copy is sure to give it away on every version, so these two kinds count only when we applied them.
pub(crate) fn may_be_a_copy(kind: &Resource, object: &Value) -> bool {
    matches!(kind.full_name().as_str(), "endpoints" | "persistentvolumeclaims")
        && object["metadata"]["annotations"].get(APPLIED_HASH).is_none()
}

/// Sends the lists, handing over each object. Returns the lists that the server refused.
pub(crate) async fn sweep(
    api: &Api,
    lists: Vec<Request>,
    visit: impl FnMut(&Request, Value),
) -> Result<Vec<(Request, Response)>> {
    let bar: ProgressBar = progress("listing", lists.len());
    let visit = &RefCell::new(visit);
    let list = |request: Request| async move {
        let listed: Result<()> = api.for_each(&request, |object| visit.borrow_mut()(&request, object)).await;
        (request, listed)
    };
    let mut answers = stream::iter(lists).map(list).buffer_unordered(IN_FLIGHT);
    let mut refused: Vec<(Request, Response)> = Vec::new();
    while let Some((request, listed)) = answers.next().await {
        bar.inc(1);
        if let Err(error) = listed {
            refused.push((request, error.downcast()?));
        }
    }
    refused.sort_by_key(|(request, _)| (request.resource.full_name(), request.namespace.clone()));
    Ok(refused)
}

/// The names of what a sweep could not see, each once.
pub(crate) fn unseen(refused: &[(Request, Response)], unavailable_groups: &[String]) -> Vec<String> {
    let mut names: Vec<String> = refused.iter().map(|(request, _)| request.resource.full_name()).collect();
    names.dedup();
    names.extend(unavailable_groups.iter().map(|group| format!("{group} (not answering)")));
    names
}
