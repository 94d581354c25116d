//! A folder of Kyverno's or Gatekeeper's policies, which also holds their tests and files for other tools.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use fencecheck_api::Object;
use fencecheck_case::is_enforcer;
use fencecheck_engines::{engine_of, is_a_test_suite, policy_words};
use fencecheck_manifest::{Allowance, Node, Problem, Source, documents, objects};
use itertools::Itertools;

use crate::folder::{Folder, Found, is_a_kustomization};

const TEST_FOLDERS: [&str; 7] = ["test", "tests", "testdata", "e2e", "kyverno-test", "chainsaw-test", "chainsaw-tests"];
/// Gatekeeper's library keeps constraints there, each beside the objects that it is tried on.
const SAMPLE_FOLDERS: [&str; 2] = ["samples", "examples"];
/// The keys under which a suite names the objects that it tries.
const SUBJECT_KEYS: [&str; 8] = [
    "object",
    "inventory",
    "resources",
    "targetResources",
    "patchedResources",
    "patchedResource",
    "generatedResource",
    "cloneSourceResource",
];

/// The outermost folder of one of some names that a file is in, below a root.
fn below<'a>(file: &'a Path, root: &Path, names: &[&str]) -> Option<&'a Path> {
    let is_named = |folder: &&Path| {
        folder.file_name().is_some_and(|name| names.contains(&name.to_string_lossy().to_lowercase().as_str()))
    };
    file.ancestors().skip(1).take_while(|folder| *folder != root).filter(is_named).last()
}

fn may_have_a_policy(source: &Source) -> bool {
    ["kyverno.io/", "gatekeeper.sh/", "admissionregistration.k8s.io/"].iter().any(|group| source.text.contains(group))
}

/// The documents of a file that could have an engine's.
fn of_an_engine(file: &Path) -> Vec<Node> {
    let source =
        Source::read(file, "").ok().filter(|it| it.text.contains("kyverno.io/") || it.text.contains("gatekeeper.sh/"));
    source.and_then(|source| documents(&source).ok()).unwrap_or_default()
}

pub(crate) fn is_a_library(files: &[PathBuf]) -> bool {
    files.iter().any(|file| of_an_engine(file).iter().any(|document| policy_words(&document.json()).is_some()))
}

fn subjects_of(suite: &Node) -> Vec<&str> {
    let of_entries = suite.entries().iter().flat_map(|entry| match SUBJECT_KEYS.contains(&entry.name()) {
        true => entry.value.scalars().filter_map(Node::text).collect(),
        false => subjects_of(&entry.value),
    });
    of_entries.chain(suite.items().iter().flat_map(subjects_of)).collect()
}

/// The files that some suites try.
fn tried_files(files: &[PathBuf]) -> HashSet<PathBuf> {
    let of_file = |file: &PathBuf| {
        let suites = of_an_engine(file).into_iter().filter(|document| is_a_test_suite(&document.json())).collect_vec();
        suites
            .iter()
            .flat_map(subjects_of)
            .filter_map(|path| file.with_file_name(path).canonicalize().ok())
            .collect_vec()
    };
    files.iter().flat_map(of_file).collect()
}

impl Folder {
    /// The policies among a library's files, with what comes with them.
    pub(crate) fn library(
        &self,
        root: &Path,
        files: &[PathBuf],
        allowance: &mut Allowance,
    ) -> Result<Vec<Found>, Problem> {
        let (tried, mut found) = (tried_files(files), Vec::new());
        let suites =
            files.iter().filter(|file| of_an_engine(file).iter().any(|it| is_a_test_suite(&it.json()))).collect_vec();
        for file in files {
            let name = self.name_of(file);
            let (source, tests) = (Source::read(file, &name)?, below(file, root, &TEST_FOLDERS));
            // An environment may be called `test` too, so policies there count unless a suite is beside them.
            let is_a_test = tests.is_some_and(|tests| {
                suites.iter().any(|suite| suite.starts_with(tests)) || !may_have_a_policy(&source)
            });
            if is_a_test || is_a_kustomization(file) {
                found.push(Found::LeftOut(name));
                continue;
            }
            let mut read = documents(&source)?;
            allowance.charge_for(&source)?;
            let (count, is_tried) = (read.len(), file.canonicalize().is_ok_and(|file| tried.contains(&file)));
            if is_tried || tests.or(below(file, root, &SAMPLE_FOLDERS)).is_some() {
                let has_an_enforcer = read.iter().any(|document| is_enforcer(&document.json()));
                read.retain(|document| !is_tried && (has_an_enforcer || engine_of(document.json().group()).is_some()));
            } else if read
                .iter()
                .all(|document| ["apiVersion", "kind", "spec"].iter().all(|key| document.get(key).is_none()))
            {
                read.clear();
            }
            found.extend((read.len() < count).then_some(Found::LeftOut(name)));
            found.push(Found::Objects(objects(read)?));
        }
        Ok(found)
    }
}
