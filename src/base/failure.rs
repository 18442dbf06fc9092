//! Why a call was refused, or what was seen not to happen.

use std::fmt;

use serde::Serialize;
use serde_json::{Map, Value};

use super::Advice;

/// The stable `error_kind` of a result.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorKind {
    // The request.
    UnknownArguments,
    InvalidArgument,
    NotAllowed,
    Paused,
    Cancelled,
    TooManyCalls,
    Internal,
    // This machine.
    BadSetting,
    ToolMissing,
    ToolFailed,
    Timeout,
    FileMissing,
    FileUnusable,
    PortUnavailable,
    NoConsole,
    NoDaemon,
    // The probe.
    NoProbe,
    SeveralProbes,
    SerialNotFound,
    WrongProbe,
    ProbeNotOpenable,
    ProbeBusy,
    ProbeHeld,
    UsbComm,
    TcpCmd,
    OldFirmware,
    NoStlinkServer,
    // The target.
    TargetCmd,
    NoTarget,
    ApAccess,
    ApClosed,
    HeldInReset,
    NotHalted,
    ResetFailed,
    UnknownDevice,
    NotGenuine,
    DeviceChanged,
    FalseData,
    ReadFailed,
    ReadRefused,
    Unsupported,
    BreakpointRefused,
    // Images and flash.
    ImageInvalid,
    ImageMisplaced,
    ProtectedArea,
    AddressMissing,
    FlashBoot,
    BackupFailed,
    FlashUnreadable,
    EraseFailed,
    DownloadFailed,
    WriteRefused,
    WriteFailed,
    VerifyMismatch,
    // Variables.
    UnknownSymbol,
    AmbiguousSymbol,
    NoFixedAddress,
    OptimisedOut,
    NoType,
    Stripped,
    NullPointer,
    OtherVariant,
    // Registers.
    NoSvd,
    UnknownRegister,
    AmbiguousRegister,
    // RTT.
    NoRtt,
    RttInvalid,
    // I2C.
    Nak,
    BusNotSetUp,
    BusInUse,
    BusStuck,
    BusError,
    // Text from the program.
    FailOnMatched,
    // Power meters.
    NoMeter,
    MeterRefused,
    SupplyOff,
    // Dumps and tasks.
    DumpInvalid,
    NotInDump,
    NoRtos,
    // The program.
    NotStarted,
    Fault,
    Lockup,
    NoFault,
    UnhandledInterrupt,
    DeadEnd,
    Halted,
    ResetLoop,
    WasReset,
    // Its tests.
    TestsFailed,
    NoTests,
    ExitCode,
}

/// A field that a failure adds to its result.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Detail {
    Address(String),
    DeadEnd(Map<String, Value>),
    DifferingBytes(usize),
    Errors(Vec<String>),
    FalseWord(String),
    Fault(Map<String, Value>),
    FirstDifference(String),
    GdbOutput(String),
    GdbServerOutput(String),
    HeldBy(String),
    Hint(String),
    InException(String),
    Missing(Vec<String>),
    ProgrammerOutput(String),
    ReadEffects(Vec<Value>),
    SizeBytes(u32),
    TargetVoltage(f64),
    UnconfirmedWords(Map<String, Value>),
    UnknownArguments(Vec<String>),
}

/// A failure with its cause, what to do about it, and any fields that belong in the result.
#[derive(Debug, Clone)]
pub struct Failure {
    pub kind: ErrorKind,
    pub message: String,
    pub next_step: Option<Advice>,
    /// The next step is a reset, and so is no use once one has been tried.
    pub advises_reset: bool,
    pub details: Vec<Detail>,
}

impl Failure {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), next_step: None, advises_reset: false, details: Vec::new() }
    }

    pub fn cancelled() -> Self {
        Self::new(ErrorKind::Cancelled, "the call was cancelled")
    }

    #[must_use]
    pub fn next(mut self, step: impl Into<Advice>) -> Self {
        self.next_step = Some(step.into());
        self
    }

    #[must_use]
    pub fn next_by_reset(self, step: impl Into<Advice>) -> Self {
        Self { advises_reset: true, ..self.next(step) }
    }

    #[must_use]
    pub fn with(mut self, detail: Detail) -> Self {
        self.details.push(detail);
        self
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.next_step {
            Some(step) => write!(f, "{}. {step}", self.message.trim_end_matches('.')),
            None => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for Failure {}
