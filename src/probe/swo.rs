//! ITM text over SWO, from the log file of a programmer that runs for as long as the capture.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::{Heard, Lease, Listen, Reading, Stream, Target};
use crate::base::{ErrorKind, Failure, Interface};
use crate::clt::programmer::{EXIT_KEY, Mode, RECEPTION_STARTED, Running, Step, SwvLog, Transcript};
use crate::clt::recording::Program;

const LOG_FILE: &str = "swo.log";
const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// How long the programmer has to close its log after the exit key.
const EXIT_GRACE: Duration = Duration::from_secs(3);

/// What to capture.
#[derive(Debug, Clone, Copy)]
pub struct Trace {
    pub core_hz: u32,
    pub port: u8,
}

impl Lease {
    /// What earlier captures hold from `reading`'s cursor on, if that answers the call.
    pub fn held_swo(&mut self, port: u8, listen: &Listen, reading: &Reading) -> Result<Option<Heard>, Failure> {
        let Some(cursor) = reading.cursor else { return Ok(None) };
        let stream = self.swo_stream(port);
        let _saving = Saving(&stream);
        let place = stream.begin(&Reading { save_to: None, ..reading.clone() })?;
        let matched = stream.search(&listen.patterns, cursor);
        let is_awaited = listen.patterns.expect.is_some() && !matched.any();
        if stream.take(listen, reading, place, matched.clone()).page.next == cursor || is_awaited {
            return Ok(None);
        }
        Ok(Some(stream.take(listen, reading, stream.begin(reading)?, matched)))
    }

    fn swo_stream(&mut self, port: u8) -> Arc<Stream> {
        self.state().swo.entry(port).or_default().clone()
    }
}

impl Target {
    /// Switches the trace on and listens. A capture that broke off has [`Heard::trouble`].
    pub async fn capture_swo(&mut self, trace: Trace, listen: &Listen, reading: &Reading) -> Result<Heard, Failure> {
        self.check_has_itm()?;
        let step = Step::StartSwv { core_hz: trace.core_hz, port: trace.port, log: LOG_FILE };
        let route = self.identity.route;
        let (mut command, _share) = self.programmer_command(route, Mode::HotPlug, &[step]).await?;
        command.stdin(Stdio::piped());
        let stream = self.swo_stream(trace.port);
        let _saving = Saving(&stream);
        let asked = stream.begin(reading)?;
        let mut log = Follower::of(self.folder().join(LOG_FILE))?;

        let mut run = Running::start(command)?;
        if let Err(failure) = self.await_reception(&mut run, trace).await {
            end(&mut run).await;
            return Err(failure);
        }
        let first = reading.cursor.unwrap_or(stream.end());
        stream.mark_start("a capture began; what was sent before it is missing");
        let place = if reading.cursor.is_some() { asked } else { stream.since_start() };
        let errand = self.errand();
        errand.allow(listen.window);
        let waited = tokio::select! {
            matched = stream.wait(&errand, listen, reading, place) => matched.map(Some),
            () = run.finish() => Ok(None),
            never = log.follow(&stream) => never,
        };
        end(&mut run).await;
        let closed = log.finish(&stream);
        let trouble = match (&waited, closed) {
            (Ok(None), _) => Some("ST's programmer ended before it was told to".to_owned()),
            (_, Ok(true)) => None,
            (_, Ok(false)) => Some("ST's programmer did not close its log".to_owned()),
            (_, Err(error)) => Some(format!("the log of ST's programmer cannot be read: {error}")),
        };
        trouble.iter().for_each(|_| stream.mark("the capture broke off"));
        // The programmer may have kept the text back until its exit.
        let matched = waited?.unwrap_or_default().or(stream.search(&listen.patterns, first));
        let mut heard = stream.take(listen, reading, place, matched);
        heard.trouble = trouble.map(|message| {
            Failure::new(ErrorKind::ToolFailed, message)
                .next("Check that the probe is still plugged in, and call again.")
        });
        Ok(heard)
    }

