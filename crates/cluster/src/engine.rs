//! The container engine that kind runs on.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};

/// kind's own setting for it.
pub(crate) const SETTING: &str = "KIND_EXPERIMENTAL_PROVIDER";
/// In the order in which kind looks for them.
const ENGINES: [&str; 3] = ["docker", "nerdctl", "podman"];
const ANSWER: Duration = Duration::from_secs(10);

/// Runs a short command outside our process group, where a second Ctrl-C cannot cut it off.
pub(crate) fn short(command: &duct::Expression, limit: Duration) -> Result<String> {
    let command = command.stdin_null().stderr_to_stdout().stdout_capture().unchecked().before_spawn(|command| {
        std::os::unix::process::CommandExt::process_group(command, 0);
        Ok(())
    });
    let running = command.start().context("cannot start it")?;
    let Some(output) = running.wait_timeout(limit)? else {
        running.kill()?;
        bail!("it did not finish within {limit:?}");
    };
    let text = String::from_utf8_lossy(&output.stdout).trim().to_owned();
    if output.status.success() { Ok(text) } else { Err(anyhow!(text)) }
}

/// An engine that answers.
pub(crate) struct Engine {
    pub program: String,
    /// Whether it runs in a virtual machine, which may see only the home folder.
    pub is_in_a_machine: bool,
}

impl Engine {
    /// The one that the user has named for kind, or else the first that answers.
    pub(crate) fn find() -> Result<Self> {
        let named = std::env::var(SETTING).ok().filter(|it| !it.is_empty());
        let mut failure = None;
        for program in
            named.as_deref().map_or(ENGINES.to_vec(), |it| vec![it]).into_iter().filter(|it| which::which(it).is_ok())
        {
            // podman can be installed under Docker's name, and kind must know it for what it is.
            if program == "docker" && short(&duct::cmd!(program, "-v"), ANSWER).is_ok_and(|it| it.contains("podman")) {
                continue;
            }
            match short(&duct::cmd!(program, "info"), ANSWER) {
                Ok(info) => {
                    return Ok(Self {
                        program: program.into(),
                        is_in_a_machine: cfg!(target_os = "macos") || info.contains("colima"),
                    });
                }
                Err(error) => {
                    let said =
                        error.to_string().lines().rfind(|it| !it.trim().is_empty()).unwrap_or_default().to_owned();
                    failure.get_or_insert(anyhow!(
                        "{program} does not answer; start it or check DOCKER_HOST, or use --cluster local: {said}"
                    ));
                }
            }
        }
        let wanted = named.unwrap_or_else(|| "docker, nerdctl or podman".into());
        Err(failure.unwrap_or_else(|| {
            anyhow!("{wanted} is not on PATH; install Docker or another engine, or use --cluster local")
        }))
    }

    pub(crate) fn run(&self, arguments: &[&str], limit: Duration) -> Result<String> {
        short(&duct::cmd(&self.program, arguments), limit)
    }

    /// The name under which a container in its virtual machine reaches this one.
    pub(crate) fn host_name(&self) -> &'static str {
        match self.program.as_str() {
            "docker" => "host.docker.internal",
            "podman" => "host.containers.internal",
            _ => "host.lima.internal",
        }
    }
}
