//! Child processes that cannot outlive the harness, even when it is killed.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

const MAX_OUTPUT_BYTES: u64 = 64 << 20;
const GRACE: Duration = Duration::from_secs(2);

/// A process group that dies with its owner.
///
/// Its leader is a shell that reads a pipe from us. When we die, however we die, the pipe closes and the shell kills
/// the group. Unlike a parent-death signal this reaches grandchildren, works on macOS and needs no unsafe code.
pub(crate) struct Group {
    leader: Child,
    members: Vec<(String, Child)>,
    released: bool,
}

impl Group {
    pub(crate) fn new() -> Result<Self> {
        let mut leader: Command = Command::new("/bin/sh");
        leader.args(["-c", "trap '' TERM; read -r line || kill -s KILL 0"]).process_group(0);
        let leader: Child = leader.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        Ok(Self { leader, members: Vec::new(), released: false })
    }

    pub(crate) fn id(&self) -> i32 {
        self.leader.id() as i32
    }

    pub(crate) fn spawn(&mut self, name: &str, command: &mut Command) -> Result<u32> {
        let child: Child = command.process_group(self.id()).spawn().with_context(|| format!("cannot start {name}"))?;
        let id: u32 = child.id();
        self.members.push((name.into(), child));
        Ok(id)
    }

    /// The first member that has ended.
    pub(crate) fn ended(&mut self) -> Option<(String, ExitStatus)> {
        self.members.iter_mut().find_map(|(name, child)| Some((name.clone(), child.try_wait().ok()??)))
    }

    /// Stops following a member that has ended.
    pub(crate) fn forget(&mut self, name: &str) {
        self.members.retain(|(member, _)| member != name);
    }

    /// Kills the members that we started, and leaves their children to finish.
    pub(crate) fn kill_members(&mut self) {
        for (_, mut child) in self.members.drain(..) {
            child.kill().ok();
            child.wait().ok();
        }
    }

    /// Lets the group outlive us.
    pub(crate) fn release(&mut self) {
        if let Some(mut pipe) = self.leader.stdin.take() {
            self.released = pipe.write_all(b"\n").is_ok();
            self.leader.wait().ok();
        }
    }

    pub(crate) fn signal(&self, signal: Signal) {
        if let Some(group) = Pid::from_raw(self.id()) {
            kill_process_group(group, signal).ok();
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if !self.released {
            self.signal(Signal::KILL);
            self.kill_members();
            self.leader.wait().ok();
        }
    }
}

/// Calls back on another thread when a child has ended, and leaves its status for its owner to collect.
pub(crate) fn on_exit(child: u32, then: impl FnOnce() + Send + 'static) {
    let Some(child) = Pid::from_raw(child as i32) else { return };
    std::thread::spawn(move || {
        rustix::io::retry_on_intr(|| waitid(WaitId::Pid(child), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT)).ok();
        then();
    });
}

/// How a program ended.
#[derive(Debug)]
pub struct Finished {
    /// Its exit code. `None` when a signal ended it.
    pub code: Option<i32>,
    /// Whether it was stopped at its deadline.
    pub timed_out: bool,
    /// What it printed.
    pub stdout: String,
    /// What it printed as errors.
    pub stderr: String,
}

/// Runs a program to its end or its deadline. Whatever it started ends with it.
pub async fn run_to_end(command: Command, input: &str, limit: Duration) -> std::io::Result<Finished> {
    let group: Group = Group::new().map_err(std::io::Error::other)?;
    let mut command: tokio::process::Command = command.into();
    command.process_group(group.id()).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child: tokio::process::Child = command.spawn()?;
    let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let feed = async {
        if let Some(mut stdin) = stdin {
            stdin.write_all(input.as_bytes()).await.ok();
        }
    };
    let finish = async {
        let status = tokio::time::timeout(limit, child.wait()).await;
        if status.is_err() {
            group.signal(Signal::TERM);
            tokio::time::timeout(GRACE, child.wait()).await.ok();
        }
        // A background child would hold the pipes open.
        group.signal(Signal::KILL);
        status
    };
    let drained: Duration = limit + GRACE * 2;
    let (status, (), stdout, stderr) = tokio::join!(finish, feed, drain(stdout, drained), drain(stderr, drained));
    let timed_out: bool = status.is_err();
    Ok(Finished { code: status.ok().transpose()?.and_then(|status| status.code()), timed_out, stdout, stderr })
}

async fn drain(pipe: Option<impl AsyncRead + Unpin>, limit: Duration) -> String {
    let mut bytes: Vec<u8> = Vec::new();
    if let Some(pipe) = pipe {
        tokio::time::timeout(limit, pipe.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes)).await.ok();
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
