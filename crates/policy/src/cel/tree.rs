//! The syntax tree. Every node has the same shape, so a walk needs no arm for each kind.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;
use serde_json::Value;

use super::layout::Written;

/// A node. A variable's tree is shared by its uses.
pub(crate) type Tree = Arc<Expr>;

#[derive(Debug)]
pub(crate) struct Expr {
    pub op: Op,
    pub parts: Vec<Tree>,
    /// The expression that it is written in.
    pub written: Arc<Written>,
    /// Its bytes there, without any parentheses around it.
    pub span: Range<usize>,
    /// The same with them.
    pub outer: Range<usize>,
    /// Equal for nodes that differ only in layout, in names, and in the order of `&&` and `||`.
    pub key: u64,
    /// The levels of nodes, and their number, with each variable written out.
    pub depth: usize,
    pub size: usize,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) enum Op {
    Literal(Value),
    /// An unsigned number or bytes, as CEL writes it.
    Verbatim(String),
    /// An identifier that is none of the following, such as the type `string`.
    Name(String),
    Input(Input),
    /// The item of an enclosing macro. The outermost macro's is 0.
    Item(usize),
    /// A use of `variables.NAME`. Its one part is the definition.
    Variable(String),
    /// A selector's term or a rule's entry. Its one part says the same in CEL.
    Term(Term),
    List,
    /// Its parts are keys and values in turn.
    Map,
    /// A type's name, and the name of each part.
    Struct(String, Vec<String>),
    /// The `?` before an entry of a list, a map or a struct.
    IfPresent,
    Select(String),
    OptionalSelect(String),
    Index,
    OptionalIndex,
    /// A function, with its namespace if it has one.
    Call(String),
    /// A function whose first part is its receiver.
    Method(String),
    /// Its parts are the list or map, and then the expressions for each item.
    Loop {
        kind: Macro,
        /// The names of its item, or of its key and its value. Resolving leaves them empty.
        names: Vec<String>,
        /// The [`Op::Item`] of the first name.
        level: usize,
    },
    Not,
    Negate,
    Binary(Binary),
    And,
    Or,
    If,
}

/// What the server gives to an expression.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Input {
    /// `object`.
    Object,
    /// `oldObject`.
    OldObject,
    /// `request`.
    Request,
    /// `namespaceObject`.
    Namespace,
    /// `authorizer`.
    Authorizer,
    /// `params`. The number tells apart the params of different bindings.
    Params(usize),
}

impl Input {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Object => "object",
            Self::OldObject => "oldObject",
            Self::Request => "request",
            Self::Namespace => "namespaceObject",
            Self::Authorizer => "authorizer",
            Self::Params(_) => "params",
        }
    }
}

