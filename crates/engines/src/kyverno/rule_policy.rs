//! ClusterPolicy and Policy. Their rules become the validations of one native policy.

use fencecheck_case::Obstacle;
use fencecheck_manifest::{Node, Problem};
use itertools::Itertools;
use serde_json::json;

use super::controllers::{Controllers, PodVariables};
use super::matching::Subject;
use super::rule::{Checks, Rule, Shared, names_with_autogen, shortened};
use crate::cel::{Test, all};
use crate::document::{Document, Sort};
use crate::native::{INPUTS, Native, Outcome, conjunction, expression_of, free_name, guard, named};
use crate::rules::Rules;
use crate::store::Store;
use crate::written::{Fields, Hindrance, Obstacled, Translated, attempt, derived, list, set};

const AUTOGEN: &str = "pod-policies.kyverno.io/autogen-controllers";
const FIELDS: &str = "rules validationFailureAction validationFailureActionOverrides failurePolicy background admission \
                      applyRules emitWarning schemaValidation webhookTimeoutSeconds webhookConfiguration useServerSideApply \
                      mutateExistingOnPolicyUpdate generateExisting generateExistingOnPolicyUpdate";

struct Translator<'a> {
    document: &'a Document,
    store: &'a Store,
    controllers: Controllers,
    pods: PodVariables,
}

fn rules_of<'a>(document: &'a Document, store: &'a Store) -> Result<Vec<Rule<'a>>, Problem> {
    let spec = document.spec()?;
    if !spec.has("rules") {
        return Err(spec.at_key("rules").problem("this policy has no `rules`"));
    }
    spec.mappings("rules")?.iter().map(|node| Rule::read(node, document, store)).collect()
}

