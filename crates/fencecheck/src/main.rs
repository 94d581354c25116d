//! The `fencecheck` program.

mod arguments;
mod base;
mod builtin;
mod cases;
mod housekeeping;
mod identity;
mod init;
mod output;
mod questions;
mod relay;
mod repeatable;
mod review;
mod scaffold;
mod selection;
mod suite;
mod warm;
mod watch;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};
use fencecheck_cluster::Tools;
use fencecheck_events::Exit;
use fencecheck_runner::faults_in;

use arguments::{Arguments, Command, Repeating};
use output::{complain, say};
use repeatable::Repeatable;
use suite::Task;

fn main() -> ExitCode {
    // A scenario's `estate` is a link to this program.
    if std::env::args_os().next().is_some_and(|name| PathBuf::from(name).ends_with("estate")) {
        return fencecheck_estate::main();
    }
    fencecheck_api::trace_to_stderr();
    let arguments: Arguments = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        Err(error) => return output::usage_error(&error),
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let code: Result<u8> = runtime.map_err(Into::into).and_then(|runtime| {
        let code: Result<u8> = runtime.block_on(dispatch(arguments));
        // An interrupted download may still be unpacking, and the cache does not need it to finish.
        runtime.shutdown_background();
        code
    });
    ExitCode::from(code.unwrap_or_else(|error| {
        let faults = faults_in(&error);
        faults.iter().for_each(|fault| complain(format!("error: {}", fault.message)));
        faults.iter().map(|fault| fault.kind).max().unwrap_or(Exit::BadInput).code()
    }))
}

async fn dispatch(Arguments { command, bin_dir }: Arguments) -> Result<u8> {
    let bin_dir: Option<PathBuf> = bin_dir.filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let tools: Result<Tools> = Tools::new(bin_dir.as_deref());
    match Repeatable::of(&command).map(|repeatable| (repeatable, repeatable.repeating())) {
        Some((command, Repeating { warm: Some(idle), .. })) => return warm::run(command, &tools?, *idle).await,
        Some((command, Repeating { watch: true, .. })) => return watch::run(command, &tools?).await,
        _ => {}
    }
    match command {
        Command::KeepWarm { home, idle } => return warm::serve(home, &tools?, idle).await,
        Command::Run { suite, how } => return suite::run(&suite, &Task::Run(&how), tools).await,
        Command::Mutate { suite, how } => return suite::run(&suite, &Task::Mutate(&how), tools).await,
        Command::Probe { suite } => return suite::run(&suite, &Task::Probe, tools).await,
        Command::Ask(question) => return questions::answer(&question, tools).await,
        Command::Check { scenarios } => selection::check(&scenarios)?,
        Command::List => selection::list()?,
        Command::Init(how) => return init::write(&how, &tools?).await,
        Command::Schema => say(format!("{:#}", fencecheck_scenario::schema())),
        Command::Doctor => return housekeeping::doctor(&tools?),
        Command::Fetch { kubernetes, all, update } => {
            let mut tools = tools?;
            tools.updates = update;
            housekeeping::fetch(&tools, &kubernetes, all).await?
        }
        Command::Clean { names, list } => housekeeping::clean(&names, list).await?,
        Command::Identity { file, connection } => identity::show(&file, connection).await?,
        Command::Completions { shell } => {
            let mut script: Vec<u8> = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "fencecheck", &mut script);
            say(String::from_utf8_lossy(&script));
        }
    }
    Ok(0)
}
