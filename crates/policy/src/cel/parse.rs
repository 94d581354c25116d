//! Text to tree, by way of cel-core's parser.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use cel_core::parser::{ParseOptions, parse_with_options};
use cel_core::{BinaryOp, Expr as Syntax, SpannedExpr, UnaryOp};
use itertools::Itertools;
use serde_json::Value;

use super::layout::Written;
use super::tree::{Binary, Expr, Macro, Op, Tree};

/// The server's own parser has these two limits.
const LONGEST: usize = 100_000;
pub(crate) const DEEPEST: usize = 250;
/// cel-core recurses with no limit, at most once for each sign. A debug build needs about half of this for a level.
const STACK_FOR_A_SIGN: usize = 32 << 10;
const FUNCTION_NAMESPACES: [&str; 9] =
    ["sets", "strings", "optional", "format", "jsonpatch", "lists", "math", "base64", "ip"];

type Parsed = Result<Tree, Unreadable>;

/// Why an expression has no tree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unreadable {
    /// With the parser's words.
    Syntax(String),
    /// It is nested too deeply.
    TooDeep,
    /// It is too long, by itself or with its variables written out.
    TooLong,
    /// It uses the variable of this name, which is unreadable or undefined.
    Variable(String),
}

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Syntax(cause) => write!(f, "it cannot be parsed: {cause}"),
            Self::TooDeep => write!(f, "it is nested more than {DEEPEST} deep"),
            Self::TooLong => f.write_str("it is too long"),
            Self::Variable(name) => write!(f, "its variable {name} cannot be read"),
        }
    }
}

/// The same expression with no line break or tab in it. One that cannot be read stays as it is.
///
/// ```
/// assert_eq!(fencecheck_policy::one_line("a && // why\n  r'''b\nc''' == d\n"), r#"a && "b\nc" == d"#);
/// ```
pub fn one_line(text: &str) -> String {
    parse(text, "", false).map_or_else(|_| text.into(), |tree| tree.written.one_line(0..text.len()))
}

/// `pointer` is where the expression stands in a policy or a binding.
pub(crate) fn parse(text: &str, pointer: &str, is_in_binding: bool) -> Parsed {
    thread_local! {
        /// A mutant of a variable or a selector has to be resolved anew, but keeps nearly every text.
        static KNOWN: RefCell<HashMap<(String, String, bool), Parsed>> = RefCell::default();
    }
    let (key, anew) = ((text.into(), pointer.into(), is_in_binding), || within_limits(text, pointer, is_in_binding));
    KNOWN.with_borrow_mut(|known| known.entry(key).or_insert_with(anew).clone())
}

fn within_limits(text: &str, pointer: &str, is_in_binding: bool) -> Parsed {
    if text.chars().count() > LONGEST {
        return Err(Unreadable::TooLong);
    }
    // cel-core copies each call's arguments, which takes minutes for thousands of levels.
    let mut open = text.bytes().scan(0_usize, |open, byte| {
        *open = (*open + usize::from(b"([{".contains(&byte))).saturating_sub(usize::from(b")]}".contains(&byte)));
        Some(*open)
    });
    if open.any(|open| open > DEEPEST) {
        return Err(Unreadable::TooDeep);
    }
    let signs = text.bytes().filter(|byte| b"([{!-?.+*/%<>=&|i".contains(byte)).count();
    let parser = std::thread::Builder::new().stack_size((signs + 32) * STACK_FOR_A_SIGN);
    std::thread::scope(|scope| {
        let running = parser.spawn_scoped(scope, || read(text, pointer, is_in_binding));
        let finished = running.map_err(|_| Unreadable::TooLong)?.join();
        finished.unwrap_or_else(|_| Err(Unreadable::Syntax("the parser failed".into())))
    })
}

fn read(text: &str, pointer: &str, is_in_binding: bool) -> Parsed {
    let parsed = parse_with_options(text, ParseOptions::without_macros()).into_result();
    let syntax = parsed.map_err(|errors| Unreadable::Syntax(errors.iter().map(|it| &it.message).join("; ")))?;
    let mut strings = Vec::new();
    find_strings(&syntax, &mut strings);
    let written = Arc::new(Written::new(pointer, is_in_binding, text, &strings));
    Some(convert(&syntax, &written, text.len())).filter(|tree| tree.depth <= DEEPEST).ok_or(Unreadable::TooDeep)
}

fn find_strings(syntax: &SpannedExpr, found: &mut Vec<Range<usize>>) {
    match &syntax.node {
        Syntax::String(_) | Syntax::Bytes(_) => found.push(syntax.span.clone()),
        Syntax::Unary { expr, .. } | Syntax::Member { expr, .. } => find_strings(expr, found),
        Syntax::Binary { left, right, .. } | Syntax::Index { expr: left, index: right, .. } => {
            [left, right].iter().for_each(|part| find_strings(part, found));
        }
        Syntax::Ternary { cond, then_expr, else_expr } => {
            [cond, then_expr, else_expr].iter().for_each(|part| find_strings(part, found));
        }
        Syntax::Call { expr, args } => [&**expr].into_iter().chain(args).for_each(|part| find_strings(part, found)),
        Syntax::List(items) => items.iter().for_each(|item| find_strings(&item.expr, found)),
        Syntax::Map(entries) => {
            entries.iter().flat_map(|entry| [&entry.key, &entry.value]).for_each(|part| find_strings(part, found));
        }
        Syntax::Struct { fields, .. } => fields.iter().for_each(|field| find_strings(&field.value, found)),
        _ => {}
    }
}

