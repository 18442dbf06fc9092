//! Observations of a healthy Cortex-M4, for the tests of `verify` to spoil.

use std::collections::BTreeMap;
use std::time::Duration;

use super::breakpoints::Kept;
use super::current::{DebugState, SleepBits};
use super::debugger::{Halter, Stop};
use super::decoder::Decoded;
use super::i2c::Traffic;
use super::ledger::{Moment, Window};
use super::options::OptionReadout;
use super::power::PowerWatch;
use super::readout::Burst;
use super::release::{Freed, Released};
use super::restart::{AfterReset, Restart};
use super::rtt::{RttExchange, RttHeard};
use super::store::Stored;
use super::watch::{FirstLook, Origin, Watched};
use super::{AfterHalt, Look, Marker, ReadBack, Readout, Saved, Sealed, Snapshot};
use crate::base::{ProbeSerial, Span};
use crate::cortexm::{CoreRegisters, CoreState, Cpu, Dhcsr, FaultRegisters, HaltedCore};
use crate::engine::{Catch, Entry, OptionField};
use crate::program::dump::{CoreRecord, Device, Dump, Record};
use crate::program::image::{Run, Sparse};
use crate::streams::{Exchange, Heard};

const RUNNING: Dhcsr = Dhcsr(1 << 24);

/// Each specimen was observed during the ledger's first event.
fn during() -> Window {
    Window::of(0, 1)
}

fn registers_at(pc: u32) -> CoreRegisters {
    let mut registers = CoreRegisters::default();
    registers.general[15] = pc;
    registers
}

impl Look {
    pub fn specimen(pc_samples: &[u32]) -> Self {
        Self {
            during: Some(during()),
            first_dhcsr: RUNNING,
            dhcsr: RUNNING,
            demcr: 0,
            dfsr: 0,
            vtor: 0x0800_0000,
            pc_samples: pc_samples.into(),
            exceptions: vec![None; 3],
            held_back: None,
            counts: Vec::new(),
            faults: Some(FaultRegisters::default()),
            reset_flags: None,
            dbgmcu: None,
            pending: 0,
            trace_is_ours: false,
            interrupted: false,
        }
    }
}

impl Readout {
    pub fn specimen(values: &[Run]) -> Self {
        Self::of_values(values.into(), Look::specimen(&[]), 0)
    }
}

impl ReadBack {
    pub fn specimen(bytes: Sparse) -> Self {
        Self::awake(bytes)
    }
}

impl Burst {
    pub fn specimen(words: &[u32]) -> Self {
        Self { words: words.into(), readout: Readout::specimen(&[]), _sealed: Sealed }
    }
}

impl Snapshot {
    pub fn specimen() -> Self {
        let (readout, after) = (Readout::specimen(&[]), AfterHalt::Resumed(Some(CoreState::Running)));
        Self { registers: CoreRegisters::default(), readout, torn: None, after, _sealed: Sealed }
    }
}

impl Saved {
    pub fn specimen(memory: Sparse) -> Self {
        let record = Record {
            saved_at: String::new(),
            saved_by: String::new(),
            simulated: false,
            device: Device { id: 0x413, name: None, board: None, probe_serial: String::new() },
            core: CoreRecord { dhcsr: RUNNING.0, dfsr: 0, demcr: 0, pc_samples: Vec::new(), reset_flags: None },
            torn: None,
            image: None,
            console: String::new(),
        };
        let dump = Dump { cpu: Cpu::specimen(), registers: CoreRegisters::default(), memory, record };
        Self { dump, file_bytes: 900, look: Look::specimen(&[]) }
    }
}

impl Cpu {
    pub fn specimen() -> Self {
        Self::from_cpuid(0x410F_C241).unwrap()
    }
}

