//! Kubeconfigs for each kind of credential.

use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use fencecheck_api::{Api, Object, Poll, Resource};
use fencecheck_identity::{ServiceAccount, User};
use serde_json::{Value, json};

use crate::pki::{self, Pair};
use crate::{Cluster, unique_suffix};

/// The least that the API server issues. Only a cluster that outlives the run needs it to be short.
const SHORT_LIFE_SECONDS: u32 = 600;
const LONG_LIFE_SECONDS: u32 = 7 * 24 * 3600;

/// A kubeconfig with one cluster, one user and one context.
#[derive(Clone)]
pub struct Kubeconfig(pub(crate) Value);

impl Kubeconfig {
    pub(crate) fn new(server: &str, authority: &str, client: &Pair) -> Self {
        let config: Self = Self(json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "fencecheck", "cluster": {
                "server": server,
                "certificate-authority-data": BASE64_STANDARD.encode(authority),
            }}],
            "contexts": [{"name": "fencecheck", "context": {"cluster": "fencecheck", "user": "fencecheck"}}],
            "current-context": "fencecheck",
        }));
        config.with_pair(client)
    }

    /// The same cluster, with the `user` section of another kubeconfig.
    pub fn with_user(&self, user: Value) -> Self {
        let mut config: Value = self.0.clone();
        config["users"] = json!([{"name": "fencecheck", "user": user}]);
        config["contexts"][0]["context"]["user"] = "fencecheck".into();
        Self(config)
    }

    /// The same cluster, with a bearer token.
    pub fn with_token(&self, token: &str) -> Self {
        self.with_user(json!({"token": token}))
    }

    fn with_pair(&self, pair: &Pair) -> Self {
        self.with_user(json!({
            "client-certificate-data": BASE64_STANDARD.encode(&pair.certificate),
            "client-key-data": BASE64_STANDARD.encode(&pair.key),
        }))
    }

    /// The same credential, acting as `user`.
    pub fn impersonating(&self, user: &User) -> Self {
        let mut section: Value = self.user().clone();
        section["as"] = json!(user.username);
        section["as-uid"] = json!(user.uid);
        section["as-groups"] = json!(user.groups);
        section["as-user-extra"] = json!(user.extra);
        self.with_user(section)
    }

    /// The server's URL.
    pub fn server(&self) -> &str {
        self.0.text("/clusters/0/cluster/server")
    }

    fn user(&self) -> &Value {
        &self.0["users"][0]["user"]
    }

    /// The values in it that must stay out of reports.
    pub fn secrets(&self) -> Vec<String> {
        let keys: [&str; 3] = ["token", "client-key-data", "password"];
        let of_oidc =
            ["id-token", "refresh-token", "client-secret"].map(|key| &self.user()["auth-provider"]["config"][key]);
        keys.iter()
            .map(|key| &self.user()[key])
            .chain(of_oidc)
            .filter_map(Value::as_str)
            .filter(|it| !it.is_empty())
            .map(String::from)
            .collect()
    }

    /// Connects with it.
    pub async fn connect(&self) -> Result<Api> {
        Api::connect(&self.0).await
    }

    /// Writes it where only this user can read it.
    pub fn write(&self, path: &Path) -> Result<()> {
        write_private(path, serde_json::to_vec_pretty(&self.0)?)
    }
}

/// Writes a file that only this user can read.
pub fn write_private(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    let file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(path);
    file.and_then(|mut file| file.write_all(content.as_ref()))
        .with_context(|| format!("cannot write {}", path.display()))
}

impl Cluster {
    /// A real token for a ServiceAccount that exists.
    pub async fn token_for(&self, account: &ServiceAccount) -> Result<Kubeconfig> {
        let seconds: u32 = if self.is_ours() { LONG_LIFE_SECONDS } else { SHORT_LIFE_SECONDS };
        let request =
            Resource::service_accounts().request(fencecheck_api::Method::Create, &account.namespace, &account.name);
        let request = request.with_subresource("token").with_body(json!({"spec": {"expirationSeconds": seconds}}));
        let issued: Value =
            self.admin.fetch(&request).await.with_context(|| format!("cannot get a token for {account}"))?;
        Ok(self.kubeconfig.with_token(issued.text("/status/token")))
    }

    /// A client certificate: from our own authority, or else through the cluster's signing API.
    pub async fn certificate_for(&self, user: &User) -> Result<Kubeconfig> {
        if let Some(authority) = &self.authority {
            return Ok(self.kubeconfig.with_pair(&authority.client(user)?));
        }
        let (request, key) = pki::signing_request(user)?;
        let name: String = format!("fencecheck-{}", unique_suffix());
        let request: Value = json!({"metadata": {"name": name}, "spec": {
            "request": BASE64_STANDARD.encode(request),
            "signerName": "kubernetes.io/kube-apiserver-client",
            "usages": ["client auth"],
            "expirationSeconds": SHORT_LIFE_SECONDS,
        }});
        let request: Value = self.admin.fetch(&Resource::signing_requests().create(request)).await?;
        let certificate: Result<String> = self.approve(request).await;
        self.admin.find(&Resource::signing_requests().delete("", &name)).await?;
        Ok(self.kubeconfig.with_pair(&Pair { certificate: certificate?, key }))
    }

    async fn approve(&self, mut request: Value) -> Result<String> {
        let requests: Resource = Resource::signing_requests();
        request["status"] = json!({"conditions": [{"type": "Approved", "status": "True", "reason": "Fencecheck"}]});
        request = self.admin.fetch(&requests.replace(request).with_subresource("approval")).await?;
        let poll: Poll = Poll::new(
            "the cluster to sign a client certificate; some managed clusters never do",
            Duration::from_secs(20),
        );
        while request.text("/status/certificate").is_empty() {
            poll.again().await?;
            request = self.admin.fetch(&requests.get("", request.name())).await?;
        }
        Ok(String::from_utf8(BASE64_STANDARD.decode(request.text("/status/certificate"))?)?)
    }
}
