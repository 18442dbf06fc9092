//! What a program prints on any channel: passed on to the caller, and read for tests.

use std::sync::Arc;

use encoding_rs::{Decoder, UTF_8};

use super::report::{Failures, RunReport};
use super::spool::Spool;
use crate::base::{Call, Failure, Printed, last_lines, strip_ansi};
use crate::program::image::Image;
use crate::program::testing::{Case, Channel, Counts, Event, Framework, Outcome, Transcript};
use crate::session::debugger::Debugger;
use crate::session::rtt::{self, RttStart};
use crate::session::{Board, console};

const TAIL: usize = 400;
/// A halted core adds nothing, so this many polls empty any buffer.
const LAST_POLLS: usize = 128;

pub struct Output {
    call: Arc<Call>,
    pub transcript: Transcript,
    uart: Option<console::Tap>,
    pub rtt: Option<rtt::Tap>,
    decoders: [Decoder; 3],
    lost: u64,
    tail: String,
    /// Only for a caller that is not shown the text.
    log: Option<Spool>,
    cases: Spool,
    failures: Failures,
}

impl Output {
    pub fn new(board: &Board, linked: Option<Framework>, keeps_log: bool) -> Self {
        Self {
            call: board.call(),
            transcript: Transcript::new(linked),
            uart: None,
            rtt: None,
            decoders: [(); 3].map(|()| UTF_8.new_decoder_without_bom_handling()),
            lost: 0,
            tail: String::new(),
            log: keeps_log.then(|| Spool::new(board.settings(), "output.txt")),
            cases: Spool::new(board.settings(), "cases.jsonl"),
            failures: Failures::default(),
        }
    }

    /// The core is halted before the first instruction of `image`.
    pub async fn begin(
        &mut self,
        debugger: &mut Debugger,
        rtt: Option<&RttStart>,
        image: &Image,
    ) -> Result<(), Failure> {
        // After a later reset, all that came before it has been taken already.
        if self.uart.is_none() {
            self.uart = Some(console::Tap::begin(&debugger.board.probe).await);
        }
        if let Some(start) = rtt {
            self.lost += self.rtt.take().map_or(0, |tap| tap.end(&mut debugger.board));
            self.rtt = Some(rtt::Tap::begin(debugger, start.clone(), image).await?);
        }
        Ok(())
    }

    /// Takes in what has come. True if RTT had something, and so may have more.
    pub async fn collect(&mut self, board: &mut Board) -> Result<bool, Failure> {
        let from_uart = self.uart.as_mut().map(console::Tap::take).unwrap_or_default();
        self.add(Channel::Uart, &from_uart.0).await;
        let from_rtt = if let Some(tap) = &mut self.rtt { tap.take(board).await? } else { Default::default() };
        self.add(Channel::Rtt, &from_rtt.0).await;
        self.lost += from_uart.1 + from_rtt.1;
        Ok(!from_rtt.0.is_empty())
    }

    /// Takes in all that a core has printed before it halted.
    pub async fn drain(&mut self, board: &mut Board) -> Result<(), Failure> {
        console::Tap::settle(&board.probe).await;
        for _ in 0..LAST_POLLS {
            if !self.collect(board).await? {
                break;
            }
        }
        Ok(())
    }

    pub async fn add(&mut self, channel: Channel, bytes: &[u8]) {
        if bytes.is_empty() {
            return;
        }
        let decoder = &mut self.decoders[channel as usize];
        let mut text = String::with_capacity(decoder.max_utf8_buffer_length(bytes.len()).unwrap_or_default());
        let _ = decoder.decode_to_string(bytes, &mut text, false);
        self.transcript.push(channel, &text);
        self.keep_cases(Failures::add);
        self.tail.push_str(&text[text.ceil_char_boundary(text.len().saturating_sub(TAIL))..]);
        self.tail.drain(..self.tail.ceil_char_boundary(self.tail.len().saturating_sub(TAIL)));
        self.print(text).await;
    }

    /// Adds to the output what is not the program's own, and so is not read for tests.
    pub async fn print(&mut self, text: String) {
        self.log.iter_mut().for_each(|log| log.add(&text));
        self.call.print(Printed::Output(text)).await;
    }

    /// No more text is coming.
    pub fn finish(&mut self) {
        self.transcript.finish();
        self.keep_cases(Failures::add);
    }

    pub fn record(&mut self, event: Event) {
        self.transcript.record(event);
        self.keep_cases(Failures::add);
    }

    /// Makes the counts up to `ended`, for tests whose results a crash has left in the program's buffer.
    pub fn record_unprinted(&mut self, ended: Counts) {
        let seen = self.transcript.tally().counts;
        let missing = [
            (Outcome::Passed, ended.passed.saturating_sub(seen.passed)),
            (Outcome::Failed, ended.failed.saturating_sub(seen.failed)),
            (Outcome::Skipped, ended.skipped.saturating_sub(seen.skipped)),
        ];
        for (outcome, count) in missing {
            (0..count).for_each(|_| self.transcript.record(Event::Ended(Case::new(outcome, ""))));
        }
    }

    /// For the test that ended the run.
    pub fn record_fatal(&mut self, case: Case) {
        self.transcript.record(Event::Ended(case));
        self.keep_cases(Failures::add_fatal);
    }

    fn keep_cases(&mut self, add_failure: fn(&mut Failures, &Case)) {
        for case in self.transcript.take_cases() {
            self.cases.add_case(&case);
            if case.outcome == Outcome::Failed {
                add_failure(&mut self.failures, &case);
            }
        }
    }

    /// Why a channel that the program may use was not heard.
    pub fn deafness(&self, board: &Board) -> Option<Failure> {
        self.rtt.as_ref().and_then(|tap| tap.trouble.clone()).or_else(|| console::Tap::trouble(&board.probe))
    }

    /// Returns how much was lost.
    pub fn report(self, board: &mut Board, report: &mut RunReport) -> u64 {
        self.failures.report(report);
        if report.failures.is_empty() && self.log.is_some() {
            report.last_output =
                last_lines(&strip_ansi(&self.tail), 8).replace(|c: char| c.is_control() && c != '\n', "\u{FFFD}");
        }
        (report.cases_file, report.output_file) = (self.cases.finish(), self.log.and_then(Spool::finish));
        self.lost + self.rtt.map_or(0, |tap| tap.end(board))
    }
}
