//! What we assume of ST's programs, in the order in which the self-test tries it.

use crate::engine::Trial::{self, *};
use crate::engine::{Check, Disturbance};

const fn check(name: &'static str, needs: Trial, trial: Trial, claim: &'static str) -> Check {
    Check { name, claim, needs: Some(needs), trial }
}

const fn never(name: &'static str, claim: &'static str, why: &'static str) -> Check {
    Check { name, claim, needs: None, trial: Never(why) }
}

#[rustfmt::skip]
pub(super) const CHECKS: &[Check] = &[
    Check { name: "listing", claim: "`-l` opens the probe", needs: None, trial: Listing },
    check("connect", Listing, Connect, "A connect gives this probe's serial, a device ID and true words"),
    check("usb-serial", Connect, Own(Disturbance::None), "The probe's USB serial is the one that ST's tools print"),
    check("hot-plug", Connect, HotPlug,
        "A hot-plug connect leaves the core running"),
    check("long-chain", Connect, Own(Disturbance::None),
        "One launch runs over 100 `-r32` commands"),
    check("upload", Connect, Own(Disturbance::None),
        "`-u` works between `-r32` commands"),
    check("address-0", Connect, AddressZero,
        "`-r32` reads the boot memory at address 0"),
    check("option-bytes", Connect, OptionBytes,
        "The output of `-ob displ` can be parsed"),
    check("reset", Connect, Reset,
        "`mode=UR` with `-halt` stops at the reset vector"),
    check("upload-in-reset", Reset, Own(Disturbance::Resets),
        "`-u` works under reset, and leaves the core halted"),
    check("reset-bit", Reset, ResetBit,
        "Does DHCSR's reset bit outlast a connect?"),
    check("server-start", Connect, ServerStart,
        "The GDB server starts with `--halt`, and `-k` where the part allows it"),
    check("ram-load", Connect, RamLoad,
        "What GDB writes to RAM is there"),
    check("ram-start", RamLoad, RamStart,
        "The core runs from the PC that GDB sets"),
    check("breakpoint", RamStart, Breakpoint,
        "A breakpoint packet stops the core, and the server logs why"),
    check("watch", RamStart, Watch,
        "A watch packet stops the core, and the server logs why"),
    check("vector-catches", RamStart, VectorCatches,
        "The GDB server leaves DEMCR's vector catches alone"),
    check("second-client", RamStart, FastRead,
        "The GDB server serves a second client"),
    check("second-write", FastRead, FastWrite,
        "A second client can write a word of a running core's RAM"),
    check("shared-read", RamStart, SharedRead,
        "The programmer reads beside a GDB server, through stlink-server"),
    check("server-end", Connect, Own(Disturbance::EndsServer),
        "stlink-server ends with the process group of the GDB server that started it"),
    check("live-read", RamStart, LiveRead,
        "`-r32` sees what a running program writes to RAM"),
    check("live-write", RamStart, LiveWrite,
        "`-w32` and `-w8` write RAM and leave the core running"),
    check("demcr", RamStart, Demcr,
        "`-w32` writes DEMCR, which keeps its value from one launch to the next"),
    check("pc-samples", Demcr, PcSamples,
        "DWT_PCSR gives the PC of a running core"),
    check("reset-mark", RamStart, Mark,
        "The programmer can make an interrupt pending, and take that back"),
    check("halt-chain", RamStart, Halt,
        "`-halt -coreReg -r32 -run` runs in order"),
    check("halt-ends", RamStart, Own(Disturbance::Halts),
        "A halt ends with the programmer's process"),
    check("full-pipe", RamStart, Own(Disturbance::NeedsProgram),
        "The programmer blocks on a full output pipe"),
    check("failed-read", RamStart, FailedRead,
        "Does a chain go on after a failed read?"),
    check("failed-write", RamStart, FailedWrite,
        "Does a chain go on after a write that did not read back?"),
    check("swo", RamStart, Swo,
        "`-startswv` takes port 1, and writes its log in its working folder"),
    never("flash", "`-w` writes flash, and `-e` takes the sector numbers that it prints", "it would write flash"),
    never("access-width", "Words are read and written as one 32-bit access", "RAM does not show an access's width"),
    never("sleep", "What does a sleeping core give to a debugger?", "it can shut the debug port"),
    never("lockup", "A held GDB server resets a core that locks up", "the program would have to crash the board"),
    never("console", "The probe's serial port carries the program's text", "the board's UART pins are not known"),
];
