//! The steps of a request, which `steps.tcl` carries out. They hold only numbers and names of our own, so no text
//! from outside can become Tcl.

use std::fmt;

use crate::base::Span;

/// What OpenOCD reads in one command.
const MOST_WORDS: u32 = 1 << 14;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Step {
    Describe,
    SetBusFlags {
        bits: u32,
        mask: u32,
    },
    /// Whole words.
    Read(Span),
    WriteWords(u32, Vec<u32>),
    WriteHalf(u32, u16),
    WriteByte(u32, u8),
    SetBits(u32, u32),
    /// In the control register of the DBGMCU at this address.
    SetDebugBits(u32, u32),
    ExpectCore,
    /// DHCSR, with its reset bit kept for the next [`Self::Read`] of it.
    Status,
    /// DHCSR, or a failure if it tells of a reset that the last reading did not.
    StillHalted,
    Halt,
    /// An earlier process has turned C_DEBUGEN on.
    OweDebugOff,
    /// Takes back the vector catch of a reset that broke off.
    EndCatch,
    Go,
    Resume,
    Instruction,
    TakeReason,
    Register(u8),
    SetRegister(u8, u32),
    Reset {
        by_pin: bool,
    },
    PulseReset,
    SurveyFlash {
        driver: &'static str,
        work_area: Span,
    },
    Erase {
        bank: u32,
        first: u32,
        last: u32,
    },
    /// The bytes are in [`data_file`] of that number.
    Program {
        bank: u32,
        file: usize,
        offset: u32,
    },
    StartTrace {
        base: u32,
        core_hz: u32,
        pin_hz: u32,
    },
    EndTrace,
    /// OpenOCD fetches trace data meanwhile.
    Sleep {
        milliseconds: u32,
    },
    /// What to do if we die while a core is held.
    OnLoss(Vec<Step>),
    EndGuard,
}

pub const TRACE_FILE: &str = "swo.bin";

pub fn data_file(number: usize) -> String {
    format!("write-{number}.bin")
}

impl Step {
    pub const fn word(address: u32) -> Self {
        Self::Read(Span::word(address))
    }

    pub fn write(address: u32, word: u32) -> Self {
        Self::WriteWords(address, vec![word])
    }

    /// The reads that cover `span`, which is whole words.
    pub fn reads(span: Span) -> impl Iterator<Item = Self> {
        let starts = (0..span.len).step_by(4 * MOST_WORDS as usize);
        starts.map(move |offset| Self::Read(Span::new(span.start + offset, (span.len - offset).min(4 * MOST_WORDS))))
    }

    /// How many bytes cross the probe.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Read(span) => span.len as usize,
            Self::WriteWords(_, words) => 4 * words.len(),
            _ => 0,
        }
    }
}

/// A request's steps, as the words of a Tcl command.
pub struct Listed<'a>(pub &'a [Step]);

impl fmt::Display for Listed<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|step| write!(out, " {{{step}}}"))
    }
}

impl fmt::Display for Step {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Describe => write!(out, "w_describe"),
            Self::SetBusFlags { bits, mask } => write!(out, "w_set_bus_flags {bits} {mask}"),
            Self::Read(span) => write!(out, "w_read {} {}", span.start, span.len / 4),
            Self::WriteWords(address, words) => {
                write!(out, "w_write {address} 32")?;
                words.iter().try_for_each(|word| write!(out, " {word}"))
            }
            Self::WriteHalf(address, half) => write!(out, "w_write {address} 16 {half}"),
            Self::WriteByte(address, byte) => write!(out, "w_write {address} 8 {byte}"),
            Self::SetDebugBits(unit, bits) => write!(out, "w_set_debug_bits {unit} {bits}"),
            Self::SetBits(address, bits) => write!(out, "w_change_bits {address} {bits} 0"),
            Self::ExpectCore => write!(out, "w_expect_core"),
            Self::Status => write!(out, "w_status"),
            Self::StillHalted => write!(out, "w_still_halted"),
            Self::Halt => write!(out, "w_halt"),
            Self::OweDebugOff => write!(out, "w_owe_debug_off"),
            Self::EndCatch => write!(out, "w_end_lost_catch"),
            Self::Go => write!(out, "w_go"),
            Self::Resume => write!(out, "w_resume"),
            Self::Instruction => write!(out, "w_step"),
            Self::TakeReason => write!(out, "w_take_reason"),
            Self::Register(selector) => write!(out, "w_register {selector}"),
            Self::SetRegister(selector, value) => write!(out, "w_set_register {selector} {value}"),
            Self::Reset { by_pin } => write!(out, "w_reset {}", u8::from(*by_pin)),
            Self::PulseReset => write!(out, "w_pulse_reset"),
            Self::SurveyFlash { driver, work_area } => {
                write!(out, "w_survey_flash {driver} {} {}", work_area.start, work_area.len)
            }
            Self::Erase { bank, first, last } => write!(out, "w_erase {bank} {first} {last}"),
            Self::Program { bank, file, offset } => write!(out, "w_program {bank} {} {offset}", data_file(*file)),
            Self::StartTrace { base, core_hz, pin_hz } => {
                write!(out, "w_start_trace {base} {core_hz} {pin_hz} {TRACE_FILE}")
            }
            Self::EndTrace => write!(out, "w_end_trace"),
            Self::Sleep { milliseconds } => write!(out, "sleep {milliseconds}"),
            Self::OnLoss(steps) => write!(out, "w_on_loss{}", Listed(steps)),
            Self::EndGuard => write!(out, "w_end_guard"),
        }
    }
}
