//! The folders that a caller's files are confined to.

use std::io;
use std::path::{Path, PathBuf};

use super::files;

/// As many links as Linux follows.
const LINK_LIMIT: u32 = 40;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Roots(Vec<PathBuf>);

impl Roots {
    /// From folders that are separated as in `PATH`. An empty list is a mistake: it must not open everything.
    pub fn parse(text: &str) -> Result<Self, String> {
        let folder = |entry: PathBuf| {
            let path = files::expand_home(entry.to_string_lossy().trim());
            // A client starts its servers in a folder of its own choice.
            if !path.is_absolute() {
                return Err(format!("{entry:?} is not an absolute path"));
            }
            path.canonicalize().ok().filter(|path| path.is_dir()).ok_or_else(|| format!("{entry:?} is not a folder"))
        };
        let entries = std::env::split_paths(text.trim()).filter(|entry| !entry.as_os_str().is_empty());
        let folders: Vec<PathBuf> = entries.map(folder).collect::<Result<_, _>>()?;
        if folders.is_empty() {
            return Err("names no folder; unset it to allow every file".into());
        }
        Ok(Self(folders))
    }

    /// Where `path` leads, if that is inside a root or inside `also`. The file need not exist.
    pub fn admit(&self, path: &Path, also: Option<&Path>) -> Option<PathBuf> {
        let path = resolve(path, LINK_LIMIT)?;
        let also = also.and_then(|folder| folder.canonicalize().ok());
        self.0.iter().chain(&also).any(|root| path.starts_with(root)).then_some(path)
    }
}

impl std::fmt::Display for Roots {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&std::env::join_paths(&self.0).unwrap_or_default().to_string_lossy())
    }
}

/// `path` with no link or `..` left in it. `None` if there is no telling where it leads.
fn resolve(path: &Path, links_left: u32) -> Option<PathBuf> {
    match path.canonicalize() {
        Ok(resolved) => return Some(resolved),
        Err(error) if error.kind() == io::ErrorKind::NotFound => {}
        Err(_) => return None,
    }
    // A path that ends in `..` has no name, so a step back out of a missing folder ends here.
    let (name, folder) = (path.file_name()?, resolve(path.parent()?, links_left)?);
    let entry = folder.join(name);
    match entry.read_link() {
        // Writing to a link whose target is missing creates the target.
        Ok(target) => resolve(&folder.join(target), links_left.checked_sub(1)?),
        Err(_) => Some(entry),
    }
}
