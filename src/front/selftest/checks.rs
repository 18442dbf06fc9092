//! What we assume whichever the engine is. These follow the engine's own checks.

use crate::engine::Check;
use crate::engine::MeterTrial::*;
use crate::engine::Trial::Meter;

#[rustfmt::skip]
pub(super) const CHECKS: &[Check] = &[
    Check { name: "meter", claim: "The power meter names itself, and takes control", needs: None, trial: Meter(Name) },
    Check::of("meter-get", Meter(Name), Meter(Supply), "It answers `pwr get` and `volt get`"),
    Check::of("meter-settings", Meter(Name), Meter(Settings), "It takes `output`, `trigsrc`, `trigdelay` and the rest"),
    Check::of("meter-text", Meter(Settings), Meter(Stream(1000)), "Its text stream has exactly the samples asked for"),
    Check::of("meter-binary", Meter(Settings), Meter(Stream(100_000)),
        "So has its binary stream, and a V3PWR's `F3` frames count them"),
    Check::never("meter-supply", "`volt` and `pwr` set the supply, and an LPM01A keeps it when we leave",
        "it would switch the supply"),
    Check::never("access-width", "A peripheral's word is read and written with one access, and nothing beside it is read",
        "RAM does not show an access's width"),
    Check::never("i2c", "The chip's I2C block, or Zephyr's shell, makes a transfer as we drive it", "it would drive a bus"),
    Check::never("watchdogs", "DBGMCU's bits stop the watchdogs in a halt, and they can be fed where it has none",
        "a watchdog would have to be started"),
    Check::never("second-core", "An H7's Cortex-M4 boots where its option bytes say",
        "one run is for one core, so run it once more with --access-port 3 if the part has two"),
    Check::never("sleep", "What does a sleeping core give to a debugger?", "it can shut the debug port"),
    Check::never("console", "The probe's serial port carries the program's text", "the board's UART pins are not known"),
    Check::never("test-output", "Test frameworks print what we have parsers for",
        "it takes your own tests, so try `stlink-witness run` on them"),
];
