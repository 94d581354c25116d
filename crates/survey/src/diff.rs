//! `diff`: which requests do two sets of policies answer differently?

use anyhow::Result;
use fencecheck_api::{Object, Resource};
use fencecheck_case::{Installed, Ruling, differences};
use fencecheck_cluster::Tools;
use fencecheck_events::{ChangeReport, EnforcerReport, Exit, Remarks, Sink, Survey, Surveyed};
use fencecheck_explore::{Findings, Found};
use fencecheck_runner::{Pool, describe, kubectl_command};
use fencecheck_scenario::{ADMIN, Scenario};
use itertools::{Itertools, izip};
use serde_json::Value;

use crate::disputed::{forms_of, is_disputed, leave_to_each_side};
use crate::edited::{Evidence, SIDES, Side, Target};
use crate::engines;
use crate::policies::{Policies, lacks_its_policy};
use crate::rego;
use crate::replay::{Extras, Replayed, replay};
use crate::ruled::{Ruled, operation};
use crate::sources::{explorer, manifests, scenarios};
use crate::tally::{has_judged_nothing, merged, name_gaps};
use crate::timeline::{Packed, Surroundings, Timeline, Write};
use crate::undecided;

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
    /// What each side gets beside its own objects, such as a binding for a policy that has none.
    bindings: [Vec<Value>; 2],
    /// For each judged write. Empty where the request says enough.
    labels: Vec<Label>,
}

#[derive(Clone, Default)]
struct Label {
    words: Option<String>,
    /// What the search aimed it at. None for a request of the user's.
    target: Option<String>,
    /// How many edits the search made for it.
    edits: usize,
}

impl Label {
    fn of(case: &Found) -> Self {
        Self { words: Some(case.words()), target: Some(case.target.to_string()), edits: case.changes.len() }
    }
}

impl Comparison {
    fn bindings(&self, spare: &[Value], remarks: &mut Remarks) -> Result<[Vec<Value>; 2]> {
        let [old, new] = &self.sides;
        Ok([
            old.missing_bindings(new, spare, &mut remarks.made_up)?,
            new.missing_bindings(old, spare, &mut remarks.made_up)?,
        ])
    }

    /// The objects that the sides differ in. Each side keeps its own form, whatever else writes to it.
    fn disputed(&self) -> Vec<&Value> {
        let [old, new] = self.sides.each_ref().map(|side| &side.objects);
        old.iter().chain(new).filter(|it| !old.contains(it) || !new.contains(it)).collect()
    }

    /// The sentence for each changed binding whose policy neither side has. No request can show what it changes.
    fn idle_bindings(&self) -> Vec<String> {
        let ([old, new], disputed) = (&self.sides, self.disputed());
        let bindings = old.idle_bindings(new).into_iter().chain(new.idle_bindings(old));
        bindings.filter(|binding| disputed.contains(binding)).map(lacks_its_policy).unique().collect()
    }

    async fn of_objects(&self, tools: &Tools, remarks: &mut Remarks) -> Result<Programme> {
        let is_param = |object: &Value| self.sides.iter().any(|side| side.takes_as_param(object));
        let (mut timeline, mut read_by_admission) =
            manifests::read(&self.objects, "default", None, is_param, tools, &mut remarks.notes).await?;
        let disputed = self.disputed();
        read_by_admission.retain(|node| forms_of(&node.json(), &disputed).next().is_none());
        leave_to_each_side(&mut timeline, &disputed);
        self.sides.iter().try_for_each(|side| side.require_agreement(read_by_admission.clone()))?;
        Ok(Programme { timeline, bindings: self.bindings(&[], remarks)?, labels: Vec::new() })
    }

