//! A record of an unpacked package's programs, which shows when one has been damaged since.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::pins::Package;

const RECORD: &str = "fencecheck-seal.json";

/// How hard to look.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scrutiny {
    /// Only a file whose size or time has changed is read. A package with no record passes.
    Glance,
    /// Every file is read.
    Thorough,
}

#[derive(Deserialize, Serialize)]
struct Record {
    /// The SHA-256 of the package that they came from.
    package: String,
    programs: BTreeMap<PathBuf, Seal>,
}

#[derive(Deserialize, Serialize)]
struct Seal {
    size: u64,
    modified: (i64, i64),
    sha256: String,
}

fn sha256(path: &Path) -> std::io::Result<String> {
    let (mut file, mut hash) = (BufReader::with_capacity(1 << 20, File::open(path)?), Sha256::new());
    while let chunk @ [_, ..] = file.fill_buf()? {
        let length = chunk.len();
        hash.update(chunk);
        file.consume(length);
    }
    Ok(hex::encode(hash.finalize()))
}

fn is_a_program(metadata: &fs::Metadata) -> bool {
    metadata.is_file() && metadata.mode() & 0o100 != 0
}

/// `files` are relative to the folder.
pub(crate) fn write(folder: &Path, package: &Package, files: Vec<PathBuf>) -> std::io::Result<()> {
    let mut seals = BTreeMap::new();
    for file in files {
        if let Some(it) = folder.join(&file).symlink_metadata().ok().filter(is_a_program) {
            seals.insert(
                file.clone(),
                Seal { size: it.len(), modified: (it.mtime(), it.mtime_nsec()), sha256: sha256(&folder.join(file))? },
            );
        }
    }
    fs::write(folder.join(RECORD), serde_json::to_vec(&Record { package: package.sha256.clone(), programs: seals })?)
}

pub(crate) fn holds(folder: &Path, package: &Package, scrutiny: Scrutiny) -> bool {
    let Ok(record) = fs::read(folder.join(RECORD)) else { return folder.is_dir() && scrutiny == Scrutiny::Glance };
    let Some(mut record) = serde_json::from_slice::<Record>(&record).ok().filter(|it| it.package == package.sha256)
    else {
        return false;
    };
    let mut has_moved = false;
    let is_whole = record.programs.iter_mut().all(|(file, seal)| {
        let Some(now) = folder.join(file).metadata().ok().filter(|it| is_a_program(it) && it.len() == seal.size) else {
            return false;
        };
        let is_untouched = std::mem::replace(&mut seal.modified, (now.mtime(), now.mtime_nsec())) == seal.modified;
        has_moved |= !is_untouched;
        is_untouched && scrutiny == Scrutiny::Glance || sha256(&folder.join(file)).is_ok_and(|it| it == seal.sha256)
    });
    // A cache that was copied has new times. Noting them spares the next run the reading.
    if is_whole
        && has_moved
        && let Ok(mut new) = tempfile::NamedTempFile::new_in(folder)
    {
        let permitted = new.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644));
        if permitted.is_ok() && serde_json::to_writer(&mut new, &record).is_ok() {
            new.persist(folder.join(RECORD)).ok();
        }
    }
    is_whole
}
