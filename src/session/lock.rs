//! The lock by which processes take turns at a probe.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::base::locks::{attempt, for_children, open, poll, unusable};
use crate::base::{Call, Detail, ErrorKind, Failure, ProbeSerial};

const PROBE_WAIT: Duration = Duration::from_secs(10);
const HOLD_MARK: &str = ", which holds it until it is released";

/// How long a holder keeps the probe.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tenure {
    OneCall,
    UntilReleased,
}

/// This process's claim on a probe. The lock file has one byte until the claim is given up in good order.
#[derive(Debug)]
pub(super) struct ProbeLock {
    /// Closed first, so that whoever gets `file` next finds it free.
    for_children: File,
    file: File,
    /// Apart from the lock file, which Windows would not let others read.
    holder_file: PathBuf,
    /// The last holder, if it died.
    pub abandoned_by: Option<String>,
}

impl ProbeLock {
    pub async fn take(folder: &Path, serial: &ProbeSerial, call: &Call) -> Result<Self, Failure> {
        let (path, holder_file) = (folder.join("lock"), folder.join("holder"));
        let file = open(&path)?;
        let holder = || std::fs::read_to_string(&holder_file).unwrap_or_default();
        // A hold lasts until someone releases it, so it is not worth waiting for.
        let try_for = |file: &File| {
            attempt(file.try_lock())
                .map(|taken| taken.map(|()| true))
                .or_else(|| holder().ends_with(HOLD_MARK).then_some(Ok(false)))
        };
        // Whoever waits has this lock, so that a process with many calls cannot take turn after turn.
        let next_turn = open(&folder.join("next"))?;
        let both = async {
            poll(|| try_for(&next_turn)).await?;
            match poll(|| try_for(&file)).await? {
                true => poll(|| for_children(&file, &path)).await.map(Some).map_err(unshared),
                false => Ok(None),
            }
        };
        if let Some(for_children) = call.within(PROBE_WAIT, both).await?.transpose()?.flatten() {
            let abandoned_by = file.metadata().is_ok_and(|found| found.len() > 0).then(holder);
            let lock = Self { for_children, file, holder_file, abandoned_by };
            lock.begin_use(&call.caller);
            return Ok(lock);
        }
        Err(Self::refusal(folder, serial))
    }

    pub fn refusal(folder: &Path, serial: &ProbeSerial) -> Failure {
        let holder = std::fs::read_to_string(folder.join("holder")).ok().filter(|holder| !holder.is_empty());
        let holder = holder.unwrap_or_else(|| "another process".into());
        Failure::new(ErrorKind::ProbeBusy, format!("probe {serial} is in use by {holder}"))
            .next("Call again when that has finished. release_probe ends a hold, whichever process has it.")
            .with(Detail::HeldBy(holder))
    }

    pub fn is_taken(folder: &Path) -> bool {
        open(&folder.join("lock")).is_ok_and(|file| file.try_lock().is_err())
    }

    /// Whether its holder is at work, as against keeping the probe open between calls.
    pub fn is_in_use(folder: &Path) -> bool {
        Self::is_taken(folder) && folder.join("lock").metadata().is_ok_and(|found| found.len() > 0)
    }

    /// Whether another process is waiting for it.
    pub fn is_wanted(&self) -> bool {
        File::open(self.holder_file.with_file_name("next")).is_ok_and(|file| file.try_lock().is_err())
    }

    pub fn begin_use(&self, caller: &str) {
        let _ = self.file.set_len(1);
        self.sign(caller, Tenure::OneCall);
    }

    /// If we die from here on, nothing is left half done.
    pub fn rest(&self) {
        let _ = self.file.set_len(0);
    }

    pub fn sign(&self, caller: &str, tenure: Tenure) {
        let text = format!(
            "process {} for {caller}{}",
            std::process::id(),
            if tenure == Tenure::UntilReleased { HOLD_MARK } else { "" }
        );
        // Not emptied first: ext4 then starts writing the file to disk as it is closed.
        let file = File::options().write(true).create(true).truncate(false).open(&self.holder_file);
        // Without it another process is told less, and still kept out.
        let _ =
            file.and_then(|mut file| file.write_all(text.as_bytes()).and_then(|()| file.set_len(text.len() as u64)));
    }

    /// A handle that keeps the lock for as long as a child has it open.
    pub fn share(&self) -> Result<File, Failure> {
        self.for_children.try_clone().map_err(unshared)
    }
}

fn unshared(error: std::io::Error) -> Failure {
    unusable(format!("cannot share the probe's lock: {error}"))
}

impl Drop for ProbeLock {
    fn drop(&mut self) {
        self.rest();
    }
}
