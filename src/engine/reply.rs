//! What happened in a batch, as the engine tells it.

use std::collections::BTreeMap;

use crate::base::{Advice, Detail, DeviceId, ErrorKind, Failure, Interface, Span, When, hex, word_of};
use crate::cortexm::CPUID;
use crate::program::image::Run;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FlashSize {
    pub kib: u32,
    /// Taken from a database, not read from the chip.
    pub is_default: bool,
}

/// What connecting showed of the probe and the target.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Connection {
    pub probe_firmware: Option<String>,
    pub board: Option<String>,
    pub voltage: Option<f64>,
    pub clock_khz: Option<u32>,
    /// `None` unless the probe that was asked for reached a target.
    pub device_id: Option<DeviceId>,
    pub revision: Option<String>,
    pub device_name: Option<String>,
    pub flash_size: Option<FlashSize>,
    /// Connecting has set DBGMCU's low-power bits.
    pub enables_low_power_debug: bool,
    /// The tool ended by itself before its first read, with no error, so it may have left that unsaid.
    pub is_cut_short: bool,
}

impl Connection {
    /// True only if the probe measured the target's supply and found none.
    pub fn is_unpowered(&self) -> bool {
        self.voltage.is_some_and(|volts| volts < 1.0)
    }

    /// In KiB, if it was read from the chip.
    pub fn measured_flash(&self) -> Option<u32> {
        self.flash_size.filter(|size| !size.is_default).map(|size| size.kib)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct OptionField {
    /// The heading that it stands under.
    pub group: String,
    pub name: String,
    pub value: u32,
    pub meaning: String,
}

/// RDP, or PRODUCT_STATE, which takes its place on the H5.
pub fn read_protection(fields: &[OptionField]) -> Option<&OptionField> {
    fields.iter().find(|field| matches!(field.name.as_str(), "RDP" | "PRODUCT_STATE"))
}

/// What became of the vector catch that is to stop the core after a reset.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Catch {
    Fired,
    /// If the core is halted all the same, the reset did not stop it.
    Missed,
    /// None was set, or the engine does not tell, as ST's tools do not.
    NotTold,
}

/// The engine's word that it let the core go on.
#[derive(Debug, Clone, Copy)]
pub struct Resumed {
    /// How many of the reply's reads came before that.
    pub reads_before: usize,
}

/// Why something is missing from a reply. Only the caller knows what that something was for.
#[derive(Debug, Clone)]
pub struct Cause {
    /// Its message is completed by [`Self::explain`].
    pub failure: Failure,
    pub wording: Wording,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Wording {
    /// This program gave the reason.
    CouldNot(&'static str),
    /// This program gave none.
    DidNot(&'static str),
    /// The message stands alone.
    Whole,
}

impl Cause {
    pub fn explain(&self, task: &str) -> Failure {
        let reason = &self.failure.message;
        let message = match self.wording {
            Wording::CouldNot(program) if reason.is_empty() => format!("{program} could not {task}"),
            Wording::CouldNot(program) => format!("{program} could not {task}: {reason}"),
            Wording::DidNot(program) => format!("{program} did not {task}, {reason}"),
            Wording::Whole => reason.clone(),
        };
        Failure { message, ..self.failure.clone() }
    }
}

/// No power, no JTAG, a closed port and a wrong port all look the same.
pub fn no_target(failure: Failure, connection: &Connection, interface: Interface) -> Failure {
    if let Some(volts) = connection.voltage.filter(|_| connection.is_unpowered()) {
        let failure = failure.with(Detail::Hint(format!("The probe measures {volts:.2} V at the target.")));
        return failure.with(Detail::TargetVoltage(volts)).next("Power the board, and check the probe's VDD wire.");
    }
    let supply = connection.voltage.map(|volts| format!(" The target is at {volts:.2} V.")).unwrap_or_default();
    let hinting = |cause: &str| failure.with(Detail::Hint(format!("{cause}{supply}")));
    if interface == Interface::Jtag {
        hinting("Not every probe and board has JTAG: an on-board STLINK-V3E answers this way.")
            .next("Call again with interface \"swd\".")
    } else if connection.board.as_deref().is_some_and(|board| board.contains("N6")) {
        hinting("An STM32N6 keeps its debug port closed in flash boot.")
            .next("Set BOOT1 high (development boot) and power-cycle the board.")
    } else {
        hinting("Its program may have taken the SWD pins or be asleep with debug off; or the SWD wires are not connected.")
            .next_by_reset(Advice::about_sleep("If the program sleeps, call reset_target with debug_in_sleep: true. Otherwise check the wires, and that it leaves PA13 and PA14 alone."))
    }
}

#[derive(Debug, Clone)]
pub struct Reply {
    pub connection: Connection,
    /// Each read that arrived whole, in the order of the batch. One address can be read twice.
    pub reads: Vec<Run>,
    /// Reads that were thrown away or made again. They may have consumed a sticky bit.
    pub discarded: Vec<Run>,
    pub registers: BTreeMap<String, u32>,
    pub option_bytes: Vec<OptionField>,
    pub sectors: Vec<Span>,
    pub resumed: Option<Resumed>,
    /// It broke off after a halt that will last.
    pub may_be_left_halted: bool,
    pub may_have_reset: bool,
    pub catch: Catch,
    /// An erase or a write was set going.
    pub may_have_changed_flash: bool,
    /// First and last sector of each erase that was announced, whether or not it followed.
    pub erased_sectors: Vec<(u32, u32)>,
    pub claims_write: bool,
    /// The engine's last words on an erase or a write.
    pub output: String,
    /// The engine reported an error, whether or not it is a known one.
    pub has_complained: bool,
    pub cause: Cause,
    /// Its process was killed, and so has undone nothing that it undoes as it leaves.
    pub was_killed: bool,
    /// Why the batch was not run, or was broken off.
    pub aborted: Option<Failure>,
}

impl Reply {
    pub fn empty(cause: Cause) -> Self {
        Self {
            connection: Connection::default(),
            reads: Vec::new(),
            discarded: Vec::new(),
            registers: BTreeMap::new(),
            option_bytes: Vec::new(),
            sectors: Vec::new(),
            resumed: None,
            may_be_left_halted: false,
            may_have_reset: false,
            catch: Catch::NotTold,
            may_have_changed_flash: false,
            erased_sectors: Vec::new(),
            claims_write: false,
            output: String::new(),
            has_complained: false,
            cause,
            was_killed: false,
            aborted: None,
        }
    }

    pub fn not_run(failure: Failure) -> Self {
        Self { aborted: Some(failure.clone()), ..Self::empty(Cause { failure, wording: Wording::Whole }) }
    }

    /// The kind of error that the engine named, if it named one.
    pub fn complaint(&self) -> Option<ErrorKind> {
        (self.has_complained && !matches!(self.cause.wording, Wording::DidNot(_))).then_some(self.cause.failure.kind)
    }

    /// Why a batch that was to `task` did not.
    pub fn explain(&self, task: &str) -> Failure {
        self.cause.explain(task)
    }

    /// The bytes of each read of exactly `span`, in order.
    pub fn bytes_of(&self, span: Span) -> impl Iterator<Item = &[u8]> {
        self.reads.iter().filter(move |run| run.span() == span).map(|run| run.bytes.as_slice())
    }

    pub fn run_of(&self, span: Span) -> Option<Run> {
        self.reads.iter().find(|run| run.span() == span).cloned()
    }

    /// Each value read from one word.
    pub fn words_at(&self, address: u32) -> Vec<u32> {
        self.bytes_of(Span::word(address)).map(word_of).collect()
    }

    pub fn word_at(&self, address: u32) -> Option<u32> {
        self.bytes_of(Span::word(address)).next().map(word_of)
    }

    /// Whether a batch that opens and closes with a read of CPUID got to its end.
    pub fn is_bracketed(&self) -> bool {
        self.words_at(CPUID).len() >= 2
    }
}

/// What to do about a read that the target refused.
pub fn unreadable_range() -> Advice {
    let usual = "Check that the whole range exists on this part, and call read_option_bytes to see whether flash is read-protected.";
    Advice::new(usual)
        .when(When::In("read_option_bytes"), "The part may be read-protected, or keep its option bytes elsewhere.")
}

pub fn false_data(word: u32) -> Failure {
    let message = format!("the target returns false data: a register that cannot hold {} read as that", hex(word));
    let hint = "A core asleep with its debug clocks off gives one word for every address, with no error.";
    Failure::new(ErrorKind::FalseData, message)
        .with(Detail::FalseWord(hex(word)))
        .with(Detail::Hint(hint.into()))
        .next_by_reset(Advice::about_sleep(
            "Call reset_target with debug_in_sleep: true, or have the firmware set the DBGMCU sleep bits.",
        ))
}
