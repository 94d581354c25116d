//! `impact`: what would these policies stop?

use std::collections::HashSet;

use anyhow::{Result, bail};
use fencecheck_api::{Method, Object, Request, Resource};
use fencecheck_case::{Installed, Ruling};
use fencecheck_cluster::Tools;
use fencecheck_events::{ImpactReport, Remarks, Sink, Survey, Surveyed};
use fencecheck_identity::User;
use fencecheck_manifest::Problem;
use fencecheck_runner::Pool;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use crate::engines;
use crate::policies::{Policies, lacks_its_policy};
use crate::replay::{Extras, Replayed, replay};
use crate::ruled::Ruled;
use crate::sources::live::Live;
use crate::sources::{audit_log, manifests};
use crate::tally::{has_judged_nothing, name_gaps};
use crate::timeline::{ORDINARY_USER, Old, Packed, Timeline, Write};

const READS_AT_ONCE: usize = 8;

/// What to judge.
#[derive(Default)]
pub struct Subjects {
    /// Manifests, with `-` for standard input.
    pub objects: Vec<String>,
    /// The namespace of those that name none.
    pub namespace: Option<String>,
    /// Past writes.
    pub audit_log: Option<String>,
    /// A cluster. Beside manifests or a log it supplies only their surroundings.
    pub live: Option<Live>,
    /// Who creates the objects, in place of an ordinary user who may.
    pub user: Option<User>,
    /// Manifests of the objects as they are stored, so that each is updated or deleted.
    pub old: Vec<String>,
    /// Whether to say why each verdict was given.
    pub explains: bool,
}

/// Judges each subject on a control plane of the pool.
pub async fn impact(
    pool: &mut Pool,
    policies: &Policies,
    subjects: &Subjects,
    tools: &Tools,
    sink: Sink<'_>,
) -> Result<Survey> {
    policies.require_an_enforcer(policies)?;
    let mut remarks = Remarks { notes: policies.notes.clone(), ..Remarks::default() };
    let bindings = policies.missing_bindings(policies, &[], &mut remarks.made_up)?;
    let timeline = gather(policies, subjects, tools, &mut remarks, sink).await?;
    let staging = policies.staging(&bindings, &timeline.scenery)?;
    let extras = Extras { explanations: subjects.explains, ..Extras::default() };
    let work = async |worker: &mut _, _: &_, ()| replay(worker, &staging, &timeline, &extras, sink).await;
    let Replayed { cluster, mut rulings, policies: mut reports, not_run, remarks: of_the_replay, .. } =
        pool.run(vec![(&staging.scenario, ())], work).await.remove(0)?;
    if reports.is_empty() && not_run.is_empty() {
        bail!(Problem::new("the scenario's setup installs no policy or webhook, and its steps are not run"));
    }
    remarks.extend(of_the_replay);
    remarks.notes.extend(subjects.notes(&policies.declared(), &cluster.version));

    let has_errors = rulings.iter().any(|it| it.judgement.verdict == Ruling::Errored);
    let is_idle = has_judged_nothing(&reports, &rulings) && !has_errors;
    name_gaps(&mut remarks, rulings.iter().filter(|it| it.is_a_gap()).count(), is_idle);
    remarks.unjudged.extend(not_run.iter().map(engines::not_run));
    remarks.unjudged.extend(policies.idle_bindings(policies).into_iter().map(lacks_its_policy));
    reports.extend(not_run.iter().map(|policy| engines::report(policy, rulings.len())));
    let why_no_yes = not_run.first().map(engines::not_run).or(is_idle.then(|| "no policy or webhook judged it".into()));
    if let Some(why) = why_no_yes {
        rulings.iter_mut().filter(|it| it.judgement.verdict == Ruling::Allowed).for_each(|it| it.doubt(&why));
    }

    let is_past = subjects.audit_log.is_some();
    let judged = timeline.writes().filter(|it| it.is_judged).zip(rulings);
    let mut impact = judged.map(|(write, ruled)| report(write, ruled, subjects)).collect_vec();
    if !is_past {
        impact.sort_by(|a, b| order(a).cmp(&order(b)));
    }
    Ok(Survey { cluster, remarks, policies: reports, found: Surveyed::Impact { impact } })
}

impl Subjects {
    /// `version` is that of the server that judged.
    fn notes(&self, declared: &Installed, version: &str) -> Vec<String> {
        let asks_who = declared.reads().caller();
        let asker = (asks_who && self.audit_log.is_none() && self.user.is_none()).then(|| {
            format!(
                "a policy looks at who is asking, and the ordinary user {ORDINARY_USER} asked; --as names someone else"
            )
        });
        let is_another = |live: &&Live| live.version.split('.').take(2).ne(version.split('.').take(2));
        let release = self.live.as_ref().filter(is_another).map(|live| {
            format!("the cluster runs Kubernetes {}; --kubernetes chooses the version that judges", live.version)
        });
        asker.into_iter().chain(release).collect()
    }
}

