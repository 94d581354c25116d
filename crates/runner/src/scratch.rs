//! A scenario's private folder: a copy of its files to change, and what its programs need.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use fencecheck_cluster::{Finished, Program, Tools, run_to_end};
use fencecheck_manifest::Problem;
use fencecheck_scenario::{Folder, Launch, Scenario, Tool};
use serde_json::Value;
use walkdir::{DirEntry, WalkDir};

use crate::repeat::shell_words;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
/// How far `../` reaches from the copy to the scenario's real neighbours.
const PARENT_LEVELS: usize = 4;
const MAX_COPY_BYTES: u64 = 512 << 20;
/// Settings that could send a program to another cluster than the scenario's.
const REDIRECTING_SETTINGS: [&str; 3] = ["KUBE_", "KUBERNETES_", "HELM_KUBE"];

pub(crate) struct Scratch {
    pub root: PathBuf,
    /// The folder that the scenario's paths are relative to: its own, until something may write there.
    pub folder: Folder,
    pub tools: Tools,
}

pub(crate) fn cannot_start(program: &str, error: &std::io::Error) -> Problem {
    let hint = if matches!(program, "helm" | "opa" | "tofu") { "; list it under `tools`" } else { "" };
    Problem::new(format!("cannot start `{program}`: {error}{hint}"))
}

impl Scratch {
    /// `root` is a new folder in a private one.
    pub(crate) async fn new(root: PathBuf, scenario: &Scenario, tools: &Tools) -> Result<Self> {
        fs::create_dir_all(&root)?;
        let mut scratch: Self = Self { root, folder: scenario.folder.clone(), tools: tools.clone() };
        let has_programs: bool = scenario.actions().any(|action| action.starts_a_program());
        if scenario.actions().any(|action| action.may_change_files()) {
            let copy: Result<PathBuf> = scratch.copy(&scenario.folder.path);
            let cannot =
                |error| Problem::new(format!("cannot copy the scenario's folder: {error:#}")).or_at(&scenario.at);
            scratch.folder.path = copy.map_err(cannot)?;
        }
        if has_programs {
            scratch.link_programs(scenario, tools).await?;
        }
        Ok(scratch)
    }

    /// Copies the folder, below a chain of parents whose other entries are links to the real ones.
    fn copy(&self, original: &Path) -> Result<PathBuf> {
        let mut chain: Vec<&Path> = original.ancestors().take(PARENT_LEVELS + 1).collect();
        chain.reverse();
        let mut copy: PathBuf = self.root.join("files");
        for pair in chain.windows(2) {
            fs::create_dir(&copy)?;
            for entry in fs::read_dir(pair[0]).into_iter().flatten().flatten().filter(|entry| entry.path() != pair[1]) {
                symlink(entry.path(), copy.join(entry.file_name()))?;
            }
            copy.push(pair[1].file_name().unwrap_or_default());
        }
        let wanted = |entry: &DirEntry| {
            let is_cache: bool = entry.file_name() == ".git" || entry.path().join("CACHEDIR.TAG").exists();
            entry.depth() == 0 || !is_cache && !entry.path().join("fencecheck.lock").exists()
        };
        let mut bytes: u64 = 0;
        // Links are followed so that no write can go through one. Broken links and loops are left out.
        for entry in WalkDir::new(original).follow_links(true).into_iter().filter_entry(wanted).flatten() {
            let target: PathBuf = copy.join(entry.path().strip_prefix(original)?);
            if entry.file_type().is_dir() {
                fs::create_dir_all(&target)?;
            } else if entry.file_type().is_file() {
                bytes += fs::copy(entry.path(), &target).with_context(|| entry.path().display().to_string())?;
                anyhow::ensure!(
                    bytes <= MAX_COPY_BYTES,
                    "it is over {} MiB; give the scenario a folder of its own",
                    MAX_COPY_BYTES >> 20
                );
                fs::set_permissions(
                    &target,
                    fs::Permissions::from_mode(entry.metadata()?.permissions().mode() | 0o200),
                )?;
            }
        }
        Ok(copy)
    }