/// The answers that a test owes a condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Ways {
    Both,
    /// A rule's entry is false of nearly every request, which shows nothing.
    True,
    /// It only gives the other terms their meaning.
    Neither,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub(crate) struct Term {
    /// Such as `namespaceSelector: stage In [dev]`.
    pub words: String,
    pub ways: Ways,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Macro {
    All,
    Exists,
    ExistsOne,
    /// `filter(…).size() == 0`. Unlike `all`, it absorbs no error.
    NoneOf,
    Filter,
    Map,
    /// One whose result is not followed, by its name.
    Other(&'static str),
}

const MACROS: [(&str, Macro); 13] = [
    ("all", Macro::All),
    ("exists", Macro::Exists),
    ("exists_one", Macro::ExistsOne),
    ("existsOne", Macro::ExistsOne),
    ("filter", Macro::Filter),
    ("map", Macro::Map),
    ("transformList", Macro::Map),
    ("transformMap", Macro::Other("transformMap")),
    ("transformMapEntry", Macro::Other("transformMapEntry")),
    ("sortBy", Macro::Other("sortBy")),
    ("optMap", Macro::Other("optMap")),
    ("optFlatMap", Macro::Other("optFlatMap")),
    ("filter", Macro::NoneOf),
];

impl Macro {
    /// The macro that a method stands for, and how many of its arguments are names.
    pub(crate) fn called(method: &str, arguments: usize) -> Option<(Self, usize)> {
        let (_, kind) = MACROS.iter().find(|(name, _)| *name == method)?;
        let names = if method.starts_with("transform") || kind.is_a_quantifier() && arguments == 3 { 2 } else { 1 };
        (arguments > names).then_some((*kind, names))
    }

    pub(crate) fn name(self, names: usize) -> &'static str {
        match (self, names) {
            (Self::Map, 2) => "transformList",
            _ => MACROS.iter().find(|(_, kind)| *kind == self).map_or("", |(name, _)| name),
        }
    }

    pub(crate) fn is_a_quantifier(self) -> bool {
        matches!(self, Self::All | Self::Exists | Self::ExistsOne | Self::NoneOf)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Binary {
    Equal,
    NotEqual,
    Less,
    AtMost,
    Greater,
    AtLeast,
    In,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Binary {
    pub(crate) fn symbol(self) -> &'static str {
        match self {
            Self::Equal => "==",
            Self::NotEqual => "!=",
            Self::Less => "<",
            Self::AtMost => "<=",
            Self::Greater => ">",
            Self::AtLeast => ">=",
            Self::In => "in",
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::Remainder => "%",
        }
    }
}

pub(crate) fn combined_key(parts: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    parts.hash(&mut hasher);
    hasher.finish()
}

impl Expr {
    pub(crate) fn new(op: Op, parts: Vec<Tree>, written: &Arc<Written>, span: Range<usize>) -> Self {
        let keys = parts.iter().map(|part| part.key);
        let key = match &op {
            Op::Variable(_) | Op::Term(_) => parts[0].key,
            Op::And | Op::Or => combined_key((&op, keys.sorted().collect_vec())),
            _ => combined_key((&op, keys.collect_vec())),
        };
        let depth = 1 + parts.iter().map(|part| part.depth).max().unwrap_or_default();
        let size = parts.iter().fold(1, |size: usize, part| size.saturating_add(part.size));
        Self { op, parts, written: Arc::clone(written), outer: span.clone(), span, key, depth, size }
    }

    /// Another node that stands at the same place.
    pub(crate) fn with(&self, op: Op, parts: Vec<Tree>) -> Tree {
        Arc::new(Self { outer: self.outer.clone(), ..Self::new(op, parts, &self.written, self.span.clone()) })
    }

    /// The node behind any variables.
    pub(crate) fn defined(&self) -> &Self {
        if let Op::Variable(_) = self.op { self.parts[0].defined() } else { self }
    }

    pub(crate) fn literal(&self) -> Option<&Value> {
        if let Op::Literal(value) = &self.defined().op { Some(value) } else { None }
    }

    /// The name of the function that it calls, with or without a receiver.
    pub(crate) fn function(&self) -> Option<&str> {
        if let Op::Call(name) | Op::Method(name) = &self.op { Some(name) } else { None }
    }

    /// Whether its value is an optional one, whose fields are optional too.
    pub(crate) fn is_optional(&self) -> bool {
        match &self.op {
            Op::OptionalSelect(_) | Op::OptionalIndex => true,
            Op::Select(_) | Op::Index | Op::Variable(_) => self.parts[0].is_optional(),
            _ => matches!(self.function(), Some("or" | "optional.of" | "optional.none")),
        }
    }

    /// Whether it or any node below it passes a test.
    pub(crate) fn any(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self) || self.parts.iter().any(|part| part.any(test))
    }

    pub(crate) fn uses(&self, input: Input) -> bool {
        self.any(&|node| node.op == Op::Input(input))
    }

    /// It and every node below it, each before its parts.
    pub(crate) fn nodes(&self) -> Vec<&Self> {
        [self].into_iter().chain(self.parts.iter().flat_map(|part| part.nodes())).collect()
    }

    /// Its text as the author wrote it, on one line.
    pub(crate) fn words(&self) -> String {
        if let Op::Term(term) = &self.op { term.words.clone() } else { self.written.one_line(self.span.clone()) }
    }
}
