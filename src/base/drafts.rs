//! Temporary files and folders, which a killed process leaves behind.
//!
//! Ours are told by their name. One that is in use is locked, so that no other process clears it away.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use tempfile::{Builder, NamedTempFile, TempDir};

use super::files;

const PREFIX: &str = ".stlink-witness-draft-";

/// Only its owner can read it. The folder is made if need be.
pub fn file_in(folder: &Path) -> io::Result<NamedTempFile> {
    std::fs::create_dir_all(folder)?;
    clear_abandoned(folder);
    Builder::new().prefix(PREFIX).tempfile_in(folder).map(in_use)
}

/// With the permissions of any new file, in a folder that exists.
pub fn ordinary_file_in(folder: &Path) -> io::Result<NamedTempFile> {
    clear_abandoned(folder);
    Builder::new().prefix(PREFIX).make_in(folder, |path| File::create_new(path)).map(in_use)
}

fn in_use(draft: NamedTempFile) -> NamedTempFile {
    // Where there are no locks, nothing is cleared either.
    let _ = draft.as_file().lock();
    draft
}

/// Fills `draft` and has it on disk.
pub fn filled(mut draft: NamedTempFile, bytes: &[u8]) -> io::Result<NamedTempFile> {
    draft.write_all(bytes)?;
    draft.as_file().sync_all().map(|()| draft)
}

/// Gives `draft` its name. Unless it `replaces` a file, one that has appeared there is left alone.
pub fn place(draft: NamedTempFile, path: &Path, replaces: bool) -> io::Result<()> {
    let placed = if replaces { draft.persist(path) } else { draft.persist_noclobber(path) };
    // Some file systems cannot rename without replacing.
    let placed = placed.or_else(|refused| match replaces || refused.error.kind() == io::ErrorKind::AlreadyExists {
        true => Err(refused),
        false => refused.file.persist(path),
    });
    Ok(placed.map(drop)?)
}

pub fn is_draft(path: &Path) -> bool {
    files::name_of(path).starts_with(PREFIX)
}

pub struct Folder {
    folder: TempDir,
    _lock: Option<File>,
}

impl Folder {
    pub fn new_in(parent: &Path) -> io::Result<Self> {
        std::fs::create_dir_all(parent)?;
        let folder = Builder::new().prefix(PREFIX).tempdir_in(parent)?;
        Ok(Self { _lock: File::open(folder.path()).ok().filter(|opened| opened.lock().is_ok()), folder })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

pub fn clear_abandoned(folder: &Path) {
    let is_free = |path: &Path| File::open(path).is_ok_and(|opened| opened.try_lock().is_ok());
    for path in files::entries(folder).iter().filter(|path| is_draft(path)) {
        // An empty one may be new, and about to be locked.
        let _ = match path.symlink_metadata() {
            Ok(found) if found.is_file() && found.len() > 0 && is_free(path) => std::fs::remove_file(path),
            Ok(found) if found.is_dir() && !files::entries(path).is_empty() && is_free(path) => {
                std::fs::remove_dir_all(path)
            }
            _ => Ok(()),
        };
    }
}
