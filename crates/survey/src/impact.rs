//! `impact`: what would these policies stop?

use std::collections::HashSet;

use anyhow::{Result, bail};
use fencecheck_api::{Method, Object, Request, Resource};
use fencecheck_case::{Installed, cel, rules_for, takes_whole};
use fencecheck_cluster::Tools;
use fencecheck_events::{ImpactReport, Sink, Survey, Surveyed};
use fencecheck_identity::User;
use fencecheck_manifest::Problem;
use fencecheck_runner::Pool;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use crate::policies::Policies;
use crate::replay::{Replayed, Ruled, replay};
use crate::sources::live::{Live, mentions};
use crate::sources::{audit_log, manifests};
use crate::timeline::{Old, Packed, Timeline, Write};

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
    /// Who creates the objects, in place of the admin.
    pub user: Option<User>,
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
    let mut notes = Vec::new();
    let bindings = policies.missing_bindings(policies, &[], &mut notes)?;
    let timeline = gather(policies, subjects, tools, &mut notes, sink).await?;
    let staging = policies.staging(&bindings, &Default::default(), &timeline.scenery)?;
    let work = async |worker: &mut _, _: &_, ()| replay(worker, &staging, &timeline, false, sink).await;
    let Replayed { cluster, rulings, installed, notes: of_the_stage } =
        pool.run(vec![(&staging.scenario, ())], work).await.remove(0)?;
    if installed.holders().next().is_none() {
        bail!(Problem::new("the scenario's setup installs no policy or webhook, and its steps are not run"));
    }
    notes.extend(of_the_stage);
    notes.extend(idle_enforcers(&installed, &rulings, subjects.audit_log.is_some()));
    let asks_who =
        mentions(&installed, "authorizer") || installed.holders().any(|(_, it)| cel::may_read(it, &["userInfo"]));
    if asks_who && subjects.audit_log.is_none() && subjects.user.is_none() {
        notes.push("a policy looks at who is asking, and a cluster admin asked; --as names someone else".into());
    }
    if let Some(live) =
        subjects.live.as_ref().filter(|live| live.version.split('.').take(2).ne(cluster.version.split('.').take(2)))
    {
        notes.push(format!(
            "the cluster runs Kubernetes {}; --kubernetes chooses the version that judges",
            live.version
        ));
    }
    let judged = timeline.writes().filter(|it| it.is_judged).zip(rulings);
    let impact = judged.map(|(write, ruled)| report(write, ruled, subjects.audit_log.is_some()));
    let impact = impact.sorted_by(|a, b| order(a).cmp(&order(b))).collect();
    Ok(Survey { cluster, notes, found: Surveyed::Impact { impact } })
}

fn order(it: &ImpactReport) -> (Option<(&str, usize)>, &str, &str, &str) {
    (it.place.as_ref().map(|place| (place.file.as_str(), place.line)), &it.kind, &it.namespace, &it.name)
}

async fn gather(
    policies: &Policies,
    subjects: &Subjects,
    tools: &Tools,
    notes: &mut Vec<String>,
    sink: Sink<'_>,
) -> Result<Timeline> {
    let (declared, user) = (policies.declared(), subjects.user.as_ref());
    let mut past = subjects.audit_log.as_ref().map(|path| audit_log::read(path, &declared, notes)).transpose()?;
    let is_read = |it: &serde_json::Value| {
        policies.takes_as_param(it) || (user.is_some() || past.is_some()) && it.group() == Resource::roles().group
    };
    let namespace = subjects.namespace.as_deref().unwrap_or("default");
    let mut timeline = manifests::read(&subjects.objects, namespace, user, is_read, tools).await?;
    if past.is_some() {
        // Beside a log, manifests are the state from which it starts.
        timeline.waves.iter_mut().flatten().for_each(|it| (it.is_judged, it.is_stored) = (false, true));
    }
    if let Some(live) = &subjects.live {
        let is_judged = past.is_none() && subjects.objects.is_empty();
        let kinds = timeline.writes().chain(past.iter().flatten()).map(|it| it.request.resource.clone()).collect();
        let mut copy = live.copy(policies, is_judged, user, &kinds, notes, sink).await?;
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
            && (resource.plural != "secrets" || declared.may_match(resource, None))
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

/// "Allowed" says little when a policy's rules name none of the kinds.
fn idle_enforcers(installed: &Installed, rulings: &[Ruled], is_past: bool) -> Vec<String> {
    let applies = |rule: &serde_json::Value| is_past || ["CREATE", "UPDATE"].iter().any(|it| takes_whole(rule, it));
    let kinds = rulings.iter().filter_map(|it| it.kind.as_ref()).sorted().dedup().collect_vec();
    let made = ["pods", "replicasets.apps", "jobs.batch", "persistentvolumeclaims"].map(|name| {
        let (plural, group) = name.split_once('.').unwrap_or((name, ""));
        Resource { plural: plural.into(), group: group.into(), ..Resource::default() }
    });
    let has_workloads = kinds.iter().any(|it| fencecheck_explore::controller_of(&it.kind).is_some());
    let all = || kinds.iter().copied().chain(made.iter().filter(|_| has_workloads));
    let idle = installed.holders().filter(|(_, holder)| all().all(|kind| !rules_for(holder, kind).any(applies)));
    idle.map(|(_, it)| format!("the rules of {} match none of these requests, so it judged nothing", it.name()))
        .collect()
}

fn report(write: &Write, Ruled { judgement, kind, through, .. }: Ruled, is_past: bool) -> ImpactReport {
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
        verb: is_past.then(|| format!("{verb} {subresource}").trim_end().into()),
        judgement,
        through,
        place: write.place.clone(),
    }
}
