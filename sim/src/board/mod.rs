//! One virtual board: a chip, its probe and its console.

mod access;
mod bus;
mod console;
mod core_registers;
mod cpu;
mod debug;
mod flash;
mod meter;
mod mishaps;
mod peripherals;
mod port;
mod probe;
mod programming;
mod rom;
mod routine;
mod run;
mod seeded;
mod sprint;
mod stlink;
mod trace;
mod truth;
mod upsets;

use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use crate::control::CoreTruth;
use crate::error::Doing;
use crate::events::{Event, EventLog, ResetCause};
use crate::link::Registers;
use crate::mishap::Mishap;
use crate::model::Model;
use crate::quirk::{Quirk, Quirks};
use crate::{Error, Timing, segment};
use bus::Bus;
use console::Console;
use cpu::Cpu;
use debug::DebugUnit;
pub use meter::{Meter, MeterModel};
pub use port::{CTRL_STAT, STICKYERR};

pub struct Board {
    pub model: &'static Model,
    pub serial: String,
    pub unplugged: bool,
    /// Otherwise its probe is a JTAG adapter.
    pub has_stlink: bool,
    /// A mishap, and how many steps of the tools go well before it.
    pub trap: Option<(u32, Mishap)>,
    /// How many the tools have taken.
    pub steps: u64,
    /// A tool waits at its step until a test lets it go on.
    pub is_stalled: bool,
    pub meter: Option<Meter>,
    quirks: Quirks,
    powered: bool,
    cpu: Cpu,
    bus: Arc<Mutex<Bus>>,
    debug: DebugUnit,
    port: port::Port,
    stlink: stlink::StLink,
    /// A probe keeps NRST low.
    is_held_in_reset: bool,
    console: Console,
    pace: run::Pace,
    /// Where the dice come from, if the board's time follows a seed.
    seeded: Option<fastrand::Rng>,
    /// The memory that `truth` events tell of, as they last told it.
    followed: Vec<segment::Segment>,
    routine: routine::Routine,
    timing: Timing,
    log: EventLog,
    /// Console output that is not yet in the log, which gets whole lines where it can.
    unlogged_text: Vec<u8>,
    /// For how many slices it has waited.
    unlogged_for: u32,
    /// The memories and vector tables that have had an `exec` event since the last start.
    places_run: Vec<(&'static str, u32)>,
    /// Under `start-ignored`, the registers that the core really has.
    true_registers: Option<Registers>,
    /// Under `stale-dcache`, the main RAM as the debugger sees it.
    stale_ram: Option<Vec<u8>>,
    reads_in_nap: u8,
    /// An H7 that was attached to in its sleep gives false data until a connect under reset.
    reads_falsely: bool,
    /// Counts the resets and downloads by the programmer, each of which breaks a GDB connection.
    disruptions: u32,
}

impl Board {
    pub fn new(
        model: &'static Model,
        serial: String,
        quirks: &Quirks,
        timing: Timing,
        log: EventLog,
    ) -> Result<Board, Error> {
        let mut bus = Bus::new(model, &serial);
        bus.flash.work.timing = timing;
        let factory = model.factory_program.and_then(segment::from_intel_hex);
        for segment in factory.unwrap_or_default() {
            bus.flash.program(segment.address, &segment.bytes);
        }
        let bus = Arc::new(Mutex::new(bus));
        let mut board = Board {
            model,
            serial,
            unplugged: false,
            has_stlink: true,
            trap: None,
            steps: 0,
            is_stalled: false,
            meter: None,
            quirks: Quirks::new(),
            powered: true,
            cpu: Cpu::new(model.core.config, bus.clone())?,
            bus,
            debug: DebugUnit::default(),
            port: port::Port::default(),
            stlink: stlink::StLink::default(),
            is_held_in_reset: false,
            console: Console::create().doing("create a pseudo-terminal")?,
            pace: run::Pace::starting_now(),
            seeded: None,
            followed: Vec::new(),
            routine: routine::Routine::default(),
            timing,
            log,
            unlogged_text: Vec::new(),
            unlogged_for: 0,
            places_run: Vec::new(),
            true_registers: None,
            stale_ram: None,
            reads_in_nap: 0,
            reads_falsely: false,
            disruptions: 0,
        };
        for &quirk in quirks {
            board.set_quirk(quirk, true);
        }
        board.restart(ResetCause::Power);
        Ok(board)
    }