/// The engine looks each kind up in the annotation, so `all` there names none.
fn controllers_of(document: &Document, rules: &[Rule<'_>]) -> Controllers {
    let is_on = !rules.iter().any(Rule::prevents_autogen) && rules.iter().any(Rule::calls_for_autogen);
    let chosen = document.object["metadata"]["annotations"][AUTOGEN].as_str();
    Controllers::chosen(|kind| is_on && chosen.is_none_or(|chosen| chosen.split(',').contains(&kind.kind.as_str())))
}

/// A ClusterPolicy or a Policy with only the rule that a result of `kyverno test` names. Autogen stays as it was.
pub fn with_one_rule(policy: &Node, name: &str) -> Option<Node> {
    let document = Document { node: policy.clone(), object: policy.json(), sort: Sort::RulePolicy, is_enforced: false };
    let store = Store::default();
    let rules = rules_of(&document, &store).ok()?;
    let is_it =
        |rule: &&Rule<'_>| names_with_autogen(rule.name).iter().any(|own| own == name || shortened(own) == name);
    let (rule, mut copy) = (rules.iter().find(is_it)?, policy.clone());
    if controllers_of(&document, &rules).are_none() && !controllers_of(&document, std::slice::from_ref(rule)).are_none()
    {
        let mut metadata = document.object["metadata"].clone();
        metadata["annotations"][AUTOGEN] = "none".into();
        set(&mut copy, "metadata", derived(metadata, document.at_its_name()));
    }
    let mut spec = policy.get("spec")?.clone();
    set(&mut spec, "rules", list(vec![rule.node.clone()], &rule.node.at));
    set(&mut copy, "spec", spec);
    Some(copy)
}

pub(super) fn translate<'a>(document: &'a Document, store: &'a Store) -> Result<Outcome<'a>, Problem> {
    if document.spec()?.flag("admission")? == Some(false) {
        return super::not_in_admission(document);
    }
    let mut rules = rules_of(document, store)?;
    let controllers = controllers_of(document, &rules);
    rules.iter_mut().for_each(|rule| rule.add_controllers(&controllers));
    let authors =
        rules.iter().filter_map(|rule| rule.cel()?.get("variables")).flat_map(Node::items).cloned().collect_vec();
    let translator = Translator { document, store, controllers, pods: PodVariables::beside(&authors) };
    let (mut outcome, mut kept, mut stand_ins) = (Outcome::default(), Vec::new(), Vec::new());
    for rule in &rules {
        if !rule.is_in_admission() || rule.sent().0.is_empty() {
            outcome.losses.push(format!(
                "{}: {} has no say in admission, and was left out",
                rule.node.at,
                translator.words(rule)
            ));
            continue;
        }
        match attempt(
            translator
                .require_independence(rule, rules.len())
                .and_then(|()| translator.native(&[(rule, Test::Is(true))], true)),
        )? {
            Ok(_) => kept.push((rule, rule.is_enforced()?)),
            Err(why) => stand_ins.push(translator.stand_in(rule, why)),
        }
    }
    for is_enforced in [true, false] {
        let parts = kept.iter().map(|(rule, test)| (*rule, if is_enforced { test.clone() } else { !test.clone() }));
        let parts = parts.filter(|(_, when)| *when != Test::Is(false)).collect_vec();
        match attempt(translator.native(&parts, is_enforced))? {
            _ if parts.is_empty() => {}
            Ok(native) => outcome.natives.push(native),
            Err(why) => stand_ins.extend(parts.iter().map(|(rule, _)| translator.stand_in(rule, why.clone()))),
        }
    }
    outcome.natives.extend(stand_ins);
    Ok(outcome)
}

impl<'a> Translator<'a> {
    fn words(&self, rule: &Rule<'_>) -> String {
        format!("rule {} of {}", rule.name, self.document.words())
    }

    /// A rule has to mean the same beside the others, in a policy that has one kind of params.
    fn require_independence(&self, rule: &Rule<'_>, count: usize) -> Translated<()> {
        let spec = self.document.spec()?;
        spec.has_only(FIELDS)?;
        match rule.cel().filter(|cel| cel.has("paramKind")) {
            _ if count > 1 && spec.one_of("applyRules", &["All", "One"])? == "One" => {
                Err(Obstacle::Other
                    .at(spec.at_key("applyRules"), "`applyRules: One` makes it depend on the other rules"))
            }
            Some(cel) if count > 1 => {
                Err(Obstacle::Other.at(cel.at_key("paramKind"), "it takes params, and is one of several rules"))
            }
            _ => Ok(()),
        }
    }

    fn stand_in(&self, rule: &Rule<'_>, why: Hindrance) -> Native<'a> {
        let (sent, at) = (rule.sent(), rule.node.at_key("match"));
        let mut matching = Native::ruled_by(self.document, &sent, at);
        matching.require("match", &rule.matches(Subject { sent: &sent, is_old: false }).unwrap_or(Test::Is(true)), at);
        let mut settings = self.document.object["spec"].clone();
        settings["rules"] = rule.node.json();
        let exceptions =
            self.store.of_sort(Sort::RuleException).map(|exception| &exception.object["spec"]).collect_vec();
        let original = json!([settings, exceptions, self.controllers.0.iter().map(|it| &it.kind).collect_vec()]);
        matching.as_stand_in(self.words(rule), why, rule.mutates(), &original)
    }

    /// The rules that are enforced, or those that audit, each with where it does so.
    fn native(&self, parts: &[(&Rule<'_>, Test)], is_enforced: bool) -> Translated<Native<'a>> {
        let (document, spec) = (self.document, self.document.spec()?);
        let sent: Rules = parts.iter().map(|(rule, _)| rule.sent()).collect();
        let mut native =
            Native::ruled_by(document, &sent, parts.first().map_or(&spec.at, |(rule, _)| rule.node.at_key("match")));
        for condition in spec
            .mapping("webhookConfiguration")?
            .map(|it| it.mappings("matchConditions"))
            .transpose()?
            .unwrap_or_default()
        {
            expression_of(condition, "expression", &INPUTS[..3])?;
            native.conditions.push(condition.clone());
        }
        for (rule, when) in parts {
            let checks =
                rule.checks(&Shared { sent: &sent, pods: &self.pods, variables: &native.variables, is_enforced })?;
            let subject = Subject { sent: &sent, is_old: false };
            let is_its_operation = Test::Is(!sent.has("DELETE") || rule.sent().has("DELETE"));
            let is_its_operation =
                crate::cel::any([is_its_operation, !crate::cel::is_among("request.operation", &["DELETE"])]);
            let applies = all([is_its_operation, rule.matches(subject)?, when.clone(), !rule.is_excepted(subject)?]);
            add_rule(&mut native, rule, applies, checks, parts.len() == 1);
        }
        let items =
            [&native.variables, &native.validations, &native.audit_annotations].into_iter().flatten().collect_vec();
        let pods = self.pods.used_by(&items, &self.controllers, document.at_its_kind());
        native.variables.splice(0..0, pods);
        let actions = match (is_enforced, spec.flag("emitWarning")?) {
            (true, _) => &["Deny"][..],
            (_, Some(true)) => &["Audit", "Warn"],
            _ => &["Audit"],
        };
        let actions = derived(actions, spec.at_key("validationFailureAction"));
        Ok(Native { actions, suffix: if is_enforced { "" } else { "audited" }, ..native })
    }
}

/// The only rule is the policy's own match. One of several stands in front of its expressions.
fn add_rule(native: &mut Native<'_>, rule: &Rule<'_>, applies: Test, mut checks: Checks, is_alone: bool) {
    let at = rule.node.at_key("match");
    native.variables.append(&mut checks.variables);
    if is_alone {
        native.require("match", &applies, at);
        native.conditions.append(&mut checks.preconditions);
        native
            .settings
            .extend(rule.cel().and_then(|cel| cel.field("paramKind")).map(|kind| ("paramKind", kind.clone())));
        native.param_ref = rule.cel().and_then(|cel| cel.field("paramRef")).cloned();
    }
    let applies = all([applies, conjunction(&checks.preconditions)]);
    if !is_alone && applies != Test::Is(true) {
        let words = rule.name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let name = free_name(
            &format!("matches{}", words.map(|it| it[..1].to_uppercase() + &it[1..]).join("")),
            &native.variables,
        );
        native.variables.push(named(&name, applies.text(), at));
        let test = format!("variables.{name}");
        checks.validations.iter_mut().for_each(|it| guard(it, "expression", &test, "true"));
        checks.audit_annotations.iter_mut().for_each(|it| guard(it, "valueExpression", &test, "''"));
    }
    native.validations.append(&mut checks.validations);
    native.audit_annotations.append(&mut checks.audit_annotations);
}
