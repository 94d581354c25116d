//! Copies of a policy that refuse nothing, and write what each condition came to into the audit log.

use std::collections::HashSet;

use itertools::Itertools;
use serde_json::{Value, json};

use super::guards::{guards, operands};
use super::heard::{CLOSE, INSIDE, LISTED, OPEN, PARAMS, PREFIX, Shows, annotation_key};
use crate::bound::{BoundPolicy, params_of, rules_of};
use crate::cel::{Expr, Input, Op, Tree, item_name, quoted};
use crate::logic::Logic;

/// A policy may have twenty annotations, and one of ours lists the others.
const ANNOTATIONS_IN_A_COPY: usize = 19;
/// An annotation's expression may have 5,120 bytes. A variable's may have more.
const LONGEST_ANNOTATION: usize = 5_000;

/// How much a trace shows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// What each condition came to.
    Conditions,
    /// The values that it read, too.
    Values,
}

#[derive(Clone)]
struct Annotation {
    key: String,
    expression: String,
}

/// One policy to install, with a binding of its own.
pub struct TracingCopy {
    /// The spec of its binding, without the policy's name and the actions.
    pub binding: Value,
    base: Value,
    annotations: Vec<Annotation>,
    /// Those that other copies make when a match condition holds.
    also_listed: Vec<String>,
}

impl TracingCopy {
    /// Its name has to start with this.
    pub const PREFIX: &str = PREFIX;

    /// The policy's spec.
    pub fn policy(&self) -> Value {
        let listed = self.annotations.iter().map(|annotation| &annotation.key).chain(&self.also_listed).join(" ");
        let (mut annotations, mut variables) = (Vec::new(), Vec::new());
        for Annotation { key, expression } in &self.annotations {
            let is_long = expression.len() > LONGEST_ANNOTATION;
            variables.extend(is_long.then(|| json!({"name": format!("v{key}"), "expression": expression})));
            let expression = if is_long { format!("string(variables.v{key})") } else { expression.clone() };
            annotations.push(json!({"key": key, "valueExpression": expression}));
        }
        annotations.push(json!({"key": LISTED, "valueExpression": quoted(&listed)}));
        let mut spec = self.base.clone();
        (spec["auditAnnotations"], spec["variables"]) = (annotations.into(), variables.into());
        spec
    }

    /// Two halves of a copy that the server will not take, so that only what it objects to is lost.
    pub fn halves(mut self) -> Vec<Self> {
        if self.annotations.len() < 2 {
            return Vec::new();
        }
        let annotations = self.annotations.split_off(self.annotations.len() / 2);
        vec![
            Self { binding: self.binding.clone(), base: self.base.clone(), annotations, also_listed: Vec::new() },
            self,
        ]
    }
}

/// Knows which conditions have a copy on one server.
#[derive(Default)]
pub struct Tracer(HashSet<String>);

impl Tracer {
    /// The copies that are still missing. Policies with the same rules and params share theirs.
    pub fn copies<'a>(
        &mut self,
        policies: impl IntoIterator<Item = &'a BoundPolicy>,
        detail: Detail,
    ) -> Vec<TracingCopy> {
        let groups = policies.into_iter().into_group_map_by(|policy| policy.copy_key);
        let mut copies = Vec::new();
        for (_, group) in groups.into_iter().sorted_by_key(|(key, _)| *key) {
            let mut maker =
                Maker { policy: group[0], detail, known: &mut self.0, annotations: Vec::new(), checks: Vec::new() };
            for clause in group.iter().flat_map(|policy| policy.clauses()) {
                maker.add_conditions(&clause.tree, &mut Vec::new());
                clause.whole.iter().for_each(|whole| maker.add(&[], whole, Shows::Truth));
            }
            copies.extend(maker.copies());
        }
        copies
    }
}

struct Maker<'a> {
    policy: &'a BoundPolicy,
    detail: Detail,
    known: &'a mut HashSet<String>,
    annotations: Vec<Annotation>,
    /// The conditions that ask the authorizer, which no annotation may do.
    checks: Vec<Annotation>,
}

fn sign(sign: char) -> String {
    quoted(&sign.to_string())
}

