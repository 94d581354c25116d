//! A policy's logic with the server's marks on it, and which conditions decided.

use std::sync::Arc;

use itertools::Itertools;

use super::guards::operands;
use super::heard::{Heard, Item, Mark, Shows, annotation_key, items};
use crate::bound::{BoundPolicy, Clause};
use crate::cel::{Expr, Macro, Tree};
use crate::logic::{Logic, sites};

/// One node of the logic, for one item of each list around it.
#[derive(Clone)]
pub(crate) struct Marked {
    pub node: Tree,
    pub mark: Mark,
    /// A quantifier has one for each item.
    pub parts: Vec<Marked>,
    /// The label of each item of a quantifier. Only a text has one.
    pub labels: Vec<String>,
    /// Each operand's words, with its value.
    pub values: Vec<(String, String)>,
}

/// What one policy made of one request, through one binding and with one object as its params.
#[derive(Clone)]
pub struct Trace {
    pub(crate) params: String,
    pub(crate) scope: Vec<Marked>,
    pub(crate) validations: Vec<Marked>,
    pub(crate) branches: Vec<Marked>,
}

/// When a validation counts as the reason for a refusal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Decider {
    /// It is the first that fails, so the message is its own.
    First,
    /// No other fails.
    Alone,
}

impl Mark {
    /// As `&&` and `||` combine their parts: the value that settles them outranks an error.
    pub(crate) fn of_junction(settled_by: bool, parts: impl IntoIterator<Item = Self>) -> Self {
        let mut result = Self::Is(!settled_by);
        for part in parts {
            match part {
                Self::Is(value) if value == settled_by => return part,
                Self::Unknown => result = part,
                Self::Error if result != Self::Unknown => result = part,
                _ => {}
            }
        }
        result
    }

    pub(crate) fn of_quantifier(kind: Macro, items: impl IntoIterator<Item = Self>) -> Self {
        if matches!(kind, Macro::All | Macro::Exists) {
            return Self::of_junction(kind == Macro::Exists, items);
        }
        let items = items.into_iter().collect_vec();
        let holding = items.iter().filter(|mark| **mark == Self::Is(true)).count();
        let failure = [Self::Error, Self::Unknown].into_iter().find(|mark| items.contains(mark));
        failure.unwrap_or(Self::Is(holding == usize::from(kind == Macro::ExistsOne)))
    }

    pub(crate) fn negated(self) -> Self {
        if let Self::Is(value) = self { Self::Is(!value) } else { self }
    }
}

struct Reader<'a> {
    heard: &'a Heard,
    copy_key: u64,
    params: &'a str,
    loops: Vec<&'a Tree>,
    path: Vec<Item>,
}

impl<'a> Reader<'a> {
    fn key(&self, node: u64, shows: Shows) -> String {
        annotation_key(self.copy_key, &self.loops, node, shows)
    }

    /// The parts' marks count only where they add up to what the server says of the whole.
    fn clause(&mut self, clause: &'a Clause) -> Marked {
        let marked = self.node(&clause.tree);
        let whole =
            clause.whole.as_ref().map(|whole| self.heard.mark(&self.key(whole.key, Shows::Truth), self.params, &[]));
        match whole {
            Some(mark) if mark != Mark::Unknown && mark != marked.mark => Marked { mark, parts: Vec::new(), ..marked },
            _ => marked,
        }
    }

    fn node(&mut self, node: &'a Tree) -> Marked {
        let mut marked = Marked {
            node: Arc::clone(node),
            mark: Mark::Unknown,
            parts: Vec::new(),
            labels: Vec::new(),
            values: Vec::new(),
        };
        if matches!(node.logic(), Logic::Not | Logic::Junction(_) | Logic::If) {
            marked.parts = node.parts.iter().map(|part| self.node(part)).collect();
        }
        marked.mark = match node.logic() {
            Logic::Not => marked.parts[0].mark.negated(),
            Logic::Junction(settled_by) => Mark::of_junction(settled_by, marked.parts.iter().map(|part| part.mark)),
            Logic::If => marked.branch().map_or(marked.parts[0].mark, |taken| marked.parts[taken].mark),
            Logic::Quantifier(kind) => self.add_items(kind, node, &mut marked),
            Logic::Condition => {
                marked.values = self.values(node);
                self.heard.mark(&self.key(node.key, Shows::Truth), self.params, &self.path)
            }
        };
        marked
    }

    fn add_items(&mut self, kind: Macro, node: &'a Tree, marked: &mut Marked) -> Mark {
        self.loops.push(node);
        let key = self.key(node.parts[0].key, Shows::Items);
        let listed = self.heard.body(&key, self.params, &self.path).filter(|body| *body != "E");
        for (item, _) in listed.map(items).unwrap_or_default() {
            marked.labels.push(item.label.clone());
            self.path.push(item);
            marked.parts.push(self.node(&node.parts[1]));
            self.path.pop();
        }
        self.loops.pop();
        match listed {
            Some(_) => Mark::of_quantifier(kind, marked.parts.iter().map(|part| part.mark)),
            None => self.heard.mark(&key, self.params, &self.path),
        }
    }

    fn values(&self, condition: &Tree) -> Vec<(String, String)> {
        let value = |operand: &Expr| {
            let (form, text) =
                self.heard.body(&self.key(operand.key, Shows::Value), self.params, &self.path)?.split_at_checked(1)?;
            let shown = match form {
                "S" => serde_json::Value::from(text).to_string(),
                "V" => text.into(),
                _ => return None,
            };
            Some((operand.words(), shown))
        };
        operands(condition).into_iter().unique_by(|operand| operand.key).filter_map(value).collect()
    }
}

