//! The object that an answer is compared with: the file of `equals`, or for a control, how the write came out before.

use anyhow::{Result, bail};
use fencecheck_api::{Object, Request};
use fencecheck_case::{Answer, Outcome, as_new, comparable, differences, replace_texts};
use fencecheck_cluster::unique_suffix;
use fencecheck_manifest::Problem;
use fencecheck_scenario::Action;
use serde_json::Value;

use super::manifests::objects_at;
use crate::plane::{Need, Switches};
use crate::session::Session;

pub(super) async fn add(
    session: &mut Session<'_>,
    action: &Action,
    request: &Request,
    answer: &mut Answer,
) -> Result<()> {
    if action.mutator().is_some() {
        let write =
            (action.at.source.name.clone(), action.at.range.start, request.path(), request.object_name().to_owned());
        if action.is_control {
            answer.reference = session.mutated.get(&write).cloned();
            // What differs from one dry run to the next says nothing about the enforcer.
            if let Some(reference) = answer.reference.as_mut().filter(|_| request.dry_run) {
                let again = session.actors.get(&action.actor).api.send(request).await?.body;
                for noise in differences(&answer.body, &again) {
                    reference
                        .pointer_mut(&noise.path)
                        .into_iter()
                        .zip(noise.first)
                        .for_each(|(place, value)| *place = value);
                }
            }
        } else {
            session.mutated.insert(write, answer.body.clone());
        }
    }
    if let Some(file) = action.expectation().file().filter(|_| answer.outcome == Outcome::Allowed) {
        let mut written = match &objects_at(&session.scratch.folder, file, &session.scratch.tools).await?[..] {
            [only] => session.saved.fill_in(only).as_ref().unwrap_or(only).json(),
            _ => bail!(Problem::new(format!("`equals` takes a file with one object, and {file} has several"))),
        };
        if request.resource.namespaced && written.namespace().is_empty() && written["metadata"].is_object() {
            written["metadata"]["namespace"] = request.namespace.as_str().into();
        }
        let filled = with_defaults(session, request, &written).await?;
        if filled.kind() == "Secret" {
            [&written, &filled].into_iter().for_each(|secret| session.secrets.add_values_of(secret));
        }
        let mut expected = comparable(&filled, &written);
        // A create drops the status.
        if let Some(status) = written.get("status") {
            expected["status"] = status.clone();
        }
        answer.reference = Some(expected);
    }
    Ok(())
}

/// The object as the server fills it in when no policy or webhook changes it.
async fn with_defaults(session: &mut Session<'_>, request: &Request, written: &Value) -> Result<Value> {
    session.plane.settle(Need::All, true).await?;
    let Some(kind) = session.discovery().of(written).filter(|kind| kind.is(&request.resource)).cloned() else {
        return Ok(written.clone());
    };
    let untouched =
        session.admin().impersonating(Switches::past(&session.plane.admin_user, session.plane.switches.all()));
    let mut object = as_new(written, written);
    let mut response = untouched.send(&kind.create(object.clone()).dry()).await?;
    if response.code == 409 {
        let other_name = format!("fencecheck-{}", unique_suffix());
        object["metadata"]["name"] = other_name.as_str().into();
        response = untouched.send(&kind.create(object).dry()).await?;
        replace_texts(&mut response.body, &|text| (text == other_name).then(|| written.name().into()));
    }
    if !response.is_success() {
        session.notes.push(format!(
            "`equals` compared with no defaults, as the server will not create the expected object: {response}"
        ));
        return Ok(written.clone());
    }
    Ok(response.body)
}
