//! A programmer process and its output so far.

use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStdin, ChildStdout, Command};
use tokio::time::timeout;

use crate::base::{ErrorKind, Failure};
use crate::clt::recording::arguments_of;
use crate::engine::process::{Child, Fate, Output};

pub const OUTPUT_LIMIT: usize = 8 << 20;
/// Of output without end, the part that can show what was done to the core.
const OPENING_KEPT: usize = 256 << 10;

pub struct Running {
    pub arguments: String,
    child: Child,
    /// Kept apart from the child, as waiting for that would close it.
    stdin: Option<ChildStdin>,
    stdout: Option<ChildStdout>,
    stderr: Output,
    bytes: Vec<u8>,
}

impl Running {
    pub fn start(mut command: Command) -> Result<Self, Failure> {
        let arguments = arguments_of(&command);
        let small_pipe = attach_small_pipe(&mut command);
        let mut child = Child::spawn(command, Fate::EndsWithUs)?;
        let stdout = small_pipe.or_else(|| child.take_stdout());
        Ok(Self {
            arguments,
            stderr: child.collect_output(),
            stdin: child.take_stdin(),
            child,
            stdout,
            bytes: Vec::new(),
        })
    }

    /// Reads little more than up to `text`. The pipe is small, so a programmer with 12 KB still
    /// to print cannot get past that until reading goes on: this is how a chain is paused.
    pub async fn read_until(&mut self, text: &str) -> bool {
        let mut searched = 0;
        while memchr::memmem::find(&self.bytes[searched..], text.as_bytes()).is_none() {
            searched = self.bytes.len().saturating_sub(text.len());
            if self.bytes.len() >= OUTPUT_LIMIT || !self.read_some(256).await {
                return false;
            }
        }
        true
    }

    /// Types at a programmer whose stdin is a pipe. One that has ended takes no notice.
    pub async fn press(&mut self, keys: &[u8]) {
        if let Some(stdin) = &mut self.stdin {
            let _ = stdin.write_all(keys).await;
        }
    }

    /// As [`Self::finish`], for a run that prints a bounded answer. One that prints more is stopped.
    pub async fn answer(&mut self) -> Result<(), Failure> {
        self.read_while_it_runs(OUTPUT_LIMIT).await;
        if self.bytes.len() < OUTPUT_LIMIT {
            self.finish().await;
            return Ok(());
        }
        self.stdout = None;
        self.bytes.truncate(OPENING_KEPT);
        self.child.stop(Duration::ZERO).await;
        let message = format!("ST's programmer printed more than {} MiB, and was stopped", OUTPUT_LIMIT >> 20);
        Err(Failure::new(ErrorKind::ToolFailed, message).next("Replug the probe, and run `stlink-witness --check`."))
    }

    /// Waits for the end of the process. Output beyond the limit is dropped.
    pub async fn finish(&mut self) {
        self.read_while_it_runs(usize::MAX).await;
        // A daemon that it started can keep the pipe open.
        let _ = timeout(Duration::from_secs(1), async { while self.read_some(1 << 16).await {} }).await;
        self.child.wait().await;
    }

    /// Ends it. Most runs are short, and one that finishes leaves the probe in a known state.
    pub async fn abort(&mut self) {
        let _ = timeout(Duration::from_millis(500), self.finish()).await;
        self.child.stop(Duration::ZERO).await;
    }

    pub fn was_killed(&mut self) -> bool {
        self.child.was_killed()
    }

    pub fn output(&self) -> String {
        format!("{}\n{}", String::from_utf8_lossy(&self.bytes), self.stderr.text())
    }

    /// What it printed before `text`, with nothing that came later.
    pub fn output_before(&self, text: &str) -> String {
        let printed = String::from_utf8_lossy(&self.bytes);
        printed.split_once(text).map_or_else(|| self.output(), |(before, _)| before.to_owned())
    }

    async fn read_while_it_runs(&mut self, most: usize) {
        let Self { child, stdout, bytes, .. } = self;
        tokio::select! {
            () = async { while bytes.len() < most && read_into(stdout, bytes, 1 << 16).await {} } => {}
            _ = child.wait() => {}
        }
    }

    async fn read_some(&mut self, most: usize) -> bool {
        read_into(&mut self.stdout, &mut self.bytes, most).await
    }
}

async fn read_into(stdout: &mut Option<ChildStdout>, bytes: &mut Vec<u8>, most: usize) -> bool {
    let Some(stdout) = stdout else { return false };
    let mut chunk = vec![0; most];
    let count = stdout.read(&mut chunk).await.unwrap_or(0);
    if bytes.len() < OUTPUT_LIMIT {
        bytes.extend_from_slice(&chunk[..count]);
    }
    count > 0
}

/// For `read_until`. It is made before the child, as a pipe that already holds more cannot be shrunk.
#[cfg(target_os = "linux")]
fn attach_small_pipe(command: &mut Command) -> Option<ChildStdout> {
    let (reader, writer) = std::io::pipe().ok()?;
    nix::fcntl::fcntl(&reader, nix::fcntl::FcntlArg::F_SETPIPE_SZ(4096)).ok()?;
    let reader = ChildStdout::from_std(std::os::fd::OwnedFd::from(reader).into()).ok()?;
    command.stdout(writer);
    Some(reader)
}

#[cfg(not(target_os = "linux"))]
fn attach_small_pipe(_: &mut Command) -> Option<ChildStdout> {
    None
}
