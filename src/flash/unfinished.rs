//! Erases and writes that no call saw to their end.
//!
//! An empty file lies beside the backup from before the erase until the read-back. The call at work
//! keeps it locked, so one that can be locked was left behind.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::backup;
use crate::base::{ProbeSerial, files};
use crate::probe::Journal;
use crate::settings::Settings;

const EXTENSION: &str = "unfinished";

pub(super) struct Mark {
    path: PathBuf,
    _lock: File,
}

impl Mark {
    pub fn beside(backup: &Path) -> io::Result<Self> {
        let path = backup.with_extension(EXTENSION);
        let file = File::create(&path)?;
        // Where there are no locks, a write in progress is reported too.
        let _ = file.lock();
        file.sync_all()?;
        Ok(Self { path, _lock: file })
    }

    pub fn is_beside(backup: &Path) -> bool {
        backup.with_extension(EXTENSION).exists()
    }

    pub fn remove(&self) {
        let _ = std::fs::remove_file(&self.path);
    }
}

/// At the end of a call, notes the unfinished changes on the probe that it used or `named`.
/// They are noted again until a call that reached the target has `succeeded`, as a failure may be their doing.
pub fn report_unfinished(settings: &Settings, journal: &Journal, named: Option<&str>, succeeded: bool) {
    let entries = journal.entries();
    let field = |name: &str| entries.fields.get(name)?.as_str();
    let chosen = field("probe_serial").map(ProbeSerial::as_listed);
    let Some(serial) = chosen.or_else(|| ProbeSerial::parse(named?)) else { return };
    let own = field("backup").map(|path| Path::new(path).with_extension(EXTENSION));
    let is_abandoned = |mark: &Path| {
        File::open(mark).is_ok_and(|file| !matches!(file.try_lock_shared(), Err(std::fs::TryLockError::WouldBlock)))
    };
    let mut marks = files::entries(&backup::folder(settings, &serial));
    marks.retain(|path| {
        path.extension().is_some_and(|found| found == EXTENSION) && Some(path) != own.as_ref() && is_abandoned(path)
    });
    marks.sort_by_key(|mark| mark.metadata().and_then(|metadata| metadata.modified()).ok());
    // The later ones saved what the first left.
    let Some(first) = marks.first() else { return };
    let note = "An earlier call began to erase or write flash and never read it back, so flash may have been left \
                partly changed. verify_firmware checks it; flash_firmware with this backup puts the old contents back.";
    journal.note("interrupted_write", json!({"backup": first.with_extension("hex").to_string_lossy(), "note": note}));
    if succeeded && entries.reached_for_target {
        marks.iter().for_each(|mark| drop(std::fs::remove_file(mark)));
    }
}
