//! The copies that show how far a request gets in a policy and one binding. Each has one more part than the one before.

use fencecheck_api::Object;
use fencecheck_case::{Part, Reach};
use fencecheck_policy::{Input, Reads, one_line};
use itertools::Itertools;
use serde_json::{Value, json};

use super::opinion::on_one_line;

pub(super) const ADMITTED: &str = "admitted";
pub(super) const IN_SCOPE: &str = "in scope";
const HAS_PARAMS: &str = "has params";
const RAN: &str = "ran";
const FAILED: &str = "failed";
const PASSED: &str = "passed";
const NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// The specs of a policy and a binding that match just the requests which get as far as `name`.
pub(super) struct Stage {
    pub name: String,
    pub policy: Value,
    pub binding: Value,
}

impl Stage {
    fn new(name: impl Into<String>, constraints: Value, resources: Value) -> Self {
        let policy = json!({"matchConstraints": constraints, "failurePolicy": "Ignore", "matchConditions": []});
        Self { name: name.into(), policy, binding: json!({"matchResources": resources}) }
    }

    fn with_conditions(mut self, conditions: impl IntoIterator<Item = String>) -> Self {
        let condition = |(number, expression)| json!({"name": format!("condition-{number}"), "expression": expression});
        self.policy["matchConditions"] = conditions.into_iter().enumerate().map(condition).collect();
        self
    }
}

/// A validation that warns with `stage` when the expression is false, and is silent when it is true or fails.
fn unless(expression: &str, stage: &str) -> Value {
    json!({"expression": expression, "message": stage})
}

fn stage(owner: &str, part: Part) -> String {
    format!("{owner} {}", part.key())
}

fn condition_stage(number: usize) -> String {
    format!("condition {number}")
}

fn parts_of(matching: &Value) -> impl Iterator<Item = Part> {
    let is_given = |value: &Value| value.as_object().is_some_and(|map| !map.is_empty()) || !value.list("").is_empty();
    Part::ALL.into_iter().filter(move |part| is_given(&matching[part.key()]))
}

/// `matching` with the parts up to and including one, or null when it has none.
fn up_to(matching: &Value, last: Part) -> Value {
    let mut kept = Value::Null;
    for part in parts_of(matching).filter(|part| *part as u8 <= last as u8) {
        kept[part.key()] = matching[part.key()].clone();
        kept["matchPolicy"] = matching["matchPolicy"].clone();
    }
    kept
}

fn whole(matching: &Value) -> Value {
    up_to(matching, Part::ObjectSelector)
}

fn conditions(policy: &Value) -> impl Iterator<Item = String> {
    policy.list("/spec/matchConditions").iter().map(|condition| one_line(condition.text("/expression")))
}

/// Every stage up to the one at which the enforcer itself runs, which is the last.
pub(super) fn stages(policy: &Value, binding: &Value) -> Vec<Stage> {
    let (constraints, resources) = (&policy["spec"]["matchConstraints"], &binding["spec"]["matchResources"]);
    let of_policy = |part| Stage::new(stage("policy", part), up_to(constraints, part), Value::Null);
    let of_binding = |part| Stage::new(stage("binding", part), whole(constraints), up_to(resources, part));
    let with_params = |name: String| {
        let mut stage = Stage::new(name, whole(constraints), whole(resources));
        if policy["spec"]["paramKind"].is_object() {
            stage.policy["paramKind"] = policy["spec"]["paramKind"].clone();
            stage.binding["paramRef"] = binding["spec"]["paramRef"].clone();
        }
        stage
    };
    let is_false =
        |(number, condition)| with_params(condition_stage(number)).with_conditions([format!("!({condition})")]);
    (parts_of(constraints).map(of_policy))
        .chain(parts_of(resources).map(of_binding))
        .chain([with_params(HAS_PARAMS.into())])
        .chain(conditions(policy).enumerate().map(is_false))
        .chain([with_params(RAN.into()).with_conditions(conditions(policy))])
        .collect()
}

