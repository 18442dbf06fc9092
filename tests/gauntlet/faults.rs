//! Choosing what goes wrong: quirks for an episode, and a fault for a call.

use std::time::Duration;

use fastrand::Rng;
use stlink_witness_sim::Mishap;

use crate::programs::Program;
use crate::shelves::{Shelf, TABLE};
use crate::support::rig::engine;

/// The tools work under these, or seem to.
pub const SUBTLE_QUIRKS: [&str; 36] = [
    "start-ignored",
    "load-ignored",
    "write-ignored",
    "write-corrupts",
    "reset-ignored",
    "resume-ignored",
    "stale-console",
    "garbled-console",
    "console-unwired",
    "stale-dcache",
    "zeros-in-sleep",
    "nap",
    "dbgmcu-unclocked",
    "flash-alias",
    "boot0-high",
    "no-stlink-server",
    "hotplug-write-fails",
    "write-fails",
    "flash-boot",
    "odd-serial",
    "halt-outlasts-programmer",
    "reset-bit-consumed",
    "one-gdb-client",
    "chain-continues",
    "write-ends-chain",
    "short-chains",
    "byte-writes-padded",
    "reads-capped",
    "low-power-debug",
    "low-power-debug-undone",
    "swo-log-buffered",
    "windows-text",
    "meter-overflow",
    "meter-drops-sample",
    "meter-unpowered",
    "i2c-sda-low",
];
/// Those among them that leave a core, or what is read of it, other than the tools say.
pub const HARSH_QUIRKS: [&str; 12] = [
    "start-ignored",
    "reset-ignored",
    "resume-ignored",
    "stale-dcache",
    "zeros-in-sleep",
    "nap",
    "no-stlink-server",
    "halt-outlasts-programmer",
    "reset-bit-consumed",
    "one-gdb-client",
    "low-power-debug",
    "low-power-debug-undone",
];
/// Little gets past these, so they last for one call. The last two block a tool until they are cleared.
const BLUNT_QUIRKS: [&str; 6] = ["same-word", "stuck-probe", "old-firmware", "unknown-part", "hang", "write-waits"];

/// Goes through the list in turn, so that a run has each quirk on each model.
pub fn quirks(rng: &mut Rng, turn: usize) -> Vec<&'static str> {
    let mut quirks = vec![SUBTLE_QUIRKS[turn % SUBTLE_QUIRKS.len()]];
    quirks.extend(rng.choice(SUBTLE_QUIRKS).filter(|_| rng.bool()));
    quirks
}

/// When a fault strikes. Only a call that takes no steps has one by the clock, which does not replay exactly.
#[derive(Clone, Copy, Debug)]
pub enum When {
    JustBefore,
    AtStep(u32),
    After(Duration),
}

/// What the gauntlet itself does in the middle of a call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Act {
    Cancel,
    /// GDB, or OpenOCD.
    KillDebugger,
    /// With no daemon, that is the process which does the work.
    KillClient,
    /// Another client reads the same board.
    OtherClient,
}

#[derive(Clone)]
pub enum Fault {
    Mishap(When, Mishap),
    Act(When, Act),
    Quirk(&'static str),
}

impl Fault {
    /// `steps` is about how many the call takes. A hang is worth its time only where the tools' time-out is short.
    pub fn pick(rng: &mut Rng, shelf: &Shelf, steps: u32, may_hang: bool) -> Fault {
        let of_board = match rng.u8(..4) {
            0 => Mishap::Unplug,
            1 => Mishap::Reset,
            2 => reflash_one_byte(rng, shelf, None),
            _ => reflash(shelf, shelf.pick(rng, |program| shelf.is_for_flash(program))),
        };
        let when = if steps == 0 {
            When::After(Duration::from_millis(rng.u64(..100)))
        } else {
            When::AtStep(rng.u32(..steps))
        };
        match rng.u8(..100) {
            0..8 => Fault::Act(when, Act::Cancel),
            8..15 => Fault::Mishap(When::JustBefore, of_board),
            _ if steps == 0 => Fault::Mishap(when, of_board),
            15..21 => Fault::Act(when, Act::KillClient),
            21..27 => Fault::Act(when, Act::OtherClient),
            27..32 => Fault::Quirk(BLUNT_QUIRKS[rng.usize(..if may_hang { 6 } else { 4 })]),
            32..36 if may_hang => Fault::Mishap(when, Mishap::Hang),
            36..40 if steps >= 100 => Fault::Act(when, Act::KillDebugger),
            32..50 => kill(when),
            50..60 => {
                Fault::Mishap(when, Mishap::CutOutput { after_bytes: rng.usize(..if steps == 1 { 700 } else { 90 }) })
            }
            _ => Fault::Mishap(when, of_board),
        }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Fault::Mishap(_, Mishap::ReflashOneByte { .. }) => "reflash of one byte",
            Fault::Mishap(_, mishap) => mishap.name(),
            Fault::Act(_, Act::Cancel) => "cancel",
            Fault::Act(_, Act::KillDebugger) => "kill debugger",
            Fault::Act(_, Act::KillClient) => "kill client",
            Fault::Act(_, Act::OtherClient) => "other client",
            Fault::Quirk(_) => "passing quirk",
        }
    }

    pub fn describe(&self) -> String {
        match self {
            Fault::Mishap(when, Mishap::ReflashOneByte { address, flipped }) => {
                format!("reflash with {flipped:#x} flipped at {address:#x} {when:?}")
            }
            Fault::Mishap(when, _) | Fault::Act(when, _) => format!("{} {when:?}", self.name()),
            Fault::Quirk(name) => format!("quirk {name}"),
        }
    }
}

/// Of whichever program takes that step. The bench can kill only its own stand-ins.
pub fn kill(when: When) -> Fault {
    if engine() == "st" { Fault::Mishap(when, Mishap::Kill) } else { Fault::Act(when, Act::KillDebugger) }
}

pub fn reflash(shelf: &Shelf, program: &Program) -> Mishap {
    Mishap::Reflash { address: shelf.model.flash, bytes: program.bytes.clone() }
}

/// Any bit of any byte that `program`, or one like it, has in flash, or else of the far table.
pub fn reflash_one_byte(rng: &mut Rng, shelf: &Shelf, program: Option<&Program>) -> Mishap {
    let len = program.unwrap_or_else(|| shelf.pick(rng, |program| shelf.is_for_flash(program))).bytes.len();
    let (start, len) = if rng.u8(..6) == 0 { (shelf.table(), TABLE.len()) } else { (shelf.model.flash, len) };
    Mishap::ReflashOneByte { address: start + rng.u32(..len as u32), flipped: 1 << rng.u8(..8) }
}
