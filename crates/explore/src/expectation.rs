//! The server's answer to a case, as a scenario's `expect`.

use fencecheck_api::Object;
use fencecheck_case::{BindingAction, Installed, Judgement, Ruling, comparable_result, differences, is_droppable};
use itertools::Itertools;
use serde_json::{Map, Value, json};

use crate::stage::Answered;

/// A claim quotes so much of a message.
const LONGEST_MESSAGE: usize = 80;

/// `None` where the answer is a fault, or could differ from run to run. `mutators` are the searched mutating policies.
pub(crate) fn expectation(installed: &Installed, answered: &Answered, mutators: &[&str]) -> Option<Value> {
    let judgement = &answered.reply.judgement;
    let key = match judgement.verdict {
        Ruling::Untested | Ruling::Errored => return None,
        Ruling::Allowed => return Some(untouched(installed, mutators)),
        Ruling::Mutated => return mutation(answered),
        Ruling::Warned if is_droppable(&judgement.first.message) => return None,
        Ruling::Warned => "warned",
        Ruling::Audited => "audited",
        Ruling::Refused => "refused",
    };
    Some(json!({key: objector(installed, judgement)?}))
}

fn untouched(installed: &Installed, mutators: &[&str]) -> Value {
    match mutators {
        [policy, ..] => json!({"notMutated": {"policy": policy}}),
        [] if installed.count(BindingAction::Warn) > 0 => json!({"noWarnings": true}),
        [] => "allowed".into(),
    }
}

fn objector(installed: &Installed, judgement: &Judgement) -> Option<Value> {
    if judgement.first.enforcer.as_ref().is_some_and(|enforcer| installed.rego_of(enforcer).is_some()) {
        return Some(json!({"webhook": judgement.first.policy}));
    }
    let (policy, message) = (installed.policy(&judgement.first.policy)?, &judgement.first.message);
    let mut claim = json!({"policy": policy.name()});
    if policy.list("/spec/validations").iter().any(|validation| validation.text("/message").trim() == message) {
        claim["message"] = format!("{message:.LONGEST_MESSAGE$}").trim().into();
    }
    Some(claim)
}

fn mutation(Answered { reply, unmutated, subresource }: &Answered) -> Option<Value> {
    let mut claim = json!({"mutated": {"policy": reply.judgement.first.enforcer.as_ref()?.policy()?}});
    let [before, after] =
        [&unmutated.as_ref()?.0, &reply.body].map(|object| comparable_result(object, &Value::Null, subresource));
    let is_the_same_object = before.name() == after.name() && before.kind() == after.kind();
    let changed = differences(&before, &after).into_iter().filter(|_| is_the_same_object).collect_vec();
    // A value with a name that the server made up is not the same twice.
    let is_steady = |path: &str, value: &Value| reply.body.pointer(path) == Some(value);
    let fields: Map<_, _> = changed
        .into_iter()
        .filter_map(|changed| Some((changed.path, changed.second?)))
        .filter(|(path, value)| is_steady(path, value))
        .collect();
    if !fields.is_empty() {
        claim["fields"] = fields.into();
    }
    Some(claim)
}
