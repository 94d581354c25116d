//! etcd, kube-apiserver and kube-controller-manager as child processes.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Result, anyhow};
use fencecheck_api::{Api, Poll};
use fencecheck_identity::User;
use rcgen::KeyPair;
use tokio::sync::watch;

use crate::error::{BadSetting, Died};
use crate::pki::{Authority, Pair, new_key};
use crate::process::{Group, on_exit};
use crate::server_files::{self, Flags, flags, log_tail, server_folder};
use crate::{Kubeconfig, Program, ServerSpec, Tools, write_private};

const BOOT: Duration = Duration::from_secs(120);
const PORT_TRIES: usize = 5;
const API_SERVER: &str = "kube-apiserver";
const CONTROLLER_MANAGER: &str = "kube-controller-manager";
const TYPE_CHECKER: &str = "validatingadmissionpolicy-status-controller";
/// The type checker's package, as a stack trace shows it.
const TYPE_CHECKER_FRAME: &str = "pkg/controller/validatingadmissionpolicystatus";
/// A socket in the working directory, which only this user can enter. On TCP, etcd is open to every local user.
const ETCD_URL: &str = "unix://etcd:0";
const PEER_URL: &str = "unix://peer:0";

pub(crate) struct Local {
    group: Group,
    folder: PathBuf,
    pub servers: Vec<u32>,
    /// The controller manager's program and flags, to start it again.
    controllers: Option<(PathBuf, Flags)>,
    pub has_lost_type_checker: bool,
    /// It closes when etcd has died. The API server would hold each request until its own time-out.
    pub lifeline: watch::Receiver<()>,
    /// The settings that send every connection beyond loopback to the proxy.
    way_out: [(&'static str, String); 3],
}

impl Local {
    /// Starts the three programs, and returns once the API server is ready.
    pub(crate) async fn start(
        run: &Path,
        tools: &Tools,
        minor: &'static str,
        authority: &Authority,
        admin: &Pair,
        spec: &ServerSpec,
        proxy: SocketAddr,
    ) -> Result<(Self, Kubeconfig)> {
        let [etcd, api_server, controllers] = Program::servers(minor);
        let (etcd, api_server) = tokio::try_join!(tools.get(etcd), tools.get(api_server))?;
        let controllers = tools.get(controllers).await?;
        let folder: PathBuf = server_folder(run);
        let mut api_flags: Flags = api_server_flags(spec);
        api_flags.extend(server_files::prepare(run, &folder, authority, spec)?);
        write_keys(&folder, authority)?;

        let mut tries: usize = 0;
        loop {
            let (alive, lifeline) = watch::channel(());
            let mut local = Self {
                lifeline,
                group: Group::new()?,
                folder: folder.clone(),
                servers: Vec::new(),
                controllers: None,
                has_lost_type_checker: false,
                way_out: [
                    ("HTTPS_PROXY", format!("http://{proxy}")),
                    ("HTTP_PROXY", format!("http://{proxy}")),
                    ("NO_PROXY", spec.named_hosts().join(",")),
                ],
            };
            local.start_etcd(&etcd).await?;
            on_exit(local.servers[0], move || drop(alive));
            // Another program can take the port between this choice and the server's start.
            let port: u16 = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
            api_flags.insert("secure-port".into(), port.to_string());
            local.spawn(API_SERVER, &api_server, &api_flags)?;
            let url: String = format!("https://127.0.0.1:{port}");
            let kubeconfig: Kubeconfig = Kubeconfig::new(&url, &authority.pair.certificate, admin);
            tries += 1;
            match local.wait_until_ready(&kubeconfig.connect().await?).await {
                Ok(()) => {}
                Err(_) if tries < PORT_TRIES && local.log(API_SERVER).contains("address already in use") => continue,
                Err(error) => return Err(local.blame_flags(spec).map_or(error, Into::into)),
            }
            let manager: Pair =
                authority.client(&User { username: "system:kube-controller-manager".into(), ..User::default() })?;
            Kubeconfig::new(&url, &authority.pair.certificate, &manager)
                .write(&folder.join("controllers.kubeconfig"))?;
            let flags = controller_flags(&folder, spec);
            local.spawn(CONTROLLER_MANAGER, &controllers, &flags)?;
            local.controllers = Some((controllers, flags));
            return Ok((local, kubeconfig));
        }
    }

    async fn start_etcd(&mut self, program: &Path) -> Result<()> {
        let socket: PathBuf = self.folder.join("etcd:0");
        fs::remove_file(&socket).ok();
        let data: String = self.folder.join("etcd-data").display().to_string();
        let etcd_flags: Flags = flags(&[
            ("data-dir", &data),
            ("listen-client-urls", ETCD_URL),
            ("advertise-client-urls", ETCD_URL),
            ("listen-peer-urls", PEER_URL),
            ("initial-advertise-peer-urls", PEER_URL),
            ("initial-cluster", &format!("default={PEER_URL}")),
            ("unsafe-no-fsync", "true"),
            ("heartbeat-interval", "10"),
            ("election-timeout", "50"),
        ]);
        self.spawn("etcd", program, &etcd_flags)?;
        // An API server that finds no socket backs off for a whole second.
        let poll: Poll = Poll::new("etcd to listen", BOOT);
        while !socket.exists() {
            self.check()?;
            poll.again().await?;
        }
        Ok(())
    }

    fn spawn(&mut self, name: &str, program: &Path, flags: &Flags) -> Result<()> {
        let log: File = File::create(self.folder.join(format!("{name}.log")))?;
        let mut command: Command = Command::new(program);
        command.args(flags.iter().map(|(name, value)| format!("--{name}={value}"))).current_dir(&self.folder);
        // The user's ETCD_* and proxy settings are not meant for these.
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default()).env("GOGC", "400");
        command.envs(self.way_out.iter().filter(|_| name == API_SERVER).cloned());
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        tracing::info!("starting {name}");
        self.servers.push(self.group.spawn(name, &mut command)?);
        Ok(())
    }

    async fn wait_until_ready(&mut self, admin: &Api) -> Result<()> {
        let poll: Poll = Poll::new("the API server to be ready", BOOT);
        while !admin.get_path("/readyz").await.is_ok_and(|answer| answer.is_success()) {
            self.check()?;
            poll.again().await.map_err(|late| anyhow!("{late}; {}", self.api_server_log()))?;
        }
        Ok(())
    }

    /// A flag that the server rejects is the scenario's fault, and no retry would help.
    fn blame_flags(&self, spec: &ServerSpec) -> Option<BadSetting> {
        let log: String = self.log(API_SERVER);
        let complaint: &str =
            log.lines().rfind(|line| line.starts_with("Error: ") || line.contains("\"command failed\""))?;
        spec.has_settings()
            .then(|| BadSetting::new(format!("the API server rejects the scenario's `cluster` settings: {complaint}")))
    }

    /// Fails, with the end of its log, when a program has died.
    ///
    /// Some CRDs crash the type checker, which takes every controller with it. They are started again without it.
    pub(crate) fn check(&mut self) -> Result<()> {
        let Some((program, status)) = self.group.ended() else { return Ok(()) };
        let log = self.log(&program);
        let panic = log.rsplit_once("\npanic: ").map_or("", |(_, trace)| trace);
        if program == CONTROLLER_MANAGER
            && panic.contains(TYPE_CHECKER_FRAME)
            && let Some((path, mut flags)) = self.controllers.take()
        {
            flags.entry("controllers".into()).or_default().push_str(&format!(",-{TYPE_CHECKER}"));
            self.group.forget(CONTROLLER_MANAGER);
            self.has_lost_type_checker = true;
            return self.spawn(CONTROLLER_MANAGER, &path, &flags);
        }
        Err(Died { program, status, log_tail: log_tail(&log) }.into())
    }

    pub(crate) fn api_server_log(&self) -> String {
        format!("the log of {API_SERVER} ends:\n{}", log_tail(&self.log(API_SERVER)))
    }

    pub(crate) fn release(&mut self) {
        self.group.release();
    }

    fn log(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.folder.join(format!("{name}.log"))).unwrap_or_default()).into_owned()
    }
}