/// No parenthesis at or after `limit` groups this node.
fn convert(syntax: &SpannedExpr, written: &Arc<Written>, limit: usize) -> Tree {
    let (op, parts) = node_of(syntax, written);
    // cel-core's spans leave out the parentheses of a first or last part.
    let cover = |span: Range<usize>, part: &Tree| span.start.min(part.outer.start)..span.end.max(part.outer.end);
    let span = parts.iter().fold(syntax.span.clone(), cover);
    Arc::new(Expr { outer: written.with_parentheses(span.clone(), limit), ..Expr::new(op, parts, written, span) })
}

fn node_of(syntax: &SpannedExpr, written: &Arc<Written>) -> (Op, Vec<Tree>) {
    let part = |syntax: &SpannedExpr| convert(syntax, written, written.text.len());
    let entry = |syntax: &SpannedExpr, is_optional: bool| match part(syntax) {
        tree if is_optional => if_present(tree),
        tree => tree,
    };
    let literal = |value: Value| (Op::Literal(value), Vec::new());
    match &syntax.node {
        Syntax::Null => literal(Value::Null),
        Syntax::Bool(value) => literal((*value).into()),
        Syntax::Int(value) => literal((*value).into()),
        Syntax::Float(value) => literal((*value).into()),
        Syntax::String(value) => literal(value.as_str().into()),
        Syntax::Ident(name) | Syntax::RootIdent(name) => (Op::Name(name.clone()), Vec::new()),
        Syntax::List(items) => (Op::List, items.iter().map(|item| entry(&item.expr, item.optional)).collect()),
        Syntax::Map(entries) => {
            (Op::Map, entries.iter().flat_map(|it| [entry(&it.key, it.optional), part(&it.value)]).collect())
        }
        Syntax::Struct { type_name, fields } => {
            let names = fields.iter().map(|field| field.name.clone()).collect();
            let values = fields.iter().map(|field| entry(&field.value, field.optional)).collect();
            (Op::Struct(written.one_line(type_name.span.clone()), names), values)
        }
        Syntax::Unary { op: UnaryOp::Not, expr } => (Op::Not, vec![part(expr)]),
        Syntax::Unary { op: UnaryOp::Neg, expr } => (Op::Negate, vec![part(expr)]),
        Syntax::Binary { op, left, right } => binary(*op, part(left), part(right)),
        Syntax::Ternary { cond, then_expr, else_expr } => (Op::If, vec![part(cond), part(then_expr), part(else_expr)]),
        Syntax::Member { expr, field, optional: false } => (Op::Select(field.clone()), vec![part(expr)]),
        Syntax::Member { expr, field, optional: true } => (Op::OptionalSelect(field.clone()), vec![part(expr)]),
        Syntax::Index { expr, index, optional } => {
            (if *optional { Op::OptionalIndex } else { Op::Index }, vec![part(expr), part(index)])
        }
        Syntax::Call { expr, args } => {
            call(&part(expr), args.iter().map(|argument| convert(argument, written, syntax.span.end - 1)).collect())
        }
        _ => (Op::Verbatim(written.one_line(syntax.span.clone())), Vec::new()),
    }
}

fn if_present(entry: Tree) -> Tree {
    let mark = entry.written.words(0..entry.outer.start).last().unwrap_or_default();
    let (written, span) = (Arc::clone(&entry.written), mark.start..entry.outer.end);
    Arc::new(Expr::new(Op::IfPresent, vec![entry], &written, span))
}

/// A chain of `&&` or of `||` is one node, as far as no parentheses divide it.
fn binary(op: BinaryOp, left: Tree, right: Tree) -> (Op, Vec<Tree>) {
    let op = match op {
        BinaryOp::And => Op::And,
        BinaryOp::Or => Op::Or,
        BinaryOp::Eq => Op::Binary(Binary::Equal),
        BinaryOp::Ne => Op::Binary(Binary::NotEqual),
        BinaryOp::Lt => Op::Binary(Binary::Less),
        BinaryOp::Le => Op::Binary(Binary::AtMost),
        BinaryOp::Gt => Op::Binary(Binary::Greater),
        BinaryOp::Ge => Op::Binary(Binary::AtLeast),
        BinaryOp::In => Op::Binary(Binary::In),
        BinaryOp::Add => Op::Binary(Binary::Add),
        BinaryOp::Sub => Op::Binary(Binary::Subtract),
        BinaryOp::Mul => Op::Binary(Binary::Multiply),
        BinaryOp::Div => Op::Binary(Binary::Divide),
        BinaryOp::Mod => Op::Binary(Binary::Remainder),
    };
    let is_a_chain = matches!(op, Op::And | Op::Or) && left.op == op && left.span == left.outer;
    let mut parts = if is_a_chain { left.parts.clone() } else { vec![left] };
    parts.push(right);
    (op, parts)
}

fn name_of(node: &Expr) -> Option<String> {
    if let Op::Name(name) = &node.op { Some(name.clone()) } else { None }
}

fn call(callee: &Expr, arguments: Vec<Tree>) -> (Op, Vec<Tree>) {
    let (Op::Select(method), [receiver]) = (&callee.op, &callee.parts[..]) else {
        return (Op::Call(callee.words()), arguments);
    };
    let with_receiver = |rest: &[Tree]| [std::slice::from_ref(receiver), rest].concat();
    if let Some((kind, count)) = Macro::called(method, arguments.len())
        && let Some(names) = arguments[..count].iter().map(|argument| name_of(argument)).collect()
    {
        return (Op::Loop { kind, names, level: 0 }, with_receiver(&arguments[count..]));
    }
    (Op::Method(method.clone()), with_receiver(&arguments))
}

/// Whether a name before a method is a library's, where no macro has bound it.
pub(crate) fn is_a_function_namespace(name: &str) -> bool {
    FUNCTION_NAMESPACES.contains(&name)
}
