//! Finds the suites under a path. Each tool has a file here.

mod gator;
mod kaptest;
mod kat;
mod kyverno;

use std::path::{Path, PathBuf};

use fencecheck_api::{Object, Resource};
use fencecheck_events::Place;
use fencecheck_manifest::{Node, Problem, Problems, Source, documents, is_manifest_file, manifest_files, read_objects};
use itertools::Itertools;
use serde_json::Value;
use walkdir::{DirEntry, WalkDir};

use crate::suite::{Suite, Test};

/// The suites in a file or folder that is the tool's own, and none for any other.
type Reader = fn(&Path) -> Result<Vec<Suite>, Problem>;

const READERS: [Reader; 4] = [gator::read, kat::read, kaptest::read, kyverno::read];

/// Every suite in a file, or in a folder and below it, and what is wrong with those that cannot be read.
pub fn read(path: &Path) -> Result<(Vec<Suite>, Problems), Problems> {
    let is_wanted = |entry: &DirEntry| !matches!(entry.file_name().to_str(), Some(".git" | "node_modules"));
    let (mut suites, mut broken) = (Vec::new(), Problems::default());
    for entry in WalkDir::new(path).sort_by_file_name().into_iter().filter_entry(is_wanted) {
        let cannot = |error: walkdir::Error| Problem::new(format!("cannot read {}: {error}", path.display()));
        let Some(entry) = broken.keep(entry.map_err(cannot)) else { continue };
        suites.extend(READERS.iter().filter_map(|reader| broken.keep(reader(entry.path()))).flatten());
    }
    if suites.is_empty() {
        broken.or(Some(()))?;
        // Where one file was named, what is wrong with it says more.
        path.is_file().then(|| document(path)).transpose()?;
        return Err(
            Problem::new(format!("{} holds no test of gator, kat, kaptest or `kyverno test`", path.display())).into()
        );
    }
    Ok((suites, broken))
}

fn source(path: &Path) -> Result<std::sync::Arc<Source>, Problem> {
    Source::read(path, &fencecheck_scenario::Folder::default().name_of(path))
}

/// A file's first document.
fn document(path: &Path) -> Result<Option<Node>, Problem> {
    Ok(documents(&source(path)?)?.into_iter().next())
}

/// Whether a YAML file has one of these at the start of a line, or as a JSON key.
fn has_key(path: &Path, keys: &[&str]) -> bool {
    let text = if path.is_file() && is_manifest_file(path) { source(path).ok() } else { None };
    let opens = |line: &str, key: &&str| line.starts_with(&format!("{key}:")) || line.contains(&format!("\"{key}\":"));
    text.is_some_and(|it| it.text.lines().any(|line| keys.iter().any(|key| opens(line, key))))
}

fn object_of(node: &Node) -> Result<Value, Problem> {
    let mut maps = ["/metadata", "/metadata/labels", "/metadata/annotations"]
        .into_iter()
        .filter_map(|it| Some((it, node.pointer(it)?)));
    match maps.find(|(_, it)| !it.is_null() && !it.json().is_object()) {
        Some((pointer, it)) => Err(it.at.problem(format!("{pointer} must be a mapping"))),
        None => Ok(node.json()),
    }
}

fn place(node: &Node) -> Place {
    Place { excerpt: String::new(), ..(&node.at).into() }
}

/// The items of a list under a key, which may be missing.
fn items<'a>(node: &'a Node, key: &str) -> Result<&'a [Node], Problem> {
    match node.get(key).filter(|it| !it.is_null()) {
        Some(list) if !list.json().is_array() => Err(list.at.problem(format!("`{key}` must be a list"))),
        list => Ok(list.map_or(&[], Node::items)),
    }
}

#[derive(Clone)]
struct Filed {
    object: Value,
    node: Node,
    file: PathBuf,
}

/// Objects, each with the file that it is in.
#[derive(Default)]
struct Library(Vec<Filed>);

impl Library {
    fn add(&mut self, path: &Path) -> Result<(), Problem> {
        for file in if path.is_dir() { manifest_files(path)? } else { vec![path.into()] } {
            for node in read_objects(&source(&file)?)? {
                self.0.push(Filed { object: object_of(&node)?, node, file: file.clone() });
            }
        }
        Ok(())
    }

    /// The files that some keys of a suite's own file list.
    fn listed(root: &Node, keys: &[&str], file: &Path) -> Result<Self, Problem> {
        let mut library = Self::default();
        for key in keys {
            for item in items(root, key)? {
                let path = item.text().ok_or_else(|| item.at.problem("expected the path of a file"))?;
                library.add(&file.with_file_name(path)).map_err(|problem| problem.or_at(&item.at))?;
            }
        }
        Ok(library)
    }

    fn objects(&self) -> impl Iterator<Item = &Value> {
        self.0.iter().map(|filed| &filed.object)
    }

    fn nodes(&self) -> Vec<Node> {
        self.0.iter().map(|filed| filed.node.clone()).collect()
    }

    fn files(&self) -> Vec<PathBuf> {
        self.0.iter().map(|filed| filed.file.clone()).unique().collect()
    }

    /// The files of some of its objects, unless they hold others too.
    fn files_of_only(&self, is_part: impl Fn(&Value) -> bool) -> Option<Vec<PathBuf>> {
        let files = self.0.iter().filter(|it| is_part(&it.object)).map(|it| it.file.clone()).unique().collect_vec();
        self.0.iter().filter(|it| files.contains(&it.file)).all(|it| is_part(&it.object)).then_some(files)
    }

    fn policies(&self) -> impl Iterator<Item = &Value> {
        self.objects().filter(|it| it.group() == Resource::policies().group && it.kind().ends_with("AdmissionPolicy"))
    }

    fn namespace(&self, name: &str) -> Option<Value> {
        self.objects().find(|it| Resource::namespaces().is_kind_of(it) && it.name() == name).cloned()
    }

    fn crds(&self) -> impl Iterator<Item = Value> {
        self.objects().filter(|it| Resource::crds().is_kind_of(it)).cloned()
    }

    /// The suite of one policy. Its tests get a flaw when there is no such policy.
    fn suite(&self, tool: &'static str, name: &str, uses_bindings: bool, mut tests: Vec<Test>) -> Suite {
        let policy = self.policies().find(|it| it.name() == name).cloned().unwrap_or_default();
        let binds =
            |it: &&Value| it.kind() == format!("{}Binding", policy.kind()) && it.text("/spec/policyName") == name;
        let bindings = self.objects().filter(|_| uses_bindings).filter(binds).cloned().collect_vec();
        let files = self.files_of_only(|it| *it == policy || bindings.contains(it));
        for test in tests.iter_mut().filter(|_| policy.is_null()) {
            test.flaw = Some(format!("the suite has no policy called `{name}`"));
        }
        Suite { tool, files, policy, bindings, around: self.crds().collect(), tests, ..Suite::default() }
    }
}
