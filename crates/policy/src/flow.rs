//! Follows the inputs through an expression, past variables, macros and defaults, to where they are used.

use itertools::Itertools;
use serde_json::Value;

use crate::cel::{Binary, Expr, Input, Macro, Op, Tree};

/// One step of a path.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Step {
    Field(String),
    /// Each item of a list, or each key of a map.
    Each,
    /// The value at a key that is computed.
    Keyed,
}

/// What is made of a value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Usage {
    /// Only whether it is there.
    Presence,
    /// Its size, its keys or its items.
    Collection,
    /// The size of a list, a map or a text.
    Size,
    /// Each of its keys or items is compared with something.
    Members,
    /// It is compared with this literal, or defaults to it.
    Like(Value),
    Flag,
    Number,
    Text,
    /// Text with a number in it.
    Digits,
    Quantity,
    Pattern,
    Anything,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Path {
    pub input: Input,
    pub steps: Vec<Step>,
}

impl Path {
    /// As a schema is asked about it, with `0` for any item or key.
    pub(crate) fn keys(&self) -> Vec<String> {
        self.steps.iter().map(|step| if let Step::Field(name) = step { name.clone() } else { "0".into() }).collect()
    }
}

/// Each path that an expression reads, when its own value has this usage.
pub(crate) fn paths_read(tree: &Expr, usage: Usage) -> Vec<(Path, Usage)> {
    let mut flow = Flow::default();
    flow.consume(tree, &[], &usage);
    flow.0
}

