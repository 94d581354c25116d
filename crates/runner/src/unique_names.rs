//! The server keeps one object of a name, so a second one that differs would silently undo the first.

use std::collections::HashMap;

use fencecheck_api::{Object, Resource, selects};
use fencecheck_case::{Translation, is_enforcer};
use fencecheck_manifest::{Node, Problem};
use fencecheck_policy::{Input, Reads};
use itertools::Itertools;
use serde_json::Value;

fn is_a_param(object: &Value, enforcers: &[&Value]) -> bool {
    let takes_it = |policy: &&Value| {
        let bindings = enforcers.iter().filter(|it| it["spec"]["policyName"] == policy.name());
        let wanted = bindings.map(|binding| &binding["spec"]["paramRef"]).collect_vec();
        let is_wanted =
            |it: &&Value| it["name"] == object.name() || it["selector"].is_object() && selects(&it["selector"], object);
        wanted.is_empty() || wanted.iter().any(is_wanted)
    };
    enforcers.iter().filter(|it| it["spec"]["paramKind"]["kind"] == object.kind()).any(takes_it)
}

fn could_read_namespaces(enforcer: &Value) -> bool {
    let places = ["/spec/matchConstraints", "/spec/matchResources"].into_iter().filter_map(|at| enforcer.pointer(at));
    places.chain(enforcer.list("/webhooks")).any(|it| it["namespaceSelector"].is_object())
        || Reads::of(enforcer).may_read(Input::Namespace, &[])
}

fn contradicts(one: &Value, other: &Value) -> bool {
    if Resource::namespaces().is_kind_of(one) {
        // Their labels add up.
        let mut labels = one["metadata"]["labels"].as_object().into_iter().flatten();
        return labels.any(|(key, value)| other.label(key).is_some_and(|theirs| value != theirs));
    }
    let keys = [one, other].into_iter().filter_map(Value::as_object).flat_map(|fields| fields.keys());
    keys.filter(|key| !["apiVersion", "metadata", "status"].contains(&key.as_str())).any(|key| one[key] != other[key])
        || Translation::hidden_logic(one) != Translation::hidden_logic(other)
}

/// Fails on two different policies, bindings or webhook configurations of one name, or two that those read.
pub fn require_unique_names(nodes: &[Node]) -> Result<(), Problem> {
    let objects = nodes.iter().map(Node::json).collect_vec();
    let enforcers = objects.iter().filter(|it| is_enforcer(it)).collect_vec();
    let reads_namespaces = enforcers.iter().any(|it| could_read_namespaces(it));
    let is_read = |it: &Value| is_a_param(it, &enforcers) || reads_namespaces && Resource::namespaces().is_kind_of(it);
    let mut earlier: HashMap<_, Vec<(&Node, &Value)>> = HashMap::new();
    for (node, object) in nodes.iter().zip(&objects).filter(|(_, it)| is_enforcer(it) || is_read(it)) {
        let (kind, name) = (object.kind(), object.name());
        let is_namespaced = !is_enforcer(object) && !Resource::namespaces().is_kind_of(object);
        let namespace = Some(object.namespace()).filter(|it| is_namespaced && *it != "default").unwrap_or_default();
        let namesakes = earlier.entry((object.group(), kind, namespace, name)).or_default();
        if let Some((first, _)) = namesakes.iter().find(|(_, other)| !name.is_empty() && contradicts(object, other)) {
            let kind = Translation::of(object).map_or(kind.into(), |translation| translation.kind);
            let cause = format!("this {kind} differs from the one at {}, and both are called `{name}`", first.at);
            return Err(node.at.problem(cause).unquoted());
        }
        namesakes.push((node, object));
    }
    Ok(())
}