impl Restart {
    pub fn specimen(pc: u32) -> Self {
        Self {
            entry: Entry::HotPlug,
            stopped: HaltedCore { pc, lr: u32::MAX, xpsr: 0 },
            catch: Catch::NotTold,
            reset_vector: Some(pc | 1),
            flash: Vec::new(),
            after: AfterReset::Seen(CoreState::Running),
            showed_reset_bit: true,
            at: Moment::default(),
            _sealed: Sealed,
        }
    }
}

impl Watched {
    pub fn specimen(restart: Restart, look: Look) -> Self {
        Self {
            origin: Origin::Reset(restart),
            heard: Heard::specimen(""),
            lasted: Duration::from_secs(2),
            looks: vec![look],
            later_looks: Vec::new(),
            halted_at: None,
            crashes: Vec::new(),
            first_look: FirstLook::Prompt(during().to),
            lost_look: None,
            marker: Marker::Absent,
            _sealed: Sealed,
        }
    }
}

impl Stop {
    pub fn specimen(pc: u32) -> Self {
        Self {
            registers: registers_at(pc),
            by: Halter::Itself,
            reason: None,
            fault: None,
            reset: None,
            calls_ahead: 0,
            is_past_start_up: false,
            during: during(),
            _sealed: Sealed,
        }
    }
}

impl Stored {
    pub fn specimen(address: u32, before: &[u8], after: &[u8]) -> Self {
        Self {
            span: Span::new(address, after.len() as u32),
            during: during(),
            before: Some(before.into()),
            after: Some(after.into()),
            witness: None,
            asleep: false,
            data_cache_on: false,
            _sealed: Sealed,
        }
    }
}

impl Traffic {
    pub fn specimen() -> Self {
        let (bus, found, last) = ("I2C1".into(), Vec::new(), Default::default());
        Self { bus, found, last, trouble: None, is_put_back: true, is_let_go: true, during: during(), _sealed: Sealed }
    }
}

impl Released {
    pub fn specimen(serial: &str) -> Self {
        Self {
            serial: ProbeSerial::as_listed(serial),
            held_by: Some("run_until".into()),
            core_after: Some(CoreState::Running),
            console_closed: false,
            rtt_stopped: false,
            dbgmcu: Default::default(),
            _sealed: Sealed,
        }
    }
}

impl Freed {
    pub fn specimen(serial: &str, port: &str) -> Self {
        Self {
            probes: vec![Released::specimen(serial)],
            ports: vec![port.into()],
            ports_closed: Vec::new(),
            saw_all_programs: true,
            obstacle: None,
            silent: Vec::new(),
            _sealed: Sealed,
        }
    }
}

impl PowerWatch {
    pub fn specimen() -> Self {
        Self {
            command_succeeded: true,
            command_output: String::new(),
            went: Some("the supply fell"),
            came_back: Some("it rose"),
            reached_the_core: true,
            _sealed: Sealed,
        }
    }
}

impl OptionReadout {
    pub fn specimen(values: &[u32]) -> Self {
        let field = |&value| OptionField { group: String::new(), name: String::new(), value, meaning: String::new() };
        Self { fields: values.iter().map(field).collect(), _sealed: Sealed }
    }
}

impl DebugState {
    pub fn specimen() -> Self {
        Self { bits: SleepBits::Clear, dbgmcu: Some(0), dhcsr: Some(RUNNING), _sealed: Sealed }
    }
}

impl RttHeard {
    pub fn specimen(text: &str) -> Self {
        Self { heard: Heard::specimen(text), is_of_unknown_age: false, doubt: None, _sealed: Sealed }
    }
}

impl RttExchange {
    pub fn specimen(exchange: Exchange) -> Self {
        Self { exchange, unread_bytes: Ok(0), _sealed: Sealed }
    }
}

impl Decoded {
    pub fn specimen(span: Span) -> Self {
        Self { span, instructions: BTreeMap::new(), _sealed: Sealed }
    }
}

impl Kept {
    pub fn specimen(names: &[&str]) -> Self {
        Self { names: names.iter().map(|&name| name.into()).collect(), _sealed: Sealed }
    }
}
