//! `start` and `stop`: a webhook as a local process.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use fencecheck_api::{Object, Poll, Resource};
use fencecheck_case::{Answer, MUTATING_WEBHOOKS, call_marker, never_reached};
use fencecheck_cluster::{BadSetting, Placement, unique_suffix, write_private};
use fencecheck_events::Observation;
use fencecheck_manifest::Problem;
use fencecheck_scenario::{Action, SecretCopy, Webhook};

use super::perform;
use crate::helper::{Helper, unique_name};
use crate::observe::{Asked, observe};
use crate::plane::Need;
use crate::scratch::cannot_start;
use crate::session::Session;

const READY: Duration = Duration::from_secs(60);

pub(super) async fn start(session: &mut Session<'_>, action: &Action, webhook: &Webhook) -> Result<Observation> {
    if webhook.actor.is_some() {
        session.plane.settle(Need::Access, false).await?;
    }
    copy_secrets(session, &webhook.secrets).await?;
    let port = launch(session, webhook)?;
    let limit = webhook.program.launch.timeout.unwrap_or(READY);
    let poll = Poll::new(format!("the webhook process `{}` to be ready", webhook.name), limit);
    let cluster = Rc::clone(&session.plane.cluster);
    let late = |why: String| format!("{why}; its log ends:\n{}", cluster.webhooks.log_tail(&webhook.name));

    while tokio::net::TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await.is_err() {
        poll.again().await.with_context(|| late(format!("nothing listens on its port, {port}")))?;
        copy_secrets(session, &webhook.secrets).await?;
    }
    while let Some(why) = call(session, webhook).await? {
        poll.again().await.with_context(|| late(why))?;
        copy_secrets(session, &webhook.secrets).await?;
    }
    while let Some(ready) = &webhook.ready {
        let observations = Box::pin(perform(session, ready, &mut ())).await;
        // The process may have yet to create the kind that the action asks about.
        let why = match observations.map(|all| all.into_iter().find(|it| !it.held)) {
            Ok(None) => break,
            Ok(Some(failed)) => format!("`ready` expected {}, and got {}", failed.expected, failed.actual),
            Err(error) if error.is::<Problem>() => format!("`ready` cannot be tried: {error}"),
            Err(error) => return Err(error),
        };
        poll.again().await.with_context(|| late(why))?;
    }
    if webhook.actor.is_some() {
        for kind in [Resource::validating_webhooks(), Resource::mutating_webhooks()] {
            session.plane.pending.note(&kind.full_name(), "", "", true);
        }
    }
    Ok(done(session, action, format!("start {} as {}", webhook.name, webhook.serves)))
}

pub(super) fn stop(session: &mut Session<'_>, action: &Action, name: &str) -> Result<Observation> {
    session.plane.cluster.webhooks.stop(name).map_err(as_problem)?;
    Ok(done(session, action, format!("stop {name}")))
}

fn done(session: &mut Session<'_>, action: &Action, words: String) -> Observation {
    Observation {
        actual: "done".into(),
        ..observe(session, action, Asked { words, ..Asked::default() }, &Answer::default())
    }
}

/// So that it gets the action's line.
fn as_problem(error: anyhow::Error) -> anyhow::Error {
    error.downcast::<BadSetting>().map_or_else(|other| other, |setting| Problem::new(setting.0).into())
}

