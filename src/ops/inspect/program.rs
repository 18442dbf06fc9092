//! An ELF and its names, parsed once for each build.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, SystemTime};

use super::in_background;
use crate::base::{Failure, files, locked};
use crate::program::code::{Functions, Lines, Locator};
use crate::program::image::{self, Image, Sparse};
use crate::program::stack::Unwinder;
use crate::program::variables::DebugInfo;

const PROGRAMS_KEPT: usize = 4;
/// Up to that of SecureFault.
const FAULT_VECTORS: u32 = 8;
/// File times are coarse: a file this young can change again and keep its stamp.
const SETTLING_TIME: Duration = Duration::from_secs(2);

/// The most recently used is last.
static LOADED: Mutex<Vec<Loaded>> = Mutex::new(Vec::new());

#[derive(Clone)]
struct Loaded {
    path: PathBuf,
    stamp: Option<Stamp>,
    program: Arc<Program>,
}

#[derive(Clone, Copy, PartialEq)]
struct Stamp {
    len: u64,
    changed: SystemTime,
    inode: u64,
}

pub struct Program {
    pub image: Image,
    /// The bytes that a target must hold to be running this build.
    pub constant: Sparse,

    pub(super) checksum: u32,
    /// The file that it was loaded from.
    pub(super) path: Option<PathBuf>,
    names: OnceLock<Result<DebugInfo, Failure>>,
    functions: OnceLock<Option<Functions>>,
}

impl Program {
    pub async fn load(path: PathBuf) -> Result<Arc<Self>, Failure> {
        in_background(move || {
            // Taken before the file is read: a change meanwhile then makes it stale.
            let stamp = Stamp::of(&path);
            let known = locked(&LOADED).iter().find(|known| known.path == path).cloned();
            let program = match known {
                Some(known) if stamp.is_some() && known.stamp == stamp => known.program,
                known => Self::read(&path, known.map(|known| known.program))?,
            };
            let mut loaded = locked(&LOADED);
            loaded.retain(|known| known.path != path);
            if loaded.len() == PROGRAMS_KEPT {
                loaded.remove(0);
            }
            loaded.push(Loaded { path, stamp, program: program.clone() });
            Ok(program)
        })
        .await
    }

    pub fn of(image: Image) -> Arc<Self> {
        Self::from_file(image, None)
    }

    /// Whether this is the build whose file had `checksum`.
    pub fn is_build(&self, checksum: u32) -> bool {
        self.checksum == checksum
    }

    fn from_file(image: Image, path: Option<PathBuf>) -> Arc<Self> {
        let (constant, checksum) = (image.constant_bytes(), image.elf_checksum());
        Arc::new(Self { constant, checksum, path, image, names: OnceLock::new(), functions: OnceLock::new() })
    }

    /// Its symbols, which cost far less than its debug information. `None` unless it is an ELF.
    pub fn functions(&self) -> Option<&Functions> {
        self.functions.get_or_init(|| self.image.parsed().as_ref().map(Functions::load)).as_ref()
    }

    /// One that gives bare addresses, where there is no ELF.
    pub(super) fn unwinder_of(program: Option<&Self>) -> Result<Unwinder<'_>, Failure> {
        program.filter(|program| program.image.elf().is_some()).map_or_else(|| Ok(Unwinder::default()), Self::unwinder)
    }

    /// Its variables. They are indexed at the first use.
    pub async fn names(self: &Arc<Self>) -> Result<&DebugInfo, Failure> {
        if self.names.get().is_none() {
            let program = self.clone();
            in_background(move || program.parse_names().map(drop)).await?;
        }
        self.parse_names()
    }

    /// This may parse the file, so it is for use [`in_background`].
    pub fn unwinder(&self) -> Result<Unwinder<'_>, Failure> {
        let table = self.image.vector_table(|address| address);
        let vector = |number: u32| self.image.bytes.word(table?.address.checked_add(4 * number)?);
        let unwinder = Unwinder::new(self.image.elf().unwrap_or_default(), self.parse_names()?);
        Ok(unwinder.with_vectors((0..FAULT_VECTORS).map_while(vector).collect()))
    }

    /// This reads every line table, so it is for use [`in_background`].
    pub fn lines(&self) -> Result<Lines, Failure> {
        Ok(Lines::load(self.parse_names()?, |address| self.image.has_code_at(address)))
    }

    pub fn locator<'a>(&'a self, lines: &'a Lines) -> Result<Locator<'a>, Failure> {
        let (names, functions) = (self.parse_names()?, self.functions().unwrap_or(Functions::NONE));
        Ok(Locator { elf: self.image.elf().unwrap_or_default(), names, functions, lines })
    }

    /// This may parse the file, so it is for use [`in_background`].
    pub fn parse_names(&self) -> Result<&DebugInfo, Failure> {
        let names = self.names.get_or_init(|| DebugInfo::of(self.image.shared_elf()));
        names.as_ref().map_err(Failure::clone)
    }

    fn read(path: &Path, earlier: Option<Arc<Self>>) -> Result<Arc<Self>, Failure> {
        let data = files::read(path, image::FILE_LIMIT)?;
        if let Some(unchanged) = earlier.filter(|earlier| earlier.image.elf() == Some(&data)) {
            return Ok(unchanged);
        }
        Ok(Self::from_file(Image::parse(data, &files::name_of(path))?, Some(path.to_owned())))
    }
}

impl Stamp {
    /// `None` if only the content can tell whether the file has changed.
    fn of(path: &Path) -> Option<Self> {
        let metadata = path.metadata().ok()?;
        // A copy can keep its modification time, but not the time of its inode's change.
        #[cfg(unix)]
        let (changed, inode) = {
            use std::os::unix::fs::MetadataExt;
            let since = Duration::new(metadata.ctime().try_into().ok()?, metadata.ctime_nsec().try_into().ok()?);
            (SystemTime::UNIX_EPOCH.checked_add(since)?, metadata.ino())
        };
        #[cfg(not(unix))]
        let (changed, inode) = (metadata.modified().ok()?, 0);
        (changed.elapsed().ok()? > SETTLING_TIME).then_some(Self { len: metadata.len(), changed, inode })
    }
}
