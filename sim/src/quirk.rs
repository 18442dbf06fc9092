//! Faults and doubtful behaviours that can be switched on for a board.

use std::collections::BTreeSet;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::Error;

pub type Quirks = BTreeSet<Quirk>;

/// The table in `docs/bench.md` says what each one does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ValueEnum)]
pub enum Quirk {
    StartIgnored,
    LoadIgnored,
    WriteIgnored,
    WriteCorrupts,
    ResetIgnored,
    ResumeIgnored,
    SameWord,
    StaleConsole,
    GarbledConsole,
    ConsoleUnwired,
    StaleDcache,
    ZerosInSleep,
    Nap,
    WriteEndsChain,
    StuckProbe,
    Hang,
    OldFirmware,
    NoStlinkServer,
    HotplugWriteFails,
    HaltOutlastsProgrammer,
    ResetBitConsumed,
    OneGdbClient,
    ChainContinues,
    ShortChains,
    ByteWritesPadded,
    ReadsCapped,
    LowPowerDebug,
    LowPowerDebugUndone,
    WindowsText,
    SwoLogBuffered,
    FlashBoot,
    WriteWaits,
    WriteFails,
    OddSerial,
    UnknownPart,
    DbgmcuUnclocked,
    PendingWriteIgnored,
    FlashAlias,
    Boot0High,
    MeterOverflow,
    MeterDropsSample,
    MeterUnpowered,
    MeterCalibrates,
    MeterOverloaded,
    MeterNameless,
    MeterRefusesRate,
    MeterNoGet,
    MeterSupplyStuck,
    SecureArea,
    SectorsNumberedOn,
    I2cSclLow,
    I2cSdaLow,
    SizeHidden,
    BanksSwapped,
    ReadResets,
    ReadFlickers,
}

impl Quirk {
    pub fn named(name: &str) -> Result<Quirk, Error> {
        Quirk::from_str(name, false).map_err(|_| {
            let values = Quirk::value_variants().iter();
            let names: Vec<String> =
                values.filter_map(|quirk| Some(quirk.to_possible_value()?.get_name().to_owned())).collect();
            Error::UnknownQuirk { name: name.to_owned(), valid: names.join(", ") }
        })
    }
}