    fn of_recording(&self, mut recording: scenarios::Recording, remarks: &mut Remarks) -> Result<Programme> {
        let disputed = self.disputed();
        for (write, _) in &mut recording.writes {
            write.is_stored &= !is_disputed(write, &disputed);
        }
        let judged = recording.writes.iter().filter(|(write, _)| write.is_judged);
        let labels = judged.map(|(_, name)| Label { words: name.clone(), ..Label::default() }).collect();
        let mut timeline =
            Timeline { scenery: recording.crds, surroundings: Surroundings::Whole, ..Timeline::default() };
        // What the setup made comes before the policies, which may need it as their params.
        let is_param = |it: &Value| self.sides.iter().any(|side| side.takes_as_param(it));
        let given = recording.writes.iter().filter(|(write, _)| !write.is_judged && write.is_stored);
        timeline.scenery.extend(given.filter_map(|(write, _)| write.body.as_ref().map(Packed::value)).filter(is_param));
        let declared = Installed::declared_in(self.sides.iter().flat_map(|side| &side.objects).cloned());
        timeline.add_in_turn(recording.writes.into_iter().map(|(write, _)| write).collect(), &declared);
        Ok(Programme { timeline, bindings: self.bindings(&recording.bindings, remarks)?, labels })
    }

    /// The names of the enforcers that the sides may differ in.
    fn edited(&self, bindings: &[Vec<Value>; 2]) -> Vec<String> {
        let declared =
            |at: usize| Installed::declared_in(self.sides[at].objects.iter().chain(&bindings[at]).cloned()).bound();
        let enforcers = [0, 1].map(declared);
        let [old, new] = [0, 1].map(|at| Side { enforcers: &enforcers[at], objects: &self.sides[at].objects });
        [old.changed_from(&new), new.changed_from(&old)]
            .concat()
            .iter()
            .map(|bound| bound.policy.name().to_owned())
            .unique()
            .collect()
    }
}

/// Puts each request to both sides.
pub async fn diff(pool: &mut Pool, comparison: &Comparison, tools: &Tools, sink: Sink<'_>) -> Result<Survey> {
    let ([old, new], mut remarks, mut programmes) = (&comparison.sides, Remarks::default(), Vec::new());
    new.require_an_enforcer(old)?;
    remarks.notes.extend(old.notes.iter().chain(&new.notes).unique().cloned());
    if !comparison.objects.is_empty() {
        programmes.push(comparison.of_objects(tools, &mut remarks).await?);
    }
    let jobs = comparison.scenarios.iter().map(|scenario| (scenario, ())).collect();
    let mut spare = Vec::new();
    for recording in pool.run(jobs, async |worker, scenario, ()| scenarios::record(worker, scenario, sink).await).await
    {
        let recording = recording?;
        spare.extend(recording.bindings.iter().cloned());
        programmes.push(comparison.of_recording(recording, &mut remarks)?);
    }
    let (mut findings, mut extras) = (Vec::new(), Extras::default());
    if comparison.searches {
        let spare = spare.into_iter().unique_by(|binding| binding.name().to_owned()).collect_vec();
        let bindings = comparison.bindings(&spare, &mut remarks)?;
        extras.coverage = comparison.edited(&bindings);
        let in_rego = rego::among(&comparison.sides, &extras.coverage);
        let searched = explorer::search(pool, [old.searched(), new.searched()], &bindings, &in_rego, sink).await?;
        remarks.made_up.extend(searched.made_up);
        findings = searched.findings;
        let bindings = [0, 1].map(|at| [&bindings[at][..], &searched.copies[at]].concat());
        programmes.push(Programme {
            timeline: searched.timeline,
            bindings,
            labels: searched.cases.iter().map(Label::of).collect(),
        });
    }
    let pairs = programmes.iter().cartesian_product([0, 1]).collect_vec();
    let staging =
        |(it, at): &(&Programme, usize)| comparison.sides[*at].staging(&it.bindings[*at], &it.timeline.scenery);
    let stagings: Vec<_> = pairs.iter().map(staging).try_collect()?;
    extras.results =
        comparison.sides.iter().any(|side| side.declared().holders().any(|(mechanism, _)| mechanism.mutates()));
    let jobs = stagings.iter().map(|it| &it.scenario).zip(0..).collect();
    let work = async |worker: &mut _, _: &_, at: usize| {
        replay(worker, &stagings[at], &pairs[at].0.timeline, &extras, sink).await
    };
    let replayed: Vec<_> = pool.run(jobs, work).await.into_iter().try_collect()?;
    let Untested { gaps, mut doubts } = if comparison.searches {
        untested_edits(comparison, &programmes, &replayed, &findings)
    } else {
        Untested::default()
    };
    remarks.unjudged.extend(gaps);
    for name in rego::among(&comparison.sides, &extras.coverage) {
        remarks.notes.push(rego::how_it_was_searched(comparison, &name));
        doubts.extend(rego::doubt(comparison, &name, &replayed));
    }
    let mut survey = compare(comparison, &programmes, replayed, remarks);
    if survey.found.exit() == Exit::Held && survey.remarks.unjudged.is_empty() {
        survey.remarks.unjudged = doubts;
    }
    Ok(survey)
}

