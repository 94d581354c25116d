//! Turns other tools' suites into scenarios, which a real server checks, and other engines' policies into native ones.

mod complete;
mod convert;
mod draft;
mod ephemeral;
mod original;
mod policy;
mod readers;
mod step;
mod suite;
mod verify;

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Result, bail};
use fencecheck_events::{Event, Fault, Remarks, Sink, Survey, Surveyed};
use fencecheck_manifest::Problem;
use fencecheck_runner::{Pool, Surveyor, Worker};
use fencecheck_scenario::applying;
use itertools::Itertools;

use complete::Completer;
pub use convert::convert;
use draft::Draft;
pub use readers::read;
pub use suite::Suite;

/// Writes a folder for each scenario into `output`.
pub async fn import(pool: &mut Pool, suites: Vec<Suite>, output: &Path, sink: Sink<'_>) -> Result<Survey> {
    let bare = applying("import", Vec::new())?;
    let complete = async |worker: &mut Worker, scenario: &_, mut suites: Vec<Suite>| -> Result<_, Fault> {
        let mut session = worker.session(scenario, sink).await?;
        let completed = Completer::new(&mut session).complete_all(&mut suites).await;
        completed.map_err(|error| session.fault(error))?;
        Ok((suites, Surveyor::new(&mut session).cluster()))
    };
    let (suites, cluster) = pool.run(vec![(&bare, suites)], complete).await.remove(0)?;
    let notes =
        suites.iter().flat_map(|suite| &suite.original).flat_map(|original| original.notes.clone()).unique().collect();
    let (mut imported, mut drafts, mut names) = (Vec::new(), Vec::new(), HashSet::new());
    for suite in suites {
        let (more, left_out) = Draft::all_of(suite, &mut names);
        drafts.extend(more);
        imported.extend(left_out);
    }
    if let Some(taken) = drafts.iter().map(|it| output.join(&it.name)).find(|folder| folder.exists()) {
        bail!(Problem::new(format!(
            "{} is there already, and nothing was written; -o chooses another folder",
            taken.display()
        )));
    }
    sink(Event::Progress(format!("checking {} scenario(s)", drafts.len())));
    imported.extend(verify::write_and_check(pool, drafts, output, sink).await?);
    let imported = imported.into_iter().sorted_by_key(|it| (it.place.file.clone(), it.place.line)).collect();
    Ok(Survey {
        remarks: Remarks { notes, ..Remarks::default() },
        ..Survey::new(cluster, Surveyed::Import { imported })
    })
}
