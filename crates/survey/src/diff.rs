//! `diff`: which requests do two sets of policies answer differently?

use anyhow::Result;
use fencecheck_api::{Object, Resource};
use fencecheck_case::{Installed, Ruling, differences};
use fencecheck_cluster::Tools;
use fencecheck_events::{ChangeReport, Event, Sink, Survey, Surveyed};
use fencecheck_explore::{Needs, as_validating};
use fencecheck_runner::{Pool, describe, kubectl_command};
use fencecheck_scenario::{ADMIN, Scenario};
use itertools::Itertools;
use serde_json::Value;

use crate::policies::{Policies, is_enforcer};
use crate::replay::{Ruled, replay};
use crate::sources::{explorer, manifests, scenarios};
use crate::timeline::{Old, Packed, Timeline, Write};

/// Of the explorer's requests that change in the same way, so many are shown.
const MOST_ALIKE: usize = 3;

/// What to compare, and on which requests beside the explorer's.
pub struct Comparison {
    /// The old policies and the new.
    pub sides: [Policies; 2],
    /// Manifests, with `-` for standard input.
    pub objects: Vec<String>,
    /// Scenarios, whose steps' writes are tried.
    pub scenarios: Vec<Scenario>,
    /// Whether the explorer looks for a difference too.
    pub searches: bool,
}

/// Writes to put to both sides.
struct Programme {
    timeline: Timeline,
    /// Bindings for the policies that have none.
    bindings: [Vec<Value>; 2],
    /// For each judged write. Empty where the request says enough.
    labels: Vec<Label>,
}

#[derive(Clone, Default)]
struct Label {
    words: Option<String>,
    /// What the explorer varied.
    topic: Option<String>,
}

impl Comparison {
    fn bindings(&self, spare: &[Value], notes: &mut Vec<String>) -> Result<[Vec<Value>; 2]> {
        let [old, new] = &self.sides;
        Ok([old.missing_bindings(new, spare, notes)?, new.missing_bindings(old, spare, notes)?])
    }

    async fn of_objects(&self, tools: &Tools, notes: &mut Vec<String>) -> Result<Programme> {
        let is_param = |object: &Value| self.sides.iter().any(|side| side.takes_as_param(object));
        let timeline = manifests::read(&self.objects, "default", None, is_param, tools).await?;
        Ok(Programme { timeline, bindings: self.bindings(&[], notes)?, labels: Vec::new() })
    }

    fn of_recording(&self, mut recording: scenarios::Recording, notes: &mut Vec<String>) -> Result<Programme> {
        // Each side keeps its own form of an object that they differ in, whatever the scenario writes to it.
        let [old, new] = self.sides.each_ref().map(|side| &side.objects);
        let disputed = old.iter().chain(new).filter(|it| !old.contains(it) || !new.contains(it)).collect_vec();
        for (write, _) in &mut recording.writes {
            let is_it = |it: &&Value| {
                let is_there = it.namespace().is_empty() || it.namespace() == write.request.namespace;
                write.request.resource.is_kind_of(it) && it.name() == write.request.name && is_there
            };
            write.is_stored &= !disputed.iter().any(is_it);
        }
        let judged = recording.writes.iter().filter(|(write, _)| write.is_judged);
        let labels = judged.map(|(_, name)| Label { words: name.clone(), topic: None }).collect();
        let mut timeline = Timeline { scenery: recording.crds, ..Timeline::default() };
        // What the setup made comes before the policies, which may need it as their params.
        let is_param = |it: &Value| self.sides.iter().any(|side| side.takes_as_param(it));
        let given = recording.writes.iter().filter(|(write, _)| !write.is_judged && write.is_stored);
        timeline.scenery.extend(given.filter_map(|(write, _)| write.body.as_ref().map(Packed::value)).filter(is_param));
        let declared = Installed::declared_in(old.iter().chain(new).cloned());
        timeline.add_in_turn(recording.writes.into_iter().map(|(write, _)| write).collect(), &declared);
        Ok(Programme { timeline, bindings: self.bindings(&recording.bindings, notes)?, labels })
    }

