//! Makes every mutant of one policy or binding.

use std::ops::Range;
use std::rc::Rc;

use fencecheck_api::{Object, Resource};
use fencecheck_case::{Gap, default_message};
use fencecheck_engines::is_the_engines_own;
use fencecheck_manifest::{Node, extent, written_range};
use fencecheck_policy::{Operator, edits, one_line, patch_edits};
use itertools::Itertools;
use jsonptr::Pointer;
use serde_json::{Value, json};

use crate::mutant::Mutant;

const OPERATIONS: [&str; 3] = ["CREATE", "UPDATE", "DELETE"];

const NEEDS_REFUSAL: &str = "Add a write that must be refused, and that only this part refuses.";
const NEEDS_EXEMPTION: &str = "Add a write that must be allowed, and that only this part exempts.";
const NEEDS_RESULT: &str = "Add `fields` or `equals` on what this part writes.";
const NEEDS_EITHER: &str = "Add a write whose verdict turns on this part of the expression.";

fn is_one_of(object: &Value, suffix: &str) -> bool {
    let family = object.kind().strip_suffix(suffix);
    object.group() == Resource::policies().group && matches!(family, Some("Validating" | "Mutating"))
}

fn is_policy(object: &Value) -> bool {
    is_one_of(object, "AdmissionPolicy")
}

/// The name of the policy that a policy or binding is about. A stand-in is none.
pub(crate) fn policy_name(object: &Value) -> Option<&str> {
    if Gap::of(object).is_some() {
        return None;
    } else if is_policy(object) {
        return Some(object.name());
    }
    is_one_of(object, "AdmissionPolicyBinding").then(|| object.text("/spec/policyName"))
}

pub(crate) fn mutants_of(node: &Node) -> Vec<Mutant> {
    let mut maker: Maker = Maker { node, original: Rc::new(node.json()), mutants: Vec::new() };
    if is_policy(&maker.original) {
        maker.policy();
    } else {
        maker.binding();
    }
    let mut mutants: Vec<Mutant> = maker.mutants;
    mutants.sort_by_key(|mutant| mutant.at.range.start);
    // An accepted mutant is named by its description, so no two may share one.
    let plain: Vec<String> = mutants.iter().map(|mutant| mutant.description.clone()).collect();
    for (at, mutant) in mutants.iter_mut().enumerate() {
        let earlier: usize = plain[..at].iter().filter(|it| **it == plain[at]).count();
        if earlier > 0 {
            mutant.description += &format!(" (#{})", earlier + 1);
        }
    }
    mutants
}

fn for_a_mutator(advice: &'static str) -> &'static str {
    if advice == NEEDS_REFUSAL {
        "Add a write that must be mutated, and that only this part takes in."
    } else if advice == NEEDS_EXEMPTION {
        "Add a write that must be `notMutated`, and that only this part exempts."
    } else {
        advice
    }
}

struct Maker<'a> {
    node: &'a Node,
    original: Rc<Value>,
    mutants: Vec<Mutant>,
}

/// One change: a new value at a pointer, or none.
struct Change {
    operator: &'static str,
    what: String,
    advice: &'static str,
    value: Option<Value>,
}

fn dropping(operator: &'static str, what: impl Into<String>, advice: &'static str) -> Change {
    Change { operator, what: what.into(), advice, value: None }
}