    pub fn console_path(&self) -> &Path {
        self.console.path()
    }

    /// The meter's port, if the probe is an STLINK-V3PWR.
    pub fn second_port(&self) -> Option<&Path> {
        self.meter.as_ref().filter(|meter| meter.model == MeterModel::V3pwr).map(Meter::path)
    }

    pub fn usb_ids(&self) -> [u16; 2] {
        self.second_port().map_or(self.model.probe.usb_ids(), |_| [0x0483, 0x3757])
    }

    pub fn is_on_usb(&self) -> bool {
        self.has_stlink && !self.unplugged
    }

    pub fn has(&self, quirk: Quirk) -> bool {
        self.quirks.contains(&quirk)
    }

    pub fn set_quirk(&mut self, quirk: Quirk, on: bool) {
        if on {
            self.quirks.insert(quirk);
        } else {
            self.quirks.remove(&quirk);
        }
        match quirk {
            Quirk::FlashBoot => self.bus().peripherals.flash_boot = on,
            Quirk::UnknownPart => self.bus().peripherals.unknown_part = on,
            Quirk::DbgmcuUnclocked => self.bus().peripherals.dbgmcu_unclocked = on,
            Quirk::I2cSclLow => self.bus().peripherals.i2c[0].holds_scl = on,
            Quirk::I2cSdaLow => self.bus().peripherals.i2c[0].holds_sda = on,
            Quirk::FlashAlias => self.bus().has_flash_alias = on,
            Quirk::StartIgnored => self.bus().keeps_old_program = on,
            Quirk::WriteIgnored => self.bus().flash.work.faults.is_ignored = on,
            Quirk::WriteCorrupts => self.bus().flash.work.faults.corrupts = on,
            Quirk::WriteFails => self.bus().flash.work.faults.fails = on,
            Quirk::WriteWaits => self.bus().flash.work.faults.waits = on,
            Quirk::SecureArea => self.bus().flash.work.faults.has_secure_area = on,
            Quirk::StaleDcache => self.stale_ram = None,
            _ => {}
        }
    }

    pub fn set_powered(&mut self, on: bool) {
        if on == self.powered {
            return;
        }
        self.powered = on;
        self.record(Event::Power { on });
        if on {
            self.debug = DebugUnit::default();
            self.port = port::Port::default();
            (self.reads_falsely, self.is_held_in_reset) = (false, false);
            self.reset(ResetCause::Power);
        } else {
            self.bus().lose_ram();
            // Removing power is the one cure for a stuck probe.
            self.quirks.remove(&Quirk::StuckProbe);
        }
    }

    pub fn reset(&mut self, cause: ResetCause) {
        if self.powered {
            self.record(Event::Reset { cause });
            self.restart(cause);
        }
    }

    fn restart(&mut self, cause: ResetCause) {
        let mut bus = self.bus();
        bus.peripherals.reset(cause);
        bus.flash.end_work();
        bus.flash.work.faults.is_barred &= cause != ResetCause::Power;
        bus.controller.iter_mut().for_each(|controller| controller.reset(cause == ResetCause::Power));
        bus.flash_mapped = !self.model.has_external_flash();
        bus.boot_memory = if self.has(Quirk::Boot0High) { self.model.rom.0 } else { self.model.flash.base };
        if !self.has(Quirk::StartIgnored) {
            bus.old_program = None;
        }
        drop(bus);
        self.restart_core();
    }

    fn reset_core_alone(&mut self) {
        self.record(Event::Reset { cause: ResetCause::Core });
        self.restart_core();
    }

