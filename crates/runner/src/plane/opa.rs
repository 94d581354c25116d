//! Runs OPA for each constraint whose template is in Rego.
//!
//! Gatekeeper compiles each template alone, so each gets a process. It has no credential and no network. What it may
//! read of the cluster is in a file, and it is started again when that has changed.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use fencecheck_api::{Object, Poll, Resource};
use fencecheck_case::{Rego, Service, Translation};
use fencecheck_cluster::{Cluster, Placement, run_to_end, unique_suffix, write_private};
use fencecheck_manifest::Problem;
use itertools::Itertools;
use regex::Regex;
use serde_json::{Value, json};

use super::Plane;

const DEADLINE: Duration = Duration::from_secs(60);
const WEBHOOK: &str = include_str!("opa/webhook.rego");
const AUTHORIZATION: &str = include_str!("opa/authorization.rego");
const REACHING_OUT: [&str; 2] = ["http.send", "net.lookup_ip_addr"];
/// They change all the time, and no policy is about them.
const NEVER_SYNCED: [&str; 2] = ["Event", "Lease"];
/// Nothing listens there. It stops what a JSON Schema's `$ref` would fetch.
const NO_PROXY_SERVER: &str = "http://127.0.0.1:0";

static PACKAGE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)^[ \t]*package[ \t]+([^\s#;]+)").expect("the pattern is fixed"));

struct Process {
    rego: Rego,
    service: Service,
    program: PathBuf,
    folder: PathBuf,
    /// What it was last started with.
    data: Option<Value>,
}

/// By the constraint's name.
#[derive(Default)]
pub(crate) struct OpaProcesses(BTreeMap<String, Process>);

impl Process {
    fn command(&self, verb: &str) -> Command {
        let mut command = Command::new(&self.program);
        command.arg(verb).current_dir(&self.folder).env_clear();
        command.envs(["HTTP_PROXY", "HTTPS_PROXY"].map(|name| (name, NO_PROXY_SERVER)));
        command.args((!self.rego.is_v1 && verb != "capabilities").then_some("--v0-compatible"));
        command
    }

    fn write_modules(&self) -> Result<()> {
        let folder = self.folder.join("rego");
        std::fs::create_dir_all(&folder)?;
        for (at, lib) in self.rego.libs.iter().enumerate() {
            if PACKAGE.captures(lib).is_some_and(|found| found[1].split(['.', '[']).next() != Some("lib")) {
                bail!(Problem::new(format!("{}: the package of libs[{at}] must be under `lib`", self.rego.place)));
            }
            write_private(&folder.join(format!("libs[{at}].rego")), lib)?;
        }
        let module = PACKAGE.replace(&self.rego.module, "package template");
        let files = [("template.rego", &*module), ("webhook.rego", WEBHOOK), ("authorization.rego", AUTHORIZATION)];
        files.into_iter().try_for_each(|(name, text)| write_private(&folder.join(name), text))?;
        Ok(())
    }

    /// `opa run` takes no capabilities, so the compiler is asked first.
    async fn check(&self) -> Result<()> {
        let mut listing = self.command("capabilities");
        listing.arg("--current").args((!self.rego.is_v1).then_some("--v0-compatible"));
        let mut capabilities: Value = serde_json::from_str(&run_to_end(listing, "", DEADLINE).await?.stdout)?;
        let built_ins = capabilities["builtins"].as_array_mut().context("OPA names no built-in function")?;
        built_ins.retain(|function| !REACHING_OUT.contains(&function.text("/name")));
        capabilities["allow_net"] = json!([]);
        write_private(&self.folder.join("capabilities.json"), capabilities.to_string())?;
        let mut check = self.command("check");
        check.args(["--capabilities=capabilities.json", "rego"]);
        let checked = run_to_end(check, "", DEADLINE).await?;
        if checked.code != Some(0) {
            let words = format!("{}{}", checked.stdout, checked.stderr).replace("rego/", "");
            let version = if self.rego.is_v1 { "v1" } else { "v0, as it has no `version: v1`" };
            let cause = format!(
                "OPA cannot compile the Rego at {}, whose lines it counts from there. It is read as {version}",
                self.rego.place
            );
            bail!(Problem::new(format!("{cause}.\n{}", words.trim_end())));
        } else if !self.rego.module.contains("violation") {
            bail!(Problem::new(format!("{}: this Rego has no rule `violation`", self.rego.place)));
        }
        Ok(())
    }

    async fn start(&mut self, name: &str, data: Value, cluster: &Cluster) -> Result<()> {
        let process = process_name(name);
        cluster.webhooks.stop_where(|other| other == process);
        write_private(&self.folder.join("data.json"), data.to_string())?;
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
        let mut command = self.command("run");
        command.args(["--server", "--skip-version-check", "--log-level=error", "--authorization=basic"]);
        command.args([
            &format!("--addr=127.0.0.1:{port}"),
            "--tls-cert-file=tls.crt",
            "--tls-private-key-file=tls.key",
            "rego",
            "data.json",
        ]);
        let authority = format!("{}:{}", self.service.host(), self.service.port);
        cluster.webhooks.start(&process, command, Placement { authority, port, log: self.folder.join("log") })?;
        let poll = Poll::new(format!("{process} to listen"), DEADLINE);
        while tokio::net::TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await.is_err() {
            cluster.check()?;
            poll.again().await?;
        }
        self.data = Some(data);
        Ok(())
    }
}

fn process_name(constraint: &str) -> String {
    format!("OPA for {constraint}")
}

fn is_synced(rego: &Rego, kind: &Resource) -> bool {
    let by_default = || {
        !kind.is_enforcer()
            && (!NEVER_SYNCED.contains(&kind.kind.as_str()) && kind.kind != "Secret" || rego.mentions(&kind.kind))
    };
    let is_listed =
        |synced: &Vec<(String, String)>| synced.iter().any(|(group, name)| (group, name) == (&kind.group, &kind.kind));
    rego.mentions("inventory") && kind.serves("list") && rego.synced.as_ref().map_or_else(by_default, is_listed)
}

impl Plane {
    /// Prepares the process that a constraint's webhook configuration calls. `folder` is private, and goes with the session.
    pub(crate) async fn serve_rego(
        &mut self,
        configuration: &Value,
        rego: Rego,
        program: PathBuf,
        folder: &Path,
    ) -> Result<String> {
        let service =
            Service::named_by(&configuration["webhooks"][0]["clientConfig"]).context("it names no Service")?;
        let folder = folder.join(format!("opa-{}", unique_suffix()));
        let key = self.cluster.write_serving_certificate(&folder, &service.host())?;
        self.trust.services.push(service.clone());
        let process = Process { rego, service, program, folder, data: None };
        process.write_modules()?;
        process.check().await?;
        self.opa.0.insert(configuration.name().into(), process);
        Ok(key)
    }

    /// Has each process running, with the cluster's objects as they are now.
    pub(crate) async fn refresh_rego(&mut self) -> Result<()> {
        let mut listed: BTreeMap<Resource, Vec<Value>> = BTreeMap::new();
        for (name, process) in &mut self.opa.0 {
            let rego = &process.rego;
            let constraint = json!({"name": name, "parameters": rego.parameters, "actions": rego.actions, "auditKey": Translation::AUDIT_KEY});
            let mut data = json!({"constraint": constraint, "namespaces": {}, "inventory": {}});
            let is_read = |kind: &Resource| kind.is(&Resource::namespaces()) && rego.mentions("namespaceObject");
            for kind in
                self.kinds.served.resources.iter().filter(|kind| is_synced(rego, kind) || is_read(kind)).collect_vec()
            {
                if !listed.contains_key(kind) {
                    listed.insert(kind.clone(), self.cluster.admin.list_if_served(&kind.list("")).await?);
                }
                for mut object in listed[kind].iter().cloned() {
                    (object["apiVersion"], object["kind"]) = (kind.api_version().into(), kind.kind.as_str().into());
                    add_to(&mut data, &object, is_synced(rego, kind), is_read(kind));
                }
            }
            if process.data.as_ref() != Some(&data) {
                process.start(name, data, &self.cluster).await?;
            }
        }
        Ok(())
    }
}

fn add_to(data: &mut Value, object: &Value, is_synced: bool, is_a_namespace: bool) {
    if Resource::secrets().is_kind_of(object) {
        fencecheck_output::learn_secret(object);
    }
    if is_a_namespace {
        data["namespaces"][object.name()] = object.clone();
    }
    if is_synced {
        let inventory = &mut data["inventory"];
        let scope = if object.namespace().is_empty() {
            &mut inventory["cluster"]
        } else {
            &mut inventory["namespace"][object.namespace()]
        };
        scope[object.text("/apiVersion")][object.kind()][object.name()] = object.clone();
    }
}
