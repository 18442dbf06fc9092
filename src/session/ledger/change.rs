//! What a call leaves changed on a target, apart from resets and halts.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::base::{Span, hex};

/// Whether a write or a read was seen through.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Done {
    Maybe,
    Yes,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change {
    Flash,
    ByTwister,
    RamLostToLoader,
    RamLoaded(Span),
    /// What it is called in the result.
    Written(String, Done),
    ReadWithEffect {
        register: String,
        effect: String,
        done: Done,
    },
    Power,
    SupplyVoltage(u32),
    SupplySwitched(bool),
    MayBeHalted,
    Armed,
    CatchEnded,
    InterruptsHeldBack,
    PcMoved(u32),
    /// The pending interrupt by which a reset is noticed.
    Mark(u32),
    TraceMayBeOn,
    TraceLeftOn,
    /// It does so at every stop, so a reading without the bit does not show that it stays off.
    TraceByServer,
    DemcrMended,
    DemcrLost,
    SleepBits(u32),
    WatchdogsFrozen(u32),
    DbgmcuBorrowed(u32),
    BitsSetByConnecting {
        register: u32,
        bits: u32,
    },
    BitsMayBeSetByConnecting,
    ItmPort(u8, Done),
    SwoPin(Done),
    RttBlockCleared(u32),
    RttReadBetweenCalls(usize),
    I2cBlock(String),
}

impl fmt::Display for Change {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is = |done: &Done| if *done == Done::Yes { "is" } else { "may be" };
        match self {
            Self::Flash => write!(out, "flash: erased or written"),
            Self::ByTwister => {
                write!(out, "flash: Twister may have had it written; `stlink-witness backups` lists the backups")
            }
            Self::RamLostToLoader => write!(out, "RAM: lost to the flash loader"),
            Self::RamLoaded(span) => write!(out, "RAM {span}: overwritten"),
            Self::Written(name, Done::Yes) => write!(out, "{name}: written"),
            Self::Written(name, Done::Maybe) => write!(out, "{name}: may have been written"),
            Self::ReadWithEffect { register, effect, done } => {
                let was = if *done == Done::Yes { "was" } else { "may have been" };
                write!(out, "{register}: {was} read (effect: {effect})")
            }
            Self::Power => write!(out, "power: the power-cycle command was run"),
            Self::SupplyVoltage(millivolts) => write!(out, "power: the meter was told to supply {millivolts} mV"),
            Self::SupplySwitched(on) => {
                write!(out, "power: the meter was told to switch {}", if *on { "on" } else { "off" })
            }
            Self::MayBeHalted => write!(out, "core: may be left halted"),
            Self::Armed => write!(out, "debug unit: a breakpoint, a watch or a vector catch in DEMCR may be left set"),
            Self::CatchEnded => {
                write!(out, "DEMCR: cleared the vector catches and breakpoints that an interrupted call may have left")
            }
            Self::InterruptsHeldBack => write!(out, "NVIC: an IRQ that was disabled for one step may be left disabled"),
            Self::PcMoved(at) => write!(out, "PC: moved past the BKPT instruction at {}", hex(*at)),
            Self::Mark(irq) => {
                write!(out, "NVIC: IRQ {irq}, which has no handler, may still be pending as a mark for noticing resets")
            }
            Self::TraceMayBeOn => write!(out, "DEMCR.TRCENA: may still be set, for PC samples"),
            Self::TraceLeftOn => write!(out, "DEMCR.TRCENA: left on"),
            Self::TraceByServer => write!(out, "DEMCR.TRCENA: set by the GDB server"),
            Self::DemcrMended => {
                write!(out, "DEMCR: the program set bits as we wrote it, and they were off until we put them back")
            }
            Self::DemcrLost => write!(out, "DEMCR: may be as OpenOCD's flash driver left it, with only TRCENA set"),
            Self::SleepBits(at) => {
                write!(out, "DBGMCU {}: debug in low-power modes is on, until release_probe", hex(*at))
            }
            Self::WatchdogsFrozen(at) => {
                write!(out, "DBGMCU {}: watchdog freeze bits set, until release_probe", hex(*at))
            }
            Self::DbgmcuBorrowed(at) => {
                write!(out, "DBGMCU {}: sleep or watchdog freeze bits may be left set, until release_probe", hex(*at))
            }
            Self::BitsSetByConnecting { register, bits } => write!(
                out,
                "DBGMCU {}: the programmer sets the bits {} as it connects, which raises the current in low-power \
                 modes until release_probe",
                hex(*register),
                hex(*bits)
            ),
            Self::BitsMayBeSetByConnecting => {
                write!(out, "DBGMCU: the programmer may have enabled debug in low-power modes")
            }
            Self::ItmPort(port, done) => write!(out, "ITM port {port} {} left on, with DEMCR.TRCENA", is(done)),
            Self::SwoPin(done) => write!(
                out,
                "the SWO pin (usually PB3) {} taken from the program; on an F4, DBGMCU keeps it through a reset",
                is(done)
            ),
            Self::RttBlockCleared(at) => write!(out, "RAM {}: cleared, so that no earlier RTT block is read", hex(*at)),
            Self::I2cBlock(name) => write!(out, "{name}: may not be as the program left it, until a reset"),
            Self::RttReadBetweenCalls(index) => {
                write!(out, "RTT up channel {index}'s read offset: written until release_probe")
            }
        }
    }
}
