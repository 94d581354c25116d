//! A scenario's webhooks, as local processes behind the proxy.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Result, ensure};
use fencecheck_api::Poll;
use tokio::net::TcpStream;

use crate::error::{BadSetting, Died};
use crate::process::Group;
use crate::proxy::Proxy;
use crate::server_files::log_tail;

/// How long a process that has closed its port may take to exit.
const EXITING: Duration = Duration::from_secs(2);

/// Where one webhook's process is.
pub struct Placement {
    /// The `HOST:PORT` that the API server asks for.
    pub authority: String,
    /// The loopback port that it listens on.
    pub port: u16,
    /// The file for its output.
    pub log: PathBuf,
}

impl Placement {
    fn log_tail(&self) -> String {
        log_tail(&String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()))
    }
}

/// The running webhooks of one cluster, by name.
pub struct Webhooks {
    running: RefCell<BTreeMap<String, (Group, Placement)>>,
    proxy: Option<Proxy>,
}

impl Webhooks {
    pub(crate) fn behind(proxy: Option<Proxy>) -> Self {
        Self { running: RefCell::default(), proxy }
    }

    /// Starts a process, and routes the API server's calls to it.
    pub fn start(&self, name: &str, mut command: Command, placement: Placement) -> Result<()> {
        let Some(proxy) = &self.proxy else {
            return Err(BadSetting::new("this cluster cannot reach a local process").into());
        };
        let mut running = self.running.borrow_mut();
        if let Some((other, _)) =
            running.iter().find(|(other, (_, it))| *other == name || it.authority == placement.authority)
        {
            return Err(BadSetting::new(format!(
                "`{other}` has this name or this Service, and is still running; `stop` it first"
            ))
            .into());
        }
        let (mut group, log) = (Group::new()?, File::create(&placement.log)?);
        group.spawn(name, command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log))?;
        proxy.routes().services.insert(placement.authority.clone(), placement.port);
        running.insert(name.into(), (group, placement));
        Ok(())
    }

    /// Kills a process and all that it started. It is an error when it had died by itself.
    pub fn stop(&self, name: &str) -> Result<()> {
        self.check()?;
        ensure!(
            self.running.borrow().contains_key(name),
            BadSetting::new(format!("no webhook called `{name}` is running"))
        );
        self.stop_where(|other| other == name);
        Ok(())
    }

    /// Kills them all.
    pub fn stop_all(&self) {
        self.stop_where(|_| true);
    }

    /// Kills those whose names are chosen.
    pub fn stop_where(&self, is_chosen: impl Fn(&str) -> bool) {
        for (_, (_, placement)) in self.running.borrow_mut().extract_if(.., |name, _| is_chosen(name)) {
            if let Some(proxy) = &self.proxy {
                proxy.routes().services.remove(&placement.authority);
            }
        }
    }

    /// Fails, with the end of its log, when one has died.
    pub(crate) fn check(&self) -> Result<()> {
        for (group, placement) in self.running.borrow_mut().values_mut() {
            if let Some((name, status)) = group.ended() {
                return Err(Died {
                    program: format!("the webhook process `{name}`"),
                    status,
                    log_tail: placement.log_tail(),
                }
                .into());
            }
        }
        Ok(())
    }

    /// After a failed call: fails when that was because a process is dying. Its sockets close before it has exited.
    pub async fn ensure_none_is_dying(&self) -> Result<()> {
        let ports: Vec<_> = self.running.borrow().values().map(|(_, it)| it.port).collect();
        for port in ports {
            let poll = Poll::new("a webhook that no longer listens to exit", EXITING);
            while TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await.is_err() && poll.again().await.is_ok() {
                self.check()?;
            }
        }
        self.check()
    }

    /// The end of one's output.
    pub fn log_tail(&self, name: &str) -> String {
        self.running.borrow().get(name).map(|(_, placement)| placement.log_tail()).unwrap_or_default()
    }
}
