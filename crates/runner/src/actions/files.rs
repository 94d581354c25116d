//! `write`, `edit`, `move` and `remove`: changes to the scratch copy.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use fencecheck_manifest::{Problem, Source, to_yaml};
use fencecheck_scenario::Verb;

use super::Doing;
use crate::{Answer, Observation, Session, Sort};

impl Session<'_> {
    pub(super) fn edit_files(&mut self, doing: Doing<'_>) -> Result<Observation> {
        let (what, done) = match doing.spec.verb() {
            Verb::Write(write) => {
                let text: String = write.content.text().map_or_else(|| to_yaml(&write.content.json()), String::from);
                (format!("write {}", write.file), fs::write(self.in_copy(&write.file)?, text))
            }
            Verb::Edit(edit) => {
                let path: PathBuf = self.in_copy(&edit.file)?;
                let text: String = Source::read(&path, &edit.file)?.text.replace("\r\n", "\n");
                if !text.contains(&edit.replace) {
                    return Err(Problem::new(format!("{} does not hold the text to replace", edit.file)).into());
                }
                (format!("edit {}", edit.file), fs::write(path, text.replace(&edit.replace, &edit.with)))
            }
            Verb::Move(paths) => (
                format!("move {} to {}", paths.from, paths.to),
                fs::rename(self.in_copy(&paths.from)?, self.in_copy(&paths.to)?),
            ),
            Verb::Remove(file) => {
                let path: PathBuf = self.in_copy(file)?;
                (format!("remove {file}"), if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) })
            }
            _ => unreachable!("only file edits come here"),
        };
        done.map_err(|error| Problem::new(format!("cannot {what}: {error}")))?;
        Ok(Observation {
            actual: "done".into(),
            ..self.observe(doing, Sort::File, what, String::new(), &Answer::default())
        })
    }

    /// A path in the copy, whose folder exists. A saved value could have made the checked path lead out of it.
    fn in_copy(&self, relative: &str) -> Result<PathBuf> {
        if Path::new(relative).is_absolute() || relative.split('/').any(|part| part == "..") {
            return Err(Problem::new(format!("`{relative}` is not inside the scenario's folder")).into());
        }
        let path: PathBuf = self.scratch.folder.path.join(relative);
        path.parent()
            .map_or(Ok(()), fs::create_dir_all)
            .map_err(|error| Problem::new(format!("cannot reach {relative}: {error}")))?;
        Ok(path)
    }
}