    async fn of_a_search(
        &self,
        pool: &mut Pool,
        spare: &[Value],
        notes: &mut Vec<String>,
        sink: Sink<'_>,
    ) -> Result<Programme> {
        let bindings = self.bindings(spare, notes)?;
        let whole = [0, 1].map(|at| [&self.sides[at].objects[..], &bindings[at]].concat());
        let all = whole.iter().flatten().cloned().chain(whole.iter().flatten().flat_map(as_validating)).collect_vec();
        let Needs { principals, before, after, guesses } = Needs::of(&all);
        let scenery = before.into_iter().chain(after).filter(|it| !is_enforcer(it)).collect_vec();
        let made_up = guesses.iter().filter(|it| !matches!(it, fencecheck_explore::Guess::Binding(_))).unique();
        notes.extend(made_up.map(|guess| format!("the explorer made up {guess}")));
        let stagings = [0, 1].map(|at| self.sides[at].staging(&bindings[at], &principals, &scenery));
        let stagings: Vec<_> = stagings.into_iter().try_collect()?;
        sink(Event::Progress("searching for a difference".into()));
        let jobs = stagings.iter().map(|it| &it.scenario).zip(0..).collect();
        let search = async |worker: &mut _, _: &_, at: usize| {
            explorer::search(worker, &stagings[at], &scenery, [&whole[at], &whole[1 - at]], sink).await
        };
        let found: Vec<_> = pool.run(jobs, search).await.into_iter().flatten_ok().try_collect()?;
        let distinct =
            found.into_iter().unique_by(|(it, _)| (it.actor.clone(), it.request.path(), it.request.body.clone()));
        let (writes, labels) = distinct
            .sorted_by_key(|(it, _)| it.depth)
            .map(|(it, user)| {
                let old = it.stored.as_ref().map_or(Old::Unknown, |stored| Old::Known(Packed::new(stored)));
                (Write { old, ..Write::new(it.request, user) }, Label { words: Some(it.words), topic: Some(it.topic) })
            })
            .unzip();
        Ok(Programme { timeline: Timeline { scenery, waves: vec![writes], doubt: None }, bindings, labels })
    }
}

/// Puts each request to both sides.
pub async fn diff(pool: &mut Pool, comparison: &Comparison, tools: &Tools, sink: Sink<'_>) -> Result<Survey> {
    let ([old, new], mut notes, mut programmes) = (&comparison.sides, Vec::new(), Vec::new());
    new.require_an_enforcer(old)?;
    if !comparison.objects.is_empty() {
        programmes.push(comparison.of_objects(tools, &mut notes).await?);
    }
    let jobs = comparison.scenarios.iter().map(|scenario| (scenario, ())).collect();
    let mut spare = Vec::new();
    for recording in pool.run(jobs, async |worker, scenario, ()| scenarios::record(worker, scenario, sink).await).await
    {
        let recording = recording?;
        spare.extend(recording.bindings.iter().cloned());
        programmes.push(comparison.of_recording(recording, &mut notes)?);
    }
    if comparison.searches {
        let spare = spare.into_iter().unique_by(|it| it.name().to_owned()).collect_vec();
        programmes.push(comparison.of_a_search(pool, &spare, &mut notes, sink).await?);
    }
    let pairs = programmes.iter().cartesian_product([0, 1]).collect_vec();
    let staging = |(it, at): &(&Programme, usize)| {
        comparison.sides[*at].staging(&it.bindings[*at], &Default::default(), &it.timeline.scenery)
    };
    let stagings: Vec<_> = pairs.iter().map(staging).try_collect()?;
    let can_mutate =
        comparison.sides.iter().any(|side| side.declared().holders().any(|(mechanism, _)| mechanism.mutates()));
    let jobs = stagings.iter().map(|it| &it.scenario).zip(0..).collect();
    let work = async |worker: &mut _, _: &_, at: usize| {
        replay(worker, &stagings[at], &pairs[at].0.timeline, can_mutate, sink).await
    };
    let replayed: Vec<_> = pool.run(jobs, work).await.into_iter().try_collect()?;
    let cluster = replayed.first().map(|it| it.cluster.clone()).unwrap_or_default();
    let (mut changes, mut tried, mut untested) = (Vec::new(), 0, 0);
    for (programme, (before, after)) in programmes.iter().zip(replayed.into_iter().tuples()) {
        let writes = programme.timeline.writes().filter(|it| it.is_judged);
        for (at, (write, (before, after))) in writes.zip(before.rulings.into_iter().zip(after.rulings)).enumerate() {
            let label = programme.labels.get(at).cloned().unwrap_or_default();
            if [&before, &after].iter().any(|it| it.judgement.verdict != Ruling::Untested) {
                tried += 1;
                changes.extend(change(write, &label, before, after).map(|it| (it, label.topic)));
            } else if label.topic.is_none() && !before.judgement.is_unauthorized {
                untested += 1;
                let place = write.place.as_ref().map(|it| format!("{}:{}: ", it.file, it.line)).unwrap_or_default();
                notes.extend(
                    (untested <= MOST_ALIKE)
                        .then(|| format!("{place}untested on both sides: {}", after.judgement.first.message)),
                );
            }
        }
    }
    let changes =
        few(changes, &mut notes).into_iter().sorted_by_key(|it| (!it.is_newly_allowed(), it.new > it.old)).collect();
    Ok(Survey {
        cluster,
        notes: notes.into_iter().unique().collect(),
        found: Surveyed::Diff { changes, tried, untested },
    })
}

