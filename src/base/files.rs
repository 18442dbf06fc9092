//! Reading the files that users name, and writing ours so that they are whole or absent.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use tempfile::NamedTempFile;

use super::{ErrorKind, Failure, drafts};

pub fn home() -> Option<PathBuf> {
    directories::BaseDirs::new().map(|dirs| dirs.home_dir().to_owned())
}

/// Replaces a leading `~` with the home folder.
pub fn expand_home(text: &str) -> PathBuf {
    match (Path::new(text).strip_prefix("~"), home()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => PathBuf::from(text),
    }
}

/// Reads a regular file of at most `limit` bytes. A FIFO or device could block for ever.
pub fn read(path: &Path, limit: u64) -> Result<Vec<u8>, Failure> {
    let shown = path.display();
    let unreadable = |error: io::Error| match error.kind() {
        io::ErrorKind::NotFound => Failure::new(ErrorKind::FileMissing, format!("{shown} does not exist"))
            .next("Check the path, and that the file has been built or saved."),
        _ => Failure::new(ErrorKind::FileUnusable, format!("cannot read {shown}: {error}")),
    };
    let metadata = path.metadata().map_err(unreadable)?;
    if !metadata.is_file() {
        return Err(Failure::new(ErrorKind::FileUnusable, format!("{shown} is not a regular file"))
            .next("Give the path of the file itself."));
    }
    if metadata.len() > limit {
        let message = format!("{shown} has {} bytes; the limit is {limit}", metadata.len());
        return Err(Failure::new(ErrorKind::FileUnusable, message).next("Check that this is the file meant."));
    }
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(metadata.len() as usize).map_err(|error| unreadable(error.into()))?;
    File::open(path).and_then(|file| file.take(limit).read_to_end(&mut bytes)).map_err(unreadable)?;
    Ok(bytes)
}

/// UTF-8, or what a byte order mark says. Bytes that are not text become U+FFFD.
pub fn decode_text(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// Writes a file that only its owner can read, through a draft that is synced and then renamed.
pub fn write_whole(path: &Path, bytes: &[u8]) -> io::Result<()> {
    write_through(drafts::file_in, path, bytes)
}

/// As [`write_whole`], with the permissions of any new file: for what the user passes on.
pub fn write_ordinary(path: &Path, bytes: &[u8]) -> io::Result<()> {
    write_through(drafts::ordinary_file_in, path, bytes)
}

fn write_through(draft_in: fn(&Path) -> io::Result<NamedTempFile>, path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    std::fs::create_dir_all(folder)?;
    drafts::place(drafts::filled(draft_in(folder)?, bytes)?, path, true)?;
    // The rename is durable only once the folder is synced; not every system can do that.
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
    Ok(())
}

/// The entries of a folder, sorted; none if it cannot be read.
pub fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> =
        std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// The time now, in a form that sorts and that suits a file name.
pub fn time_stamp() -> String {
    stamp_of(SystemTime::now())
}

pub(super) fn stamp_of(time: SystemTime) -> String {
    // The formatter fails on a time outside the years 1970 to 9999, which a file can have.
    let latest = SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(253_402_300_799);
    humantime::format_rfc3339_seconds(time.clamp(SystemTime::UNIX_EPOCH, latest)).to_string().replace(':', "")
}

/// The last component of a path, as text.
pub fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
