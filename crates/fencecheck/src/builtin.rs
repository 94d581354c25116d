//! The scenarios that ship in the binary, with the fence that they install.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use fencecheck_cluster::RunFolder;
use rust_embed::Embed;

#[derive(Embed)]
#[folder = "builtin/scenarios"]
#[prefix = "scenarios/"]
struct Scenarios;

#[derive(Embed)]
#[folder = "builtin/live"]
#[prefix = "live/"]
struct Live;

/// The names of the built-in scenarios.
pub fn names() -> Vec<String> {
    let name = |path: &str| Some(path.strip_prefix("scenarios/")?.strip_suffix("/scenario.yaml")?.to_owned());
    let mut names: Vec<String> = Scenarios::iter().filter_map(|path| name(&path)).collect();
    names.sort();
    names
}

/// Writes them all into a temporary folder, where programs can read them.
pub fn unpack() -> Result<RunFolder> {
    let folder: RunFolder = RunFolder::new()?;
    for name in Scenarios::iter().chain(Live::iter()) {
        let path: PathBuf = folder.path().join(&*name);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(path, Scenarios::get(&name).or_else(|| Live::get(&name)).map(|file| file.data).unwrap_or_default())?;
    }
    Ok(folder)
}
