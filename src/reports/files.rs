//! Files for what is too long for a result.

use std::time::{SystemTime, UNIX_EPOCH};

use crate::base::settings::Settings;
use crate::base::{drafts, files};

const KEPT: usize = 20;

/// Saves `bytes`, and returns where. The last few such files are kept.
pub fn bulk_file(settings: &Settings, name: &str, bytes: &[u8]) -> Option<String> {
    let folder = settings.results_folder();
    let mut older = files::entries(&folder);
    // A draft is another call's, being written.
    older.retain(|path| !drafts::is_draft(path));
    for old in &older[..older.len().saturating_sub(KEPT - 1)] {
        let _ = std::fs::remove_file(old);
    }
    let path = folder.join(format!("{}-{name}", SystemTime::now().duration_since(UNIX_EPOCH).ok()?.as_micros()));
    files::write_whole(&path, bytes).ok().map(|()| path.display().to_string())
}
