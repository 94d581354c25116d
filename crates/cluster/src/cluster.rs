//! A running cluster, whoever started it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use fencecheck_api::{Api, ApiError, Object, Poll, Resource, Response};
use fencecheck_identity::User;
use fencecheck_identity::token_file::Row;

use crate::error::{BadSetting, Died};
use crate::kind::Kind;
use crate::local::Local;
use crate::pki::{Authority, Pair};
use crate::run_folder::Record;
use crate::server_files::server_folder;
use crate::{ADMIN_USER, AuditLog, Kubeconfig, Provider, RunFolder, Tools};

const CONTROLLERS: Duration = Duration::from_secs(120);
const SUPERVISION: Duration = Duration::from_millis(100);

/// What an API server is started with, beyond the usual.
#[derive(Clone, Debug, Default)]
pub struct ServerSpec {
    /// Flags, without their dashes.
    pub flags: BTreeMap<String, String>,
    /// Flags whose value is a file, with that file's text.
    pub files: BTreeMap<String, String>,
    /// Feature gates.
    pub gates: BTreeMap<String, bool>,
    /// The token file's rows.
    pub tokens: Vec<Row>,
}

impl ServerSpec {
    /// Whether it sets any flag or gate.
    pub fn has_settings(&self) -> bool {
        !self.flags.is_empty() || !self.files.is_empty() || !self.gates.is_empty()
    }

    /// Whether it asks for nothing.
    pub fn is_plain(&self) -> bool {
        !self.has_settings() && self.tokens.is_empty()
    }

    pub(crate) fn gates_flag(&self) -> Option<(String, String)> {
        let gates: Vec<String> = self.gates.iter().map(|(name, on)| format!("{name}={on}")).collect();
        (!gates.is_empty()).then(|| ("feature-gates".into(), gates.join(",")))
    }
}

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
        let folder: RunFolder = RunFolder::new()?;
        let authority: Authority = Authority::new()?;
        let admin: Pair = authority.client(&User::new(ADMIN_USER, ["system:masters"]))?;
        let (backend, kubeconfig) = match provider {
            Provider::Local(minor) => {
                let (local, kubeconfig) = Local::start(folder.path(), tools, minor, &authority, &admin, spec).await?;
                (Backend::Local(local), kubeconfig)
            }
            Provider::Kind(image) => {
                let (kind, kubeconfig) = Kind::create(&folder, image, &authority, &admin, spec).await?;
                (Backend::Kind(kind), kubeconfig)
            }
            Provider::Existing(connection) => {
                let config = connection.resolve().map_err(|error| BadSetting::new(format!("{error:#}")))?;
                (Backend::Existing, Kubeconfig(config))
            }
        };
        let mut cluster: Self = Self {
            kind: provider.name(),
            version: String::new(),
            admin: kubeconfig.connect().await?,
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

    /// Fails when one of our servers has died.
    pub fn check(&self) -> Result<()> {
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
            Backend::Kind(kind) => (record.kind, kind.kept) = (true, true),
            Backend::Existing => return Ok(()),
        }
        self.folder.keep(&record)
    }
}
