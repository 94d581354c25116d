//! Gives each name in a tree its meaning: an input, a variable's definition or a macro's item.

use std::collections::HashMap;

use crate::cel::{DEEPEST, Expr, Input, Op, Tree, Unreadable, is_a_function_namespace};

/// Variables that use each other twice double in size with each step.
const MOST_NODES: usize = 20_000;

/// What the names in a policy's expressions mean.
pub(crate) struct Names {
    pub params: Input,
    pub variables: HashMap<String, Tree>,
}

impl Names {
    pub(crate) fn new(params: usize) -> Self {
        Self { params: Input::Params(params), variables: HashMap::new() }
    }

    pub(crate) fn resolve(&self, tree: &Expr) -> Result<Tree, Unreadable> {
        match self.within(tree, &[])? {
            resolved if resolved.size > MOST_NODES => Err(Unreadable::TooLong),
            resolved if resolved.depth > DEEPEST => Err(Unreadable::TooDeep),
            resolved => Ok(resolved),
        }
    }

    /// `items` are the names that the enclosing macros bind, the outermost first.
    fn within(&self, node: &Expr, items: &[&str]) -> Result<Tree, Unreadable> {
        let each = |parts: &[Tree], items: &[&str]| -> Result<Vec<Tree>, Unreadable> {
            parts.iter().map(|part| self.within(part, items)).collect()
        };
        let free_name = node.parts.first().and_then(|first| match &first.op {
            Op::Name(name) if !items.contains(&name.as_str()) => Some(name.as_str()),
            _ => None,
        });
        Ok(match (&node.op, free_name) {
            (Op::Name(name), _) => node.with(self.meaning(name, items), Vec::new()),
            (Op::Select(name), Some("variables")) => {
                let definition = self.variables.get(name).ok_or_else(|| Unreadable::Variable(name.clone()))?;
                node.with(Op::Variable(name.clone()), vec![definition.clone()])
            }
            (_, Some("variables")) => return Err(Unreadable::Variable(node.words())),
            (Op::Method(name), Some(library)) if is_a_function_namespace(library) => {
                node.with(Op::Call(format!("{library}.{name}")), each(&node.parts[1..], items)?)
            }
            (Op::Loop { kind, names, .. }, _) => {
                let inner: Vec<&str> = items.iter().copied().chain(names.iter().map(String::as_str)).collect();
                let op = Op::Loop { kind: *kind, names: vec![String::new(); names.len()], level: items.len() };
                node.with(op, [each(&node.parts[..1], items)?, each(&node.parts[1..], &inner)?].concat())
            }
            (op, _) => node.with(op.clone(), each(&node.parts, items)?),
        })
    }

    fn meaning(&self, name: &str, items: &[&str]) -> Op {
        let inputs =
            [Input::Object, Input::OldObject, Input::Request, Input::Namespace, Input::Authorizer, self.params];
        let item = items.iter().rposition(|item| *item == name).map(Op::Item);
        let input = || inputs.into_iter().find(|input| input.name() == name).map(Op::Input);
        item.or_else(input).unwrap_or_else(|| Op::Name(name.into()))
    }
}
