//! Files for what is too long for a result.

use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::base::settings::Settings;
use crate::base::{drafts, files};

/// A path that a result gave is to last a working session, and a script that runs for days must not fill the disk.
const ROOM: u64 = 256 << 20;
/// What a smaller file counts as, which bounds their number.
const LEAST_SIZE: u64 = 64 << 10;

/// Saves `bytes`, and returns where. The oldest such files go once they no longer fit.
pub fn bulk_file(settings: &Settings, name: &str, bytes: &[u8]) -> Option<String> {
    let path = bulk_path(settings, name, bytes.len() as u64)?;
    files::write_whole(&path, bytes).ok().map(|()| path.display().to_string())
}

/// A new name among those files, with room made for `size` bytes.
pub fn bulk_path(settings: &Settings, name: &str, size: u64) -> Option<PathBuf> {
    let folder = settings.results_folder();
    let mut older = files::entries(&folder);
    // A draft is another call's, being written.
    older.retain(|path| !drafts::is_draft(path));
    let mut taken = LEAST_SIZE.max(size);
    for old in older.iter().rev() {
        taken = taken.saturating_add(old.metadata().map_or(0, |metadata| metadata.len()).max(LEAST_SIZE));
        if taken > ROOM {
            let _ = std::fs::remove_file(old);
        }
    }
    Some(folder.join(format!("{}-{name}", SystemTime::now().duration_since(UNIX_EPOCH).ok()?.as_micros())))
}
