//! A stream's log file: rotated, never cut or deleted, and known by its first line so that no other file is touched.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::base::{ErrorKind, Failure};

const HEADER: &[u8] = b"# stlink-witness log\n";
const FILE_LIMIT: u64 = 4 << 20;

/// What a result says of a log.
#[derive(Debug, Clone)]
pub struct LogState {
    pub path: PathBuf,
    /// Why writing has stopped.
    pub error: Option<String>,
    /// It goes on at the end of an earlier log.
    pub is_continued: bool,
    /// How many full files lie beside it.
    pub older_files: usize,
}

#[derive(Debug)]
pub(super) struct Log {
    pub state: LogState,
    /// The stream is in the file up to this cursor.
    pub written: u64,
    file: Option<File>,
    room: u64,
}

impl Log {
    /// Creates the file, or goes on at the end of an earlier log.
    pub fn open(path: &Path, from: u64) -> Result<Self, Failure> {
        let state = LogState { path: path.to_owned(), error: None, is_continued: path.exists(), older_files: 0 };
        let mut log = Self { state, written: from, file: None, room: 0 };
        log.check_all_ours().and_then(|()| log.open_file()).map_err(|error| {
            Failure::new(ErrorKind::FileUnusable, format!("cannot log to {}: {error}", path.display()))
                .next("Give `save_to` a new file in a folder that exists.")
        })?;
        Ok(log)
    }

    pub fn append(&mut self, bytes: &[u8]) {
        if self.state.error.is_none()
            && let Err(error) = self.write(bytes)
        {
            (self.state.error, self.file) = (Some(error.to_string()), None);
        }
    }

    pub fn note(&mut self, what: &str) {
        self.append(format!("\n# {} {what}\n", humantime::format_rfc3339_millis(SystemTime::now())).as_bytes());
    }

    fn write(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            if self.room == 0 {
                self.rotate()?;
            }
            let (now, later) = bytes.split_at(bytes.len().min(self.room as usize));
            self.file.iter_mut().try_for_each(|file| file.write_all(now))?;
            self.room -= now.len() as u64;
            bytes = later;
        }
        Ok(())
    }

    /// The file itself for 0, then `.1`, `.2` and so on, each older than the last.
    fn generation(&self, age: usize) -> PathBuf {
        let mut name = self.state.path.clone().into_os_string();
        if age > 0 {
            name.push(format!(".{age}"));
        }
        name.into()
    }

    /// Counts the older files. Rotation fills the first free name after them, and touches no later one.
    fn check_all_ours(&mut self) -> io::Result<()> {
        for age in 0.. {
            let path = self.generation(age);
            let is_ours = match path.symlink_metadata() {
                Err(error) if error.kind() == io::ErrorKind::NotFound && age == 0 => continue,
                Err(error) if error.kind() == io::ErrorKind::NotFound => break,
                metadata => metadata?.is_file() && has_header(&path)?,
            };
            if !is_ours {
                return Err(io::Error::other(format!("{} exists and is not a log of ours", path.display())));
            }
            self.state.older_files = age;
        }
        Ok(())
    }

    fn open_file(&mut self) -> io::Result<()> {
        let is_new = !self.state.path.exists();
        let mut file = File::options().append(true).create_new(is_new).open(&self.state.path)?;
        // On Windows a lock would keep readers out too.
        if cfg!(unix) && matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock)) {
            return Err(io::Error::other("another stream is being written to it"));
        }
        if is_new {
            file.write_all(HEADER)?;
        }
        self.room = FILE_LIMIT.saturating_sub(file.metadata()?.len());
        self.file = Some(file);
        Ok(())
    }

    fn rotate(&mut self) -> io::Result<()> {
        self.state.older_files = 0;
        self.check_all_ours()?;
        self.state.older_files += 1;
        for age in (0..self.state.older_files).rev().filter(|&age| self.generation(age).exists()) {
            fs::rename(self.generation(age), self.generation(age + 1))?;
        }
        self.open_file()
    }
}

fn has_header(path: &Path) -> io::Result<bool> {
    let mut first = Vec::new();
    File::open(path)?.take(HEADER.len() as u64).read_to_end(&mut first)?;
    Ok(first == HEADER)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_files_are_capped_and_one_that_appears_later_is_not_rotated_away() {
        let folder = tempfile::tempdir().unwrap();
        let mut log = Log::open(&folder.path().join("uart.log"), 0).unwrap();
        log.append(&vec![b'x'; 5 * FILE_LIMIT as usize]);
        let files = crate::base::files::entries(folder.path());
        assert_eq!((files.len(), &log.state.error), (6, &None));
        assert!(files.iter().all(|file| file.metadata().unwrap().len() <= FILE_LIMIT));

        fs::write(log.generation(6), "notes").unwrap();
        log.append(&vec![b'x'; FILE_LIMIT as usize]);
        assert!(log.state.error.as_ref().unwrap().contains("not a log of ours"));
        assert_eq!(fs::read(log.generation(6)).unwrap(), b"notes");
    }
}
