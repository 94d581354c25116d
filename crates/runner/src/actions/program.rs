//! `run`: a real program, acting with the principal's kubeconfig.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use fencecheck_api::{Discovery, Method, Object, PatchType, Request, Resource};
use fencecheck_cluster::{AuditEntry, Finished, run_to_end};
use fencecheck_manifest::Problem;
use fencecheck_scenario::{ActionSpec, Layer};
use itertools::Itertools;
use serde_json::Value;

use super::Doing;
use crate::in_force::Need;
use crate::judge::{audits_in, is_expected};
use crate::repeat::shell_words;
use crate::scratch::Scratch;
use crate::{Answer, Hook, Observation, Outcome, Refusal, Session, Sort, Write};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
/// Enough of a denial to tell it from another, and little enough that no program cuts it.
const QUOTED_CHARS: usize = 60;

pub(super) async fn finish(
    scratch: &Scratch,
    arguments: &[String],
    kubeconfig: &Path,
    spec: &ActionSpec,
) -> Result<Finished> {
    let mut command = scratch.command(arguments, kubeconfig)?;
    command.envs(&spec.env);
    let limit: Duration = spec.timeout.map_or(DEFAULT_TIMEOUT, |span| span.0);
    let finished: Finished =
        run_to_end(command, spec.stdin.as_deref().unwrap_or_default(), limit).await.map_err(|error| {
            let hint: &str =
                if matches!(arguments[0].as_str(), "helm" | "tofu") { "; list it under `tools`" } else { "" };
            Problem::new(format!("cannot start `{}`: {error}{hint}", arguments[0]))
        })?;
    if finished.timed_out {
        bail!("waited {limit:?} for `{}` to finish; `timeout` allows longer", shell_words(arguments));
    }
    Ok(finished)
}

impl Session<'_> {
    pub(super) async fn run_program(
        &mut self,
        doing: Doing<'_>,
        arguments: &[String],
        hook: &mut impl Hook,
    ) -> Result<Observation> {
        self.plane.settle(Need::All, false).await?;
        self.installed_policies().await?;
        self.read_log().await?;
        let finished: Finished = finish(&self.scratch, arguments, &doing.actor.kubeconfig, doing.spec).await?;
        // A program that fails because the server has died has not been refused.
        self.plane.cluster.check()?;
        let entries: Option<Vec<AuditEntry>> = self.read_log().await?;
        self.note_writes(entries.as_deref()).await?;

        self.secrets.add_literals_in(arguments);
        self.secrets.add_manifests_in(doing.spec.stdin.as_deref().unwrap_or_default());
        self.secrets.add_manifests_in(&finished.stdout);

        let text: String = format!("{}{}", finished.stdout, finished.stderr);
        let denials: Vec<(Refusal, Option<&AuditEntry>)> = denials(&text, entries.as_deref());
        let expected = doing.spec.expect.refusal();
        let wanted =
            |(refusal, _): &&(Refusal, _)| expected.as_ref().is_some_and(|expected| is_expected(expected, refusal));
        let denial = denials.iter().find(wanted).or(denials.first());
        let mut answer: Answer = Answer {
            outcome: match (finished.code, denial) {
                (Some(0), _) => Outcome::Allowed,
                (Some(_), Some((refusal, _))) => Outcome::Refused(refusal.clone()),
                (Some(code), None) => Outcome::Failed(format!("exit {code}, with no refusal from the server")),
                (None, _) => Outcome::Failed("ended by a signal".into()),
            },
            warnings: finished
                .stderr
                .lines()
                .filter_map(|line| line.strip_prefix("Warning: "))
                .map(String::from)
                .collect(),
            audits: entries.iter().flatten().flat_map(audits_in).collect(),
            body: serde_json::from_str(&finished.stdout).unwrap_or_else(|_| finished.stdout.trim().into()),
            text,
            exit: finished.code,
        };
        let refused: Vec<(Request, &AuditEntry)> =
            (denials.iter().filter(|(refusal, _)| refusal.layer.policy().is_some()))
                .filter_map(|(_, entry)| Some((rebuild(&self.plane.discovery, (*entry)?)?, (*entry)?)))
                .collect();
        let write = |at: usize| Write {
            action: doing.action,
            spec: doing.spec,
            request: &refused[at].0,
            user: refused[at].1.caller(),
        };
        for at in 0..refused.len() {
            self.resolve_overlap(&mut answer, &write(at)).await?;
        }
        let command: String = shell_words(arguments);
        let observation: Observation = self.observe(doing, Sort::Program, format!("`{command}`"), command, &answer);
        if observation.held && doing.spec.expect.refusing_policy().is_some() {
            for at in 0..refused.len() {
                hook.refused(self, &write(at)).await?;
            }
        }
        Ok(observation)
    }

    async fn note_writes(&mut self, entries: Option<&[AuditEntry]>) -> Result<()> {
        let Some(entries) = entries else {
            let namespaces: Vec<Value> = self.admin().list(&Resource::namespaces().list("").metadata()).await?;
            self.plane.in_force.note_anything(&namespaces);
            return Ok(());
        };
        for entry in entries {
            if entry.kind() == "secrets" {
                self.secrets.add_values_of(&entry.request_object);
            }
            if entry.may_have_stored() {
                let is_update: bool = entry.code() != 201 && !entry.verb.starts_with("delete");
                self.plane.in_force.note(&entry.kind(), &entry.object_ref.namespace, &entry.object_ref.name, is_update);
            }
        }
        Ok(())
    }
}

