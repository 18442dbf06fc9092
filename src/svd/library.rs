//! The SVD files of an install, each read when it is first needed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::cache::{self, Stamp};
use super::index::Index;
use super::parse;
use crate::base::{Advice, ErrorKind, Failure, When, files, locked};

/// ST's largest has 24 MB.
const FILE_LIMIT: u64 = 96 << 20;

/// Files by the name that the `svd` argument gives them.
pub(super) type Listing = BTreeMap<String, PathBuf>;

#[derive(Debug, Default)]
pub struct Library {
    folders: Vec<PathBuf>,
    cache_folder: PathBuf,
    loaded: Mutex<BTreeMap<PathBuf, (Stamp, Arc<Index>)>>,
}

impl Library {
    /// Touches no file. The default library has no folders, and so only the built-in core registers.
    pub fn new(folders: Vec<PathBuf>, cache_folder: PathBuf) -> Self {
        Self { folders, cache_folder, loaded: Mutex::default() }
    }

    /// Only a file listed here is ever opened, so no name can lead out of the folders.
    pub(super) fn list(&self) -> Listing {
        let mut listing = Listing::new();
        for folder in &self.folders {
            for (prefix, inside) in [("", ""), ("Core/", "Core"), ("Core/", "Cores")] {
                for path in files::entries(&folder.join(inside)) {
                    if let Some(stem) = without_extension(&files::name_of(&path)) {
                        listing.entry(format!("{prefix}{stem}")).or_insert(path);
                    }
                }
            }
        }
        listing
    }

    pub(super) fn load(&self, name: &str, path: &Path) -> Result<Arc<Index>, Failure> {
        // Taken before the file is read: a change meanwhile then makes the index stale.
        let Some(stamp) = Stamp::of(path) else { return read(name, path).map(Arc::new) };
        if let Some((_, index)) = locked(&self.loaded).get(path).filter(|(known, _)| *known == stamp) {
            return Ok(index.clone());
        }
        let place = cache::place(&self.cache_folder, path);
        let index = Arc::new(match cache::load(&place, &stamp) {
            Some(index) => index,
            None => read(name, path).inspect(|index| cache::store(&place, &stamp, index))?,
        });
        locked(&self.loaded).insert(path.to_owned(), (stamp, index.clone()));
        Ok(index)
    }
}

/// `None` unless the name ends in `.svd`.
pub(super) fn without_extension(name: &str) -> Option<&str> {
    name.rsplit_once('.').filter(|(_, extension)| extension.eq_ignore_ascii_case("svd")).map(|(stem, _)| stem)
}

fn read(name: &str, path: &Path) -> Result<Index, Failure> {
    let unusable =
        |problem| Failure::new(ErrorKind::FileUnusable, format!("{} cannot be used: {problem}", path.display()));
    files::read(path, FILE_LIMIT)
        .and_then(|bytes| parse::index(name, &files::decode_text(&bytes)).map_err(unusable))
        .map_err(|failure| {
            failure.next(
                Advice::new("Reinstall ST's tools, or name another file with svd.")
                    .when(When::NotTaken("svd"), "Reinstall ST's tools."),
            )
        })
}
