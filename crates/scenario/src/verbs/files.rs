//! `write`, `edit`, `move` and `remove`.

use std::path::{Component, Path};

use fencecheck_manifest::{Node, Problem, Problems, to_yaml};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::beside::Beside;
use crate::operation::{FileChange, Operation};
use crate::verb::Verb;

fn own_file(path: String) -> Result<String, Problem> {
    let mut parts = Path::new(&path).components().filter(|part| *part != Component::CurDir).peekable();
    if parts.peek().is_some() && parts.all(|part| matches!(part, Component::Normal(_))) {
        return Ok(path);
    }
    Err(Problem::new(format!("`{path}` is not inside the scenario's folder, and only files there can be changed")))
}

/// Writes a file in the scratch copy.
#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct Write {
    /// Its path in the scenario's folder.
    file: String,
    /// Text, or a value to write as YAML.
    content: Node,
}

impl Verb for Write {
    const TAKES: &[&str] = &[];

    fn operation(self, _: &Beside) -> Result<Operation, Problems> {
        let text = self.content.text().map_or_else(|| to_yaml(&self.content.json()), String::from);
        Ok(Operation::File(FileChange::Write { file: own_file(self.file)?, text }))
    }
}

/// Replaces text in a file in the scratch copy.
#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct Edit {
    /// Its path in the scenario's folder.
    file: String,
    /// The text, which must be there. Every occurrence is replaced.
    replace: String,
    /// What to put in its place.
    with: String,
}

impl Verb for Edit {
    const TAKES: &[&str] = &[];

    fn operation(self, _: &Beside) -> Result<Operation, Problems> {
        if self.replace.is_empty() {
            return Err(Problem::new("`replace` is empty").into());
        }
        Ok(Operation::File(FileChange::Edit { file: own_file(self.file)?, replace: self.replace, with: self.with }))
    }
}

/// Moves a file or folder in the scratch copy.
#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct Move {
    /// Its path in the scenario's folder.
    from: String,
    /// Its new path.
    to: String,
}

impl Verb for Move {
    const TAKES: &[&str] = &[];

    fn operation(self, _: &Beside) -> Result<Operation, Problems> {
        Ok(Operation::File(FileChange::Move { from: own_file(self.from)?, to: own_file(self.to)? }))
    }
}

/// Removes a file from the scratch copy.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Remove(String);

impl Verb for Remove {
    const TAKES: &[&str] = &[];

    fn operation(self, _: &Beside) -> Result<Operation, Problems> {
        Ok(Operation::File(FileChange::Remove { file: own_file(self.0)? }))
    }
}
