//! A probe's list of breakpoints, in its folder, where other processes find it.
//!
//! It holds names, which outlast a new build. Nothing of it is ever left set in the core.

use std::path::PathBuf;

use super::{Probe, Sealed};
use crate::base::locks::unusable;
use crate::base::{ErrorKind, Failure, files};

const FILE_LIMIT: u64 = 1 << 20;

/// The list as it was read from its file.
pub struct Kept {
    pub names: Vec<String>,
    pub(super) _sealed: Sealed,
}

fn path(probe: &Probe) -> PathBuf {
    probe.folder().join("breakpoints.txt")
}

pub fn read(probe: &Probe) -> Result<Kept, Failure> {
    let bytes = match files::read(&path(probe), FILE_LIMIT) {
        Err(failure) if failure.kind == ErrorKind::FileMissing => Vec::new(),
        outcome => outcome?,
    };
    let text = files::decode_text(&bytes);
    Ok(Kept { names: text.lines().filter(|line| !line.is_empty()).map(str::to_owned).collect(), _sealed: Sealed })
}

/// Replaces the list, and reads it back.
pub fn store(probe: &Probe, names: &[String]) -> Result<Kept, Failure> {
    let path = path(probe);
    files::write_whole(&path, names.join("\n").as_bytes())
        .map_err(|error| unusable(format!("cannot write {}: {error}", path.display())))?;
    read(probe)
}
