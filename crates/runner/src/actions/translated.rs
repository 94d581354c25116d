//! Kyverno's and Gatekeeper's objects in an action. Where the server has no such kind, their translations are sent.

use anyhow::{Result, bail};
use fencecheck_api::Object;
use fencecheck_case::{Answer, Caveat, Outcome, Translation};
use fencecheck_engines::{Store, engine_of};
use fencecheck_manifest::Node;
use fencecheck_scenario::{Action, Manifests, Sending};
use itertools::Itertools;
use serde_json::Value;

use crate::session::Session;

/// The objects that are sent for some manifests, each with how. An engine's have had their `set` and `unset`.
pub(super) async fn to_send(
    session: &mut Session<'_>,
    action: &Action,
    manifests: &Manifests,
    nodes: Vec<Node>,
) -> Result<Vec<(Node, Sending)>> {
    let objects = nodes.iter().map(Node::json).collect_vec();
    let theirs = nodes.iter().zip(&objects).filter(|(_, object)| engine_of(object.group()).is_some()).collect_vec();
    if !theirs.is_empty() {
        session.plane.kind_named("namespaces").await?;
    }
    let served = Store::kinds_served(&session.discovery().resources, &objects);
    let is_left_alone = |object: &Value| Store::is_served(object, &served);
    let is_an_installation = action.installs_policies();
    if let Some((node, object)) = theirs.iter().find(|(_, object)| !is_an_installation && !is_left_alone(object)) {
        let cause = format!(
            "the server has no {}, so only the admin can apply its translation; to test who may write one, apply its CRD first",
            object.kind()
        );
        bail!(node.at.problem(cause));
    } else if !is_an_installation {
        return Ok(nodes.into_iter().map(|node| (node, manifests.sending)).collect());
    }
    let (change, storing, deleting) = match manifests.sending {
        deleting @ Sending::Delete(_) => (session.engines.delete(nodes, &is_left_alone)?, Sending::Apply, deleting),
        storing => {
            (session.engines.apply(nodes, manifests.options(), &is_left_alone)?, storing, Sending::Delete("Background"))
        }
    };
    let how = |node: &Node| if Translation::of(&node.json()).is_some() { Sending::Apply } else { storing };
    let stored = change.stored.into_iter().map(|node| (how(&node), node)).map(|(sending, node)| (node, sending));
    Ok(change.removed.into_iter().map(|node| (node, deleting)).chain(stored).collect())
}

/// Fails when what was not translated could have changed an answer. A refusal by another policy stands.
pub(super) fn require_a_verdict(session: &Session<'_>, action: &Action, answer: &Answer) -> Result<()> {
    let expectation = action.expectation();
    for caveat in answer.caveats.iter().filter(|_| !session.inquiry.is_setup) {
        if let Caveat::Untranslated { stand_in, gap } = caveat
            && (gap.mutates || answer.outcome == Outcome::Allowed || expectation.enforcers().contains(stand_in))
        {
            bail!("{}: this request is untested, as it could match what nothing here can judge.\n{gap}", action.at);
        }
    }
    Ok(())
}
