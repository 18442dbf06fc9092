//! Erases and writes that no call saw to their end.
//!
//! An empty file lies beside the backup from before the erase until the read-back. The call at work
//! keeps it locked, so one that can be locked was left behind.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use super::backup;

use crate::base::{ProbeSerial, files};
use crate::reports::InterruptedWrite;
use crate::session::Session;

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

/// At the end of a call: an unfinished change on the probe that it used or `named`.
/// It is reported again until a call that reached the target has `succeeded`, as a failure may be its doing.
pub fn interrupted_write(session: &Session, named: Option<ProbeSerial>, succeeded: bool) -> Option<InterruptedWrite> {
    let (log, settings) = (session.log().clone(), &session.host.settings);
    let (serial, own) = (log.probe.or(named)?, log.backup.map(|path| path.with_extension(EXTENSION)));
    let is_abandoned = |mark: &Path| {
        File::open(mark).is_ok_and(|file| !matches!(file.try_lock_shared(), Err(std::fs::TryLockError::WouldBlock)))
    };
    let mut marks = files::entries(&backup::folder(settings, &serial));
    marks.retain(|path| {
        path.extension().is_some_and(|found| found == EXTENSION) && Some(path) != own.as_ref() && is_abandoned(path)
    });
    marks.sort_by_key(|mark| mark.metadata().and_then(|metadata| metadata.modified()).ok());
    // The later ones saved what the first left.
    let backup = marks.first()?.with_extension("hex");
    let note = "An earlier call began to erase or write flash and never read it back, so flash may have been left \
                partly changed. verify_firmware checks it. If the probe is still on that board, flash_firmware with \
                this backup puts the old contents back.";

    if succeeded && log.reached_for_target {
        marks.iter().for_each(|mark| drop(std::fs::remove_file(mark)));
    }
    Some(InterruptedWrite { backup: Some(backup.display().to_string()), note: Some(note) })
}
