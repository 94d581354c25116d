//! Finds and loads the scenarios that the command line names.

use std::path::{Path, PathBuf};

use anyhow::Result;
use fencecheck_cluster::RunFolder;
use fencecheck_manifest::{Problem, Problems, did_you_mean};
use fencecheck_scenario::{Scenario, load};
use itertools::Itertools;
use walkdir::{DirEntry, WalkDir};

use crate::builtin;
use crate::output::say;

const FILE: &str = "scenario.yaml";
const FOLDER: &str = "scenarios";

/// Scenario files, each with the name that messages use for it.
#[derive(Default)]
pub struct Selection {
    pub files: Vec<(PathBuf, PathBuf)>,
    /// Holds the built-in scenarios, when one is among them.
    unpacked: Option<RunFolder>,
}

fn search(folder: &Path) -> Result<Vec<PathBuf>, Problem> {
    let is_visible = |entry: &DirEntry| {
        entry.depth() == 0
            || !entry.file_name().to_string_lossy().starts_with('.') && !entry.path().join("CACHEDIR.TAG").exists()
    };
    let mut files: Vec<PathBuf> = Vec::new();
    for entry in WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_visible) {
        match entry {
            Ok(entry) if entry.file_name() == FILE || entry.file_name() == "scenario.yml" => {
                files.push(entry.into_path())
            }
            // A folder that cannot be read may hold scenarios, and passing over it would be a green that proves less.
            Err(error) if error.io_error().is_some_and(|it| it.kind() != std::io::ErrorKind::NotFound) => {
                return Err(Problem::new(error.to_string()));
            }
            _ => {}
        }
    }
    Ok(files)
}

impl Selection {
    pub fn find(wanted: &[String]) -> Result<Self> {
        let default: Option<&str> = [FILE, "scenario.yml", FOLDER].into_iter().find(|path| Path::new(path).exists());
        let wanted: Vec<&str> =
            if wanted.is_empty() { default.into_iter().collect() } else { wanted.iter().map(String::as_str).collect() };
        if wanted.is_empty() {
            let advice: &str =
                "name one, or start with `fencecheck init policy.yaml`. `fencecheck list` shows those built in";
            return Err(Problem::new(format!(
                "no scenario is selected, and there is no ./{FILE} or ./{FOLDER}; {advice}"
            ))
            .into());
        }
        let mut selection: Self = Self::default();
        for word in wanted {
            selection.add(word)?;
        }
        selection.files =
            selection.files.into_iter().unique_by(|(path, _)| path.canonicalize().unwrap_or(path.clone())).collect();
        Ok(selection)
    }

    /// Its files other than the built-in ones.
    pub fn editable_files(self) -> Vec<PathBuf> {
        let is_built_in = |path: &PathBuf| self.unpacked.as_ref().is_some_and(|folder| path.starts_with(folder.path()));
        self.files.iter().map(|(path, _)| path.clone()).filter(|path| !is_built_in(path)).collect()
    }

    fn add(&mut self, word: &str) -> Result<()> {
        let path: &Path = word.as_ref();
        let mut found: Vec<PathBuf> = if path.is_file() { vec![path.into()] } else { search(path)? };
        let mut known: Vec<String> = builtin::names();
        if found.is_empty() && !word.contains('/') {
            found = search(&Path::new(FOLDER).join(word))?;
        }
        if found.is_empty() && !word.contains('/') {
            for (file, scenario) in
                search(FOLDER.as_ref())?.into_iter().filter_map(|file| Some((file.clone(), load(&file, &file).ok()?)))
            {
                found.extend((scenario.name == word).then_some(file));
                known.push(scenario.name);
            }
        }
        if !found.is_empty() {
            self.files
                .extend(found.into_iter().map(|file| (file.clone(), file.strip_prefix(".").unwrap_or(&file).into())));
            return Ok(());
        }
        if !builtin::names().iter().any(|name| name == word) {
            let cause: String = match path.is_dir() {
                true => format!("there is no {FILE} under {word}"),
                false if word.contains(['/', '.']) => format!("cannot read {word}: there is no such file or folder"),
                false => format!(
                    "there is no scenario called `{word}`{}",
                    did_you_mean(word, known.iter().map(String::as_str).unique())
                ),
            };
            return Err(Problem::new(cause).into());
        }
        self.add_builtin(word)
    }

    fn add_builtin(&mut self, name: &str) -> Result<()> {
        let unpacked: RunFolder = self.unpacked.take().map_or_else(builtin::unpack, Ok)?;
        let relative: PathBuf = [FOLDER, name, FILE].iter().collect();
        self.files.push((unpacked.path().join(&relative), Path::new("(built in)").join(relative)));
        self.unpacked = Some(unpacked);
        Ok(())
    }

    /// Loads every file, and reports the problems of all of them together.
    pub fn load(&self, more_checks: impl Fn(&Scenario) -> Problems) -> Result<Vec<Scenario>, Problems> {
        let (scenarios, failures): (Vec<Scenario>, Vec<Problems>) =
            self.files.iter().map(|(path, shown)| load(path, shown)).partition_result();
        let mut problems: Problems = Problems::default();
        failures
            .into_iter()
            .chain(scenarios.iter().map(more_checks))
            .for_each(|more| problems.absorb(more, |problem| problem));
        problems.or(Some(scenarios))
    }
}

/// `fencecheck check`.
pub fn check(wanted: &[String]) -> Result<()> {
    for scenario in Selection::find(wanted)?.load(Scenario::uninstalled_policies)? {
        say(format!("valid  {}: {}, with {} step(s)", scenario.at.source.name, scenario.name, scenario.steps.len()));
    }
    Ok(())
}

/// `fencecheck list`.
pub fn list() -> Result<()> {
    let mut selection: Selection =
        Selection { files: search(FOLDER.as_ref())?.into_iter().map(|it| (it.clone(), it)).collect(), unpacked: None };
    for name in builtin::names().iter().filter(|name| !Path::new(FOLDER).join(name).join(FILE).exists()) {
        selection.add_builtin(name)?;
    }
    for (path, shown) in &selection.files {
        let origin: &str = if path == shown { "" } else { " (built in)" };
        say(match load(path, shown) {
            Ok(scenario) => format!("{}{origin}\n    {}", scenario.name, scenario.claim).trim_end().to_owned(),
            Err(_) => format!("{}\n    It has errors; `fencecheck check` shows them.", shown.display()),
        });
    }
    Ok(())
}
