//! The part of a tree that is logic. Its leaves are the conditions.

use std::sync::Arc;

use crate::cel::{Binary, Expr, Input, Macro, Op, Tree, Ways, Written, combined_key};

/// What a node is to the logic around it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Logic {
    Not,
    /// `&&` or `||`. One part with this value settles it.
    Junction(bool),
    If,
    /// Its parts are the list and the test of each item.
    Quantifier(Macro),
    Condition,
}

impl Macro {
    /// The value of one item that settles a quantifier, and what it then comes to.
    pub(crate) fn settled_by(self) -> (bool, bool) {
        match self {
            Self::All => (false, false),
            Self::NoneOf => (true, false),
            _ => (true, true),
        }
    }
}

/// A condition with the way down to it.
#[derive(Clone)]
pub(crate) struct Site {
    pub condition: Tree,
    /// Each node above it, the outermost first, with the part that leads on.
    pub above: Vec<(Tree, usize)>,
}

impl Site {
    /// The macros around it, the outermost first.
    pub(crate) fn loops(&self) -> Vec<&Expr> {
        self.above.iter().map(|(node, _)| &**node).filter(|node| matches!(node.op, Op::Loop { .. })).collect()
    }
}

impl Expr {
    pub(crate) fn logic(&self) -> Logic {
        match self.op {
            Op::Not => Logic::Not,
            Op::And => Logic::Junction(false),
            Op::Or => Logic::Junction(true),
            Op::If => Logic::If,
            // The server can show an authorizer's answer for a whole expression only.
            Op::Loop { kind, .. } if kind.is_a_quantifier() && !self.uses(Input::Authorizer) => Logic::Quantifier(kind),
            _ => Logic::Condition,
        }
    }

    /// The places of its parts that are logic too.
    pub(crate) fn logical_parts(&self) -> std::ops::Range<usize> {
        match self.logic() {
            Logic::Condition => 0..0,
            Logic::Quantifier(_) => 1..2,
            _ => 0..self.parts.len(),
        }
    }

    /// The same for each use of one piece of text.
    pub(crate) fn place(&self) -> u64 {
        // Two bindings can have different terms at one pointer.
        let term = if let Op::Term(term) = &self.op { Some(term) } else { None };
        combined_key((&self.written.pointer, self.written.is_in_binding, &self.span, term))
    }

    /// The values that a test should see a condition decide with.
    pub(crate) fn ways(&self) -> Vec<bool> {
        match &self.op {
            Op::Term(term) if term.ways == Ways::Neither => Vec::new(),
            Op::Term(term) if term.ways == Ways::True => vec![true],
            Op::Literal(value) => value.as_bool().into_iter().collect(),
            _ => vec![true, false],
        }
    }
}

/// A node that no author wrote.
pub(crate) fn made(op: Op, parts: Vec<Tree>) -> Tree {
    Arc::new(Expr::new(op, parts, &Arc::new(Written::default()), 0..0))
}

pub(crate) fn not(tree: Tree) -> Tree {
    made(Op::Not, vec![tree])
}

/// Each condition of a tree, in the order that it is written in.
pub(crate) fn sites(tree: &Tree) -> Vec<Site> {
    let mut all = Vec::new();
    add_sites(tree, &mut Vec::new(), &mut all);
    all
}

fn add_sites(node: &Tree, above: &mut Vec<(Tree, usize)>, all: &mut Vec<Site>) {
    if node.logic() == Logic::Condition {
        all.push(Site { condition: Arc::clone(node), above: above.clone() });
    }
    for at in node.logical_parts() {
        above.push((Arc::clone(node), at));
        add_sites(&node.parts[at], above, all);
        above.pop();
    }
}

/// The same logic, with its variables written out and each test in a `filter` as a condition of its own.
pub(crate) fn unfolded(node: &Tree) -> Tree {
    if let Op::Variable(_) = node.op {
        return unfolded(&node.parts[0]);
    }
    if let Some(plainer) = emptiness_of_a_filter(node).or_else(|| without_filter(node)) {
        return unfolded(&plainer);
    }
    let logical = node.logical_parts();
    if logical.is_empty() {
        return Arc::clone(node);
    }
    let part = |(at, part): (usize, &Tree)| if logical.contains(&at) { unfolded(part) } else { Arc::clone(part) };
    node.with(node.op.clone(), node.parts.iter().enumerate().map(part).collect())
}

fn as_filter(list: &Expr) -> Option<(&Expr, usize)> {
    let list = list.defined();
    if let Op::Loop { kind: Macro::Filter, level, .. } = list.op { Some((list, level)) } else { None }
}

/// `size(list.filter(…)) == 0`, and its like.
fn emptiness_of_a_filter(node: &Expr) -> Option<Tree> {
    let (Op::Binary(operator), [left, right]) = (&node.op, &node.parts[..]) else { return None };
    let (list, count) = match (left.defined().function(), &right.op) {
        (Some("size"), _) => (left.defined().parts.first()?, right.literal()?.as_u64()?),
        (_, Op::List) if right.parts.is_empty() => (left, 0),
        _ => return None,
    };
    let is_empty = match (operator, count) {
        (Binary::Equal | Binary::AtMost, 0) | (Binary::Less, 1) => true,
        (Binary::NotEqual | Binary::Greater, 0) | (Binary::AtLeast, 1) => false,
        _ => return None,
    };
    let (filter, level) = as_filter(list)?;
    let none = filter.with(Op::Loop { kind: Macro::NoneOf, names: vec![String::new()], level }, filter.parts.clone());
    Some(if is_empty { none } else { node.with(Op::Not, vec![none]) })
}

/// `list.filter(x, a).all(x, b)` as `list.all(x, !a || b)`.
fn without_filter(node: &Expr) -> Option<Tree> {
    let (Logic::Quantifier(kind), Op::Loop { names, level, .. }) = (node.logic(), &node.op) else { return None };
    let (filter, _) = as_filter(&node.parts[0]).filter(|(_, own)| own == level && names.len() == 1)?;
    let (list, test, body) = (filter.parts[0].clone(), filter.parts[1].clone(), &node.parts[1]);
    let (op, test) = if kind == Macro::All { (Op::Or, not(test)) } else { (Op::And, test) };
    Some(node.with(node.op.clone(), vec![list, made(op, vec![test, body.clone()])]))
}

/// The logic inside an expression that makes a value, such as a patch.
pub(crate) fn branches(node: &Tree) -> Vec<Tree> {
    let behind = |guard: Tree, part: &Tree| -> Vec<Tree> {
        branches(part).into_iter().map(|inner| made(Op::And, vec![guard.clone(), inner])).collect()
    };
    match &node.op {
        Op::If => {
            let test = unfolded(&node.parts[0]);
            [vec![test.clone()], behind(test.clone(), &node.parts[1]), behind(not(test), &node.parts[2])].concat()
        }
        Op::Loop { kind: kind @ (Macro::Filter | Macro::Map), names, level } => {
            let (tests, results) = node.parts[1..].split_at(node.parts.len() - 1 - usize::from(*kind == Macro::Map));
            let op = Op::Loop { kind: Macro::Exists, names: names.clone(), level: *level };
            let inner = tests.iter().cloned().chain(results.iter().flat_map(branches));
            let of_items = inner.map(|test| unfolded(&node.with(op.clone(), vec![node.parts[0].clone(), test])));
            branches(&node.parts[0]).into_iter().chain(of_items).collect()
        }
        Op::Loop { .. } => branches(&node.parts[0]),
        _ => node.parts.iter().flat_map(branches).collect(),
    }
}