/// Starts the process, and returns its port.
fn launch(session: &mut Session<'_>, webhook: &Webhook) -> Result<u16> {
    let (cluster, folder) = (&session.plane.cluster, session.scratch.root.join(format!("webhook-{}", unique_suffix())));
    let free = TcpListener::bind((Ipv4Addr::LOCALHOST, webhook.port.unwrap_or_default()));
    let port = free.context("its port is not free")?.local_addr()?.port();
    session.secrets.add_credential(&cluster.write_serving_certificate(&folder, &webhook.serves.host())?);
    let kubeconfig = folder.join("kubeconfig.json");
    if let Some(actor) = &webhook.actor {
        fs::copy(&session.actors.get(actor).kubeconfig, &kubeconfig)?;
    }
    let shown = |path: &Path| path.display().to_string();
    let values = [
        port.to_string(),
        shown(&folder.join("tls.crt")),
        shown(&folder.join("tls.key")),
        shown(&folder),
        shown(&kubeconfig),
    ];
    let fill_in = |text: &String| {
        Webhook::GIVEN
            .iter()
            .zip(&values)
            .fold(text.clone(), |text, (name, value)| text.replace(&format!("${{{name}}}"), value))
    };
    let arguments: Vec<_> = webhook.program.arguments.iter().map(fill_in).collect();
    let mut command = session
        .scratch
        .command(&arguments, if webhook.actor.is_some() { &kubeconfig } else { Path::new("/dev/null") })?;
    // Otherwise Python's last words would be lost with it.
    command
        .env("PYTHONUNBUFFERED", "1")
        .envs(webhook.program.launch.env.iter().map(|(name, value)| (name, fill_in(value))));
    let authority = format!("{}:{}", webhook.serves.host(), webhook.serves.port);
    cluster.webhooks.start(&webhook.name, command, Placement { authority, port, log: folder.join("log") }).map_err(
        |error| {
            error
                .downcast::<std::io::Error>()
                .map_or_else(as_problem, |cause| cannot_start(&arguments[0], &cause).into())
        },
    )?;
    Ok(port)
}

/// Has the API server call the process once. `None` when the call reached it, whatever it answered.
async fn call(session: &mut Session<'_>, webhook: &Webhook) -> Result<Option<String>> {
    // Its name puts it before the scenario's own webhooks.
    let name = format!("0-{}", unique_name("call"));
    let plane = &mut *session.plane;
    plane.pending.listing |= webhook.actor.is_some();
    let ca_bundle = match plane.list_installed().await?.ca_bundle_for(&webhook.serves).map(String::from) {
        _ if webhook.has_our_certificate() => plane.trust.ca_bundle.clone(),
        Some(bundle) if bundle.is_empty() => {
            return Ok(Some("it has its own certificate, and its configuration has no `caBundle`".into()));
        }
        Some(bundle) => bundle,
        None => {
            let unproven = format!(
                "`{}` listens, and was not called: it has its own certificate, and no configuration names it yet",
                webhook.name
            );
            session.notes.extend(webhook.ready.is_none().then_some(unproven));
            return Ok(None);
        }
    };
    let marker = call_marker(&name, &plane.kinds.of_mechanism(MUTATING_WEBHOOKS), &webhook.serves, &ca_bundle);
    let helper = Helper::install(plane.admin(), name, marker.objects).await?;
    plane.await_mechanism(MUTATING_WEBHOOKS).await?;
    let response = plane.admin().send(&marker.questions[0]).await?;
    helper.remove(plane.admin()).await?;
    Ok(never_reached(&response).then(|| format!("the API server cannot call it: {}", response.message())))
}

/// As a kubelet would, for a process that waits for a Secret which it has itself filled in.
async fn copy_secrets(session: &mut Session<'_>, secrets: &[SecretCopy]) -> Result<()> {
    for SecretCopy { namespace, name, folder } in secrets {
        let folder = session.scratch.folder.path.join(folder);
        fs::create_dir_all(&folder)?;
        let Some(secret) = session.admin().find(&Resource::secrets().get(namespace, name)).await? else {
            bail!(Problem::new(format!("there is no Secret {namespace}/{name} to copy")));
        };
        session.secrets.add_values_of(&secret);
        for (key, value) in secret["data"].as_object().into_iter().flatten() {
            let (path, bytes) = (folder.join(key), BASE64_STANDARD.decode(value.text(""))?);
            if fs::read(&path).ok().as_ref() != Some(&bytes) {
                write_private(&path, bytes)?;
            }
        }
    }
    Ok(())
}