/// The refusals that a program passed on.
///
/// With an audit log, a refused write must be in the log as well as in the output, so a program cannot earn a pass by
/// printing the words. Reads are not logged, so RBAC and "not found" are taken from the output alone.
fn denials<'e>(output: &str, entries: Option<&'e [AuditEntry]>) -> Vec<(Refusal, Option<&'e AuditEntry>)> {
    let squeezed = |text: &str| text.chars().filter(|c| c.is_ascii_alphanumeric()).collect::<String>();
    let printed: String = squeezed(output);
    let logged = entries.into_iter().flatten().filter(|entry| entry.code() >= 400).filter_map(|entry| {
        let message: &str = entry.response_status.text("/message");
        let unknown = || {
            (entry.code() == 403).then(|| Refusal {
                layer: Layer::Admission,
                binding: String::new(),
                message: message.into(),
            })
        };
        let refusal: Refusal = Refusal::in_text(message).or_else(unknown)?;
        let own_words: String = squeezed(
            refusal
                .message
                .split_once(": ")
                .filter(|_| refusal.layer == Layer::Schema)
                .map_or(&refusal.message, |it| it.1),
        );
        printed.contains(&own_words[..own_words.len().min(QUOTED_CHARS)]).then_some((refusal, Some(entry)))
    });
    // OpenTofu wraps a message over lines, with a bar before each, and a CEL error quotes its expression line by line.
    let unwrapped =
        |lines: &[&str]| lines.iter().flat_map(|it| it.split_whitespace()).filter(|it| *it != "│").join(" ");
    let lines: Vec<&str> = output.lines().collect();
    let messages = lines.chunk_by(|_, next| Refusal::in_text(next).is_none()).chain([&lines[..]]);
    let in_output = messages.filter_map(|lines| Refusal::in_text(&unwrapped(lines)));
    let needs_no_log = |refusal: &Refusal| {
        entries.is_none() || matches!(refusal.layer, Layer::Rbac | Layer::NotFound | Layer::Conflict)
    };
    logged.chain(in_output.filter(needs_no_log).map(|refusal| (refusal, None))).collect()
}

/// The request behind an audit entry. The log has no content type, so a patch's is told from its shape.
fn rebuild(discovery: &Discovery, entry: &AuditEntry) -> Option<Request> {
    let (target, body) = (&entry.object_ref, &entry.request_object);
    let kind: &Resource =
        discovery.resources.iter().find(|it| it.full_name() == entry.kind() && it.version == target.api_version)?;
    let request = |method: Method, name: &str| {
        kind.request(method, &target.namespace, name).with_subresource(&target.subresource)
    };
    let request: Request = match entry.verb.as_str() {
        "create" if target.subresource.is_empty() => request(Method::Create, ""),
        "create" | "get" => request(Method::Create, &target.name),
        "update" => request(Method::Replace, &target.name),
        "patch" if body.is_array() => request(Method::Patch(PatchType::Json), &target.name),
        "patch" if !body.kind().is_empty() && !body.name().is_empty() => {
            return Some(kind.apply(body.clone(), "fencecheck"));
        }
        "patch" if kind.has_built_in_group() => request(Method::Patch(PatchType::Strategic), &target.name),
        "patch" => request(Method::Patch(PatchType::Merge), &target.name),
        "delete" => return Some(kind.delete(&target.namespace, &target.name)),
        _ => return None,
    };
    Some(if body.is_null() { request } else { request.with_body(body.clone()) })
}
