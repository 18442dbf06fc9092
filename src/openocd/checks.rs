//! What we assume of OpenOCD and of the core's debug registers, in the order in which the self-test tries it.

use crate::engine::Check;
use crate::engine::Trial::*;

#[rustfmt::skip]
pub(super) const CHECKS: &[Check] = &[
    Check { name: "listing", claim: "The probe is on USB, or in the board file", needs: None, trial: Listing },
    Check::of("connect", Listing, Connect, "A `mem_ap` target gives a device ID and true words"),
    Check::of("hot-plug", Connect, HotPlug, "Opening the probe leaves the core running"),
    Check::of("address-0", Connect, AddressZero, "The boot memory can be read at address 0"),
    Check::of("option-bytes", Connect, OptionBytes, "The option registers are where our table has them"),
    Check::of("reset", Connect, Reset, "The reset pin or SYSRESETREQ, with a vector catch, stops at the reset vector"),
    Check::of("reset-bit", Reset, ResetBit, "Does DHCSR's reset bit outlast a connect?"),
    Check::of("take-control", Connect, ServerStart, "The core can be halted under reset"),
    Check::of("ram-load", Connect, RamLoad, "What is written to RAM is there"),
    Check::of("ram-start", RamLoad, RamStart, "The core runs from the PC that is set through DCRSR"),
    Check::of("breakpoint", RamStart, Breakpoint, "A BKPT that is written to RAM stops the core, and DFSR says why"),
    Check::of("watch", RamStart, Watch, "A DWT comparator stops the core, and DFSR says why"),
    Check::of("vector-catches", RamStart, VectorCatches, "OpenOCD leaves DEMCR's vector catches alone"),
    Check::of("live-read", RamStart, LiveRead, "A read sees what a running program writes to RAM"),
    Check::of("live-write", RamStart, LiveWrite, "A word and a byte can be written while the core runs"),
    Check::of("demcr", RamStart, Demcr, "DEMCR keeps the value that is written"),
    Check::of("pc-samples", Demcr, PcSamples, "DWT_PCSR gives the PC of a running core"),
    Check::of("reset-mark", RamStart, Mark, "An interrupt can be made pending, and that can be taken back"),
    Check::of("halt", RamStart, Halt, "DHCSR halts and resumes the core, and DCRSR gives its registers"),
    Check::of("failed-read", RamStart, FailedRead, "Does a batch go on after a failed read?"),
    Check::of("swo", RamStart, Swo, "OpenOCD's `tpiu` object delivers what the program writes to ITM port 1"),
    Check::never("flash", "OpenOCD's driver erases the sectors that it is told, and programs them", "it would write flash"),
    Check::never("sleep", "What does a sleeping core give to a debugger?", "it can shut the debug port"),
    Check::never("console", "The probe's serial port carries the program's text", "the board's UART pins are not known"),
];
