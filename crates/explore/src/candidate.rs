//! One request that might make a good case, and the requests next to it.

use std::rc::Rc;

use fencecheck_api::Object;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::edit::{Edit, Step, pointer};
use crate::space::Space;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Operation {
    Create,
    Update,
    Delete,
}

/// One way to make a candidate from another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Move {
    Edit(Edit),
    /// An edit to the stored object, which an update keeps.
    EditBoth(Edit),
    Actor(String),
    Namespace(String),
}

#[derive(Clone)]
pub(crate) struct Candidate {
    pub space: Rc<Space>,
    pub operation: Operation,
    /// What is sent, or for a delete what is stored.
    pub object: Value,
    /// What is stored before an update.
    pub old: Value,
    pub actor: String,
    pub namespace: String,
    /// How it differs from the first candidate of its kind.
    pub moves: Vec<Move>,
}

impl Move {
    pub(crate) fn edit(&self) -> Option<&Edit> {
        match self {
            Self::Edit(edit) | Self::EditBoth(edit) => Some(edit),
            _ => None,
        }
    }

    /// Whether two moves set the same thing.
    pub(crate) fn clashes_with(&self, other: &Self) -> bool {
        match self.edit().zip(other.edit()) {
            Some((a, b)) => a.path == b.path,
            None => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }

    fn words(&self) -> String {
        match self {
            Self::Edit(edit) => edit.to_string(),
            Self::EditBoth(edit) => format!("stored {edit}"),
            Self::Actor(name) => format!("as {name}"),
            Self::Namespace(name) => format!("in namespace {name}"),
        }
    }
}

impl Candidate {
    pub(crate) fn with(&self, step: &Move) -> Self {
        let mut next = self.clone();
        match step {
            Move::Edit(edit) => next.object = self.space.edited(&self.object, [edit]),
            Move::EditBoth(edit) => {
                [next.object, next.old] = [&self.object, &self.old].map(|it| self.space.edited(it, [edit]))
            }
            Move::Actor(name) => next.actor.clone_from(name),
            Move::Namespace(name) => next.namespace.clone_from(name),
        }
        next.moves.push(step.clone());
        next
    }

    /// What must be stored for it.
    pub(crate) fn stored(&self) -> Option<&Value> {
        match self.operation {
            Operation::Create => None,
            Operation::Update => Some(&self.old),
            Operation::Delete => Some(&self.object),
        }
    }

    pub(crate) fn identity(&self) -> String {
        json!([format!("{:?}", self.operation), self.object, self.old, self.actor, self.namespace]).to_string()
    }

    /// The same, with an item before the edited one in each list that the last edit is in. That item is as in `parent`.
    pub(crate) fn with_an_item_before(&self, parent: &Self) -> Vec<Self> {
        let Some(Move::Edit(edit)) = self.moves.last() else { return Vec::new() };
        let lengthen = |at: usize| {
            let mut list = edit.path[..at].to_vec();
            let item = self.object.pointer(&pointer(&edit.path[..=at]))?;
            let there = Edit { path: edit.path[..=at].to_vec(), value: Some(json!({})) };
            let before = self.space.edited(&parent.object, [&there]).pointer(&there.pointer())?.clone();
            let mut next = self.clone();
            next.object =
                self.space.edited(&self.object, [&Edit { path: list.clone(), value: Some(json!([before, item])) }]);
            list.extend([Step::Item(1)].iter().chain(&edit.path[at + 1..]).cloned());
            *next.moves.last_mut()? = Move::Edit(Edit { path: list, value: edit.value.clone() });
            Some(next)
        };
        edit.path.iter().positions(|step| *step == Step::Item(0)).filter_map(lengthen).collect()
    }

    /// As [`Self::words`], where no scenario shows the first object.
    pub(crate) fn words_alone(&self) -> String {
        let is_first = self.operation == Operation::Create && self.moves.is_empty();
        if is_first { format!("a small {}", self.object.kind()) } else { self.words() }
    }

    /// Such as `a Pod with hostNetwork true`.
    pub(crate) fn words(&self) -> String {
        let kind = self.object.kind();
        let article = if kind.starts_with(['A', 'E', 'I', 'O', 'U']) { "an" } else { "a" };
        let moves = self.moves.iter().map(Move::words).join(", ");
        match (self.operation, moves.is_empty()) {
            (Operation::Create, true) => format!("the {kind} as it is written here"),
            (Operation::Create, false) => format!("{article} {kind} {moves}"),
            (Operation::Update, true) => "an update that changes nothing".into(),
            (Operation::Update, false) => format!("an update {moves}"),
            (Operation::Delete, _) => format!("a delete of {article} {kind} {moves}").trim_end().into(),
        }
    }
}
