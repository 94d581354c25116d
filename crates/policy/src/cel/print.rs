//! Tree to text, for the copies that trace a policy. Variables are written out, so the text stands by itself.

use std::fmt;

use itertools::Itertools;
use serde_json::Value;

use super::tree::{Expr, Macro, Op, Tree};

/// Text as a CEL string. JSON's escapes are all CEL's too.
pub(crate) fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}

pub(crate) fn item_name(level: usize) -> String {
    format!("item{level}")
}

/// A node where an operator would otherwise take it apart.
struct Operand<'a>(&'a Expr);

impl fmt::Display for Operand<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0.op {
            Op::And | Op::Or | Op::If | Op::Binary(_) | Op::Not | Op::Negate | Op::Term(_) => write!(f, "({})", self.0),
            Op::Loop { kind: Macro::NoneOf, .. } => write!(f, "({})", self.0),
            Op::Literal(Value::Number(number)) => write!(f, "({number})"),
            _ => self.0.fmt(f),
        }
    }
}

fn field(name: &str) -> String {
    if name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') { name.into() } else { format!("`{name}`") }
}

fn listed(parts: &[Tree]) -> String {
    parts.iter().join(", ")
}

fn named_value((name, value): (&String, &Tree)) -> String {
    if value.op == Op::IfPresent { format!("?{name}: {}", value.parts[0]) } else { format!("{name}: {value}") }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (parts, operand) = (&self.parts, |at: usize| Operand(&self.parts[at]));
        let operands = |sign: &str| parts.iter().map(|part| Operand(part)).join(sign);
        match &self.op {
            Op::Literal(value) => write!(f, "{value}"),
            Op::Verbatim(text) | Op::Name(text) => f.write_str(text),
            Op::Input(input) => f.write_str(input.name()),
            Op::Item(level) => f.write_str(&item_name(*level)),
            // The server gives most variables the type `dyn`, and a narrower one may not compile.
            Op::Variable(_) => write!(f, "dyn({})", parts[0]),
            Op::Term(_) => parts[0].fmt(f),
            Op::List => write!(f, "[{}]", listed(parts)),
            Op::Map => write!(f, "{{{}}}", parts.chunks(2).map(|entry| entry.iter().join(": ")).join(", ")),
            Op::Struct(name, fields) => write!(f, "{name}{{{}}}", fields.iter().zip(parts).map(named_value).join(", ")),
            Op::IfPresent => write!(f, "?{}", operand(0)),
            Op::Select(name) => write!(f, "{}.{}", operand(0), field(name)),
            Op::OptionalSelect(name) => write!(f, "{}.?{}", operand(0), field(name)),
            Op::Index => write!(f, "{}[{}]", operand(0), parts[1]),
            Op::OptionalIndex => write!(f, "{}[?{}]", operand(0), parts[1]),
            Op::Call(name) => write!(f, "{name}({})", listed(parts)),
            Op::Method(name) => write!(f, "{}.{name}({})", operand(0), listed(&parts[1..])),
            Op::Loop { kind, names, level } => {
                let name =
                    |(name, level): (&String, usize)| if name.is_empty() { item_name(level) } else { name.clone() };
                let (method, names) = (kind.name(names.len()), names.iter().zip(*level..).map(name).join(", "));
                let rest = if *kind == Macro::NoneOf { ".size() == 0" } else { "" };
                write!(f, "{}.{method}({names}, {}){rest}", operand(0), listed(&parts[1..]))
            }
            Op::Not => write!(f, "!{}", operand(0)),
            Op::Negate => write!(f, "-{}", operand(0)),
            Op::Binary(operator) => f.write_str(&operands(&format!(" {} ", operator.symbol()))),
            Op::And => f.write_str(&operands(" && ")),
            Op::Or => f.write_str(&operands(" || ")),
            Op::If => write!(f, "{} ? {} : {}", operand(0), operand(1), operand(2)),
        }
    }
}
