//! What can be observed, and the one place where that is put into words.

use std::fmt;
use std::time::Duration;

use crate::base::{DeviceId, ProbeSerial, hex};
use crate::cortexm::{CoreState, Cpu, HaltReason};
use crate::program::blanks::Filled;
use crate::program::health::Activity;
use crate::program::testing::Counts;
use crate::session::ledger::{Moment, Window};

/// Holding one proves that a check in this module passed.
#[derive(Debug)]
pub struct Evidence {
    pub(super) facts: Vec<Fact>,
    /// The program must have run on unbroken through this time for the facts to belong together.
    pub(super) during: Option<Window>,
}

/// What some bytes were compared with.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Expected {
    Image,
    RestOfImage,
    FreshLoad,
    Listing,
    Neighbours,
    BlankFlash,
    SectorsBeside,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Wire {
    Console,
    Port,
    Rtt(usize),
}

/// Whether, and where, text matched `expect`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Matched {
    NothingExpected,
    InText,
    InTextOrRest,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum StopPlace {
    Location,
    PastTheWrite,
    EndOfStep,
    FaultHandler,
}

#[derive(Debug)]
pub(super) enum Fact {
    // Probes and boards.
    Listed { probes: usize, opened: usize },
    Identified(DeviceId, Cpu),
    OptionFields(usize),
    AtResetVector(u32),
    PowerCycled { went: &'static str, came_back: &'static str },
    Current { meter: &'static str, samples: u64 },
    ServerEnded(ProbeSerial, CoreState),
    NoServerToStop,
    ProbeFree(ProbeSerial),
    PortFreeOfOurs(String),
    PortFreeOfAll(String),
    NothingOpen,
    // Memory.
    Equal(usize, Expected),
    FilledIn(Filled),
    Words(u32),
    Written,
    WrittenUnchanged,
    Decoded(u32),
    Symbols(usize),
    // Which program runs.
    PcInside { inside: usize, total: usize },
    HaltedInside,
    SleepsBetweenInterrupts,
    VtorIsOwn,
    VtorShowsNoOther,
    ResetVectorAtVtor(u32),
    WeStartedIt,
    HandedOver(u32),
    OwnString { string: String, unseen: String, had_look: bool, watched: Duration },
    // Whether it gets on.
    PrintedAfterStart(Matched),
    GettingOn(Activity),
    AllClear { watched: Duration, last_look: Option<Moment> },
    NothingAmiss,
    NoProgress,
    InBootRom(u32),
    Resets(usize),
    KeptDebuggerOut,
    Samples(usize),
    SampledAddresses(usize),
    TaskListsAgree(usize),
    BreakpointsKept(usize),
    // Tests.
    TestsPassed { framework: &'static str, counts: Counts },
    OneStart,
    TestsListed(usize),
    TwisterPassed { counts: Counts, suites: u64 },
    // Faults and halts.
    FaultStatusRead,
    FaultFrame { exc_return: u32, address: u32 },
    EndlessLoop,
    OneHalt,
    WasHalted,
    Resumed(CoreState),
    HaltedAt(u32),
    Stopped { reason: HaltReason, pc: u32, place: StopPlace },
    // I2C.
    I2cScanned { called: usize, answered: usize },
    I2cAcknowledged { written: usize, read: usize },
    I2cPutBack,
    I2cShell(&'static str),
    // Dumps.
    DumpWritten(usize),
    FromDump,
    DumpOfImage,
    FilledInDump(String),
    ConstantsFromElf,
    // Text.
    Bytes { wire: Wire, bytes: u64, age: Duration, has_old: bool },
    Text { wire: Wire, bytes: u64, matched: Matched, age: Duration, has_old: bool },
    SwoText { port: u8, bytes: usize, matched: Matched, when: Capture },
    ReplyMatched(usize),
    ReplyAndPrompt(usize, String),
}

/// Which SWO capture some text came from.
#[derive(Debug, Clone, Copy)]
pub(super) enum Capture {
    This,
    ThisAndEarlier,
    Earlier(Option<Duration>),
}

impl Fact {
    /// Whether a caller takes it to be about the stop at which it left the core.
    pub fn is_about_a_stop(&self) -> bool {
        matches!(self, Self::OneHalt | Self::Stopped { place: StopPlace::EndOfStep, .. })
    }
}

impl fmt::Display for Evidence {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut said: Vec<String> = Vec::new();
        for words in self.facts.iter().map(Fact::to_string) {
            if !said.contains(&words) {
                said.push(words);
            }
        }
        out.write_str(&said.join("; "))
    }
}

impl fmt::Display for Fact {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Listed { probes, opened } => write!(out, "{probes} probe(s) were listed and {opened} opened"),
            Self::Identified(DeviceId::NOT_AN_STM32, cpu) => {
                write!(out, "CPUID {} ({}) read through this probe", hex(cpu.cpuid), cpu.name)
            }
            Self::Identified(id, cpu) => {
                write!(out, "device ID {id} and CPUID {} ({}) read through this probe", hex(cpu.cpuid), cpu.name)
            }
            Self::OptionFields(count) => write!(out, "{count} option fields read over a sound link"),
            Self::AtResetVector(pc) => write!(out, "the core stopped at its reset vector, {}", hex(*pc)),
            Self::PowerCycled { went, came_back } => write!(out, "{went}, and then {came_back}"),
            Self::Current { meter, samples } => {
                write!(out, "an {meter} named itself, acknowledged each setting and sent all {samples} samples, ")?;
                write!(out, "which show a load on its supply")
            }
            Self::ServerEnded(serial, state) => {
                write!(out, "the hold on {serial} ended, and DHCSR then showed the core {}", state.name())
            }
            Self::NoServerToStop => write!(out, "no hold had to be ended"),
            Self::ProbeFree(serial) => write!(out, "no process has the lock of {serial}"),
            Self::PortFreeOfOurs(path) => write!(out, "no stlink-witness process has {path} open"),
            Self::PortFreeOfAll(path) => write!(out, "no program of this user has {path} open"),
            Self::NothingOpen => write!(out, "no stlink-witness process has a probe or port"),

            Self::Equal(bytes, what) => write!(out, "all {bytes} bytes of {what} read back equal"),
            Self::FilledIn(filled) => write!(out, "{filled}"),
            Self::Words(1) => write!(out, "1 word read"),
            Self::Words(count) => write!(out, "{count} words read"),
            Self::Written => write!(out, "read back the value written"),
            Self::WrittenUnchanged => write!(out, "read back the value written, which it also had before"),
            Self::Symbols(bytes) => {
                write!(out, "these are the symbols of an ELF of {bytes} bytes; no target was read")
            }
            Self::Decoded(bytes) => {
                write!(out, "GDB decoded {bytes} bytes of the ELF; no target was read, so a board may hold other code")
            }

            Self::PcInside { inside, total } => write!(out, "{inside} of {total} PC samples inside it"),
            Self::HaltedInside => write!(out, "a halt found the sleeping core inside the image"),
            Self::SleepsBetweenInterrupts => write!(out, "the core sleeps between this image's interrupts"),
            Self::VtorIsOwn => write!(out, "VTOR points at its vector table"),
            Self::VtorShowsNoOther => write!(out, "VTOR shows no other program"),
            Self::ResetVectorAtVtor(vtor) => write!(out, "the table at VTOR, {}, has its reset vector", hex(*vtor)),
            Self::WeStartedIt => write!(out, "run_firmware started it, with no reset seen since"),
            Self::HandedOver(table) => {
                write!(out, "the image ran from the reset, and passed control to the program at {}", hex(*table))
            }
            Self::OwnString { string, unseen, had_look, watched } => {
                let unchecked = if *had_look { "the PC was" } else { "faults and the PC were" };
                write!(out, "console text after the start holds this image's string {string:?}; {unseen}, ")?;
                write!(out, "so {unchecked} not seen in the {:.1} s that it was watched", watched.as_secs_f64())
            }

            Self::PrintedAfterStart(Matched::NothingExpected) => write!(out, "console text arrived after the start"),
            Self::PrintedAfterStart(_) => write!(out, "its boot text matched `expect`"),
            Self::GettingOn(Activity::Working) => write!(out, "it was not found in a wait"),
            Self::GettingOn(Activity::Ticking(count)) => write!(out, "its tick count {count} advanced"),
            Self::GettingOn(Activity::Parked(place)) => {
                write!(out, "it rests in an empty loop in {}, with interrupts enabled", place.brief())
            }
            Self::GettingOn(Activity::Exited) => write!(out, "it has ended, with exit code 0"),
            Self::GettingOn(Activity::AwaitingInput(flag)) => write!(out, "it waits for input at {}", flag.name),
            Self::GettingOn(Activity::Polling(name)) if name == "uxDeletedTasksWaitingCleanUp" => {
                write!(out, "the kernel's idle task runs")
            }
            Self::GettingOn(Activity::Polling(name)) => {
                write!(out, "it polls {name} with interrupts enabled, and was not seen to get past that")
            }
            Self::AllClear { watched, .. } => {
                write!(
                    out,
                    "no fault, dead end or reset seen in the {:.1} s that it was watched",
                    watched.as_secs_f64()
                )
            }
            Self::NothingAmiss => write!(out, "no fault, dead end or reset seen"),
            Self::NoProgress => write!(out, "repeated readings showed no progress"),
            Self::InBootRom(pc) => write!(out, "the PC sample {} is in the boot ROM", hex(*pc)),
            Self::Resets(count) => write!(out, "{count} readings each showed a new reset, none of them ours"),
            Self::KeptDebuggerOut => {
                write!(out, "the program printed text and kept the debugger out, so faults and the PC were not seen")
            }
            Self::Samples(count) => write!(out, "{count} sample(s) read over a sound link, with no reset seen"),
            Self::SampledAddresses(count) => {
                write!(out, "they fell on {count} address(es), and each burst with one showed this ELF in use")
            }
            Self::BreakpointsKept(count) => write!(out, "this probe's stored list has {count} breakpoint(s)"),
            Self::TaskListsAgree(tasks) => {
                write!(out, "every link of the kernel's lists agrees, and it has {tasks} task(s)")
            }

            Self::TestsPassed { framework, counts } => write!(out, "its {framework} tests ran to their end: {counts}"),
            Self::TestsListed(count) => write!(out, "the program lists {count} test(s); none was run"),
            Self::OneStart => write!(out, "no other start was seen, and the core ended inside the image"),
            Self::TwisterPassed { counts, suites } => {
                write!(
                    out,
                    "Twister reports {counts}, and we read back and started the image of each of {suites} suite(s)"
                )
            }

            Self::FaultStatusRead => write!(out, "the core's state and fault status were read in one connection"),
            Self::FaultFrame { exc_return, address } => {
                write!(
                    out,
                    "EXC_RETURN {} leads to a frame at {} whose xPSR agrees with it",
                    hex(*exc_return),
                    hex(*address)
                )
            }
            Self::EndlessLoop => write!(out, "the code at its PC is a loop with no way out"),
            Self::OneHalt => write!(out, "DHCSR showed the core halted after the last read, with no reset seen"),
            Self::WasHalted => write!(out, "it was halted already, and was not resumed"),
            Self::Resumed(state) => write!(out, "DHCSR afterwards shows it {}", state.name()),
            Self::HaltedAt(pc) => write!(out, "DHCSR showed the core halted, with PC {}", hex(*pc)),
            Self::Stopped { reason, pc, place } => {
                write!(out, "DFSR was {reason} at the first stop since the resume, and PC {} is {place}", hex(*pc))
            }

            Self::I2cScanned { called, answered } => {
                write!(out, "{answered} of {called} addresses were acknowledged, and the bus came free after each")
            }
            Self::I2cAcknowledged { written, read } => {
                write!(out, "the address and {written} byte(s) were acknowledged, {read} read, and the bus came free")
            }
            Self::I2cPutBack => write!(out, "the block's registers read back as they were found"),
            Self::I2cShell(what) => write!(out, "the firmware's shell echoed the command and gave {what}"),

            Self::DumpWritten(bytes) => {
                write!(out, "read the file's {bytes} bytes back and found what was read from the target")
            }
            Self::FromDump => write!(out, "read from a dump of one halt, whose checksum is right"),
            Self::DumpOfImage => write!(out, "the ELF has the hash of the image that the target was seen to run"),
            Self::FilledInDump(spans) => write!(out, "the dump has what was filled in after linking, at {spans}"),
            Self::ConstantsFromElf => write!(out, "constant bytes are from the ELF with the dump's hash"),

            Self::Bytes { wire, bytes, age, has_old } => {
                write!(out, "{bytes} bytes on {wire}, the newest {:.1} s old", age.as_secs_f64())?;
                out.write_str(if *has_old { "; some are from before the last reset or load" } else { "" })
            }
            Self::Text { wire, bytes, matched, age, has_old } => {
                write!(
                    out,
                    "{bytes} bytes of readable text on {wire}{matched}, the newest {:.1} s old",
                    age.as_secs_f64()
                )?;
                out.write_str(if *has_old { "; it begins before the last reset, load or opening" } else { "" })
            }
            Self::SwoText { port, bytes, matched, when } => {
                write!(out, "{bytes} bytes of readable text came from ITM port {port} {when}{matched}")
            }
            Self::ReplyMatched(bytes) => {
                write!(out, "{bytes} bytes of reply after the send, echo aside, match `expect`")
            }
            Self::ReplyAndPrompt(bytes, prompt) => {
                write!(out, "{bytes} bytes of reply after the send, echo aside, and then the prompt {prompt:.60?}")
            }
        }
    }
}