#[derive(Default)]
struct Untested {
    /// What no request reached of the edit.
    gaps: Vec<String>,
    /// What only a changed answer would have settled.
    doubts: Vec<String>,
}

/// The last programme is the search.
fn untested_edits(
    comparison: &Comparison,
    programmes: &[Programme],
    replayed: &[Replayed],
    findings: &[Findings],
) -> Untested {
    let (Some(search), Some(searched)) = (programmes.last(), replayed.last_chunk::<2>()) else {
        return Untested::default();
    };
    let sides = [0, 1].map(|at| Side { enforcers: &searched[at].enforcers, objects: &comparison.sides[at].objects });
    let mut evidence = Evidence::default();
    for (programme, (before, after)) in programmes.iter().zip(replayed.iter().tuples()) {
        let made_up = if std::ptr::eq(programme, search) { &search.timeline.scenery[..] } else { &[] };
        evidence.add_judges(&sides[0], &before.policies, made_up);
        evidence.add_judges(&sides[1], &after.policies, made_up);
        let writes = programme.timeline.writes().filter(|write| write.is_judged);
        for (Write { request, .. }, before, after) in izip!(writes, &before.rulings, &after.rulings) {
            let kind = after.kind.as_ref().or(before.kind.as_ref()).filter(|_| is_comparable(before, after)).cloned();
            let (subresource, operation) = (request.subresource.clone(), operation(request));
            evidence.targets.extend(kind.map(|kind| Target { kind, subresource, operation }));
        }
    }
    let mut gaps = evidence.gaps(&sides);
    let traced = [0, 1].map(|at| undecided::pooled(replayed.iter().skip(at).step_by(2), &findings[at]));
    // An enforcer that has a wider gap is not gone through in detail.
    gaps.extend(
        undecided::gaps(&sides, &traced)
            .into_iter()
            .filter(|(name, _)| gaps.iter().all(|(known, _)| known != name))
            .collect_vec(),
    );
    let objects =
        sides.iter().flat_map(|side| side.objects).chain(programmes.iter().flat_map(|it| &it.timeline.scenery));
    let crds = objects.filter(|object| Resource::crds().is_kind_of(object)).collect_vec();
    let doubts = undecided::doubts(&sides, &traced, evidence.may_have_versions(&crds));
    Untested {
        gaps: gaps.into_iter().map(|(_, gap)| gap).unique().collect(),
        doubts: doubts.into_iter().unique().collect(),
    }
}

