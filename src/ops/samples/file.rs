//! The file that the caller wants the samples in.

use std::io;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::{csv, plot};
use crate::base::{ErrorKind, Failure, captures, drafts, files};

/// More than the largest table that we write.
const FILE_LIMIT: u64 = 256 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileFormat {
    Csv,
    Png,
}

impl FileFormat {
    pub fn of(path: &Path) -> Option<Self> {
        let extension = path.extension()?;
        [Self::Csv, Self::Png].into_iter().find(|format| extension.eq_ignore_ascii_case(format.extension()))
    }

    pub fn extension(self) -> &'static str {
        match self {
            Self::Csv => "csv",
            Self::Png => "png",
        }
    }
}

#[derive(Debug, Clone)]
pub struct Destination {
    pub path: PathBuf,
    pub format: FileFormat,
}

impl Destination {
    /// Refuses now what [`Self::write`] would refuse once the samples are taken.
    pub fn check(&self) -> Result<(), Failure> {
        self.holds_our_file()?;
        self.draft().map(drop).map_err(|error| self.unwritable(&error))
    }

    /// The file is whole, or as it was. Returns the new name of the one that was there.
    pub fn write(&self, bytes: &[u8]) -> Result<Option<PathBuf>, Failure> {
        let unwritable = |error| self.unwritable(&error);
        let draft = self.draft().and_then(|draft| drafts::filled(draft, bytes)).map_err(unwritable)?;
        captures::place(draft, &self.path, self.holds_our_file()?).map_err(unwritable)
    }

    /// False if nothing is there, and a refusal if something else is.
    fn holds_our_file(&self) -> Result<bool, Failure> {
        let metadata = match self.path.symlink_metadata() {
            Ok(metadata) => metadata,
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
            Err(error) => return Err(self.unwritable(&error)),
        };
        let is_ours = |bytes: Vec<u8>| match self.format {
            FileFormat::Csv => csv::is_ours(&bytes),
            FileFormat::Png => plot::is_ours(&bytes),
        };
        let problem = if !(metadata.is_file() && files::read(&self.path, FILE_LIMIT).is_ok_and(is_ours)) {
            "exists and is not a file as sample_values, profile or measure_power wrote it"
        } else if metadata.permissions().readonly() {
            "is read-only"
        } else {
            return Ok(true);
        };
        Err(Failure::new(ErrorKind::FileUnusable, format!("{} {problem}, so it is left alone", self.path.display()))
            .next("Give `save_to` another name."))
    }

    fn draft(&self) -> io::Result<NamedTempFile> {
        drafts::ordinary_file_in(self.path.parent().unwrap_or(Path::new(".")))
    }

    fn unwritable(&self, error: &io::Error) -> Failure {
        Failure::new(ErrorKind::FileUnusable, format!("cannot write {}: {error}", self.path.display()))
            .next("Give `save_to` a path in a folder that exists and can be written to.")
    }
}
