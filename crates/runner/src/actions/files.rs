//! `write`, `edit`, `move` and `remove`: changes to the scratch copy.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use fencecheck_case::Answer;
use fencecheck_events::Observation;
use fencecheck_manifest::{Problem, Source};
use fencecheck_scenario::{Action, FileChange};

use crate::observe::{Asked, observe};
use crate::session::Session;

pub(super) fn change(session: &mut Session<'_>, action: &Action, change: &FileChange) -> Result<Observation> {
    let in_copy = |relative: &str| -> Result<PathBuf, Problem> {
        let path = session.scratch.folder.path.join(relative);
        path.parent()
            .map_or(Ok(()), fs::create_dir_all)
            .map_err(|error| Problem::new(format!("cannot reach {relative}: {error}")))?;
        Ok(path)
    };
    let (words, done) = match change {
        FileChange::Write { file, text } => (format!("write {file}"), fs::write(in_copy(file)?, text)),
        FileChange::Edit { file, replace, with } => {
            let path = in_copy(file)?;
            let text = Source::read(&path, file)?.text.replace("\r\n", "\n");
            if !text.contains(replace) {
                return Err(Problem::new(format!("{file} does not hold the text to replace")).into());
            }
            (format!("edit {file}"), fs::write(path, text.replace(replace, with)))
        }
        FileChange::Move { from, to } => (format!("move {from} to {to}"), fs::rename(in_copy(from)?, in_copy(to)?)),
        FileChange::Remove { file } => {
            let path = in_copy(file)?;
            (format!("remove {file}"), if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) })
        }
    };
    done.map_err(|error| Problem::new(format!("cannot {words}: {error}")))?;
    Ok(Observation {
        actual: "done".into(),
        ..observe(session, action, Asked { words, ..Asked::default() }, &Answer::default())
    })
}