fn write_keys(folder: &Path, authority: &Authority) -> Result<()> {
    let serving: Pair = authority.server("kube-apiserver")?;
    write_private(&folder.join("server.crt"), serving.certificate)?;
    write_private(&folder.join("server.key"), serving.key)?;
    let accounts: KeyPair = new_key()?;
    write_private(&folder.join("accounts.key"), accounts.serialize_pem())?;
    write_private(&folder.join("accounts.pub"), accounts.public_key_pem())
}

/// Where these bear on a verdict, they are what kind's API server has.
fn api_server_flags(spec: &ServerSpec) -> Flags {
    let mut all: Flags = flags(&[
        ("etcd-servers", ETCD_URL),
        ("bind-address", "127.0.0.1"),
        ("advertise-address", "127.0.0.1"),
        ("endpoint-reconciler-type", "none"),
        ("tls-cert-file", "server.crt"),
        ("tls-private-key-file", "server.key"),
        ("client-ca-file", "ca.crt"),
        ("service-account-key-file", "accounts.pub"),
        ("service-account-signing-key-file", "accounts.key"),
        ("service-account-issuer", "https://kubernetes.default.svc.cluster.local"),
        ("service-cluster-ip-range", "10.96.0.0/16"),
        ("authorization-mode", "Node,RBAC"),
        ("enable-admission-plugins", "NodeRestriction"),
        ("allow-privileged", "true"),
        ("profiling", "false"),
        // It shares a busy server out among its callers, which only slows a server that is ours alone.
        ("enable-priority-and-fairness", "false"),
    ]);
    all.extend(spec.gates_flag());
    all
}

fn controller_flags(folder: &Path, spec: &ServerSpec) -> Flags {
    let mut all: Flags = flags(&[
        ("kubeconfig", &folder.join("controllers.kubeconfig").display().to_string()),
        ("secure-port", "0"),
        ("use-service-account-credentials", "true"),
        ("service-account-private-key-file", "accounts.key"),
        ("root-ca-file", "ca.crt"),
        ("cluster-signing-cert-file", "ca.crt"),
        ("cluster-signing-key-file", "ca.key"),
        // Its default is a system folder, which it would create.
        ("flex-volume-plugin-dir", "volume-plugins"),
    ]);
    all.extend(server_files::controller_flags(spec));
    all.extend(spec.gates_flag());
    all
}
