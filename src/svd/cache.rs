//! Parsed files on disk: a stamp, an index, its packed fields, and a checksum of those three.

use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};

use super::index::Index;
use crate::base::files;

/// Raise it with any change to `Index` or to what the parser puts in one.
const FORMAT: u32 = 3;
const FILE_LIMIT: u64 = 64 << 20;

/// What an index was made from, and by.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    format: u32,
    program: String,
    path: Vec<u8>,
    size: u64,
    modified_ns: u128,
}

impl Stamp {
    pub fn of(path: &Path) -> Option<Self> {
        let metadata = path.metadata().ok()?;
        let since_epoch = metadata.modified().ok()?.duration_since(UNIX_EPOCH);
        Some(Self {
            format: FORMAT,
            program: env!("CARGO_PKG_VERSION").into(),
            path: path.as_os_str().as_encoded_bytes().to_vec(),
            size: metadata.len(),
            modified_ns: since_epoch.unwrap_or_else(|before| before.duration()).as_nanos(),
        })
    }
}

/// Named by the path alone, so that a new index replaces a stale one.
pub fn place(folder: &Path, svd: &Path) -> PathBuf {
    let path_hash = crc32fast::hash(svd.as_os_str().as_encoded_bytes());
    folder.join(format!("{}.{path_hash:08x}.index", files::name_of(svd)))
}

/// `None` if it is absent, stale or damaged.
pub fn load(place: &Path, stamp: &Stamp) -> Option<Index> {
    let mut bytes = files::read(place, FILE_LIMIT).ok()?;
    let (body, _) = bytes.split_last_chunk().filter(|(body, sum)| crc32fast::hash(body).to_le_bytes() == **sum)?;
    let (_, rest) = postcard::take_from_bytes::<Stamp>(body).ok().filter(|(stored, _)| stored == stamp)?;
    let (mut index, packed) = postcard::take_from_bytes::<Index>(rest).ok()?;
    let (start, end) = (body.len() - packed.len(), body.len());
    bytes.truncate(end);
    bytes.drain(..start);
    index.packed = bytes;
    Some(index)
}

/// A failure only means that the next process parses the file again.
pub fn store(place: &Path, stamp: &Stamp, index: &Index) {
    if let Ok(mut bytes) = postcard::to_stdvec(&(stamp, index)) {
        bytes.extend_from_slice(&index.packed);
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        let _ = files::write_whole(place, &bytes);
    }
}
