//! Locks that hold between processes. The system drops them when their last holder ends.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::Duration;

use super::{ErrorKind, Failure};

const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Waits for the lock at `path`, which lasts as long as the file is open.
pub async fn exclusive(path: &Path) -> Result<File, Failure> {
    let file = open(path)?;
    poll(|| attempt(file.try_lock())).await.map(|()| file)
}

pub fn open(path: &Path) -> Result<File, Failure> {
    let folder = path.parent().map_or(Ok(()), std::fs::create_dir_all);
    let file = folder.and_then(|()| File::options().read(true).write(true).create(true).truncate(false).open(path));
    file.map_err(|error| unusable(format!("cannot open {}: {error}", path.display())))
}

/// A handle that keeps the lock on `file`, which is at `path`, for as long as any process has it open. `None` while a
/// child of an earlier holder still has one.
#[cfg(unix)]
pub fn for_children(file: &File, _path: &Path) -> Option<std::io::Result<File>> {
    Some(file.try_clone())
}

/// On Windows a lock ends with the process that took it. Sole use of a second file lasts until its last handle closes.
#[cfg(windows)]
pub fn for_children(_file: &File, path: &Path) -> Option<std::io::Result<File>> {
    use std::os::windows::fs::OpenOptionsExt;
    use windows_sys::Win32::Foundation::ERROR_SHARING_VIOLATION;
    match File::options().write(true).create(true).truncate(false).share_mode(0).open(path.with_extension("children")) {
        Err(error) if error.raw_os_error() == Some(ERROR_SHARING_VIOLATION.cast_signed()) => None,
        outcome => Some(outcome),
    }
}

/// `None` while someone else has the lock.
pub fn attempt(outcome: Result<(), TryLockError>) -> Option<Result<(), Failure>> {
    match outcome {
        Ok(()) => Some(Ok(())),
        Err(TryLockError::WouldBlock) => None,
        Err(TryLockError::Error(error)) => Some(Err(unusable(format!("cannot lock a file: {error}")))),
    }
}

/// For what the system offers no way to await.
pub async fn poll<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    loop {
        match attempt() {
            Some(outcome) => return outcome,
            None => tokio::time::sleep(POLL_INTERVAL).await,
        }
    }
}

/// A failure of a file in the state folder.
pub fn unusable(message: String) -> Failure {
    Failure::new(ErrorKind::FileUnusable, message)
        .next("Set STLINK_MCP_STATE_DIR to a writable local folder with free space.")
}