/// The paths that an expression's own value may be at. `loops` are the macros around it, the outermost first.
pub(crate) fn paths_of(tree: &Expr, loops: &[&Expr]) -> Vec<Path> {
    let (mut flow, mut items) = (Flow::default(), Vec::new());
    for enclosing in loops {
        if let Op::Loop { names, level, .. } = &enclosing.op {
            let item = flow.follow(&enclosing.parts[0], &items).below(&Step::Each);
            items.truncate(*level);
            items.resize(level + names.len() - 1, Sources::default());
            items.push(item);
        }
    }
    flow.follow(tree, &items).paths().cloned().collect()
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Source {
    Path(Path),
    Literal(Value),
}

/// What an expression's value may be.
#[derive(Clone, Default)]
struct Sources {
    own: Vec<Source>,
    /// What its items may be, when it is a list that the expression has made.
    items: Vec<Source>,
}

impl Sources {
    fn of(own: impl IntoIterator<Item = Source>) -> Self {
        Self { own: own.into_iter().collect(), items: Vec::new() }
    }

    fn or(self, other: Self) -> Self {
        let both = |own: Vec<Source>, theirs: Vec<Source>| own.into_iter().chain(theirs).unique().collect();
        Self { own: both(self.own, other.own), items: both(self.items, other.items) }
    }

    fn paths(&self) -> impl Iterator<Item = &Path> {
        self.own.iter().filter_map(|source| if let Source::Path(path) = source { Some(path) } else { None })
    }

    fn literals(&self) -> impl Iterator<Item = &Value> {
        self.own.iter().filter_map(|source| if let Source::Literal(value) = source { Some(value) } else { None })
    }

    fn below(&self, step: &Step) -> Self {
        let longer =
            |path: &Path| Path { input: path.input, steps: path.steps.iter().chain([step]).cloned().collect() };
        Self::of(self.paths().map(longer).map(Source::Path).chain(self.items.iter().cloned()))
    }

    /// The values at each key that `key` may be.
    fn at(&self, key: &Self) -> Self {
        let step = |key: &Value| key.as_str().map_or(Step::Each, |name| Step::Field(name.into()));
        let is_computed = key.own.is_empty() || key.paths().next().is_some();
        let steps = key.literals().map(step).chain(is_computed.then_some(Step::Keyed));
        steps.fold(Self::default(), |sum, step| sum.or(self.below(&step)))
    }

    fn listed(self) -> Self {
        Self { own: Vec::new(), items: [self.own, self.items].concat() }
    }
}

#[derive(Default)]
struct Flow(Vec<(Path, Usage)>);

impl Flow {
    fn note(&mut self, value: &Sources, usage: &Usage) {
        self.0.extend(value.paths().map(|path| (path.clone(), usage.clone())));
        if !value.items.is_empty() && !matches!(usage, Usage::Presence | Usage::Collection | Usage::Size) {
            self.note(&Sources::of(value.items.clone()), &Usage::Anything);
        }
    }

    /// `items` are those of the enclosing macros.
    fn consume(&mut self, node: &Expr, items: &[Sources], usage: &Usage) -> Sources {
        let value = self.follow(node, items);
        self.note(&value, usage);
        value
    }

    fn consume_all(&mut self, parts: &[Tree], items: &[Sources], usage: &Usage) -> Sources {
        for part in parts {
            self.consume(part, items, usage);
        }
        Sources::default()
    }

    fn follow(&mut self, node: &Expr, items: &[Sources]) -> Sources {
        let parts = &node.parts[..];
        let value = match &node.op {
            Op::Literal(value) => Sources::of([Source::Literal(value.clone())]),
            Op::Input(input) => Sources::of([Source::Path(Path { input: *input, steps: Vec::new() })]),
            Op::Item(level) => items[*level].clone(),
            Op::Variable(_) => self.follow(&parts[0], &[]),
            Op::IfPresent | Op::Term(_) => self.follow(&parts[0], items),
            Op::Select(name) | Op::OptionalSelect(name) => {
                self.follow(&parts[0], items).below(&Step::Field(name.clone()))
            }
            Op::Index | Op::OptionalIndex => {
                self.follow(&parts[0], items).at(&self.consume(&parts[1], items, &Usage::Anything))
            }
            Op::List => self.either(parts, items).listed(),
            Op::If => self.consume_all(&parts[..1], items, &Usage::Flag).or(self.either(&parts[1..], items)),
            Op::And | Op::Or | Op::Not => self.consume_all(parts, items, &Usage::Flag),
            Op::Negate => self.consume_all(parts, items, &Usage::Number),
            Op::Loop { kind, names, .. } => self.follow_loop(*kind, names.len(), parts, items),
            Op::Binary(operator) => {
                let (left, right) = (self.follow(&parts[0], items), self.follow(&parts[1], items));
                self.combine(*operator, left, right)
            }
            Op::Call(name) | Op::Method(name) if !parts.is_empty() => self.follow_call(name, parts, items),
            _ => self.consume_all(parts, items, &Usage::Anything),
        };
        // Each step on the way is a read too, since it can fail.
        self.note(&value, &Usage::Presence);
        value
    }

    fn either(&mut self, parts: &[Tree], items: &[Sources]) -> Sources {
        parts.iter().fold(Sources::default(), |sum, part| sum.or(self.follow(part, items)))
    }

    fn follow_loop(&mut self, kind: Macro, names: usize, parts: &[Tree], items: &[Sources]) -> Sources {
        let unknown = vec![Sources::default(); names];
        if let Macro::Other(_) = kind {
            self.consume(&parts[0], items, &Usage::Anything);
            return self.consume_all(&parts[1..], &[items, &unknown].concat(), &Usage::Anything);
        }
        let item = self.consume(&parts[0], items, &Usage::Collection).below(&Step::Each);
        let inner = [items, &unknown[1..], std::slice::from_ref(&item)].concat();
        let (tests, result) = parts[1..].split_at(parts.len() - 1 - usize::from(kind == Macro::Map));
        self.consume_all(tests, &inner, &Usage::Flag);
        if kind == Macro::Filter { item.listed() } else { self.either(result, &inner).listed() }
    }

    fn combine(&mut self, operator: Binary, left: Sources, right: Sources) -> Sources {
        match operator {
            Binary::In => {
                self.note(&right, &Usage::Collection);
                self.note(&Sources::of(right.own.clone()), &Usage::Members);
                let key = Sources::of(left.literals().filter(|key| key.is_string()).cloned().map(Source::Literal));
                self.note(&right.at(&key), &Usage::Presence);
                self.compare(&left, &Sources::of(right.items), &Usage::Anything);
            }
            // What is done with a sum of two lists says what they are.
            Binary::Add if left.literals().chain(right.literals()).next().is_none() => return left.or(right),
            Binary::Equal | Binary::NotEqual | Binary::Add => self.compare(&left, &right, &Usage::Anything),
            _ => self.compare(&left, &right, &Usage::Number),
        }
        Sources::default()
    }

    fn compare(&mut self, left: &Sources, right: &Sources, otherwise: &Usage) {
        for (value, other) in [(left, right), (right, left)] {
            other.literals().filter(|it| !it.is_null()).for_each(|it| self.note(value, &Usage::Like(it.clone())));
            if other.own != [Source::Literal(Value::Null)] {
                self.note(value, otherwise);
            }
        }
    }

    fn follow_call(&mut self, name: &str, parts: &[Tree], items: &[Sources]) -> Sources {
        let (first, rest) = (self.follow(&parts[0], items), self.either(&parts[1..], items));
        let (of_first, of_rest) = match name {
            "dyn" | "value" | "optional.of" | "or" | "orValue" => {
                parts[1..].iter().filter_map(|default| type_of(default)).for_each(|usage| self.note(&first, &usage));
                return first.or(rest);
            }
            "has" | "hasValue" => (Usage::Presence, Usage::Anything),
            "size" => (Usage::Size, Usage::Anything),
            "int" | "uint" | "double" => (Usage::Digits, Usage::Anything),
            "quantity" | "isQuantity" => (Usage::Quantity, Usage::Anything),
            "matches" | "find" | "findAll" => (Usage::Text, Usage::Pattern),
            "startsWith" | "endsWith" | "contains" => {
                self.compare(&first, &rest, &Usage::Text);
                (Usage::Text, Usage::Text)
            }
            "split" | "lowerAscii" | "upperAscii" | "trim" | "replace" | "url" | "isURL" => (Usage::Text, Usage::Text),
            "join" | "sets.contains" | "sets.intersects" | "sets.equivalent" => {
                self.compare(&first.below(&Step::Each), &rest.below(&Step::Each), &Usage::Anything);
                (Usage::Anything, Usage::Anything)
            }
            _ => (Usage::Anything, Usage::Anything),
        };
        self.note(&first, &of_first);
        self.note(&rest, &of_rest);
        Sources::default()
    }
}

/// A default shows the type of the value that it stands in for.
fn type_of(default: &Expr) -> Option<Usage> {
    match &default.op {
        Op::Literal(Value::Bool(_)) => Some(Usage::Flag),
        Op::Literal(Value::Number(_)) => Some(Usage::Number),
        Op::Literal(Value::String(_)) => Some(Usage::Text),
        Op::List => Some(Usage::Collection),
        _ => None,
    }
}
