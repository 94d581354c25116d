//! A real kind cluster, with a unique name and a private kubeconfig.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use fencecheck_api::{Connection, Object, Poll};
use rustix::process::{Pid, Signal, test_kill_process_group};
use serde_json::{Value, json};

use crate::pki::{Authority, Pair};
use crate::process::Group;
use crate::run_folder::Record;
use crate::server_files::{self, Flags, log_tail, server_folder};
use crate::{Kubeconfig, RunFolder, ServerSpec, kind_proxy};

/// Leaves time to pull a node image.
const CREATE: Duration = Duration::from_secs(900);
const SHORT_COMMAND: Duration = Duration::from_secs(60);
const STRAGGLERS: Duration = Duration::from_secs(5);
const MOUNT: &str = "/etc/fencecheck";
const PATCHES: &str = "patches";

/// Whether a kind cluster can be created here. The error says what to fix.
pub fn kind_readiness() -> Result<String> {
    which::which("kind").map_err(|_| anyhow!("kind is not on PATH; install kind, or use --cluster local"))?;
    which::which("docker").map_err(|_| anyhow!("docker is not on PATH; install Docker, or use --cluster local"))?;
    let engine: String = short("docker", &["version", "--format", "{{.Server.Version}}"], Duration::from_secs(10))
        .context("Docker does not answer; start it or check DOCKER_HOST, or use --cluster local")?;
    Ok(format!("{}, Docker {engine}", short("kind", &["--version"], SHORT_COMMAND)?))
}

/// Runs a short command outside our process group, where a second Ctrl-C cannot cut it off.
pub(crate) fn short(program: &str, arguments: &[&str], limit: Duration) -> Result<String> {
    let command = duct::cmd(program, arguments).stdin_null().stderr_to_stdout().stdout_capture().unchecked();
    let running: duct::Handle = command
        .before_spawn(|command| {
            std::os::unix::process::CommandExt::process_group(command, 0);
            Ok(())
        })
        .start()
        .with_context(|| format!("cannot start {program}"))?;
    let Some(output) = running.wait_timeout(limit)? else {
        running.kill()?;
        bail!("{program} did not finish within {limit:?}");
    };
    let text: String = String::from_utf8_lossy(&output.stdout).trim().into();
    if output.status.success() { Ok(text) } else { Err(anyhow!(text)) }
}

pub(crate) fn delete(name: &str, run: &Path) -> Result<()> {
    let kubeconfig: String = run.join("kind-delete.kubeconfig").display().to_string();
    short("kind", &["delete", "cluster", "--name", name, "--kubeconfig", &kubeconfig], SHORT_COMMAND)
        .map(drop)
        .with_context(|| format!("cannot delete the kind cluster {name}"))
}

pub(crate) struct Kind {
    name: String,
    run: PathBuf,
    creating: Option<Group>,
    pub kept: bool,
}

impl Kind {
    pub(crate) async fn create(
        run: &RunFolder,
        image: &str,
        authority: &Authority,
        admin: &Pair,
        spec: &ServerSpec,
        proxy: Option<&str>,
    ) -> Result<(Self, Kubeconfig)> {
        let api_flags: Flags = server_files::prepare(run.path(), MOUNT.as_ref(), authority, spec)?;
        let patches = server_folder(run.path()).join(PATCHES);
        fs::create_dir(&patches)?;
        proxy.map_or(Ok(()), |address| kind_proxy::write_patch(&patches, address, &spec.named_hosts()))?;
        let [config, kubeconfig, log] = ["kind.json", "kind.kubeconfig", "kind.log"].map(|name| run.path().join(name));
        fs::write(&config, cluster_config(&server_folder(run.path()), &api_flags, spec).to_string())?;
        let output: File = File::create(&log)?;
        let mut command: Command = Command::new("kind");
        command.args(["create", "cluster", "--name", &run.name(), "--image", image]);
        command.arg("--config").arg(&config).arg("--kubeconfig").arg(&kubeconfig);
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);

