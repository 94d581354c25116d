//! A scenario's folder, and the manifests that a path in it names.

use std::path::{Component, Path, PathBuf};

use fencecheck_manifest::{Allowance, Node, Problem, Source, is_manifest_file, manifest_files, read_objects};
use glob::{MatchOptions, Pattern};

use crate::library::is_a_library;

const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
const SCENARIO_FILES: [&str; 2] = ["scenario.yaml", "scenario.yml"];

/// A scenario's folder.
#[derive(Clone, Debug, Default)]
pub struct Folder {
    /// Where it is.
    pub path: PathBuf,
    /// What messages call it. This differs for a scratch copy and for a built-in scenario.
    pub shown: PathBuf,
}

/// One thing that a path names.
#[derive(Clone, Debug)]
pub enum Found {
    /// The objects in a file.
    Objects(Vec<Node>),
    /// A folder for kustomize to build.
    Kustomization(PathBuf),
    /// The name of a file of a library that is not among its policies.
    LeftOut(String),
}

fn is_named(path: &Path, names: &[&str]) -> bool {
    names.iter().any(|name| path.ends_with(name))
}

pub(crate) fn is_a_kustomization(file: &Path) -> bool {
    is_named(file, &KUSTOMIZATIONS)
}

fn files_in(folder: &Path) -> Result<Vec<PathBuf>, Problem> {
    Ok(manifest_files(folder)?.into_iter().filter(|file| !is_named(file, &SCENARIO_FILES)).collect())
}

fn is_glob(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

impl Folder {
    /// What messages call a file in it.
    pub fn name_of(&self, path: &Path) -> String {
        let mut name = PathBuf::new();
        for part in self.shown.join(path.strip_prefix(&self.path).unwrap_or(path)).components() {
            match part {
                Component::CurDir => {}
                Component::ParentDir if name.file_name().is_some() => drop(name.pop()),
                part => name.push(part),
            }
        }
        name.display().to_string()
    }

    /// What a file, a folder or a glob holds, in the order of the names.
    pub fn read(&self, relative: &str, allowance: &mut Allowance) -> Result<Vec<Found>, Problem> {
        self.read_with(relative, false, allowance)
    }

    /// The same, without the tests and the other files of a folder of Kyverno's or Gatekeeper's policies.
    pub fn read_policies(&self, relative: &str, allowance: &mut Allowance) -> Result<Vec<Found>, Problem> {
        self.read_with(relative, true, allowance)
    }

    /// The files of such a folder, although it has a kustomization.
    pub fn read_unbuilt(&self, root: &Path, allowance: &mut Allowance) -> Result<Vec<Found>, Problem> {
        self.library(root, &files_in(root)?, allowance)
    }

    fn read_with(
        &self,
        relative: &str,
        is_for_policies: bool,
        allowance: &mut Allowance,
    ) -> Result<Vec<Found>, Problem> {
        let path = self.path.join(relative);
        let paths = if is_glob(relative) && !path.exists() { self.matches(relative)? } else { vec![path] };
        let mut found = Vec::new();
        for path in paths {
            if KUSTOMIZATIONS.iter().any(|name| path.join(name).is_file()) {
                found.push(Found::Kustomization(path));
            } else if is_named(&path, &KUSTOMIZATIONS) && path.is_file() {
                found.push(Found::Kustomization(path.with_file_name(".")));
            } else if path.is_dir() {
                let files = files_in(&path)?;
                found.extend(if is_for_policies && is_a_library(&files) {
                    self.library(&path, &files, allowance)?
                } else {
                    files.iter().map(|file| self.objects_in(file, allowance)).collect::<Result<_, _>>()?
                });
            } else {
                found.push(self.objects_in(&path, allowance)?);
            }
        }
        Ok(found)
    }

    /// The file or folder whose change could change what a path holds.
    pub(crate) fn watched_for(&self, relative: &str) -> PathBuf {
        let fixed = Path::new(relative).components().take_while(|part| !is_glob(&part.as_os_str().to_string_lossy()));
        self.path.join(fixed.collect::<PathBuf>())
    }

    fn objects_in(&self, file: &Path, allowance: &mut Allowance) -> Result<Found, Problem> {
        let name = self.name_of(file);
        // Bases and overlays side by side would install the same objects twice, or a patch as if it were an object.
        if is_named(file, &KUSTOMIZATIONS) && file.is_file() {
            return Err(Problem::new(format!("{name} is a kustomization; name its folder by itself to have it built")));
        }
        let source = Source::read(file, &name)?;
        let objects = read_objects(&source)?;
        allowance.charge_for(&source)?;
        Ok(Found::Objects(objects))
    }

    fn matches(&self, relative: &str) -> Result<Vec<PathBuf>, Problem> {
        let cannot = |cause: &dyn std::fmt::Display| Problem::new(format!("cannot expand `{relative}`: {cause}"));
        let pattern = Path::new(&Pattern::escape(&self.path.to_string_lossy())).join(relative);
        let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
        let paths = glob::glob_with(&pattern.to_string_lossy(), options).map_err(|error| cannot(&error.msg))?;
        let mut paths = paths.collect::<Result<Vec<_>, _>>().map_err(|error| cannot(&error))?;
        paths.retain(|path| path.is_dir() || is_manifest_file(path));
        paths.retain(|path| !is_named(path, &SCENARIO_FILES) && !is_named(path, &KUSTOMIZATIONS));
        // `**` matches a folder and then what is in it.
        paths.dedup_by(|inner, outer| inner.starts_with(outer));
        if paths.is_empty() {
            return Err(cannot(&"it matches no manifest"));
        }
        Ok(paths)
    }
}