impl Maker<'_> {
    fn pointers(&self, list: &str) -> Vec<String> {
        (0..self.original.list(list).len()).map(|at| format!("{list}/{at}")).collect()
    }

    fn policy(&mut self) {
        self.matching("/spec/matchConstraints");
        if self.original["spec"]["failurePolicy"] == "Fail" {
            let advice: &str = "Add a write that makes an expression fail, and expect `errored`.";
            self.add(
                "/spec/failurePolicy",
                Change { value: Some(json!("Ignore")), ..dropping("fail-to-ignore", "Fail to Ignore", advice) },
            );
        }
        for pointer in self.pointers("/spec/validations") {
            self.add(&pointer, dropping("drop-validation", "drop the validation", NEEDS_REFUSAL));
        }
        for pointer in self.pointers("/spec/mutations") {
            self.add(&pointer, dropping("drop-mutation", "drop the mutation", NEEDS_RESULT));
            ["jsonPatch", "applyConfiguration"]
                .iter()
                .for_each(|key| self.expression(&format!("{pointer}/{key}/expression")));
        }
        for pointer in self.pointers("/spec/matchConditions") {
            self.add(&pointer, dropping("drop-match-condition", "drop the match condition", NEEDS_EXEMPTION));
        }
        for pointer in
            ["/spec/matchConditions", "/spec/variables", "/spec/validations"].map(|list| self.pointers(list)).concat()
        {
            self.expression(&format!("{pointer}/expression"));
        }
    }

    fn binding(&mut self) {
        self.matching("/spec/matchResources");
        for pointer in self
            .pointers("/spec/validationActions")
            .into_iter()
            .filter(|it| self.original.text(it) == "Deny")
            .collect::<Vec<String>>()
        {
            let advice: &str = "Add a write that this binding must refuse.";
            self.add(
                &pointer,
                Change { value: Some(json!("Warn")), ..dropping("deny-to-warn", "Deny to Warn", advice) },
            );
        }
    }

    fn matching(&mut self, base: &str) {
        for pointer in ["objectSelector", "namespaceSelector"].map(|selector| format!("{base}/{selector}")) {
            if self.original.pointer(&pointer).and_then(Value::as_object).is_some_and(|selector| !selector.is_empty()) {
                self.add(&pointer, dropping("drop-selector", "drop the selector", NEEDS_EXEMPTION));
            }
        }
        for (list, advice) in [("resourceRules", NEEDS_REFUSAL), ("excludeResourceRules", NEEDS_EXEMPTION)] {
            for rule in self.pointers(&format!("{base}/{list}")) {
                self.add(&rule, dropping("drop-rule", "drop the rule", advice));
                self.rule(&rule, advice);
            }
        }
    }

    fn rule(&mut self, rule: &str, advice: &'static str) {
        let original: Rc<Value> = Rc::clone(&self.original);
        for (key, operator) in [("operations", "drop-operation"), ("resources", "drop-resource")] {
            let list: String = format!("{rule}/{key}");
            let words: Vec<&str> = original.texts(&list);
            for (at, word) in words.iter().enumerate() {
                // Dropping the only one is the same as dropping the rule.
                if words.len() > 1 {
                    self.add(&format!("{list}/{at}"), dropping(operator, format!("drop {word}"), advice));
                }
                if *word == "*/*" {
                    let advice: &str = "Add a write to a subresource, such as status, that must be refused.";
                    self.add(
                        &format!("{list}/{at}"),
                        Change { value: Some(json!("*")), ..dropping("narrow-wildcard", "*/* to *", advice) },
                    );
                }
            }
            for dropped in OPERATIONS.iter().filter(|_| key == "operations" && words == ["*"]) {
                let rest: Value = OPERATIONS.iter().chain(&["CONNECT"]).filter(|it| *it != dropped).copied().collect();
                self.add(&list, Change { value: Some(rest), ..dropping(operator, format!("drop {dropped}"), advice) });
            }
        }
    }

    fn expression(&mut self, pointer: &str) {
        let Some((scalar, source)) = self.node.pointer(pointer).and_then(|it| Some((it, it.text()?))) else { return };
        for edit in if pointer.starts_with("/spec/mutations/") { patch_edits(source) } else { edits(source) } {
            let advice: &str = match (edit.operator, edit.replacement, pointer.contains("/validations/")) {
                (Operator::ReplaceExpression | Operator::ReplaceOperand, "true", true)
                | (Operator::ReplaceExpression, "false", false) => NEEDS_REFUSAL,
                (Operator::ReplaceExpression | Operator::ReplaceOperand, "false", true) => {
                    "Add a write that must be allowed, and that only this part allows."
                }
                (Operator::ChangeValue, ..) => NEEDS_RESULT,
                (Operator::SwapComparison, ..) => "Add a write whose value is exactly at the limit.",
                (Operator::SwapQuantifier, ..) => {
                    "Add a write whose list has one item that passes and one that does not."
                }
                (Operator::SwapObject, ..) => "Add an update in which the old and the new object differ here.",
                (Operator::DropListItem, ..) => "Add a write whose verdict turns on this item.",
                _ => NEEDS_EITHER,
            };
            let change: Change = Change {
                value: Some(edit.apply(source).into()),
                ..dropping(edit.operator.name(), edit.description, advice)
            };
            self.push(pointer, change, written_range(scalar, &edit.range), edit.replacement.into());
        }
    }

    fn add(&mut self, pointer: &str, change: Change) {
        let Some(node) = self.node.pointer(pointer) else { return };
        let mut range: Range<usize> = if node.at.range.is_empty() { node.at.range.clone() } else { extent(node) };
        if change.value.is_none() && !node.at.range.is_empty() {
            let (parent, key) = pointer.rsplit_once('/').unwrap_or_default();
            let key_start: Option<usize> =
                self.node.pointer(parent).and_then(|it| it.entry(key)).map(|entry| entry.key.at.range.start);
            range.start = key_start.filter(|start| *start <= range.start).unwrap_or(range.start);
            let after: &str = &node.at.source.text[range.end..];
            range.end += after.strip_prefix(',').map_or(0, |rest| after.len() - rest.trim_start_matches(' ').len());
        }
        let replacement: String = change
            .value
            .iter()
            .map(|value| value.as_str().filter(|it| *it != "*").map_or(value.to_string(), String::from))
            .collect();
        self.push(pointer, change, range, replacement);
    }

    fn push(&mut self, pointer: &str, change: Change, range: Range<usize>, replacement: String) {
        let Some(node) = self.node.pointer(pointer).filter(|node| !is_the_engines_own(self.node, &node.at)) else {
            return;
        };
        let mut mutated: Value = (*self.original).clone();
        let at: &Pointer = Pointer::parse(pointer).expect("pointers are built from fixed keys");
        match change.value {
            Some(value) => drop(at.assign(&mut mutated, value)),
            None => drop(at.delete(&mut mutated)),
        }
        // The default message quotes the expression, and a claim that quotes it too would catch any change.
        if let Some(validation) = pointer.strip_suffix("/expression").filter(|it| it.starts_with("/spec/validations/"))
            && let Some(validation) = mutated.pointer_mut(validation).filter(|it| it.text("/message").is_empty())
        {
            validation["message"] = default_message(self.original.text(pointer)).split_whitespace().join(" ").into();
        }
        self.mutants.push(Mutant {
            operator: change.operator,
            description: format!("{}: {}", self.location(pointer), change.what),
            part: self.part(pointer),
            policy: policy_name(&self.original).unwrap_or_default().into(),
            original: Rc::clone(&self.original),
            mutated,
            at: node.at.source.at(range),
            pointer: pointer.into(),
            replacement,
            advice: if self.original.kind().starts_with("Mutating") {
                for_a_mutator(change.advice)
            } else {
                change.advice
            },
        });
    }

    /// The expression of the list item that a pointer leads into, or else that item or field as JSON.
    fn part(&self, pointer: &str) -> String {
        let index = pointer.split('/').position(|part| part.parse::<usize>().is_ok());
        let item = index.map_or(pointer.into(), |at| pointer.split('/').take(at + 1).join("/"));
        let mut part = self.original.pointer(&item).cloned().unwrap_or_default();
        part.sort_all_objects();
        part["expression"].as_str().map_or_else(|| part.to_string(), one_line)
    }

    /// Such as `validations[0]` or `variables[owner]`. A name is used where there is one, since it outlives edits.
    fn location(&self, pointer: &str) -> String {
        let mut words: String = String::new();
        let mut walked: String = "/spec".into();
        for part in pointer.split('/').skip(2).filter(|part| *part != "expression") {
            walked += &format!("/{part}");
            match (part.parse::<usize>(), self.original.pointer(&walked)) {
                (Err(_), _) => words += &format!(".{part}"),
                (Ok(_), Some(Value::String(_))) => {}
                (Ok(_), item) => words += &format!("[{}]", item.and_then(|it| it["name"].as_str()).unwrap_or(part)),
            }
        }
        let is_binding: bool = !is_policy(&self.original);
        if is_binding { format!("binding {} {}", self.original.name(), &words[1..]) } else { words[1..].into() }
    }
}
