//! The GDB server's log file, the only record of why a core stopped: the server clears DFSR once
//! it has read it.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;

use crate::base::pattern;

/// The lowest level that has the DFSR line.
pub(super) const LEVEL: &str = "16";
/// The line comes just before the stop reply, so only the end of a long wait's log is read.
const TAIL: u64 = 1 << 20;

/// DFSR at each stop. A reset logs the register from another function, and is no stop.
pub fn halt_reasons(log: &str) -> Vec<u32> {
    let line = pattern!(r"Device_GetHaltReason\(\): +NVIC_DFSR_REG = 0x([0-9A-Fa-f]{8})");
    line.captures_iter(log).filter_map(|found| u32::from_str_radix(&found[1], 16).ok()).collect()
}

/// What a log gains from now on.
pub struct LogCursor {
    path: PathBuf,
    start: u64,
}

impl LogCursor {
    pub(super) fn at_end_of(path: PathBuf) -> Self {
        Self { start: path.metadata().map_or(0, |metadata| metadata.len()), path }
    }

    pub fn last_halt_reason(&self) -> Option<u32> {
        let (mut file, mut bytes) = (File::open(&self.path).ok()?, Vec::new());
        let start = self.start.max(file.metadata().ok()?.len().saturating_sub(TAIL));
        file.seek(SeekFrom::Start(start)).ok()?;
        file.take(2 * TAIL).read_to_end(&mut bytes).ok()?;
        halt_reasons(&String::from_utf8_lossy(&bytes)).pop()
    }
}
