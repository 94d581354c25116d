//! `--warm`: hands a command to a process that keeps its control planes up, and that ends when it is idle.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use fencecheck_api::Poll;
use fencecheck_cluster::Tools;
use fencecheck_manifest::Problem;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};

use crate::arguments::Arguments;
use crate::relay::{Stream, print_to, relay_to};
use crate::repeatable::Repeatable;
use crate::suite::Interrupts;

const PREFIX: &str = "fencecheck-warm-";
const STARTING: Duration = Duration::from_secs(30);
/// Shells change these from one command to the next.
const PASSING: [&str; 5] = ["_", "OLDPWD", "SHLVL", "COLUMNS", "LINES"];

/// A run may only go to a process that would do just what this one would.
fn home_for(command: Repeatable<'_>, tools: &Tools) -> Result<PathBuf> {
    let (program, mut hasher) = (std::env::current_exe()?, DefaultHasher::new());
    let mut settings: Vec<_> = std::env::vars_os().filter(|(name, _)| !PASSING.iter().any(|it| name == it)).collect();
    settings.sort();
    for file in tools.deciding_files() {
        file.metadata().and_then(|it| it.modified()).ok().hash(&mut hasher);
    }
    (
        program.metadata()?.modified()?,
        program,
        std::env::current_dir()?,
        settings,
        &tools.own,
        rustix::process::geteuid(),
    )
        .hash(&mut hasher);
    command.hash_clusters(&mut hasher);
    Ok(std::env::temp_dir().join(format!("{PREFIX}{:x}", hasher.finish())))
}

fn is_ours(folder: &std::path::Path) -> bool {
    folder
        .symlink_metadata()
        .is_ok_and(|it| it.is_dir() && it.uid() == rustix::process::geteuid().as_raw() && it.mode() & 0o077 == 0)
}

/// Returns the run's exit code. Ending this process ends the run too.
pub async fn run(command: Repeatable<'_>, tools: &Tools, idle: Duration) -> Result<u8> {
    command.check(tools).await?;
    Interrupts::listen()?.guard(hand_over(home_for(command, tools)?, tools, idle)).await.unwrap_or_else(Ok)
}

async fn hand_over(home: PathBuf, tools: &Tools, idle: Duration) -> Result<u8> {
    let mut server = None::<std::process::Child>;
    let too_long = || Problem::new("the temporary folder's path is too long for a socket; set TMPDIR to a shorter one");
    std::os::unix::net::SocketAddr::from_pathname(home.join("socket")).map_err(|_| too_long())?;
    let poll = Poll::new("the warm process to listen", STARTING);
    let mut stream = loop {
        fs::DirBuilder::new().mode(0o700).create(&home).ok();
        ensure!(is_ours(&home) || !home.exists(), "{} is not this user's private folder", home.display());
        if let Ok(stream) = UnixStream::connect(home.join("socket")).await {
            break BufReader::new(stream);
        }
        if server.as_mut().is_none_or(|it| it.try_wait().is_ok_and(|ended| ended.is_some())) {
            let mut command = std::process::Command::new(std::env::current_exe()?);
            command.arg("keep-warm").arg(&home).arg(humantime::format_duration(idle).to_string()).process_group(0);
            command.envs(tools.own.iter().map(|folder| ("FENCECHECK_BIN_DIR", folder)));
            server = Some(command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?);
        }
        poll.again().await?;
    };
    stream.write_all(format!("{}\n", json!(std::env::args().collect::<Vec<_>>())).as_bytes()).await?;
    let mut lines = stream.lines();
    while let Some(line) = lines.next_line().await? {
        match serde_json::from_str::<(Option<Stream>, Value)>(&line)? {
            (Some(stream), text) => print_to(stream, text.as_str().unwrap_or_default()),
            (None, code) => return Ok(serde_json::from_value(code)?),
        }
    }
    bail!("the warm process ended in the middle of the run; run it again")
}

/// Ends each of this user's warm processes, and returns how many there were.
pub async fn stop_all(only_count: bool) -> Result<usize> {
    let mut count = 0;
    for entry in fs::read_dir(std::env::temp_dir())?.flatten() {
        if !entry.file_name().to_string_lossy().starts_with(PREFIX) || !is_ours(&entry.path()) {
            continue;
        }
        let is_running = File::open(entry.path().join("lock")).is_ok_and(|lock| lock.try_lock().is_err());
        count += usize::from(is_running);
        match UnixStream::connect(entry.path().join("socket")).await {
            _ if only_count => {}
            Ok(mut stream) => {
                stream.write_all(b"[]\n").await?;
                // It closes the socket once its control planes are gone.
                BufReader::new(stream).lines().next_line().await.ok();
            }
            Err(_) if !is_running => drop(fs::remove_dir_all(entry.path())),
            Err(_) => {}
        }
    }
    Ok(count)
}

/// The warm process.
pub async fn serve(home: PathBuf, tools: &Tools, mut idle: Duration) -> Result<u8> {
    let lock = File::create(home.join("lock"))?;
    if lock.try_lock().is_err() {
        return Ok(0);
    }
    fs::remove_file(home.join("socket")).ok();
    let (listener, mut interrupts) = (UnixListener::bind(home.join("socket"))?, Interrupts::listen()?);
    let (mut pool, mut last, working_folder) = (None, None, std::env::current_dir()?);
    let serving = async {
        while let Ok(accepted) = tokio::time::timeout(idle, listener.accept()).await {
            let stream = accepted?.0.into_std()?;
            let (replies, mut requests) = (stream.try_clone()?, BufReader::new(UnixStream::from_std(stream)?).lines());
            let Some(line) = requests.next_line().await? else { continue };
            let words: Vec<String> = serde_json::from_str(&line)?;
            last = Some(replies.try_clone()?);
            // Another folder may have taken that path since the last run.
            std::env::set_current_dir(&working_folder)?;
            fencecheck_output::forget_secrets();
            let Ok(arguments) = Arguments::try_parse_from(words) else { break };
            let Some(command) = Repeatable::of(&arguments.command) else { break };
            idle = command.repeating().warm.unwrap_or(idle);
            let mut relay = relay_to(replies);
            tokio::select! {
                code = command.run(tools, &mut pool, &[]) => relay.end(code),
                // A run that is cut off leaves its cluster in no known state.
                _ = requests.next_line() => break,
            }
            last = None;
            pool.as_mut().context("no run has started a cluster")?.reset().await;
        }
        anyhow::Ok(())
    };
    interrupts.guard(serving).await.ok();
    drop((listener, pool));
    fs::remove_dir_all(&home).ok();
    drop(last);
    Ok(0)
}
