//! `-startswv`: one ITM port's text, into a log file, until `E` comes on stdin.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::sync::mpsc::{self, Receiver};

use super::args::Swv;
use super::{Outcome, Session, fatal};
use crate::link::Refusal;
use crate::model::Family;
use crate::quirk::Quirk;
use crate::standin::{POLL_INTERVAL, print_bytes};

const ITM_TER: u32 = 0xE000_0E00;
const ITM_TCR: u32 = 0xE000_0E80;
const TPIU_ACPR: u32 = 0xE004_0010;
const TRACE_IOEN: u32 = 1 << 5;
const SWO_HZ: u64 = 2_000_000;
const RULE: &str = "**********************************************";
/// The bench has no calendar.
const DATE: &str = "Thu Jan 1 00:00:00 1970";

impl Session<'_> {
    pub(super) fn view_trace(&mut self, swv: &Swv) -> Outcome {
        let baud = self.start_trace(swv).map_err(|_| fatal("the bench's programmer could not set up the trace"))?;
        let unwritable = |_| fatal(format!("the bench's programmer cannot write {}", swv.file));
        let mut log = BufWriter::new(File::create(&swv.file).map_err(unwritable)?);
        let buffered = self.probe.has(Quirk::SwoLogBuffered);
        let mut append = |text: &str| {
            log.write_all(text.as_bytes())
                .and_then(|()| if buffered { Ok(()) } else { log.flush() })
                .map_err(unwritable)
        };
        let name = self.model.banner.device_name;
        append(&format!("{RULE}\n\t{DATE}\n\tDevice Name: {name}\n{RULE}\n\t>>>>>> Reception Started <<<<<<\n\n"))?;
        self.out.line("\nPress S to Stop the reception\nPress E to Exit this mode\n\n\nReception Started\n");

        let (exit, mut undecoded) = (exit_key(), Vec::new());
        loop {
            let last = exit.try_recv().is_ok();
            match self.link.trace(swv.port, baud) {
                Ok(bytes) => undecoded.extend(bytes),
                Err(Refusal::BenchGone) => return Err(fatal("the bench has gone")),
                // A target that has gone is one that sends nothing.
                Err(_) => {}
            }
            let text = take_text(&mut undecoded);
            append(&text)?;
            print_bytes(text.as_bytes());
            if last {
                break;
            }
            std::thread::sleep(POLL_INTERVAL);
        }
        append(&format!("\n\t>>>>>> Reception Ended <<<<<<\n{RULE}\n\n"))?;
        self.out.line("\nExiting Serial Wire Viewer mode\n");
        Ok(())
    }

    /// Sets the registers that the real program was seen to set, and returns the rate to listen at.
    fn start_trace(&mut self, swv: &Swv) -> Result<u64, Refusal> {
        let divider = ((swv.core_hz + SWO_HZ / 2) / SWO_HZ).max(1);
        if self.model.family == Family::F4 {
            let control = self.model.registers.dbgmcu + 4;
            let old = self.link.read_word(control)?;
            self.link.write_word(control, old | TRACE_IOEN)?;
        }
        self.link.write_word(TPIU_ACPR, divider as u32 - 1)?;
        // What was sent before the rate was set was sent to nobody.
        self.link.trace(swv.port, 0)?;
        self.link.write_word(ITM_TCR, 0x0001_000D)?;
        self.link.write_word(ITM_TER, 1 << swv.port)?;
        Ok(swv.core_hz / divider)
    }
}

/// Gets a message at the line `E`. The end of stdin is none: the real program then runs for ever.
fn exit_key() -> Receiver<()> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        if std::io::stdin().lines().map_while(Result::ok).any(|line| line.trim() == "E") {
            let _ = sender.send(());
        }
    });
    receiver
}

/// Decodes all but a character that is still arriving.
fn take_text(bytes: &mut Vec<u8>) -> String {
    let unfinished = |tail: &&[u8]| std::str::from_utf8(tail).is_err_and(|error| error.error_len().is_none());
    let kept = bytes.utf8_chunks().last().map(|chunk| chunk.invalid()).filter(unfinished).map_or(0, <[u8]>::len);
    String::from_utf8_lossy(bytes.drain(..bytes.len() - kept).as_slice()).into_owned()
}