    async fn link_programs(&self, scenario: &Scenario, tools: &Tools) -> Result<()> {
        let bin: PathBuf = self.root.join("bin");
        fs::create_dir(&bin)?;
        fs::create_dir(self.root.join("tmp"))?;
        // Started under this name, fencecheck is the estate tool. The two can then never be of different versions.
        symlink(std::env::current_exe()?, bin.join("estate"))?;
        let optional = [(Tool::Helm, Program::Helm), (Tool::Opa, Program::Opa), (Tool::Tofu, Program::Tofu)];
        let asked = optional.into_iter().filter(|(tool, _)| scenario.tools.contains(tool)).map(|(_, program)| program);
        for program in asked.chain([Program::Kubectl]) {
            symlink(tools.get(program).await?, bin.join(program.name()))?;
        }
        // Where no provider is pinned, OpenTofu fetches its own.
        if scenario.tools.contains(&Tool::Tofu)
            && !matches!(tools.presence(Program::TofuPlugins), fencecheck_cluster::Presence::Missing(_))
        {
            let mirror: Value =
                tools.get(Program::TofuPlugins).await?.display().to_string().replace("${", "$${").into();
            let provider: &str = r#"["registry.terraform.io/hashicorp/kubernetes"]"#;
            let settings: String = format!(
                "provider_installation {{\n filesystem_mirror {{\n path = {mirror}\n include = {provider}\n }}\n direct {{\n exclude = {provider}\n }}\n}}\n"
            );
            fs::write(self.root.join("tofurc"), settings)?;
        }
        Ok(())
    }

    /// Runs a program to its end.
    pub(crate) async fn run(&self, arguments: &[String], kubeconfig: &Path, launch: &Launch) -> Result<Finished> {
        let mut command = self.command(arguments, kubeconfig)?;
        command.envs(&launch.env);
        let limit = launch.timeout.unwrap_or(DEFAULT_TIMEOUT);
        tracing::info!(?limit, "waiting for {} to finish", arguments[0]);
        let finished =
            run_to_end(command, &launch.stdin, limit).await.map_err(|error| cannot_start(&arguments[0], &error))?;
        if finished.timed_out {
            bail!("waited {limit:?} for `{}` to finish; `timeout` allows longer", shell_words(arguments));
        }
        Ok(finished)
    }

    /// A command that runs in the copy, sees one kubeconfig, and leaves nothing outside the scratch folder.
    pub(crate) fn command(&self, arguments: &[String], kubeconfig: &Path) -> Result<Command> {
        let inherited: OsString = std::env::var_os("PATH").unwrap_or_default();
        let path: OsString =
            std::env::join_paths([self.root.join("bin")].into_iter().chain(std::env::split_paths(&inherited)))?;
        let program: PathBuf =
            if arguments[0].contains('/') { self.folder.path.join(&arguments[0]) } else { (&arguments[0]).into() };
        let mut command: Command = Command::new(program);
        for (name, _) in std::env::vars_os() {
            if REDIRECTING_SETTINGS.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        command.args(&arguments[1..]).current_dir(&self.folder.path).env("PATH", path);
        command.env("KUBECONFIG", kubeconfig).env("KUBE_CONFIG_PATH", kubeconfig);
        command.env("KUBERC", "off").env("NO_COLOR", "1").env_remove("CLICOLOR_FORCE").env_remove("HELM_NAMESPACE");
        for (name, folder) in [("KUBECACHEDIR", "kube-cache"), ("HELM_CACHE_HOME", "helm-cache"), ("TMPDIR", "tmp")] {
            command.env(name, self.root.join(folder));
        }
        if self.root.join("tofurc").exists() {
            command.env("TF_CLI_CONFIG_FILE", self.root.join("tofurc"));
        }
        Ok(command)
    }
}
