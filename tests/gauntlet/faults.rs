//! Choosing what goes wrong: quirks for an episode, and a fault for a call.

use std::time::Duration;

use fastrand::Rng;
use stlink_witness_sim::Mishap;

use crate::programs::{Behaviour, Program, Shelf};

/// The tools work under these, or seem to.
pub const SUBTLE_QUIRKS: [&str; 32] = [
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
];
/// Little gets past these, so they last for one call. The last two block a tool until they are cleared.
const BLUNT_QUIRKS: [&str; 6] = ["same-word", "stuck-probe", "old-firmware", "unknown-part", "hang", "write-waits"];

/// Goes through the list in turn, so that a run has each quirk on each model.
pub fn quirks(rng: &mut Rng, turn: usize) -> Vec<&'static str> {
    let mut quirks = vec![SUBTLE_QUIRKS[turn % SUBTLE_QUIRKS.len()]];
    quirks.extend(rng.choice(SUBTLE_QUIRKS).filter(|_| rng.bool()));
    quirks
}

#[derive(Clone)]
pub enum Fault {
    /// After so many steps of ST's tools.
    AtStep(u32, Mishap),
    /// So long after the request.
    After(Duration, Mishap),
    JustBefore(Mishap),
    Cancel(Duration),
    KillGdb(Duration),
    Quirk(&'static str),
}

impl Fault {
    /// `steps` is about how many the call takes. A hang is worth its time only where the tools' time-out is short.
    pub fn pick(rng: &mut Rng, shelf: &Shelf, steps: u32, may_hang: bool) -> Fault {
        let delay = Duration::from_millis(rng.u64(..40 + 3 * u64::from(steps.min(100))));
        let step = rng.u32(..steps.max(1));
        let of_board = match rng.u8(..3) {
            0 => Mishap::Unplug,
            1 => Mishap::Reset,
            _ => reflash(shelf, shelf.pick(rng, |program| is_for_flash(shelf, program))),
        };
        match rng.u8(..100) {
            0..10 => Fault::Cancel(delay),
            10..18 => Fault::JustBefore(of_board),
            18..24 => Fault::After(delay, of_board),
            _ if steps == 0 => Fault::After(delay, of_board),
            24..28 if steps >= 100 => Fault::KillGdb(2 * delay),
            28..33 => Fault::Quirk(BLUNT_QUIRKS[rng.usize(..if may_hang { 6 } else { 4 })]),
            33..40 if may_hang => Fault::AtStep(step, Mishap::Hang),
            24..52 => Fault::AtStep(step, Mishap::Kill),
            52..66 => {
                Fault::AtStep(step, Mishap::CutOutput { after_bytes: rng.usize(..if steps == 1 { 700 } else { 90 }) })
            }
            _ => Fault::AtStep(step, of_board),
        }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Fault::AtStep(_, mishap) | Fault::After(_, mishap) | Fault::JustBefore(mishap) => mishap.name(),
            Fault::Cancel(_) => "cancel",
            Fault::KillGdb(_) => "kill GDB",
            Fault::Quirk(_) => "passing quirk",
        }
    }

    pub fn describe(&self) -> String {
        match self {
            Fault::AtStep(step, _) => format!("{} at step {step}", self.name()),
            Fault::JustBefore(_) => format!("{} just before", self.name()),
            Fault::After(delay, _) | Fault::Cancel(delay) | Fault::KillGdb(delay) => {
                format!("{} after {delay:?}", self.name())
            }
            Fault::Quirk(name) => format!("quirk {name}"),
        }
    }
}

/// A part that does not boot from flash gets a RAM build there, as data.
pub fn is_for_flash(shelf: &Shelf, program: &Program) -> bool {
    program.in_ram != shelf.model.boots_from_flash() && program.behaviour != Behaviour::Tasks
}

pub fn reflash(shelf: &Shelf, program: &Program) -> Mishap {
    Mishap::Reflash { address: shelf.model.flash, bytes: program.bytes.clone() }
}
