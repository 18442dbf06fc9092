//! The ELF that was last loaded on a probe's target or seen to run there. Other processes find it in the probe's folder.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Host, Probe, loaded};
use crate::base::files;

const FILE: &str = "elf.json";
const FILE_LIMIT: u64 = 64 << 10;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Remembered {
    /// The user's own file, which may be another build by now.
    pub path: PathBuf,
    pub checksum: u32,
}

impl Remembered {
    pub fn of(probe: &Probe) -> Option<Self> {
        serde_json::from_slice(&files::read(&probe.folder().join(FILE), FILE_LIMIT).ok()?).ok()
    }

    /// Our copy of that build, if it was we who loaded it.
    pub fn copy(&self, probe: &Probe) -> Option<PathBuf> {
        loaded::with_checksum(&probe.folder(), self.checksum).map(|copy| copy.path)
    }
}

/// Whether any probe has one, which needs no list of the probes.
pub fn is_any(host: &Host) -> bool {
    files::entries(&host.settings.run_folder).iter().any(|folder| folder.join(FILE).exists())
}

pub fn note(probe: &Probe, path: &Path, checksum: u32) {
    let folder = probe.folder();
    let Some(path) = std::path::absolute(path).ok().filter(|_| !loaded::is_copy(&folder, path)) else { return };
    let latest = Remembered { path, checksum };
    if Remembered::of(probe).as_ref() != Some(&latest)
        && let Ok(text) = serde_json::to_vec(&latest)
    {
        // An older one that stays is checked against the target like any other.
        let _ = files::write_whole(&folder.join(FILE), &text);
    }
}