/// `replayed` has each programme on the old side and then on the new.
fn compare(
    comparison: &Comparison,
    programmes: &[Programme],
    mut replayed: Vec<Replayed>,
    mut remarks: Remarks,
) -> Survey {
    let cluster = replayed.first().map(|it| it.cluster.clone()).unwrap_or_default();
    let (mut policies, mut not_run) = (Vec::new(), [Vec::new(), Vec::new()]);
    for (one, at) in replayed.iter_mut().zip([0, 1].into_iter().cycle()) {
        policies.extend(one.policies.drain(..).map(|report| EnforcerReport { side: Some(SIDES[at]), ..report }));
        not_run[at].append(&mut one.not_run);
        remarks.extend(std::mem::take(&mut one.remarks));
    }
    let is_idle = has_judged_nothing(&policies, replayed.iter().flat_map(|it| &it.rulings));
    let (mut changes, mut tried, mut gaps) = (Vec::new(), 0, Vec::new());
    for (programme, (before, after)) in programmes.iter().zip(replayed.into_iter().tuples()) {
        let writes = programme.timeline.writes().filter(|it| it.is_judged);
        for (at, (write, (before, after))) in writes.zip(before.rulings.into_iter().zip(after.rulings)).enumerate() {
            let label = programme.labels.get(at).cloned().unwrap_or_default();
            if is_comparable(&before, &after) {
                tried += 1;
                changes.extend(change(write, &label, before, after).map(|change| (change, label)));
            } else {
                gaps.extend(gap(write, &label, [&after, &before]));
            }
        }
    }
    name_gaps(&mut remarks, gaps.len(), is_idle);
    remarks.notes.extend(gaps.iter().unique().cloned());
    remarks.unjudged.extend(comparison.idle_bindings());
    // One that is the same on both sides changes no answer.
    let specs = not_run.each_ref().map(|side| side.iter().map(|it| (it.name(), &it["spec"])).collect_vec());
    for (at, policy) in [0, 1].into_iter().flat_map(|at| not_run[at].iter().map(move |policy| (at, policy))) {
        policies.push(EnforcerReport { side: Some(SIDES[at]), ..engines::report(policy, tried) });
        let is_changed = !specs[1 - at].contains(&(policy.name(), &policy["spec"]));
        remarks.extend(Remarks {
            unjudged: Vec::from_iter(is_changed.then(|| engines::not_run(policy))),
            ..Remarks::default()
        });
    }
    let changes =
        few(changes, &mut remarks.notes).into_iter().sorted_by_key(|it| (!it.is_newly_allowed(), it.new > it.old));
    let found = Surveyed::Diff { changes: changes.collect(), tried, untested: gaps.len() };
    Survey { cluster, remarks, policies: merged(policies), found }
}

/// A yes that cannot be trusted is still a change from a no, and nothing can be said of it beside another yes.
fn is_comparable(before: &Ruled, after: &Ruled) -> bool {
    let is_untested = |side: &Ruled| side.judgement.verdict == Ruling::Untested;
    match [before, after].map(|side| side.is_doubted) {
        // What was not translated may say no as well.
        _ if before.judgement.is_untranslated() || after.judgement.is_untranslated() => false,
        [true, _] => !after.judgement.goes_through() && !is_untested(after),
        [_, true] => !before.judgement.goes_through() && !is_untested(before),
        _ => !is_untested(before) || !is_untested(after),
    }
}

/// Why a request shows nothing, where that matters. The search's invalid tries and RBAC's no on both sides do not.
fn gap(write: &Write, label: &Label, sides: [&Ruled; 2]) -> Option<String> {
    let matters = |side: &&Ruled| side.is_doubted || label.target.is_none() && !side.judgement.is_unauthorized;
    let side = sides.into_iter().filter(|side| side.is_a_gap()).find(matters)?;
    let place = write.place.as_ref().map(|it| format!("{}:{}: ", it.file, it.line)).unwrap_or_default();
    Some(format!("{place}untested: {}", side.judgement.first.message))
}

/// Every change that a user's request shows, and the simplest of the explorer's for each kind of change.
fn few(changes: Vec<(ChangeReport, Label)>, notes: &mut Vec<String>) -> Vec<ChangeReport> {
    let (found, given): (Vec<_>, Vec<_>) = changes.into_iter().partition(|(_, label)| label.target.is_some());
    let sort = |(change, label): &(ChangeReport, Label)| {
        let said = [&change.before, &change.after].map(|side| (side.first.policy.clone(), side.first.message.clone()));
        (change.old, change.new, said, label.target.clone())
    };
    let total = found.len();
    let groups = found.into_iter().sorted_by_key(|(_, label)| label.edits).into_group_map_by(sort);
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
    let on_update = (before.is_on_update || after.is_on_update).then(|| ", and then update it".into());
    let through =
        after.through.or(before.through).map(|kind| format!(", by its {kind}s")).or(on_update).unwrap_or_default();
    let words = label.words.as_ref().map(|words| format!(": {words}")).unwrap_or_default();
    // A patch of a Secret has its values anywhere.
    let command = if is_secret { String::new() } else { kubectl_command(&request.rehearsal(), write.user.as_ref()) };
    Some(ChangeReport {
        request: format!("{}{through}{words}", describe(&request)),
        actor: write.user.as_ref().map_or(ADMIN, |user| &user.username).into(),
        control: None,
        old: old.verdict,
        new: new.verdict,
        before: old,
        after: new,
        detail,
        command,
        place: write.place.clone(),
    })
}
