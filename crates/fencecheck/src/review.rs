//! `fencecheck review`: from the command line to its findings.

use anyhow::Result;
use fencecheck_cluster::{Provider, Tools};
use fencecheck_events::{Sink, Survey};
use fencecheck_manifest::Node;
use fencecheck_review::{Baseline, Submission};
use fencecheck_runner::{Pool, objects_at};
use fencecheck_scenario::Folder;
use fencecheck_survey::manifests_of_policies;

use crate::arguments::{Reading, Reviewing, Shard};
use crate::cases;
use crate::suite::most_clusters;

pub async fn review(how: &Reviewing, tools: &Tools, sink: Sink<'_>) -> Result<Survey> {
    let here = Folder::default();
    let baseline = how.baseline.as_deref().map(Baseline::read).transpose()?;
    let (path, options) = Reading { enforce: false }.of(&how.policy);
    let (mut set, _) = manifests_of_policies(&here, path, options, tools).await?;
    let has_changed = set.enforce_translations()?;
    let mut submission = Submission::new(&here.name_of(path), &set)?;
    for path in &how.objects {
        submission.seeds.extend(objects_at(&here, &path.to_string_lossy(), tools).await?.iter().map(Node::json));
    }
    if let Some(Shard { index, total }) = how.shard {
        submission.keep_part(index - 1, total);
    }
    let environment = how.venue.environment(tools, None).await?;
    let usual = if matches!(environment.provider, Provider::Local(_)) { most_clusters() } else { 1 };
    let mut pool = Pool::new(environment, how.jobs.map_or(usual, usize::from), true);
    for (constraint, seeds) in cases::from_the_other_forms(&mut pool, &set).await? {
        submission.add_seeds_of(&constraint, &seeds);
    }
    let mut reviewed = fencecheck_review::review(&mut pool, &submission, sink).await;
    let written = how.write_baseline.as_deref().map(|path| Baseline::write(path, &reviewed)).transpose()?;
    baseline.or(written).into_iter().for_each(|baseline| baseline.apply(&mut reviewed));
    let mut survey = Survey::from(reviewed);
    survey.remarks.notes.extend(has_changed.then(|| "what only audits or warns was reviewed as if it denied".into()));
    Ok(survey)
}
