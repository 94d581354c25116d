//! Where an action's manifests come from, and the changes that it asks for in them.

use std::path::{Component, Path, PathBuf};

use fencecheck_manifest::{Node, Problem, Shape, Source, manifest_files, objects, read_objects};
use jsonptr::Pointer;
use serde_json::Value;

use crate::ActionSpec;

/// A scenario's folder.
#[derive(Clone, Debug)]
pub struct Folder {
    /// Where it is.
    pub path: PathBuf,
    /// What messages call it. This differs for a scratch copy and for a built-in scenario.
    pub shown: PathBuf,
}

impl Folder {
    /// What messages call a file in it.
    pub fn name_of(&self, relative: &Path) -> String {
        let mut name: PathBuf = PathBuf::new();
        for part in self.shown.join(relative).components() {
            match part {
                Component::CurDir => {}
                Component::ParentDir if name.file_name().is_some() => drop(name.pop()),
                part => name.push(part),
            }
        }
        name.display().to_string()
    }

    /// The objects in a file, or in every manifest under a folder.
    pub fn read(&self, relative: &str) -> Result<Vec<Node>, Problem> {
        let path: PathBuf = self.path.join(relative);
        let files: Vec<PathBuf> = if path.is_dir() { manifest_files(&path)? } else { vec![path.clone()] };
        let mut found: Vec<Node> = Vec::new();
        for file in files.iter().filter(|file| **file == path || !file.ends_with("scenario.yaml")) {
            let name: String = self.name_of(file.strip_prefix(&self.path).unwrap_or(file));
            found.extend(read_objects(&Source::read(file, &name)?)?);
        }
        Ok(found)
    }
}

/// One source of manifests.
#[derive(Debug)]
pub enum Origin {
    /// A file or folder, relative to the scenario.
    Path(String),
    /// Objects written in the scenario.
    Inline(Vec<Node>),
    /// What a program prints.
    Command(Vec<String>),
}

/// The sources that the value of `apply`, `create`, `replace` or `delete` names.
pub fn origins(node: &Node) -> Result<Vec<Origin>, Problem> {
    match &node.shape {
        Shape::Scalar { text, .. } => Ok(vec![Origin::Path(text.clone())]),
        Shape::List(items) => {
            Ok(items.iter().map(origins).collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
        }
        Shape::Map(entries) => match node.get("command").filter(|_| entries.len() == 1) {
            Some(command) => {
                let words: Option<Vec<String>> =
                    command.items().iter().map(|word| word.text().map(String::from)).collect();
                let cause: &str = "`command` is a list of arguments, such as [helm, template, chart]";
                let words: Vec<String> =
                    words.filter(|words| !words.is_empty()).ok_or_else(|| command.at.problem(cause))?;
                Ok(vec![Origin::Command(words)])
            }
            None => Ok(vec![Origin::Inline(objects(vec![node.clone()])?)]),
        },
    }
}

/// The objects with the action's `substitute` carried out. There must be some, and each word must be used.
pub fn substituted(mut objects: Vec<Node>, spec: &ActionSpec) -> Result<Vec<Node>, Problem> {
    if objects.is_empty() {
        return Err(Problem::new("there is no Kubernetes object in these manifests"));
    }
    let words: Vec<(String, Node)> = spec.substitute.clone().into_iter().collect();
    if let Some((word, with)) = words.iter().find(|(word, _)| !objects.iter().any(|object| object.mentions(word))) {
        return Err(with.at.problem(format!("`{word}` is nowhere in these manifests")));
    }
    objects.iter_mut().for_each(|object| object.substitute(&words));
    Ok(objects)
}

/// Carries out the action's `set` and `unset` on an object or patch.
pub fn apply_overrides(object: &mut Value, spec: &ActionSpec) -> Result<(), Problem> {
    for (path, value) in &spec.set {
        let cannot = |cause: String| value.at.problem(format!("cannot set {path}: {cause}"));
        let pointer: &Pointer = Pointer::parse(path).map_err(|error| cannot(error.to_string()))?;
        pointer.assign(object, value.json()).map_err(|error| cannot(error.to_string()))?;
    }
    for path in &spec.unset {
        let removed: Option<Value> = Pointer::parse(path).ok().and_then(|pointer| pointer.delete(object));
        removed.ok_or_else(|| Problem::new(format!("cannot unset {path}: the object has no such field")))?;
    }
    Ok(())
}
