//! A policy with one of its bindings, as one tree of conditions.

use std::ops::Range;
use std::sync::Arc;

use fencecheck_api::Object;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::cel::{Expr, Input, Op, Tree, Written, combined_key};
use crate::logic::{Site, branches, made, not, sites};
use crate::policy::{Part, Policy, Role};
use crate::reads::Reads;
use crate::terms::Matching;

/// A rule list, a selector, a match condition, a validation or the logic in a mutation.
#[derive(Clone)]
pub(crate) struct Clause {
    /// Such as `validations[0]`.
    pub name: String,
    pub pointer: String,
    pub is_in_binding: bool,
    pub tree: Tree,
    /// The tree as it is written, which the server has to agree with.
    pub whole: Option<Tree>,
}

/// A leaf of a policy's logic.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Condition {
    /// As its author wrote it, on one line.
    pub words: String,
    /// Such as `validations[0]`: the first part that depends on it.
    pub part: String,
    /// Where it is written.
    pub location: Location,
    /// A number for that place.
    pub place: u64,
}

/// A place in a policy or in its binding.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Location {
    /// Whether it is in the binding.
    pub is_in_binding: bool,
    /// A JSON Pointer.
    pub pointer: String,
    /// The bytes of the expression there. Empty for the whole value.
    pub span: Range<usize>,
}

/// A validating policy, a mutating one or a webhook, as one binding puts it in force.
#[derive(Clone)]
pub struct BoundPolicy {
    /// The policy.
    pub policy: Arc<Value>,
    /// The binding.
    pub binding: Arc<Value>,
    /// Which of a search's params it takes.
    pub params: usize,
    /// All of these must hold for the policy to look at a request.
    pub(crate) scope: Vec<Clause>,
    pub(crate) validations: Vec<Clause>,
    pub(crate) branches: Vec<Clause>,
    /// True of a request that it leaves alone. With no validations, that is one outside its scope.
    pub(crate) lets_by: Tree,
    /// The same for copies that can share their annotations.
    pub(crate) copy_key: u64,
    pub(crate) parsed: Policy,
}

impl Expr {
    pub(crate) fn location(&self) -> Location {
        let Written { pointer, is_in_binding, .. } = &*self.written;
        Location { is_in_binding: *is_in_binding, pointer: pointer.clone(), span: self.span.clone() }
    }
}

impl Clause {
    fn of(part: &Part, policy: &Value) -> Self {
        // The server may still be able to say what one comes to that cannot be read here.
        let opaque = || {
            let text = policy.text(&part.pointer);
            let written = Arc::new(Written::new(&part.pointer, false, text, &[]));
            Arc::new(Expr::new(Op::Verbatim(format!("({text}\n)")), Vec::new(), &written, 0..text.len()))
        };
        let whole = part.tree.clone().unwrap_or_else(|_| opaque());
        let (name, pointer) = (part.name.clone(), part.pointer.clone());
        let tree = part.logic.clone().unwrap_or_else(|| whole.clone());
        // Each check costs so much that several in one expression may be over the server's limit.
        Self {
            name,
            pointer,
            is_in_binding: false,
            tree,
            whole: Some(whole).filter(|whole| !whole.uses(Input::Authorizer)),
        }
    }

    pub(crate) fn location(&self) -> Location {
        Location { is_in_binding: self.is_in_binding, pointer: self.pointer.clone(), span: 0..0 }
    }
}

fn clauses_of(matching: &Matching<'_>) -> Vec<Clause> {
    let clause = |(field, tree): (&str, Tree)| Clause {
        name: if matching.is_in_binding { format!("binding {} {field}", matching.holder.name()) } else { field.into() },
        pointer: format!("{}/{field}", matching.pointer),
        is_in_binding: matching.is_in_binding,
        tree,
        whole: None,
    };
    matching.parts().into_iter().map(clause).collect()
}

fn branches_of(mutation: &Part) -> Vec<Clause> {
    let (name, pointer) = (&mutation.name, &mutation.pointer);
    let clause =
        |tree| Clause { name: name.clone(), pointer: pointer.clone(), is_in_binding: false, tree, whole: None };
    mutation.tree.iter().flat_map(branches).unique_by(|tree| tree.key).map(clause).collect()
}

pub(crate) fn all_of(clauses: &[Clause]) -> Tree {
    made(Op::And, clauses.iter().map(|clause| Arc::clone(&clause.tree)).collect())
}

/// What a copy needs to get the same `params`.
pub(crate) fn params_of(policy: &Value, binding: &Value) -> Option<(Value, Value)> {
    let (kind, mut reference) = (&policy["spec"]["paramKind"], binding["spec"]["paramRef"].clone());
    reference.as_object_mut().map(|fields| fields.insert("parameterNotFoundAction".into(), "Allow".into()));
    kind.is_object().then(|| (kind.clone(), reference))
}

