//! ITM text over SWO, from the log file of a programmer that runs for as long as the capture.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::{sleep, timeout};

use super::probe::StProbe;
use super::programmer::{EXIT_KEY, Mode, RECEPTION_STARTED, Running, Step, SwvLog, Transcript};
use super::recording::Program;
use super::translation::Chain;
use super::usb::Share;
use super::{PROGRAMMER, launch};
use crate::base::{Call, ErrorKind, Failure};
use crate::engine::{Reply, Route, Sink, SwoCapture, Trace};

const LOG_FILE: &str = "swo.log";
const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// How long the programmer has to close its log after the exit key.
const EXIT_GRACE: Duration = Duration::from_secs(3);

struct Capture {
    run: Running,
    log: LogReader,
    has_ended: bool,
    _share: Share,
}

/// No error is looked for once the firmware can speak. The capture is there only if reception has started.
pub(super) async fn start(
    probe: &StProbe,
    call: &Call,
    route: Route,
    trace: Trace,
) -> Result<(Reply, Option<Box<dyn SwoCapture>>), Failure> {
    let step = Step::StartSwv { core_hz: trace.core_hz, port: trace.port, log: LOG_FILE };
    let chain = Chain::of_steps(probe, route, Mode::HotPlug, vec![step])?;
    let (mut command, share) = launch::command(probe, call, &chain, &chain.steps).await?;
    command.stdin(Stdio::piped());
    let log = LogReader::of(probe.folder.join(LOG_FILE))?;
    let mut run = Running::start(command)?;
    let started = call.answer_from(PROGRAMMER, probe.st.settings.tool_timeout, run.read_until(RECEPTION_STARTED)).await;
    match started {
        Ok(true) => {}
        Ok(false) => run.abort().await,
        Err(_) => end(&mut run).await,
    }
    let output = run.output_before(RECEPTION_STARTED);
    probe.st.recorder.save(call, Program::Programmer, &run.arguments, &output);
    let reply = chain.reply(probe, &Transcript::parse(&output));
    let capture =
        matches!(started, Ok(true)).then(|| Box::new(Capture { run, log, has_ended: false, _share: share }) as _);
    Ok((Reply { aborted: started.err().or(reply.aborted), ..reply }, capture))
}

#[async_trait]
impl SwoCapture for Capture {
    async fn follow(&mut self, sink: Sink<'_>) {
        tokio::select! {
            () = self.run.finish() => self.has_ended = true,
            never = self.log.follow(sink) => never,
        }
    }

    async fn finish(mut self: Box<Self>, sink: Sink<'_>) -> Result<(), String> {
        end(&mut self.run).await;
        match (self.has_ended, self.log.finish(sink)) {
            (true, _) => Err("ST's programmer ended before it was told to".to_owned()),
            (_, Ok(true)) => Ok(()),
            (_, Ok(false)) => Err("ST's programmer did not close its log".to_owned()),
            (_, Err(error)) => Err(format!("the log of ST's programmer cannot be read: {error}")),
        }
    }
}

/// Asks first, even after a cancellation: a programmer that is killed leaves its log unfinished.
async fn end(run: &mut Running) {
    run.press(EXIT_KEY).await;
    if timeout(EXIT_GRACE, run.finish()).await.is_err() {
        run.abort().await;
    }
}

/// Reads the programmer's log as it grows, whenever that is.
struct LogReader {
    path: PathBuf,
    file: Option<File>,
    log: SwvLog,
}

impl LogReader {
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

    async fn follow<T>(&mut self, sink: Sink<'_>) -> T {
        loop {
            // The file may not be there yet. An error that lasts is met again at the end.
            let _ = self.read_on(sink);
            sleep(POLL_INTERVAL).await;
        }
    }

    /// Reads the rest. True if the log is whole.
    fn finish(mut self, sink: Sink<'_>) -> io::Result<bool> {
        self.read_on(sink)?;
        let (rest, ended) = std::mem::take(&mut self.log).finish();
        sink(&rest);
        Ok(ended)
    }

    fn read_on(&mut self, sink: Sink<'_>) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            closed => closed.insert(File::open(&self.path)?),
        };
        // In pieces, and only as far as it goes now: it may grow without end.
        let unread = file.metadata()?.len().saturating_sub(file.stream_position()?);
        let (mut rest, mut piece) = (file.take(unread), vec![0; unread.min(1 << 20) as usize]);
        while let count @ 1.. = rest.read(&mut piece)? {
            sink(&self.log.feed(&piece[..count]));
        }
        Ok(())
    }
}

impl Drop for LogReader {
    fn drop(&mut self) {
        self.file = None;
        let _ = std::fs::remove_file(&self.path);
    }
}
