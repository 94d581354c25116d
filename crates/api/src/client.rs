//! Connecting to a server and sending requests.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use fencecheck_identity::User;
use http::HeaderValue;
use kube::client::Body;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde::Deserialize;
use serde_json::Value;

use crate::request::escape;
use crate::{ApiError, Object, Request, Response};

/// Longer than the 30 s for which a server may wait on a webhook.
const DEADLINE: Duration = Duration::from_secs(35);
const PAGE_SIZE: &str = "500";
const TRIES_WHEN_THROTTLED: usize = 10;
const JSON: &str = "application/json";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// Which kubeconfig and context to use, chosen as kubectl chooses.
#[derive(Clone, Debug, Default)]
pub struct Connection {
    /// A file to use in place of `KUBECONFIG` and `~/.kube/config`.
    pub kubeconfig: Option<PathBuf>,
    /// A context to use in place of the current one.
    pub context: Option<String>,
}

impl Connection {
    /// A kubeconfig that holds the chosen context alone, with absolute paths. The user's files are only read.
    pub fn resolve(&self) -> Result<Value> {
        let config = match &self.kubeconfig {
            Some(path) => Kubeconfig::read_from(path),
            None => Kubeconfig::from_env().and_then(|config| config.map_or_else(Kubeconfig::read, Ok)),
        };
        // A parse error goes on to quote the file, keys and all.
        let first_line = |error| anyhow!("{}", format!("{error}").lines().next().unwrap_or_default());
        let mut config: Value =
            serde_json::to_value(config.map_err(first_line).context("cannot read the kubeconfig")?)?;
        let name: String = self.context.clone().unwrap_or_else(|| config.text("/current-context").into());
        let named = |list: &str, name: &str| config.list(list).iter().find(|entry| entry["name"] == name).cloned();
        let context: Value =
            named("/contexts", &name).with_context(|| format!("the kubeconfig has no context `{name}`"))?;
        let cluster: Option<Value> = named("/clusters", context.text("/context/cluster"));
        let user: Option<Value> = named("/users", context.text("/context/user"));
        config["clusters"] = cluster.into_iter().collect();
        config["users"] = user.into_iter().collect();
        config["contexts"] = vec![context].into();
        config["current-context"] = name.into();
        Ok(config)
    }
}

/// One caller's connection to one server. Clones share it.
#[derive(Clone)]
pub struct Api {
    client: Client,
    impersonated: Option<User>,
}

impl Api {
    /// Connects with a kubeconfig's current context.
    pub async fn connect(kubeconfig: &Value) -> Result<Self> {
        let kubeconfig: Kubeconfig = Kubeconfig::deserialize(kubeconfig)?;
        let names_a_proxy: bool =
            kubeconfig.clusters.iter().flat_map(|it| &it.cluster).any(|it| it.proxy_url.is_some());
        let mut config: Config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
        config.default_retry = false;
        if !names_a_proxy && matches!(config.cluster_url.host(), Some("127.0.0.1" | "localhost" | "[::1]")) {
            config.proxy_url = None;
        }
        let auth = &mut config.auth_info;
        let impersonated: Option<User> = auth.impersonate.take().map(|username| User {
            username,
            uid: auth.impersonate_uid.take().unwrap_or_default(),
            groups: auth.impersonate_groups.take().unwrap_or_default(),
            extra: auth.impersonate_user_extra.take().into_iter().flatten().collect(),
        });
        Ok(Self { client: Client::try_from(config)?, impersonated })
    }

    /// The same connection, acting as `user`.
    pub fn impersonating(&self, user: User) -> Self {
        Self { client: self.client.clone(), impersonated: Some(user) }
    }

    /// The context's namespace.
    pub fn default_namespace(&self) -> &str {
        self.client.default_namespace()
    }

    /// Sends a request once. Any answer is `Ok`; only silence is an error.
    pub async fn send(&self, request: &Request) -> Result<Response> {
        let head = http::Request::builder()
            .method(request.http_method())
            .uri(request.path())
            .header("content-type", request.content_type())
            .header("accept", if request.metadata_only { METADATA_LIST } else { JSON });
        self.exchange(head, request.payload().map(|body| body.to_string().into_bytes()).unwrap_or_default()).await
    }