fn order(it: &ImpactReport) -> (Option<(&str, usize)>, &str, &str, &str) {
    (it.place.as_ref().map(|place| (place.file.as_str(), place.line)), &it.kind, &it.namespace, &it.name)
}

async fn gather(
    policies: &Policies,
    subjects: &Subjects,
    tools: &Tools,
    remarks: &mut Remarks,
    sink: Sink<'_>,
) -> Result<Timeline> {
    let (declared, user) = (policies.declared(), subjects.user.as_ref());
    let mut past = subjects.audit_log.as_ref().map(|path| audit_log::read(path, &declared, remarks)).transpose()?;
    let is_read = |it: &serde_json::Value| {
        policies.takes_as_param(it) || (user.is_some() || past.is_some()) && it.group() == Resource::roles().group
    };
    let namespace = subjects.namespace.as_deref().unwrap_or("default");
    let (mut timeline, read_by_admission) =
        manifests::read(&subjects.objects, namespace, user, is_read, tools, &mut remarks.notes).await?;
    let (stored, _) = manifests::read(&subjects.old, namespace, user, |_| false, tools, &mut remarks.notes).await?;
    manifests::start_from(&mut timeline, stored);
    policies.require_agreement(read_by_admission)?;
    if past.is_some() {
        // Beside a log, manifests are the state from which it starts.
        timeline.waves.iter_mut().flatten().for_each(|it| (it.is_judged, it.is_stored) = (false, true));
    }
    if let Some(live) = &subjects.live {
        let is_judged = past.is_none() && subjects.objects.is_empty();
        let kinds = timeline.writes().chain(past.iter().flatten()).map(|it| it.request.resource.clone()).collect();
        let mut copy = live.copy(policies, is_judged, user, &kinds, remarks, sink).await?;
        copy.scenery.splice(0..0, timeline.scenery);
        // A manifest's namespace and params count, and not the live ones that they will replace.
        let declared: HashSet<_> = timeline
            .waves
            .iter()
            .flatten()
            .map(|it| (it.request.resource.kind.clone(), it.request.name.clone()))
            .collect();
        copy.waves.iter_mut().take(1).for_each(|wave| {
            wave.retain(|it| !declared.contains(&(it.request.resource.kind.clone(), it.request.name.clone())))
        });
        copy.waves.extend(timeline.waves);
        timeline = copy;
        add_old_objects(live, past.as_deref_mut().unwrap_or_default(), &policies.declared()).await?;
    }
    timeline.add_in_turn(past.unwrap_or_default(), &declared);
    Ok(timeline)
}

/// The first write to each object meets that object as it is now.
async fn add_old_objects(live: &Live, writes: &mut [Write], declared: &Installed) -> Result<()> {
    let needs_one = |it: &&mut Write| {
        let Request { method, subresource, name, resource, .. } = &it.request;
        let is_new = *method == Method::Create && subresource.is_empty();
        !is_new
            && !name.is_empty()
            && !matches!(it.old, Old::Known(_))
            && (resource.plural != "secrets" || declared.may_match(resource))
    };
    let firsts = writes.iter_mut().filter(|it| it.flaw.is_none()).unique_by(|it| it.key()).filter(needs_one);
    let add = async |write: &mut Write| {
        let changes_it = matches!(write.request.method, Method::Replace | Method::Patch(_));
        if let Some(now) = live.get(&write.request).await?.as_ref().map(Packed::new) {
            write.old = if changes_it { Old::Guessed(now) } else { Old::Known(now) };
        }
        anyhow::Ok(())
    };
    stream::iter(firsts).map(add).buffer_unordered(READS_AT_ONCE).try_collect().await
}

fn report(write: &Write, ruled: Ruled, subjects: &Subjects) -> ImpactReport {
    let (could_match, is_past) = (ruled.is_a_gap(), subjects.audit_log.is_some());
    let Ruled { judgement, kind, through, is_on_update, explanation, .. } = ruled;
    let Request { resource, namespace, name, method, subresource, .. } = &write.request;
    let kind = kind.unwrap_or_else(|| resource.clone());
    let verb = match method {
        Method::Create | Method::Get => "create",
        Method::Replace => "update",
        Method::Patch(_) => "patch",
        Method::Delete if name.is_empty() => "deletecollection",
        Method::Delete => "delete",
    };
    let generated = || write.body.as_ref().map(|it| it.value().text("/metadata/generateName").to_owned());
    ImpactReport {
        namespace: if kind.namespaced { namespace.clone() } else { String::new() },
        kind: if kind.kind.is_empty() { kind.plural } else { kind.kind },
        name: if name.is_empty() { generated().unwrap_or_default() } else { name.clone() },
        actor: write.user.as_ref().filter(|_| is_past).map(|user| user.username.clone()),
        verb: (!write.is_object && (is_past || !subjects.old.is_empty()))
            .then(|| format!("{verb} {subresource}").trim_end().into()),
        judgement,
        could_match,
        is_on_update,
        through,
        trace: subjects.explains.then_some(explanation),
        place: write.place.clone(),
    }
}
