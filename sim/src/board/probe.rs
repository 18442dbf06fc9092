//! The debug port, as a probe finds it: when it answers, and when it answers falsely.

use super::Board;
use super::debug::{DCRDR, dfsr, is_private};
use super::peripherals::Peripherals;
use crate::events::ResetCause;
use crate::link::{Attach, Attached, ConnectMode, Operation, Refusal, Registers, Reply, Status, Tool};
use crate::model::Family;
use crate::quirk::Quirk;

/// What a sleeping H743 gives at every address. It looks like the DHCSR of a running core.
const FALSE_WORD: u32 = 0x0101_0001;
/// How long a program gets to take the port again between a reset pulse and the connect.
const SLICES_AFTER_PULSE: u32 = 100;

impl Board {
    pub fn is_powered(&self) -> bool {
        self.powered
    }

    pub fn quirks(&self) -> &crate::quirk::Quirks {
        &self.quirks
    }

    pub fn attach(&mut self, tool: Tool, attach: &Attach) -> Result<Attached, Refusal> {
        if self.has(Quirk::StuckProbe) {
            return Err(Refusal::ProbeStuck);
        }
        self.drive_reset(false);
        // ST's tools write all of DHCSR when they connect.
        (self.port.is_connected, self.debug.modes) = (false, 0);
        let is_n6 = self.model.family == Family::N6;
        let wired = !attach.jtag || !self.model.probe.jtag_khz.is_empty();
        let port_exists = attach.access_port == self.model.core.access_port
            || self.model.has_coreless_port() && attach.access_port == 0;
        let pulls_reset = matches!(attach.mode, ConnectMode::UnderReset | ConnectMode::ResetPulse);
        // The N6's port is shut until its boot ROM has run.
        let shut_in_reset = is_n6 && attach.mode == ConnectMode::UnderReset;
        if !self.powered || !wired || !port_exists || shut_in_reset {
            if pulls_reset {
                self.reset_by(tool, ResetCause::Pin);
            }
            return Err(if self.powered && !wired { Refusal::JtagNotWired } else { Refusal::NoTarget });
        }
        if attach.mode == ConnectMode::UnderReset {
            self.reads_falsely = false;
        } else {
            self.find_running_target(tool, attach.mode)?;
        }
        let port_closed = self.bus().peripherals.port_closed;
        let reaches_core = attach.access_port == self.model.core.access_port && !port_closed && !self.reads_falsely;
        if attach.mode != ConnectMode::HotPlug {
            self.reset_by(tool, if pulls_reset { ResetCause::Pin } else { ResetCause::Debugger });
            if reaches_core {
                self.halt(dfsr::VECTOR_CATCH);
            }
        }
        let device_id = if self.reads_falsely { FALSE_WORD & 0xFFF } else { self.bus().peripherals.device_id() };
        Ok(Attached { device_id, port_closed, reaches_core, flash_kib: self.flash_kib() })
    }

    /// What the programmer makes of the flash size register.
    fn flash_kib(&mut self) -> Option<u32> {
        let register = self.model.registers.flash_size.filter(|&register| !self.is_hidden(register))?;
        // The WB0's is a register of its flash controller, in a format that the programmer knows.
        if Peripherals::covers(register) {
            return Some(self.model.flash.len() >> 10);
        }
        self.peek(register, 2).map(|bytes| u16::from_le_bytes([bytes[0], bytes[1]]).into())
    }

    /// A connect that does not hold the chip in reset meets whatever its program has done.
    fn find_running_target(&mut self, tool: Tool, mode: ConnectMode) -> Result<(), Refusal> {
        if !self.meet_running_target() && mode == ConnectMode::ResetPulse {
            self.reset_by(tool, ResetCause::Pin);
            (0..SLICES_AFTER_PULSE).for_each(|_| self.run_slice());
        }
        if self.port_is_silent() { Err(Refusal::NoTarget) } else { Ok(()) }
    }

    /// Whether the port answers a connection now. An H7 that is met in its sleep does, but falsely.
    pub(super) fn meet_running_target(&mut self) -> bool {
        self.reads_falsely |= self.model.family == Family::H7 && self.sleeps_unclocked();
        !self.port_is_silent()
    }

    pub(super) fn gives_false_data(&self) -> bool {
        self.reads_falsely || self.model.family == Family::H7 && self.sleeps_unclocked()
    }

    /// A tool lets go of the core, which then runs.
    pub fn detach(&mut self) {
        if self.powered && !self.has(Quirk::ResumeIgnored) {
            self.resume();
            self.debug.enabled = false;
        }
    }