    /// Sends a request, and again for as long as the server answers "too many requests" with a time to wait.
    pub async fn send_patiently(&self, request: &Request) -> Result<Response> {
        patiently(|| self.send(request)).await
    }

    /// The body of a successful answer. Any other is an error that holds the [`Response`].
    pub async fn fetch(&self, request: &Request) -> Result<Value> {
        self.send_patiently(request).await?.into_body()
    }

    /// As [`Self::fetch`], with `None` for "not found".
    pub async fn find(&self, request: &Request) -> Result<Option<Value>> {
        let response: Response = self.send_patiently(request).await?;
        if response.code == 404 { Ok(None) } else { response.into_body().map(Some) }
    }

    /// Every item of a list.
    pub async fn list(&self, request: &Request) -> Result<Vec<Value>> {
        let mut items: Vec<Value> = Vec::new();
        self.for_each(request, |item| items.push(item)).await?;
        Ok(items)
    }

    /// Hands over each item of a list, holding one page at a time.
    pub async fn for_each(&self, request: &Request, mut visit: impl FnMut(Value)) -> Result<()> {
        let mut from: String = String::new();
        loop {
            let page: Request = request.clone().with_query("limit", PAGE_SIZE).with_query("continue", &from);
            let mut page: Value = self.fetch(&page).await?;
            if let Some(Value::Array(items)) = page.get_mut("items").map(Value::take) {
                items.into_iter().for_each(&mut visit);
            }
            from = page.text("/metadata/continue").into();
            if from.is_empty() {
                return Ok(());
            }
        }
    }

    /// Reads a path that is no resource, such as `/version`.
    pub async fn get_path(&self, path: &str) -> Result<Response> {
        self.get_path_as(path, JSON).await
    }

    pub(crate) async fn get_path_as(&self, path: &str, accept: &str) -> Result<Response> {
        self.exchange(http::Request::get(path).header("accept", accept), Vec::new()).await
    }

    async fn exchange(&self, mut head: http::request::Builder, body: Vec<u8>) -> Result<Response> {
        head = head.header("user-agent", concat!("fencecheck/", env!("CARGO_PKG_VERSION")));
        if let Some(user) = &self.impersonated {
            let uid = Some(("uid".to_owned(), &user.uid)).filter(|_| !user.uid.is_empty());
            let groups = user.groups.iter().map(|group| ("group".to_owned(), group));
            let extra = user.extra.iter().flat_map(|(key, values)| {
                values.iter().map(move |value| (format!("extra-{}", escape(key).replace(':', "%3A")), value))
            });
            for (name, value) in [("user".to_owned(), &user.username)].into_iter().chain(uid).chain(groups).chain(extra)
            {
                head = head.header(format!("impersonate-{name}"), HeaderValue::from_bytes(value.as_bytes())?);
            }
        }
        let request: http::Request<Body> = head.body(body.into())?;
        let what: String = format!("{} {}", request.method(), request.uri().path());
        let is_dry_run = request.uri().query().is_some_and(|query| query.ends_with("dryRun=All"));
        let answer = async {
            let (head, body) = self.client.send(request).await?.into_parts();
            Ok::<Response, kube::Error>(Response::new(&head, &body.collect_bytes().await?))
        };
        let started = Instant::now();
        let answer = match tokio::time::timeout(DEADLINE, answer).await {
            Ok(answer) => answer.map_err(|error| anyhow::Error::new(error).root_cause().to_string()),
            Err(_) => Err(format!("nothing came within {DEADLINE:?}")),
        };
        tracing::debug!(
            user = self.impersonated.as_ref().map(|user| user.username.as_str()),
            code = answer.as_ref().ok().map(|response| response.code),
            dry_run = is_dry_run,
            elapsed = ?started.elapsed(),
            "request {what}"
        );
        Ok(answer.map_err(|cause| ApiError::NoAnswer { request: what, cause })?)
    }
}

pub(crate) async fn patiently<F: Future<Output = Result<Response>>>(send: impl Fn() -> F) -> Result<Response> {
    for _ in 1..TRIES_WHEN_THROTTLED {
        let response: Response = send().await?;
        match response.retry_after.filter(|_| response.code == 429) {
            Some(seconds) => tokio::time::sleep(Duration::from_secs(seconds).min(DEADLINE)).await,
            None => return Ok(response),
        }
    }
    send().await
}
