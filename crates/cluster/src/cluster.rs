//! A running cluster, whoever started it.

use std::cell::RefCell;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use fencecheck_api::{Api, ApiError, Object, Poll, Resource, Response};
use fencecheck_identity::User;

use crate::engine::Engine;
use crate::error::{BadSetting, Died};
use crate::kind::Kind;
use crate::kind_proxy;
use crate::local::Local;
use crate::pki::{Authority, Pair};
use crate::proxy::Proxy;
use crate::run_folder::Record;
use crate::server_files::server_folder;
use crate::{
    ADMIN_USER, AuditLog, Kubeconfig, Program, Provider, RunFolder, ServerSpec, Tools, Webhooks, disk, write_private,
};

const CONTROLLERS: Duration = Duration::from_secs(120);
const SUPERVISION: Duration = Duration::from_millis(100);

enum Backend {
    Local(Local),
    Kind(Kind),
    Existing,
}

/// A cluster that is ready for a scenario. Dropping one that we started removes it.
pub struct Cluster {
    /// `local`, `kind` or `existing`.
    pub kind: &'static str,
    /// Such as `1.34.3`.
    pub version: String,
    /// The admin's connection.
    pub admin: Api,
    /// The admin's kubeconfig.
    pub kubeconfig: Kubeconfig,
    pub(crate) authority: Option<Authority>,
    /// The scenario's webhook processes.
    pub webhooks: Webhooks,
    // Fields drop in order, and the servers must stop before their folder goes.
    backend: RefCell<Backend>,
    /// Private space for as long as the cluster lives.
    pub folder: RunFolder,
}

impl Cluster {
    /// Starts or reaches a cluster, and waits until its controllers work.
    pub async fn start(provider: &Provider, tools: &Tools, spec: &ServerSpec) -> Result<Self> {
        let cluster: Self = Self::start_api_server(provider, tools, spec).await?;
        cluster.wait_for_controllers().await.map_err(|error| cluster.explain(error))?;
        Ok(cluster)
    }

    /// As [`Self::start`], but returns while the controllers are still starting.
    pub async fn start_api_server(provider: &Provider, tools: &Tools, spec: &ServerSpec) -> Result<Self> {
        let mut found = matches!(provider, Provider::Kind(_)).then(Engine::find).transpose()?;
        let folder =
            if found.as_ref().is_some_and(|it| it.is_in_a_machine) { RunFolder::at_home()? } else { RunFolder::new()? };
        let authority: Authority = Authority::new()?;
        let admin: Pair = authority.client(&User::new(ADMIN_USER, ["system:masters"]))?;
        let (spec, mut proxy) = (&spec.spelt_out(provider.minor(tools).await?), None);
        let mut lifeline = None;
        let (backend, kubeconfig) = match provider {
            Provider::Local(minor) => {
                let proxy = proxy.insert(Proxy::start(Ipv4Addr::LOCALHOST.into())?).address;
                let start = || Local::start(folder.path(), tools, minor, &authority, &admin, spec, proxy);
                let (local, kubeconfig) = match start().await {
                    // Damage that left a program's size and time alone shows only now.
                    Err(error)
                        if !error.is::<BadSetting>() && tools.mend(&Program::servers(minor)).await.unwrap_or(false) =>
                    {
                        std::fs::remove_dir_all(server_folder(folder.path())).ok();
                        start().await
                    }
                    started => started,
                }
                .map_err(disk::blame_temporary)?;
                lifeline = Some(local.lifeline.clone());
                (Backend::Local(local), kubeconfig)
            }
            Provider::Kind(image) => {
                let address;
                let engine = found.take().context("no engine was looked for")?;
                (proxy, address) =
                    spec.features.proxy_for_kind.then(|| kind_proxy::start(&engine)).transpose()?.unzip();
                let (kind, kubeconfig) =
                    Kind::create(&folder, (engine, image), &authority, &admin, spec, address.as_deref()).await?;
                (Backend::Kind(kind), kubeconfig)
            }
            Provider::Existing(connection) => {
                let config = connection.resolve().map_err(|error| BadSetting::new(format!("{error:#}")))?;
                (Backend::Existing, Kubeconfig(config))
            }
        };
        proxy.iter().for_each(|proxy| proxy.routes().server = Some(kubeconfig.clone()));
        let mut cluster: Self = Self {
            webhooks: Webhooks::behind(proxy),
            kind: provider.name(),
            version: String::new(),
            admin: lifeline.into_iter().fold(kubeconfig.connect().await?, Api::for_as_long_as),
            kubeconfig,
            authority: (!matches!(backend, Backend::Existing)).then_some(authority),
            backend: RefCell::new(backend),
            folder,
        };
        cluster.version = cluster.inspect().await.map_err(|error| cluster.explain(error))?;
        Ok(cluster)
    }