    fn check_has_itm(&mut self) -> Result<(), Failure> {
        let cpu = self.identity.cpu;
        if cpu.is_mainline() {
            return Ok(());
        }
        // The board may be swapped for one that has, and no launch would show it.
        self.state().identity = None;
        Err(Failure::new(ErrorKind::Unsupported, format!("a {} has no ITM, so it sends nothing over SWO", cpu.name))
            .next("Print to a UART and call capture_console, or use RTT."))
    }

    /// Checks the banner and journals the changes. No error is looked for once the firmware can speak.
    async fn await_reception(&mut self, run: &mut Running, trace: Trace) -> Result<(), Failure> {
        let (errand, limit) = (self.errand(), self.settings().tool_timeout);
        let started = errand.answer_from("ST's programmer", limit, run.read_until(RECEPTION_STARTED)).await;
        if matches!(started, Ok(false)) {
            run.abort().await;
        }
        let output = run.output_before(RECEPTION_STARTED);
        self.station.save_transcript(&errand, Program::Programmer, &run.arguments, &output);
        let transcript = Transcript::parse(&output);
        self.record(Mode::HotPlug, &transcript);
        match started {
            Ok(true) => self.note_trace(trace, Some(true)),
            Ok(false) if transcript.banner.device_id.is_none() => {}
            _ => self.note_trace(trace, None),
        }
        let started = started?;
        let id = self.check_banner(&transcript, Interface::Swd)?;
        self.check_same_chip(&transcript, id)?;
        if started { Ok(()) } else { Err(self.explain(&transcript, "start receiving SWO")) }
    }

    /// `enabled` is `None` if the programmer may or may not have got that far.
    fn note_trace(&self, trace: Trace, enabled: Option<bool>) {
        let is = if enabled.is_some() { "is" } else { "may be" };
        self.recall_trace_pin();
        self.journal().note("trace_left_enabled", enabled);
        self.journal().changed(format!("ITM port {} {is} left on, with DEMCR.TRCENA", trace.port));
        self.journal().changed(format!(
            "the SWO pin (usually PB3) {is} taken from the program; on an F4, DBGMCU keeps it through a reset"
        ));
    }
}

/// Asks first, even after a cancellation: a programmer that is killed leaves its log unfinished.
async fn end(run: &mut Running) {
    run.press(EXIT_KEY).await;
    if timeout(EXIT_GRACE, run.finish()).await.is_err() {
        run.abort().await;
    }
}

/// Closes the `save_to` file with the call, as nothing arrives between calls.
struct Saving<'a>(&'a Stream);

impl Drop for Saving<'_> {
    fn drop(&mut self) {
        self.0.stop_saving();
    }
}

/// Reads the programmer's log as it grows, whenever that is.
struct Follower {
    path: PathBuf,
    file: Option<File>,
    log: SwvLog,
}

impl Follower {
    /// Removes an earlier log, whose text would pass for new.
    fn of(path: PathBuf) -> Result<Self, Failure> {
        match std::fs::remove_file(&path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(Failure::new(ErrorKind::FileUnusable, format!("cannot remove {}: {error}", path.display()))
                    .next("Remove it, and call again."))
            }
            _ => Ok(Self { path, file: None, log: SwvLog::default() }),
        }
    }

    async fn follow<T>(&mut self, stream: &Stream) -> T {
        loop {
            // The file may not be there yet. An error that lasts is met again at the end.
            let _ = self.read_on(stream);
            sleep(POLL_INTERVAL).await;
        }
    }

    /// Reads the rest. True if the log is whole.
    fn finish(mut self, stream: &Stream) -> io::Result<bool> {
        self.read_on(stream)?;
        let (rest, ended) = std::mem::take(&mut self.log).finish();
        stream.push(&rest);
        Ok(ended)
    }

    fn read_on(&mut self, stream: &Stream) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            closed => closed.insert(File::open(&self.path)?),
        };
        // In pieces, and only as far as it goes now: it may grow without end.
        let unread = file.metadata()?.len().saturating_sub(file.stream_position()?);
        let (mut rest, mut piece) = (file.take(unread), vec![0; unread.min(1 << 20) as usize]);
        while let count @ 1.. = rest.read(&mut piece)? {
            stream.push(&self.log.feed(&piece[..count]));
        }
        Ok(())
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        self.file = None;
        let _ = std::fs::remove_file(&self.path);
    }
}