impl fmt::Display for Expected {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::RestOfImage => "the rest of the image",
            Self::Image => "the image",
            Self::FreshLoad => "a fresh load",
            Self::Listing => "this listing",
            Self::Neighbours => "its neighbours",
            Self::BlankFlash => "blank flash",
            Self::SectorsBeside => "the sectors beside it",
        })
    }
}

impl fmt::Display for Wire {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Console => write!(out, "this probe's console"),
            Self::Port => write!(out, "this port"),
            Self::Rtt(channel) => write!(out, "RTT channel {channel}"),
        }
    }
}

impl fmt::Display for Matched {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::NothingExpected => "",
            Self::InText => ", matching `expect`",
            Self::InTextOrRest => ", with a match of `expect` in it or in what did not fit",
        })
    }
}

impl fmt::Display for StopPlace {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Location => "at the location",
            Self::PastTheWrite => "just past the write",
            Self::EndOfStep => "where the step ends",
            Self::FaultHandler => "at the start of a fault handler",
        })
    }
}

impl fmt::Display for Capture {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::This => write!(out, "during this call"),
            Self::ThisAndEarlier => write!(out, "in this and an earlier capture"),
            Self::Earlier(Some(age)) => write!(out, "in an earlier capture, the newest {:.1} s ago", age.as_secs_f64()),
            Self::Earlier(None) => write!(out, "in an earlier capture"),
        }
    }
}
