//! A policy's or a binding's rules and selectors as conditions, each with CEL that says the same.

use std::sync::Arc;

use fencecheck_api::Object;
use fencecheck_kinds::child;
use itertools::Itertools;
use serde_json::Value;

use crate::cel::{Expr, Op, Term, Tree, Ways, parse, quoted};
use crate::logic::{made, not};
use crate::resolve::Names;

/// A request about a Namespace is selected by that Namespace's own labels.
const NAMESPACE: &str = "(request.resource.group == '' && request.resource.resource == 'namespaces' \
     ? dyn(object != null ? object : oldObject) : dyn(namespaceObject))";

/// A `matchConstraints` or a `matchResources`.
pub(crate) struct Matching<'a> {
    pub holder: &'a Value,
    pub pointer: &'static str,
    pub is_in_binding: bool,
}

impl Matching<'_> {
    /// Each of its fields that narrows anything, with that field's name.
    pub(crate) fn parts(&self) -> Vec<(&'static str, Tree)> {
        let all = [
            ("resourceRules", self.rules("resourceRules")),
            ("excludeResourceRules", self.rules("excludeResourceRules").map(not)),
            ("namespaceSelector", self.namespace_selector()),
            ("objectSelector", self.object_selector()),
        ];
        all.into_iter().filter_map(|(name, tree)| Some((name, tree?))).collect()
    }

    fn term(&self, pointer: &str, words: String, ways: Ways, cel: &str) -> Tree {
        let tree = parse(cel, pointer, self.is_in_binding).and_then(|tree| Names::new(0).resolve(&tree));
        let tree = tree.unwrap_or_else(|_| made(Op::Verbatim(cel.into()), Vec::new()));
        Arc::new(Expr::new(Op::Term(Term { words, ways }), vec![Arc::clone(&tree)], &tree.written, 0..0))
    }

    fn unwritten(&self, words: &str, cel: &str) -> Tree {
        self.term(self.pointer, words.into(), Ways::Neither, cel)
    }

    fn rules(&self, list: &str) -> Option<Tree> {
        let pointer = format!("{}/{list}", self.pointer);
        let rules = (0..self.holder.list(&pointer).len()).map(|at| self.rule(&format!("{pointer}/{at}"))).collect_vec();
        (!rules.is_empty()).then(|| made(Op::Or, rules))
    }

    fn rule(&self, rule: &str) -> Tree {
        let entries = |list: &str, ways: Ways, cel: &dyn Fn(&str) -> String| {
            let entry = |(at, entry): (usize, &str)| {
                let words = format!("{list}: {}", if entry.is_empty() { "\"\"" } else { entry });
                self.term(&format!("{rule}/{list}/{at}"), words, ways, &cel(entry))
            };
            let terms = self.holder.texts(&format!("{rule}/{list}")).into_iter().enumerate().map(entry).collect_vec();
            (!terms.is_empty()).then(|| made(Op::Or, terms))
        };
        let resource = |entry: &str| {
            let (plural, below) = entry.split_once('/').unwrap_or((entry, ""));
            format!("{} && {}", is("request.resource.resource", plural), is("request.?subResource.orValue('')", below))
        };
        let scope = |scope: &str| {
            let is_namespaced = scope == "Namespaced";
            let cel = format!("(dyn(namespaceObject) != null) == {is_namespaced}");
            self.term(&format!("{rule}/scope"), format!("scope: {scope}"), Ways::Neither, &cel)
        };
        let lists = [
            entries("apiGroups", Ways::Neither, &|group| is("request.resource.group", group)),
            entries("apiVersions", Ways::Neither, &|version| is("request.resource.version", version)),
            entries("resources", Ways::True, &resource),
            entries("operations", Ways::True, &|operation| is("request.operation", operation)),
            entries("resourceNames", Ways::Both, &|name| format!("request.?name.orValue('') == {}", quoted(name))),
            Some(self.holder.text(&format!("{rule}/scope"))).filter(|scope| !matches!(*scope, "" | "*")).map(scope),
        ];
        made(Op::And, lists.into_iter().flatten().collect())
    }

    fn namespace_selector(&self) -> Option<Tree> {
        let is_unselectable = self.unwritten("the object has no namespace", &format!("{NAMESPACE} == null"));
        Some(made(Op::Or, vec![is_unselectable, self.selector("namespaceSelector", NAMESPACE)?]))
    }

    /// Either the new or the old object has to meet the whole selector.
    fn object_selector(&self) -> Option<Tree> {
        let of = |name: &str| {
            let has_labels =
                self.unwritten(&format!("{name} is there"), &format!("{name} != null && has({name}.metadata)"));
            Some(made(Op::And, vec![has_labels, self.selector("objectSelector", name)?]))
        };
        Some(made(Op::Or, vec![of("object")?, of("oldObject")?]))
    }

    fn selector(&self, name: &str, labelled: &str) -> Option<Tree> {
        let pointer = format!("{}/{name}", self.pointer);
        let label = |key: &str| format!("{labelled}.?metadata.?labels[?{}]", quoted(key));
        // No label has a space in its value.
        let has_value = |at: &str, key: &str, value: &str| {
            let cel = format!("{}.orValue(' ') == {}", label(key), quoted(value));
            self.term(at, format!("{name}: label {key}={value}"), Ways::Both, &cel)
        };
        let exact = self.holder.pointer(&pointer)?["matchLabels"].as_object().into_iter().flatten();
        let exact =
            exact.map(|(key, value)| has_value(&child(&format!("{pointer}/matchLabels"), key), key, value.text("")));
        let expression = |(number, term): (usize, &Value)| {
            let (at, key, operator) =
                (format!("{pointer}/matchExpressions/{number}"), term.text("/key"), term.text("/operator"));
            let values = term.texts("/values").into_iter().enumerate();
            let values = values.map(|(number, value)| has_value(&format!("{at}/values/{number}"), key, value));
            let holds = match operator {
                "In" | "NotIn" => made(Op::Or, values.collect()),
                _ => self.term(&at, format!("{name}: label {key}"), Ways::Both, &format!("{}.hasValue()", label(key))),
            };
            if matches!(operator, "NotIn" | "DoesNotExist") { not(holds) } else { holds }
        };
        let expressions = self.holder.list(&format!("{pointer}/matchExpressions")).iter().enumerate().map(expression);
        let terms = exact.chain(expressions).collect_vec();
        (!terms.is_empty()).then(|| made(Op::And, terms))
    }
}

fn is(field: &str, entry: &str) -> String {
    if entry == "*" { "true".into() } else { format!("{field} == {}", quoted(entry)) }
}
