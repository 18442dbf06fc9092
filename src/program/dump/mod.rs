//! The dump file: an ELF core file with a versioned note. `docs/dumps.md` specifies the format.
//!
//! Users keep these files. A field may be added if older readers can ignore it; any other change
//! needs a new version, and the old ones must stay readable.

mod read;
mod record;
mod store;
mod write;

pub use record::{CoreRecord, Device, ImageRecord, Record};
pub use store::{holds_dump, store};

use sha2::{Digest, Sha256};

use crate::cortexm::{CoreRegisters, Cpu};
use crate::program::image::Sparse;

pub const FILE_LIMIT: u64 = 64 << 20;
const VERSION: u32 = 1;
const NOTE_OWNER: &str = "STLINK-WITNESS";
const NOTE_TYPE: u32 = 0x504D_5544;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Dump {
    pub cpu: Cpu,
    pub registers: CoreRegisters,
    /// RAM, and the system registers at their addresses.
    pub memory: Sparse,
    pub record: Record,
}

/// Stands for a build: the SHA-256 of each run's address, length and bytes.
pub fn image_hash(constant: &Sparse) -> String {
    let mut hasher = Sha256::new();
    for run in constant.runs() {
        hasher.update(run.address.to_le_bytes());
        hasher.update(run.span().len.to_le_bytes());
        hasher.update(&run.bytes);
    }
    hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The CRC-32 of `file`, with the four bytes at `at`, where it is stored, taken as zero.
fn checksum(file: &[u8], at: usize) -> Option<u32> {
    let (before, rest) = file.split_at_checked(at)?;
    let mut hasher = crc32fast::Hasher::new();
    [before, &[0; 4], rest.get(4..)?].into_iter().for_each(|part| hasher.update(part));
    Some(hasher.finalize())
}
