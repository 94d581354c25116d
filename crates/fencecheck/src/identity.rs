//! `fencecheck identity`: who a credential makes its holder. It never prints the credential.

use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::Result;
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use fencecheck_api::{Api, Binding, Connection, Object, Resource};
use fencecheck_identity::token_file::{self, TokenFile};
use fencecheck_identity::{ServiceAccount, User, certificate, kcp, static_token};
use fencecheck_manifest::{Problem, Source, documents};
use serde_json::Value;

use crate::arguments::Cluster;
use crate::output::{complain, say};

/// One identity in a file.
struct Found {
    /// Where in the file.
    title: String,
    /// `None` when only a server can tell.
    user: Option<User>,
    facts: Vec<(&'static str, String)>,
}

pub async fn show(path: &Path, mut cluster: Cluster) -> Result<()> {
    let source: Arc<Source> = Source::read(path, &path.display().to_string())?;
    let bad = |error: anyhow::Error| Problem::new(format!("{}: {error:#}", source.name));
    let config: Option<Value> =
        documents(&source).ok().and_then(|all| all.first().map(|it| it.json())).filter(|it| it["contexts"].is_array());
    let found: Vec<Found> = match &config {
        Some(config) => in_kubeconfig(path, config).map_err(bad)?,
        None if certificate::is_in(&source.text) => {
            vec![in_certificate("certificate".into(), &source.text).map_err(bad)?]
        }
        None => in_token_file(&source).map_err(bad)?,
    };
    if found.is_empty() {
        return Err(Problem::new(format!("{} holds no identity", source.name)).into());
    }
    // A context that the file itself has needs no second kubeconfig.
    let has_context =
        |config: &Value| config.list("/contexts").iter().any(|it| Some(it.text("/name")) == cluster.context.as_deref());
    if cluster.kubeconfig.is_none() && config.as_ref().is_some_and(has_context) {
        cluster.kubeconfig = Some(path.into());
    }
    let mut api: Option<Api> = None;
    if cluster.context.is_some() || cluster.kubeconfig.is_some() {
        let resolved: Value =
            Connection::from(cluster).resolve().map_err(|error| Problem::new(format!("{error:#}")))?;
        api = Some(Api::connect(&resolved).await?);
    }
    for mut one in found {
        if let (None, Some(_), Some(context)) = (&one.user, &api, one.title.strip_prefix("context ")) {
            one.user = ask_server(path, context).await.ok();
        }
        say(&one.title);
        for (name, value) in describe(one, api.as_ref()).await? {
            say(format!("    {name:<10}{value}"));
        }
    }
    Ok(())
}

async fn ask_server(path: &Path, context: &str) -> Result<User> {
    Api::connect(&Connection { kubeconfig: Some(path.into()), context: Some(context.into()) }.resolve()?)
        .await?
        .who_am_i()
        .await
}

async fn describe(found: Found, api: Option<&Api>) -> Result<Vec<(&'static str, String)>> {
    let Some(user) = found.user.map(User::authenticated) else {
        return Ok(vec![("user", "only the server knows; give --context to ask it".into())]);
    };
    let mut facts: Vec<(&str, String)> = vec![("user", user.username.clone()), ("groups", user.groups.join(", "))];
    facts.extend((!user.uid.is_empty()).then(|| ("uid", user.uid.clone())));
    facts.extend(kcp::plain(&user.username).map(|plain| ("plain", plain)));
    facts.extend(found.facts);
    let Some(api) = api else { return Ok(facts) };
    for kind in [Resource::cluster_role_bindings(), Resource::role_bindings()] {
        for binding in api.list(&kind.list("")).await? {
            if let Some(subject) = Binding(&binding).subjects().find(|subject| subject.names(&user)) {
                let role: String = format!("{} {}", binding.text("/roleRef/kind"), binding.text("/roleRef/name"));
                facts.push((
                    "binding",
                    format!("{} gives {role} to {subject}", kind.describe(binding.namespace(), binding.name())),
                ));
            }
        }
    }
    let estates: Vec<String> = fencecheck_estate::estates_held_by(api, &user).await?;
    facts.push((
        "estates",
        match estates.join(", ").as_str() {
            "" => "none".into(),
            "*" => "every estate".into(),
            names => names.into(),
        },
    ));
    Ok(facts)
}

fn expiry(at: SystemTime) -> (&'static str, String) {
    (if at < SystemTime::now() { "expired" } else { "expires" }, humantime::format_rfc3339_seconds(at).to_string())
}

fn in_certificate(title: String, pem: &str) -> Result<Found> {
    let holder: certificate::Holder = certificate::read(pem)?;
    Ok(Found { title, user: Some(holder.user), facts: vec![expiry(holder.expires)] })
}

fn in_token_file(source: &Source) -> Result<Vec<Found>> {
    let file: TokenFile =
        token_file::parse(&source.text).map_err(|error| anyhow::anyhow!("as a token file, {error}"))?;
    file.warnings.iter().for_each(|warning| complain(format!("warning: {}: {warning}", source.name)));
    let found = file.rows.into_iter().zip(1..).map(|(row, number)| {
        let derived: static_token::Derived = static_token::derive(&row.token);
        let is_derived: bool = row.user.username == derived.rbac_user;
        let facts: Vec<(&str, String)> =
            if is_derived { vec![("shown as", derived.user_name), ("subject", derived.subject)] } else { Vec::new() };
        Found { title: format!("token {number}"), user: Some(row.user), facts }
    });
    Ok(found.collect())
}

fn in_kubeconfig(path: &Path, config: &Value) -> Result<Vec<Found>> {
    let in_context = |context: &Value| {
        let title: String = format!("context {}", context.text("/name"));
        let resolved: Value =
            Connection { kubeconfig: Some(path.into()), context: Some(context.text("/name").into()) }.resolve()?;
        let section: &Value = &resolved["users"][0]["user"];
        let mut found: Found = match (section.text("/client-certificate-data"), section.text("/client-certificate")) {
            ("", "") => in_token(title, section.text("/token")),
            ("", file) => in_certificate(title, &Source::read(file.as_ref(), file)?.text)?,
            (data, _) => in_certificate(title, &String::from_utf8_lossy(&BASE64_STANDARD.decode(data)?))?,
        };
        if !section.text("/as").is_empty() {
            let groups: Vec<&str> = section.texts("/as-groups");
            let account: Option<ServiceAccount> =
                ServiceAccount::from_username(section.text("/as")).filter(|_| groups.is_empty());
            let real: Option<User> =
                found.user.replace(account.map_or_else(|| User::new(section.text("/as"), groups), |it| it.user()));
            found.facts.push((
                "through",
                format!("impersonation by {}", real.map_or("the kubeconfig's own user".into(), |it| it.username)),
            ));
        }
        Ok(found)
    };
    config.list("/contexts").iter().map(in_context).collect()
}

/// A ServiceAccount token says whose it is. Nothing checks its signature here.
fn in_token(title: String, token: &str) -> Found {
    let payload: Option<Vec<u8>> = token.split('.').nth(1).and_then(|part| BASE64_URL_SAFE_NO_PAD.decode(part).ok());
    let claims: Value = payload.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default();
    let expires: Option<u64> = claims["exp"].as_u64().filter(|seconds| *seconds < 1 << 37);
    let facts = expires.map(|seconds| expiry(SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(seconds)));
    Found {
        title,
        user: ServiceAccount::from_username(claims.text("/sub")).map(|it| it.user()),
        facts: facts.into_iter().collect(),
    }
}
