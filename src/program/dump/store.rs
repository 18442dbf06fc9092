//! Putting a dump on disk, whole or not at all, beside any older one.

use std::io;
use std::path::{Path, PathBuf};

use super::FILE_LIMIT;
use super::read::is_dump;
use crate::base::{ErrorKind, Failure, captures, drafts, files};

/// Whether a dump is at `path`. Fails if anything else is.
pub fn holds_dump(path: &Path) -> Result<bool, Failure> {
    match path.symlink_metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        Err(error) => Err(unwritable(path, &error)),
        Ok(found) if found.is_file() && files::read(path, FILE_LIMIT).is_ok_and(|file| is_dump(&file)) => Ok(true),
        Ok(_) => Err(Failure::new(ErrorKind::FileUnusable, format!("{} exists and is not a dump", path.display()))
            .next("Give a new file name.")),
    }
}

/// Returns the new name of the dump that was at `path`.
pub fn store(path: &Path, bytes: &[u8]) -> Result<Option<PathBuf>, Failure> {
    let draft = drafts::file_in(path.parent().unwrap_or(Path::new("."))).and_then(|draft| drafts::filled(draft, bytes));
    let has_older = holds_dump(path)?;
    draft.and_then(|draft| captures::place(draft, path, has_older)).map_err(|error| unwritable(path, &error))
}

fn unwritable(path: &Path, error: &io::Error) -> Failure {
    Failure::new(ErrorKind::FileUnusable, format!("cannot write {}: {error}", path.display()))
        .next("Give a path in a folder that you can write to.")
}
