//! What the bench says: its event log, with the board at each moment that a debugger read it.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use serde::Deserialize;
use serde_json::Value;
use stlink_witness_sim::{CoreTruth, Segment};

use crate::models::DHCSR;
use crate::programs::Program;

/// The boot ROM's addresses, where the old program goes on under `start-ignored`.
pub const OLD_PROGRAM: Range<u32> = 0x1FF0_0000..0x1FF1_0000;

#[derive(Clone)]
pub struct Moment {
    pub core: CoreTruth,
    /// What a debugger read just then.
    pub read: Option<Range<u32>>,
    /// Most moments share these with the one before.
    regions: Rc<Vec<(u32, Rc<Vec<u8>>)>>,
}

impl Moment {
    pub fn regions(&self) -> impl Iterator<Item = (u32, &[u8])> {
        self.regions.iter().map(|(start, bytes)| (*start, &bytes[..]))
    }

    pub fn bytes(&self, address: u32, len: usize) -> Option<&[u8]> {
        self.regions().find_map(|(start, bytes)| bytes.get(address.checked_sub(start)? as usize..)?.get(..len))
    }

    #[track_caller]
    pub fn word(&self, address: u32) -> u32 {
        let bytes = self.bytes(address, 4).unwrap_or_else(|| panic!("{address:#x} is not followed"));
        u32::from_le_bytes(bytes.try_into().unwrap())
    }

    pub fn reads(&self, address: u32) -> bool {
        self.read.as_ref().is_some_and(|read| read.contains(&address))
    }

    pub fn is_halted(&self) -> bool {
        self.core.state == "halted"
    }

    pub fn is_faulted(&self) -> bool {
        self.core.state == "locked up" || (3..=6).contains(&self.core.exception)
    }

    pub fn is_executing(&self) -> bool {
        matches!(&*self.core.state, "running" | "sleeping") && !self.is_faulted()
    }

    pub fn has_breakpoint_at(&self, pc: u32) -> bool {
        self.bytes(pc, 2).is_some_and(|instruction| instruction[1] == 0xBE)
    }

    pub fn holds(&self, program: &Program) -> bool {
        let is_equal = |part: Range<u32>| self.bytes(part.start, part.len()) == Some(program.bytes_at(part));
        // The variants differ near their ends.
        program.fixed_parts().into_iter().rev().all(is_equal)
    }

    /// Whether the board holds this program and the core is in it, however it fares there.
    pub fn is_in(&self, program: &Program) -> bool {
        let CoreTruth { pc, vtor, .. } = self.core;
        let is_there = match pc {
            0xE000_0000.. => vtor == program.origin,
            _ if OLD_PROGRAM.contains(&pc) => {
                self.bytes(OLD_PROGRAM.start, program.bytes.len()) == Some(&program.bytes)
            }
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
    pub moment: Option<Moment>,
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

    /// The program did it to itself.
    pub fn is_trouble(&self) -> bool {
        matches!(&*self.kind, "fault" | "lockup") || self.is_own_reset()
    }

    pub fn is_read(&self) -> bool {
        self.moment.as_ref().is_some_and(|moment| moment.read.is_some())
    }

    pub fn reads_core_state(&self) -> bool {
        self.moment.as_ref().is_some_and(|moment| moment.reads(DHCSR))
    }

    pub fn changes_flash(&self) -> bool {
        matches!(&*self.kind, "erase" | "write") && self.text("memory").ends_with("flash")
    }
}

pub fn moments(events: &[Event]) -> impl DoubleEndedIterator<Item = &Moment> + Clone {
    events.iter().filter_map(|event| event.moment.as_ref())
}

/// All that the console sent.
pub fn sent(events: &[Event]) -> String {
    events.iter().filter(|event| event.kind == "console").map(|event| event.text("text")).collect()
}

/// What of that got as far as the probe's port.
pub fn delivered(events: &[Event]) -> String {
    events.iter().filter(|event| event.fields["lost"] == false).map(|event| event.text("text")).collect()
}

#[derive(Deserialize)]
struct TruthLine {
    read: Option<(u32, u32)>,
    core: CoreTruth,
    changed: Vec<Segment>,
    ms: u64,
}

pub struct Log {
    file: BufReader<File>,
    line: String,
    serial: String,
    outside_reset_due: bool,
    regions: Rc<Vec<(u32, Rc<Vec<u8>>)>>,
    /// Those of the board under test, and those of no board.
    pub events: Vec<Event>,
    pub elsewhere: Vec<Event>,
}

impl Log {
    pub fn of(bench: &Path, serial: &str, followed: &[(u32, usize)]) -> Log {
        Log {
            file: BufReader::new(File::open(bench.join("events.jsonl")).unwrap()),
            line: String::new(),
            serial: serial.to_owned(),
            outside_reset_due: false,
            regions: Rc::new(followed.iter().map(|&(address, len)| (address, Rc::new(vec![0; len]))).collect()),
            events: Vec::new(),
            elsewhere: Vec::new(),
        }
    }

    pub fn catch_up(&mut self) {
        while self.file.read_line(&mut self.line).unwrap() > 0 && self.line.ends_with('\n') {
            let line = std::mem::take(&mut self.line);
            if line.contains(r#""event":"truth""#) {
                self.add_moment(serde_json::from_str(&line).unwrap());
            } else {
                self.add(serde_json::from_str(&line).unwrap());
            }
        }
    }

    fn add(&mut self, fields: Value) {
        let kind = fields["event"].as_str().unwrap().to_owned();
        if fields["serial"].as_str().is_some_and(|serial| serial != self.serial) {
            return self.elsewhere.push(Event { kind, fields, from_outside: false, moment: None });
        }
        let from_outside = match &*kind {
            "reset" => std::mem::take(&mut self.outside_reset_due) && fields["cause"] == "pin",
            "halt" => self.events.last().is_some_and(|last| last.kind == "reset" && last.from_outside),
            _ => false,
        };
        self.outside_reset_due |= kind == "mishap" && (fields["kind"] == "reset" || fields["kind"] == "reflash");
        self.events.push(Event { kind, fields, from_outside, moment: None });
    }

    fn add_moment(&mut self, TruthLine { read, core, changed, ms }: TruthLine) {
        for Segment { address, bytes } in changed {
            // Regions may overlap, and each tells of its own change.
            for (start, region) in Rc::make_mut(&mut self.regions) {
                let Some(offset) = address.checked_sub(*start).map(|offset| offset as usize) else { continue };
                if offset + bytes.len() <= region.len() {
                    Rc::make_mut(region)[offset..][..bytes.len()].copy_from_slice(&bytes);
                }
            }
        }
        let read = read.map(|(address, len)| address..address.saturating_add(len));
        let moment = Some(Moment { core, read, regions: self.regions.clone() });
        self.events.push(Event {
            kind: "truth".into(),
            fields: serde_json::json!({"ms": ms}),
            from_outside: false,
            moment,
        });
    }
}
