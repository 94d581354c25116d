//! A kubeconfig's exec plugin or OIDC provider. It is asked once, and again only when its credential has expired.

use std::collections::BTreeMap;
use std::io::{IsTerminal, Write};
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio::process::{ChildStderr, Command};
use tokio::sync::Mutex;

use crate::{Object, oidc};

/// Leaves a request time to arrive.
const MARGIN: Duration = Duration::from_secs(10);

/// By the plugin's settings, as a run connects to one cluster several times.
static ISSUED: Mutex<BTreeMap<String, Credential>> = Mutex::const_new(BTreeMap::new());

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Credential {
    pub token: Option<String>,
    pub client_certificate_data: Option<String>,
    pub client_key_data: Option<String>,
    expiration_timestamp: Option<Time>,
    /// The OIDC provider's settings, with its newest tokens.
    #[serde(skip)]
    provider: Option<Value>,
}

impl Credential {
    fn of_provider(settings: Value) -> Self {
        Self { token: settings["id-token"].as_str().map(String::from), provider: Some(settings), ..Self::default() }
    }

    fn lasts(&self) -> bool {
        let of_token = self.provider.as_ref().and_then(|it| oidc::expiry(it.text("/id-token")));
        let end = of_token.or(self.expiration_timestamp.as_ref().map(|at| at.0.into()));
        (self.token.is_some() || self.client_key_data.is_some())
            && end.is_none_or(|end| end > SystemTime::now() + MARGIN)
    }
}

pub(crate) enum Plugin {
    Exec { settings: Value, cluster: Value },
    Oidc(Value),
}

impl Plugin {
    /// kubectl runs none for a user that has a token.
    pub(crate) fn of(user: &Value, cluster: &Value) -> Option<Self> {
        match () {
            () if user["auth-provider"]["name"] == "oidc" => Some(Self::Oidc(user["auth-provider"]["config"].clone())),
            () if user["token"].is_string() || user["tokenFile"].is_string() || !user["exec"].is_object() => None,
            () => Some(Self::Exec { settings: user["exec"].clone(), cluster: cluster.clone() }),
        }
    }

    pub(crate) async fn credential(&self) -> Result<Credential> {
        let (key, first) = match self {
            Self::Exec { settings, cluster } => (json!([settings, cluster]), Credential::default()),
            Self::Oidc(settings) => (settings.clone(), Credential::of_provider(settings.clone())),
        };
        let mut issued = ISSUED.lock().await;
        let current = issued.entry(key.to_string()).or_insert(first);
        match (self, current.provider.clone()) {
            _ if current.lasts() => {}
            (Self::Exec { settings, cluster }, _) => *current = run(settings, cluster).await?,
            (Self::Oidc(_), settings) => {
                let mut settings = settings.unwrap_or_default();
                oidc::refresh(&mut settings).await.context("cannot refresh the OIDC token")?;
                *current = Credential::of_provider(settings);
            }
        }
        Ok(current.clone())
    }
}

/// A person must see a prompt at once, and a report must hold the error.
async fn pass_on(errors: Option<ChildStderr>) -> String {
    let Some(mut errors) = errors else { return String::new() };
    let (mut said, mut chunk) = (Vec::new(), [0; 1024]);
    while let Ok(count @ 1..) = errors.read(&mut chunk).await {
        std::io::stderr().write_all(&chunk[..count]).ok();
        said.extend(&chunk[..count]);
    }
    String::from_utf8_lossy(&said).trim().into()
}

async fn run(settings: &Value, cluster: &Value) -> Result<Credential> {
    let program = settings.text("/command");
    let is_interactive = settings["interactiveMode"] != "Never" && std::io::stdin().is_terminal();
    let mut info = json!({"apiVersion": settings["apiVersion"], "kind": "ExecCredential", "spec": {"interactive": is_interactive}});
    if settings["provideClusterInfo"] == true {
        let own = cluster.list("/extensions").iter().find(|it| it["name"] == "client.authentication.k8s.io/exec");
        let told = &mut info["spec"]["cluster"];
        *told = cluster.clone();
        told["config"] = own.map_or(Value::Null, |it| it["extension"].clone());
        if let Ok(authority) = std::fs::read(cluster.text("/certificate-authority")) {
            told["certificate-authority-data"] = BASE64_STANDARD.encode(authority).into();
        }
    }
    let mut command = Command::new(program);
    command
        .args(settings.texts("/args"))
        .envs(settings.list("/env").iter().map(|it| (it.text("/name"), it.text("/value"))));
    command.env("KUBERNETES_EXEC_INFO", info.to_string()).kill_on_drop(true).stdout(Stdio::piped());
    command.stdin(if is_interactive { Stdio::inherit() } else { Stdio::null() });
    command.stderr(if std::io::stderr().is_terminal() { Stdio::inherit() } else { Stdio::piped() });
    let hint = settings.text("/installHint").trim();
    let mut child = command
        .spawn()
        .with_context(|| format!("cannot start the credential plugin `{program}`. {hint}").trim_end().to_owned())?;
    let (said, output) = tokio::join!(pass_on(child.stderr.take()), child.wait_with_output());
    let output = output?;
    if !output.status.success() {
        bail!("the credential plugin `{program}` failed ({}): {said}", output.status);
    }
    // A decoding error could quote the credential.
    let printed: Value = serde_saphyr::from_slice(&output.stdout).unwrap_or_default();
    let credential = Credential::deserialize(&printed["status"])
        .ok()
        .filter(|it| it.token.is_some() || it.client_key_data.is_some());
    credential.with_context(|| {
        format!("the credential plugin `{program}` printed no ExecCredential with a token or a certificate")
    })
}