/// The stage that leaves out all that could be otherwise on the user's cluster: params, a namespace's labels, a dry run.
pub(super) fn in_scope(policy: &Value, binding: &Value) -> Stage {
    let by_name_alone = |matching: &Value| {
        let (mut matching, selector) = (matching.clone(), &matching["namespaceSelector"]);
        let terms = selector.list("/matchExpressions").iter().filter(|term| term["key"] == NAME_LABEL).cloned();
        let named = selector["matchLabels"].get(NAME_LABEL);
        let terms = terms.chain(named.map(|name| json!({"key": NAME_LABEL, "operator": "In", "values": [name]})));
        matching["namespaceSelector"] = Some(terms.collect_vec())
            .filter(|terms| !terms.is_empty())
            .map(|terms| json!({"matchExpressions": terms}))
            .into();
        whole(&matching)
    };
    let is_certain = |condition: &String| {
        let reads = Reads::of_condition(condition);
        !reads.dry_run() && !reads.may_read(Input::Params(0), &[]) && !reads.may_read(Input::Namespace, &[])
    };
    let (constraints, resources) = (&policy["spec"]["matchConstraints"], &binding["spec"]["matchResources"]);
    Stage::new(IN_SCOPE, by_name_alone(constraints), by_name_alone(resources))
        .with_conditions(conditions(policy).filter(is_certain))
}

/// The copies that say each stage as a warning, and then what the validations came to.
pub(super) fn specs(policy: &Value, binding: &Value) -> Vec<(Value, Value)> {
    let everything = json!({"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*/*"], "operations": ["*"]});
    let admitted = Stage::new(ADMITTED, json!({"resourceRules": [everything]}), Value::Null);
    let warning = |Stage { name, mut policy, binding }: Stage| {
        policy["validations"] = json!([unless("false", &name)]);
        (policy, binding)
    };
    let mut specs = [admitted].into_iter().chain(stages(policy, binding)).map(warning).collect_vec();

    let (own, (last, _)) = (on_one_line(policy), specs.last_mut().expect("there is a last stage"));
    let validations = own.list("/validations").iter().map(|it| format!("({})", it.text("/expression")));
    let all_pass = validations.chain(["true".into()]).join(" && ");
    last["variables"] = own["variables"].clone();
    last["validations"] =
        json!([unless("false", RAN), unless(&all_pass, FAILED), unless(&format!("!({all_pass})"), PASSED)]);
    specs
}

/// The first of [`stages`] that was not heard from.
pub(super) fn read_matching(policy: &Value, binding: &Value, stages: &[&str]) -> Reach {
    let heard = |stage: &str| stages.contains(&stage);
    let missed = |owner: &str, matching: &Value| parts_of(matching).find(|part| !heard(&stage(owner, *part)));
    let mut conditions = policy.list("/spec/matchConditions").iter().enumerate();
    if !heard(ADMITTED) {
        Reach::NotAdmitted
    } else if let Some(part) = missed("policy", &policy["spec"]["matchConstraints"]) {
        Reach::Constraints(part)
    } else if let Some(part) = missed("binding", &binding["spec"]["matchResources"]) {
        Reach::Binding(binding.name().into(), part)
    } else if !heard(HAS_PARAMS) {
        Reach::NoParams(binding.name().into())
    } else if heard(RAN) {
        Reach::Matched
    } else {
        let unmet = conditions.find(|(number, _)| heard(&condition_stage(*number)));
        unmet.map_or(Reach::ConditionError, |(_, condition)| Reach::Condition(condition.text("/name").into()))
    }
}

/// The same of [`specs`].
pub(crate) fn read(policy: &Value, binding: &Value, stages: &[&str]) -> Reach {
    match read_matching(policy, binding, stages) {
        Reach::Matched if stages.contains(&FAILED) => {
            let actions = binding.texts("/spec/validationActions").into_iter().map(String::from);
            Reach::Failed(binding.name().into(), actions.collect())
        }
        Reach::Matched if stages.contains(&PASSED) => Reach::Passed,
        Reach::Matched => Reach::ValidationError,
        stopped => stopped,
    }
}