/// A policy's own rules, without the selectors.
pub(crate) fn rules_of(policy: &Value) -> Value {
    let constraints = &policy["spec"]["matchConstraints"];
    let match_policy = constraints["matchPolicy"].as_str().unwrap_or("Equivalent");
    json!({"resourceRules": constraints["resourceRules"], "matchPolicy": match_policy})
}

impl BoundPolicy {
    /// Never fails: an expression that cannot be read is one condition, and [`Self::unreadable`] names it.
    pub fn new(policy: &Value, binding: &Value) -> Self {
        Self::with_params(policy, binding, 0)
    }

    /// The same, for a search in which policies take different params.
    pub fn with_params(policy: &Value, binding: &Value, params: usize) -> Self {
        let parsed = Policy::with_params(policy, params);
        let of_role = |role: Role| parsed.parts_with(role).map(|part| Clause::of(part, policy)).collect_vec();
        let own = Matching { holder: policy, pointer: "/spec/matchConstraints", is_in_binding: false };
        let bound = Matching { holder: binding, pointer: "/spec/matchResources", is_in_binding: true };
        let scope = [clauses_of(&own), clauses_of(&bound), of_role(Role::MatchCondition)].concat();
        let validations = of_role(Role::Validation);
        let passes = (!validations.is_empty()).then(|| all_of(&validations));
        Self {
            lets_by: made(Op::Or, [not(all_of(&scope))].into_iter().chain(passes).collect()),
            branches: parsed.parts_with(Role::Mutation).flat_map(branches_of).collect(),
            copy_key: combined_key((rules_of(policy), params_of(policy, binding))),
            policy: policy.clone().into(),
            binding: binding.clone().into(),
            params,
            scope,
            validations,
            parsed,
        }
    }

    /// The policy's name.
    pub fn name(&self) -> &str {
        self.policy.name()
    }

    /// Whether it is a mutating policy.
    pub fn mutates(&self) -> bool {
        !self.policy.list("/spec/mutations").is_empty()
    }

    /// What its expressions read.
    pub fn reads(&self) -> Reads {
        self.parsed.reads()
    }

    /// What its expressions, rules and selectors read.
    pub fn reads_with_scope(&self) -> Reads {
        Reads::together([self.reads(), Reads::of_tree(&all_of(&self.scope))])
    }

    /// Each of its rules and exclusions, and its binding's.
    pub fn rules(&self) -> impl Iterator<Item = &Value> {
        let matchings = [&self.policy["spec"]["matchConstraints"], &self.binding["spec"]["matchResources"]];
        matchings
            .into_iter()
            .flat_map(|matching| [matching.list("/resourceRules"), matching.list("/excludeResourceRules")])
            .flatten()
    }

    /// Each expression that has no tree, with the reason.
    pub fn unreadable(&self) -> impl Iterator<Item = String> {
        let parts = self.parsed.parts.iter().filter(|part| !matches!(part.role, Role::Variable | Role::Message));
        parts.filter_map(|part| Some(format!("{}, since {}", part.name, part.tree.as_ref().err()?)))
    }

    fn trees_with(&self, role: Role) -> impl Iterator<Item = &Tree> {
        self.parsed.parts_with(role).filter_map(|part| part.tree.as_ref().ok())
    }

    pub(crate) fn patches(&self) -> impl Iterator<Item = &Tree> {
        self.trees_with(Role::Mutation)
    }

    pub(crate) fn annotations(&self) -> impl Iterator<Item = &Tree> {
        self.trees_with(Role::AuditAnnotation)
    }

    /// The expressions that give a value, and can still fail a request.
    pub(crate) fn values(&self) -> impl Iterator<Item = &Tree> {
        self.annotations().chain(self.patches())
    }

    pub(crate) fn clauses(&self) -> impl Iterator<Item = &Clause> {
        self.scope.iter().chain(&self.validations).chain(&self.branches)
    }

    /// Each use of a condition, with the way down to it from [`Self::lets_by`] or from a mutation's logic.
    pub(crate) fn sites(&self) -> Vec<Site> {
        let in_scope = |clause: &Clause| {
            made(Op::If, vec![all_of(&self.scope), clause.tree.clone(), made(Op::Literal(true.into()), Vec::new())])
        };
        let of_branches =
            self.branches.iter().flat_map(|clause| sites(&in_scope(clause))).filter(|site| site.above[0].1 == 1);
        sites(&self.lets_by).into_iter().chain(of_branches).collect()
    }

    /// Each condition that a test owes something, once.
    pub(crate) fn conditions(&self) -> Vec<(Tree, Condition)> {
        let of_clause = |clause: &Clause| {
            let condition = |tree: &Expr| Condition {
                words: tree.words(),
                part: clause.name.clone(),
                location: tree.location(),
                place: tree.place(),
            };
            sites(&clause.tree)
                .into_iter()
                .map(|site| (Arc::clone(&site.condition), condition(&site.condition)))
                .collect_vec()
        };
        let all = self.clauses().flat_map(of_clause).filter(|(tree, _)| !tree.ways().is_empty());
        all.unique_by(|(tree, _)| tree.place()).collect()
    }
}
