//! Making room for a capture. The one before it may be the only record of a crash, so it is renamed and never deleted.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::{drafts, files};

/// Renames `crash.core` to `crash.<when it was written>.core`, and returns that name.
pub fn set_aside(path: &Path) -> io::Result<PathBuf> {
    let stamp = files::stamp_of(path.metadata()?.modified()?);
    let mut count = 1;
    loop {
        let mut name = path.file_stem().unwrap_or_default().to_owned();
        name.push(if count == 1 { format!(".{stamp}") } else { format!(".{stamp}-{count}") });
        let kept = path.with_file_name(name).with_added_extension(path.extension().unwrap_or_default());
        // A rename replaces whatever is there, so the name is claimed first.
        match File::create_new(&kept).map(drop) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => count += 1,
            Err(error) => return Err(error),
            Ok(()) => {
                return fs::rename(path, &kept).inspect_err(|_| drop(fs::remove_file(&kept))).map(|()| kept);
            }
        }
    }
}

/// Gives `draft` its name. If it `has_older` capture there, returns where that is now.
pub fn place(draft: NamedTempFile, path: &Path, has_older: bool) -> io::Result<Option<PathBuf>> {
    let kept = has_older.then(|| set_aside(path)).transpose()?;
    match (drafts::place(draft, path, false), kept) {
        (Err(error), Some(kept)) => Err(io::Error::other(format!("{error}; the older file is now {}", kept.display()))),
        (placed, kept) => placed.map(|()| kept),
    }
}