        run.record(&Record { kind: true, ..Record::default() })?;
        let mut kind: Self = Self { name: run.name(), run: run.path().into(), creating: None, kept: false };
        let group: &mut Group = kind.creating.insert(Group::new()?);
        group.spawn("kind", &mut command)?;
        let poll: Poll = Poll::new("kind to create the cluster", CREATE);
        let status: ExitStatus = loop {
            match group.ended() {
                Some((_, status)) => break status,
                None => poll.again().await?,
            }
        };
        kind.creating = None;
        if !status.success() {
            let log: String = fs::read_to_string(&log).unwrap_or_default();
            let fix: &str = if log.contains("failed to pull image") {
                "kind cannot pull its node image; check the network, or name an image that you have with --kind-image"
            } else {
                "kind could not create the cluster"
            };
            bail!("{fix}. It said:\n{}", log_tail(&log));
        }
        proxy
            .map_or(Ok(()), |address| kind_proxy::ensure_reachable(&format!("{}-control-plane", kind.name), address))?;
        let written: Value = Connection { kubeconfig: Some(kubeconfig), context: None }.resolve()?;
        let url: &str = written.text("/clusters/0/cluster/server");
        Ok((kind, Kubeconfig::new(url, &authority.pair.certificate, admin)))
    }

    pub(crate) fn api_server_log(&self) -> String {
        let node: String = format!("{}-control-plane", self.name);
        let log = short(
            "docker",
            &["exec", &node, "sh", "-c", "tail -qn 15 /var/log/containers/kube-apiserver*"],
            STRAGGLERS,
        );
        format!("the log of kube-apiserver ends:\n{}", log_tail(&log.unwrap_or_else(|error| error.to_string())))
    }
}

impl Drop for Kind {
    fn drop(&mut self) {
        if self.kept {
            return;
        }
        if let Some(mut group) = self.creating.take() {
            // Docker finishes a `docker run` whose client was killed, so let kind's children end before the last delete.
            group.kill_members();
            delete(&self.name, &self.run).ok();
            group.release();
            let started: Instant = Instant::now();
            let is_alive = || Pid::from_raw(group.id()).is_some_and(|id| test_kill_process_group(id).is_ok());
            while is_alive() && started.elapsed() < STRAGGLERS {
                std::thread::sleep(Duration::from_millis(20));
            }
            if is_alive() {
                group.signal(Signal::KILL);
            }
        }
        if let Err(error) = delete(&self.name, &self.run) {
            let advice: String = format!("{error:#}\nremove it with: kind delete cluster --name {}\n", self.name);
            std::io::Write::write_all(&mut std::io::stderr(), advice.as_bytes()).ok();
        }
    }
}

fn cluster_config(folder: &Path, api_flags: &Flags, spec: &ServerSpec) -> Value {
    // kind picks kubeadm's format by the image's version, and the two write flags differently.
    let patch = |version: &str, written: fn(&Flags) -> Value| {
        json!({
            "apiVersion": format!("kubeadm.k8s.io/{version}"),
            "kind": "ClusterConfiguration",
            "apiServer": {
                "extraArgs": written(api_flags),
                "extraVolumes": [{"name": "fencecheck", "hostPath": MOUNT, "mountPath": MOUNT}],
            },
            "controllerManager": {"extraArgs": written(&server_files::controller_flags(spec))},
        })
        .to_string()
    };
    let patches = json!({"kind": "InitConfiguration", "patches": {"directory": format!("{MOUNT}/{PATCHES}")}});
    let as_list = |flags: &Flags| flags.iter().map(|(name, value)| json!({"name": name, "value": value})).collect();
    json!({
        "apiVersion": "kind.x-k8s.io/v1alpha4",
        "kind": "Cluster",
        "featureGates": spec.gates,
        "kubeadmConfigPatches": [patch("v1beta3", |flags| json!(flags)), patch("v1beta4", as_list), patches.to_string()],
        "nodes": [{"role": "control-plane", "extraMounts": [
            {"hostPath": folder, "containerPath": MOUNT},
            // kubeadm adopts an authority that it finds, so we can sign for any user, as on the local cluster.
            {"hostPath": folder.join("ca.crt"), "containerPath": "/etc/kubernetes/pki/ca.crt"},
            {"hostPath": folder.join("ca.key"), "containerPath": "/etc/kubernetes/pki/ca.key"},
        ]}],
    })
}
