//! `events.jsonl`: what really happened, for tests to compare with what was claimed.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use serde::Serialize;

use crate::control::CoreTruth;
use crate::segment::Segment;

#[derive(Debug, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    Launch {
        program: String,
        argv: Vec<String>,
        pid: u32,
    },
    Halt {
        pc: u32,
        /// The core ran into a BKPT instruction.
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        bkpt: bool,
    },
    Resume {
        pc: u32,
    },
    Reset {
        cause: ResetCause,
    },
    Power {
        on: bool,
    },
    Meter {
        command: String,
    },
    /// The end of an acquisition, with the true current.
    Measured {
        samples: u64,
        average_ua: f64,
    },
    Erase {
        address: u32,
        bytes: u32,
        memory: &'static str,
    },
    Write {
        address: u32,
        bytes: usize,
        memory: &'static str,
        #[serde(flatten)]
        change: Option<WordChange>,
    },
    /// A flash word with ECC was programmed twice without an erase.
    Reprogram {
        address: u32,
    },
    ReadEffect {
        address: u32,
        register: &'static str,
    },
    Fault {
        exception: u32,
        pc: u32,
        cfsr: u32,
        hfsr: u32,
    },
    /// The core wrote where a comparator watches for writes alone, be it the value that was there.
    WatchedWrite {
        address: u32,
    },
    Lockup {
        pc: u32,
    },
    Console {
        text: String,
        /// The probe was unplugged, so the text reached no port.
        lost: bool,
    },
    /// One transfer, from its start condition until the master let go.
    I2c {
        bus: &'static str,
        traffic: String,
        halted: bool,
    },
    Mishap {
        kind: &'static str,
    },
    /// Only for a board that is followed.
    Truth {
        /// The address and length of what a debugger reads at this moment.
        read: Option<(u32, usize)>,
        core: CoreTruth,
        changed: Vec<Segment>,
    },
    Exec {
        memory: &'static str,
        pc: u32,
        vtor: u32,
    },
}

/// What a write of at most four bytes found there, and what it wrote.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct WordChange {
    pub was: u32,
    pub value: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ResetCause {
    Power,
    /// NRST, pulled by a probe or by the reset button.
    Pin,
    /// SYSRESETREQ, written by a debugger.
    Debugger,
    /// SYSRESETREQ, written by the program.
    Software,
    Watchdog,
    /// VECTRESET, which leaves the peripherals alone.
    Core,
    /// A G0 was told to load its option bytes.
    Options,
}

#[derive(Clone, Debug)]
pub struct EventLog {
    file: Arc<Mutex<File>>,
    started: Instant,
}

impl EventLog {
    pub fn create(path: &Path) -> io::Result<EventLog> {
        Ok(EventLog { file: Arc::new(Mutex::new(File::create(path)?)), started: Instant::now() })
    }

    pub fn record(&self, serial: Option<&str>, event: &Event) {
        #[derive(Serialize)]
        struct Line<'a> {
            serial: Option<&'a str>,
            #[serde(flatten)]
            event: &'a Event,
            ms: u64,
        }
        let ms = self.started.elapsed().as_millis() as u64;
        if let Ok(mut line) = serde_json::to_vec(&Line { serial, event, ms }) {
            line.push(b'\n');
            // A full disk loses the record; the board itself has no reason to stop.
            let _ = crate::lock(&self.file).write_all(&line);
        }
    }
}
