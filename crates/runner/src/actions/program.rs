//! `run`: a real program, acting with the principal's kubeconfig.

use anyhow::Result;
use fencecheck_api::{Discovery, Object, Request, Resource};
use fencecheck_case::{Answer, Case, Caveat, Failure, Outcome, Stored};
use fencecheck_cluster::{AuditEntry, Finished};
use fencecheck_events::Observation;
use fencecheck_scenario::{Action, Program};
use itertools::Itertools;

use super::program_output::{Denial, denials, only_reads, unless_stopped_at_read};
use crate::ask::{Consultation, add_dropped_warnings, ensure_no_webhook_died, look_into};
use crate::copies::Copies;
use crate::hook::{Hook, Write};
use crate::observe::{Asked, observe};
use crate::plane::{Need, Plane};
use crate::repeat::shell_words;
use crate::secrets::{add_literals_in, add_manifests_in, names_of};
use crate::session::Session;

const WARNING: &str = "Warning: ";

pub(super) async fn run(
    session: &mut Session<'_>,
    action: &Action,
    program: &Program,
    hook: &mut impl Hook,
) -> Result<Observation> {
    let Program { arguments, launch } = program;
    session.plane.settle(Need::All, false).await?;
    session.list_installed().await?;
    session.plane.refresh_rego().await?;
    session.plane.read_log(drop).await?;
    let finished = session.scratch.run(arguments, &session.actors.get(&action.actor).kubeconfig, launch).await?;
    // A program that fails because the server has died has not been refused.
    session.plane.cluster.check()?;
    let entries = note_writes(session).await?;
    add_literals_in(&mut session.secrets, arguments);
    add_manifests_in(&mut session.secrets, &launch.stdin);
    add_manifests_in(&mut session.secrets, &finished.stdout);

    let mut answer = what_it_showed(session.plane, &finished, entries.iter().flatten());
    let (expectation, is_read) = (action.expectation(), only_reads(arguments, &session.scratch.folder.path));
    let expected = expectation.refusal();
    let denials = denials(session.plane.reader(), &answer.text, entries.as_deref());
    let denials =
        denials.into_iter().map(|denial| unless_stopped_at_read(denial, is_read, expected.as_ref())).collect_vec();
    let is_expected = |denial: &&Denial| {
        denial.outcome.refusal().zip(expected.as_ref()).is_some_and(|(it, expected)| expected.is(it))
    };
    answer.outcome = match (finished.code, denials.iter().find_or_first(is_expected)) {
        (Some(0), _) => Outcome::Allowed,
        (Some(_), Some(denial)) => denial.outcome.clone(),
        (Some(code), None) => Outcome::Failed(Failure::Exit(code)),
        (None, _) => Outcome::Failed(Failure::Signal),
    };
    if answer.outcome.refusal().is_some() {
        answer.caveats.extend(stored_all_the_same(session.discovery(), entries.iter().flatten()));
    }

    ensure_no_webhook_died(session.plane, &answer).await?;
    super::translated::require_a_verdict(session, action, &answer)?;

    let case_of = |entry: &AuditEntry| {
        let request = rebuild(session.discovery(), entry)?;
        Some(Case {
            actor: action.actor.clone(),
            user: entry.caller().clone(),
            request,
            expectation: expectation.clone(),
        })
    };
    for (entry, case) in entries.iter().flatten().filter_map(|entry| Some((entry, case_of(entry)?))) {
        hook.sent(
            &Write { action, case: &case },
            session.inquiry.is_setup,
            entry.may_have_stored() && entry.code() < 300,
        );
    }
    let by_enforcers =
        denials.iter().filter(|denial| denial.outcome.layer().is_some_and(|layer| layer.enforcer().is_some()));
    let refused = by_enforcers.filter_map(|denial| case_of(denial.entry?)).collect_vec();
    let allowed = entries.iter().flatten().filter(|entry| entry.may_have_stored()).filter_map(case_of).collect_vec();
    // With several allowed writes, nothing says which one the claim was about.
    let telling = if answer.outcome != Outcome::Allowed {
        &refused[..]
    } else if allowed.len() == 1 {
        &allowed[..]
    } else {
        &[]
    };
    for case in telling {
        look_into(
            &mut Consultation { plane: session.plane, actors: &session.actors, case },
            &session.inquiry,
            &mut answer,
        )
        .await?;
    }

    let command = shell_words(arguments);
    let names = refused.iter().chain(&allowed).flat_map(|case| names_of(&case.request)).collect();
    let observation = observe(session, action, Asked { words: format!("`{command}`"), command, names }, &answer);
    for case in refused.iter().filter(|_| observation.held && expectation.control().is_some()) {
        hook.refused(session, &Write { action, case }).await?;
    }
    Ok(observation)
}

