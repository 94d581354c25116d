//! Connecting to a server and sending requests.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use fencecheck_identity::User;
use http::HeaderValue;
use kube::client::Body;
use kube::config::Kubeconfig;
use kube::{Client, Config};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::watch;

use crate::plugin::Plugin;
use crate::request::escape;
use crate::{ApiError, Object, Request, Response, settings, transport};

/// Longer than the 30 s for which a server may wait on a webhook.
const DEADLINE: Duration = Duration::from_secs(35);
const PAGE_SIZE: &str = "500";
const MOST_RESTARTS: usize = 2;
const TRIES_WHEN_THROTTLED: usize = 10;
const JSON: &str = "application/json";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

/// One caller's connection to one server. Clones share it.
#[derive(Clone)]
pub struct Api {
    client: Client,
    impersonated: Option<User>,
    plugin: Option<Arc<Plugin>>,
    /// It closes when what the server stores its objects in has died.
    lifeline: Option<watch::Receiver<()>>,
}

impl Api {
    /// Connects with a kubeconfig's current context.
    pub async fn connect(kubeconfig: &Value) -> Result<Self> {
        let plugin = Plugin::of(&kubeconfig["users"][0]["user"], &kubeconfig["clusters"][0]["cluster"]).map(Arc::new);
        let mut config: Config = settings::of(Kubeconfig::deserialize(kubeconfig)?)?;
        let auth = &mut config.auth_info;
        let impersonated: Option<User> = auth.impersonate.take().map(|username| User {
            username,
            uid: auth.impersonate_uid.take().unwrap_or_default(),
            groups: auth.impersonate_groups.take().unwrap_or_default(),
            extra: auth.impersonate_user_extra.take().into_iter().flatten().collect(),
        });
        auth.exec = None;
        if let Some(plugin) = &plugin {
            auth.auth_provider = None;
            let issued = plugin.credential().await?;
            if let Some((certificate, key)) = issued.client_certificate_data.zip(issued.client_key_data) {
                auth.client_certificate_data = Some(BASE64_STANDARD.encode(certificate));
                auth.client_key_data = Some(BASE64_STANDARD.encode(key).into());
            }
        }
        Ok(Self { client: transport::client(config)?, impersonated, plugin, lifeline: None })
    }

    /// The same connection, giving up each request as soon as `lifeline` closes.
    pub fn for_as_long_as(self, lifeline: watch::Receiver<()>) -> Self {
        Self { lifeline: Some(lifeline), ..self }
    }

    /// The same connection, acting as `user`.
    pub fn impersonating(&self, user: User) -> Self {
        Self { impersonated: Some(user), ..self.clone() }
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

    /// As [`Self::list`], for a kind that discovery named. Its CRD may have gone since, and its objects with it.
    pub async fn list_if_served(&self, request: &Request) -> Result<Vec<Value>> {
        match self.list(request).await {
            Err(error) if error.downcast_ref::<Response>().is_some_and(|answer| answer.code == 404) => Ok(Vec::new()),
            listed => listed,
        }
    }

    /// Hands over each item of a list once, holding one page at a time. A list whose place has expired starts again.
    pub async fn for_each(&self, request: &Request, mut visit: impl FnMut(Value)) -> Result<()> {
        let (mut from, mut seen, mut restarts) = (String::new(), HashSet::new(), 0);
        loop {
            // One page cannot expire.
            let limit = if restarts < MOST_RESTARTS { PAGE_SIZE } else { "" };
            let response =
                self.send_patiently(&request.clone().with_query("limit", limit).with_query("continue", &from)).await?;
            if response.code == 410 && !from.is_empty() {
                (from, restarts) = (String::new(), restarts + 1);
                continue;
            }
            let mut page = response.into_body()?;
            if let Some(Value::Array(items)) = page.get_mut("items").map(Value::take) {
                items
                    .into_iter()
                    .filter(|it| seen.insert(format!("{}/{}", it.namespace(), it.name())))
                    .for_each(&mut visit);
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
        if let Some(plugin) = &self.plugin
            && let Some(token) = plugin.credential().await?.token
        {
            head = head.header("authorization", format!("Bearer {token}"));
        }
        let request: http::Request<Body> = head.body(body.into())?;
        let what: String = format!("{} {}", request.method(), request.uri().path());
        let is_dry_run = request.uri().query().is_some_and(|query| query.ends_with("dryRun=All"));
        let answer = async {
            let (head, body) = self.client.send(request).await?.into_parts();
            Ok::<Response, kube::Error>(Response::new(&head, &body.collect_bytes().await?))
        };
        let started = Instant::now();
        let loss = async { self.lifeline.clone()?.changed().await.err() };
        let answer = tokio::select! {
            answer = tokio::time::timeout(DEADLINE, answer) => match answer {
                Ok(answer) => answer.map_err(|error| anyhow::Error::new(error).root_cause().to_string()),
                Err(_) => Err(format!("nothing came within {DEADLINE:?}")),
            },
            Some(_) = loss => Err("its storage has died".into()),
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
