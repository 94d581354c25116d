//! One CEL expression: its tree, its text, and the changes that can be made to it.

mod edits;
mod layout;
mod parse;
mod print;
mod rewrite;
mod tree;

pub use edits::{Edit, Operator, edits, patch_edits};
pub(crate) use layout::Written;
pub(crate) use parse::{DEEPEST, is_a_function_namespace, parse};
pub use parse::{Unreadable, one_line};
pub(crate) use print::{item_name, quoted};
pub use rewrite::{Expression, FieldOf};
pub use tree::Input;
pub(crate) use tree::{Binary, Expr, Macro, Op, Term, Tree, Ways, combined_key};