impl Marked {
    /// The place of the branch that a `? :` took.
    pub(crate) fn branch(&self) -> Option<usize> {
        if let Mark::Is(value) = self.parts.first()?.mark { Some(if value { 1 } else { 2 }) } else { None }
    }

    /// Whether another value of one part, and of that part alone, would give this node another.
    fn turns_on(&self, at: usize) -> bool {
        let others = || self.parts.iter().enumerate().filter(move |(other, _)| *other != at).map(|(_, part)| part.mark);
        let is_open = |settled_by: bool| others().all(|mark| mark != Mark::Is(settled_by) && mark != Mark::Unknown);
        match self.node.logic() {
            Logic::Junction(settled_by) => is_open(settled_by),
            Logic::Quantifier(Macro::ExistsOne) => others().filter(|mark| *mark == Mark::Is(true)).count() < 2,
            Logic::Quantifier(kind) => is_open(kind.settled_by().0),
            Logic::If if at == 0 => !others().all_equal() && !others().contains(&Mark::Unknown),
            Logic::If => self.branch() == Some(at),
            Logic::Not | Logic::Condition => true,
        }
    }

    fn add_deciding(&self, all: &mut Vec<(u64, bool)>) {
        let Mark::Is(value) = self.mark else { return };
        all.extend((self.node.logic() == Logic::Condition).then(|| (self.node.place(), value)));
        (0..self.parts.len()).filter(|at| self.turns_on(*at)).for_each(|at| self.parts[at].add_deciding(all));
    }
}

impl Trace {
    /// One for each object that the binding takes as params. None when the policy's rules do not take the request.
    pub fn read(policy: &BoundPolicy, heard: &Heard) -> Vec<Self> {
        let first = policy.scope.first().and_then(|rules| sites(&rules.tree).into_iter().next());
        let key = first
            .map(|site| annotation_key(policy.copy_key, &[], site.condition.key, Shows::Truth))
            .unwrap_or_default();
        let trace = |(params, _): (&str, &str)| {
            let mut reader = Reader { heard, copy_key: policy.copy_key, params, loops: Vec::new(), path: Vec::new() };
            let [scope, validations, branches] = [&policy.scope, &policy.validations, &policy.branches]
                .map(|clauses| clauses.iter().map(|clause| reader.clause(clause)).collect());
            Self { params: params.into(), scope, validations, branches }
        };
        heard.by_params(&key).sorted().map(trace).collect()
    }

    /// Whether the policy looked at the request.
    pub fn is_in_scope(&self) -> Mark {
        Mark::of_junction(false, self.scope.iter().map(|clause| clause.mark))
    }

    /// Whether the policy left the request alone.
    pub fn lets_by(&self) -> Mark {
        let first_to_fail = self.validations.iter().map(|clause| clause.mark).find(|mark| *mark != Mark::Is(true));
        match self.is_in_scope() {
            Mark::Is(true) => first_to_fail.unwrap_or(Mark::Is(!self.validations.is_empty())),
            outside => outside.negated(),
        }
    }

    /// The places of the validations that object. `None` when anything that counts has failed or is unknown.
    pub fn false_validations(&self) -> Option<Vec<usize>> {
        let Mark::Is(is_in_scope) = self.is_in_scope() else { return None };
        let marks = self.validations.iter().filter(|_| is_in_scope).map(|clause| clause.mark);
        marks
            .clone()
            .all(|mark| matches!(mark, Mark::Is(_)))
            .then(|| marks.positions(|mark| mark == Mark::Is(false)).collect())
    }

    /// The place of the first validation that does not pass, when that one is false.
    pub fn first_false_validation(&self) -> Option<usize> {
        self.refusing(Decider::First)
    }

    /// The place of the validation that is the reason for a refusal.
    pub(crate) fn refusing(&self, decider: Decider) -> Option<usize> {
        let may_fail = |clause: &Marked| {
            clause.mark != Mark::Is(true) && (clause.mark != Mark::Unknown || decider == Decider::Alone)
        };
        let mut failing = self.validations.iter().positions(may_fail);
        let first = failing.next().filter(|at| self.validations[*at].mark == Mark::Is(false))?;
        let has_rival = decider == Decider::Alone && failing.any(|at| self.validations[at].mark != Mark::Error);
        (self.is_in_scope() == Mark::Is(true) && !has_rival).then_some(first)
    }

    /// The place and the value of each condition that decided the answer.
    pub(crate) fn deciding(&self, decider: Decider) -> Vec<(u64, bool)> {
        let (mut all, is_in_scope) = (Vec::new(), self.is_in_scope());
        let passes = !self.validations.is_empty()
            && self.validations.iter().all(|clause| {
                matches!(clause.mark, Mark::Is(true)) || decider == Decider::First && clause.mark == Mark::Unknown
            });
        let would_act =
            !passes && !self.validations.iter().any(|clause| clause.mark == Mark::Unknown && decider == Decider::Alone);
        let is_false = |clause: &&Marked| clause.mark == Mark::Is(false);
        match (is_in_scope, self.scope.iter().filter(is_false).exactly_one()) {
            (Mark::Is(true), _) => {
                let validations =
                    self.validations.iter().enumerate().filter(|(at, _)| passes || self.refusing(decider) == Some(*at));
                let scope = self
                    .scope
                    .iter()
                    .filter(|_| self.validations.is_empty() || self.refusing(Decider::First).is_some());
                let clauses = validations.map(|(_, clause)| clause).chain(scope).chain(&self.branches);
                clauses.for_each(|clause| clause.add_deciding(&mut all));
            }
            (_, Ok(clause)) if would_act => clause.add_deciding(&mut all),
            _ => {}
        }
        all
    }
}