/// Every change that a user's request shows, and the simplest of the explorer's for each kind of change.
fn few(changes: Vec<(ChangeReport, Option<String>)>, notes: &mut Vec<String>) -> Vec<ChangeReport> {
    let (found, given): (Vec<_>, Vec<_>) = changes.into_iter().partition(|(_, topic)| topic.is_some());
    let sort = |it: &ChangeReport| {
        (it.old, it.new, it.before.first.policy.clone(), it.after.first.policy.clone(), it.actor.clone())
    };
    let total = found.len();
    let groups =
        found.into_iter().unique_by(|(it, topic)| (sort(it), topic.clone())).into_group_map_by(|(it, topic)| {
            (sort(it), topic.as_deref().and_then(|it| it.rsplit_once(' ')).map(|it| it.0.to_owned()))
        });
    let groups = groups.into_iter().sorted_by(|a, b| a.0.cmp(&b.0));
    let shown = groups.flat_map(|(_, alike)| alike.into_iter().take(MOST_ALIKE)).collect_vec();
    notes.extend(
        (total > shown.len())
            .then(|| format!("{} more of the explorer's requests change like those shown", total - shown.len())),
    );
    given.into_iter().chain(shown).map(|(it, _)| it).collect()
}

fn change(write: &Write, label: &Label, before: Ruled, after: Ruled) -> Option<ChangeReport> {
    let (old, new) = (before.judgement.counting_rbac(), after.judgement.counting_rbac());
    let request = write.request_for(after.kind.as_ref().or(before.kind.as_ref())?);
    let is_secret = request.resource.is(&Resource::secrets());
    let results = before.result.zip(after.result).filter(|_| before.through == after.through);
    let changed = results.map(|(a, b)| differences(&a.value(), &b.value())).unwrap_or_default();
    let detail = changed.iter().map(|it| if is_secret { format!("~ {}", it.path) } else { it.to_string() }).join("\n");
    if (old.verdict, old.is_let_by) == (new.verdict, new.is_let_by) && detail.is_empty() {
        return None;
    }
    let through = after.through.or(before.through).map(|kind| format!(", by its {kind}s")).unwrap_or_default();
    let words = label.words.as_ref().map(|words| format!(": {words}")).unwrap_or_default();
    // A patch of a Secret has its values anywhere.
    let command = if is_secret { String::new() } else { kubectl_command(&request.rehearsal(), write.user.as_ref()) };
    Some(ChangeReport {
        request: format!("{}{through}{words}", describe(&request)),
        actor: write.user.as_ref().map_or(ADMIN, |user| &user.username).into(),
        old: old.verdict,
        new: new.verdict,
        before: old,
        after: new,
        detail,
        command,
        place: write.place.clone(),
    })
}