    pub fn operate(&mut self, tool: Tool, access_port: u32, operation: Operation) -> Result<Reply, Refusal> {
        if self.has(Quirk::StuckProbe) {
            return Err(Refusal::ProbeStuck);
        }
        // An idle GDB server polls by the host's clock, which a seeded board must not feel.
        if self.seeded.is_none() || !matches!(operation, Operation::Status) {
            self.run_a_little();
        }
        let bus = self.bus();
        let cut_off = bus.peripherals.port_closed || bus.peripherals.swd_pins_taken();
        drop(bus);
        if !self.powered || cut_off {
            return Err(Refusal::NoTarget);
        }
        let system_access = match &operation {
            Operation::Read { address, .. } => !is_private(*address),
            Operation::Write(segment) => !is_private(segment.address),
            _ => false,
        };
        if access_port != self.model.core.access_port && !system_access {
            return Err(Refusal::Failed);
        }
        let unclocked = self.sleeps_unclocked();
        let falsely = self.has(Quirk::SameWord) || self.gives_false_data();
        match operation {
            Operation::Read { address, len } if falsely => return Ok(Reply::Bytes(false_bytes(address, len))),
            Operation::Registers if falsely => {
                return Ok(Reply::Registers(Box::new(Registers::all(FALSE_WORD))));
            }
            Operation::Read { .. } | Operation::Write(_) if unclocked => {
                return Err(Refusal::Failed);
            }
            Operation::Read { address, len } => {
                return self.debugger_read(address, len, false).map(Reply::Bytes).ok_or(Refusal::Failed);
            }
            Operation::Registers => {
                self.log_truth(Some((DCRDR, 4)));
                return Ok(Reply::Registers(Box::new(self.cpu.registers())));
            }
            Operation::Trace { port, baud } => return Ok(Reply::Bytes(self.take_trace(port, baud))),
            Operation::Status => return Ok(Reply::Status(self.status())),
            Operation::Write(segment) => {
                let change = self.word_change(segment.address, &segment.bytes);
                self.debugger_write(segment.address, &segment.bytes, change).ok_or(Refusal::Failed)?
            }
            Operation::SetRegisters(registers) => self.set_registers(&registers),
            Operation::Halt => self.halt(dfsr::HALTED),
            Operation::Resume if self.has(Quirk::ResumeIgnored) => {}
            Operation::Resume => self.resume(),
            Operation::Step => self.single_step(),
            Operation::Detach => self.detach(),
            Operation::Reset { by_pin, then_halt } => {
                self.reset_by(tool, if by_pin { ResetCause::Pin } else { ResetCause::Debugger });
                if then_halt {
                    self.halt(dfsr::VECTOR_CATCH);
                }
            }
            Operation::StartLoader => self.start_loader()?,
            Operation::Erase { sectors } => self.erase(&sectors)?,
            Operation::Program(segments) => self.program(segments)?,
        }
        Ok(Reply::Done)
    }

    fn reset_by(&mut self, tool: Tool, cause: ResetCause) {
        if !self.has(Quirk::ResetIgnored) {
            self.disruptions += u32::from(tool == Tool::Programmer);
            self.reset(cause);
        }
    }

    pub(super) fn set_registers(&mut self, registers: &Registers) {
        if self.has(Quirk::StartIgnored) && self.true_registers.is_none() {
            self.true_registers = Some(self.cpu.registers());
        }
        self.cpu.set_registers(registers);
    }

    /// A tool learns this from DHCSR, and so consumes the reset bit.
    fn status(&mut self) -> Status {
        self.debug.was_reset = false;
        Status {
            halted: self.debug.halted,
            locked_up: !self.debug.halted && self.cpu.is_locked_up(),
            disruptions: self.disruptions,
        }
    }

    pub(super) fn sleeps_unclocked(&self) -> bool {
        self.cpu.is_asleep() && !self.debug.halted && !self.bus().peripherals.debug_clock_runs_in_sleep()
    }

    fn port_is_silent(&self) -> bool {
        let pins_taken = self.bus().peripherals.swd_pins_taken();
        pins_taken || self.model.family == Family::F4 && self.sleeps_unclocked()
    }
}

pub(super) fn false_bytes(address: u32, len: usize) -> Vec<u8> {
    let repeated = FALSE_WORD.to_le_bytes().into_iter().cycle();
    repeated.skip(address as usize % 4).take(len.min(super::access::LONGEST_READ)).collect()
}