    async fn inspect(&self) -> Result<String> {
        let about = self.admin.get_path("/version").await?.into_body().context("cannot read the server's version")?;
        let version: String = about.text("/gitVersion").trim_start_matches('v').into();
        let served: Response = self.admin.get_path("/apis/admissionregistration.k8s.io/v1").await?;
        if !served.body.list("/resources").iter().any(|it| it.text("/name") == Resource::policies().plural) {
            if !served.is_success() && served.code != 404 {
                bail!(served);
            }
            bail!(
                "this server (Kubernetes {version}) does not serve ValidatingAdmissionPolicy v1, which is in 1.30 and later"
            );
        }
        Ok(version)
    }

    /// No controller acts until all have started, so the work of these three shows that they have.
    pub async fn wait_for_controllers(&self) -> Result<()> {
        let poll: Poll = Poll::new("the controllers to start", CONTROLLERS);
        let signs = [
            (Resource::service_accounts().get("default", "default"), "/metadata"),
            (Resource::config_maps().get("default", "kube-root-ca.crt"), "/metadata"),
            (Resource::cluster_roles().get("", "view"), "/rules/0"),
        ];
        for (request, pointer) in signs.into_iter().filter(|_| self.is_ours()) {
            while self.admin.find(&request).await?.is_none_or(|object| object.pointer(pointer).is_none()) {
                self.check()?;
                poll.again().await?;
            }
        }
        Ok(())
    }

    /// Whether fencecheck created it, and may do with it as it likes.
    pub fn is_ours(&self) -> bool {
        self.authority.is_some()
    }

    /// The audit log from now on. An existing cluster's cannot be read.
    pub fn audit_log(&self) -> Result<Option<AuditLog>> {
        self.is_ours().then(|| AuditLog::from_end(self.audit_log_path(), self.admin.clone())).transpose()
    }

    /// Where a cluster of ours writes its audit log.
    pub fn audit_log_path(&self) -> PathBuf {
        server_folder(self.folder.path()).join("audit.log")
    }

    /// Our authority's certificate, as a `caBundle`. Empty for an existing cluster.
    pub fn ca_bundle(&self) -> String {
        self.authority.iter().map(|authority| BASE64_STANDARD.encode(&authority.pair.certificate)).collect()
    }

    /// Writes `tls.crt`, `tls.key` and `ca.crt` for a host into a new folder, and returns the key.
    pub fn write_serving_certificate(&self, folder: &Path, host: &str) -> Result<String> {
        let authority = self.authority.as_ref().context("an existing cluster has no authority of ours")?;
        let Pair { certificate, key } = authority.server(host)?;
        std::fs::create_dir(folder)?;
        for (name, text) in [("tls.crt", &certificate), ("tls.key", &key), ("ca.crt", &authority.pair.certificate)] {
            write_private(&folder.join(name), text)?;
        }
        Ok(key)
    }

    /// Fails when one of our servers or webhooks has died.
    pub fn check(&self) -> Result<()> {
        self.webhooks.check()?;
        match &mut *self.backend.borrow_mut() {
            Backend::Local(local) => local.check(),
            _ => Ok(()),
        }
    }

    /// Runs `work`, and gives it up as soon as one of our servers has died.
    pub async fn supervise<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let mut ticks = tokio::time::interval_at(tokio::time::Instant::now() + SUPERVISION, SUPERVISION);
        let mut work = std::pin::pin!(work);
        loop {
            tokio::select! {
                done = &mut work => return Ok(done),
                _ = ticks.tick() => self.check()?,
            }
        }
    }

    /// Whether the controller manager's type checker has crashed, and the other controllers run without it.
    pub fn has_lost_type_checker(&self) -> bool {
        matches!(&*self.backend.borrow(), Backend::Local(local) if local.has_lost_type_checker)
    }

    /// Adds the end of a server's log to an error that a dead or silent server could have caused.
    pub fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        let is_about_a_server =
            error.is::<Died>() || error.is::<ApiError>() || error.is::<std::io::Error>() || self.check().is_err();
        let error = self.with_log(error);
        if is_about_a_server && self.is_ours() { disk::blame_temporary(error) } else { error }
    }

    fn with_log(&self, error: anyhow::Error) -> anyhow::Error {
        if let Err(death) = self.check() {
            return if error.is::<Died>() { error } else { death };
        }
        let text = format!("{error:#}");
        match &*self.backend.borrow() {
            _ if !error.is::<ApiError>() => error,
            Backend::Local(local) => anyhow::anyhow!("{text}; {}", local.api_server_log()),
            Backend::Kind(kind) => anyhow::anyhow!("{text}; {}", kind.api_server_log()),
            Backend::Existing => error,
        }
    }

    /// Leaves the cluster running when we exit, for `fencecheck clean` to remove.
    pub fn keep(&mut self) -> Result<()> {
        let mut record: Record = Record { kept: true, ..Record::default() };
        match self.backend.get_mut() {
            Backend::Local(local) => {
                record.servers.clone_from(&local.servers);
                local.release();
            }
            Backend::Kind(kind) => (record.kind, record.engine, kind.kept) = (true, kind.engine.program.clone(), true),
            Backend::Existing => return Ok(()),
        }
        self.folder.keep(&record)
    }
}
