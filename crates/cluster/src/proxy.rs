//! The API server's one way out. It lets a connection through only to what the scenario has declared.
//!
//! With `HTTPS_PROXY` set, the server asks for `NAME.NAMESPACE.svc:PORT` here. Without it, it would dial the Service's
//! cluster IP, which is some other machine's address on the user's network.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use fencecheck_api::{Api, Object};
use reqwest::Url;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;
use tokio::task::{LocalSet, spawn_local};

use crate::Kubeconfig;

const LONGEST_HEAD: u64 = 16 << 10;
const HOLDERS_OF_URLS: [&str; 3] = [
    "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations",
    "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations",
    "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
];

#[derive(Default)]
pub(crate) struct Routes {
    /// The loopback port for each `HOST:PORT`.
    pub services: HashMap<String, u16>,
    /// The server whose webhooks' URLs may be dialled.
    pub server: Option<Kubeconfig>,
}

/// It serves until it is dropped.
pub(crate) struct Proxy {
    pub address: SocketAddr,
    routes: Arc<Mutex<Routes>>,
    _running: oneshot::Sender<()>,
}

fn lock(routes: &Mutex<Routes>) -> MutexGuard<'_, Routes> {
    routes.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Proxy {
    /// It has a thread of its own, so that a call never waits for the run.
    pub(crate) fn start(on: IpAddr) -> Result<Self> {
        let listener = std::net::TcpListener::bind((on, 0))?;
        listener.set_nonblocking(true)?;
        let (running, dropped) = oneshot::channel();
        let proxy = Self { address: listener.local_addr()?, routes: Arc::default(), _running: running };
        let (runtime, routes) =
            (tokio::runtime::Builder::new_current_thread().enable_all().build()?, proxy.routes.clone());
        std::thread::spawn(move || {
            LocalSet::new().block_on(&runtime, async {
                spawn_local(accept(listener, routes));
                dropped.await.ok();
            });
        });
        Ok(proxy)
    }

    pub(crate) fn routes(&self) -> MutexGuard<'_, Routes> {
        lock(&self.routes)
    }
}

async fn accept(listener: std::net::TcpListener, routes: Arc<Mutex<Routes>>) -> Result<()> {
    let listener = TcpListener::from_std(listener)?;
    loop {
        spawn_local(tunnel(listener.accept().await?.0, routes.clone()));
    }
}

async fn tunnel(client: TcpStream, routes: Arc<Mutex<Routes>>) -> Result<()> {
    client.set_nodelay(true)?;
    let (mut client, mut head) = (BufReader::new(client), String::new());
    let mut limited = (&mut client).take(LONGEST_HEAD);
    while limited.read_line(&mut head).await? > "\r\n".len() {}
    let target = head.strip_prefix("CONNECT ").and_then(|rest| rest.split_whitespace().next()).unwrap_or_default();
    match dial(target, &routes).await {
        Ok(mut upstream) => {
            upstream.set_nodelay(true)?;
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
            copy_bidirectional(&mut client, &mut upstream).await?;
        }
        // The server quotes the status line in its error.
        Err(why) => {
            client
                .write_all(format!("HTTP/1.1 502 fencecheck's proxy: {why:#}\r\nConnection: close\r\n\r\n").as_bytes())
                .await?
        }
    }
    Ok(())
}

async fn dial(target: &str, routes: &Mutex<Routes>) -> Result<TcpStream> {
    let (port, server) = {
        let routes = lock(routes);
        (routes.services.get(target).copied(), routes.server.clone())
    };
    if let Some(port) = port {
        return TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await.context("the webhook's process does not listen");
    }
    let server = server.context("the server is still starting")?;
    anyhow::ensure!(
        is_a_webhooks_url(&server.connect().await?, target).await?,
        "no process serves {target}; a `start` action runs one"
    );
    Ok(TcpStream::connect(target).await?)
}

/// The server is asked, because a program may install a webhook and call it at once.
async fn is_a_webhooks_url(admin: &Api, target: &str) -> Result<bool> {
    let is_target = |webhook: &Value| {
        let url = Url::parse(webhook.text("/clientConfig/url")).ok()?;
        Some(format!("{}:{}", url.host_str()?, url.port_or_known_default()?).eq_ignore_ascii_case(target))
    };
    for path in HOLDERS_OF_URLS {
        let list = admin.get_path(path).await?.body;
        let mut webhooks = list
            .list("/items")
            .iter()
            .flat_map(|it| it.list("/webhooks").iter().chain(it.pointer("/spec/conversion/webhook")));
        if webhooks.any(|webhook| is_target(webhook) == Some(true)) {
            return Ok(true);
        }
    }
    Ok(false)
}
