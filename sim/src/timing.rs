//! How long the stand-ins take. `docs/bench.md` gives the source of each figure.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::link::{Operation, Tool};
use crate::model::{Family, Model};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
pub enum Timing {
    /// As fast as this machine allows
    #[default]
    None,
    /// The delays published for ST's programs on Linux
    Measured,
}

impl Timing {
    pub(crate) fn spend(self, delay: Duration) {
        if self == Timing::Measured {
            std::thread::sleep(delay);
        }
    }
}

pub const GDB_SERVER_START: Duration = Duration::from_millis(300);
pub const DAEMON_START_BY_PROGRAMMER: Duration = Duration::from_secs(30);
pub const CONNECT_TO_SILENT_PORT: Duration = Duration::from_secs(30);
const SHARING: Duration = Duration::from_millis(320);

const PROGRAMMER_ACCESS: Duration = Duration::from_micros(310);
const PROGRAMMER_KB: Duration = Duration::from_millis(8);
const GDB_SERVER_ACCESS: Duration = Duration::from_millis(1);
/// 550 KB a second.
const GDB_SERVER_KB: Duration = Duration::from_micros(1818);
/// A second for 128 KB.
const ERASE_KB: Duration = Duration::from_micros(7813);

/// From the programmer's start to its first command.
pub fn connect(model: &Model, shared: bool) -> Duration {
    let plain = Duration::from_millis(match model.family {
        Family::H7 => 120,
        Family::N6 => 1100,
        _ => 100,
    });
    if shared { plain + SHARING } else { plain }
}

pub fn listing(a_probe_is_held: bool, shared: bool) -> Duration {
    Duration::from_millis(match (a_probe_is_held, shared) {
        (false, _) => 1400,
        (true, true) => 5300,
        (true, false) => 11_300,
    })
}

fn for_bytes(each_kb: Duration, bytes: usize) -> Duration {
    each_kb.mul_f64(bytes as f64 / 1024.0)
}

/// One USB command to an ST-LINK, with this much data.
pub fn probe_command(bytes: usize) -> Duration {
    GDB_SERVER_ACCESS + for_bytes(GDB_SERVER_KB, bytes)
}

pub fn erasing(bytes: usize) -> Duration {
    for_bytes(ERASE_KB, bytes)
}

pub fn programming(bytes: usize) -> Duration {
    for_bytes(PROGRAMMER_KB, bytes)
}

pub fn operation(tool: Tool, model: &Model, operation: &Operation) -> Duration {
    let access = |bytes| match tool {
        Tool::Programmer => PROGRAMMER_ACCESS + for_bytes(PROGRAMMER_KB, bytes),
        Tool::GdbServer | Tool::Direct => probe_command(bytes),
    };
    match operation {
        // The stand-ins poll with these, which no user waits for.
        Operation::Status | Operation::Trace { .. } => Duration::ZERO,
        Operation::Read { len, .. } => access(*len),
        Operation::Write(segment) => access(segment.bytes.len()),
        Operation::StartLoader => Duration::from_millis(if model.family == Family::H7 { 1150 } else { 350 }),
        Operation::Erase { sectors } => {
            let erased = model.flash.all_sectors().filter(|sector| sectors.contains(&sector.number));
            erasing(erased.map(|sector| sector.len as usize).sum())
        }
        Operation::Program(segments) => programming(segments.iter().map(|each| each.bytes.len()).sum()),
        _ => access(0),
    }
}
