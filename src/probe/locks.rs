//! Locks that hold between processes. The system drops them when their last holder ends.

use std::fs::{File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::sync::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard};

use super::{Errand, Station};
use crate::base::{ErrorKind, Failure, ProbeSerial};

const POLL_INTERVAL: Duration = Duration::from_millis(10);
const PROBE_WAIT: Duration = Duration::from_secs(10);
/// Every other call queues behind a waiting listing, so it may not use up their time.
const LISTING_WAIT: Duration = Duration::from_secs(20);
const HOLD_MARK: &str = ", which keeps a GDB server on it";

/// This process's claim on a probe. The lock file has one byte until the claim is given up in good order.
#[derive(Debug)]
pub(super) struct ProbeLock {
    file: File,
    /// Apart from the lock file, which Windows would not let others read.
    holder_file: PathBuf,
    /// The last holder, if it died.
    pub abandoned_by: Option<String>,
}

impl ProbeLock {
    pub async fn take(folder: &Path, serial: &ProbeSerial, errand: &Errand) -> Result<Self, Failure> {
        let (file, holder_file) = (open(&folder.join("lock"))?, folder.join("holder"));
        let holder = || std::fs::read_to_string(&holder_file).unwrap_or_default();
        // A hold lasts until someone releases it, so it is not worth waiting for.
        let try_for =
            |file: &File| attempt(file.try_lock()).or_else(|| holder().ends_with(HOLD_MARK).then_some(Ok(false)));
        // Whoever waits has this lock, so that a process with many calls cannot take turn after turn.
        let next_turn = open(&folder.join("next"))?;
        let both = async {
            poll(|| try_for(&next_turn)).await?;
            poll(|| try_for(&file)).await
        };
        if errand.within(PROBE_WAIT, both).await?.transpose()? == Some(true) {
            let abandoned_by = file.metadata().is_ok_and(|found| found.len() > 0).then(holder);
            let _ = file.set_len(1);
            let lock = Self { file, holder_file, abandoned_by };
            lock.sign(&errand.caller, false);
            return Ok(lock);
        }
        Err(Self::refusal(folder, serial))
    }

    pub fn refusal(folder: &Path, serial: &ProbeSerial) -> Failure {
        let holder = std::fs::read_to_string(folder.join("holder")).ok().filter(|holder| !holder.is_empty());
        let holder = holder.unwrap_or_else(|| "another process".into());
        Failure::new(ErrorKind::ProbeBusy, format!("probe {serial} is in use by {holder}"))
            .next("Call again when that has finished. release_probe ends a hold, whichever process has it.")
            .with("held_by", holder)
    }

    pub fn is_taken(folder: &Path) -> bool {
        open(&folder.join("lock")).is_ok_and(|file| file.try_lock().is_err())
    }

    pub fn sign(&self, caller: &str, holding: bool) {
        let text = format!("process {} for {caller}{}", std::process::id(), if holding { HOLD_MARK } else { "" });
        // Not emptied first: ext4 then starts writing the file to disk as it is closed.
        let file = File::options().write(true).create(true).truncate(false).open(&self.holder_file);
        // Without it another process is told less, and still kept out.
        let _ =
            file.and_then(|mut file| file.write_all(text.as_bytes()).and_then(|()| file.set_len(text.len() as u64)));
    }

    /// A handle that keeps the lock for as long as a child has it open.
    pub fn share(&self) -> std::io::Result<File> {
        self.file.try_clone()
    }
}

impl Drop for ProbeLock {
    fn drop(&mut self) {
        let _ = self.file.set_len(0);
    }
}

/// Leave to use the USB bus beside other launches.
pub(super) struct UsbShare {
    _here: OwnedRwLockReadGuard<()>,
    _elsewhere: File,
}

/// Leave to use the USB bus alone.
pub(super) struct UsbAlone {
    _here: OwnedRwLockWriteGuard<()>,
    _elsewhere: File,
}

impl Station {
    pub(super) async fn share_usb(&self, errand: &Errand) -> Result<UsbShare, Failure> {
        let file = open(&self.settings.run_folder.join("listing.lock"))?;
        let both = async { (self.usb.clone().read_owned().await, poll(|| attempt(file.try_lock_shared())).await) };
        let (here, locked) = errand.within(Duration::MAX, both).await?.ok_or_else(|| {
            Failure::new(ErrorKind::ProbeBusy, "a probe listing did not end in time").next("Call again.")
        })?;
        locked.map(|_| UsbShare { _here: here, _elsewhere: file })
    }

    pub(super) async fn take_usb(&self, errand: &Errand) -> Result<UsbAlone, Failure> {
        let file = open(&self.settings.run_folder.join("listing.lock"))?;
        let both = async { (self.usb.clone().write_owned().await, poll(|| attempt(file.try_lock())).await) };
        let (here, locked) = errand.within(LISTING_WAIT, both).await?.ok_or_else(|| {
            Failure::new(ErrorKind::ProbeBusy, "probes cannot be listed while one is in use, and one still is")
                .next("Give probe_serial, which needs no listing, or call again later.")
        })?;
        locked.map(|_| UsbAlone { _here: here, _elsewhere: file })
    }
}

/// Waits for the lock at `path`, which lasts as long as the file is open.
pub(super) async fn exclusive(path: &Path) -> Result<File, Failure> {
    let file = open(path)?;
    poll(|| attempt(file.try_lock())).await.map(|_| file)
}

fn open(path: &Path) -> Result<File, Failure> {
    let folder = path.parent().map_or(Ok(()), std::fs::create_dir_all);
    let file = folder.and_then(|()| File::options().read(true).write(true).create(true).truncate(false).open(path));
    file.map_err(|error| unusable(format!("cannot open {}: {error}", path.display())))
}

/// `None` while someone else has the lock.
fn attempt(outcome: Result<(), TryLockError>) -> Option<Result<bool, Failure>> {
    match outcome {
        Ok(()) => Some(Ok(true)),
        Err(TryLockError::WouldBlock) => None,
        Err(TryLockError::Error(error)) => Some(Err(unusable(format!("cannot lock a file: {error}")))),
    }
}

/// For what the system offers no way to await.
pub(super) async fn poll<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    loop {
        match attempt() {
            Some(outcome) => return outcome,
            None => tokio::time::sleep(POLL_INTERVAL).await,
        }
    }
}

pub(super) fn unusable(message: String) -> Failure {
    Failure::new(ErrorKind::FileUnusable, message)
        .next("Set STLINK_MCP_STATE_DIR to a writable local folder with free space.")
}
