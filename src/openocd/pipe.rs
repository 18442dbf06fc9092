//! One OpenOCD process, asked over its standard input. It listens on no port, and ends when that input closes.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout, Command};

use super::replies::Answers;
use super::step::{Listed, Step};
use crate::base::Failure;
use crate::base::locks::unusable;
use crate::engine::process::{Child, Fate};

const END: u8 = 0x1A;
const ANSWER_LIMIT: u64 = 64 << 20;
const LOG_LIMIT: u64 = 64 << 10;
const EXIT_WAIT: Duration = Duration::from_secs(1);

/// It has ended, or answers without end.
#[derive(Debug, Clone, Copy)]
pub struct Gone;

/// Any wait may be dropped: the next request first finishes with the last.
pub struct Pipe {
    child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    unsent: Vec<u8>,
    received: Vec<u8>,
    is_answer_due: bool,
    /// Requests are being read by `w_guard`.
    is_guarded: bool,
    log: PathBuf,
    /// How much of the log earlier failures have accounted for.
    log_read: u64,
}

impl Pipe {
    /// It keeps `lock` for as long as it lives, which after our death is until a flash write has finished.
    pub fn start(mut command: Command, log: PathBuf, lock: Option<&File>) -> Result<Self, Failure> {
        let file = File::create(&log).map_err(|error| unusable(format!("cannot write {}: {error}", log.display())))?;
        command.stdin(Stdio::piped()).stderr(file);
        let mut child = Child::spawn_sharing(command, Fate::OutlivesUs, lock)?;
        let (input, output) = child.take_stdin().zip(child.take_stdout()).expect("both are piped");
        Ok(Self {
            child,
            input,
            output: BufReader::with_capacity(64 << 10, output),
            unsent: Vec::new(),
            received: Vec::new(),
            is_answer_due: false,
            is_guarded: false,
            log,
            log_read: 0,
        })
    }

    pub async fn ask(&mut self, steps: &[Step]) -> Result<Answers, Gone> {
        self.answer().await?;
        self.send(&format!("w_run{}", Listed(steps)));
        self.is_guarded &= !steps.contains(&Step::EndGuard);
        Ok(Answers::parse(&String::from_utf8_lossy(&self.answer().await?), steps.len()))
    }

    /// From here to [`Step::EndGuard`], it lets the core go on if we die.
    pub async fn guard(&mut self) -> Result<(), Gone> {
        self.answer().await?;
        if !self.is_guarded {
            self.send("w_guard");
            self.is_guarded = true;
        }
        self.answer().await.map(drop)
    }

    /// Waits for the answer to a request that was given up on.
    pub async fn catch_up(&mut self) -> Result<(), Gone> {
        self.answer().await.map(drop)
    }

    pub fn is_guarded(&self) -> bool {
        self.is_guarded
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.has_ended()
    }

    /// What it has logged since this was last asked, or the end of that.
    pub fn new_log(&mut self) -> String {
        let mut bytes = Vec::new();
        let _ = File::open(&self.log).and_then(|mut file| {
            let from = self.log_read.max(file.metadata()?.len().saturating_sub(LOG_LIMIT));
            file.seek(SeekFrom::Start(from))?;
            self.log_read = from + file.take(LOG_LIMIT).read_to_end(&mut bytes)? as u64;
            Ok(())
        });
        String::from_utf8_lossy(&bytes).into_owned()
    }

    pub async fn close(self) {
        let Self { mut child, input, mut output, .. } = self;
        drop(input);
        // An answer that nobody wants must not block it.
        let mut nowhere = tokio::io::sink();
        let _ = tokio::time::timeout(EXIT_WAIT, tokio::io::copy(&mut output, &mut nowhere)).await;
        child.stop(EXIT_WAIT / 10).await;
    }

    fn send(&mut self, request: &str) {
        self.unsent.extend(request.bytes().chain([if self.is_guarded { b'\n' } else { END }]));
        self.is_answer_due = true;
    }

    async fn answer(&mut self) -> Result<Vec<u8>, Gone> {
        while !self.unsent.is_empty() {
            let count = self.input.write(&self.unsent).await.ok().filter(|&count| count > 0).ok_or(Gone)?;
            self.unsent.drain(..count);
        }
        if !self.is_answer_due {
            return Ok(Vec::new());
        }
        let room = ANSWER_LIMIT.saturating_sub(self.received.len() as u64);
        (&mut self.output).take(room).read_until(END, &mut self.received).await.map_err(|_| Gone)?;
        self.received.pop_if(|last| *last == END).ok_or(Gone)?;
        self.is_answer_due = false;
        Ok(std::mem::take(&mut self.received))
    }
}
