//! A kubeconfig's exec plugin. It runs once, and again only when its credential has expired.

use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::process::Command;
use tokio::sync::Mutex;

use crate::Object;

/// Leaves a request time to arrive.
const MARGIN: Duration = Duration::from_secs(10);

/// By the plugin's settings, as a run connects to one cluster several times.
static ISSUED: Mutex<BTreeMap<String, Credential>> = Mutex::const_new(BTreeMap::new());

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Credential {
    pub token: Option<String>,
    pub client_certificate_data: Option<String>,
    pub client_key_data: Option<String>,
    expiration_timestamp: Option<Time>,
}

pub(crate) struct Plugin {
    settings: Value,
    cluster: Value,
}

impl Plugin {
    /// kubectl runs none for a user that has a token.
    pub(crate) fn of(user: &Value, cluster: &Value) -> Option<Self> {
        let has_token = user["token"].is_string() || user["tokenFile"].is_string();
        (user["exec"].is_object() && !has_token)
            .then(|| Self { settings: user["exec"].clone(), cluster: cluster.clone() })
    }

    pub(crate) async fn credential(&self) -> Result<Credential> {
        let (mut issued, key) = (ISSUED.lock().await, json!([self.settings, self.cluster]).to_string());
        let lasts = |it: &&Credential| {
            it.expiration_timestamp.as_ref().is_none_or(|at| SystemTime::from(at.0) > SystemTime::now() + MARGIN)
        };
        if issued.get(&key).filter(lasts).is_none() {
            issued.insert(key.clone(), self.run().await?);
        }
        Ok(issued[&key].clone())
    }

    async fn run(&self) -> Result<Credential> {
        let (settings, program) = (&self.settings, self.settings.text("/command"));
        let is_interactive = settings["interactiveMode"] != "Never" && std::io::stdin().is_terminal();
        let mut info = json!({"apiVersion": settings["apiVersion"], "kind": "ExecCredential", "spec": {"interactive": is_interactive}});
        if settings["provideClusterInfo"] == true {
            let own =
                self.cluster.list("/extensions").iter().find(|it| it["name"] == "client.authentication.k8s.io/exec");
            info["spec"]["cluster"] = self.cluster.clone();
            info["spec"]["cluster"]["config"] = own.map_or(Value::Null, |it| it["extension"].clone());
        }
        let mut command = Command::new(program);
        command
            .args(settings.texts("/args"))
            .envs(settings.list("/env").iter().map(|it| (it.text("/name"), it.text("/value"))));
        command.env("KUBERNETES_EXEC_INFO", info.to_string()).kill_on_drop(true).stdout(Stdio::piped());
        command.stdin(if is_interactive { Stdio::inherit() } else { Stdio::null() });
        // A person must see a prompt at once. Otherwise what it says belongs in the error, which reports hold too.
        command.stderr(if std::io::stderr().is_terminal() { Stdio::inherit() } else { Stdio::piped() });
        let hint = settings.text("/installHint").trim();
        let started = command
            .spawn()
            .with_context(|| format!("cannot start the credential plugin `{program}`. {hint}").trim_end().to_owned());
        let output = started?.wait_with_output().await?;
        if !output.status.success() {
            bail!(
                "the credential plugin `{program}` failed ({}): {}",
                output.status,
                String::from_utf8_lossy(&output.stderr).trim()
            );
        }
        // A decoding error could quote the credential.
        let printed: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
        let credential = Credential::deserialize(&printed["status"])
            .ok()
            .filter(|it| it.token.is_some() || it.client_key_data.is_some());
        credential.with_context(|| {
            format!("the credential plugin `{program}` printed no ExecCredential with a token or a certificate")
        })
    }
}