/// Notes what a program wrote, and returns its requests where there is an audit log.
async fn note_writes(session: &mut Session<'_>) -> Result<Option<Vec<AuditEntry>>> {
    let plane = &mut *session.plane;
    if plane.trail.is_none() {
        let namespaces = plane.admin().list(&Resource::namespaces().list("").metadata()).await?;
        plane.pending.note_anything(&namespaces.iter().map(Object::name).collect_vec(), plane.echoes.by_kind.keys());
        return Ok(None);
    }
    let mut entries = Vec::new();
    plane.read_log(|entry| entries.push(entry)).await?;
    for entry in &mut entries {
        if entry.kind() == "secrets" {
            session.secrets.add_values_of(&entry.request_object);
        }
        if entry.may_have_stored() {
            let is_update = entry.code() != 201 && !entry.verb.starts_with("delete");
            plane.pending.note(&entry.kind(), &entry.object_ref.namespace, &entry.object_ref.name, is_update);
        }
        if entry.code() >= 400 {
            entry.response_status["message"] = plane.copies.rename_in(entry.response_status.text("/message")).into();
        }
    }
    Ok(Some(entries))
}

/// The answer without its outcome, as it would be with no copies on the server.
fn what_it_showed<'e>(plane: &Plane, finished: &Finished, entries: impl Iterator<Item = &'e AuditEntry>) -> Answer {
    let mut warnings =
        finished.stderr.lines().filter_map(|line| line.strip_prefix(WARNING)).map(String::from).collect();
    let heard = plane.copies.take_from(&mut warnings);
    let output = [&finished.stdout, &finished.stderr].into_iter().flat_map(|text| text.split_inclusive('\n'));
    let output: String = output.filter(|line| !line.strip_prefix(WARNING).is_some_and(Copies::sent)).collect();
    let mut answer = Answer {
        warnings: warnings.iter().map(|text| plane.reader().warning(text)).collect(),
        body: serde_json::from_str(&finished.stdout).unwrap_or_else(|_| finished.stdout.trim().into()),
        text: plane.copies.rename_in(&output),
        exit: finished.code,
        ..Answer::default()
    };
    plane.reader().set_stand_ins_aside(&mut answer);
    entries.for_each(|entry| plane.reader().add_annotations(&mut answer, &entry.annotations));
    add_dropped_warnings(&mut answer, &heard);
    answer
}

/// The writes of a refused program that were stored.
fn stored_all_the_same<'e>(discovery: &Discovery, entries: impl Iterator<Item = &'e AuditEntry>) -> Vec<Caveat> {
    let stored = entries.filter(|entry| entry.may_have_stored() && entry.code() < 300).map(|entry| Stored {
        verb: entry.verb.clone(),
        kind: discovery.named(&entry.kind()).map_or_else(|| entry.kind(), |it| it.kind.to_lowercase()),
        namespace: if entry.kind() == "namespaces" { String::new() } else { entry.object_ref.namespace.clone() },
        name: entry.object_ref.name.clone(),
    });
    let is_bookkeeping = |it: &Stored| {
        it.kind == "event"
            || it.kind == "lease" && it.name.starts_with("lock-tfstate-")
            || it.name.starts_with("sh.helm.release.")
    };
    let (recorded, landed): (Vec<_>, Vec<_>) = stored.unique().partition(is_bookkeeping);
    let landed = (!landed.is_empty()).then_some(Caveat::Landed(landed));
    landed.into_iter().chain((!recorded.is_empty()).then_some(Caveat::Recorded(recorded))).collect()
}

fn rebuild(discovery: &Discovery, entry: &AuditEntry) -> Option<Request> {
    let wanted = entry.resource();
    entry.request_for(discovery.resources.iter().find(|it| it.is(&wanted) && it.version == wanted.version)?)
}