fn guarded(node: &Expr, expression: String) -> String {
    match guards(node).into_iter().unique().join(" && ") {
        guards if guards.is_empty() => expression,
        guards => format!("({guards} ? {expression} : 'E')"),
    }
}

fn for_each_item(quantifier: &Expr, inner: &str) -> String {
    let Op::Loop { names, level, .. } = &quantifier.op else { return inner.into() };
    let (list, first) = (&quantifier.parts[0], item_name(*level));
    let label = format!("(type({first}) == string ? string({first}) : '')");
    let each = format!("{} + {label} + {} + {inner} + {}", sign(OPEN), sign(INSIDE), sign(CLOSE));
    let mapped = match names.len() {
        1 => format!("dyn({list}).map({first}, {each})"),
        _ => format!("dyn({list}).transformList({first}, {}, {each})", item_name(level + 1)),
    };
    guarded(list, format!("{mapped}.join()"))
}

impl Maker<'_> {
    fn add_conditions<'t>(&mut self, node: &'t Tree, loops: &mut Vec<&'t Tree>) {
        match node.logic() {
            Logic::Condition => {
                self.add(loops, node, Shows::Truth);
                let shown = operands(node).into_iter().filter(|_| self.detail == Detail::Values).collect_vec();
                shown.into_iter().for_each(|operand| self.add(loops, operand, Shows::Value));
            }
            Logic::Quantifier(_) => {
                loops.push(node);
                self.add(loops, &node.parts[0], Shows::Items);
                self.add_conditions(&node.parts[1], loops);
                loops.pop();
            }
            _ => node.parts.iter().for_each(|part| self.add_conditions(part, loops)),
        }
    }

    fn add(&mut self, loops: &[&Tree], node: &Expr, shows: Shows) {
        let key = annotation_key(self.policy.copy_key, loops, node.key, shows);
        let asks = node.uses(Input::Authorizer);
        if asks && !matches!(shows, Shows::Truth) || !self.known.insert(key.clone()) {
            return;
        }
        let inner = match shows {
            Shows::Truth if asks => return self.checks.push(Annotation { key, expression: node.to_string() }),
            Shows::Truth => guarded(node, format!("(dyn({node}) ? 'T' : 'F')")),
            Shows::Items => "''".into(),
            Shows::Value => {
                guarded(node, format!("(type(dyn({node})) == string ? 'S' : 'V') + '%s'.format([dyn({node})])"))
            }
        };
        let body = loops.iter().rfold(inner, |inner, quantifier| for_each_item(quantifier, &inner));
        self.annotations.push(Annotation { key, expression: self.with_params(&body) });
    }

    fn with_params(&self, body: &str) -> String {
        let has_params =
            self.policy.binding["spec"]["paramRef"].is_object() && self.policy.policy["spec"]["paramKind"].is_object();
        let name = if has_params { "string(params.metadata.name)" } else { "''" };
        format!("{0} + {name} + {0} + {body}", sign(PARAMS))
    }

    fn copy(&self, annotations: Vec<Annotation>) -> TracingCopy {
        let (mut base, mut binding) =
            (json!({"matchConstraints": rules_of(&self.policy.policy), "failurePolicy": "Ignore"}), json!({}));
        if let Some((kind, reference)) = params_of(&self.policy.policy, &self.policy.binding) {
            (base["paramKind"], binding["paramRef"]) = (kind, reference);
        }
        TracingCopy { binding, base, annotations, also_listed: Vec::new() }
    }

    fn copies(self) -> Vec<TracingCopy> {
        let mut all =
            self.annotations.chunks(ANNOTATIONS_IN_A_COPY).map(|chunk| self.copy(chunk.to_vec())).collect_vec();
        let keys = self.checks.iter().map(|check| check.key.clone()).collect_vec();
        all.extend((!keys.is_empty()).then(|| TracingCopy { also_listed: keys, ..self.copy(Vec::new()) }));
        for (Annotation { key, expression }, (not, mark)) in
            self.checks.iter().cartesian_product([("", "'T'"), ("!", "'F'")])
        {
            let mut copy = self.copy(vec![Annotation { key: key.clone(), expression: self.with_params(mark) }]);
            copy.base["matchConditions"] = json!([{"name": "check", "expression": format!("{not}({expression})")}]);
            all.push(copy);
        }
        all
    }
}