    fn restart_core(&mut self) {
        self.cpu.reset();
        self.redirect_to_old_program();
        self.places_run.clear();
        self.routine = routine::Routine::default();
        self.true_registers = None;
        self.stale_ram = None;
        self.reset_debug_unit();
    }

    pub fn core_truth(&self) -> CoreTruth {
        let state = match () {
            () if !self.powered => "off",
            () if self.is_held_in_reset => "in reset",
            () if self.debug.halted => "halted",
            () if self.cpu.is_locked_up() => "locked up",
            () if self.cpu.is_asleep() => "sleeping",
            () => "running",
        };
        let (pc, exception, vtor) = (self.cpu.pc(), self.cpu.exception(), self.cpu.vtor());
        let peripherals = &self.bus().peripherals;
        let (is_port_shut, has_taken_pins) = (peripherals.port_closed, peripherals.swd_pins_taken());
        CoreTruth { state: state.to_owned(), pc, exception, vtor, is_port_shut, has_taken_pins }
    }

    fn bus(&self) -> MutexGuard<'_, Bus> {
        crate::lock(&self.bus)
    }

    /// Logs an event after the console lines that came before it. A reset also ends a line.
    fn record(&mut self, event: Event) {
        // A debugger feeds its loader all through one run of programmed words.
        if !matches!(event, Event::Write { .. }) {
            self.bus().flash.end_run();
        }
        self.serve_console();
        if matches!(event, Event::Reset { .. } | Event::Power { .. }) {
            self.log_text(self.unlogged_text.len());
        }
        self.log.record(Some(&self.serial), &event);
    }

    fn log_flash_work(&mut self) {
        let events = std::mem::take(&mut self.bus().flash.work.events);
        events.iter().for_each(|event| self.log.record(Some(&self.serial), event));
    }

    /// Does what a write to the flash controller has left to the board.
    fn follow_flash_controller(&mut self) {
        self.bus().flash.end_run_if_paused();
        self.log_flash_work();
        if self.bus().controller.as_ref().is_some_and(|controller| controller.asks_for_reset()) {
            self.reset(ResetCause::Options);
        }
    }

    fn serve_console(&mut self) {
        self.log_flash_work();
        let sent = std::mem::take(&mut self.bus().peripherals.sent);
        self.unlogged_text.extend(sent.iter().map(|sent| sent.byte));
        while let Some(newline) = self.unlogged_text.iter().position(|&byte| byte == b'\n') {
            self.log_text(newline + 1);
        }
        let baud = self.bus().peripherals.console_baud();
        self.console.exchange(if self.unplugged { &[] } else { &sent }, baud, &self.quirks);
    }

    /// Gives whether it was unplugged before. The log's text is cut here, so that each piece was lost or delivered whole.
    pub fn set_unplugged(&mut self, unplugged: bool) -> bool {
        if self.unplugged != unplugged {
            self.serve_console();
            self.log_text(self.unlogged_text.len());
        }
        std::mem::replace(&mut self.unplugged, unplugged)
    }

    fn log_text(&mut self, len: usize) {
        self.unlogged_for = 0;
        if len > 0 {
            let text = String::from_utf8_lossy(self.unlogged_text.drain(..len).as_slice()).into_owned();
            self.log.record(Some(&self.serial), &Event::Console { text, lost: self.unplugged });
        }
    }
}

/// Where `len` bytes at `address` lie in a memory of `size` bytes at `base`, if all of them do.
fn span(base: u32, size: usize, address: u32, len: usize) -> Option<Range<usize>> {
    let start = address.checked_sub(base)? as usize;
    let end = start.checked_add(len)?;
    (end <= size).then_some(start..end)
}

/// A register's word after a write of some of its bytes.
fn merge(word: u32, address: u32, bytes: &[u8]) -> Option<u32> {
    let mut word = word.to_le_bytes();
    word[span(address & !3, 4, address, bytes.len())?].copy_from_slice(bytes);
    Some(u32::from_le_bytes(word))
}
