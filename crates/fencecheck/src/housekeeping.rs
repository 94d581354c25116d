//! `doctor`, `fetch` and `clean`.

use anyhow::{Result, bail};
use fencecheck_cluster::{
    DEFAULT_VERSION, Leftover, Presence, Program, Provider, Tools, VERSIONS, Want, kind_readiness,
};
use fencecheck_events::Exit;
use fencecheck_manifest::Problem;

use crate::output::say;

/// Fails only when no cluster could be had at all.
pub fn doctor(tools: &Tools) -> Result<u8> {
    let row = |name: &str, state: String| say(format!("{name:<30}{state}"));
    let show = |name: &str, program: Program, fetch: &str| {
        row(
            name,
            match tools.presence(program) {
                Presence::At(path) => path.display().to_string(),
                Presence::ToFetch => format!("not cached: fetched on first use, or now with `fencecheck fetch{fetch}`"),
                Presence::Missing(fix) => format!("missing: {fix}"),
            },
        );
    };
    row("fencecheck", format!("{} on {} {}", env!("CARGO_PKG_VERSION"), std::env::consts::OS, std::env::consts::ARCH));
    row("cache", tools.cache.display().to_string());
    if tools.has_own_server() {
        Program::servers(DEFAULT_VERSION).into_iter().for_each(|program| show(program.name(), program, ""));
    } else {
        show("etcd", Program::Etcd, "");
        for version in VERSIONS {
            show(
                &format!("Kubernetes {}", version.local),
                Program::ApiServer(version.minor),
                &format!(" --kubernetes {}", version.minor),
            );
        }
    }
    show("kubectl", Program::Kubectl, "");
    [Program::Helm, Program::Opa, Program::Tofu]
        .into_iter()
        .for_each(|program| show(program.name(), program, " --all"));
    row("kind", kind_readiness().unwrap_or_else(|error| format!("not usable: {error}")));
    let leftovers: usize = Leftover::find()?.len();
    row(
        "leftovers",
        if leftovers == 0 { "none".into() } else { format!("{leftovers}; `fencecheck clean --list` shows them") },
    );
    let chosen: Result<Provider> = Provider::choose(&Want::Auto, None, None, tools);
    row(
        "--cluster auto",
        chosen.as_ref().map_or_else(
            |error| format!("has no cluster to choose: {error}"),
            |it| format!("would choose {}", it.name()),
        ),
    );
    Ok(chosen.map_or(Exit::CouldNotTest, |_| Exit::Held).code())
}

pub async fn fetch(tools: &Tools, versions: &[String], all: bool) -> Result<()> {
    let mut asked: Vec<Option<&str>> = versions.iter().map(|version| Some(version.as_str())).collect();
    let mut programs: Vec<Program> = vec![Program::Kubectl];
    if all {
        asked.extend(VERSIONS.iter().filter(|_| !tools.has_own_server()).map(|version| Some(version.minor)));
        programs.extend([Program::Helm, Program::Opa, Program::Tofu, Program::TofuPlugins]);
    }
    for version in if asked.is_empty() { vec![None] } else { asked } {
        if let Provider::Local(minor) = Provider::choose(&Want::Local, version, None, tools)? {
            programs.extend(
                Program::servers(minor).into_iter().filter(|it| !programs.contains(it)).collect::<Vec<Program>>(),
            );
        }
    }
    programs.retain(|it| *it != Program::TofuPlugins || !matches!(tools.presence(*it), Presence::Missing(_)));
    for program in programs {
        say(tools.get(program).await?.display());
    }
    Ok(())
}

/// With no names, a kept cluster is only listed: someone may be using it.
pub async fn clean(names: &[String], only_list: bool) -> Result<()> {
    let mut leftovers: Vec<Leftover> = Leftover::find()?;
    if let Some(unknown) = names.iter().find(|name| !leftovers.iter().any(|it| it.name == **name)) {
        bail!(Problem::new(format!(
            "nothing called `{unknown}` was left here; `fencecheck clean --list` shows what was"
        )));
    }
    leftovers.retain(|it| names.is_empty() || names.contains(&it.name));
    let warm = if names.is_empty() { crate::warm::stop_all(only_list).await? } else { 0 };
    if warm > 0 {
        say(format!("{warm} warm process(es){}", if only_list { "; `fencecheck clean` ends them" } else { " ended" }));
    } else if leftovers.is_empty() {
        say("nothing was left behind");
    }
    for leftover in leftovers {
        let (name, what) = (&leftover.name, leftover.describe());
        if only_list || names.is_empty() && leftover.is_kept() {
            say(format!("{name}: {what}; `fencecheck clean {name}` removes it"));
        } else {
            leftover.remove().await?;
            say(format!("{name}: removed {what}"));
        }
    }
    Ok(())
}
