//! What the bench says: its event log, and the board at one moment.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::path::Path;

use serde_json::Value;
use stlink_witness_sim::{Control, CoreTruth};

use crate::programs::{Behaviour, Program, Shelf};

/// Where the old program goes on under `start-ignored`.
pub const OLD_PROGRAM: Range<u32> = 0x1FF0_0000..0x1FF1_0000;

pub struct Moment {
    pub core: CoreTruth,
    /// Those that could be read.
    pub regions: Vec<(u32, Vec<u8>)>,
}

impl Moment {
    pub fn now(control: &Control, serial: &str, shelf: &Shelf) -> Moment {
        let core = control.core(serial).unwrap();
        let mut wanted = shelf.in_use.clone();
        wanted.extend(OLD_PROGRAM.contains(&core.pc).then_some((OLD_PROGRAM.start, shelf.in_use[0].1)));
        wanted.extend(shelf.model.debug_registers().map(|register| (register.address, 4)));
        let read = |(address, len)| Some((address, control.read_memory(serial, address, len).ok()?));
        Moment { core, regions: wanted.into_iter().filter_map(read).collect() }
    }

    pub fn bytes(&self, address: u32, len: usize) -> Option<&[u8]> {
        self.regions.iter().find_map(|(start, bytes)| bytes.get(address.checked_sub(*start)? as usize..)?.get(..len))
    }

    pub fn word(&self, address: u32) -> Option<u32> {
        Some(u32::from_le_bytes(self.bytes(address, 4)?.try_into().ok()?))
    }

    pub fn is_halted(&self) -> bool {
        self.core.state == "halted"
    }

    pub fn is_faulted(&self) -> bool {
        self.core.state == "locked up" || (3..=6).contains(&self.core.exception)
    }

    pub fn has_breakpoint_at(&self, pc: u32) -> bool {
        self.bytes(pc, 2).is_some_and(|instruction| instruction[1] == 0xBE)
    }

    pub fn holds(&self, program: &Program) -> bool {
        let Some(found) = self.bytes(program.origin, program.bytes.len()) else { return false };
        let live = program.live_data();
        let mut pairs = program.span().zip(found.iter().zip(&program.bytes));
        // The variants differ at their ends.
        found.last() == program.bytes.last() && pairs.all(|(at, (found, own))| found == own || live.contains(&at))
    }

    /// Whether the board holds this program and the core is in it, however it fares there.
    pub fn is_in(&self, program: &Program) -> bool {
        let CoreTruth { pc, vtor, .. } = self.core;
        let is_there = match pc {
            0xE000_0000.. => vtor == program.origin,
            _ if self.bytes(OLD_PROGRAM.start, program.bytes.len()) == Some(&program.bytes) => true,
            _ => program.span().contains(&pc),
        };
        is_there && self.holds(program)
    }
}

/// A line of events.jsonl.
pub struct Event {
    pub kind: String,
    pub fields: Value,
    /// It is the reset that belongs to a mishap, or the halt of a vector catch at that reset.
    pub from_outside: bool,
}

impl Event {
    pub fn number(&self, field: &str) -> u32 {
        self.fields[field].as_u64().unwrap() as u32
    }

    pub fn text(&self, field: &str) -> &str {
        self.fields[field].as_str().unwrap_or_default()
    }

    pub fn is_own_reset(&self) -> bool {
        self.kind == "reset" && matches!(self.text("cause"), "software" | "watchdog")
    }

    pub fn is_reset_by_tool(&self) -> bool {
        self.kind == "reset" && !self.is_own_reset() && !self.from_outside
    }

    /// The first line of a program that behaves so.
    pub fn is_boot_of(&self, behaviour: Behaviour) -> bool {
        self.kind == "console" && self.text("text").contains(&format!("boot of <{behaviour:?} in "))
    }

    pub fn changes_flash(&self) -> bool {
        matches!(&*self.kind, "erase" | "write") && self.text("memory").ends_with("flash")
    }
}

pub struct Log {
    file: BufReader<File>,
    line: String,
    outside_reset_due: bool,
    pub events: Vec<Event>,
}

impl Log {
    pub fn of(bench: &Path) -> Log {
        let file = BufReader::new(File::open(bench.join("events.jsonl")).unwrap());
        Log { file, line: String::new(), outside_reset_due: false, events: Vec::new() }
    }

    /// Reads what is new, and returns how many events there are.
    pub fn catch_up(&mut self) -> usize {
        while self.file.read_line(&mut self.line).unwrap() > 0 && self.line.ends_with('\n') {
            let fields: Value = serde_json::from_str(&std::mem::take(&mut self.line)).unwrap();
            let kind = fields["event"].as_str().unwrap().to_owned();
            let from_outside = match &*kind {
                "reset" => std::mem::take(&mut self.outside_reset_due) && fields["cause"] == "pin",
                "halt" => self.events.last().is_some_and(|last| last.kind == "reset" && last.from_outside),
                _ => false,
            };
            self.outside_reset_due |= kind == "mishap" && (fields["kind"] == "reset" || fields["kind"] == "reflash");
            self.events.push(Event { kind, fields, from_outside });
        }
        self.events.len()
    }
}

/// The command line of a live process that runs a program of the bench's install.
pub fn tool_process(bench: &Path, pid: &str) -> Option<String> {
    let line = String::from_utf8(std::fs::read(format!("/proc/{pid}/cmdline")).ok()?).ok()?;
    Path::new(line.split('\0').next()?).starts_with(bench).then(|| line.replace('\0', " "))
}

/// All of them, with their IDs.
pub fn tool_processes(bench: &Path) -> Vec<(i32, String)> {
    let names = std::fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    names.filter_map(|pid| Some((pid.parse().ok()?, tool_process(bench, &pid)?))).collect()
}
