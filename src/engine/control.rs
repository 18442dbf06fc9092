//! Run control: a core that stays halted between requests, and stops at breakpoints.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;

use super::{Catch, Op, Reply, Route, false_data};
use crate::base::{Call, ErrorKind, Failure, Span, word_of};
use crate::cortexm::{CPUID, Cpu, DCRDR, DCRSR, DHCSR, Dhcsr, fpu_registers};
use crate::devicedb::ASLEEP_WORD;

/// Slower than any probe at its default clock.
const SLOWEST_BYTES_PER_SECOND: u64 = 10_000;

/// How long `bytes` may take to cross a probe.
pub fn transfer_time(bytes: usize) -> Duration {
    Duration::from_secs(bytes as u64 / SLOWEST_BYTES_PER_SECOND)
}

/// Something that stops the core.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Point {
    Software(u32),
    Hardware(u32),
    /// A write to these bytes.
    Watch(Span),
}

impl Point {
    /// The address of a breakpoint.
    pub fn code(self) -> Option<u32> {
        match self {
            Self::Software(address) | Self::Hardware(address) => Some(address),
            Self::Watch(_) => None,
        }
    }
}

/// The registers that are read or set one at a time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Register {
    R0,
    R1,
    Sp,
    Lr,
    Pc,
    Xpsr,
}

#[derive(Debug, Clone, Copy)]
pub struct ControlRequest {
    pub route: Route,
    pub entry: ControlEntry,
    pub sharing: Sharing,
}

/// How the core is brought to its first halt.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ControlEntry {
    /// Wherever the program is.
    Attach,
    Reset,
    /// With the reset line held, if the part allows that.
    UnderReset,
}

/// Whether batches are to run beside run control.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sharing {
    Wanted,
    NotNeeded,
}

pub struct ControlStart {
    /// How the last try that may have reached the core entered.
    pub entered: Option<ControlEntry>,
    pub control: Result<Box<dyn Control>, Failure>,
}

/// It begins with the core halted. The caller bounds each wait, and may drop it.
#[async_trait]
pub trait Control: Send + Sync {
    /// Why the engine cannot connect beside it, if it cannot.
    fn obstacle(&self) -> Option<Failure>;

    /// Whether no batch can run while the core does.
    fn must_halt_to_read(&self) -> bool {
        false
    }

    /// Runs a hot-plug batch that the obstacle keeps from the engine, or refuses it. `None` leaves it to the engine.
    async fn run(&mut self, _call: &Call, _route: Route, _ops: &[Op]) -> Result<Option<Reply>, Failure> {
        Ok(None)
    }

    fn has_ended(&mut self) -> bool;

    /// Adds its programs' latest messages.
    fn quoted_in(&self, failure: Failure) -> Failure;

    /// Registers are read as whole words.
    async fn read(&mut self, span: Span) -> Result<Vec<u8>, Failure>;

    async fn word(&mut self, address: u32) -> Result<u32, Failure> {
        Ok(word_of(&self.read(Span::word(address)).await?))
    }

    /// For a word that is to be written back. A core that has gone to sleep gives false ones, and still takes writes.
    async fn true_word(&mut self, address: u32) -> Result<u32, Failure> {
        let (word, cpuid) = (self.word(address).await?, self.word(CPUID).await?);
        match Cpu::from_cpuid(cpuid) {
            None => Err(false_data(cpuid)),
            Some(_) if word == ASLEEP_WORD => Err(false_data(word)),
            Some(_) => Ok(word),
        }
    }

    async fn write(&mut self, address: u32, bytes: &[u8]) -> Result<(), Failure>;

    /// Those that the core has, read afresh, by their names in upper case.
    async fn registers(&mut self) -> Result<BTreeMap<String, u32>, Failure>;

    /// Only for a core that has them. Each reading of DHCSR is added to `dhcsr`, as it clears the sign of a reset.
    async fn fpu_registers(&mut self, dhcsr: &mut u32) -> Result<BTreeMap<String, u32>, Failure> {
        let mut named = BTreeMap::new();
        for (name, selector) in fpu_registers() {
            self.write(DCRSR, &selector.to_le_bytes()).await?;
            let status = self.word(DHCSR).await?;
            *dhcsr |= status;
            if !Dhcsr(status).has_register_ready() {
                return Err(Failure::new(ErrorKind::NotHalted, format!("the core did not give {name}")));
            }
            named.insert(name, self.word(DCRDR).await?);
        }
        Ok(named)
    }

    async fn register(&mut self, register: Register) -> Result<u32, Failure>;

    async fn set_register(&mut self, register: Register, value: u32) -> Result<(), Failure>;

    /// Gives PRIMASK, BASEPRI, FAULTMASK and CONTROL the zero that a reset leaves in them.
    async fn clear_masks(&mut self) -> Result<(), Failure>;

    /// The address and text of each instruction that starts in `span`.
    async fn disassemble(&mut self, span: Span) -> Result<Vec<(u32, String)>, Failure>;

    /// False if it was declined.
    async fn insert(&mut self, point: Point) -> Result<bool, Failure>;

    async fn remove(&mut self, point: Point) -> Result<bool, Failure>;

    async fn step(&mut self) -> Result<(), Failure>;

    async fn resume(&mut self) -> Result<(), Failure>;

    async fn stopped(&mut self) -> Result<(), Failure>;

    /// Halts the core. False if it had stopped by itself.
    async fn interrupt(&mut self) -> Result<bool, Failure>;

    /// Halts a core that runs although it was last seen halted, as after a reset.
    async fn halt_unawares(&mut self) -> Result<(), Failure>;

    /// Whether the core is still on the way that it was last sent on.
    async fn is_running(&mut self) -> Result<bool, Failure>;

    /// DFSR at the stop that ended the latest step or run, once that is known.
    fn halt_reason(&self) -> Option<u32>;

    /// Asks for a reset that leaves the core halted. Only the core can show whether it worked.
    async fn reset(&mut self) -> Result<Catch, Failure>;

    /// Lets the core go on for good.
    async fn detach(&mut self) -> Result<(), Failure>;

    /// Leaves a running core without halting it.
    async fn abandon(&mut self);

    /// Detaches, if that has not been done.
    async fn end(self: Box<Self>, call: &Call);
}
