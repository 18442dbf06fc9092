//! Every check, in the order in which they run.

use std::pin::Pin;

use crate::probe::{Counter, Finding, Target, Tried};
use crate::verify::{self, Verdict};

type Trial = for<'a> fn(&'a mut Target, Counter) -> Pin<Box<dyn Future<Output = Tried> + 'a>>;

pub struct Check {
    pub name: &'static str,
    /// What we rely on, or a question.
    pub claim: &'static str,
    /// The check that must have held.
    pub(super) needs: Option<&'static str>,
    pub(super) method: Method,
}

#[derive(Clone, Copy)]
pub(super) enum Method {
    Listing,
    UsbSerial,
    Connect,
    Reads(Trial),
    /// Only with `--run`.
    Disturbs(Trial),
    /// With the reason.
    Never(&'static str),
}

pub(super) const RESET: &str = "reset";
pub(super) const RAM_START: &str = "ram-start";
const LISTING: &str = "listing";
const CONNECT: &str = "connect";

const fn reads(name: &'static str, claim: &'static str, trial: Trial) -> Check {
    Check { name, claim, needs: Some(CONNECT), method: Method::Reads(trial) }
}

const fn disturbs(name: &'static str, needs: &'static str, claim: &'static str, trial: Trial) -> Check {
    Check { name, claim, needs: Some(needs), method: Method::Disturbs(trial) }
}

const fn never(name: &'static str, claim: &'static str, why: &'static str) -> Check {
    Check { name, claim, needs: None, method: Method::Never(why) }
}

#[rustfmt::skip]
pub(super) const CHECKS: &[Check] = &[
    Check { name: LISTING, claim: "`-l` opens the probe", needs: None, method: Method::Listing },
    Check { name: "usb-serial", claim: "The probe's USB serial is the one that ST's tools print",
        needs: Some(LISTING), method: Method::UsbSerial },
    Check { name: CONNECT, claim: "A connect gives this probe's serial, a device ID and true words",
        needs: Some(LISTING), method: Method::Connect },
    reads("hot-plug", "A hot-plug connect leaves the core running",
        |target, _| Box::pin(target.try_hot_plug())),
    reads("long-chain", "One launch runs over 100 `-r32` commands",
        |target, _| Box::pin(target.try_long_chain())),
    reads("upload", "`-u` works between `-r32` commands",
        |target, _| Box::pin(target.try_upload())),
    reads("address-0", "`-r32` reads the boot memory at address 0",
        |target, _| Box::pin(target.try_address_zero())),
    reads("option-bytes", "The output of `-ob displ` can be parsed",
        |target, _| Box::pin(target.try_option_bytes())),

    disturbs(RESET, CONNECT, "`mode=UR` with `-halt` stops at the reset vector",
        |target, _| Box::pin(reset(target))),
    disturbs("upload-in-reset", RESET, "`-u` works under reset, and leaves the core halted",
        |target, _| Box::pin(target.try_upload_under_reset())),
    disturbs("reset-bit", RESET, "Does DHCSR's reset bit outlast a connect?",
        |target, _| Box::pin(target.try_reset_bit())),

    disturbs("server-start", CONNECT, "The GDB server starts with `--halt`, and `-k` where the part allows it",
        |target, _| Box::pin(target.try_server_start())),
    disturbs("ram-load", CONNECT, "What GDB writes to RAM is there",
        |target, program| Box::pin(target.try_load(program))),
    disturbs(RAM_START, "ram-load", "The core runs from the PC that GDB sets",
        |target, program| Box::pin(target.try_start(program))),
    disturbs("breakpoint", RAM_START, "A breakpoint packet stops the core, and the server logs why",
        |target, program| Box::pin(target.try_breakpoint(program))),
    disturbs("watch", RAM_START, "A watch packet stops the core, and the server logs why",
        |target, program| Box::pin(target.try_watch(program))),
    disturbs("vector-catches", RAM_START, "The GDB server leaves DEMCR's vector catches alone",
        |target, _| Box::pin(target.try_vector_catches())),
    disturbs("second-client", RAM_START, "The GDB server serves a second client",
        |target, _| Box::pin(target.try_second_client())),
    disturbs("second-write", "second-client", "A second client can write a word of a running core's RAM",
        |target, program| Box::pin(target.try_second_write(program))),
    disturbs("shared-read", RAM_START, "The programmer reads beside a GDB server, through stlink-server",
        |target, _| Box::pin(target.try_shared_read())),
    disturbs("server-end", CONNECT, "stlink-server ends with the process group of the GDB server that started it",
        |target, _| Box::pin(target.try_server_end())),

    disturbs("live-read", RAM_START, "`-r32` sees what a running program writes to RAM",
        |target, program| Box::pin(target.try_live_read(program))),
    disturbs("live-write", RAM_START, "`-w32` and `-w8` write RAM and leave the core running",
        |target, program| Box::pin(target.try_live_write(program))),
    disturbs("demcr", RAM_START, "`-w32` writes DEMCR, which keeps its value from one launch to the next",
        |target, _| Box::pin(target.try_demcr())),
    disturbs("pc-samples", "demcr", "DWT_PCSR gives the PC of a running core",
        |target, program| Box::pin(target.try_pc_samples(program))),
    disturbs("reset-mark", RAM_START, "The programmer can make an interrupt pending, and take that back",
        |target, _| Box::pin(target.try_mark())),
    disturbs("halt-chain", RAM_START, "`-halt -coreReg -r32 -run` runs in order",
        |target, program| Box::pin(target.try_halt_chain(program))),
    disturbs("halt-ends", RAM_START, "A halt ends with the programmer's process",
        |target, _| Box::pin(target.try_halt_ends())),
    disturbs("full-pipe", RAM_START, "The programmer blocks on a full output pipe",
        |target, program| Box::pin(target.try_full_pipe(program))),
    disturbs("failed-read", RAM_START, "Does a chain go on after a failed read?",
        |target, _| Box::pin(target.try_failed_read())),
    disturbs("failed-write", RAM_START, "Does a chain go on after a write that did not read back?",
        |target, _| Box::pin(target.try_failed_write())),
    disturbs("swo", RAM_START, "`-startswv` takes port 1, and writes its log in its working folder",
        |target, program| Box::pin(target.try_swo(program))),

    never("flash", "`-w` writes flash, and `-e` takes the sector numbers that it prints", "it would write flash"),
    never("access-width", "Words are read and written as one 32-bit access", "RAM does not show an access's width"),
    never("sleep", "What does a sleeping core give to a debugger?", "it can shut the debug port"),
    never("lockup", "A held GDB server resets a core that locks up", "the program would have to crash the board"),
    never("console", "The probe's serial port carries the program's text", "the board's UART pins are not known"),
];

async fn reset(target: &mut Target) -> Tried {
    let part = target.part();
    Ok(match verify::was_reset(&target.restart().await?, &part) {
        Verdict::Verified(evidence) => Finding::Held(evidence.text().to_owned()),
        // A part that always starts in its boot ROM has no vector to stop at.
        Verdict::Unverified(gap) if part.boot_address().is_none() => Finding::NotChecked(gap.because),
        Verdict::Unverified(gap) => Finding::Inconclusive(gap.because),
        Verdict::Failed(failure) => Finding::Broken(failure.message),
    })
}
